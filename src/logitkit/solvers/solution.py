"""What a solver returns, and when it may stop."""

from enum import Enum
from typing import NamedTuple

from logitkit.arrays import Floats
from logitkit.solvers.curvature import Curvature
from logitkit.solvers.objective import Point


class Status(Enum):
    CONVERGED = "converged"
    ON_EDGE = "reached the edge of the model"
    ITERATION_LIMIT = "reached its iteration limit"
    STALLED = "could not lower the loss further"
    NOT_FINITE = "met a value that is not finite"
    ILL_CONDITIONED = "met a nearly singular Hessian"
    DRIFTING = "kept moving while the loss stood still"


class Solution(NamedTuple):
    params: Floats
    status: Status
    history: list[float]  # the objective after each iteration
    last: Point | None = None  # the last point evaluated; `params` may be one small step further
    curvature: Curvature | None = None  # the last that was taken, perhaps of a sample or a few steps back

    def recoded(self, params: Floats) -> "Solution":
        """In other coordinates, to which the last point and the curvature do not apply."""
        return Solution(params, self.status, self.history)

    def after(self, earlier: list[float]) -> "Solution":
        """With the history of the solve that gave its start."""
        return self._replace(history=earlier + self.history)


class Tolerance(NamedTuple):
    """How far above its minimum the objective may be left."""

    relative: float
    absolute: float = float("inf")

    def at(self, value: float) -> float:
        return max(min(self.relative * abs(value), self.absolute), 1e-22 * abs(value))  # less is lost in rounding
