"""What a working set needs of a matrix: a compact copy of a few columns, and products with all of them."""

from itertools import pairwise
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.matrices.base import Matrix
from logitkit.matrices.plain import PlainMatrix
from logitkit.tuning import LARGE_ENTRIES, MIN_THREADED_COPY


def narrowed(matrix: Matrix, columns: Ints, n_jobs: int | None = 1) -> Matrix:
    """`matrix.select(columns)`, stored so that a product reads nothing else."""
    if isinstance(matrix, PlainMatrix):
        return matrix.select(columns)
    from logitkit.matrices.compiled import CompiledMatrix

    assert isinstance(matrix, CompiledMatrix)
    stored, n_tiled = matrix.stored[columns], 1 + matrix.dense.shape[1]
    is_used = np.zeros(1 + stored.max(initial=0), bool)
    is_used[0] = is_used[stored] = True
    used = np.flatnonzero(is_used)
    tiled, scattered = used[used < n_tiled][1:] - 1, used[used >= n_tiled] - n_tiled
    dense = _dense_columns(matrix, tiled, n_jobs)
    sparse = _sparse_columns(matrix, scattered, n_jobs) if len(scattered) else None
    return CompiledMatrix(dense, sparse, np.searchsorted(used, stored), matrix.centre[tiled], 0, matrix.n_rows)


def _dense_columns(matrix: Any, columns: Ints, n_jobs: int | None) -> Floats:
    rows = matrix.dense[matrix.start : matrix.stop]
    if not matrix.dense.flags.c_contiguous:
        return rows.T[columns].T
    copy = np.empty((len(rows), len(columns)), rows.dtype)
    n_parts = threads.count(n_jobs) if copy.size > MIN_THREADED_COPY else 1
    parts = list(zip(np.array_split(rows, n_parts), np.array_split(copy, n_parts), strict=True))
    threads.each(lambda part: part[0].take(columns, 1, part[1], "clip"), parts, n_jobs)
    return copy


def _sparse_columns(matrix: Any, columns: Ints, n_jobs: int | None) -> Any:
    from scipy.sparse import csr_array

    from logitkit.kernels.lasso import copy_columns, count_in_columns

    whole = matrix.sparse
    row_starts = whole.indptr[matrix.start : matrix.stop + 1]
    places = np.full(whole.shape[1], -1, whole.indices.dtype)
    places[columns] = np.arange(len(columns))
    n_parts = threads.count(n_jobs) if row_starts[-1] - row_starts[0] > LARGE_ENTRIES else 1
    parts = list(pairwise(matrix.n_rows * k // n_parts for k in range(n_parts + 1)))
    starts = np.zeros_like(row_starts)

    def count(rows: tuple[int, int]) -> None:
        count_in_columns(whole.indices, row_starts[rows[0] :], places, starts[1 + rows[0] : 1 + rows[1]])

    def copy(rows: tuple[int, int]) -> None:
        first, span = row_starts[rows[0]], slice(starts[rows[0]], starts[rows[1]])
        copy_columns(whole.data[first:], whole.indices[first:], places, values[span], indices[span])

    threads.each(count, parts, n_jobs)
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[-1], whole.dtype), np.empty(starts[-1], places.dtype)
    threads.each(copy, parts, n_jobs)
    kept = csr_array((matrix.n_rows, len(columns)), dtype=whole.dtype)
    kept.data, kept.indices, kept.indptr = values, indices, starts
    return kept


def nonzero_weights(matrix: Any, weights: Floats) -> Floats:
    """For each column, the total weight of the rows in which it is not zero."""
    if isinstance(matrix, PlainMatrix):
        return (matrix.columns != 0) @ weights
    totals = [[weights.sum()], np.einsum("i,ij", weights, matrix.dense[matrix.start : matrix.stop] != matrix.centre)]
    if (sparse := matrix.sparse) is not None:
        row_starts = sparse.indptr[matrix.start : matrix.stop + 1]
        span, entry_weights = slice(row_starts[0], row_starts[-1]), np.repeat(weights, np.diff(row_starts))
        totals.append(np.bincount(sparse.indices[span], entry_weights * (sparse.data[span] != 0), sparse.shape[1]))
    return np.concatenate(totals)[matrix.stored]


def by_columns(matrix: Any) -> tuple[Any, ...]:
    """A compiled matrix with sparse columns, as CSC values and rows, and where each column starts and stops in them."""
    from logitkit.kernels.lasso import transpose_rows

    n_rows, n_tiled, sparse = matrix.n_rows, 1 + matrix.dense.shape[1], matrix.sparse
    row_starts, first = sparse.indptr[matrix.start : matrix.stop + 1], n_rows * n_tiled
    values = np.empty(first + int(row_starts[-1] - row_starts[0]))
    rows, edges = np.empty(len(values), np.uint32), np.zeros(n_tiled + 1 + sparse.shape[1], np.intp)
    values[:n_rows], values[n_rows:first] = 1.0, (matrix.dense[matrix.start : matrix.stop] - matrix.centre).T.ravel()
    rows[:first], edges[: n_tiled + 1] = np.tile(np.arange(n_rows), n_tiled), n_rows * np.arange(n_tiled + 1)
    transpose_rows((sparse.data, sparse.indices, row_starts), first, edges[n_tiled + 1 :], values, rows)
    return values, rows, edges[matrix.stored], edges[matrix.stored + 1]


def transposed_products(matrix: Any, values: Floats) -> Floats:
    """`matrix.rmatvec(values)` for a few rows of values, with no tile as wide as the matrix."""
    if isinstance(matrix, PlainMatrix):
        return matrix.rmatvec(values)
    X, sums = matrix.dense[matrix.start : matrix.stop], values.sum(axis=1)
    if matrix.sparse is None and X.flags.c_contiguous:
        from logitkit.kernels.lasso import transposed_products_by_rows

        totals = transposed_products_by_rows(X, matrix.centre, values)
        totals[:, 0] = sums
    elif matrix.sparse is None and X.dtype == np.float64:
        totals = np.column_stack([sums, values @ X - sums[:, None] * matrix.centre])
    else:
        return matrix.rmatvec(values)
    return totals if np.array_equal(matrix.stored, np.arange(totals.shape[1])) else totals.take(matrix.stored, axis=1)
