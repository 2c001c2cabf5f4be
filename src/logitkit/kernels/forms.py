"""The quadratic form x' C x of each row x of a tile."""

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index
from logitkit.kernels.simd import WIDTH, store, wide, wide_splat


@kernel
def write_dense_forms(tile: Floats, size: int, symmetric: Floats, forms: Floats) -> None:
    """Four registers of rows at a time, so `forms` is as long as the tile's lines. Only the lower triangle is read."""
    width, zero = tile.shape[1], wide_splat(0.0)
    for i in range(0, size, 4 * WIDTH):
        f0 = f1 = f2 = f3 = zero
        for a in range(len(symmetric)):
            entries, own = symmetric[a], a * width + i
            x0, x1 = wide(tile, own), wide(tile, own + WIDTH)
            x2, x3 = wide(tile, own + 2 * WIDTH), wide(tile, own + 3 * WIDTH)
            c = wide_splat(0.5 * entries[a])
            s0, s1, s2, s3 = c * x0, c * x1, c * x2, c * x3
            for b in range(a):
                c, other = wide_splat(entries[index(b)]), b * width + i
                s0, s1 = s0 + c * wide(tile, other), s1 + c * wide(tile, other + WIDTH)
                s2, s3 = s2 + c * wide(tile, other + 2 * WIDTH), s3 + c * wide(tile, other + 3 * WIDTH)
            f0, f1, f2, f3 = f0 + s0 * x0, f1 + s1 * x1, f2 + s2 * x2, f3 + s3 * x3
        store(forms, i, f0 + f0)
        store(forms, i + WIDTH, f1 + f1)
        store(forms, i + 2 * WIDTH, f2 + f2)
        store(forms, i + 3 * WIDTH, f3 + f3)
