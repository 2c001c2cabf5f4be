"""The internal change of variables between the caller's columns and the working ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.families import Family


@dataclass(frozen=True)
class Coordinates:
    """The working matrix is (X - centre) @ mix. Its determinant is 1, apart from dropped columns.

    A working column is the caller's column `kept[j]`, perhaps less a combination of earlier ones.
    """

    centre: Floats  # all zeros unless the first column is an intercept
    mix: Any = None  # a SciPy sparse array; None is the identity
    kept: Ints | None = None

    @property
    def aliased(self) -> Bools:
        aliased = np.zeros(len(self.centre), bool)
        if self.kept is not None:
            aliased[:] = True
            aliased[self.kept] = False
        return aliased

    def to_user(self, family: Family, params: Floats) -> Floats:
        """The caller's parameters, with zeros for aliased columns. The map is linear."""
        coef = family.coef(params)
        extras = params[coef.size :]
        coef = coef.copy() if self.mix is None else coef @ self.mix.T
        # A BLAS call here would leave its threads spinning.
        coef[:, :1] -= np.add.reduce(coef * self.centre, 1, keepdims=True)
        return np.concatenate([coef.ravel(), extras])

    def jacobian(self, family: Family) -> Any:
        """`to_user` as a SciPy sparse matrix."""
        from scipy.sparse import block_diag, csr_array, eye_array

        p = len(self.centre)
        block = eye_array(p, format="csr") - csr_array((self.centre, (np.zeros(p, int), np.arange(p))), shape=(p, p))
        block = block if self.mix is None else block @ self.mix
        return block_diag([block] * family.n_outputs + [eye_array(family.n_extras)], format="csr")

    def from_user(self, family: Family, params: Floats) -> Floats:
        """The inverse of `to_user`, for a basis that only centres."""
        return Coordinates(-self.centre).to_user(family, params)
