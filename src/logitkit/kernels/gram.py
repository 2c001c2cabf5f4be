"""Loops behind X' W X and its relatives."""

from typing import Any

from logitkit.arrays import Floats, Ints
from logitkit.kernels import tiles
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.products import SPARSE_AHEAD, index
from logitkit.kernels.simd import prefetch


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
                partner = index(k) + columns[index(other)]
                gram[max(line, partner), min(line, partner)] += value * values[index(other)]


@kernel
def add_gram(storage: Any, scale: Floats, tile: Floats, gram: Floats) -> None:
    """Add the scaled rows' products to the lower triangle of `gram`, which has three rows and columns to spare."""
    _, _, centre, sparse, start, _ = storage
    k, size = 1 + len(centre), tile.shape[1] - tiles.SPARE
    for i in range(0, len(scale), size):
        scales = scale[i : i + size]
        tiles.fill(storage, i, scales, tile)
        tiles.add_products(tile, k, tile, k, len(scales), True, gram)
        if len(sparse[0]):
            _add_sparse_products(sparse, start + i, scales, tile, k, gram)


@summing_step
def _write_dense_moments(
    dense: Floats, by_rows: bool, centre: Floats, start: int, weights: Floats, squares: Floats, sums: Floats
) -> None:
    n_rows = len(weights)
    if not by_rows:
        for j in range(len(centre)):
            column, square, total = dense[j][start : start + n_rows], 0.0, 0.0
            for i in range(n_rows):
                x = column[i] - centre[j]
                square += weights[i] * x * x
                total += weights[i] * x
            squares[j], sums[j] = square, total
        return
    half = (n_rows + 1) // 2
    for i in range(half if len(centre) else 0):
        # An odd row out is paired with itself, at no weight.
        other, other_weight = (i + half, weights[i + half]) if i + half < n_rows else (i, 0.0)
        row, other_row, weight = dense[start + i], dense[start + other], weights[i]
        for j in range(len(centre)):
            x, z = row[j] - centre[j], other_row[j] - centre[j]
            squares[j] += weight * x * x + other_weight * z * z
            sums[j] += weight * x + other_weight * z


@kernel
def write_moments(storage: Any, weights: Floats, of_dense: Floats, of_sparse: Floats) -> None:
    """Each column's weighted squares and sum: two rows of `of_dense`, and two columns of `of_sparse`. Both start at 0.

    A sparse column's two share a cache line.
    """
    dense, by_rows, centre, (values, columns, row_starts), start, _ = storage
    _write_dense_moments(dense, by_rows, centre, start, weights, of_dense[0], of_dense[1])
    for i in range(len(weights) if len(values) else 0):
        weight = weights[i]
        for k in range(row_starts[index(start + i)], row_starts[index(start + i + 1)]):
            column, value = columns[index(k)], values[index(k)]
            prefetch(values, k + SPARSE_AHEAD)
            of_sparse[column, 0] += weight * value * value
            of_sparse[column, 1] += weight * value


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


@kernel
def write_pairs(lines: Floats, start: int, size: int, n_lines: int, gap: int, out: Floats) -> None:
    """Write the product of lines a and b, for every b >= a + gap."""
    place = 0
    for a in range(n_lines):
        for b in range(a + gap, n_lines):
            for i in range(size):
                out[place, i] = lines[a, index(start + i)] * lines[index(b), index(start + i)]
            place += 1
