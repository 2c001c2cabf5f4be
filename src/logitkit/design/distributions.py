"""The weighted values from which means, orthogonal polynomials and knots are learnt."""

import math
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats

MAX_POINTS = 100_000  # distinct values kept for quantiles; beyond it, see `frames.quantiles`


class Distribution(NamedTuple):
    """`degree` is that of the polynomial to be learnt, or None where quantiles are needed."""

    values: Floats
    weights: Floats
    degree: int | None
    slack: float = 0.0  # the most by which thinning has understated the weight up to any value

    def merge(self, other: "Distribution") -> "Distribution":
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        return Distribution(values, weights, self.degree, self.slack + other.slack).compact()

    def compact(self) -> "Distribution":
        """A few points with the same moments (Gauss quadrature), or many with nearly the same quantiles."""
        if self.degree is None:
            values, weights, slack = *self._distinct(), self.slack
            if len(values) > MAX_POINTS:
                reached = np.cumsum(weights)
                kept = np.searchsorted(reached, np.linspace(0, reached[-1], MAX_POINTS - 1))
                kept = np.union1d(kept, [len(values) - 1])
                values, weights = values[kept], np.diff(reached[kept], prepend=0)
                slack += 1.001 * reached[-1] / (MAX_POINTS - 2)
            return Distribution(values, weights, None, slack)
        if len(self.values) <= self.degree + 1:
            return self
        mean, centres, spreads = self.recurrence()
        nodes, vectors = np.linalg.eigh(np.diag(centres) + np.diag(spreads, -1))
        return Distribution(mean + nodes, self.weights.sum() * vectors[0] ** 2, self.degree)

    def _distinct(self) -> tuple[Floats, Floats]:
        if not len(self.values) or self.weights.min() == self.weights.max():
            values, counts = np.unique(self.values, return_counts=True)
            return values, counts * self.weights[:1].sum()
        order = np.argsort(self.values, kind="stable")  # which only has to merge two sorted runs
        values = self.values[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        return values[starts], np.add.reduceat(self.weights[order], starts)

    def recurrence(self) -> tuple[float, list[float], list[float]]:
        """Stieltjes' recurrence for the orthonormal polynomials of z = x - mean.

        spreads[k] * p[k + 1] = (z - centres[k]) * p[k] - spreads[k - 1] * p[k - 1], so spreads[0] is the standard
        deviation. It ends early if there are too few distinct values.
        """
        low, high, total = self.values.min(), self.values.max(), self.weights.sum()
        size = float(high - low) or 1.0  # dividing by it keeps the squares in range
        z = (self.values - low) / size
        mean = float(low + size * _dot(self.weights, z) / total)
        np.divide(np.subtract(self.values, mean, out=z), size, out=z)
        # The polynomials are held times the root of each value's share, so that their products are plain sums.
        previous, current = np.zeros_like(z), np.sqrt(self.weights / total)
        centres, spreads = [], [0.0]
        following = np.empty_like(z)
        while True:
            centres.append(_dot(np.multiply(z, current, out=following), current))
            if len(centres) > (self.degree or 0):
                break
            following -= np.multiply(previous, spreads[-1], out=previous)
            following -= np.multiply(current, centres[-1], out=previous)
            spread = math.sqrt(_dot(following, following))
            if not spread > 1e-9 * max(spreads):
                break
            following /= spread
            previous, current, following = current, following, previous
            spreads.append(spread)
        return mean, [size * centre for centre in centres], [size * spread for spread in spreads[1:]]

    def quantiles_within(self, low: float, high: float, shares: Floats, unit: float) -> Floats:
        inside = (self.values >= low) & (self.values <= high)
        return Distribution(self.values[inside], self.weights[inside], None).quantiles(shares, unit)

    def quantiles(self, shares: Floats, unit: float) -> Floats:
        """R's default quantiles of the sample in which each value appears weight / `unit` times."""
        if self.weights.min() == self.weights.max() == unit:
            return np.interp(shares * (len(self.values) - 1), np.arange(len(self.values)), np.sort(self.values))
        order = np.argsort(self.values)
        values, reached = self.values[order], np.cumsum(self.weights[order]) / unit
        position = shares * (reached[-1] - 1)
        below = np.floor(position)
        low, high = (values.take(reached.searchsorted(at + 0.5), mode="clip") for at in (below, below + 1))
        return low + (position - below) * (high - low)


def _dot(first: Floats, second: Floats) -> float:
    return float(np.einsum("i,i", first, second))  # unlike BLAS, the same bits at any thread count
