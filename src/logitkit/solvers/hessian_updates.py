"""The solver's picture of the curvature: a Hessian, corrected by the steps since, and when to take a new one."""

import math

from logitkit.arrays import Floats
from logitkit.solvers.curvature import WELL_CONDITIONED
from logitkit.solvers.lbfgs import Corrections
from logitkit.solvers.objective import ROUGH_CONDITIONING, Objective, Point
from logitkit.solvers.pairwise import Floor, pairwise_floor
from logitkit.sources.sampling import MAX_UNEVENNESS

SETTLED = 1e-3  # while the objective falls by less than this share, its Hessian seldom changes much
# These are in passes, and tuned on the benchmark's lanes.
MAX_COST_OF_FIRST_HESSIAN = 12
CONJUGATE_GRADIENTS_COST = 150  # of all the remaining steps: where L-BFGS is slow, they are too
LAST_STEP_COST = 20  # of a single accurate step by conjugate gradients
PAIRWISE_COST = 12  # with the further steps that it calls for
MAX_APPROXIMATE_STEPS = 300


class Model:
    """It climbs from an approximate curvature to a sample's Hessian, and then to all rows', as each proves too slow."""

    def __init__(self, objective: Objective, sample: Objective | None, point: Point, approximate: bool = True) -> None:
        self.objective = objective
        self.rows = objective if sample is None or objective.always_has_hessian else sample  # the Hessian's
        self.row_weight = objective.total_weight / objective.source.n_rows
        self.corrections = Corrections(objective)
        self.gaps: list[float] = []  # as estimated before each step
        self.conditioning = 1.0
        self.floor: Floor | None = None
        # Class blocks are a far better approximation than a diagonal, so they are tried sooner.
        cost = objective.hessian_cost * (self.share if objective.family.n_outputs == 1 else 0.6)
        is_dear = cost > MAX_COST_OF_FIRST_HESSIAN and objective.family.has_products
        self.is_approximate = (
            approximate and not objective.always_has_hessian and (is_dear or not objective.is_factored)
        )
        self.renew(point)
        self.corrections.scale = self._first_scale(point)

    def _first_scale(self, point: Point) -> float:
        objective, totals = self.objective, self.objective.class_totals.tolist()
        is_null = abs(point.value - objective.null_value()) <= 1e-9 * point.value
        is_gentle = is_null and 4 * min(totals) > max(totals) and not objective.family.needs_negative_eta
        if not (self.is_approximate or (is_gentle and objective.always_has_hessian)):
            return 1.0
        promise = 0.5 * float(point.gradient.dot(self.curvature.solve(point.gradient)))
        if self.is_approximate:  # correlated columns would each take the whole step, but no loss falls below zero
            return point.value / promise if promise > point.value > 0 else 1.0
        # Newton's first step is least squares. Dividing by 1 - R^2 makes it the discriminant estimate, which is nearer.
        return 1 / max(1 - 2 * promise / (objective.total_weight * (len(totals) - 1)), 0.4)

    def renew(self, point: Point) -> None:
        at = point if self.rows is self.objective else point.params
        if self.is_approximate:
            self.curvature = self.rows.approximate_curvature(at)
        else:
            self.curvature = self.rows.curvature(at, self.conditioning)
        self.conditioning = self.curvature.conditioning
        enough = ROUGH_CONDITIONING if self.is_approximate else WELL_CONDITIONED
        self.is_well_conditioned = self.conditioning >= enough
        if not (self.is_well_conditioned or self.is_best):
            return self.improve(point)
        if self.is_whole_truth:
            self.corrections.pairs.clear()
        self.taken_at, self.age, self.corrections.scale = point, 0, 1.0

    def improve(self, point: Point) -> None:
        """Go from an approximation to a sample's Hessian, or from that to all rows'."""
        if self.is_approximate:
            self.is_approximate, self.conditioning = False, 1.0
        else:
            self.rows = self.objective
        self.renew(point)

    @property
    def share(self) -> float:
        return self.rows.source.n_rows / self.objective.source.n_rows

    @property
    def is_best(self) -> bool:
        """Whether the Hessian is the real one, from all rows."""
        return self.rows is self.objective and not self.is_approximate

    @property
    def is_whole_truth(self) -> bool:
        """Whether a new Hessian leaves nothing for the earlier steps to add, as a stand-in or a damped one does."""
        return self.objective.has_exact_hessian and self.conditioning > 0

    @property
    def is_fresh(self) -> bool:
        """Whether the Hessian is from all rows, at the current point."""
        return self.age == 0 and self.is_best

    @property
    def is_exact(self) -> bool:
        return self.is_fresh and not self.corrections.pairs

    @property
    def is_worth_a_pass(self) -> bool:
        """Whether a step is dear enough to spend another pass on finding its best length."""
        return self.is_exact and not self.objective.always_has_hessian

    def solve(self, gradient: Floats, negligible: float) -> Floats:
        return self.corrections.solve(self.curvature, gradient, negligible)

    def gap_bound(self, gradient: Floats) -> float:
        """The most that the objective can still fall, by the floor or the ridge. Infinite if there is neither."""
        return (self.floor or self.objective).gap_bound(gradient)

    def steps_to_bound(self, point: Point, gap: float, target: float) -> float | None:
        """How soon the ridge or the floor will prove the gap to be under `target`. None if `confirm` is quicker."""
        objective = self.objective
        if self.floor is None and objective.ridge is None:
            return None
        n_steps = self._steps_to_shrink(gap, self.gap_bound(point.gradient), target)
        if n_steps == 0 and self.floor and not self.floor.is_proof:
            return None
        cost = objective.hessian_cost * self._share_to_confirm() if objective.is_factored else LAST_STEP_COST
        return n_steps if n_steps <= (0 if self._is_settled(point) else cost) else None

    def confirm(self, point: Point, gap: float, target: float) -> bool:
        """Get a second opinion on `gap` from a Hessian taken here. Unless it agrees, the model is made better.

        An old Hessian remembers outliers that have since lost their pull, and a sampled row stands for many: both
        hide part of the gap. `ChunkLoss.n_uncertified` is valid on any rows, so it also rules out separation.
        """
        objective, then, share = self.objective, self.taken_at, self._share_to_confirm()
        if self._is_settled(point) and not objective.n_uncertified(then, self.curvature.solve(then.gradient)):
            return True  # no row's curvature can have changed much since
        if self._prefers_floor() and not (self.floor and self.floor.is_proof):
            is_first, self.floor = self.floor is None, pairwise_floor(objective, point)
            if self.floor and (self.floor.is_proof or is_first):  # the proof may hold once the gradient is smaller
                return False
            self.floor = None
        few = objective.sample(round(share * objective.source.n_rows)) if share < self.share else None
        limit = 3 * max(gap, target)
        if few is not None and self._sample_agrees(few, point, limit, MAX_UNEVENNESS):
            return True
        scrutiny = max(MAX_UNEVENNESS, math.sqrt(self.row_weight / (16 * target))) if target > 0 else math.inf
        if self.rows is not objective and self._sample_agrees(self.rows, point, limit, scrutiny):
            return True
        if self.is_approximate or gap < target or self.age == 0:
            self.improve(point)
        else:
            self.renew(point)
        return False

    def advance(self, before: Point, after: Point, gap: float, target: float, was_cut: bool) -> None:
        """Move to `after`, by a step that was to gain `gap`."""
        objective, self.age = self.objective, self.age + 1
        is_newton = objective.always_has_hessian or not (objective.is_factored or self.is_approximate)
        if not (is_newton and self.is_whole_truth):
            self.corrections.learn(before, after)
        if is_newton:
            return self.renew(after)

        own_cost, better_cost = self._costs()
        moved = abs(after.value - self.taken_at.value) / (abs(after.value) + 1e-300)
        is_comparable = self.gaps and (self.age > 1 or better_cost < 3)  # a new Hessian sees more of the gap
        steps_left = self._steps_to_shrink(gap, gap, target) - 1 if is_comparable else 0.0
        is_slow = steps_left > 1.5 * better_cost + (2 if self.share == 1 else 4) or (
            was_cut and not self.is_approximate
        )
        # A Hessian that will be needed to confirm the end may as well speed up the last steps.
        is_needed = objective.is_factored and (objective.ridge is None or better_cost < MAX_COST_OF_FIRST_HESSIAN)
        is_needed = is_needed and not self._prefers_floor()
        is_due = is_needed and gap * self._rate(gap) * (2 + 2 * better_cost) < SETTLED * after.value
        is_due = is_due and self._share_to_confirm() == 1 and self.is_whole_truth and not self._is_settled(after)
        self.gaps.append(gap)
        n_tried = len(self.gaps) if self.is_approximate else self.age
        if is_due or (is_slow and n_tried >= better_cost / 4) or n_tried > MAX_APPROXIMATE_STEPS:
            self.improve(after)
        elif moved > 0.1 * max(own_cost, 0.5) ** 2 and self.age >= own_cost / 3:
            self.renew(after)
        elif moved > 0.05 or self.is_approximate:
            self.corrections.rescale(self.curvature)

    def _sample_agrees(self, sample: Objective, point: Point, limit: float, scrutiny: float) -> bool:
        """Whether its Hessian finds a gap under `limit`, and `scrutiny` times its step strains none of its rows."""
        at = sample.at(point.params, with_hessian=False)
        curvature = sample.curvature(at, self.conditioning)
        step = curvature.solve(point.gradient)
        return (
            curvature.conditioning >= WELL_CONDITIONED
            and 0.5 * step.dot(point.gradient) <= limit
            and not sample.n_uncertified(at, step * (scrutiny * self.objective.source.n_rows / sample.source.n_rows))
        )

    def _prefers_floor(self) -> bool:
        objective = self.objective
        is_suited = self.is_approximate and objective.ridge is None and objective.family.n_outputs > 1
        return is_suited and objective.hessian_cost * self._share_to_confirm() > PAIRWISE_COST

    def _is_settled(self, point: Point) -> bool:
        """Whether the Hessian may still serve to confirm the end, and testing that costs less than a new one."""
        is_sound = self.is_best and self.is_whole_truth and self.is_well_conditioned and self.objective.is_factored
        is_cheaper = self.objective.hessian_cost * self._share_to_confirm() > 1
        return is_sound and is_cheaper and self.taken_at.value - point.value < SETTLED * point.value

    def _share_to_confirm(self) -> float:
        """Of the rows, for the first Hessian that `confirm` takes."""
        objective = self.objective
        n_few = max(objective.source.n_rows // 100, 3 * objective.n_params, 400)
        is_worthwhile = objective.is_factored and self.rows.source.n_rows > max(2.5 * n_few, 4_000)
        return n_few / objective.source.n_rows if is_worthwhile else self.share

    def _rate(self, gap: float) -> float:
        """The share of the gap that a step has lately left. The dearer a Hessian, the more steps have a say."""
        recent = self.gaps[-1 - int(min(self._costs()[1] / 4, len(self.gaps) / 2, 10)) :]
        if not (recent and gap > 0 < recent[0]):
            return 0.9
        return min(max((gap / recent[0]) ** (1 / len(recent)), 1e-9), 0.9 ** (1 / len(recent)))

    def _steps_to_shrink(self, gap: float, size: float, target: float) -> float:
        if size <= target:
            return 0.0
        return math.log(size / target, 1 / self._rate(gap)) if target > 0 else math.inf

    def _costs(self) -> tuple[float, float]:
        """Of `renew` and of `improve`, in passes."""
        objective = self.objective
        full = objective.hessian_cost if objective.is_factored else CONJUGATE_GRADIENTS_COST
        if not self.is_approximate:
            return full * self.share, full
        factoring = objective.factoring_cost if objective.is_factored else 0.0
        return min(objective.blocks_cost * self.share, 2.0), max(full * self.share, factoring)
