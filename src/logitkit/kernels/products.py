"""The two products of a matrix's dense and sparse columns, over a block of rows.

Dense columns arrive as one C-ordered array: the matrix itself if `by_rows`, else its transpose. They are centred as
they are read, so a large mean costs no digits. Each loop takes four lines at a time, to load and store a quarter as
much of the vector. Indices are unsigned, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import summing_step

index = np.uintp


@summing_step
def add_row_dots(X: Floats, centre: Floats, start: int, size: int, coef: Floats, eta: Floats) -> None:
    for i in range(0, size, 4):
        # Past the block's end the last row is repeated, and its sums are dropped.
        last = start + size - 1
        r0, r1, r2, r3 = start + i, min(start + i + 1, last), min(start + i + 2, last), min(start + i + 3, last)
        s0 = s1 = s2 = s3 = 0.0
        for j in range(X.shape[1]):
            c, b = centre[j], coef[j]
            s0 += (X[index(r0), j] - c) * b
            s1 += (X[index(r1), j] - c) * b
            s2 += (X[index(r2), j] - c) * b
            s3 += (X[index(r3), j] - c) * b
        eta[index(i)] += s0
        eta[index(i + 1)] += s1
        eta[index(i + 2)] += s2
        eta[index(i + 3)] += s3


@summing_step
def add_scaled_rows(X: Floats, centre: Floats, start: int, size: int, slope: Floats, total: Floats) -> None:
    for i in range(0, size, 4):
        last = start + size - 1
        r0, r1, r2, r3 = start + i, min(start + i + 1, last), min(start + i + 2, last), min(start + i + 3, last)
        s0, s1, s2, s3 = slope[index(i)], slope[index(i + 1)], slope[index(i + 2)], slope[index(i + 3)]
        for j in range(X.shape[1]):
            c = centre[j]
            first = (X[index(r0), j] - c) * s0 + (X[index(r1), j] - c) * s1
            total[j] += first + ((X[index(r2), j] - c) * s2 + (X[index(r3), j] - c) * s3)


@summing_step
def add_scaled_columns(Xt: Floats, centre: Floats, start: int, size: int, coef: Floats, eta: Floats) -> None:
    whole = len(Xt) - len(Xt) % 4
    for j in range(0, whole, 4):
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        b0, b1, b2, b3 = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        for i in range(size):
            row = index(start + i)
            first = (Xt[j, row] - c0) * b0 + (Xt[j + 1, row] - c1) * b1
            eta[i] += first + ((Xt[j + 2, row] - c2) * b2 + (Xt[j + 3, row] - c3) * b3)
    for j in range(whole, len(Xt)):
        c0, b0 = centre[j], coef[j]
        for i in range(size):
            eta[i] += (Xt[j, index(start + i)] - c0) * b0


@summing_step
def add_column_dots(Xt: Floats, centre: Floats, start: int, size: int, slope: Floats, total: Floats) -> None:
    for j in range(len(Xt)):
        c, s = centre[j], 0.0
        for i in range(size):
            s += (Xt[j, index(start + i)] - c) * slope[i]
        total[j] += s


@summing_step
def add_sparse_dots(sparse: Any, start: int, size: int, coef: Floats, eta: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(size):
        s = 0.0
        for k in range(row_starts[index(start + i)], row_starts[index(start + i + 1)]):
            s += values[index(k)] * coef[columns[index(k)]]
        eta[i] += s


@summing_step
def add_scaled_sparse_rows(sparse: Any, start: int, size: int, slope: Floats, total: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(size):
        s = slope[i]
        for k in range(row_starts[index(start + i)], row_starts[index(start + i + 1)]):
            total[columns[index(k)]] += values[index(k)] * s


@summing_step
def sum_of(values: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += values[i]
    return total


@summing_step
def row_dot(X: Floats, row: int, coef: Floats, output: int) -> float:
    """One uncentred row times one output's coefficients, which start with an intercept."""
    total = 0.0
    for j in range(X.shape[1]):
        total += X[row, j] * coef[output, j + 1]
    return total
