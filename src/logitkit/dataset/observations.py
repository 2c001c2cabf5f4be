"""Rows as the user's variables, which is how margins and counts see them. The engine sees them as a `Chunk`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.design import Design, Expr, Table
from logitkit.design.columns import Column
from logitkit.design.summaries import Tally
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices import Matrix
from logitkit.sources.base import Summable, Value
from logitkit.sources.memory import Threaded

SLICE_ROWS = 50_000
MAX_UNPACKED_ENTRIES = 100_000_000
NOT_CODED = np.empty(0)
PER_ROW = ("y", "weights", "trials", "offset", "cluster", "strata", "kept", "sampling_weights", "groups")


class Totals(NamedTuple):
    n_rows: int
    weight: float
    log_binomial: float = 0.0  # with trials, the sum of the logs of the binomial coefficients
    saturated_loss: float = 0.0  # and the loss of the model that fits every row's share exactly


class LeftOut(NamedTuple):
    """The rows of a table that cannot be used."""

    n_outside: int  # of the subset
    n_empty: int  # of zero weight or zero trials
    n_incomplete: int
    missing: dict[str, int]  # the incomplete rows, by column
    sampled: Table  # the weights and the sample design in every row, since unusable rows stay in a survey's design
    labels: dict[Expr, Tally]  # the subset's `compared_labels`, in every row


class Observations(NamedTuple):
    """Rows with none incomplete. Until the classes are known, the outcome is still in `table`."""

    table: Table
    y: Floats = NOT_CODED  # the position among the classes, or the count of successes
    weights: Floats | None = None
    trials: Floats | None = None
    offset: Floats | None = None
    cluster: Ints | None = None  # each row's group, with a column for each of `groupings.groupings`
    strata: Ints | None = None
    kept: Ints | None = None  # the rows' positions in the caller's table; None if they are all of it
    sampling_weights: Floats | None = None  # the factor of `weights` that is not a frequency
    groups: Ints | None = None  # each row's group, with a column for each of `Dataset.group_terms`
    # These two are kept only until the rows are encoded.
    left_out: LeftOut | None = None
    part: str = ""  # the file or partition that they are from, for messages

    def take(self, rows: Ints | slice) -> "Observations":
        whole, positions = self.table, np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        origin = positions if whole.origin is None else whole.origin[rows]
        table = Table(whole, lambda name: whole[name].take(rows), len(positions), origin)
        taken = {name: values[rows] for name in PER_ROW if (values := getattr(self, name)) is not None}
        return Observations(table, **taken)

    def counted(self) -> "Observations":
        """The same rows without their sampling weights, for counts that are shown to people."""
        if self.weights is None or self.sampling_weights is None:
            return self
        return self._replace(weights=self.weights / self.sampling_weights, sampling_weights=None)

    def sizes(self) -> Floats | None:
        """How many single outcomes each row stands for."""
        if self.trials is None:
            return self.weights
        return self.trials if self.weights is None else self.trials * self.weights

    def sizes_or_ones(self) -> Floats:
        sizes = self.sizes()
        return np.ones(len(self.y)) if sizes is None else sizes

    def chunk(self, matrix: Matrix, family: Family, for_sandwich: bool = False) -> Chunk:
        """The rows as the family's likelihood takes them. A sandwich also needs their frequencies and clusters."""
        y = family.coded(self.y) if self.trials is None else self.y / self.trials
        chunk, origins = family.prepared(Chunk(matrix, y, self.sizes(), self.offset, self.strata))
        if not for_sandwich:
            return chunk
        copies, cluster = (None if each is None else each[origins] for each in (self.counted().weights, self.cluster))
        return chunk._replace(copies=copies, cluster=cluster)

    def class_totals(self, codes: Ints, n_codes: int, n_classes: int) -> Floats:
        """For each code, the total of each class."""
        if self.trials is None:
            cells = np.bincount(codes * n_classes + self.y.astype(np.intp), self.weights, n_codes * n_classes)
            return cells.reshape(n_codes, n_classes).astype(np.float64)
        weights = 1.0 if self.weights is None else self.weights
        return np.column_stack([np.bincount(codes, weights * y, n_codes) for y in (self.trials - self.y, self.y)])

    def class_counts(self, n_classes: int) -> Floats:
        """For each row, the weight of each class."""
        return self.class_totals(np.arange(len(self.y)), len(self.y), n_classes)

    def outcome_totals(self, n_classes: int) -> Floats:
        if self.trials is None and self.weights is None and n_classes == 2:
            n_events = self.y.sum(dtype=np.float64)
            return np.array([len(self.y) - n_events, n_events])
        if self.trials is None:
            return np.bincount(self.y.astype(np.intp, copy=False), self.weights, n_classes).astype(np.float64)
        return self.class_totals(np.zeros(len(self.y), np.intp), 1, n_classes)[0]

    def totals(self) -> Totals:
        n_rows, n = len(self.y), self.trials
        weight = float(n_rows if self.weights is None else self.weights.sum())
        if n is None:
            return Totals(n_rows, weight)
        from scipy.special import betaln, xlogy

        weights, yes, no = 1.0 if self.weights is None else self.weights, self.y, n - self.y
        log_binomial = -np.log1p(n) - betaln(yes + 1, no + 1)
        saturated = -xlogy(yes, yes / n) - xlogy(no, no / n)
        return Totals(n_rows, weight, float(np.sum(weights * log_binomial)), float(np.sum(weights * saturated)))


class Slices(Summable[Observations]):
    """Rows in memory, cut as they are asked for."""

    def __init__(self, whole: Observations, n_jobs: int | None) -> None:
        self.whole, self.starts = whole, Threaded(range(0, len(whole.y), SLICE_ROWS), n_jobs)

    def total(self, function: Callable[[Observations], tuple[Any, ...]]) -> tuple[Any, ...]:
        return self.starts.total(lambda start: function(self._slice(start)))

    def gather(self, function: Callable[[Observations], Value]) -> list[Value]:
        return self.starts.gather(lambda start: function(self._slice(start)))

    def _slice(self, start: int) -> Observations:
        if len(self.whole.y) <= SLICE_ROWS:
            return self.whole
        return self.whole.take(slice(start, min(start + SLICE_ROWS, len(self.whole.y))))


def fits_densely(matrix: Matrix, n_columns: int) -> bool:
    """Whether that many of a matrix's columns can be written out in full. Only a sparse one's cannot."""
    return n_columns <= 2 * matrix.entries_per_row or matrix.n_rows * n_columns <= MAX_UNPACKED_ENTRIES


def unstored_predictors(design: Design, table: Table) -> Table:
    """A copy of the predictors that cannot be read back from the matrix."""
    names = [name for name in design.variables if name not in design.plain_columns or name in design.categories]
    columns = {name: table[name].copy() for name in names}
    return Table.of(columns, table.n_rows)


def private_table(design: Design, table: Table, matrix: Matrix) -> Table:
    """The predictors, safe from changes to the caller's data. Those that `matrix` holds are read back when needed."""
    first, places = matrix.n_columns - design.n_columns, design.plain_columns
    columns = unstored_predictors(design, table)

    def fetch(name: str) -> Column:
        if name in columns:
            return columns[name]
        if not fits_densely(matrix, len(places)):
            raise InputError("This needs the sparse matrix as a dense one, which is too large. Use fewer columns.")
        return Column(design.variables[name], matrix.column(first + places[name]))

    return Table(design.variables, fetch, matrix.n_rows, table.origin)
