"""The two products of a matrix's dense and sparse columns, over a block of rows.

Dense columns arrive as one C-ordered array: the matrix itself if `by_rows`, else its transpose. They are centred as
they are read, so a large mean costs no digits. Each loop takes four lines at a time, to load and store a quarter as
much of the vector. Indices are unsigned, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import short_step, step, summing_step
from logitkit.kernels.simd import WIDTH, lanes, opaque, prefetch, splat, store, sums, wide, wide_splat

index = np.uintp
# How many entries ahead of each four rows to prefetch, and whether to ask for four rows there or only two.
Ahead = tuple[int, bool]
SPARSE_AHEAD = 512  # entries
LONG_ROW = 24  # entries: on shorter rows, a loop by fours loses more to its mispredicted end than it gains


@short_step
def _four_rows(row: int, last: int, p: int) -> tuple[int, int, int, int]:
    """Where the rows start. Past the end the last row is repeated, and what is computed from it is dropped."""
    row = opaque(row)
    return row * p, min(row + 1, last) * p, min(row + 2, last) * p, min(row + 3, last) * p


@short_step
def _ask_ahead(X: Floats, position: int, ahead: Ahead) -> None:
    p, (distance, asks_for_four) = X.shape[1], ahead
    prefetch(X, position + distance)
    prefetch(X, position + distance + p)
    if asks_for_four:
        prefetch(X, position + distance + 2 * p)
        prefetch(X, position + distance + 3 * p)


@short_step
def write_row_dots(
    X: Floats, centre: Floats, start: int, size: int, coef: Floats, intercept: float, eta: Floats, ahead: Ahead
) -> None:
    """`centre` and `coef` are padded with zeros to whole registers, and `eta` has room for whole fours."""
    p = X.shape[1]
    whole = (p - 1) & -WIDTH
    rest, c_end, b_end = p - whole, wide(centre, whole), wide(coef, whole)
    for i in range(0, size, 4):
        r0, r1, r2, r3 = _four_rows(start + i, start + size - 1, p)
        s0, s1 = (wide(X, r0 + whole, rest) - c_end) * b_end, (wide(X, r1 + whole, rest) - c_end) * b_end
        s2, s3 = (wide(X, r2 + whole, rest) - c_end) * b_end, (wide(X, r3 + whole, rest) - c_end) * b_end
        j = 0
        while j < whole:
            c, b = wide(centre, j), wide(coef, j)
            s0, s1 = s0 + (wide(X, r0 + j) - c) * b, s1 + (wide(X, r1 + j) - c) * b
            s2, s3 = s2 + (wide(X, r2 + j) - c) * b, s3 + (wide(X, r3 + j) - c) * b
            _ask_ahead(X, r0 + j, ahead)
            j = opaque(j + WIDTH)
        _ask_ahead(X, r0 + j, ahead)
        store(eta, i, sums(s0, s1, s2, s3) + splat(intercept))


@short_step
def add_scaled_rows(
    X: Floats, centre: Floats, start: int, size: int, slopes: Floats, total: Floats, ahead: Ahead
) -> None:
    """`centre` and `total` are padded to whole registers, and `slopes` has room for whole fours."""
    p = X.shape[1]
    whole = (p - 1) & -WIDTH
    rest, c_end, end = p - whole, wide(centre, whole), wide(total, whole)
    store(slopes, size, splat(0.0))
    for i in range(0, size, 4):
        r0, r1, r2, r3 = _four_rows(start + i, start + size - 1, p)
        s0, s1 = wide_splat(slopes[index(i)]), wide_splat(slopes[index(i + 1)])
        s2, s3 = wide_splat(slopes[index(i + 2)]), wide_splat(slopes[index(i + 3)])
        j = 0
        while j < whole:
            c = wide(centre, j)
            half = (wide(X, r0 + j) - c) * s0 + (wide(X, r1 + j) - c) * s1
            store(total, j, wide(total, j) + (half + (wide(X, r2 + j) - c) * s2 + (wide(X, r3 + j) - c) * s3))
            _ask_ahead(X, r0 + j, ahead)
            j = opaque(j + WIDTH)
        _ask_ahead(X, r0 + j, ahead)
        half = (wide(X, r0 + whole, rest) - c_end) * s0 + (wide(X, r1 + whole, rest) - c_end) * s1
        end = end + (half + (wide(X, r2 + whole, rest) - c_end) * s2 + (wide(X, r3 + whole, rest) - c_end) * s3)
    store(total, whole, end)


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


@short_step
def _has_long_rows(row_starts: Any, start: int, size: int) -> bool:
    return row_starts[index(start + size)] - row_starts[index(start)] >= LONG_ROW * size


@step
def add_sparse_dots(sparse: Any, start: int, size: int, coef: Floats, eta: Floats) -> None:
    values, columns, row_starts = sparse
    by_fours = _has_long_rows(row_starts, start, size)
    for i in range(size):
        k, end, dot = np.intp(row_starts[index(start + i)]), np.intp(row_starts[index(start + i + 1)]), 0.0
        while by_fours and k + 4 <= end:
            # The sum runs in one order either way, so equal rows get equal dots wherever they are.
            for u in range(4):
                dot += values[index(k + u)] * coef[columns[index(k + u)]]
            prefetch(values, k + SPARSE_AHEAD)
            prefetch(columns, k + SPARSE_AHEAD)
            k = opaque(k + 4)
        prefetch(values, k + SPARSE_AHEAD)
        while k < end:
            dot += values[index(k)] * coef[columns[index(k)]]
            k = opaque(k + 1)
        eta[i] += dot


@step
def add_scaled_sparse_rows(sparse: Any, start: int, size: int, slope: Floats, total: Floats) -> None:
    values, columns, row_starts = sparse
    by_fours = _has_long_rows(row_starts, start, size)
    for i in range(size):
        k, end, s = np.intp(row_starts[index(start + i)]), np.intp(row_starts[index(start + i + 1)]), slope[i]
        while by_fours and k + 4 <= end:
            for u in range(4):
                total[columns[index(k + u)]] += values[index(k + u)] * s
            k = opaque(k + 4)
        while k < end:
            total[columns[index(k)]] += values[index(k)] * s
            k = opaque(k + 1)


@short_step
def sum_of(values: Floats, size: int) -> float:
    total, i = wide_splat(0.0), 0
    while i < size:
        total, i = total + wide(values, i, size - i), opaque(i + WIDTH)
    return lanes(sums(total, total, total, total))[0]


@summing_step
def row_dot(X: Floats, row: int, coef: Floats, output: int) -> float:
    """One uncentred row times one output's coefficients, which start with an intercept."""
    total = 0.0
    for j in range(X.shape[1]):
        total += X[row, j] * coef[output, j + 1]
    return total
