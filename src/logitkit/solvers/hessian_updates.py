"""Which Hessian the default solver starts with, and when it takes another. These rules affect only its speed.

If each step leaves a share r of the gap, the steps still to go are

    log(gap / target) / log(1 / r),

at a pass each. A better Hessian is taken once it costs fewer passes than that. On Hessians from a sample of the rows,
see Byrd, Chin, Neveitt and Nocedal (2011), On the use of stochastic Hessian information in optimization methods for
machine learning, SIAM Journal on Optimization 21(3).
"""

from collections.abc import Sequence

from logitkit.solvers import stopping
from logitkit.solvers.hessian_estimate import HessianEstimate, take
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.stopping import Proposal


def first(objective: Objective, sample: Objective | None, point: Point) -> HessianEstimate:
    """The full Hessian if it is cheap, else the sample's, or a diagonal or blocks if that is dear too."""
    if objective.always_has_hessian:
        return _with_discriminant_scale(exact(objective, point))
    rows, tuning, family = sample or objective, objective.tuning, objective.family
    discount = rows.source.n_rows / objective.source.n_rows if family.n_outputs == 1 else tuning.many_classes_discount
    is_dear = family.has_products and objective.hessian_cost * discount > tuning.max_first_hessian_cost
    return take(objective, rows, is_dear or not objective.is_factored, point)


def exact(objective: Objective, point: Point) -> HessianEstimate:
    """The full Hessian, with no memory of earlier steps."""
    return take(objective, objective, False, point)


def after_doubt(hessian: HessianEstimate, proposal: Proposal) -> HessianEstimate:
    """The gap seemed small but was not confirmed. If the Hessian's age may be the cause, a new one will do."""
    may_be_stale = hessian.age > 0 and not hessian.is_approximate and proposal.gap >= proposal.target
    return hessian.retaken(proposal.point) if may_be_stale else hessian.upgraded(proposal.point)


def after_step(
    hessian: HessianEstimate, proposal: Proposal, reached: Point, gaps: Sequence[float], was_cut: bool
) -> HessianEstimate:
    """The estimate for the next step. `gaps` are those before `proposal`."""
    objective = hessian.objective
    # Newton's method: the Hessian comes with every pass, or conjugate gradients need only the rows' curvatures.
    if objective.always_has_hessian or not (objective.is_factored or hessian.is_approximate):
        if not hessian.is_second_derivative:
            hessian = hessian.corrected(proposal.point, reached)
        return hessian.retaken(reached)

    hessian = hessian.corrected(proposal.point, reached)
    rate = stopping.recent_rate(hessian, gaps, proposal.gap)
    if _is_too_slow(hessian, proposal, gaps, rate, was_cut) or _is_due_to_confirm(
        hessian, reached, proposal.gap * rate
    ):
        return hessian.upgraded(reached)
    fall = abs(reached.value - hessian.taken_at.value) / (abs(reached.value) + 1e-300)
    if _is_stale(hessian, fall):
        return hessian.retaken(reached)
    return hessian.rescaled() if hessian.is_approximate or fall > objective.tuning.fall_to_rescale else hessian


def _is_too_slow(
    hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float], rate: float, was_cut: bool
) -> bool:
    """Whether the steps left would cost more than a better Hessian. The dearer that is, the longer we wait."""
    tuning, cost = hessian.objective.tuning, hessian.upgrade_cost
    n_tried = len(gaps) + 1 if hessian.is_approximate else hessian.age
    if n_tried > tuning.max_approximate_steps:
        return True
    if n_tried < tuning.patience * cost:
        return False
    if was_cut and not hessian.is_approximate:
        return True
    # A new Hessian sees more of the gap than the last one did, so its first step understates the progress.
    if not gaps or (hessian.age == 1 and cost >= tuning.max_cost_to_judge_at_once):
        return False
    steps_left = stopping.steps_to_shrink(proposal.gap, proposal.target, rate) - 1
    steps_afterwards = tuning.steps_after_retaking if hessian.share == 1 else tuning.steps_after_upgrading
    return steps_left > tuning.upgrade_margin * cost + steps_afterwards


def _is_due_to_confirm(hessian: HessianEstimate, reached: Point, gap_left: float) -> bool:
    """Whether the end will need a full Hessian, and one taken now would still serve then. It speeds the last steps."""
    objective, cost = hessian.objective, hessian.upgrade_cost
    will_stay_settled = 2 * gap_left * (1 + cost) < stopping.SETTLED * reached.value  # the dearer, the surer to be
    if not (will_stay_settled and objective.is_factored and hessian.is_second_derivative):
        return False
    return not (
        (objective.ridge is not None and cost >= objective.tuning.max_first_hessian_cost)  # the ridge's bound will do
        or stopping.prefers_pairwise_bound(hessian)
        or stopping.rows_to_confirm(hessian) < objective.source.n_rows
        or stopping.is_settled(hessian, reached)
    )


def _is_stale(hessian: HessianEstimate, fall: float) -> bool:
    """Whether the objective has fallen by so large a share since H0 that another of its grade is worth the cost."""
    tuning = hessian.objective.tuning
    return fall > tuning.fall_to_retake * max(hessian.retake_cost, tuning.min_retake_cost) ** 2


def _with_discriminant_scale(hessian: HessianEstimate) -> HessianEstimate:
    """Divide the first step by 1 - R^2. That turns least squares into the discriminant estimate, a better start."""
    objective, point, tuning = hessian.objective, hessian.taken_at, hessian.objective.tuning
    totals = objective.class_totals.tolist()
    is_null = abs(point.value - objective.null_value()) <= 1e-9 * point.value
    is_balanced = max(totals) < tuning.max_imbalance_to_scale * min(totals)
    if not (is_null and is_balanced) or objective.family.needs_negative_eta:
        return hessian
    explained = float(point.gradient.dot(hessian.curvature.solve(point.gradient)))
    r_squared = explained / (objective.total_weight * (len(totals) - 1))
    return hessian._replace(scale=1 / max(1 - r_squared, 1 / tuning.max_first_scale))
