"""The solver's picture of the curvature: a Hessian, corrected by the steps since, and when to take a new one."""

import math

from logitkit.arrays import Floats
from logitkit.objective import Objective, Point
from logitkit.objective.curvature import WELL_CONDITIONED
from logitkit.objective.smooth import ROUGH_CONDITIONING
from logitkit.sources.sampling import MAX_UNEVENNESS

MEMORY = 12
MAX_COST_OF_FIRST_HESSIAN = 20  # in passes, for several classes
CONJUGATE_GRADIENTS_COST = 30  # passes that Newton steps by conjugate gradients usually need in all


class Model:
    def __init__(self, objective: Objective, sample: Objective | None, point: Point, approximate: bool = True) -> None:
        self.objective = objective
        self.rows = objective if sample is None or objective.always_has_hessian else sample  # the Hessian's
        self.row_weight = objective.total_weight / objective.source.n_rows
        self.pairs: list[tuple[Floats, Floats, float]] = []
        self.conditioning = 1.0
        is_dear = objective.family.n_outputs > 1 and objective.hessian_cost > MAX_COST_OF_FIRST_HESSIAN
        self.is_approximate = approximate and (is_dear or not objective.is_factored)
        self.renew(point)

    def renew(self, point: Point) -> None:
        if self.is_approximate:
            self.curvature = self.rows.approximate_curvature(self._on_rows(point))
        else:
            self.curvature = self.rows.curvature(self._on_rows(point), self.conditioning)
        self.conditioning = self.curvature.conditioning
        self.is_well_conditioned = self.conditioning >= (
            ROUGH_CONDITIONING if self.is_approximate else WELL_CONDITIONED
        )
        if not self.is_well_conditioned and (self.is_approximate or self.rows is not self.objective):
            return self.improve(point)
        if self.is_whole_truth:
            self.pairs = []
        self.value_when_taken, self.age, self.rescale = point.value, 0, 1.0
        self.share = self.rows.source.n_rows / self.objective.source.n_rows

    def improve(self, point: Point) -> None:
        """Go from an approximation to a sample's Hessian, or from that to all rows'."""
        if self.is_approximate:
            self.is_approximate, self.conditioning = False, 1.0
        else:
            self.rows = self.objective
        self.renew(point)

    @property
    def is_whole_truth(self) -> bool:
        """Whether a new Hessian leaves nothing for the earlier steps to add, as a stand-in or a damped one does."""
        return self.objective.has_exact_hessian and self.conditioning > 0

    @property
    def is_fresh(self) -> bool:
        """Whether the Hessian is from all rows, at the current point."""
        return self.age == 0 and self.rows is self.objective and not self.is_approximate

    @property
    def is_exact(self) -> bool:
        return self.is_fresh and not self.pairs

    @property
    def is_worth_a_pass(self) -> bool:
        """Whether a step is dear enough to spend another pass on finding its best length."""
        return self.is_exact and not self.objective.always_has_hessian

    def solve(self, gradient: Floats, negligible: float) -> Floats:
        shares = []
        for step, change, curvature in reversed(self.pairs):
            shares.append(step.dot(gradient) / curvature)
            gradient = gradient - shares[-1] * change
        solution = self.curvature.solve(gradient, negligible)
        if self.rescale != 1:
            solution *= self.rescale
        for step, change, curvature in self.pairs:
            solution += (shares.pop() - change.dot(solution) / curvature) * step
        return solution

    def confirm(self, point: Point, gap: float, target: float) -> bool:
        """Get a second opinion on `gap` from a Hessian taken here. If it disagrees, the model is renewed.

        An old Hessian remembers outliers that have since lost their pull, and a sampled row stands for many: both
        hide part of the gap. The test of `Local.n_strained` is valid on any rows, so it also rules out separation.
        """
        objective = self.objective
        if self.is_approximate and objective.gap_bound(point.gradient) <= target:
            return True
        n_few = max(objective.source.n_rows // 100, 3 * objective.n_params, 400)
        is_worthwhile = objective.is_factored and self.rows.source.n_rows > max(2.5 * n_few, 4_000)
        few = objective.sample(n_few) if is_worthwhile else None
        for rows in [self.rows] if few is None else [few, self.rows]:
            if rows is objective:
                break
            at = rows.at(point.params, with_hessian=False)
            curvature = rows.curvature(at, self.conditioning)
            step = curvature.solve(point.gradient)
            scrutiny = (
                MAX_UNEVENNESS if rows is few else max(MAX_UNEVENNESS, math.sqrt(self.row_weight / (16 * target)))
            )
            if (
                curvature.conditioning >= WELL_CONDITIONED
                and 0.5 * step.dot(point.gradient) <= 3 * max(gap, target)
                and not rows.n_strained(at, step * (scrutiny * objective.source.n_rows / rows.source.n_rows))
            ):
                return True
        if self.is_approximate or gap < target or self.age == 0:
            self.improve(point)
        else:
            self.renew(point)
        return False

    def advance(self, before: Point, after: Point, steps_left: float, was_cut: bool) -> None:
        """Move to `after`. `steps_left` is how many more steps the recent progress suggests."""
        objective, self.age = self.objective, self.age + 1
        is_newton = objective.always_has_hessian or not (objective.is_factored or self.is_approximate)
        if not (is_newton and self.is_whole_truth):
            step, change = after.params - before.params, after.gradient - before.gradient
            if (curvature := float(step.dot(change))) > 0:
                self.pairs = [*self.pairs[1 - MEMORY :], (step, change, curvature)]
        if is_newton:
            return self.renew(after)

        own_cost, better_cost = self._costs()
        moved = abs(after.value - self.value_when_taken) / (abs(after.value) + 1e-300)
        is_slow = was_cut or steps_left > 1.5 * better_cost + (2 if self.share == 1 else 4)
        if is_slow and self.age >= better_cost / 4:
            self.improve(after)
        elif moved > 0.1 * max(own_cost, 0.5) ** 2 and self.age >= own_cost / 3:
            self.renew(after)
        elif self.pairs and (moved > 0.05 or self.is_approximate):
            # The curvature changes as the fit sharpens, mostly by a common factor.
            _, last_change, along = self.pairs[-1]
            self.rescale = along / float(last_change.dot(self.curvature.solve(last_change)))

    def _costs(self) -> tuple[float, float]:
        """Of `renew` and of `improve`, in passes."""
        objective = self.objective
        full = objective.hessian_cost if objective.is_factored else CONJUGATE_GRADIENTS_COST
        if not self.is_approximate:
            return full * self.share, full
        factoring = objective.factoring_cost if objective.is_factored else 0.0
        return min(objective.blocks_cost * self.share, 2.0), max(full * self.share, factoring)

    def _on_rows(self, point: Point) -> Point | Floats:
        return point if self.rows is self.objective else point.params
