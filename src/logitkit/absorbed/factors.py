"""The absorbed factors as integer codes, and the products of their indicator columns D."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import iadd
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.matrices.base import group_adder
from logitkit.tuning import ABSORBED_THREAD_ROWS, ABSORBED_TILE_ENTRIES, MAX_PLAIN_ENTRIES


@dataclass(frozen=True, eq=False)
class Factors:
    """A vector over the levels holds the first factor's, then the second's, and so on."""

    codes: Sequence[Ints]
    sizes: Sequence[int]
    n_jobs: int | None = None

    @property
    def n_rows(self) -> int:
        return len(self.codes[0])

    @cached_property
    def spans(self) -> list[slice]:
        """Each factor's place in a vector over the levels."""
        return [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]

    @cached_property
    def shares(self) -> list[slice]:
        """A run of rows for each thread."""
        most = self.n_rows // ABSORBED_THREAD_ROWS
        return self._runs(min(most, threads.count(self.n_jobs)) if most > 1 else 1)

    def _runs(self, count: int) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.n_rows * k // count for k in range(count + 1))]

    def on_threads(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`work` for each item, on one thread if the rows are few."""
        return threads.each(work, items, self.n_jobs if len(self.shares) > 1 else 1)

    def part(self, rows: slice | Ints) -> "Factors":
        return Factors([codes[rows] for codes in self.codes], self.sizes, self.n_jobs)

    def matvec(self, effects: Floats) -> Floats:
        """D effects: the sum of each row's effects. `effects` may have several columns."""
        total = effects[self.spans[0]].take(self.codes[0], axis=0)
        for codes, span in zip(self.codes[1:], self.spans[1:], strict=True):
            total += effects[span].take(codes, axis=0)
        return total

    def rmatvec(self, values: Floats) -> Floats:
        """D' values: the sum within each level."""

        def of_share(rows: slice) -> Floats:
            pairs = zip(self.codes, self.sizes, strict=True)
            return np.concatenate([np.bincount(codes[rows], values[rows], size) for codes, size in pairs])

        return reduce(iadd, self.on_threads(of_share, self.shares))

    def weighted_sums(self, weights: Floats, columns: Floats) -> Floats:
        """D' diag(weights) columns, which are in C order."""

        def of_share(rows: slice) -> Floats:
            sums = np.zeros((sum(self.sizes), columns.shape[1]))
            for codes, size, span in zip(self.codes, self.sizes, self.spans, strict=True):
                if kernels := kernels_for(columns.size):
                    kernels.add_to_levels(codes[rows], weights[rows], columns[rows], sums[span])
                else:
                    sums[span] = group_adder(codes[rows], size, weights[rows]) @ columns[rows]
            return sums

        return reduce(iadd, self.on_threads(of_share, self.shares))

    def subtract(self, effects: Floats, columns: Floats) -> None:
        """Take D effects from C-ordered `columns`, in place."""

        def of_share(rows: slice) -> None:
            for codes, span in zip(self.codes, self.spans, strict=True):
                if kernels := kernels_for(columns.size):
                    kernels.subtract_from_rows(codes[rows], np.ascontiguousarray(effects[span]), columns[rows])
                else:
                    columns[rows] -= effects[span].take(codes[rows], axis=0)

        self.on_threads(of_share, self.shares)

    def by_tiles(self, work: Callable[[slice], Any], width: int = 8) -> list[Any]:
        """In runs of rows so short that the allocator reuses their temporaries. New memory costs more than the sums."""
        size = max(ABSORBED_TILE_ENTRIES // max(width, 8), 256)
        n_tiles = len(self.shares) * -(-self.n_rows // (size * len(self.shares)))
        return self.on_threads(work, self._runs(n_tiles))


def kernels_for(n_entries: int) -> Any:
    """None for a product so small that NumPy is done before Numba is imported. They take C-ordered arrays."""
    if n_entries <= MAX_PLAIN_ENTRIES:
        return None
    from logitkit.kernels import indicators

    return indicators
