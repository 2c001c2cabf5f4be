"""The default solver's estimate of the Hessian: a matrix H0 taken at some point, corrected by the steps since.

Each step s, over which the gradient changed by y, shows that H s is about y. Limited-memory BFGS applies the last few
such corrections to H0^-1 without forming a matrix:

    H^-1 <- (I - s y' / y's) H^-1 (I - y s' / y's) + s s' / y's

H0 comes in three grades, each dearer than the last: a diagonal or class blocks ("approximate"), the Hessian of a sample
of the rows, and the Hessian of all of them ("full").
"""

from typing import NamedTuple

from scipy.linalg.blas import daxpy, ddot

from logitkit.arrays import Floats
from logitkit.solvers.curvature import SINGLE_PRECISION_CONDITIONING, WELL_CONDITIONED, Curvature
from logitkit.solvers.objective import Objective, Point


class SecantPair(NamedTuple):
    step: Floats  # s
    change: Floats  # y
    product: float  # y's


class HessianEstimate(NamedTuple):
    objective: Objective
    rows: Objective  # where H0 comes from: `objective`, or a sample of it
    is_approximate: bool
    curvature: Curvature  # H0
    taken_at: Point
    pairs: tuple[SecantPair, ...] = ()
    age: int = 0  # the steps since H0 was taken
    scale: float = 1.0  # multiplies H0^-1

    @property
    def share(self) -> float:
        """Of the rows, in H0."""
        return self.rows.source.n_rows / self.objective.source.n_rows

    @property
    def is_full(self) -> bool:
        return self.rows is self.objective and not self.is_approximate

    @property
    def is_current(self) -> bool:
        """Whether H0 is full, and was taken at the present point."""
        return self.age == 0 and self.is_full

    @property
    def is_exact(self) -> bool:
        """Whether `solve` gives Newton's own step."""
        return not self.pairs and self.is_current

    @property
    def is_second_derivative(self) -> bool:
        """False if H0 was singular and had to be damped, or the objective offers only a stand-in, as Firth's does."""
        return self.objective.has_exact_hessian and self.curvature.conditioning > 0

    @property
    def is_well_conditioned(self) -> bool:
        least = SINGLE_PRECISION_CONDITIONING if self.is_approximate else WELL_CONDITIONED
        return self.curvature.conditioning >= least

    @property
    def retake_cost(self) -> float:
        """In passes."""
        objective = self.objective
        if self.is_approximate:
            return min(objective.blocks_cost * self.share, objective.tuning.max_approximate_cost)
        return objective.newton_cost * self.share

    @property
    def upgrade_cost(self) -> float:
        """In passes."""
        objective = self.objective
        if self.is_approximate:
            return max(objective.newton_cost * self.share, objective.factoring_cost if objective.is_factored else 0.0)
        return objective.newton_cost

    def solve(self, gradient: Floats, negligible: float) -> Floats:
        """H^-1 gradient, by the two-loop recursion. See `Curvature.solve` for `negligible`."""
        if not self.pairs and self.scale == 1:
            return self.curvature.solve(gradient, negligible)
        shares, gradient = [], gradient.copy()
        for step, change, product in reversed(self.pairs):
            shares.append(ddot(step, gradient) / product)
            gradient = daxpy(change, gradient, a=-shares[-1])
        solution = self.scale * self.curvature.solve(gradient, negligible)
        for step, change, product in self.pairs:
            solution = daxpy(step, solution, a=shares.pop() - ddot(change, solution) / product)
        return solution

    def corrected(self, before: Point, after: Point) -> "HessianEstimate":
        """With what the step from `before` to `after` has shown."""
        step, change, pairs = after.params - before.params, after.gradient - before.gradient, self.pairs
        if (product := float(step.dot(change))) > 0:
            pairs = (*pairs, SecantPair(step, change, product))[-_pairs_to_keep(self.objective) :]
        return self._replace(pairs=pairs, age=self.age + 1)

    def rescaled(self) -> "HessianEstimate":
        """With H0 scaled to match the last step. As the fit sharpens, the curvature falls mostly by a common factor."""
        if not self.pairs:
            return self
        _, change, product = self.pairs[-1]
        return self._replace(scale=product / float(change.dot(self.curvature.solve(change))))

    def retaken(self, point: Point) -> "HessianEstimate":
        """With a new H0 of the same grade."""
        return take(self.objective, self.rows, self.is_approximate, point, self.pairs, self.curvature.conditioning)

    def upgraded(self, point: Point) -> "HessianEstimate":
        """With a new H0 of the next grade, if there is one."""
        if self.is_approximate:
            return take(self.objective, self.rows, False, point, self.pairs)
        return take(self.objective, self.objective, False, point, self.pairs, self.curvature.conditioning)


def take(
    objective: Objective,
    rows: Objective,
    is_approximate: bool,
    point: Point,
    pairs: tuple[SecantPair, ...] = (),
    conditioning: float = 1.0,
) -> HessianEstimate:
    """Take H0 at `point`, going up a grade if it is nearly singular. `conditioning` is what to expect of it."""
    at = point if rows is objective else point.params
    curvature = rows.approximate_curvature(at) if is_approximate else rows.curvature(at, conditioning)
    taken_at = point._replace(losses=None) if is_approximate else point  # only a full H0 asks for its rows again
    hessian = HessianEstimate(objective, rows, is_approximate, curvature, taken_at, pairs)
    if not (hessian.is_full or hessian.is_well_conditioned):
        return hessian.upgraded(point)
    # The earlier steps can add nothing to a second derivative taken here.
    return hessian._replace(pairs=()) if pairs and hessian.is_second_derivative else hessian


def _pairs_to_keep(objective: Objective) -> int:
    """A third of the usual number, where their memory would rival the data's."""
    n_pairs, source = objective.tuning.n_secant_pairs, objective.source
    is_long = objective.n_params > objective.tuning.min_params_for_fewer_pairs
    rivals_data = 2 * n_pairs * objective.n_params > source.n_rows * source.entries_per_row / 4
    return n_pairs // 3 if is_long and rivals_data else n_pairs
