"""Minimise while some linear combinations A w of the parameters stay as they are.

The Newton step that satisfies A d = 0 is -P g, where

    P = H^-1 - H^-1 A' (A H^-1 A')^-1 A H^-1,

so the ordinary solver serves, with P in place of H^-1. See Boyd and Vandenberghe, Convex Optimization, section 10.2.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.curvature import Cholesky, Curvature
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Tolerance


class Projected:
    """A `Curvature` whose steps keep `constraints @ params` as it is."""

    def __init__(self, curvature: Curvature, constraints: Floats) -> None:
        self.curvature, self.constraints, self.conditioning = curvature, constraints, curvature.conditioning
        solved = np.array([curvature.solve(row) for row in constraints])
        # Row i is the cheapest way to raise constraint i by 1 and leave the others.
        self.ways = Cholesky(solved @ constraints.T).inverse() @ solved

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        step = self.curvature.solve(gradient - (self.ways @ gradient) @ self.constraints)
        return step - (self.constraints @ step) @ self.ways


def minimize_constrained(
    objective: Objective,
    start: Point | Floats,
    projected: Projected,
    tolerance: Tolerance,
    *,
    trust_decrement: bool = False,
    reuse_hessian: bool = True,
) -> tuple[Solution, Projected]:
    """Keep the constraints of `projected` as they are at `start`. Also returns the last Hessian, projected.

    With `reuse_hessian`, the first steps use the Hessian in `projected`.
    """
    constrained: Any = _ConstrainedObjective(objective, projected, reuse_hessian)
    return minimize(constrained, start, tolerance, trust_decrement=trust_decrement), constrained.latest


class _ConstrainedObjective:
    """Any kind of objective, with every Hessian projected."""

    def __init__(self, objective: Objective, first: Projected, may_reuse: bool) -> None:
        self.objective, self.latest, self.may_reuse = objective, first, may_reuse

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name)

    def curvature(self, point: Point, conditioning: float = 1.0) -> Projected:
        if not self.may_reuse or point.hessian is not None or point.curvature is not None:
            curvature = point.curvature or Cholesky(self.objective.hessian(point))
            self.latest = Projected(curvature, self.latest.constraints)
        self.may_reuse = False
        return self.latest

    approximate_curvature = curvature

    def sample(self, n_rows: int) -> None:
        return None  # a sample's curvature would know nothing of the constraints

    def n_uncertified(self, at: Point | Floats, step: Floats) -> int:
        return 0  # where the whole model has a finite optimum, so has any part of it
