"""The weighted values from which means, orthogonal polynomials and knots are learnt, in one chunk or in many."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats

MAX_POINTS = 100_000  # distinct values kept for quantiles; beyond it, see `Scattered`


class Distribution(NamedTuple):
    """`degree` is that of the polynomial to be learnt, or None where quantiles are needed."""

    values: Floats
    weights: Floats
    degree: int | None
    slack: float = 0.0  # the most by which thinning has understated the weight up to any value

    def merge(self, other: "Distribution") -> "Distribution":
        values, weights = np.append(self.values, other.values), np.append(self.weights, other.weights)
        return Distribution(values, weights, self.degree, self.slack + other.slack).compact()

    def __add__(self, other: Any) -> "Distribution":  # so that a total over parts merges them
        return self.merge(other)

    def compact(self) -> "Distribution":
        """A few points with the same moments (Gauss quadrature), or many with nearly the same quantiles."""
        if self.degree is None:
            values, weights, slack = *self.distinct(), self.slack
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

    def distinct(self) -> tuple[Floats, Floats]:
        """The distinct values in rising order, and the total weight of each."""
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
        within = self if inside.all() else Distribution(self.values[inside], self.weights[inside], None)
        return within.quantiles(shares, unit)

    def quantiles(self, shares: Floats, unit: float) -> Floats:
        """R's default quantiles of the sample in which each value appears weight / `unit` times."""
        if (self.weights == unit).all():
            position, values = shares * (len(self.values) - 1), np.sort(self.values)
            low, high = (values.take(position.astype(np.intp) + step, mode="clip") for step in (0, 1))
        else:
            order = np.argsort(self.values)
            values, reached = self.values[order], np.cumsum(self.weights[order]) / unit
            position = shares * (reached[-1] - 1)
            low, high = (values.take(reached.searchsorted(np.floor(position) + at), mode="clip") for at in (0.5, 1.5))
        return low + (position - np.floor(position)) * (high - low)


def _dot(first: Floats, second: Floats) -> float:
    return float(np.einsum("i,i", first, second))  # unlike BLAS, the same bits at any thread count


# Sends a function to each chunk's Distribution, and adds up the tuples that come back.
Total = Callable[[Callable[[Distribution], tuple[Any, ...]]], tuple[Any, ...]]


class Scattered(NamedTuple):
    """A thinned distribution, and the way back to its rows."""

    values: Floats
    weights: Floats
    slack: float
    total: Total

    def quantiles_within(self, low: float, high: float, shares: Floats, unit: float) -> Floats:
        """As `Distribution.quantiles_within`. Each pass narrows every quantile to the ranks that are still in doubt."""
        rough = Distribution(self.values, self.weights, None, self.slack)
        if low > self.values[0] or high < self.values[-1]:
            ((_, rough),) = self._look([(np.nextafter(low, -np.inf), np.nextafter(high, np.inf))], low)
        position = shares * (rough.weights.sum() / unit - 1)
        below = np.floor(position)
        targets = (np.append(below, below + 1) + 0.5) * unit
        spans = [_span(rough, target, rough.values[-1]) for target in targets]
        while doubtful := [k for k, (first, last) in enumerate(spans) if first < last]:
            distinct = list(dict.fromkeys(spans[k] for k in doubtful))
            seen = dict(zip(distinct, self._look(distinct, low), strict=True))
            for k in doubtful:
                (first, last), (before, inside) = spans[k], seen[spans[k]]
                spans[k] = (first, first) if targets[k] <= before else _span(inside, targets[k] - before, last)
        lower, upper = np.array([first for first, _ in spans]).reshape(2, -1)
        return lower + (position - below) * (upper - lower)

    def _look(self, spans: list[tuple[float, float]], low: float) -> list[tuple[float, Distribution]]:
        """For each span, the weight from `low` up to its first value, and what lies strictly inside it."""

        def look(part: Distribution) -> tuple[Any, ...]:
            values, weights, found = part.values, part.weights, []
            for first, last in spans:
                inside = (values > first) & (values < last)
                found += [weights.sum(where=(values >= low) & (values <= first))]
                found += [Distribution(values[inside], weights[inside], None).compact()]
            return tuple(found)

        found = self.total(look)
        return list(zip(found[::2], found[1::2], strict=True))


def _span(rough: Distribution, target: float, last: float) -> tuple[float, float]:
    """Two values between which the cumulative weight reaches `target`. Past the end, it does so at `last`."""
    places = np.cumsum(rough.weights).searchsorted([target - rough.slack, target])
    low, high = np.append(rough.values, last)[places].tolist()
    return low, high
