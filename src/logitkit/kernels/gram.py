"""Loops behind X' W X and its relatives. BLAS does the dense block; these feed it and do the sparse ones."""

from typing import Any

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index


@kernel
def fill_tile(dense: Floats, by_rows: bool, centre: Floats, start: int, scale: Floats, tile: Floats) -> None:
    """Write rows of [1, X - centre], each times its `scale`, into `tile`, which is laid out like `dense`."""
    if by_rows:
        for i in range(len(scale)):
            row, s = index(start + i), scale[i]
            tile[i, 0] = s
            for j in range(len(centre)):
                tile[i, j + 1] = (dense[row, j] - centre[j]) * s
    else:
        for i in range(len(scale)):
            tile[0, i] = scale[i]
        for j in range(len(centre)):
            c = centre[j]
            for i in range(len(scale)):
                tile[j + 1, i] = (dense[j, index(start + i)] - c) * scale[i]


@kernel
def add_sparse_gram(sparse: Any, start: int, scale: Floats, tile: Floats, cross: Floats, half: Floats) -> None:
    """Add the sparse columns' products: with `tile` to `cross`, and with each other to `half + half.T`."""
    values, columns, row_starts = sparse
    for i in range(len(scale)):
        stop = row_starts[index(start + i + 1)]
        for k in range(row_starts[index(start + i)], stop):
            column, value = columns[index(k)], values[index(k)] * scale[i]
            for j in range(tile.shape[1]):
                cross[column, j] += value * tile[i, j]
            half[column, column] += 0.5 * value * value
            value *= scale[i]
            for other in range(k + 1, stop):
                half[column, columns[index(other)]] += value * values[index(other)]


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
            for j in range(tile.shape[1]):
                total += 2 * cross[column, j] * tile[i, j]
            for other in range(first, stop):
                total += square[column, columns[index(other)]] * values[index(other)]
            forms[i] += values[index(k)] * total
