"""A tile holds some rows of [1, dense - centre], transposed, so that every loop over it runs along the rows."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.products import index
from logitkit.kernels.simd import load_first, prefetch, store, transpose

SPARE = 16  # unused rows at a tile's end


@step
def fill(storage: Any, first: int, scale: Floats, tile: Floats) -> None:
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
    fill(storage, first, scale, tile)


def new_tile(n_columns: int, n_rows: int, dtype: Any) -> Floats:
    """Loops work in fours and may run over, so both sides have room to spare. It also staggers the cache sets."""
    return np.zeros((n_columns + 3, -(-n_rows // 64) * 64 + SPARE), dtype)


@summing_step
def add_products(left: Floats, n_left: int, right: Floats, n_right: int, size: int, lower: bool, out: Floats) -> None:
    """Add left @ right.T, or its `lower` triangle, three lines by four at a time: what the registers hold."""
    for a in range(0, n_left, 3):
        for b in range(0, min(a + 3, n_right) if lower else n_right, 4):
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = left.dtype.type(0)
            for i in range(size):
                x0, x1, x2 = left[index(a), i], left[index(a + 1), i], left[index(a + 2), i]
                z = right[index(b), i]
                s00, s10, s20 = s00 + x0 * z, s10 + x1 * z, s20 + x2 * z
                z = right[index(b + 1), i]
                s01, s11, s21 = s01 + x0 * z, s11 + x1 * z, s21 + x2 * z
                z = right[index(b + 2), i]
                s02, s12, s22 = s02 + x0 * z, s12 + x1 * z, s22 + x2 * z
                z = right[index(b + 3), i]
                s03, s13, s23 = s03 + x0 * z, s13 + x1 * z, s23 + x2 * z
            sums = ((s00, s01, s02, s03), (s10, s11, s12, s13), (s20, s21, s22, s23))
            for u in range(3):
                for v in range(4):
                    out[index(a + u), index(b + v)] += sums[u][v]
