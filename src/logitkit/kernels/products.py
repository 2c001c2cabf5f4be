"""The two products of a matrix's dense and sparse columns, over a block of rows.

Dense columns arrive as one C-ordered array: the matrix itself if `by_rows`, else its transpose. They are centred as
they are read, so a large mean costs no digits. Each loop takes four lines at a time, to load and store a quarter as
much of the vector. Indices are unsigned, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import step, summing_step
from logitkit.kernels.simd import lanes, load, load_first, splat, store, transpose

index = np.uintp
Quarters = tuple[int, int, int]  # a row, the distance to its three companions, and the last row there is


@step
def _four_rows(row: int, stride: int, last: int, p: int) -> tuple[int, int, int, int]:
    """Where the rows start. Past the end the last row is repeated, and what is computed from it is dropped."""
    return row * p, min(row + stride, last) * p, min(row + 2 * stride, last) * p, min(row + 3 * stride, last) * p


@step
def write_row_dots(X: Floats, centre: Floats, rows: Quarters, size: int, coef: Floats, etas: Floats) -> None:
    p, (first, stride, last) = X.shape[1], rows
    whole, rest = p - p % 4, p % 4
    c_end, b_end = load_first(centre, whole, rest), load_first(coef, whole, rest)
    for i in range(size):
        r0, r1, r2, r3 = _four_rows(first + i, stride, last, p)
        s0 = (load_first(X, r0 + whole, rest) - c_end) * b_end
        s1 = (load_first(X, r1 + whole, rest) - c_end) * b_end
        s2 = (load_first(X, r2 + whole, rest) - c_end) * b_end
        s3 = (load_first(X, r3 + whole, rest) - c_end) * b_end
        for j in range(0, whole, 4):
            c, b = load(centre, j), load(coef, j)
            s0 = s0 + (load(X, r0 + j) - c) * b
            s1 = s1 + (load(X, r1 + j) - c) * b
            s2 = s2 + (load(X, r2 + j) - c) * b
            s3 = s3 + (load(X, r3 + j) - c) * b
        s0, s1, s2, s3 = transpose(s0, s1, s2, s3)
        etas[0, i], etas[1, i], etas[2, i], etas[3, i] = lanes((s0 + s1) + (s2 + s3))


@step
def add_scaled_rows(X: Floats, centre: Floats, rows: Quarters, size: int, slopes: Floats, total: Floats) -> None:
    """`total` needs three entries to spare."""
    p, (first, stride, last) = X.shape[1], rows
    whole, rest = p - p % 4, p % 4
    c_end, end = load_first(centre, whole, rest), splat(0.0)
    for i in range(size):
        r0, r1, r2, r3 = _four_rows(first + i, stride, last, p)
        s0, s1, s2, s3 = splat(slopes[0, i]), splat(slopes[1, i]), splat(slopes[2, i]), splat(slopes[3, i])
        for j in range(0, whole, 4):
            c = load(centre, j)
            half = load(total, j) + (load(X, r0 + j) - c) * s0 + (load(X, r1 + j) - c) * s1
            store(total, j, half + (load(X, r2 + j) - c) * s2 + (load(X, r3 + j) - c) * s3)
        half = (load_first(X, r0 + whole, rest) - c_end) * s0 + (load_first(X, r1 + whole, rest) - c_end) * s1
        end = end + (
            half + (load_first(X, r2 + whole, rest) - c_end) * s2 + (load_first(X, r3 + whole, rest) - c_end) * s3
        )
    store(total, whole, load(total, whole) + end)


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
