"""Values that are scored although training says nothing of them, and when there are enough of those to warn of.

A pool, and a bin of "any other" level, take a new level just as they take a rare one, whose name the model does not
keep. So a column that has been recoded would be scored without a word, but for the count of such rows.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from logitkit.design import Categorical, Design, Table
from logitkit.design.expressions import columns_in, groups_in
from logitkit.design.values import UNSEEN, Level, counted, find_level, is_missing, level_index
from logitkit.errors import UnseenLevelWarning, warn

EXCESS = 0.1  # of the rows, over the share in training
STANDARD_ERRORS = 3  # by which a count must pass that, so that a small batch is seldom warned of by chance
MAX_SENTENCES = 5


class Fallback(NamedTuple):
    column: str
    named: Mapping[Level, int] | None  # the levels that do not fall back; None where it is gaps that do
    share: float  # of the training rows that fell back
    what: str

    @property
    def takes(self) -> Callable[[Any], bool]:
        """Whether one cell falls back."""
        named = self.named
        return is_missing if named is None else lambda cell: cell not in named and find_level(named, cell) == UNSEEN

    def count_in(self, table: Table) -> int:
        cells = table[self.column]
        if self.named is None:
            return 0 if cells.complete else int(np.count_nonzero(cells.missing()))
        rows, levels = cells.coded
        is_taken = [level not in self.named for level in levels] if cells.kind == "text" else [*map(self.takes, levels)]
        return int(np.count_nonzero(np.array([*is_taken, False]).take(rows))) if any(is_taken) else 0

    def warning(self, count: int, n_rows: int) -> str | None:
        most = n_rows * (self.share + EXCESS) + STANDARD_ERRORS * math.sqrt(n_rows / 4) if self.share else 0
        if count <= most:
            return None
        before = f"up to {self.share:.0%}" if self.share else "none"
        return f"Gave {self.what} in {count:,} of {counted(n_rows, 'row')}. Training had {before}."


def fallbacks_of(design: Design) -> Iterator[Fallback]:
    for factor in design.factors:
        if isinstance(factor, Categorical):
            if factor.pool_share is not None and factor.expr.op == "column":
                what = f"the pooled level to a rare or unseen level of {factor.expr.value!r}"
                yield Fallback(factor.expr.value, level_index(factor.values), factor.pool_share, what)
        elif factor.expr.op == "bin":
            binning, names = factor.expr.value, columns_in(factor.expr)
            if (groups := groups_in(factor.expr)) and binning.rare_share is not None:
                kind = "a rare or unseen" if binning.rare_share else "an unseen"
                what = f"the bin of any other level to {kind} level of {names[0]!r}"
                yield Fallback(names[0], level_index(groups.levels), binning.rare_share, what)
            if binning.bins.missing in binning.empty and design.fills is None:
                for name in names:
                    yield Fallback(name, None, 0.0, f"a weight of evidence of 0 to a missing {name!r}")


class FallbackCounts:
    """Adds up over the batches of a file."""

    def __init__(self, design: Design) -> None:
        self.fallbacks = {fallback.what: fallback for fallback in fallbacks_of(design)}
        self.counts, self.n_rows = Counter[str](), 0

    def add(self, table: Table) -> None:
        self.counts.update({what: fallback.count_in(table) for what, fallback in self.fallbacks.items()})
        self.n_rows += table.n_rows

    def warn(self) -> None:
        """Once, however many columns there are."""
        found = (self.fallbacks[what].warning(count, self.n_rows) for what, count in self.counts.items())
        warn_of([sentence for sentence in found if sentence])


def warn_of(sentences: list[str]) -> None:
    if sentences:
        more = [f"There are {len(sentences) - MAX_SENTENCES:,} more such cases."] if sentences[MAX_SENTENCES:] else []
        warn(UnseenLevelWarning(" ".join([*sentences[:MAX_SENTENCES], *more])))


def warn_of_fallbacks(design: Design, table: Table) -> None:
    if (counts := FallbackCounts(design)).fallbacks:
        counts.add(table)
        counts.warn()
