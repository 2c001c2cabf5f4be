"""L-BFGS on top of a Hessian that is taken again whenever that is cheaper than going on without.

With a cheap Hessian this is Newton's method. With a dear one, a sample's Hessian usually serves for the whole fit.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective import Objective, Point
from logitkit.solvers.line_search import backtrack, extend, stretch
from logitkit.solvers.model import Model
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ITERATIONS = 500
SLOW = 0.2  # a Newton step that leaves more of the gap than this is not yet near a finite optimum
VANISHING = 1e-3  # of the null loss: less hints at complete separation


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
    if not math.isfinite(point.value + np.add.reduce(point.gradient)):
        return Solution(point.params, Status.NOT_FINITE, [], point)
    model, null_value = Model(objective, sample, point), objective.null_value()
    history: list[float] = []
    previous_gap, status = 0.0, Status.ITERATION_LIMIT

    while len(history) < MAX_ITERATIONS:
        if wary and not model.is_well_conditioned:
            status = Status.ILL_CONDITIONED
            break
        target = tolerance.at(point.value)
        step = -model.solve(point.gradient, target)
        gap = -0.5 * float(point.gradient.dot(step))
        ratio = min(gap / previous_gap, 0.9) if previous_gap > 0 else 0.9

        # The last step leaves about `ratio` of the gap, and an inexact Hessian hides more the slower the progress.
        is_close = (gap if loose or model.is_exact else gap * max(0.1, 5 * ratio / (1 - ratio))) <= target
        if is_close and model.is_approximate and not loose and (bound := objective.gap_bound(point.gradient)) > target:
            if bound > 1e3 * target:
                model.improve(point)
                continue
            is_close = False
        is_crawling = model.is_fresh and ratio > SLOW and 0 < previous_gap < 1e-3 * model.row_weight
        is_drifting = (
            (is_close or is_crawling) and not (loose or model.is_approximate) and model.is_strained(point, step, target)
        )
        if is_close and not is_drifting:
            history.append(point.value - gap)
            return Solution(point.params + step, Status.CONVERGED, history, point, model.can_certify)
        if is_drifting and not model.is_fresh:
            if gap < 0.1 * target:
                model.improve(point)
                continue
            is_drifting = False
        if wary and (is_drifting or point.value < VANISHING * null_value):
            status = Status.DRIFTING
            break

        found = backtrack(objective, point, step)
        if found is None:
            if model.is_exact:
                status = Status.CONVERGED if gap <= tolerance.relative * abs(point.value) else Status.STALLED
                break
            model = Model(objective, None, point, approximate=False)
            continue
        reached, length = found
        if length == 1 and (is_drifting or reached.value < 0.55 * point.value < 0.1 * null_value):
            reached = extend(objective, reached, step)
        elif length == 1 and model.is_worth_a_pass:
            reached = stretch(objective, point, reached)
        history.append(reached.value)
        steps_left = math.log(gap / target, 1 / ratio) - 1 if gap > target > 0 and previous_gap > 0 else 0.0
        model.advance(point, reached, steps_left, was_cut=length < 1)
        point, previous_gap = reached, gap
    return Solution(point.params, status, history, point)
