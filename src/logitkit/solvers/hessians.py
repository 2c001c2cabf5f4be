"""The ways to hold the Hessian of proximal Newton's quadratic model."""

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dposv, spotrf

from logitkit.arrays import Bools, Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.curvature import CentredDiagonal, Cholesky, ConjugateGradients
from logitkit.solvers.objective import Point
from logitkit.solvers.quadratic import Hessian, Step
from logitkit.solvers.symmetric import SymmetricLoss

LEAST_DAMPING = 1e-13  # of the diagonal, which covers its rounding
MIN_SIZE_TO_SWEEP = 65  # a smaller model is solved as fast by LAPACK alone, which compiles nothing
MIN_SWEPT_TOLERANCE, MIN_SWEPT_EIGENVALUE = 1e-7, 1e-4
MIN_SIZE_TO_KEEP_FACTOR = 150


class Gram(Hessian):
    """A Hessian held as a matrix, which learns from the steps taken since it was formed."""

    slack = 1e-3

    def __init__(self, matrix: Floats, may_sweep: bool = True) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self.diagonal = diagonal = self.matrix.diagonal()
        is_swept = (
            may_sweep and len(matrix) >= MIN_SIZE_TO_SWEEP and diagonal.min(where=diagonal > 0, initial=1.0) > 1e-30
        )
        self._is_firm: bool | None = None
        # Sweeps read a copy in single precision, which fits a faster cache.
        self._single = self.matrix.astype(np.float32) if is_swept and diagonal.max() < 1e30 else None

    def times(self, step: Floats) -> Floats:
        return self.matrix.dot(step)

    def learn(self, step: Floats, change: Floats) -> bool:
        """Make the BFGS update in place, unless the step shows some column's curvature to be far off."""
        expected, diagonal = self.times(step), self.matrix.diagonal()
        found, modelled = step.dot(change), step.dot(expected)
        if found > 0 and modelled > 1e-10 * diagonal.dot(step * step):
            if (change * change > 4 * found * diagonal).any():
                return False
            pair = np.array([change, expected])
            dgemm(1.0, pair.T, pair / [[found], [-modelled]], 1.0, self.matrix.T, overwrite_c=True)
            if self._single is not None:
                self._single[:] = self.matrix
        return True

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        chosen, solution = free.nonzero()[0], np.zeros(len(free))
        block = self.matrix.take(chosen, axis=0).take(chosen, axis=1)
        block.flat[:: len(block) + 1] = (1 + LEAST_DAMPING) * block.diagonal() + ridge[chosen]
        _, found, failed = dposv(block.T, slopes[chosen], 1)
        solution[chosen] = Cholesky(block).solve(slopes[chosen]) if failed else found
        return solution

    def approach(
        self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None
    ) -> tuple[Step, Floats]:
        x = (point.params if guess is None else guess).copy()
        gain, gradient = self._model(point, terms, x, self.matrix if self._single is None else self._single)
        if self._single is not None:
            from logitkit.kernels.lasso import descend_coordinates

            drift, limits = np.zeros(len(x), np.float32), (1e-4 * negligible, self.slack, 30 + len(x) // 4)
            gained, is_done = descend_coordinates(self._single, x, gradient, drift, terms[:4], limits)
            if is_done and (gain + gained > negligible or self._trusts_sweeps(negligible / max(point.value, 1e-300))):
                return Step(x, gain + gained), gradient + drift
            gain, gradient = self._model(point, terms, x, self.matrix)
        return Step(x, gain, False), gradient

    def _trusts_sweeps(self, tolerance: float) -> bool:
        """Whether no direction is so flat that sweeps could stall in it, further than `tolerance` from the optimum."""
        if tolerance >= MIN_SWEPT_TOLERANCE and self._is_firm is None:
            lowered = self.matrix.astype(np.float32)
            lowered.flat[:: len(lowered) + 1] *= 1 - MIN_SWEPT_EIGENVALUE
            self._is_firm = not spotrf(lowered.T, 1, 0, 1)[1]
        return tolerance >= MIN_SWEPT_TOLERANCE and bool(self._is_firm)

    @staticmethod
    def _model(point: Point, terms: PenaltyTerms, x: Floats, matrix: Floats) -> tuple[float, Floats]:
        """The model's fall and its gradient at `x`."""
        step = x - point.params
        gradient = point.gradient + (matrix.dot(step.astype(matrix.dtype)) if step.any() else 0.0)
        return -0.5 * float((gradient + point.gradient).dot(step)) - terms.change(point.params, x), gradient


class FactoredGram(Gram):
    """Along a ridge path the system changes slowly, so an old factor preconditions it for many steps."""

    def __init__(self, matrix: Floats) -> None:
        super().__init__(matrix, may_sweep=False)
        self.factor: Cholesky | None = None
        self.n_products = 0  # since it was factored

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        added = ridge + LEAST_DAMPING * self.diagonal
        if self.factor is None or self.n_products > len(slopes) / 8:
            self.factor, self.n_products = Cholesky(self.matrix + np.diag(added)), 0
            return self.factor.solve(slopes)

        def times(step: Floats) -> Floats:
            self.n_products += 1
            return self.times(step) + added * step

        return ConjugateGradients(times, self.factor).solve(slopes, negligible)


class Products(Hessian):
    """A Hessian known only by its products. Each is a pass, so a new model costs no more than going on with this."""

    slack = 2.0

    def __init__(self, loss: SymmetricLoss, point: Point) -> None:
        self.loss, self.point = loss, point
        diagonal, sums = loss.hessian_diagonal(point)
        self.diagonal, self.means = loss.objective.with_extras(point, diagonal), np.zeros_like(sums)
        if loss.objective.intercept:
            self.means[:, 1:] = np.nan_to_num(sums[:, 1:] / sums[:, :1])

    def times(self, step: Floats) -> Floats:
        return self.loss.hessian_times(self.point, step)

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        diagonal, means = (self.diagonal + ridge) * free, self.means * self.loss.rows(free)
        return ConjugateGradients(lambda s: self.times(s) + ridge * s, CentredDiagonal(diagonal, means)).solve(
            slopes, negligible
        )


class SparseGram(Products):
    """A Hessian held as a sparse matrix, whose products cost a small part of a pass."""

    slack = 0.1

    def __init__(self, loss: SymmetricLoss, point: Point) -> None:
        super().__init__(loss, point)
        self.matrix = loss.sparse_gram(point)

    def times(self, step: Floats) -> Floats:
        return self.matrix @ step
