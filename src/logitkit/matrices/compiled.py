"""A large matrix: an implicit column of ones, dense columns and sparse ones, all read in place by kernels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.kernels import gram as gram_kernels
from logitkit.kernels import softmax as softmax_kernels
from logitkit.kernels import sweep as sweep_kernels
from logitkit.kernels import tiles
from logitkit.kernels.forms import write_dense_forms
from logitkit.kernels.groups import add_by_group
from logitkit.kernels.rounding import write_centred
from logitkit.links import Link
from logitkit.matrices.base import Matrix, SoftmaxSweep, Sweep, group_adder, median_row
from logitkit.tuning import (
    BLAS_TILE_BYTES,
    BLOCK_ENTRIES,
    COLUMN_BLOCK_ROWS,
    KERNEL_TILE_BYTES,
    MAX_BLOCK_ROWS,
    MAX_SEPARATE_PRODUCTS,
    MAX_SOFTMAX_TILE_ROWS,
    MIN_LINE_BYTES,
    MIN_THREADED_SAMPLE,
    ROW_FUNCTION_COST,
    SOFTMAX_TILE_ENTRIES,
)


def _read_only(array: Any, dtype: Any = None) -> Any:
    """Numba compiles once per array type, and read-only is part of the type: so every input is passed as that."""
    view = array.view(dtype or array.dtype)
    view.flags.writeable = False
    return view


_NO_OUTPUT = np.zeros(0)
_NO_INPUT = _read_only(_NO_OUTPUT)
_NO_SPARSE = (_NO_INPUT, _read_only(np.zeros(0, np.uint32)), _read_only(np.zeros(0, np.int32)))


def _per_row(values: Floats | None) -> Floats:
    return _NO_INPUT if values is None else _read_only(np.ascontiguousarray(values, np.float64))


@dataclass(eq=False)
class CompiledMatrix(Matrix):
    """Rows `start:stop` of the stored columns [1, dense - centre, sparse]. Column j is stored column `stored[j]`."""

    dense: Floats  # float32 or float64, in C or Fortran order
    sparse: Any  # a SciPy CSR array with no duplicates, or None
    stored: Ints
    centre: Floats
    start: int
    stop: int
    # Shared by a matrix's views: for a start and a stop, the weights and the uncentred stored columns' sums.
    noted_sums: dict[tuple[int, int], tuple[Floats | None, Floats]] | None = None

    def __post_init__(self) -> None:
        self.n_rows, self.n_columns = self.stop - self.start, len(self.stored)
        self._n_tiled = 1 + self.dense.shape[1]
        self._n_stored = self._n_tiled + (0 if self.sparse is None else self.sparse.shape[1])
        self._by_rows = self.dense.flags.c_contiguous
        scattered = 0.0 if self.sparse is None else self.sparse.nnz / max(self.sparse.shape[0], 1)
        self.entries_per_row = self._n_tiled + 2 * scattered
        products = self._n_tiled * (1 + self._n_tiled / 40) + 2 * scattered * (self._n_tiled + scattered)
        self.gram_cost = (products + ROW_FUNCTION_COST) / (self.entries_per_row + ROW_FUNCTION_COST)

    @classmethod
    def of(cls, dense: Floats, sparse: Any, stored: Ints) -> Self:
        return cls(dense, sparse, stored, np.zeros(dense.shape[1]), 0, len(dense))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dense, self.sparse, self.stored, self.centre, self.start, self.stop)

    @cached_property
    def _storage(self) -> tuple[Any, ...]:
        sparse = _NO_SPARSE
        if self.sparse is not None:
            values, columns, row_starts = self.sparse.data, self.sparse.indices, self.sparse.indptr
            sparse = (_read_only(values), _read_only(columns, f"u{columns.itemsize}"), _read_only(row_starts))
        dense = _read_only(self.dense if self._by_rows else self.dense.T)
        return dense, self._by_rows, _read_only(self.centre), sparse, self.start, self.stop

    @cached_property
    def _picker(self) -> Ints | slice:
        """`stored`, as a slice where it is one: a wide matrix's vectors are then not shuffled at every product."""
        first = self._n_stored - self.n_columns
        is_slice = first >= 0 and not np.count_nonzero(self.stored - np.arange(first, self._n_stored))
        return slice(first, self._n_stored) if is_slice else self.stored

    def _to_stored(self, coef: Floats) -> Floats:
        spread = np.zeros((*coef.shape[:-1], self._n_stored))
        spread[..., self._picker] = coef
        return spread

    def _run(
        self, task: int, coef: Floats | None, per_row: tuple[Floats | None, ...], kept: Floats = _NO_OUTPUT
    ) -> tuple[float, Floats]:
        noted, span = self.noted_sums, (self.start, self.stop)
        notes_sums = task == sweep_kernels.LOGIT and noted is not None and span not in noted
        totals = np.zeros((1 + notes_sums, self._n_stored))
        coef = totals[0] if coef is None else self._to_stored(coef)
        block = min(max(BLOCK_ENTRIES // self._n_tiled // 8 * 8, 4), MAX_BLOCK_ROWS)
        block = block if self._by_rows else COLUMN_BLOCK_ROWS
        space, inputs = sweep_kernels.space_for(block, self._n_tiled), tuple(map(_per_row, per_row))
        loss = sweep_kernels.sweep(task, self._storage, coef, inputs, totals, kept, block, space)
        if noted is not None and notes_sums:
            noted[span] = per_row[1], self._shifted(totals[1], self.centre)
        return loss, totals[0, self._picker]

    def _shifted(self, sums: Floats, shift: Floats) -> Floats:
        """What the stored columns' sums become if `shift` is added to each dense row."""
        shifted = sums.copy()
        shifted[1 : self._n_tiled] += sums[0] * shift
        return shifted

    def noting_sums(self) -> Self:
        return replace(self, noted_sums={})

    def column_sums(self, weights: Floats | None) -> Floats:
        noted: Any = (self.noted_sums or {}).get((self.start, self.stop))
        if noted is not None and (weights is noted[0] or np.array_equal(weights, noted[0])):  # type: ignore[arg-type]
            return self._shifted(noted[1], -self.centre)[self._picker]
        return self._run(sweep_kernels.TRANSPOSED_PRODUCT, None, (None, weights, None))[1]

    def _new_tile(self, n_bytes: int, dtype: Any = np.float64) -> Floats:
        n_rows = max(n_bytes // self._n_tiled, MIN_LINE_BYTES) // np.dtype(dtype).itemsize
        return tiles.new_tile(self._n_tiled, min(n_rows, self.n_rows + 1), dtype)

    def _tiles(self, n_bytes: int = BLAS_TILE_BYTES) -> Iterator[tuple[slice, Floats, Floats]]:
        """[1, dense - centre] transposed, some rows at a time: those rows, the part that they fill, and the whole tile.

        Each overwrites the last.
        """
        tile = self._new_tile(n_bytes)
        ones = np.ones(tile.shape[1] - tiles.SPARE)
        for first in range(0, self.n_rows, len(ones)):
            n_rows = min(len(ones), self.n_rows - first)
            tiles.fill_tile(self._storage, first, ones[:n_rows], tile)
            yield slice(first, first + n_rows), tile[: self._n_tiled, :n_rows], tile

    def _sparse_rows(self) -> Any:
        return self.sparse if self.n_rows == self.sparse.shape[0] else self.sparse[self.start : self.stop]

    def matvec(self, coef: Floats) -> Floats:
        eta = np.empty((*coef.shape[:-1], self.n_rows))
        if coef.ndim == 1:
            self._run(sweep_kernels.PRODUCT, coef, (None, None, None), eta)
            return eta
        coef = self._to_stored(coef)
        for rows, tile, _ in self._tiles():
            np.matmul(coef[:, : self._n_tiled], tile, out=eta[:, rows])
        if self.sparse is not None:
            eta += (self._sparse_rows() @ coef[:, self._n_tiled :].T).T
        return eta

    def rmatvec(self, values: Floats) -> Floats:
        if values.ndim == 1:
            return self._run(sweep_kernels.TRANSPOSED_PRODUCT, None, (None, values, None))[1]
        if 0 < len(values) <= MAX_SEPARATE_PRODUCTS:
            return np.array([self.rmatvec(row) for row in values])
        total = np.zeros((len(values), self._n_stored))
        for rows, tile, _ in self._tiles():
            total[:, : self._n_tiled] += values[:, rows] @ tile.T
        if self.sparse is not None:
            total[:, self._n_tiled :] = values @ self._sparse_rows()
        return total[:, self.stored]

    def sums_by_group(self, groups: Ints, n_groups: int, values: Floats) -> Floats:
        totals, codes = np.zeros((n_groups, self._n_stored)), _read_only(np.ascontiguousarray(groups, np.intp))
        add_by_group(_read_only(self.dense), _read_only(self.centre), self.start, codes, _per_row(values), totals)
        if self.sparse is not None:
            totals[:, self._n_tiled :] = (group_adder(groups, n_groups, values) @ self._sparse_rows()).toarray()
        return totals[:, self._picker]

    def gram_times(self, weights: Floats, coef: Floats) -> Floats:
        return self._run(sweep_kernels.WEIGHTED_SQUARE, coef, (None, weights, None))[1]

    def sweep(
        self, link: Link, coef: Floats, y: Floats, weights: Floats | None, offset: Floats | None, keep_rows: bool = True
    ) -> Sweep:
        if link.name != "logit":
            return super().sweep(link, coef, y, weights, offset)
        kept = np.empty((2, self.n_rows if keep_rows else 0))
        return Sweep(*self._run(sweep_kernels.LOGIT, coef, (y, weights, offset), kept.reshape(-1)), kept[0], kept[1])

    def softmax_sweep(self, coef: Floats, y: Ints, weights: Floats, keep_rows: bool = True) -> SoftmaxSweep:
        kept = np.empty((len(coef) + 1 if keep_rows else 0, self.n_rows))
        return SoftmaxSweep(*self._run_softmax(coef, y, weights, kept), kept)

    def softmax_times(self, probabilities: Floats, weights: Floats, step: Floats) -> Floats:
        return self._run_softmax(step, np.zeros(0, np.intp), weights, probabilities)[1]

    def _run_softmax(self, coef: Floats, y: Ints, weights: Floats, kept: Floats) -> tuple[float, Floats]:
        m = len(coef)
        lines, total = np.zeros((2, self._n_stored + 3, (m + 5) // 4 * 4))
        lines[self._picker, :m] = coef.T
        tile = tiles.new_tile(
            self._n_tiled, min(SOFTMAX_TILE_ENTRIES // (self._n_tiled + m) + 1, MAX_SOFTMAX_TILE_ROWS), np.float64
        )
        width = tile.shape[1]
        eta, scratch = tiles.aligned_zeros((m + 5, width)), tiles.aligned_zeros((softmax_kernels.SCRATCH_LINES, width))
        space = tile, np.ones(width - tiles.SPARE), eta, scratch, np.empty(m + 3)
        y = _read_only(np.ascontiguousarray(y, np.intp))
        loss = softmax_kernels.sweep(self._storage, lines, m, y, _per_row(weights), total, kept, space)
        return loss, total[self._picker, :m].T

    def write_probabilities(self, link: Link, coef: Floats, offset: Floats | None, out: Floats) -> bool:
        if link.name != "logit":
            return super().write_probabilities(link, coef, offset, out)
        return self._run(sweep_kernels.PROBABILITIES, coef, (None, None, offset), out.reshape(-1))[0] == 0

    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        lower = np.zeros((self._n_stored + 3, self._n_stored + 3))
        tile = self._new_tile(KERNEL_TILE_BYTES, np.float32 if rough else np.float64)
        gram_kernels.add_gram(self._storage, np.sqrt(weights), tile, lower)
        gram = np.empty((self.n_columns, self.n_columns))
        gram_kernels.mirror(lower, self.stored, gram)
        return gram

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        if weights.ndim == 2:
            squares, sums = zip(*map(self.moments, weights), strict=True)
            return np.array(squares), np.array(sums)
        of_dense, of_sparse = np.zeros((2, self._n_tiled - 1)), np.zeros((self._n_stored - self._n_tiled, 2))
        gram_kernels.write_moments(self._storage, _per_row(weights), of_dense, of_sparse)
        total = [weights.sum()]
        both = np.concatenate([[total, total], of_dense, of_sparse.T], axis=1)[:, self._picker]
        return both[0], both[1]

    def grams(self, weights: Floats, rough: bool = False) -> Floats:
        def write(first: int, size: int, out: Floats) -> None:
            out[:, :size] = weights[:, first : first + size]

        is_shared = self._shares_products(len(weights))
        return self._grams_at_once(len(weights), write, rough) if is_shared else super().grams(weights, rough)

    def pair_grams(self, factors: Floats, rough: bool = False) -> Floats:
        def write(first: int, size: int, out: Floats) -> None:
            gram_kernels.write_pairs(factors, first, size, len(factors), 1, out)

        n_pairs = len(factors) * (len(factors) - 1) // 2
        is_shared = self._shares_products(n_pairs)
        return self._grams_at_once(n_pairs, write, rough) if is_shared else super().pair_grams(factors, rough)

    def _shares_products(self, n_grams: int) -> bool:
        """For many Gram matrices, the products of a row's entries are worth forming once."""
        return self.sparse is None and n_grams >= self._n_tiled / 2

    def _grams_at_once(self, n_grams: int, write_weights: Callable[[int, int, Floats], None], rough: bool) -> Floats:
        k, dtype = self._n_tiled, np.float32 if rough else np.float64
        a, b = np.triu_indices(k)
        size = min(max(BLAS_TILE_BYTES // (4 * max(len(a), n_grams)), 256), 4096)
        sums = np.zeros((n_grams, len(a)))
        weights, entries = np.empty((n_grams, size), dtype), np.empty((len(a), size), dtype)
        for rows, filled, tile in self._tiles():
            for start in range(0, filled.shape[1], size):
                n_rows = min(size, filled.shape[1] - start)
                write_weights(rows.start + start, n_rows, weights)
                gram_kernels.write_pairs(tile, start, n_rows, k, 0, entries)
                sums += weights[:, :n_rows] @ entries[:, :n_rows].T
        places = np.empty((k, k), np.intp)
        places[a, b] = places[b, a] = np.arange(len(a))
        return sums.take(places[np.ix_(self.stored, self.stored)], axis=1)

    def quadratic_forms(self, symmetric: Floats) -> Floats:
        k, sparse = self._n_tiled, self._storage[3]
        forms = np.empty(self.n_rows + 64)  # the kernel writes whole registers
        full = self._to_stored(self._to_stored(symmetric).T)
        tiled, cross, square = (np.ascontiguousarray(block) for block in (full[:k, :k], full[k:, :k], full[k:, k:]))
        for rows, filled, tile in self._tiles(BLAS_TILE_BYTES // 4):
            write_dense_forms(tile, filled.shape[1], tiled, forms[rows.start :])
            if self.sparse is not None:
                gram_kernels.add_sparse_forms(sparse, self.start + rows.start, tile, cross, square, forms[rows])
        return forms[: self.n_rows]

    def column(self, index: int) -> Floats:
        j = self.stored[index] - 1
        if not 0 <= j < len(self.centre):
            return super().column(index)
        values = self.dense[self.start : self.stop, j].astype(np.float64, copy=False)
        return values - self.centre[j] if self.centre[j] else values

    def _dense_rows(self, rows: Ints, n_jobs: int | None = 1) -> Floats:
        lines, axis = (self.dense, 0) if self._by_rows else (self.dense.T, 1)
        if n_jobs == 1 or len(rows) * self._n_tiled < MIN_THREADED_SAMPLE:
            copy = lines.take(rows, axis)
        else:  # each thread writes whole lines of the copy
            copy = np.empty((len(rows), lines.shape[1]) if self._by_rows else (len(lines), len(rows)), lines.dtype)

            def write(part: slice) -> None:
                source, places = (lines, rows[part]) if self._by_rows else (lines[part], rows)
                source.take(places, axis, copy[part], "clip")  # the other modes copy the output

            threads.each(write, threads.shares(len(copy), n_jobs), n_jobs)
        return copy if self._by_rows else copy.T

    def take(self, rows: Ints, n_jobs: int | None = 1) -> Self:
        rows = rows + self.start
        sparse = None if self.sparse is None else self.sparse[rows]
        return type(self)(self._dense_rows(rows, n_jobs), sparse, self.stored, self.centre, 0, len(rows))

    def rounded(self, n_jobs: int | None) -> Self | None:
        if self.sparse is not None or self.dense.dtype == np.float32:
            return None
        copy = np.empty((self.n_rows, len(self.centre)), np.float32, "C" if self._by_rows else "F")

        def write(rows: slice) -> None:
            write_centred(self.part(rows.start, rows.stop)._storage, rows.start, copy if self._by_rows else copy.T)

        threads.each(write, threads.shares(self.n_rows, n_jobs), n_jobs)
        return self.of(copy, None, self.stored)

    def part(self, start: int, stop: int) -> Self:
        return replace(self, start=self.start + start, stop=self.start + stop)

    def select(self, columns: Ints) -> Self:
        return replace(self, stored=self.stored[columns])

    def with_columns(self, columns: Ints, values: Floats) -> Self:
        others = np.delete(self.stored, columns)
        tiled = np.unique(others[(others > 0) & (others < self._n_tiled)])  # the dense columns that are still read
        n_tiled = 1 + len(tiled) + len(columns)
        is_sparse = self.stored >= self._n_tiled
        stored = np.where(
            is_sparse, self.stored - self._n_tiled + n_tiled, np.searchsorted(tiled, self.stored, "right")
        )
        stored[columns] = np.arange(n_tiled - len(columns), n_tiled)
        dense = np.hstack([self.dense[self.start : self.stop, tiled - 1], values.T])
        sparse = None if self.sparse is None else self._sparse_rows()
        return type(self)(dense, sparse, stored, np.pad(self.centre[tiled - 1], (0, len(columns))), 0, self.n_rows)

    def typical_row(self, rows: Ints) -> Floats:
        row = np.zeros(self._n_stored)
        row[1 : self._n_tiled] = median_row(self._dense_rows(rows + self.start)) - self.centre
        return row[self.stored]

    def centred(self, centre: Floats) -> Self:
        return replace(self, centre=self.centre + self._to_stored(centre)[1 : self._n_tiled])

    def row_storage(self) -> tuple[Floats, Any, Ints, int]:
        own = self if self.n_rows == len(self.dense) else self.take(np.arange(self.n_rows))
        return _read_only(np.ascontiguousarray(own.dense)), own._storage[3], self.stored, self._n_stored

    def to_dense(self) -> Floats:
        if self.sparse is not None:
            return self.to_sparse().toarray()
        whole = np.empty((self.n_rows, self._n_tiled), order="C" if self._by_rows else "F")
        whole[:, 0] = 1.0
        np.subtract(self.dense[self.start : self.stop], self.centre, out=whole[:, 1:])
        return whole[:, self._picker]

    def to_sparse(self) -> Any:
        from scipy.sparse import csr_array, hstack

        used = np.unique(self.stored[self.stored < self._n_tiled])
        parts = [csr_array(replace(self, sparse=None, stored=used, noted_sums=None).to_dense())]
        if self.sparse is not None:
            parts.append(self._sparse_rows())
        held = np.concatenate([used, np.arange(self._n_tiled, self._n_stored)])
        return hstack(parts, format="csr")[:, np.searchsorted(held, self.stored)]
