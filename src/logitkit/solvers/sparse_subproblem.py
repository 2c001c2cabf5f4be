"""Proximal Newton's subproblem on sparse data with too many columns for a Gram matrix.

Coordinate descent reads only the columns that are not zero or would move, so a sweep costs less than a pass. See Yuan,
Ho and Lin (2012), An improved GLMNET for L1-regularized logistic regression, Journal of Machine Learning Research 13.
Where it crawls, the methods of subproblem.py take over.
"""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.matrices.narrow import narrowed
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.objective import Point
from logitkit.solvers.subproblem import MAX_PROMISE, ROUGH_TOLERANCE, Gram, Products, Step, max_sweeps
from logitkit.solvers.symmetric import SymmetricLoss
from logitkit.sources import MemorySource

NEARLY_MOVING = 0.9  # of the gradient that would move a coefficient from zero
FORCING = 0.03  # see `Subproblem.forcing`
STALLED_SWEEP = 1e-6  # of a negligible gain: as for conjugate gradients, less shows that no flat direction hides more


class SparseColumns:
    """The Hessian X' diag(curvatures) X, for a family with one linear predictor."""

    def __init__(self, loss: SymmetricLoss, point: Point) -> None:
        assert point.losses is not None
        self.loss = loss
        self.curvatures = np.concatenate(point.losses.gather(lambda local: local.own_curvatures()[0]))

    def minimize(self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None) -> Step:
        """See `Subproblem.minimize`."""
        x = (point.params if guess is None else guess).copy()
        is_chosen = (x != 0) | (point.params != 0) | (np.abs(point.gradient) >= NEARLY_MOVING * terms.lasso)
        while True:
            chosen = np.flatnonzero(is_chosen)
            step = self._minimize_over(chosen, point, terms, negligible, x[chosen])
            x[chosen] = step.to
            if not step.is_finished:
                return Products(self.loss, point).minimize(point, terms, negligible, x)
            if step.gain > negligible:
                return Step(x, step.gain)
            # This may be the last step, so no other column may want to move after it.
            is_moving = terms.slopes(x, point.gradient + self.loss.hessian_times(point, x - point.params)) != 0
            if is_chosen[is_moving].all():
                return Step(x, step.gain)
            is_chosen |= is_moving

    def _minimize_over(self, chosen: Ints, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats) -> Step:
        point, terms = Point(point.params[chosen], point.value, point.gradient[chosen]), terms.take(chosen)
        step = self._descend(chosen, point, terms, negligible, guess)
        if step.is_finished or len(chosen) > self.loss.objective.tuning.max_gram_size:
            return step
        assert isinstance(self.loss.source, MemorySource)
        gram = narrowed(self.loss.source.whole.matrix, chosen).gram(self.curvatures)
        return Gram(gram).minimize(point, terms, negligible, step.to)

    def _descend(self, chosen: Ints, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats) -> Step:
        from logitkit.kernels.coordinate_descent import descend_columns, write_column_moments

        values, rows, starts, stops = self.loss.by_columns
        columns, moments = (values, rows, starts[chosen], stops[chosen]), np.empty((2, len(chosen)))
        write_column_moments(columns, self.curvatures, moments)
        (squares, sums), slope = moments, point.gradient[0]
        intercept_variance = 1 / squares[0] if self.loss.objective.intercept else 0.0
        means = sums * intercept_variance
        diagonal = np.maximum(squares - means * sums, 1e-12 * squares)
        diagonal += np.square(point.gradient) / (MAX_PROMISE * point.value)
        model = point.gradient - means * slope, means, diagonal, self.curvatures, intercept_variance
        points, drifts = np.array([guess, guess]), np.zeros((2, len(self.curvatures)))
        if intercept_variance:
            points[:, 0] = point.params[0]
        is_rough = negligible >= ROUGH_TOLERANCE * point.value
        limits = 0.0 if is_rough else negligible, STALLED_SWEEP * negligible, FORCING
        gains = np.empty(max_sweeps(len(chosen)))
        gain, is_finished = descend_columns(columns, model, terms[:4], point.params, points, drifts, gains, limits)
        points[0, 0] -= (slope + drifts[0].sum()) * intercept_variance
        return Step(points[0], gain + 0.5 * slope**2 * intercept_variance, is_finished)
