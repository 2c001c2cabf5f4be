"""How much weight one class has at each value of a variable. It adds up over chunks, to the same in any order."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.columns import Column
from logitkit.design.distributions import MAX_POINTS, Distribution
from logitkit.design.values import Level
from logitkit.errors import InputError

MAX_LEVELS = 1_000_000
NO_VALUES = np.empty(0)


class Cells(NamedTuple):
    """Rising ranges of numbers, each from the lowest to the highest value met in it.

    Each distinct value has its own, up to MAX_POINTS of them. Past that, values share a cell if they differ only in
    their last `n_dropped` bits, with as few dropped as will do. Those grids are nested, so chunking changes nothing.
    """

    lows: Floats = NO_VALUES
    highs: Floats = NO_VALUES
    weights: Floats = NO_VALUES  # a row for each cell
    n_dropped: int = 0

    def merge(self, other: "Cells") -> "Cells":
        order = np.argsort(np.append(self.lows, other.lows), kind="stable")  # which only has to merge two runs
        lows, highs, weights = (
            np.concatenate(pair).take(order, axis=0) for pair in zip(self[:3], other[:3], strict=True)
        )
        return _pooled(Cells(lows, highs, weights, max(self.n_dropped, other.n_dropped)))


def _pooled(cells: Cells) -> Cells:
    if not len(cells.lows):
        return cells
    bits = (cells.lows + 0.0).view(np.uint64)  # adding 0 clears the sign of -0
    changes, n_dropped = bits[1:] ^ bits[:-1], cells.n_dropped
    if len(changes) >= MAX_POINTS:
        n_dropped = max(n_dropped, int(np.partition(changes, -MAX_POINTS)[-MAX_POINTS]).bit_length())
    is_first = np.append(True, changes >> np.uint64(n_dropped) > 0)
    if is_first.all():
        return cells._replace(n_dropped=n_dropped)
    starts, codes = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    highs = np.maximum.accumulate(cells.highs).take(np.append(starts[1:], len(codes)) - 1)
    weights: Any = np.bincount(codes, cells.weights) if cells.weights.ndim == 1 else summed(cells.weights, codes)
    return Cells(cells.lows.take(starts), highs, weights, n_dropped)


def summed(counts: Floats, codes: Ints) -> Floats:
    """The total of the rows of `counts` that have each code."""
    return np.column_stack([np.bincount(codes, column, 1) for column in counts.T])


class Histogram(NamedTuple):
    """`named` has the weight of each level or special value, and under None that of missing values."""

    named: Counter[Level | None]
    cells: Cells = Cells()
    order: tuple[Level, ...] | None = None  # of an ordered category's levels

    def merge(self, other: "Histogram") -> "Histogram":
        named = self.named + other.named
        if len(named) > MAX_LEVELS:
            raise InputError(f"A category in bin() has over {MAX_LEVELS:,} levels. If it is an ID, leave it out.")
        orders = {part.order for part in (self, other) if part.named.keys() - {None}}
        return Histogram(named, self.cells.merge(other.cells), orders.pop() if len(orders) == 1 else None)

    def __add__(self, other: Any) -> "Histogram":  # so that a total over parts merges them
        return self.merge(other)


def histogram_of_numbers(x: Floats, weights: Floats, special: Sequence[Level]) -> Histogram:
    is_named = np.isnan(x)
    named: dict[Level | None, Any] = {None: float(weights.sum(where=is_named))}
    for value in special:
        named[value] = float(weights.sum(where=x == value))
        is_named |= x == value
    if is_named.any():
        x, weights = x[~is_named], weights[~is_named]
    values, totals = Distribution(x, weights, None).distinct()
    return Histogram(Counter(named), _pooled(Cells(values, values, totals)))


def histogram_of_levels(column: Column, weights: Floats) -> Histogram:
    codes, levels = column.coded
    totals, names = np.bincount(codes.astype(np.intp) + 1, weights, len(levels) + 1), [None, *levels]
    named: dict[Level | None, Any] = {}
    for place, total in zip(np.flatnonzero(totals).tolist(), totals[totals > 0].tolist(), strict=True):
        named[names[place]] = named.get(names[place], 0.0) + total
    order = (False, True) if column.kind == "boolean" else tuple(levels) if column.is_ordered else None
    return Histogram(Counter(named), order=order)


def side_by_side(non_events: Cells, events: Cells) -> Cells:
    """With a column of weights for each class."""
    first, second = non_events.weights[:, None] * [1.0, 0.0], events.weights[:, None] * [0.0, 1.0]
    return non_events._replace(weights=first).merge(events._replace(weights=second))
