"""Loops behind X' W X and its relatives. A tile holds some rows of the dense columns, transposed."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.products import index
from logitkit.kernels.simd import load_first, prefetch, store, transpose


@step
def _fill(storage: Any, first: int, scale: Floats, tile: Floats) -> None:
    dense, by_rows, centre, _, start, _ = storage
    p, size, width = len(centre), len(scale), tile.shape[1]
    row = start + first
    for i in range(size):
        tile[0, i] = scale[i]
    if not by_rows:
        for j in range(p):
            c = centre[j]
            for i in range(size):
                tile[j + 1, i] = (dense[j, index(row + i)] - c) * scale[i]
        return
    ahead = (row + 32) * p
    for i in range(0, size if p else 0, 4):
        last, s = row + size - 1, load_first(scale, i, size - i)
        r0, r1, r2, r3 = (
            (row + i) * p,
            min(row + i + 1, last) * p,
            min(row + i + 2, last) * p,
            min(row + i + 3, last) * p,
        )
        for j in range(0, p, 4):
            n, c, place = p - j, load_first(centre, j, p - j), (j + 1) * width + i
            x0, x1 = load_first(dense, r0 + j, n) - c, load_first(dense, r1 + j, n) - c
            x0, x1, x2, x3 = transpose(x0, x1, load_first(dense, r2 + j, n) - c, load_first(dense, r3 + j, n) - c)
            store(tile, place, x0 * s)
            store(tile, place + width, x1 * s)
            store(tile, place + 2 * width, x2 * s)
            store(tile, place + 3 * width, x3 * s)
            prefetch(dense, ahead + i * p + 4 * j)
            prefetch(dense, ahead + i * p + 4 * j + 8)


@kernel
def fill_tile(storage: Any, first: int, scale: Floats, tile: Floats) -> None:
    """Write rows of [1, dense - centre], each times its `scale`, as the columns of a `new_tile`."""
    _fill(storage, first, scale, tile)


def new_tile(n_columns: int, n_rows: int, dtype: Any) -> Floats:
    """Loops work in fours and may run over, so both sides have room to spare. It also staggers the cache sets."""
    return np.zeros((n_columns + 3, -(-n_rows // 64) * 64 + 16), dtype)


@summing_step
def _add_lower_products(tile: Floats, k: int, size: int, gram: Floats) -> None:
    """Three lines by four at a time, which is what the registers hold. BLAS is slower up to about 100 lines."""
    for a in range(0, k, 3):
        for b in range(0, min(a + 3, k), 4):
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = tile.dtype.type(0)
            for i in range(size):
                x0, x1, x2 = tile[index(a), i], tile[index(a + 1), i], tile[index(a + 2), i]
                z = tile[index(b), i]
                s00, s10, s20 = s00 + x0 * z, s10 + x1 * z, s20 + x2 * z
                z = tile[index(b + 1), i]
                s01, s11, s21 = s01 + x0 * z, s11 + x1 * z, s21 + x2 * z
                z = tile[index(b + 2), i]
                s02, s12, s22 = s02 + x0 * z, s12 + x1 * z, s22 + x2 * z
                z = tile[index(b + 3), i]
                s03, s13, s23 = s03 + x0 * z, s13 + x1 * z, s23 + x2 * z
            sums = ((s00, s01, s02, s03), (s10, s11, s12, s13), (s20, s21, s22, s23))
            for u in range(3):
                for v in range(4):
                    gram[index(a + u), index(b + v)] += sums[u][v]


@step
def _add_sparse_products(sparse: Any, row: int, scale: Floats, tile: Floats, k: int, gram: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(len(scale)):
        first = row_starts[index(row + i)]
        for entry in range(first, row_starts[index(row + i + 1)]):
            line, value = index(k) + columns[index(entry)], values[index(entry)] * scale[i]
            if value == 0:
                continue
            for j in range(k):
                gram[line, j] += value * tile[j, i]
            value *= scale[i]
            for other in range(first, entry + 1):
                gram[line, index(k) + columns[index(other)]] += value * values[index(other)]


@kernel
def add_gram(storage: Any, first: int, scale: Floats, tile: Floats, dense_too: bool, gram: Floats) -> None:
    """Add the scaled rows' products to the lower triangle of `gram`, which has three rows and columns to spare.

    Without `dense_too` the dense block is left to the caller, who passes one tile's rows and finds them in `tile`.
    """
    _, _, centre, sparse, start, _ = storage
    k, size = 1 + len(centre), tile.shape[1] - 16
    for i in range(0, len(scale), size):
        scales = scale[i : i + size]
        _fill(storage, first + i, scales, tile)
        if dense_too:
            _add_lower_products(tile, k, len(scales), gram)
        if len(sparse[0]):
            _add_sparse_products(sparse, start + first + i, scales, tile, k, gram)


@kernel
def add_sparse_squares(sparse: Any, start: int, weights: Floats, total: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(len(weights)):
        for k in range(row_starts[index(start + i)], row_starts[index(start + i + 1)]):
            total[columns[index(k)]] += weights[i] * values[index(k)] * values[index(k)]


@kernel
def add_sparse_forms(sparse: Any, start: int, tile: Floats, cross: Floats, square: Floats, forms: Floats) -> None:
    """Add to each row's x' C x the terms that involve a sparse column."""
    values, columns, row_starts = sparse
    for i in range(len(forms)):
        first, stop = row_starts[index(start + i)], row_starts[index(start + i + 1)]
        for k in range(first, stop):
            column, total = columns[index(k)], 0.0
            for j in range(cross.shape[1]):
                total += 2 * cross[column, j] * tile[j, i]
            for other in range(first, stop):
                total += square[column, columns[index(other)]] * values[index(other)]
            forms[i] += values[index(k)] * total


@kernel
def mirror(lower: Floats, chosen: Ints, gram: Floats) -> None:
    """Write the chosen rows and columns of the symmetric matrix whose lower triangle is given."""
    for block in range(0, len(chosen), 16):  # a few lines at a time, so that the mirrored writes share cache lines
        for b in range(min(block + 16, len(chosen))):
            for a in range(max(block, b), min(block + 16, len(chosen))):
                gram[a, b] = gram[b, a] = lower[max(chosen[a], chosen[b]), min(chosen[a], chosen[b])]
