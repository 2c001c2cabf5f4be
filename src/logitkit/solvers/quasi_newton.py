"""L-BFGS on top of a Hessian that is taken again whenever that is cheaper than going on without.

With a cheap Hessian this is Newton's method. With a dear one, a sample's Hessian usually serves for the whole fit.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective import Curvature, Objective, Point
from logitkit.objective.curvature import WELL_CONDITIONED
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ITERATIONS = 500
MEMORY = 12
SLOW = 0.2  # a Newton step that leaves more of the gap than this is not yet near a finite optimum
VANISHING = 1e-3  # of the starting loss: less hints at complete separation


class _Model:
    """An inverse Hessian, corrected by the steps taken since."""

    def __init__(self, curvature: Curvature, point: Point) -> None:
        self.curvature, self.built_at, self.age = curvature, point.value, 0
        self.pairs: list[tuple[Floats, Floats, float]] = []

    def remember(self, before: Point, after: Point) -> None:
        step, change = after.params - before.params, after.gradient - before.gradient
        curvature = float(step.dot(change))
        if curvature > 0:
            self.pairs = [*self.pairs[1 - MEMORY :], (step, change, curvature)]
        self.age += 1

    def solve(self, gradient: Floats, negligible: float) -> Floats:
        shares = []
        for step, change, curvature in reversed(self.pairs):
            shares.append(step.dot(gradient) / curvature)
            gradient = gradient - shares[-1] * change
        solution = self.curvature.solve(gradient, negligible)
        for step, change, curvature in self.pairs:
            solution += (shares.pop() - change.dot(solution) / curvature) * step
        return solution


def minimize(
    objective: Objective,
    start: Floats | Point,
    tolerance: Tolerance,
    sample: Objective | None = None,
    wary: bool = False,
    loose: bool = False,
) -> Solution:
    """Stop once the Newton decrement is within `tolerance`, and take that last step without evaluating it.

    A `wary` run returns at the first sign that the optimum may not be unique or finite. A `loose` one, which only
    makes a start for another, takes the decrement at its word.
    """
    point = start if isinstance(start, Point) else objective.at(start)
    if not (math.isfinite(point.value) and math.isfinite(np.add.reduce(point.gradient))):
        return Solution(point.params, Status.NOT_FINITE, [], point)
    rows = objective if sample is None or objective.always_has_hessian else sample  # where Hessians come from
    null_value, unit = objective.null_value(), objective.total_weight / objective.source.n_rows
    history: list[float] = []
    model, renew, previous_gap, status = None, True, 0.0, Status.ITERATION_LIMIT

    while len(history) < MAX_ITERATIONS:
        if renew or model is None:
            curvature = rows.curvature(point if rows is objective else point.params)
            if curvature.conditioning < WELL_CONDITIONED:
                if rows is not objective:
                    rows = objective
                    continue
                if wary:
                    status = Status.ILL_CONDITIONED
                    break
            pairs = model.pairs if model and not objective.has_exact_hessian else []
            model, renew = _Model(curvature, point), False
            model.pairs = pairs
        is_newton = rows is objective and model.age == 0
        target, share = tolerance.at(point.value), rows.source.n_rows / objective.source.n_rows
        step = -model.solve(point.gradient, target)
        gap = -0.5 * float(point.gradient.dot(step))
        ratio = min(gap / previous_gap, 1.0) if previous_gap > 0 else 1.0

        is_exact = is_newton and not model.pairs
        # The last step leaves about `ratio` of the gap, and an inexact Hessian hides more the slower the progress.
        left = gap if loose or is_exact else gap * max(0.1, 5 * ratio / (1 - min(ratio, 0.9)))
        is_drifting = False
        if left <= target or (is_newton and ratio > SLOW and gap < 1e-4 * unit and previous_gap > 0):
            # A sampled row stands for many, so the gap is understated if it lies along just a few of them.
            scrutiny = 1.0 if rows is objective else max(1.0, math.sqrt(unit / (8 * target))) / share
            is_drifting = (
                not loose and rows.n_strained(point if rows is objective else point.params, scrutiny * step) > 0
            )
            if left <= target and not is_drifting:
                history.append(point.value - gap)
                is_certified = is_exact and model.curvature.conditioning >= WELL_CONDITIONED
                return Solution(point.params + step, Status.CONVERGED, history, point, is_certified)
            if is_drifting and not is_newton:
                if gap < 0.1 * target:
                    rows, renew = objective, True
                    continue
                is_drifting = False
        if wary and (is_drifting or point.value < VANISHING * null_value):
            status = Status.DRIFTING
            break

        found = backtrack(objective, point, step)
        if found is None and is_exact:
            status = Status.CONVERGED if gap <= tolerance.relative * abs(point.value) else Status.STALLED
            break
        if found is None:
            rows, model = objective, None
            continue
        reached, length = found
        if length == 1 and (is_drifting or (reached.value < 0.55 * point.value < 0.1 * null_value)):
            reached = extend(objective, reached, step)
        history.append(reached.value)

        if objective.always_has_hessian or not objective.is_factored:
            renew = True
        else:
            steps_left = math.log(gap / target) / -math.log(min(ratio, 0.9)) if gap > target > 0 and ratio > 0 else 0.0
            has_moved = abs(reached.value - model.built_at) > 0.1 * abs(reached.value)
            if has_moved and model.age + 1 >= rows.hessian_cost * share:
                renew = True
            elif model.age + 1 >= max(objective.hessian_cost / 2, 2) and steps_left > objective.hessian_cost + 4:
                rows, renew = objective, True
        if not renew or not objective.has_exact_hessian:
            model.remember(point, reached)
        point, previous_gap = reached, gap
    return Solution(point.params, status, history, point)
