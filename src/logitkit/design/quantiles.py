"""Exact quantiles of values that are in too many chunks to hold at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.distributions import Distribution

# Sends a function to each chunk's Distribution, and adds up the tuples that come back.
Total = Callable[[Callable[[Distribution], tuple[Any, ...]]], tuple[Any, ...]]


class Merging(NamedTuple):
    """A distribution that adds up."""

    distribution: Distribution

    def __add__(self, other: Any) -> "Merging":
        return Merging(self.distribution.merge(other.distribution))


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
                found += [Merging(Distribution(values[inside], weights[inside], None).compact())]
            return tuple(found)

        found = self.total(look)
        return [(before, inside.distribution) for before, inside in zip(found[::2], found[1::2], strict=True)]


def _span(rough: Distribution, target: float, last: float) -> tuple[float, float]:
    """Two values between which the cumulative weight reaches `target`. Past the end, it does so at `last`."""
    values, places = (
        np.append(rough.values, last),
        np.cumsum(rough.weights).searchsorted([target - rough.slack, target]),
    )
    return float(values[places[0]]), float(values[places[1]])
