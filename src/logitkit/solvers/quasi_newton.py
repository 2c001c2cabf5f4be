"""L-BFGS on top of a Hessian that is taken again whenever that is cheaper than going on without.

With a cheap Hessian this is Newton's method. With a dear one, a sample's Hessian usually serves for the whole fit.
"""

import math
from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.hessian_updates import Model
from logitkit.solvers.line_search import backtrack, extend, stretch
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ITERATIONS = 500
MAX_FLAT_STEPS = 16  # that move a row but not the loss: enough to get past an outlier 1e70 times the usual size
MAX_CUT_STEPS = 12  # in a row
SLOW = 0.2  # a Newton step that leaves more of the gap than this is not yet near a finite optimum
VANISHING = 1e-3  # of the null loss: less hints at complete separation


def minimize(
    objective: Objective,
    start: Floats | Point,
    tolerance: Tolerance,
    sample: Objective | None = None,
    certify_existence: bool = False,
    trust_decrement: bool = False,
    on_step: Callable[[], None] | None = None,
) -> Solution:
    """Stop once the Newton decrement is within `tolerance`, and take that last step without evaluating it.

    A `certify_existence` run returns at the first sign that the optimum may not be unique or finite, so if it
    converges, that is proof that it is both. A `trust_decrement` one takes the decrement at its word.
    """
    point = start if isinstance(start, Point) else objective.at(start)
    if not math.isfinite(point.value + np.add.reduce(point.gradient)):
        return Solution(point.params, Status.NOT_FINITE, [], point)
    model, null_value = Model(objective, sample, point), objective.null_value()
    history: list[float] = []
    close_value = math.inf  # the last at which the gap was within the tolerance
    previous_gap, length, n_flat_steps, n_cut, status = 0.0, 1.0, 0, 0, Status.ITERATION_LIMIT

    while len(history) < MAX_ITERATIONS:
        if certify_existence and not model.is_well_conditioned:
            status = Status.ILL_CONDITIONED
            break
        target = _target(tolerance, model, point)
        step = -model.solve(point.gradient, target)
        gap = -0.5 * float(point.gradient.dot(step))
        verdict = _judge(model, point, step, (previous_gap, gap), target, trust_decrement)
        if verdict is None:
            continue  # with a better model
        is_close, is_drifting = verdict
        n_flat_steps += is_drifting and is_close
        close_value = point.value if is_close else close_value
        is_done = is_close and (not is_drifting or n_flat_steps > MAX_FLAT_STEPS)
        # A row that is too far out to show in any derivative can be brought back by undoing much of a coefficient, or
        # by a step like the last, if that had to be cut.
        if (
            is_done
            and length == 1
            and not (n_flat_steps or np.count_nonzero(np.abs(step) > 0.5 * np.abs(point.params)))
        ):
            if not (trust_decrement or model.is_fresh) and model.gap_bound(point.gradient) <= target:
                step, gap = 0 * step, 0.0  # the bound vouches for this point, and an inexact step could spoil it
            history.append(point.value - gap)
            return Solution(point.params + step, Status.CONVERGED, history, point, model.curvature)
        if certify_existence and (is_drifting or point.value < VANISHING * null_value):
            status = Status.DRIFTING
            break

        found = backtrack(objective, point, step)
        reached, length = found or (point, 0.0)
        # With the log link, cut after cut means that the fit is pressed against the edge of the model.
        is_futile = point.value - reached.value <= target or (certify_existence and objective.family.needs_negative_eta)
        n_cut = n_cut + 1 if length < 1 and is_futile else 0
        if (found is None and not model.is_exact) or (n_cut > MAX_CUT_STEPS and not model.is_fresh):
            model = Model(objective, None, point, approximate=False)
            continue
        if found is None or n_cut > MAX_CUT_STEPS:
            # Flat steps can take a row so far out that its curvature underflows, and the gap then means nothing.
            is_at_rounding = model.is_fresh and min(gap, close_value - point.value) <= tolerance.relative * abs(
                point.value
            )
            status = Status.CONVERGED if is_at_rounding else Status.STALLED
            break
        if is_done and (length == 1 or n_flat_steps > MAX_FLAT_STEPS):
            return Solution(reached.params, Status.CONVERGED, [*history, reached.value], reached, model.curvature)
        if length == 1 and (is_drifting or reached.value < 0.55 * point.value < 0.1 * null_value):
            reached = extend(objective, reached, step)
        elif length == 1 and model.is_worth_a_pass:
            reached = stretch(objective, point, reached)
        history.append(reached.value)
        model.advance(point, reached, gap, target, was_cut=length < 1)
        point, previous_gap = reached, gap
        if on_step:
            on_step()
    return Solution(point.params, status, history, point, model.curvature)


def _target(tolerance: Tolerance, model: Model, point: Point) -> float:
    target = tolerance.at(point.value)
    if model.conditioning == 0:  # damping hides most of the gap along the flattest direction
        return Tolerance(1e-6 * tolerance.relative, target).at(point.value)
    if not model.objective.family.has_exact_hessian:  # the stand-in curves more than the loss, which hides some
        return Tolerance(0.03 * tolerance.relative, target).at(point.value)
    return target


def _judge(
    model: Model, point: Point, step: Floats, gaps: tuple[float, float], target: float, trust_decrement: bool
) -> tuple[bool, bool] | None:
    """Whether `step` ends within `target`, and whether it moves rows although the loss is flat.

    `gaps` are the previous step's and this one's. None means that the model was doubted, and has been replaced.
    """
    previous_gap, gap = gaps
    if trust_decrement:
        return gap <= target, False
    ratio = min(gap / previous_gap, 0.9) if previous_gap > 0 else 0.9
    if model.is_best and model.age > 1 and model.gaps[-2] > 0:  # on an old Hessian, one step's fall can be luck
        ratio = max(ratio, min(model.gaps[-1] / model.gaps[-2], 0.9))
    # The last step leaves about `ratio` of the gap, and an inexact Hessian hides more the slower the progress.
    share_left = 1.0 if model.is_exact else max(1.0 if model.is_approximate else 0.1, 5 * ratio / (1 - ratio))
    is_close = gap * share_left <= target
    if model.is_fresh:
        is_slow = ratio > SLOW and 0 < previous_gap < 1e-3 * model.row_weight
        return is_close, (is_close or is_slow) and model.objective.n_uncertified(point, step) > 0
    if not (is_close or gap <= target):
        return False, False
    if (n_steps := model.steps_to_bound(point, gap, target)) is not None:
        return n_steps == 0, False
    return (is_close, False) if not is_close or model.confirm(point, gap, target) else None
