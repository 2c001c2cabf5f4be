"""A tile holds some rows of [1, dense - centre], transposed, so that every loop over it runs along the rows."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.products import index
from logitkit.kernels.simd import WIDTH, load, native, prefetch, store, sums, transpose

SPARE = 16  # unused rows at a tile's end
CACHE_LINE = 64  # bytes
LINES_KEPT = 12  # of a tile: they stay in the fastest cache while all the others pass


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
        last, s = row + size - 1, load(scale, i, size - i)
        r0, r1, r2, r3 = (
            (row + i) * p,
            min(row + i + 1, last) * p,
            min(row + i + 2, last) * p,
            min(row + i + 3, last) * p,
        )
        for j in range(0, p, 4):
            n, c, place = p - j, load(centre, j, p - j), (j + 1) * width + i
            x0, x1 = load(dense, r0 + j, n) - c, load(dense, r1 + j, n) - c
            x0, x1, x2, x3 = transpose(x0, x1, load(dense, r2 + j, n) - c, load(dense, r3 + j, n) - c)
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


def aligned_zeros(shape: tuple[int, int], dtype: Any = np.float64) -> Floats:
    """Starts on a cache line. A register that is loaded from across two of them takes twice as long."""
    n_bytes = shape[0] * shape[1] * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def new_tile(n_columns: int, n_rows: int, dtype: Any) -> Floats:
    """Loops work in fours and may run over, so both sides have room to spare. It also staggers the cache sets."""
    return aligned_zeros((n_columns + 3, -(-n_rows // 64) * 64 + SPARE), dtype)


@step
def add_products(left: Floats, n_left: int, right: Floats, n_right: int, size: int, lower: bool, out: Floats) -> None:
    """Add left @ right.T, or its `lower` triangle. All three need three lines to spare, and `out` three columns."""
    for first in range(0, n_left if size else 0, LINES_KEPT):
        stop = min(first + LINES_KEPT, n_left)
        for b in range(0, min(stop, n_right) if lower else n_right, 4):
            for a in range(max(first, b // 3 * 3) if lower else first, stop, 3):
                _add_block(left, a, right, b, size, out)


@step
def _add_block(left: Floats, a: int, right: Floats, b: int, size: int, out: Floats) -> None:
    """Three lines by four: what the registers hold."""
    width, other, n_lanes = left.shape[1], right.shape[1], WIDTH * 8 // left.itemsize
    x, z, whole = a * width, b * other, (size - 1) & -n_lanes
    # The last lanes come first, as they may not fill a register.
    n = size - whole
    x0, x1, x2 = native(left, x + whole, n), native(left, x + width + whole, n), native(left, x + 2 * width + whole, n)
    z0, z1 = native(right, z + whole, n), native(right, z + other + whole, n)
    z2, z3 = native(right, z + 2 * other + whole, n), native(right, z + 3 * other + whole, n)
    s00, s01, s02, s03 = x0 * z0, x0 * z1, x0 * z2, x0 * z3
    s10, s11, s12, s13 = x1 * z0, x1 * z1, x1 * z2, x1 * z3
    s20, s21, s22, s23 = x2 * z0, x2 * z1, x2 * z2, x2 * z3
    i = 0
    while i < whole:
        x0, x1, x2 = native(left, x + i), native(left, x + width + i), native(left, x + 2 * width + i)
        z0 = native(right, z + i)
        s00, s10, s20 = s00 + x0 * z0, s10 + x1 * z0, s20 + x2 * z0
        z1 = native(right, z + other + i)
        s01, s11, s21 = s01 + x0 * z1, s11 + x1 * z1, s21 + x2 * z1
        z2 = native(right, z + 2 * other + i)
        s02, s12, s22 = s02 + x0 * z2, s12 + x1 * z2, s22 + x2 * z2
        z3 = native(right, z + 3 * other + i)
        s03, s13, s23 = s03 + x0 * z3, s13 + x1 * z3, s23 + x2 * z3
        i += n_lanes
    place = a * out.shape[1] + b
    for line in sums(s00, s01, s02, s03), sums(s10, s11, s12, s13), sums(s20, s21, s22, s23):
        store(out, place, load(out, place) + line)
        place += out.shape[1]
