"""What a result keeps of its data and of the engine's fit. None of it is saved."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from logitkit.arrays import Floats, Ints
from logitkit.dataset.observations import Observations
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.settings import Settings
from logitkit.design import Design
from logitkit.design.values import Level
from logitkit.engine import Fit, Problem
from logitkit.errors import InputError
from logitkit.matrices import Matrix
from logitkit.model.model import Model
from logitkit.result import Result
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Status
from logitkit.sources import Summable

if TYPE_CHECKING:
    from logitkit.inference.profile import Profile


class Facts(NamedTuple):
    """What reading the data found out."""

    design: Design
    classes: tuple[Level, ...] | None
    roles: dict[str, str]
    notes: list[str]
    library: str
    totals: tuple[int, float, float, float]  # `Observations.totals`, summed over all rows
    sampling: Sampling
    n_strata: int | None = None  # of a conditional model

    @property
    def n_classes(self) -> int:
        return 2 if self.classes is None else len(self.classes)


@dataclass(frozen=True, eq=False)
class Training:
    settings: Settings
    facts: Facts
    problem: Problem
    fit: Fit
    curvature: Cholesky | None  # of the information at the estimate, in working coordinates
    parts: Summable[Observations]
    rows: Observations | None = None  # all of them and their matrix, where they are in memory
    matrix: Matrix | None = field(default=None, repr=False)

    @cached_property
    def working_root(self) -> Floats:
        assert self.curvature is not None
        return inverse_root(self.curvature)

    @property
    def needs_profiles(self) -> bool:
        """Whether the likelihood is too far from quadratic at the estimate for Wald's limits."""
        return self.fit.method == "firth" or self.fit.solution.status is Status.ON_EDGE

    def profile(self, result: Result) -> "Profile":
        from logitkit.inference.profile import Profile

        return Profile(self, result)

    @cached_property
    def jacobian(self) -> Floats:
        """`params` is this times the working parameters."""
        return to_public(self.fit.objective, np.eye(self.fit.objective.n_params))

    def require_rows(self, purpose: str) -> Observations:
        if self.rows is None:
            raise InputError(f"{purpose} needs every row in memory, and this fit never held them. Fit a sample.")
        return self.rows

    def refit(self, rows: Ints, strata: Ints | None = None) -> Model:
        """The same design and settings on some of `self.rows`, which may repeat. It warns and raises as a fit does.

        A conditional model takes the new rows' `strata`, so that a stratum drawn twice counts as two.
        """
        from logitkit.dataset.in_memory import refit

        return refit(self, rows, strata)


def inverse_root(cholesky: Cholesky) -> Floats:
    """R such that R R' is the inverse of the matrix factored."""
    if not len(cholesky.scale):
        return cholesky.factor
    return np.tril(dtrtri(cholesky.factor, 1)[0]).T / cholesky.scale[:, None]


def to_public(objective: Objective, working: Floats) -> Floats:
    """Working parameters, or each column of a matrix of them, as a result's `params`. The map is linear."""
    family = objective.family
    params = objective.to_user(working) if working.ndim == 1 else _columns_to_user(objective, working)
    if family.name != "ordinal":
        return params
    first_extra = len(params) - family.n_extras
    return np.concatenate([params[1:first_extra], -params[:1], params[first_extra:] - params[0]])


def _columns_to_user(objective: Objective, working: Floats) -> Floats:
    """`Objective.to_user` of every column at once."""
    basis, width, outputs = objective.coordinates, objective.source.n_columns, objective.family.n_outputs
    blocks = [working[k * width : (k + 1) * width] for k in range(outputs)]
    blocks = [block.copy() if basis.mix is None else basis.mix @ block for block in blocks]
    for block in blocks:
        block[:1] -= np.einsum("j,jk->k", basis.centre, block)
    return np.concatenate([*blocks, working[outputs * width :]])


def public_params(fit: Fit) -> Floats:
    """With NaN where aliased."""
    params, family = to_public(fit.objective, fit.solution.params), fit.objective.family
    if fit.objective.coordinates.kept is not None:
        is_aliased = np.tile(fit.aliased[int(family.name == "ordinal") :], family.n_outputs)
        params[: len(is_aliased)][is_aliased] = np.nan
    return params
