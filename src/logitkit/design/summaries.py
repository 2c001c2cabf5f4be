"""What learning needs to know about a chunk of rows, in a form that adds up over chunks."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.bases import polynomial_degree
from logitkit.design.calls import LEARNT, Spec
from logitkit.design.columns import NUMERIC_KINDS, Column
from logitkit.design.distributions import Distribution
from logitkit.design.expressions import Expr, walk
from logitkit.design.histograms import Histogram
from logitkit.design.values import Level, spelling, suggestion
from logitkit.errors import InputError

N_EXAMPLES = 50  # of the levels among which to look for a misspelt label


class Tally(NamedTuple):
    """The total weight of each level met, and the order that the column declares, if any."""

    counts: Mapping[Level, float]
    declared: tuple[Level, ...] | None
    is_ordered: bool = False  # whether that order is one of rank

    def merge(self, other: "Tally") -> "Tally":
        # Chunks that declare different orders took them from their own rows, so neither means anything.
        declared = self.declared if self.declared == other.declared else None
        counts: Mapping[Level, float] = Counter(self.counts) + Counter(other.counts)
        if {type(level) for level in (*self.counts, *other.counts)} == {int, float}:  # as one column would hold them
            counts = {float(level): count for level, count in counts.items()}
        return Tally(counts, declared, self.is_ordered and other.is_ordered and declared is not None)


@dataclass(frozen=True, eq=False)
class DataSummary:
    # Of rows, weight, empty, incomplete, outside, sampling and, with trials, successes and failures.
    totals: Counter[str] = field(default_factory=Counter)
    missing: Counter[str] = field(default_factory=Counter)  # the incomplete rows, by column
    kinds: dict[str, str] = field(default_factory=dict)
    tallies: dict[Expr, Tally] = field(default_factory=dict)
    distributions: dict[tuple[Expr, int | None], Distribution] = field(default_factory=dict)  # by value and degree
    histograms: dict[tuple[Expr, Level], Histogram] = field(default_factory=dict)  # by `bin()` and class

    @property
    def has_sampling_weights(self) -> bool:
        return self.totals["sampling"] > 0  # the number of chunks that show it

    @property
    def unit_weight(self) -> float:
        """The weight that counts as one row: the mean of sampling weights, and otherwise 1 or any smaller mean."""
        mean = self.totals["weight"] / self.totals["rows"]
        return mean if self.has_sampling_weights else min(1.0, mean)

    def merge(self, other: "DataSummary") -> "DataSummary":
        kinds = other.kinds | {name: _common_kind(name, kind, other.kinds) for name, kind in self.kinds.items()}
        tallies, distributions = _merged(self.tallies, other.tallies), _merged(self.distributions, other.distributions)
        totals, histograms = self.totals + other.totals, _merged(self.histograms, other.histograms)
        return DataSummary(totals, self.missing + other.missing, kinds, tallies, distributions, histograms)

    def compact(self) -> "DataSummary":
        """The same summary without whole columns in it, for sending between processes."""
        return replace(self, distributions={key: part.compact() for key, part in self.distributions.items()})


def _merged(ours: dict[Any, Any], theirs: dict[Any, Any]) -> dict[Any, Any]:
    return theirs | {key: part.merge(theirs[key]) if key in theirs else part for key, part in ours.items()}


def _common_kind(name: str, kind: str, others: dict[str, str]) -> str:
    pair = {kind, others.get(name, kind)}
    if len(pair) == 1:
        return kind
    if pair <= {"number", "integer", "boolean", "duration"}:
        return "number"
    if pair == {"text", "category"}:
        return "text"
    raise InputError(f"Column {name!r} is {kind} in some parts of the data and {others[name]} in others.")


def is_learnt(expr: Expr) -> bool:
    return expr.op not in LEARNT and all(map(is_learnt, expr.args))


def is_categorical(spec: Spec, kinds: Mapping[str, str]) -> bool:
    bare = spec.function is None and spec.expr.op == "column"
    return spec.function == "C" or (bare and kinds[spec.expr.value] not in NUMERIC_KINDS)


def basis_key(spec: Spec) -> tuple[Expr, int | None]:
    return spec.expr, polynomial_degree(spec) if spec.function == "poly" else None


def compared_labels(condition: Expr, table: Mapping[str, Column]) -> dict[Expr, Tally]:
    """For each comparison with text: that level if some row has it, or else a few others to suggest."""
    found = {}
    for node in walk(condition):
        if node.op == "is":
            levels = list(map(spelling, tally(table[node.args[0].value]).counts))
            found[node] = Tally(dict.fromkeys([node.value] if node.value in levels else levels[:N_EXAMPLES], 1), None)
    return found


def unmet_labels(tallies: Mapping[Expr, Tally]) -> list[str]:
    """A sentence for each of the `compared_labels` that no row has, since it is probably misspelt."""
    return [
        f"No row has {node.args[0].value} == {node.value!r}. {suggestion(node.value, map(str, met.counts), 'levels')}"
        for node, met in tallies.items()
        if node.op == "is" and met.counts and node.value not in met.counts
    ]


def tally(column: Column, weights: Floats | None = None) -> Tally:
    """Missing cells are not counted."""
    codes, levels = column.coded
    if not column.complete:
        codes, weights = codes[codes >= 0], None if weights is None else weights[codes >= 0]
    counts = np.bincount(codes.astype(np.intp, copy=False), weights, len(levels)).tolist()
    met: dict[Level, float] = {}
    for level, count in zip(levels, counts, strict=True):
        if count:
            met[level] = met.get(level, 0) + count
    return Tally(met, tuple(levels) if column.kind == "category" else None, column.is_ordered)
