"""Minimise a quadratic model of the loss plus the penalty.

On a face, where no coefficient changes sign or meets a bound, that is a linear system. Steps are projected onto the
face, which shrinks until its minimum is inside it; only then are new coefficients let in. So the result is exact
however the columns are scaled or correlated, where coordinate descent alone would crawl.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dposv

from logitkit.arrays import Bools, Floats
from logitkit.objective import Cholesky, Point
from logitkit.objective.curvature import ConjugateGradients
from logitkit.objective.symmetric import SymmetricLoss
from logitkit.penalties import Terms

DAMPING = 1e-13  # of the diagonal: a face may have more columns than rank
MIN_SIZE_TO_SWEEP = 65  # a smaller model is solved as fast by LAPACK alone, which compiles nothing
MAX_FACES = 1_000


class Step(NamedTuple):
    to: Floats
    gain: float  # by how much the model falls
    is_finished: bool = True  # false if the model could fall much further


class Hessian(Protocol):
    def times(self, step: Floats) -> Floats: ...

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        """(H + ridge)^-1 slopes in the free coordinates, and 0 in the others."""

    def minimize(self, point: Point, terms: Terms, negligible: float, start: Floats) -> Step:
        """The model's minimum. Only a gain near `negligible` needs to be accurate."""


class Gram:
    """A Hessian held as a matrix, which learns from the steps taken since it was formed."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.ascontiguousarray(matrix)

    def times(self, step: Floats) -> Floats:
        return self.matrix.dot(step)

    def learn(self, step: Floats, change: Floats) -> None:
        """The BFGS update, in place."""
        expected = self.times(step)
        found, modelled = step.dot(change), step.dot(expected)
        if found > 0 and modelled > 1e-10 * self.matrix.diagonal().dot(step * step):
            pair = np.array([change, expected])
            dgemm(1.0, pair.T, pair / [[found], [-modelled]], 1.0, self.matrix.T, overwrite_c=True)

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        chosen, solution = free.nonzero()[0], np.zeros(len(free))
        block = self.matrix.take(chosen, axis=0).take(chosen, axis=1)
        block.flat[:: len(block) + 1] = (1 + DAMPING) * block.diagonal() + ridge[chosen]
        _, found, failed = dposv(block.T, slopes[chosen], 1)
        solution[chosen] = Cholesky(block).solve(slopes[chosen]) if failed else found
        return solution

    def minimize(self, point: Point, terms: Terms, negligible: float, start: Floats) -> Step:
        x, size = start.copy(), len(start)
        gradient = point.gradient + self.times(x - point.params)
        gain = -0.5 * float((gradient + point.gradient).dot(x - point.params)) - terms.change(point.params, x)
        if size >= MIN_SIZE_TO_SWEEP and not terms.is_smooth_at(0 * x).all():
            from logitkit.kernels.columns import descend_coordinates

            # A direction that sweeps are slow in can hide about sqrt(a sweep's gain * the loss).
            enough = min(100 * negligible**2 / max(point.value, 1e-300), 1e-3 * negligible)
            gained, last = descend_coordinates(self.matrix, x, gradient, terms[:4], enough, 10 + size // 8)
            gain += gained
            if last <= max(enough, 1e-6 * gain * (gain > negligible)) and enough > 1e-14 * point.value:
                return Step(x, gain)
        return _by_faces(self, x, gradient, gain, terms, negligible, 1e-3)


class Products:
    """A Hessian known only by its products, each of which is a pass over the data."""

    def __init__(self, loss: SymmetricLoss, point: Point) -> None:
        self.loss, self.point = loss, point
        self.diagonal, sums = loss.hessian_diagonal(point)
        self.means = np.zeros_like(sums)
        if loss.objective.intercept:
            self.means[:, 1:] = np.nan_to_num(sums[:, 1:] / sums[:, :1])

    def times(self, step: Floats) -> Floats:
        return self.loss.hessian_times(self.point, step)

    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        rows = self.loss.rows
        diagonal, means = (self.diagonal + rows(ridge)) * rows(free), self.means * rows(free)
        return ConjugateGradients(lambda s: self.times(s) + ridge * s, diagonal, means).solve(slopes, negligible)

    def minimize(self, point: Point, terms: Terms, negligible: float, start: Floats) -> Step:
        return _by_faces(self, point.params, point.gradient, 0.0, terms, negligible, 2.0)


def _by_faces(
    hessian: Hessian, x: Floats, gradient: Floats, gain: float, terms: Terms, negligible: float, slack: float
) -> Step:
    """Go on from `x`, where the model has this `gradient` and has fallen by `gain`.

    Stops early if the gain is not negligible, and the last Newton step promised no more than `slack` times it.
    """
    free, gain_before = None, gain
    for _ in range(MAX_FACES):
        slopes, is_smooth = terms.slopes(x, gradient), terms.is_smooth_at(x)
        free = is_smooth | (slopes != 0) if free is None else free
        if not slopes[free].any():
            if not slopes.any():
                return Step(x, gain)
            free = None
            continue
        direction = -hessian.solve(free, terms.ridge, slopes * free, negligible - gain)
        promise = -0.5 * float(slopes.dot(direction))
        side = np.where(x == 0, -slopes, x) * terms.lasso
        low = np.where(side > 0, np.maximum(terms.lower, 0.0), terms.lower)
        high = np.where(side < 0, np.minimum(terms.upper, 0.0), terms.upper)
        edge = np.where(direction > 0, high, low)
        reach = np.where(direction != 0, (edge - x) / direction, np.inf)  # the share of the step that meets the edge
        stops = np.sort(reach[(reach > 0) & (reach < 1)])
        is_whole = not reach.min() < 1

        length, gained = 1.0, 0.0
        for length in [1.0, *(stops[(len(stops) >> k) - 1] for k in range(1, len(stops).bit_length())), *stops[:1]]:
            new = np.where(reach <= length, edge, x + length * direction)
            step = new - x
            change, expected = hessian.times(step), -float(slopes.dot(step))
            gained = expected - 0.5 * float(step.dot(change + terms.ridge * step))
            if gained > 0.1 * expected > 0:
                x, gradient, gain = new, gradient + change, gain + gained
                break
        else:
            length = gained = 0.0

        if gain > negligible and promise <= slack * gain:
            return Step(x, gain)
        if not is_whole and (reach[free] <= length).any():
            free = free & (reach > length)
        elif gain - gain_before <= 1e-3 * negligible or not terms.slopes(x, gradient)[~free].any():
            return Step(x, gain)
        else:
            free, gain_before = None, gain
    return Step(x, gain, False)
