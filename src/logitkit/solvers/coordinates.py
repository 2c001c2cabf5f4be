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
        """The caller's parameters, with zeros for aliased columns. `params` is one vector, or one in each column."""
        if self.mix is None:
            params = params.copy()
        else:
            n_working = len(params) - family.n_extras
            outputs = np.split(params[:n_working], family.n_outputs)
            params = np.concatenate([*(self.mix @ output for output in outputs), params[n_working:]])
        coef = params[: len(params) - family.n_extras].reshape(family.n_outputs, len(self.centre), *params.shape[1:])
        if len(self.centre):
            coef[:, 0] -= np.einsum("j,kj...->k...", self.centre, coef)  # BLAS would leave its threads spinning
        return params

    def jacobian(self, family: Family) -> Any:
        """`to_user` as a SciPy sparse matrix."""
        from scipy.sparse import block_diag, csr_array, eye_array

        p = len(self.centre)
        block = eye_array(p, format="csr") - csr_array((self.centre, (np.zeros(p, int), np.arange(p))), shape=(p, p))
        block = block if self.mix is None else block @ self.mix
        return block_diag([block] * family.n_outputs + [eye_array(family.n_extras)], format="csr")

    def from_user(self, family: Family, params: Floats) -> Floats:
        """The inverse of `to_user`, for coordinates that only centre."""
        return Coordinates(-self.centre).to_user(family, params)
