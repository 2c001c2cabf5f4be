"""Loops that copy a working set's columns, and check the others."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index
from logitkit.kernels.simd import WIDTH, prefetch, store, wide, wide_splat
from logitkit.kernels.tiles import aligned_zeros

COLUMNS_AT_ONCE = 256
ROWS_AHEAD = 4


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


def transposed_products_by_rows(X: Floats, centre: Floats, values: Floats) -> Floats:
    """values @ (X - centre), after one column of zeros. BLAS would spend most of its time repacking X."""
    totals = aligned_zeros((len(values), (X.shape[1] // WIDTH + 2) * WIDTH))
    _add_transposed_products(X, centre, np.pad(values, ((0, 0), (0, 3))), totals)
    return totals[:, WIDTH - 1 : WIDTH + X.shape[1]]


@kernel
def _add_transposed_products(X: Floats, centre: Floats, values: Floats, totals: Floats) -> None:
    """Four rows at a time, so `values` ends in zeros. The totals start one register into their rows."""
    (n_rows, p), width = X.shape, totals.shape[1]
    for first in range(0, p, COLUMNS_AT_ONCE):
        for i in range(0, n_rows, 4):
            r0, r1, r2, r3 = i * p, min(i + 1, n_rows - 1) * p, min(i + 2, n_rows - 1) * p, min(i + 3, n_rows - 1) * p
            for j in range(first, min(first + COLUMNS_AT_ONCE, p), WIDTH):
                n, c = p - j, wide(centre, j, p - j)
                x0, x1 = wide(X, r0 + j, n) - c, wide(X, r1 + j, n) - c
                x2, x3 = wide(X, r2 + j, n) - c, wide(X, r3 + j, n) - c
                for ahead in range(ROWS_AHEAD, ROWS_AHEAD + 4):
                    prefetch(X, r0 + ahead * p + j)
                for k in range(len(values)):
                    v, place = values[k], k * width + WIDTH + j
                    half = wide(totals, place) + x0 * wide_splat(v[index(i)]) + x1 * wide_splat(v[index(i + 1)])
                    store(totals, place, half + x2 * wide_splat(v[index(i + 2)]) + x3 * wide_splat(v[index(i + 3)]))
