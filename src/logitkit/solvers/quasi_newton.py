"""The default solver's loop. With gradient g and an estimate H of the Hessian, it repeats:

    direction   d = -H^-1 g                              hessian_estimate.py
    stop        if g' H^-1 g / 2 is small, confirmed     stopping.py
    step        w <- w + t d, with t = 1 if that helps   line_search.py
    update H    correct it, or take a new one            hessian_updates.py

With a cheap Hessian this is Newton's method. With a dear one it is L-BFGS, often preconditioned by a sample's Hessian.
On both, see Nocedal and Wright, Numerical Optimization.
"""

import math
from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers import hessian_updates
from logitkit.solvers.line_search import backtrack, extend, extrapolate
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.stopping import UNCONFIRMED, Progress, StoppingRule

MAX_ITERATIONS = 500


def minimize(
    objective: Objective,
    start: Floats | Point,
    tolerance: Tolerance,
    sample: Objective | None = None,
    certify_existence: bool = False,
    trust_decrement: bool = False,
    on_step: Callable[[], None] | None = None,
) -> Solution:
    """Go from `start` to within `tolerance` of the minimum. `sample` has some of the rows, for cheaper Hessians.

    With `certify_existence`, return at the first sign that the optimum may not be unique or finite, so that convergence
    proves it to be both. With `trust_decrement`, stop on a small decrement without confirming it.
    """
    point = start if isinstance(start, Point) else objective.at(start)
    if not math.isfinite(point.value + np.add.reduce(point.gradient)):
        return Solution(point.params, Status.NOT_FINITE, [], point)
    rule, progress = StoppingRule(tolerance, certify_existence, trust_decrement), Progress()
    hessian = hessian_updates.first(objective, sample, point)
    null_value = objective.null_value()
    history: list[float] = []
    gaps: list[float] = []

    def ended(status: Status) -> Solution:
        return Solution(point.params, status, history, point, hessian.curvature)

    while len(history) < MAX_ITERATIONS:
        # Direction.
        if certify_existence and not hessian.is_well_conditioned:
            return ended(Status.ILL_CONDITIONED)
        proposal = rule.propose(hessian, point)

        # Stop?
        progress = rule.judge(hessian, proposal, gaps, progress)
        if progress.verdict is UNCONFIRMED:
            hessian = hessian_updates.after_doubt(hessian, proposal)
            continue
        if last := rule.last_step(hessian, proposal, progress):
            history.append(point.value - last.gap)
            return Solution(point.params + last.direction, Status.CONVERGED, history, point, hessian.curvature)
        if rule.suspects_separation(point, null_value, progress):
            return ended(Status.DRIFTING)

        # Step.
        reached, length = backtrack(objective, point, proposal.direction) or (point, 0.0)
        progress = rule.record(objective, proposal, reached, length, progress)
        if not length or progress.is_stuck:
            if hessian.is_current if length else hessian.is_exact:
                return ended(rule.status_when_stuck(proposal, progress))
            hessian = hessian_updates.exact(objective, point)
            continue
        if progress.is_converged:
            return Solution(reached.params, Status.CONVERGED, [*history, reached.value], reached, hessian.curvature)
        if not progress.was_cut and progress.is_drifting:
            reached = extend(objective, reached, proposal.direction)
        elif not progress.was_cut and not objective.always_has_hessian and hessian.is_exact:
            reached = extrapolate(objective, point, reached)  # a direction this dear is worth one more pass

        # Update the Hessian.
        hessian = hessian_updates.after_step(hessian, proposal, reached, gaps, progress.was_cut)
        point = reached
        history.append(point.value)
        gaps.append(proposal.gap)
        if on_step:
            on_step()
    return ended(Status.ITERATION_LIMIT)
