"""The sweep for several classes. The first class has no coefficients; the others are the `m` outputs."""

from typing import Any

from logitkit.arrays import Floats
from logitkit.kernels import products, tiles
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.elementary import exp_of_minus, log_of_one_plus
from logitkit.kernels.products import index
from logitkit.kernels.simd import WIDTH, lanes, load, splat, store, wide, wide_splat

SCRATCH_LINES = 4


@step
def softmax_rows(eta: Floats, y: Any, scratch: Floats) -> None:
    """`links.softmax` in place, on a column for each of `y`. Leaves each row's loss in `scratch[0]`."""
    size, losses, highest, rest, leaders = len(y), scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(size):
        highest[i], rest[i], leaders[i] = eta[0, i], 0.0, -1.0
    for k in range(1, len(eta)):
        for i in range(size):
            highest[i] = eta[k, i] if eta[k, i] > highest[i] else highest[i]
    for i in range(size):
        losses[i] = highest[i] - eta[index(y[i]), i]
    for k in range(len(eta)):
        line = eta[k]
        for i in range(size):
            behind = highest[i] - line[i]
            line[i] = exp_of_minus(behind)
            rest[i] += 0.0 if behind == 0 else line[i]
            leaders[i] += 1.0 if behind == 0 else 0.0
    for i in range(size):
        losses[i] += log_of_one_plus(rest[i] + leaders[i])
        rest[i] = 1 / (1 + rest[i] + leaders[i])
    for k in range(len(eta)):
        for i in range(size):
            eta[k, i] *= rest[i]


@step
def _write_dense_etas(tile: Floats, n_lines: int, size: int, coef: Floats, m: int, eta: Floats) -> None:
    """Three outputs by four registers of rows at a time."""
    width = tile.shape[1]
    for i in range(0, size, 4 * WIDTH):
        for k in range(0, m, 3):
            s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = wide_splat(0.0)
            for j in range(n_lines):
                b0, b1 = wide_splat(coef[j, index(k)]), wide_splat(coef[j, index(k + 1)])
                b2, place = wide_splat(coef[j, index(k + 2)]), j * width + i
                x = wide(tile, place)
                s00, s10, s20 = s00 + b0 * x, s10 + b1 * x, s20 + b2 * x
                x = wide(tile, place + WIDTH)
                s01, s11, s21 = s01 + b0 * x, s11 + b1 * x, s21 + b2 * x
                x = wide(tile, place + 2 * WIDTH)
                s02, s12, s22 = s02 + b0 * x, s12 + b1 * x, s22 + b2 * x
                x = wide(tile, place + 3 * WIDTH)
                s03, s13, s23 = s03 + b0 * x, s13 + b1 * x, s23 + b2 * x
            sums = ((s00, s01, s02, s03), (s10, s11, s12, s13), (s20, s21, s22, s23))
            for u in range(3):
                for v in range(4):
                    store(eta, (k + u) * width + i + WIDTH * v, sums[u][v])


@step
def _add_sparse_etas(sparse: Any, row: int, size: int, coef: Floats, m: int, eta: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(size):
        for k in range(0, m, 4):
            sums = splat(0.0)
            for entry in range(row_starts[index(row + i)], row_starts[index(row + i + 1)]):
                place = index(columns[index(entry)]) * index(coef.shape[1]) + index(k)
                sums = sums + splat(1.0 * values[index(entry)]) * load(coef, place)
            for u in range(4):
                eta[index(k + u), i] += lanes(sums)[u]


@step
def _add_sparse_totals(sparse: Any, row: int, size: int, slopes: Floats, m: int, total: Floats, line: Floats) -> None:
    values, columns, row_starts = sparse
    for i in range(size):
        for k in range(m + 3):
            line[k] = slopes[k, i]
        for entry in range(row_starts[index(row + i)], row_starts[index(row + i + 1)]):
            value, first = splat(1.0 * values[index(entry)]), index(columns[index(entry)]) * index(total.shape[1])
            for k in range(0, m, 4):
                store(total, first + index(k), load(total, first + index(k)) + value * load(line, k))


@kernel
def sweep(
    storage: Any, coef: Floats, m: int, y: Any, weights: Floats, total: Floats, kept: Floats, space: Any
) -> float:
    """Add the gradient to `total` and return the loss. `kept`, unless it is empty, receives the probabilities.

    With no `y`, `kept` gives the probabilities instead, and `total` gets the Hessian's product with `coef`.
    `coef` and `total` have a line for each stored column, and room to spare on both sides.
    """
    _, _, centre, sparse, start, stop = storage
    tile, ones, eta, scratch, line = space
    n_lines, run, outputs, loss = 1 + len(centre), len(ones), eta[1:], 0.0
    for first in range(0, stop - start, run):
        size = min(run, stop - start - first)
        tiles.fill(storage, first, ones[:size], tile)
        _write_dense_etas(tile, n_lines, size, coef, m, outputs)
        if len(sparse[0]):
            _add_sparse_etas(sparse, start + first, size, coef[n_lines:], m, outputs)
        if len(y):
            for i in range(size):
                eta[0, i] = 0.0
            softmax_rows(eta[: m + 1], y[first : first + size], scratch)
            for k in range(len(kept)):
                for i in range(size):
                    kept[k, index(first + i)] = eta[k, i]
            for i in range(size):
                own, own_loss = index(y[index(first + i)]), scratch[0, i]
                eta[own, i] = eta[own, i] - 1 if own_loss > 1e-6 else own_loss * (0.5 * own_loss - 1)  # expm1
                scratch[0, i] *= weights[index(first + i)]
            loss += products.sum_of(scratch[0], size)
        else:
            _write_changes(kept, first, size, eta, scratch[0])
        for k in range(m):
            for i in range(size):
                outputs[k, i] *= weights[index(first + i)]
        tiles.add_products(tile, n_lines, outputs, m, size, False, total)
        if len(sparse[0]):
            _add_sparse_totals(sparse, start + first, size, outputs, m, total[n_lines:], line)
    return loss


@step
def _write_changes(probabilities: Floats, first: int, size: int, eta: Floats, mean: Floats) -> None:
    """From a change in eta to the first-order change in the probabilities."""
    for i in range(size):
        mean[i] = 0.0
    for k in range(1, len(probabilities)):
        for i in range(size):
            mean[i] += probabilities[k, index(first + i)] * eta[k, i]
    for k in range(1, len(probabilities)):
        for i in range(size):
            eta[k, i] = probabilities[k, index(first + i)] * (eta[k, i] - mean[i])
