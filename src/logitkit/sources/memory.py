"""Rows in memory, summed by threads."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.sources.base import Item, Source, Summable, Value, add_up
from logitkit.sources.subsamples import draw, spread_rows
from logitkit.tuning import MAX_CHUNK_ENTRIES, MIN_THREADED_ENTRIES, ROW_ENTRIES


class Threaded(Summable[Item]):
    def __init__(self, items: Sequence[Item], n_jobs: int | None) -> None:
        self.items, self.n_jobs = items, n_jobs

    def total(self, function: Callable[[Item], tuple[Any, ...]]) -> tuple[Any, ...]:
        if len(self.items) == 1:
            return function(self.items[0])
        return add_up(threads.in_lanes(lambda share: add_up(map(function, share)), self.items, self.n_jobs))

    def gather(self, function: Callable[[Item], Value]) -> list[Value]:
        return [function(self.items[0])] if len(self.items) == 1 else threads.each(function, self.items, self.n_jobs)


class MemorySource(Threaded[Chunk], Source):
    def __init__(self, whole: Chunk, n_jobs: int | None = None, n_outputs: int = 1) -> None:
        """`n_outputs` is the number of linear predictors per row, which multiplies the work."""
        self.whole, self.n_outputs, matrix = whole, n_outputs, whole.matrix
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.entries_per_row, self.gram_cost = matrix.entries_per_row, matrix.gram_cost
        entries = self.n_rows * (self.entries_per_row + ROW_ENTRIES * n_outputs)
        if entries < MIN_THREADED_ENTRIES or whole.strata is not None:
            super().__init__([whole], n_jobs)
            self.is_small = True
            return
        n_threads = min(threads.count(n_jobs), int(2 * entries // MIN_THREADED_ENTRIES))
        n_chunks = min(n_threads * int(-(-entries // (n_threads * MAX_CHUNK_ENTRIES))), self.n_rows)
        edges = [self.n_rows * k // n_chunks for k in range(n_chunks + 1)]
        super().__init__([whole.part(start, stop) for start, stop in pairwise(edges)], n_jobs)

    def map(self, function: Callable[[Chunk], Chunk]) -> "MemorySource":
        return MemorySource(function(self.whole), self.n_jobs, self.n_outputs)

    def for_work(self, n_passes: int) -> "MemorySource":
        return MemorySource(self.whole, self.n_jobs, n_passes * self.n_outputs) if self.is_small else self

    def hold(self, function: Callable[[Chunk], Value]) -> Summable[Value]:
        return Threaded(self.gather(function), self.n_jobs)

    def sample(self, n_rows: int, class_totals: Floats) -> "MemorySource | None":
        if self.whole.strata is not None:
            return None
        return self.map(lambda whole: draw(whole, n_rows, class_totals, self.n_jobs))

    def typical_row(self) -> Floats:
        return self.whole.matrix.typical_row(spread_rows(self.whole))
