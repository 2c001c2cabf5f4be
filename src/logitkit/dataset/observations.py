"""Training rows as the user's variables, which is how margins and counts see them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.design import Table
from logitkit.matrices import Matrix
from logitkit.sources.base import Result, Summable, add_up

PIECE_ROWS = 50_000
MAX_UNPACKED_ENTRIES = 100_000_000


def fits_densely(matrix: Matrix, n_columns: int) -> bool:
    """Whether that many of a matrix's columns can be written out in full. Only a sparse one's cannot."""
    return n_columns <= 2 * matrix.entries_per_row or matrix.n_rows * n_columns <= MAX_UNPACKED_ENTRIES


class Observations(NamedTuple):
    """Rows that all count: none is incomplete or of weight zero."""

    table: Table  # the predictors
    y: Floats  # the position among the classes, or the count of successes
    weights: Floats | None = None
    trials: Floats | None = None
    offset: Floats | None = None
    cluster: Ints | None = None  # each row's group, with a column for each of `groupings.groupings`
    strata: Ints | None = None
    kept: Ints | None = None  # the rows' positions in the caller's table; None if they are all of it
    sampling_weights: Floats | None = None  # the factor of `weights` that is not a frequency

    def take(self, rows: Ints) -> "Observations":
        whole, origin = self.table, rows if self.table.origin is None else self.table.origin[rows]
        table = Table(whole, lambda name: whole[name].take(rows), len(rows), origin)
        taken: list[Any] = [None if values is None else values[rows] for values in self[1:]]
        return Observations(table, *taken)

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

    def chunk(self, matrix: Matrix, model: str) -> Chunk:
        y = self.y.astype(np.intp) if model in ("multinomial", "ordinal") else self.y
        y = y if self.trials is None else y / self.trials
        return Chunk(matrix, y, self.sizes(), self.offset, self.strata)

    def class_totals(self, codes: Ints, n_codes: int, n_classes: int) -> Floats:
        """For each code, the total of each class."""
        if self.trials is None:
            cells = np.bincount(codes * n_classes + self.y.astype(np.intp), self.weights, n_codes * n_classes)
            return cells.reshape(n_codes, n_classes).astype(np.float64)
        weights = 1.0 if self.weights is None else self.weights
        return np.column_stack([np.bincount(codes, weights * y, n_codes) for y in (self.trials - self.y, self.y)])

    def outcome_totals(self, n_classes: int) -> Floats:
        return self.class_totals(np.zeros(len(self.y), np.intp), 1, n_classes)[0]

    def totals(self) -> tuple[int, float, float, float]:
        """The rows, their weight, the log of their binomial coefficients, and the loss of the saturated model."""
        n_rows, n = len(self.y), self.trials
        weight = float(n_rows if self.weights is None else self.weights.sum())
        if n is None:
            return n_rows, weight, 0.0, 0.0
        from scipy.special import betaln, xlogy

        weights, yes, no = 1.0 if self.weights is None else self.weights, self.y, n - self.y
        log_ways = -np.log1p(n) - betaln(yes + 1, no + 1)
        saturated = -xlogy(yes, yes / n) - xlogy(no, no / n)
        return n_rows, weight, float(np.sum(weights * log_ways)), float(np.sum(weights * saturated))


class Pieces(Summable[Observations]):
    """Rows in memory, cut as they are asked for."""

    def __init__(self, whole: Observations, n_jobs: int | None) -> None:
        self.whole, self.n_jobs = whole, n_jobs

    def total(self, function: Callable[[Observations], tuple[Any, ...]]) -> tuple[Any, ...]:
        def lane(starts: Iterator[int]) -> tuple[Any, ...]:
            return add_up(function(self._piece(start)) for start in starts)

        return add_up(threads.in_lanes(lane, range(0, len(self.whole.y), PIECE_ROWS), self.n_jobs))

    def gather(self, function: Callable[[Observations], Result]) -> list[Result]:
        starts = range(0, len(self.whole.y), PIECE_ROWS)
        return threads.each(lambda start: function(self._piece(start)), starts, self.n_jobs)

    def _piece(self, start: int) -> Observations:
        n_rows = len(self.whole.y)
        return (
            self.whole if n_rows <= PIECE_ROWS else self.whole.take(np.arange(start, min(start + PIECE_ROWS, n_rows)))
        )
