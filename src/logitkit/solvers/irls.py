"""Iteratively reweighted least squares, which is Newton's method: w <- w - H^-1 g."""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.checks import require_count, require_positive
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.line_search import ROUNDING
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status


@dataclass(frozen=True)
class IRLS:
    """w <- (X'SX)^-1 X'(SXw + y - mu), with S = diag(mu (1 - mu)), until a step's norm is under `tol`.

    That is w + (X'SX)^-1 X'(y - mu), where X'SX is the loss's Hessian and X'(mu - y) its gradient.
    """

    tol: float = 1e-4
    max_iter: float = 100

    __module__ = "logitkit"  # so that a pickle names nothing internal
    advice = "Lower tol, which is in the coefficients' units, or raise max_iter"

    def __post_init__(self) -> None:
        require_positive("tol", self.tol, or_zero=True)
        require_count("max_iter", self.max_iter)

    def run(self, objective: Objective, start: Floats) -> Solution:
        point = objective.at(start, with_hessian=True)
        history: list[float] = []
        if not np.isfinite(point.value):
            return Solution(start, Status.NOT_FINITE, history)
        for _ in range(int(self.max_iter)):
            step = -Cholesky(objective.hessian(point)).solve(point.gradient)
            if not np.isfinite(step).all():
                return Solution(point.params, Status.NOT_FINITE, history)
            ceiling = point.value + ROUNDING * abs(point.value)
            while not (trial := objective.at(point.params + step, with_hessian=True)).value <= ceiling:
                step /= 2  # toward the previous point, where the likelihood was higher
            point = trial
            history.append(point.value)
            if np.linalg.norm(objective.to_user(step)) < self.tol:
                return Solution(point.params, Status.CONVERGED, history)
        return Solution(point.params, Status.ITERATION_LIMIT, history)
