"""Minimise at each of some falling alphas, starting each from the last.

Where a pass is dear, most alphas need none. Between two evaluated points a and b, the gradient is nearly linear:

    g(a + t (b - a)) = (1 - t) g(a) + t g(b) - t (1 - t) / 2 * sum_i x_i d(eta_i) d(curvature_i) + ...

where d is a row's change from a to b. So the solver goes several alphas ahead, and those between are solved from the
interpolated gradient. One is accepted if its step is as small as any last step has to be, and if the third term can
hide little of the gap. Otherwise it is evaluated, which halves the segment.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.families import ChunkLoss
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.objective import Point
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.sources.memory import MemorySource, Threaded
from logitkit.tuning import MIN_SIZE_TO_SWEEP

HIDDEN_SHARE = 0.25  # of the tolerance: the most that the bound on the interpolation's error may be


def follow_path(
    solver: ProximalNewton, terms: PenaltyTerms, alphas: Sequence[float], tolerance: Tolerance
) -> Iterator[Solution]:
    """Yield a solution for each alpha. `terms` are those of alpha = 1."""
    x, guess, n_done, stride = solver.point.params, None, 0, 1
    solver.keeps_rows = _suits_interpolation(solver, alphas)
    while n_done < len(alphas):
        *between, last = (terms.times(alpha) for alpha in alphas[n_done : n_done + stride])
        before = solver.point
        # Even tiny data can have a Gram matrix large enough for BLAS to start threads, which stall on a busy machine.
        with threads.one_blas_thread() if solver.loss.size >= MIN_SIZE_TO_SWEEP else nullcontext():
            reached = solver.minimize(last, tolerance, guess)
            after = solver.point
            solutions, n_evaluated = _solve_between(solver, before, after, between, tolerance)
        if n_evaluated:
            solver.move_to(after)
        for solution in (*solutions, reached):
            # The next solution is guessed on the line through the last two, with no coefficient changing sign.
            ahead, x = 2 * solution.params - x if n_done else solution.params, solution.params
            n_done += 1
            yield solution
        guess = np.clip(np.where(ahead * x > 0, ahead, 0.0), terms.lower, terms.upper)
        if not solver.keeps_rows or after.losses is None or solver.n_doubts:
            stride = 1
        elif n_evaluated:
            stride = max(stride - n_evaluated, 2)
        else:
            stride = min(stride + stride // 2 + 1, solver.tuning.max_stride)


def _suits_interpolation(solver: ProximalNewton, alphas: Sequence[float]) -> bool:
    source, family = solver.loss.source, solver.loss.family
    has_dear_passes = isinstance(source, MemorySource) and not source.is_small
    spacing = (alphas[0] / alphas[-1]) ** (1 / (len(alphas) - 1)) if len(alphas) > 2 else np.inf
    is_fine_grid = spacing < solver.tuning.max_spacing_to_interpolate
    return is_fine_grid and has_dear_passes and solver.has_gram and family.has_products and family.has_exact_hessian


def _solve_between(
    solver: ProximalNewton, before: Point, after: Point, penalties: list[PenaltyTerms], tolerance: Tolerance
) -> tuple[list[Solution], int]:
    """A solution for each penalty, and the number that needed a pass."""
    if not penalties:
        return [], 0
    segment, middle, solutions = _Segment.of(before, after), len(penalties) // 2, {}
    for k in sorted(range(len(penalties)), key=lambda k: abs(k - middle)):  # the likeliest to fail comes first
        point, hidden_gap = segment.best_point(penalties[k])
        solution = solver.finish_from(point, penalties[k], tolerance)
        is_trusted = hidden_gap <= HIDDEN_SHARE * tolerance.at(point.value) and not solver.n_doubts
        if not (is_trusted and solution.status is Status.CONVERGED):
            solver.move_to(solver.evaluate(solution.params))
            solution = solver.minimize(penalties[k], tolerance)
            point = solver.point
            earlier, n_earlier = _solve_between(solver, before, point, penalties[:k], tolerance)
            later, n_later = _solve_between(solver, point, after, penalties[k + 1 :], tolerance)
            return [*earlier, solution, *later], n_earlier + 1 + n_later
        solutions[k] = solution
    return [solutions[k] for k in range(len(penalties))], 0


class _Segment(NamedTuple):
    start: Point
    step: Floats
    change: Floats  # of the gradient
    rise: float  # of the loss
    nonlinearity: float  # sum(d(eta)^2 d(curvature)^2 / curvature), which bounds the third term's norm in H^-1

    @classmethod
    def of(cls, start: Point, end: Point) -> "_Segment":
        assert isinstance(start.losses, Threaded)
        assert isinstance(end.losses, Threaded)
        chunks = list(zip(start.losses.items, end.losses.items, strict=True))
        nonlinearity = sum(threads.each(lambda pair: _nonlinearity(*pair), chunks, start.losses.n_jobs))
        step, change = end.params - start.params, end.gradient - start.gradient
        return cls(start, step, change, end.value - start.value, nonlinearity)

    def best_point(self, terms: PenaltyTerms) -> tuple[Point, float]:
        """The interpolated point that is about the lowest under this penalty, and the gap that its error can hide."""
        start, step, change = self.start, self.step, self.change
        slopes = start.gradient + terms.ridge * start.params + terms.lasso * np.sign(start.params + step / 2)
        curvature = float(step.dot(change + terms.ridge * step))
        t = min(max(-float(slopes.dot(step)) / curvature, 0.0), 1.0) if curvature > 0 else 0.0
        x = np.clip(start.params + t * step, terms.lower, terms.upper)
        value = start.value + t * self.rise - t * (1 - t) / 2 * float(step.dot(change))
        return Point(x, value, start.gradient + t * change), (t * (1 - t)) ** 2 / 8 * self.nonlinearity


def _nonlinearity(start: ChunkLoss, end: ChunkLoss) -> float:
    """A row's eta changes by no more than its slope does, over the lesser of its curvatures."""
    first, second = start.own_curvatures(), end.own_curvatures()
    slope_changes = np.atleast_2d(end.slopes - start.slopes)
    if len(first) > len(slope_changes):  # the classes' slopes add up to 0
        slope_changes = np.vstack([-slope_changes.sum(axis=0), slope_changes])
    least = np.minimum(first, second) + 1e-300
    errors = slope_changes / least * (second - first)
    return float(np.vdot(errors, errors / least))
