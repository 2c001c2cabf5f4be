"""Choose the storage for a caller's array or an encoder's blocks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.matrices.base import Matrix
from logitkit.matrices.blocks import Block, Indicators
from logitkit.matrices.compact import compacted, with_full_columns_dense
from logitkit.matrices.plain import PlainMatrix
from logitkit.tuning import LARGE_ENTRIES, MAX_DENSE_INDICATORS, MAX_PLAIN_ENTRIES, MAX_PLAIN_ENTRIES_ONCE


def from_array(X: Any, intercept: bool, compiled: bool = False, n_jobs: int | None = None) -> Matrix:
    """Wrap a 2-D array or SciPy sparse matrix. Floats are not copied if contiguous, or CSR without duplicates."""
    n_rows, n_columns = X.shape
    is_dense = isinstance(X, np.ndarray)
    if not compiled and n_rows * n_columns <= MAX_PLAIN_ENTRIES:
        columns = np.empty((intercept + n_columns, n_rows))
        columns[: int(intercept)] = 1.0
        columns[int(intercept) :] = (X if is_dense else X.toarray()).T
        return PlainMatrix(columns)
    stored = np.arange(1 - intercept, 1 + n_columns)
    dtype = np.float32 if X.dtype == np.float32 else np.float64
    if is_dense:
        usable = X.dtype == dtype and X.flags.forc and X.flags.aligned
        return _compiled(X if usable else X.astype(dtype, order="K"), None, stored)
    return _compiled(np.empty((n_rows, 0)), _checked_rows(X, dtype, n_jobs), stored)


def for_fitting(X: Any, intercept: bool, n_jobs: int | None) -> Matrix:
    """Like `from_array`, but spends a pass on a copy where the columns are better stored the other way.

    It notes its columns' sums, since a fitted model keeps their means.
    """
    return _best_stored(X, intercept, n_jobs).noting_sums()


def _best_stored(X: Any, intercept: bool, n_jobs: int | None) -> Matrix:
    is_large = isinstance(X, np.ndarray) and X.size > LARGE_ENTRIES
    if is_large and X.dtype in (np.float32, np.float64) and X.flags.aligned and (parts := compacted(X, n_jobs)):
        dense, sparse, places = parts
        return _compiled(dense, sparse, np.concatenate([[0], 1 + places])[1 - intercept :])
    matrix = from_array(X, intercept, n_jobs=n_jobs)
    if intercept and (rows := getattr(matrix, "sparse", None)) is not None and (parts := with_full_columns_dense(rows)):
        return _compiled(*parts[:2], np.concatenate([[0], 1 + parts[2]]))
    return matrix


def from_blocks(
    blocks: Sequence[Block],
    n_rows: int,
    intercept: bool,
    compiled: bool = False,
    is_only_fit: bool = False,
    n_jobs: int | None = None,
) -> Matrix:
    """Copy blocks into one matrix. Wide indicators stay as one code per row.

    With `compiled`, the storage depends on the blocks' widths alone, as the chunks of one data set require.
    `is_only_fit` says that the process will end after one fit, which would have to repay loading the kernels.
    """
    widths = [b.width if isinstance(b, Indicators) else 1 if b.ndim == 1 else b.shape[1] for b in blocks]
    limit = MAX_PLAIN_ENTRIES_ONCE if is_only_fit else MAX_PLAIN_ENTRIES
    if not compiled and n_rows * sum(widths) <= limit:
        return PlainMatrix(
            _fill([np.ones(n_rows)] * intercept + list(blocks), [1] * intercept + widths, n_rows, n_jobs)
        )
    is_coded = [isinstance(b, Indicators) and b.width > MAX_DENSE_INDICATORS for b in blocks]
    kept = [k for k, coded in enumerate(is_coded) if not coded]
    dense = _fill([blocks[k] for k in kept], [widths[k] for k in kept], n_rows, n_jobs).T
    coded = [b for b, coded in zip(blocks, is_coded, strict=True) if coded and isinstance(b, Indicators)]
    stored = 1 + np.argsort(np.argsort(np.repeat(is_coded, widths), kind="stable"))
    sparse = _coded_rows(coded, n_rows) if coded else None
    return _compiled(dense, sparse, np.concatenate([[0], stored]) if intercept else stored)


def _compiled(dense: Floats, sparse: Any, stored: Ints) -> Matrix:
    from logitkit.matrices.compiled import CompiledMatrix

    return CompiledMatrix.of(dense, sparse, stored)


def _checked_rows(X: Any, dtype: Any, n_jobs: int | None) -> Any:
    """CSR whose indices kernels can trust. They may be unsorted, but none is repeated."""
    from scipy.sparse import csr_array

    from logitkit.kernels.csr import count_faults

    rows = csr_array(X, dtype=dtype)
    n_rows, n_columns = rows.shape
    parts = threads.shares(n_rows, n_jobs if rows.nnz > LARGE_ENTRIES else 1)

    def faults(part: slice) -> tuple[int, int]:
        last_rows = np.full(n_columns, -1, rows.indices.dtype)
        return count_faults(rows.indices, rows.indptr, part.start, part.stop, last_rows)

    is_ordered = (np.diff(rows.indptr) >= 0).all()
    n_outside, n_repeats = np.sum(threads.each(faults, parts, n_jobs), axis=0) if is_ordered else (1, 0)
    if n_outside:
        raise InputError("The sparse matrix has indices outside its shape. Build it again with SciPy's constructors.")
    if n_repeats:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _fill(blocks: Sequence[Block], widths: Sequence[int], n_rows: int, n_jobs: int | None) -> Floats:
    columns = np.empty((sum(widths), n_rows))
    places, first = [], 0
    for block, width in zip(blocks, widths, strict=True):
        places.append((block, columns[first : first + width]))
        first += width
    threads.each(_write, places, n_jobs if columns.size > LARGE_ENTRIES else 1)
    return columns


def _write(place: tuple[Block, Floats]) -> None:
    block, columns = place
    if isinstance(block, Indicators):
        columns[:] = block.codes == np.arange(block.width)[:, None]
        if block.values is not None:
            columns *= block.values
    else:
        columns[:] = block.T


def _coded_rows(blocks: Sequence[Indicators], n_rows: int) -> Any:
    """CSR with one entry per row and block, which is a zero where the row has no column."""
    from scipy.sparse import csr_array

    index = np.int32 if n_rows * len(blocks) < 2**31 else np.int64
    columns, values, first = np.empty((n_rows, len(blocks)), index), np.empty((n_rows, len(blocks))), 0
    for k, (codes, width, scale) in enumerate(blocks):
        columns[:, k] = np.maximum(codes, 0).astype(index) + first
        values[:, k] = codes >= 0 if scale is None else (codes >= 0) * scale
        first += width
    row_starts = np.arange(n_rows + 1, dtype=index) * len(blocks)
    return csr_array((values.ravel(), columns.ravel(), row_starts), shape=(n_rows, first))
