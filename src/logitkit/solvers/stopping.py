"""When the default solver may stop.

The *gap* is how far the objective is above its minimum. With gradient g and Hessian H, the Newton decrement is

    g' H^-1 g / 2,

which estimates it, but reliably only if H is the full Hessian at the present point. Any other H can hide part of the
gap, so a small decrement then has to be confirmed, by one of these:

1. An upper bound on the gap, from the ridge or from `pairwise`, is small too.
2. H is full, and no row's curvature can have changed much since it was taken.
3. The Hessian of a sample, taken here, finds a small decrement too.

Failing those, the solver takes a better Hessian and asks again. On separated data the decrement vanishes although there
is no minimum, so the step must also move no row far: see `ChunkLoss.n_uncertified`.

On Newton's method, see Boyd and Vandenberghe, Convex Optimization, section 9.5.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.curvature import WELL_CONDITIONED
from logitkit.solvers.hessian_estimate import HessianEstimate
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.pairwise import MAX_BLOCK_ENTRIES, PairwiseBound, pairwise_bound
from logitkit.solvers.solution import Status, Tolerance
from logitkit.sources.subsamples import MAX_UNEVENNESS

# These guard the answer, so they are not in `tuning`. tests/engine/test_hostile.py has designs that need them.
MAX_FLAT_STEPS = 16  # enough to get past an outlier 1e70 times the usual size
MAX_FUTILE_CUTS = 12  # in a row
SLOWEST_RATE = 0.9  # the share of the gap that a step is assumed to leave, at worst or if nothing is known
DRIFTING_RATE = 0.2  # Newton steps near a finite optimum leave far less of the gap than this
FLAT_GAP = 1e-3  # of one row's weight
VANISHING_LOSS = 1e-3  # of the null loss: less hints at complete separation
SETTLED = 1e-3  # while the objective falls by less than this share, its Hessian seldom changes much
DAMPED_MARGIN = 1e-6  # on the tolerance: damping hides most of the gap along the flattest direction
STAND_IN_MARGIN = 0.03  # on the tolerance: a stand-in for the Hessian curves more than the loss, which hides some gap
RATE_MARGIN = 5  # on the gap that steps at the present rate would go on to close
LEAST_SHARE_LEFT = 0.1  # of the gap, after a step with an inexact Hessian
SAMPLE_MARGIN = 3  # a sample's Hessian agrees if it finds no more than this many times the gap


class Proposal(NamedTuple):
    """A quasi-Newton step that has not been tried yet."""

    point: Point
    direction: Floats
    gap: float  # the decrement
    target: float  # the gap that is small enough


class Verdict(Enum):
    FAR = auto()  # the gap is not yet small enough
    CLOSE = auto()  # it is, and that is confirmed
    UNCONFIRMED = auto()  # it seems to be, but only a better Hessian can tell
    DRIFTING = auto()  # it is not, and closes slowly while some row moves far
    FLAT = auto()  # it is, but some row still moves far: an outlier, or separation


FAR, CLOSE, UNCONFIRMED, DRIFTING, FLAT = Verdict  # looking a member up in its class is slow enough to show


class Progress(NamedTuple):
    """What the stopping rule remembers from one step to the next."""

    verdict: Verdict = FAR
    bound: PairwiseBound | None = None
    n_flat_steps: int = 0
    close_value: float = math.inf  # the objective when the gap was last small enough
    was_cut: bool = False  # whether the line search shortened the last step
    n_futile_cuts: int = 0  # steps in a row that were shortened and gained nothing

    @property
    def is_drifting(self) -> bool:
        return self.verdict is DRIFTING or self.verdict is FLAT

    @property
    def is_converged(self) -> bool:
        """CLOSE counts if the line search took the whole step. After MAX_FLAT_STEPS, any CLOSE or FLAT counts."""
        if self.n_flat_steps > MAX_FLAT_STEPS:
            return self.verdict is CLOSE or self.verdict is FLAT
        return self.verdict is CLOSE and not self.was_cut

    @property
    def is_stuck(self) -> bool:
        return self.n_futile_cuts > MAX_FUTILE_CUTS


class StoppingRule(NamedTuple):
    """See `quasi_newton.minimize` for the fields."""

    tolerance: Tolerance
    certify_existence: bool
    trust_decrement: bool

    def propose(self, hessian: HessianEstimate, point: Point) -> Proposal:
        target = self.tolerance.at(point.value)
        if hessian.curvature.conditioning == 0:
            target = Tolerance(DAMPED_MARGIN * self.tolerance.relative, target).at(point.value)
        elif not hessian.objective.family.has_exact_hessian:
            target = Tolerance(STAND_IN_MARGIN * self.tolerance.relative, target).at(point.value)
        direction = -hessian.solve(point.gradient, target)
        return Proposal(point, direction, -0.5 * float(point.gradient.dot(direction)), target)

    def judge(
        self, hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float], progress: Progress
    ) -> Progress:
        """`progress`, with a verdict on `proposal`. `gaps` are those of the earlier steps."""
        bound, n_flat_steps, close_value = progress.bound, progress.n_flat_steps, progress.close_value
        if self.trust_decrement:
            verdict = CLOSE if proposal.gap <= proposal.target else FAR
        elif hessian.is_current:
            verdict = _judge_by_decrement(hessian, proposal, gaps)
        else:
            verdict, bound = _judge_with_confirmation(hessian, proposal, gaps, bound)
        if verdict is FAR and progress.verdict is FAR and bound is progress.bound:
            return progress
        if verdict is FLAT:
            n_flat_steps += 1
        if verdict is CLOSE or verdict is FLAT:
            close_value = proposal.point.value
        return Progress(verdict, bound, n_flat_steps, close_value, progress.was_cut, progress.n_futile_cuts)

    def last_step(self, hessian: HessianEstimate, proposal: Proposal, progress: Progress) -> Proposal | None:
        """The step to end with, if the fit has converged and that step is safe to take without evaluating it."""
        if not progress.is_converged or progress.n_flat_steps:
            return None
        point = proposal.point
        # Evaluate a step that changes a coefficient by over half: an outlier with no loss now may then have one.
        if np.count_nonzero(np.abs(proposal.direction) > 0.5 * np.abs(point.params)):
            return None
        is_inexact = not (self.trust_decrement or hessian.is_current)
        if is_inexact and (progress.bound or hessian.objective).gap_bound(point.gradient) <= proposal.target:
            # The bound vouches for this point, and an inexact step could spoil it.
            return proposal._replace(direction=np.zeros_like(point.params), gap=0.0)
        return proposal

    def suspects_separation(self, point: Point, null_value: float, progress: Progress) -> bool:
        return self.certify_existence and (progress.is_drifting or point.value < VANISHING_LOSS * null_value)

    def record(
        self, objective: Objective, proposal: Proposal, reached: Point, length: float, progress: Progress
    ) -> Progress:
        """`progress`, after a line search that took `length` of the proposed step."""
        if length == 1 and not progress.was_cut:
            return progress
        # With the log link, cut after cut means that the fit is pressed against the edge of the model.
        is_at_edge = self.certify_existence and objective.family.needs_negative_eta
        is_futile = length < 1 and (is_at_edge or proposal.point.value - reached.value <= proposal.target)
        return progress._replace(was_cut=length < 1, n_futile_cuts=progress.n_futile_cuts + 1 if is_futile else 0)

    def status_when_stuck(self, proposal: Proposal, progress: Progress) -> Status:
        """No step lowers the objective, even with the full Hessian. That is success if only rounding is left."""
        value = proposal.point.value
        # Flat steps can take a row so far out that its curvature underflows, and the decrement then means nothing.
        gap = min(proposal.gap, progress.close_value - value)
        return Status.CONVERGED if gap <= self.tolerance.relative * abs(value) else Status.STALLED


def _judge_by_decrement(hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float]) -> Verdict:
    objective = hessian.objective
    is_close = _seems_close(hessian, proposal, gaps) if hessian.pairs else proposal.gap <= proposal.target
    is_creeping = (
        len(gaps) > 0 and proposal.gap > DRIFTING_RATE * gaps[-1] and 0 < gaps[-1] < FLAT_GAP * objective.mean_weight
    )
    if (is_close or is_creeping) and objective.n_uncertified(proposal.point, proposal.direction):
        return FLAT if is_close else DRIFTING
    return CLOSE if is_close else FAR


def _judge_with_confirmation(
    hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float], bound: PairwiseBound | None
) -> tuple[Verdict, PairwiseBound | None]:
    """The three confirmations at the top of this file. A pairwise bound is dear, so it is handed on."""
    is_close = _seems_close(hessian, proposal, gaps)
    if not (is_close or proposal.gap <= proposal.target):
        return FAR, bound
    if verdict := _judge_by_bound(hessian, proposal, gaps, bound):
        return verdict, bound
    if not is_close:
        return FAR, bound
    if prefers_pairwise_bound(hessian) and not (bound and bound.is_proof):
        # A first bound that is no proof still shows how many steps are left. One made after them may be a proof.
        is_first, bound = bound is None, pairwise_bound(hessian.objective, proposal.point)
        if bound and (bound.is_proof or is_first) and (verdict := _judge_by_bound(hessian, proposal, gaps, bound)):
            return verdict, bound
        bound = bound if bound and bound.is_proof else None
    checks = (_is_still_valid, _a_sample_agrees)
    is_confirmed = any(check(hessian, proposal) for check in (checks if _is_dear_to_ask(hessian) else checks[::-1]))
    return CLOSE if is_confirmed else UNCONFIRMED, bound


def _seems_close(hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float]) -> bool:
    """Whether the gap will be small enough after this step. The slower the progress, the more an inexact H hides."""
    rate = proposal.gap / gaps[-1] if gaps and gaps[-1] > 0 else SLOWEST_RATE
    if hessian.is_full and hessian.age > 1 and gaps[-2] > 0:  # with an old Hessian, one step's fall can be luck
        rate = max(rate, gaps[-1] / gaps[-2])
    rate = min(rate, SLOWEST_RATE)
    share_left = max(1.0 if hessian.is_approximate else LEAST_SHARE_LEFT, RATE_MARGIN * rate / (1 - rate))
    return proposal.gap * share_left <= proposal.target


def _judge_by_bound(
    hessian: HessianEstimate, proposal: Proposal, gaps: Sequence[float], bound: PairwiseBound | None
) -> Verdict | None:
    """CLOSE if an upper bound on the gap is small enough, and FAR if waiting for that is the cheapest confirmation."""
    objective, point = hessian.objective, proposal.point
    if bound is None and objective.ridge is None:
        return None
    most = (bound or objective).gap_bound(point.gradient)
    if most <= proposal.target:
        return CLOSE if bound is None or bound.is_proof else None
    if is_settled(hessian, point):
        return None
    cost = confirmation_cost(hessian) if objective.is_factored else objective.tuning.accurate_step_cost
    return FAR if steps_to_shrink(most, proposal.target, recent_rate(hessian, gaps, proposal.gap)) <= cost else None


def _is_still_valid(hessian: HessianEstimate, proposal: Proposal) -> bool:
    """Whether the Newton step from where H0 was taken moved no row far, so that no row's curvature has changed much."""
    then = hessian.taken_at
    if not _may_still_be_valid(hessian, proposal.point):
        return False
    return not hessian.objective.n_uncertified(then, hessian.curvature.solve(then.gradient))


def _a_sample_agrees(hessian: HessianEstimate, proposal: Proposal) -> bool:
    """Ask a few rows, and then the solver's own sample if it has one."""
    objective, n_few = hessian.objective, rows_to_confirm(hessian)
    few = objective.sample(n_few) if n_few < hessian.rows.source.n_rows else None
    if few is not None and _agrees(few, hessian, proposal, MAX_UNEVENNESS):
        return True
    if hessian.rows is objective:
        return False
    # These rows shaped the steps, so an outlier among them may have kept those short. Magnify the step until its
    # decrement would be a sixteenth of one row's weight.
    magnification = math.sqrt(objective.mean_weight / (16 * proposal.target)) if proposal.target > 0 else math.inf
    return _agrees(hessian.rows, hessian, proposal, max(MAX_UNEVENNESS, magnification))


def _agrees(sample: Objective, hessian: HessianEstimate, proposal: Proposal, magnification: float) -> bool:
    """Whether the sample's Hessian finds a small decrement, and its step, magnified, moves none of its rows far.

    A sampled row stands for many, so the step is also scaled up by that number. The test then rules out separation.
    """
    params, gradient, conditioning = proposal.point.params, proposal.point.gradient, hessian.curvature.conditioning
    most = SAMPLE_MARGIN * max(proposal.gap, proposal.target)
    magnification *= hessian.objective.source.n_rows / sample.source.n_rows

    def agrees(rows: Objective) -> bool:
        at = rows.at(params, with_hessian=False)
        curvature = rows.curvature(at, conditioning)
        step = curvature.solve(gradient)
        return (
            curvature.conditioning >= WELL_CONDITIONED
            and 0.5 * step.dot(gradient) <= most
            and not rows.n_uncertified(at, step * magnification)
        )

    return sample.visit(agrees)


def is_settled(hessian: HessianEstimate, point: Point) -> bool:
    """Whether H0 may still serve to confirm the end, and testing that costs less than a new Hessian."""
    return _may_still_be_valid(hessian, point) and _is_dear_to_ask(hessian)


def _is_dear_to_ask(hessian: HessianEstimate) -> bool:
    """Whether a sample's Hessian costs more than the pass that tests H0."""
    return confirmation_cost(hessian) > 1


def _may_still_be_valid(hessian: HessianEstimate, point: Point) -> bool:
    return (
        hessian.is_full
        and hessian.is_second_derivative
        and hessian.is_well_conditioned
        and hessian.objective.is_factored
        and hessian.taken_at.value - point.value < SETTLED * point.value
    )


def prefers_pairwise_bound(hessian: HessianEstimate) -> bool:
    objective = hessian.objective
    applies = hessian.is_approximate and objective.ridge is None and objective.family.n_outputs > 1
    # With more columns than rows, every block is singular.
    p = objective.source.n_columns
    has_blocks = p <= objective.source.n_rows and p * objective.n_params <= MAX_BLOCK_ENTRIES
    return applies and has_blocks and confirmation_cost(hessian) > objective.tuning.pairwise_bound_cost


def rows_to_confirm(hessian: HessianEstimate) -> int:
    """The rows in the first Hessian that would be asked to agree: a few, or else as many as H0 has."""
    objective, tuning, n_rows = hessian.objective, hessian.objective.tuning, hessian.rows.source.n_rows
    n_few = max(
        int(tuning.confirming_share * objective.source.n_rows),
        tuning.confirming_rows_per_param * objective.n_params,
        tuning.min_confirming_rows,
    )
    saves_time = n_rows > tuning.min_rows_to_confirm_on_fewer and n_few <= tuning.max_sample_share * n_rows
    return n_few if objective.is_factored and saves_time else n_rows


def confirmation_cost(hessian: HessianEstimate) -> float:
    """In passes."""
    return hessian.objective.hessian_cost * rows_to_confirm(hessian) / hessian.objective.source.n_rows


def recent_rate(hessian: HessianEstimate, gaps: Sequence[float], gap: float) -> float:
    """The share of the gap that a step has lately left. The dearer a better Hessian, the more steps are averaged."""
    tuning = hessian.objective.tuning
    n_older = int(min(tuning.patience * hessian.upgrade_cost, len(gaps) / 2, tuning.max_steps_averaged))
    recent = gaps[-1 - n_older :]
    if not (recent and gap > 0 and recent[0] > 0):
        return SLOWEST_RATE
    return min(max((gap / recent[0]) ** (1 / len(recent)), 1e-9), SLOWEST_RATE ** (1 / len(recent)))


def steps_to_shrink(gap: float, target: float, rate: float) -> float:
    if gap <= target:
        return 0.0
    return math.log(gap / target, 1 / rate) if target > 0 else math.inf
