"""The engine's solution with its information matrix: what sandwiches, profiles and leverages work from.

The engine solves in working coordinates, in which the columns are centred and the aliased ones are dropped. A model's
parameters, the public ones, are a linear function of those.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.settings import Settings
from logitkit.engine import Fit, Problem
from logitkit.inference.aliasing import estimated_places
from logitkit.model.model import Model
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Status


@dataclass(frozen=True, eq=False)
class Optimum:
    model: Model
    settings: Settings
    problem: Problem
    fit: Fit
    information: Cholesky | None  # in working coordinates; None if the fit is penalised or the matrix is singular

    @property
    def n_absorbed(self) -> int:
        """The number of effects that were estimated, and are not among the parameters."""
        return 0

    @property
    def working_rows(self) -> Chunk:
        """Of a fit in memory."""
        return self.fit.objective.source.whole  # type: ignore[attr-defined]

    @cached_property
    def working_root(self) -> Floats:
        """Of the model-based covariance, which is the inverse of the information."""
        assert self.information is not None
        return self.information.inverse_root()

    @property
    def public_root(self) -> Floats:
        """`working_root`, for the public parameters."""
        return self.to_public(self.working_root)

    @cached_property
    def jacobian(self) -> Floats:
        """The public parameters are this times the working ones."""
        return self.to_public(np.eye(self.fit.objective.n_params))

    def to_public(self, working: Floats) -> Floats:
        """Working parameters, or each column of a matrix of them, as public ones."""
        return _to_public(self.fit.objective, working)

    @property
    def is_nearly_quadratic(self) -> bool:
        """Whether the log-likelihood can be taken for a quadratic here, as Wald's limits take it."""
        return self.fit.method != "firth" and self.fit.solution.status is not Status.ON_EDGE

    @property
    def separated_places(self) -> list[int]:
        """The parameters of the terms that have no finite maximum-likelihood estimate."""
        separated = set(self.fit.separation.met if self.fit.separation else ())
        return estimated_places(self.model, [j for j, name in enumerate(self.model.terms) if name in separated])


def leverages(local: Any, covariance: Floats) -> Floats:
    """The hat matrix's diagonal in one chunk of a GLM, from its `ChunkLoss` and the working model-based covariance."""
    return local.chunk.matrix.quadratic_forms(covariance) * local.expected_curvatures()


def unless_exact(rest: Floats) -> Floats:
    """`rest` is 1 less each leverage. It becomes NaN for a row that is fitted exactly whatever its outcome."""
    return np.where(rest > 1e-10, rest, np.nan)


def public_params(fit: Fit) -> Floats:
    """With NaN where aliased."""
    params, family = _to_public(fit.objective, fit.solution.params), fit.objective.family
    if fit.objective.coordinates.kept is not None:
        is_aliased = np.tile(fit.aliased[family.n_added_columns :], family.n_outputs)
        params[: len(is_aliased)][is_aliased] = np.nan
    return params


def _to_public(objective: Objective, working: Floats) -> Floats:
    return objective.family.to_public(objective.to_user(working))
