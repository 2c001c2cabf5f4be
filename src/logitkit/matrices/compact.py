"""Move columns between dense and sparse storage, where the caller's choice would cost time or digits."""

from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.tuning import (
    DENSITY_PROBE_ROWS,
    ENTRIES_COMPACTED_AT_ONCE,
    MAX_COMPACT_SHARE,
    MAX_SPARSE_DENSITY,
    MIN_COLUMNS_TO_COMPACT,
)


def compacted(X: Floats, n_jobs: int | None) -> tuple[Floats, Any, Ints] | None:
    """Dense columns, sparse columns and each of X's columns' place among them; None if X is not mostly zeros.

    Dummy-coded tables arrive so. Stored as sparse, their exact Hessian costs about one pass.
    """
    n_rows, n_columns = X.shape
    if n_columns < MIN_COLUMNS_TO_COMPACT or np.count_nonzero(X[n_rows // 2]) > n_columns / 2:
        return None
    density = np.mean(X[np.random.default_rng(0).integers(n_rows, size=DENSITY_PROBE_ROWS)] != 0, axis=0)
    full, empty = (
        np.flatnonzero(chosen).astype(np.uint32)
        for chosen in (density > MAX_SPARSE_DENSITY, density <= MAX_SPARSE_DENSITY)
    )
    per_row = float(density[empty].sum())
    if X.itemsize * len(full) + 2 * (X.itemsize + 4) * per_row > MAX_COMPACT_SHARE * X.itemsize * n_columns:
        return None

    from scipy.sparse import csr_array

    from logitkit.kernels.csr import split_rows

    dense, row_starts = np.empty((n_rows, len(full)), X.dtype), np.zeros(n_rows + 1, np.int64)
    size, read_only = ENTRIES_COMPACTED_AT_ONCE // n_columns + 1, X.view()
    read_only.flags.writeable = False

    def split(start: int) -> tuple[Floats, Ints]:
        counts = row_starts[start + 1 : start + 1 + size]
        room, n_entries = int(2 * per_row * size) + 2 * n_columns, -1
        while n_entries < 0:
            values, columns = np.empty(room, X.dtype), np.empty(room, np.int32)
            n_entries, room = split_rows(read_only, start, full, empty, dense, counts, values, columns), 4 * room
        return values[:n_entries], columns[:n_entries]

    values, columns = map(np.concatenate, zip(*threads.each(split, range(0, n_rows, size), n_jobs), strict=True))
    row_starts = np.cumsum(row_starts, dtype=np.int32 if len(values) < 2**31 else np.int64)
    sparse = csr_array((values, columns, row_starts), shape=(n_rows, len(empty)))
    return dense, sparse, np.argsort(np.concatenate([full, empty]))


def with_full_columns_dense(X: Any) -> tuple[Floats, Any, Ints] | None:
    """The same for a CSR array with columns such as a year or a timestamp, which only dense storage can centre."""
    rows = np.arange(33) * (X.shape[0] - 1) // 32
    entries = np.concatenate([X.indices[X.indptr[row] : X.indptr[row + 1]] for row in rows.tolist()])
    full = np.flatnonzero(np.bincount(entries) == len(rows))
    values = X[rows][:, full].toarray() if len(full) else np.zeros((1, 0))
    full = full[np.abs(values.mean(axis=0)) > 30 * values.std(axis=0)]
    if not len(full):
        return None
    others = np.delete(np.arange(X.shape[1]), full)
    return X[:, full].toarray(), X[:, others] if len(others) else None, np.argsort(np.concatenate([full, others]))
