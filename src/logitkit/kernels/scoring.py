"""Several linear predictors at once, by the same steps for every row."""

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel
from logitkit.kernels.simd import load, splat, store

OUTPUTS_AT_ONCE, ROWS_AT_ONCE = 4, 8  # their sums fill half of the vector registers


@kernel
def multiply_tile(coef: Floats, tile: Floats, n_rows: int, out: Floats) -> None:
    """out = coef @ tile. `coef` has whole groups of outputs; the others have room for whole groups of rows."""
    width = tile.shape[1]
    for k in range(0, len(coef), OUTPUTS_AT_ONCE):
        for i in range(0, n_rows, ROWS_AT_ONCE):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0.0)
            for j in range(coef.shape[1]):
                x0, x1 = load(tile, j * width + i), load(tile, j * width + i + 4)
                a, b, c, d = splat(coef[k, j]), splat(coef[k + 1, j]), splat(coef[k + 2, j]), splat(coef[k + 3, j])
                a0, a1, b0, b1 = a0 + x0 * a, a1 + x1 * a, b0 + x0 * b, b1 + x1 * b
                c0, c1, d0, d1 = c0 + x0 * c, c1 + x1 * c, d0 + x0 * d, d1 + x1 * d
            place = k * width + i
            for first, second in (a0, a1), (b0, b1), (c0, c1), (d0, d1):
                store(out, place, first)
                store(out, place + 4, second)
                place += width
