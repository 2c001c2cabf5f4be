"""Loops that copy a working set's columns, and check the others."""

from typing import Any

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index

COLUMNS_AT_ONCE = 512


@kernel
def count_in_columns(columns: Ints, row_starts: Ints, places: Ints, counts: Ints) -> None:
    """Count each CSR row's entries whose column has a place."""
    for i in range(len(counts)):
        count = 0
        for k in range(row_starts[i], row_starts[i + 1]):
            count += places[index(columns[index(k)])] >= 0
        counts[i] = count


@kernel
def copy_columns(values: Floats, columns: Ints, places: Ints, new_values: Floats, new_columns: Ints) -> None:
    """Fill the new arrays with the entries whose column has a place.

    The others are written too, and overwritten, to spare a branch that could not be predicted.
    """
    k = n_kept = 0
    while n_kept < len(new_values):
        place = places[index(columns[index(k)])]
        new_values[index(n_kept)], new_columns[index(n_kept)] = values[index(k)], place
        n_kept += place >= 0
        k += 1


@kernel
def transpose_rows(sparse: Any, first: int, ends: Ints, new_values: Floats, new_rows: Ints) -> None:
    """Write CSR entries by column, from the place `first` on. `ends` starts at 0, and receives where each one ends."""
    values, columns, row_starts = sparse
    for k in range(row_starts[0], row_starts[-1]):
        ends[index(columns[index(k)])] += 1
    for j in range(len(ends)):
        ends[j], first = first, first + ends[j]
    for i in range(len(row_starts) - 1):
        for k in range(row_starts[i], row_starts[i + 1]):
            column = index(columns[index(k)])
            place = index(ends[column])
            new_values[place], new_rows[place] = values[index(k)], i
            ends[column] += 1


@kernel
def add_transposed_products(X: Floats, values: Floats, totals: Floats) -> None:
    """totals += values @ X, for an even number of values. BLAS would spend most of its time repacking X."""
    n_rows, n_columns = X.shape
    for first in range(0, n_columns, COLUMNS_AT_ONCE):
        span, quarter = slice(first, first + COLUMNS_AT_ONCE), n_rows // 4
        for i0 in range(quarter):
            i1, i2, i3 = i0 + quarter, i0 + 2 * quarter, i0 + 3 * quarter
            x0, x1, x2, x3 = X[i0][span], X[i1][span], X[i2][span], X[i3][span]
            for k in range(0, len(values), 2):
                a, b, a_total, b_total = values[k], values[k + 1], totals[k][span], totals[k + 1][span]
                a0, a1, a2, a3, b0, b1, b2, b3 = a[i0], a[i1], a[i2], a[i3], b[i0], b[i1], b[i2], b[i3]
                for j in range(len(x0)):
                    v0, v1, v2, v3 = x0[j], x1[j], x2[j], x3[j]
                    a_total[j] = a_total[j] + a0 * v0 + a1 * v1 + a2 * v2 + a3 * v3
                    b_total[j] = b_total[j] + b0 * v0 + b1 * v1 + b2 * v2 + b3 * v3
