"""A data set whose passes are dear, because its chunks are streamed from disk or live on a cluster."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.sources.base import Source, Summable, Value
from logitkit.sources.memory import MemorySource
from logitkit.sources.parts import Parts
from logitkit.sources.subsamples import RUN, draw, spread_rows
from logitkit.tuning import SAMPLE_ENTRIES, SAMPLE_ROWS_PER_PARAM, SAMPLE_SHARE


class RemoteSource(Source):
    is_remote = True

    def __init__(self, parts: Parts[Chunk], n_rows: int, local_rows: MemorySource, subsample: Source | None) -> None:
        """`subsample` is the only one that there is, and may be on a worker. `local_rows` are a few of its rows.

        Those are in this process, and show how the columns are stored and what a typical row is.
        """
        self.parts, self.n_rows, self.local_rows, self.subsample = parts, n_rows, local_rows, subsample
        self.n_columns, self.entries_per_row = local_rows.n_columns, local_rows.entries_per_row
        self.gram_cost = local_rows.gram_cost / parts.pass_cost(n_rows * self.entries_per_row)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A source stays in its process, so a function that is sent to its chunks cannot refer to it.")

    def total(self, function: Callable[[Chunk], tuple[Any, ...]]) -> tuple[Any, ...]:
        return self.parts.total(function)

    def gather(self, function: Callable[[Chunk], Value]) -> list[Value]:
        return self.parts.gather(function)

    def map(self, function: Callable[[Chunk], Chunk]) -> "RemoteSource":
        subsample = self.subsample and self.subsample.map(function)
        return RemoteSource(self.parts.map(function), self.n_rows, self.local_rows.map(function), subsample)

    def hold(self, function: Callable[[Chunk], Value]) -> Summable[Value]:
        results = self.parts.map(function)
        return results.keep() if results.is_distributed else results

    def sample(self, n_rows: int, class_totals: Floats) -> Source | None:
        """All that was drawn, however few rows are asked for: a better start saves a pass."""
        return self.subsample if self.subsample and 3 * self.subsample.n_rows <= self.n_rows else None

    def typical_row(self) -> Floats:
        return self.local_rows.typical_row()

    def rows_at_hand(self) -> Source:
        return self.local_rows

    def visit(self, function: Callable[[Source], Value]) -> Value:
        n_outputs = self.local_rows.n_outputs
        (result,) = self.gather(lambda whole: function(MemorySource(whole, None, n_outputs)))
        return result


def source_with_sample(
    parts: Parts[Chunk], n_rows: int, sample: Chunk, n_outputs: int, n_jobs: int | None
) -> RemoteSource:
    """For chunks of which a sample is already in memory."""
    local_rows = MemorySource(_few_rows(sample), n_jobs, n_outputs)
    return RemoteSource(parts, n_rows, local_rows, MemorySource(sample, n_jobs, n_outputs))


def source_drawing_sample(
    parts: Parts[Chunk], n_rows: int, entries_per_row: int, n_params: int, class_totals: Floats, n_outputs: int
) -> Source:
    """For stored chunks. On a cluster, the sample is put together on one worker."""
    n_wanted = max(SAMPLE_ENTRIES / entries_per_row, min(SAMPLE_ROWS_PER_PARAM * n_params, 1e5))
    share = min(SAMPLE_SHARE, n_wanted / n_rows)
    subsample = parts.map(lambda chunk: draw_share(chunk, share, class_totals)).collected().map(stack)
    if not parts.is_distributed:
        return source_with_sample(parts, n_rows, subsample.gather(lambda whole: whole)[0], n_outputs, None)
    subsample = subsample.keep()
    ((n_drawn, rows),) = subsample.gather(lambda whole: (len(whole.y), _few_rows(whole)))
    local_rows = MemorySource(rows, None, n_outputs)
    return RemoteSource(parts, n_rows, local_rows, RemoteSource(subsample, n_drawn, local_rows, None))


def draw_share(chunk: Chunk, share: float, class_totals: Floats) -> Chunk:
    """About that share of the rows, weighted to stand for all. A tiny chunk is copied whole."""
    if len(chunk.y) <= 2 * RUN:
        return chunk.take(np.arange(len(chunk.y)))._replace(weights=chunk.weights_or_ones())
    return draw(chunk, max(int(share * len(chunk.y)), RUN), class_totals)


def _few_rows(sample: Chunk) -> Chunk:
    """Rows from all over the sample, which share its weight equally."""
    rows = spread_rows(sample)
    return sample.take(rows)._replace(weights=np.full(len(rows), sample.weights_or_ones().sum() / len(rows)))


def stack(chunks: list[Chunk]) -> Chunk:
    """One chunk from several whose compiled matrices have the same layout, and are not views."""
    from scipy.sparse import vstack

    matrices: list[Any] = [chunk.matrix for chunk in chunks]
    first = matrices[0]
    sparse = None if first.sparse is None else vstack([matrix.sparse for matrix in matrices], format="csr")
    matrix = first.of(np.concatenate([matrix.dense for matrix in matrices]), sparse, first.stored)
    per_row = zip(*(chunk[1:] for chunk in chunks), strict=True)
    return Chunk._make([matrix, *(None if values[0] is None else np.concatenate(values) for values in per_row)])
