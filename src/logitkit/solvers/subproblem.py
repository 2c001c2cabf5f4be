"""Proximal Newton's subproblem: minimise over x the quadratic model

    g'(x - x0) + (x - x0)' H (x - x0) / 2 + penalty(x).

On a face, where no coefficient changes sign or meets a bound, that is a linear system. Steps are projected onto the
face, which shrinks until its minimum is inside it; only then are new coefficients let in. So the result is exact
however the columns are scaled or correlated, where coordinate descent alone would crawl. This is an active-set method
with projected steps: see Nocedal and Wright, Numerical Optimization, sections 16.5 and 16.7.

There is a subclass for each way to hold H.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dposv, spotrf

from logitkit.arrays import Bools, Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.curvature import CentredDiagonal, Cholesky, ConjugateGradients
from logitkit.solvers.objective import Point
from logitkit.solvers.symmetric import SymmetricLoss
from logitkit.tuning import MIN_SIZE_TO_SWEEP

DAMPING = 0.03  # of the diagonal, far from the optimum
LEAST_DAMPING = 1e-13  # of the diagonal, which covers its rounding
MAX_FACES = 1_000
MAX_PROMISE = 1e12  # in objectives; a column whose rows are all fitted with certainty would promise infinity
NO_PROGRESS = 1e-3  # of a negligible gain
# Coordinate descent in single precision gives the final answer only at a tolerance and a conditioning above these.
MIN_SWEPT_TOLERANCE, MIN_SWEPT_EIGENVALUE = 1e-7, 1e-4
ROUGH_TOLERANCE = 1e-3  # from here, a solution is only a start, and sweeps serve whatever the conditioning


class Step(NamedTuple):
    to: Floats
    gain: float  # by how much the model falls
    is_finished: bool = True  # false if the model could fall much further


def max_sweeps(size: int) -> int:
    """Of coordinate descent. More would take longer than solving on the faces."""
    return 30 + size // 4


def _gain_and_gradient(
    point: Point, terms: PenaltyTerms, x: Floats, times: Callable[[Floats], Floats]
) -> tuple[float, Floats]:
    """The model's fall and its gradient at `x`."""
    step = x - point.params
    gradient = point.gradient + (times(step) if step.any() else 0.0)
    return -0.5 * float((gradient + point.gradient).dot(step)) - terms.change(point.params, x), gradient


class Subproblem(ABC):
    diagonal: Floats
    forcing: float  # far from the optimum, stop once a step on the face promises only this share of the gain so far

    @abstractmethod
    def times(self, step: Floats) -> Floats: ...

    @abstractmethod
    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        """(H + ridge)^-1 slopes in the free coordinates, and 0 in the others."""

    def damping(self, slopes: Floats, value: float, negligible: float) -> float:
        """A face may be singular, and damping keeps its steps in scale. Near the end it would hide part of the gap."""
        size = float(np.sum(slopes**2 / self.diagonal, where=self.diagonal > 0))
        if not size > 2 * len(slopes) * negligible:
            return 0.0
        return DAMPING * math.sqrt(size / value) if size < value else DAMPING

    def find_face(
        self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None
    ) -> tuple[Step, Floats]:
        """A cheap step that finds about the right face, and the model's gradient after it."""
        if guess is None:
            return Step(point.params, 0.0, False), point.gradient
        gain, gradient = _gain_and_gradient(point, terms, guess, self.times)
        return Step(guess, gain, False), gradient

    def minimize(self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None) -> Step:
        """The minimum of the model at `point`. Only a gain near `negligible` is accurate."""
        if terms.is_smooth:
            slopes: Floats = point.gradient + terms.ridge * point.params
            direction = -self.solve(np.ones(len(slopes), bool), terms.ridge, slopes, negligible)
            return Step(point.params + direction, -0.5 * float(slopes.dot(direction)))
        (x, gain, is_finished), gradient = self.find_face(point, terms, negligible, guess)
        if is_finished:
            return Step(x, gain)
        free, gain_before, damping_scale = None, gain, 1.0
        most = MAX_PROMISE * max(point.value + terms.value(point.params), 1e-300)
        for _ in range(MAX_FACES):
            slopes = terms.slopes(x, gradient)
            free = terms.is_smooth_at(x) | (slopes != 0) if free is None else free
            pulls = slopes * free
            damping = damping_scale * self.damping(pulls, point.value, negligible) * self.diagonal
            added = terms.ridge + damping + pulls / most * pulls
            direction = -self.solve(free, added, pulls, negligible - gain) if free.any() else np.zeros_like(x)
            step, change, is_stopped = self._project(x, slopes, direction, terms)
            x, gradient, gain, promise = step.to, gradient + change, gain + step.gain, -0.5 * slopes.dot(direction)
            if step.gain > 0 and not is_stopped.any() and direction.dot(damping * direction) > promise:
                damping_scale *= 0.01  # the damping held the step back more than the curvature did
            elif gain > negligible and step.gain > 0 and promise <= self.forcing * gain:
                return Step(x, gain)
            elif is_stopped.any():
                free = free & ~is_stopped
            elif gain <= negligible and step.gain > NO_PROGRESS * negligible and damping.any():
                continue  # from a poor guess, a damped step may only have won back what the guess lost
            elif gain - gain_before <= NO_PROGRESS * negligible or not terms.slopes(x, gradient)[~free].any():
                return Step(x, gain)
            else:
                free, gain_before = None, gain
        return Step(x, gain, False)

    def _project(self, x: Floats, slopes: Floats, direction: Floats, terms: PenaltyTerms) -> tuple[Step, Any, Bools]:
        """Go along `direction`, with each coordinate stopping at the face's edge, as far as is worthwhile.

        Also returns the change in the gradient, and which coordinates were stopped.
        """
        # A coefficient with a lasso stops at zero. `side` has the sign that it has, or is about to take.
        side = np.where(x == 0, -slopes, x) * terms.lasso
        edge = np.where(direction > 0, terms.upper, terms.lower)
        edge[(side * direction < 0) & (side * edge < 0)] = 0.0
        reach = np.where(direction != 0, (edge - x) / direction, np.inf)
        stops = np.sort(reach[(reach > 0) & (reach < 1)])
        # Try the whole step, then as far as half of those stops, a quarter of them, and so on down to the first.
        for length in [1.0, *(stops[(len(stops) >> k) - 1] for k in range(1, len(stops).bit_length())), *stops[:1]]:
            new = np.where(reach <= length, edge, x + length * direction)
            step = new - x
            change, expected = self.times(step), -float(slopes.dot(step))
            gain = expected - 0.5 * float(step.dot(change + terms.ridge * step))
            if gain > 0.1 * expected > 0:
                return Step(new, gain), change, reach <= length
        return Step(x, 0.0), 0.0, reach <= 0


class Gram(Subproblem):
    """A Hessian held as a matrix, which learns from the steps taken since it was formed."""

    forcing = 1e-3

    def __init__(self, matrix: Floats, may_sweep: bool = True) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self.diagonal = diagonal = self.matrix.diagonal()
        is_swept = may_sweep and len(matrix) >= MIN_SIZE_TO_SWEEP and _fits_single_precision(diagonal)
        self._is_well_conditioned: bool | None = None
        self._single = _single_precision(self.matrix) if is_swept else None

    def times(self, step: Floats) -> Floats:
        return self.matrix.dot(step)

    def learn(self, step: Floats, change: Floats) -> bool:
        """Make the BFGS update in place. False if the step shows some column's curvature to be far too low."""
        expected, diagonal = self.times(step), self.matrix.diagonal()
        found, modelled = step.dot(change), step.dot(expected)
        if found > 0 and modelled > 1e-10 * diagonal.dot(step * step):
            if (change * change > 4 * found * diagonal).any():
                return False
            pair = np.array([change / math.sqrt(found), expected / math.sqrt(modelled)])
            if self._single is None:
                dgemm(1.0, pair.T, pair * [[1.0], [-1.0]], 1.0, self.matrix.T, overwrite_c=True)
            else:
                from logitkit.kernels.coordinate_descent import add_secant_update

                add_secant_update(self.matrix, self._single, *pair)
        return True

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        chosen, solution = free.nonzero()[0], np.zeros(len(free))
        block = self.matrix.take(chosen, axis=0).take(chosen, axis=1)
        block.flat[:: len(block) + 1] = (1 + LEAST_DAMPING) * block.diagonal() + ridge[chosen]
        _, found, failed = dposv(block.T, slopes[chosen], 1)
        solution[chosen] = Cholesky(block).solve(slopes[chosen]) if failed else found
        return solution

    def find_face(
        self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None
    ) -> tuple[Step, Floats]:
        if (single := self._single) is None:
            return super().find_face(point, terms, negligible, guess)
        from logitkit.kernels.coordinate_descent import descend_gram

        x = (point.params if guess is None else guess).copy()
        gain, gradient = _gain_and_gradient(point, terms, x, lambda step: single[:, : len(x)] @ step.astype(np.float32))
        drift, limits = np.zeros(single.shape[1], np.float32), (1e-4 * negligible, self.forcing, max_sweeps(len(x)))
        gained, is_done = descend_gram(single, x, gradient, drift, terms[:4], limits)
        if is_done and (gain + gained > negligible or self._trusts_sweeps(negligible / max(point.value, 1e-300))):
            return Step(x, gain + gained), gradient
        return super().find_face(point, terms, negligible, x)

    def _trusts_sweeps(self, tolerance: float) -> bool:
        """Whether no direction is so flat that sweeps could stall in it, further than `tolerance` from the optimum."""
        if tolerance >= ROUGH_TOLERANCE:
            return True
        if tolerance >= MIN_SWEPT_TOLERANCE and self._is_well_conditioned is None:
            lowered = self.matrix.astype(np.float32)
            lowered.flat[:: len(lowered) + 1] *= 1 - MIN_SWEPT_EIGENVALUE
            self._is_well_conditioned = not spotrf(lowered.T, 1, 0, 1)[1]
        return tolerance >= MIN_SWEPT_TOLERANCE and bool(self._is_well_conditioned)


def _fits_single_precision(diagonal: Floats) -> bool:
    return bool(diagonal.min(where=diagonal > 0, initial=1.0) > 1e-30 and diagonal.max() < 1e30)


def _single_precision(matrix: Floats) -> Floats:
    """A copy for sweeps, which fits a faster cache. Each row starts on a cache line."""
    from logitkit.kernels.tiles import aligned_zeros

    single = aligned_zeros((len(matrix), -(-len(matrix) // 16) * 16), np.float32)
    single[:, : len(matrix)] = matrix
    return single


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


class Products(Subproblem):
    """A Hessian known only by its products. Each is a pass, so a new subproblem costs no more than going on."""

    forcing = 2.0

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
        solver = ConjugateGradients(lambda step: self.times(step) + ridge * step, CentredDiagonal(diagonal, means))
        return solver.solve(slopes, negligible)
