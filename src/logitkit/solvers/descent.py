"""Batch gradient descent with a fixed step: w <- w - eta g / n.

See Boyd and Vandenberghe, Convex Optimization, section 9.3.
"""

import math
from dataclasses import dataclass

from logitkit.arrays import Floats
from logitkit.solvers.checks import require_count, require_positive
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status


@dataclass(frozen=True)
class GradientDescent:
    """w <- w - eta * (the gradient of the mean loss), until the mean loss changes by less than `eps`."""

    eta: float = 0.01
    n_iters: float = 10_000
    eps: float = 1e-8

    __module__ = "logitkit"  # so that a pickle names nothing internal
    advice = "Standardise the columns, raise n_iters, lower eps or adjust eta"

    def __post_init__(self) -> None:
        require_positive("eta", self.eta)
        require_count("n_iters", self.n_iters)
        require_positive("eps", self.eps, or_zero=True)

    def run(self, objective: Objective, start: Floats) -> Solution:
        n = objective.total_weight
        point = objective.at(start, with_hessian=False)
        history: list[float] = []
        for _ in range(int(self.n_iters)):
            before, point = point, objective.at(point.params - self.eta * point.gradient / n, with_hessian=False)
            if not math.isfinite(point.value):
                return Solution(before.params, Status.NOT_FINITE, history)
            history.append(point.value)
            if abs(point.value - before.value) / n < self.eps:
                return Solution(point.params, Status.CONVERGED, history)
        return Solution(point.params, Status.ITERATION_LIMIT, history)
