"""Learning `bin(x)` from the histograms of the two classes: fine bins of about equal weight, which are then merged."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.bins import Binning, Bins, Groups, Intervals, Rule, weights_of_evidence
from logitkit.design.columns import NUMERIC_KINDS, Column
from logitkit.design.design import Design
from logitkit.design.expressions import BINNED, Expr, columns_in, values_to_bin
from logitkit.design.histograms import Cells, Histogram, histogram_of_levels, histogram_of_numbers, side_by_side, summed
from logitkit.design.merging import merged
from logitkit.design.values import Level, find_level, in_order, level_index
from logitkit.errors import InputError
from logitkit.privacy import rounded_share

# Both were chosen by `python -m benchmarks.binning`.
N_FINE_BINS = 40
RARE_ROWS = 30  # a level with fewer has too rough an event rate to be ranked by it
MAX_FINE_BINS = 200  # merging takes time in the cube of their number

Classes = tuple[Histogram, Histogram]  # of the non-events and of the events
ClassRows = tuple[Ints, Floats]  # the rows in which a class occurs, and its weight in each


def kind_to_bin(expr: Expr, kinds: Mapping[str, str]) -> str:
    source = expr.args[0]
    return kinds[source.value] if source.op == "column" else "number"


def is_grouped(rule: Rule, kind: str) -> bool:
    """Whether a column of that kind has levels to be grouped, and not numbers to be cut."""
    return rule.categorical or kind == "boolean" or kind not in NUMERIC_KINDS


def binned_columns(design: Design) -> dict[str, str]:
    """For each `bin()` or `cut()` of a column that no other factor reads, the column's name."""
    uses = Counter(name for f in design.factors if f.expr.op != "missing" for name in columns_in(f.expr))
    sources = {factor.name: factor.expr.args[0] for factor in design.factors if factor.expr.op in BINNED}
    return {name: x.value for name, x in sources.items() if x.op == "column" and uses[x.value] == 1}


def class_rows(weights: Floats) -> list[ClassRows]:
    """From each class's weight in every row."""
    return [(rows := np.flatnonzero(own > 0), own.take(rows)) for own in weights]


def histograms_of(expr: Expr, table: Mapping[str, Column], classes: Sequence[ClassRows]) -> list[Histogram]:
    """For a `bin()` that is still to be learnt, one for each class."""
    rule, (column, _) = expr.value, values_to_bin(expr.args[0], table)
    if is_grouped(rule, column.kind):
        return [histogram_of_levels(column.take(rows), weights) for rows, weights in classes]
    return [histogram_of_numbers(column.numbers.take(rows), weights, rule.special) for rows, weights in classes]


def learn_bins(name: str, expr: Expr, kinds: Mapping[str, str], classes: Classes, unit: float) -> Expr:
    """The `bin()` with a `Binning` in place of its `Rule`. `unit` is the weight that counts as one row."""
    rule, kind, is_computed = expr.value, kind_to_bin(expr, kinds), expr.args[0].op != "column"
    if not is_grouped(rule, kind):
        if any(isinstance(value, str) for value in rule.special):
            raise InputError(f"{name} bins numbers, so its special values must be numbers too.")
        return expr._replace(value=_learn_intervals(rule, classes, unit, is_computed, kind == "date"))
    if is_computed:
        raise InputError(f"In {name}, categorical=True needs a plain column. Compute it as a column first.")
    has_trend = rule.monotone in ("up", "down", True)
    order = classes[0].merge(classes[1]).order if has_trend else None
    if order is None and has_trend:
        raise InputError(f"The levels in {name} have no order for a trend to follow. Drop monotone=, or order them.")
    return expr._replace(value=_learn_groups(rule, classes, unit, order))


def rebinned(design: Design, table: Mapping[str, Column], counts: Floats) -> Design:
    """The design with its bins learnt again, from each row's weight of non-events and of events."""
    classes, factors = class_rows(counts.T), list(design.factors)
    if not all(len(rows) for rows, _ in classes):
        raise InputError("The outcome has only one class in these rows.")
    unit = min(1.0, counts.sum() / np.count_nonzero(counts.any(axis=1)))
    for index, factor in enumerate(factors):
        if factor.expr.op == "bin":
            expr = factor.expr._replace(value=factor.expr.value.rule)
            non_events, events = histograms_of(expr, table, classes)
            expr = learn_bins(factor.name, expr, design.variables, (non_events, events), unit)
            factors[index] = replace(factor, expr=expr)
    return replace(design, factors=tuple(factors), dependencies=())


def _learn_intervals(rule: Rule, classes: Classes, unit: float, is_computed: bool, are_dates: bool) -> Binning:
    cells = side_by_side(classes[0].cells, classes[1].cells)
    ranged, apart = cells.weights / unit, _counts(classes, [*rule.special, None]) / unit
    codes = _merge(ranged, _n_fine_bins(rule), _min_rows(rule, ranged, apart), rule.monotone)
    bins = Intervals(edges_of(cells, codes, is_computed), True, tuple(map(float, rule.special)), are_dates)
    return _binning(rule, bins, np.vstack([summed(ranged, codes), apart]))


def _learn_groups(rule: Rule, classes: Classes, unit: float, order: Sequence[Level] | None) -> Binning:
    """Levels are ranked by their event rates or, to follow a given trend, in their own `order`."""
    met = {**classes[0].named, **classes[1].named}
    levels = [level for level in (met if order is None else order) if level is not None and level in met]
    arranged: Any = in_order if order is None else list  # the few that are named, since sorting an ID's is slow
    index = level_index(levels) if rule.special else {}
    places = sorted({find_level(index, value) for value in rule.special})
    special = arranged(levels[place] for place in places if place >= 0)
    levels = [level for level in levels if level not in special]
    counts, apart = _counts(classes, levels) / unit, _counts(classes, [*special, None]) / unit
    min_rows = _min_rows(rule, counts, apart)
    is_rare = counts.sum(axis=1).round(6) < (min(RARE_ROWS, min_rows) if order is None else 0)
    if order is None and levels:
        rates = counts[:, 1] / counts.sum(axis=1)
        if is_rare.any():
            rates[is_rare] = counts[is_rare, 1].sum() / counts[is_rare].sum()
        ranks = np.unique(rates.round(10), return_inverse=True)[1]
        codes = _merge(summed(counts, ranks), MAX_FINE_BINS // 2, min_rows, "up")[ranks]
    else:
        codes = _merge(counts, MAX_FINE_BINS // 2, min_rows, rule.monotone)
    totals = summed(counts, codes)
    # Rare levels may be identifiers. They go unnamed, and so fall in their bin as unseen ones do.
    places_by_group = (np.flatnonzero(~is_rare & (codes == code)) for code in range(len(totals)))
    members = [tuple(arranged(levels[place] for place in own)) for own in places_by_group]
    # A level never seen is a rare one. Where there are none, the group nearest to the average takes it.
    everything = np.vstack([totals, apart])
    distances = np.abs(weights_of_evidence(everything)[: len(totals)]).round(10)
    other = int(codes[is_rare][0] if is_rare.any() else distances.argmin())
    binning = _binning(rule, Groups((*members, *((level,) for level in special)), other), everything)
    return replace(binning, rare_share=rounded_share(counts[is_rare].sum(), everything.sum()))


def _binning(rule: Rule, bins: Bins, counts: Floats) -> Binning:
    empty = np.flatnonzero(counts.sum(axis=1) == 0)
    return Binning(rule, bins, tuple(weights_of_evidence(counts).tolist()), tuple(empty.tolist()))


def _counts(classes: Classes, names: Sequence[Level | None]) -> Floats:
    return np.array([list(map(histogram.named.get, names, repeat(0.0))) for histogram in classes], np.float64).T


def _min_rows(rule: Rule, counts: Floats, apart: Floats) -> float:
    return round(rule.min_size * float(counts.sum() + apart.sum()), 6)


def _n_fine_bins(rule: Rule) -> int:
    return min(max(N_FINE_BINS, round(2 / rule.min_size)), MAX_FINE_BINS)


def _merge(counts: Floats, n_fine: int, min_rows: float, monotone: object) -> Ints:
    """The bin of each row of `counts`."""
    if not len(counts):
        return np.empty(0, np.intp)
    fine = quantile_codes(counts.sum(axis=1), n_fine, min_rows)
    return merged(summed(counts, fine), min_rows, monotone)[fine]


def quantile_codes(sizes: Floats, n_bins: int, tail: float = 0.0) -> Ints:
    """Gather neighbours into about `n_bins` of equal size. One that is large enough to fill a bin has its own.

    Each end is also parted where it first weighs `tail`, since the extremes say most about the outcome.
    """
    if len(sizes) <= n_bins:
        return np.arange(len(sizes))
    reached = np.cumsum(sizes)
    before, step = reached - sizes, reached[-1] / n_bins
    marks = np.floor((before / step).round(7)) + (before.round(6) >= tail) + ((reached[-1] - reached).round(6) < tail)
    return np.cumsum(np.append(False, (np.diff(marks) > 0) | ((sizes[1:] / step).round(7) >= 1)))


def edges_of(cells: Cells, codes: Ints, is_computed: bool) -> tuple[float, ...]:
    """Between the cells where their codes change."""
    firsts = np.flatnonzero(np.diff(codes)) + 1
    return tuple(edge_between(cells.highs[first - 1], cells.lows[first], is_computed) for first in firsts)


def edge_between(below: float, above: float, is_computed: bool) -> float:
    """A number of few digits that parts two neighbouring values. It keeps clear of the one that it must stay under.

    It keeps clear of both if they are computed, since a database may round a logarithm's last bit the other way.
    """
    below, quarter = float(below), float(above) / 4 - float(below) / 4
    low, high = (below + quarter, below + 3 * quarter) if is_computed else (below, below + 2 * quarter)
    if low <= 0 <= high < above:
        return 0.0
    for digits in range(17):
        for near in (low, low / 2 + high / 2, high):
            edge = float(f"{near:.{digits}e}")
            if low <= edge <= high and edge < above and math.isfinite(edge):
                return edge
    return below
