"""Limited-memory BFGS: what the last few steps have shown of the curvature."""

from collections import deque

from scipy.linalg.blas import daxpy, ddot

from logitkit.arrays import Floats
from logitkit.solvers.curvature import Curvature
from logitkit.solvers.objective import Objective, Point

MEMORY = 12


class Corrections:
    def __init__(self, objective: Objective) -> None:
        n_entries = objective.source.n_rows * objective.source.entries_per_row
        is_heavy = objective.n_params > max(5_000, n_entries / (8 * MEMORY))  # the pairs would rival the data
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY // 2 if is_heavy else MEMORY)
        self.scale = 1.0  # multiplies the inverse that the pairs correct

    def learn(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.gradient - before.gradient
        if (along := float(step.dot(change))) > 0:
            self.pairs.append((step, change, along))

    def rescale(self, curvature: Curvature) -> None:
        """Match the last step. The curvature changes as the fit sharpens, mostly by a common factor."""
        if self.pairs:
            _, change, along = self.pairs[-1]
            self.scale = along / float(change.dot(curvature.solve(change)))

    def solve(self, curvature: Curvature, gradient: Floats, negligible: float) -> Floats:
        if not self.pairs and self.scale == 1:
            return curvature.solve(gradient, negligible)
        shares, gradient = [], gradient.copy()
        for step, change, along in reversed(self.pairs):
            shares.append(ddot(step, gradient) / along)
            gradient = daxpy(change, gradient, a=-shares[-1])
        solution = self.scale * curvature.solve(gradient, negligible)
        for step, change, along in self.pairs:
            solution = daxpy(step, solution, a=shares.pop() - ddot(change, solution) / along)
        return solution
