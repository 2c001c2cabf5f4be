"""One read of a matrix that forms eta, transforms it row by row, and multiplies the result back."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import products
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import index

# What happens between the two products.
PRODUCT = 0  # kept = X coef, and nothing comes back
TRANSPOSED_PRODUCT = 1  # total = X' weights
WEIGHTED_SQUARE = 2  # total = X' diag(weights) X coef
LOGIT = 3  # total = the gradient of the logistic loss; kept = the slopes, and then the curvatures
PROBABILITIES = 4  # kept = each row's 1 - p and p; the "loss" is 0 if every eta is finite, else NaN


@step
def _logit_rows(eta: Floats, y: Floats, weights: Floats, losses: Floats, curvatures: Floats) -> None:
    """Overwrite `eta` with the rows' slopes."""
    for i in range(len(y)):
        losses[i], eta[i], curvatures[i] = logit_terms(eta[i], y[i])
    for i in range(len(weights)):
        losses[i] *= weights[i]
        eta[i] *= weights[i]
        curvatures[i] *= weights[i]


@step
def _block(
    task: int, lead: int, storage: Any, coef: Floats, per_row: Any, total: Floats, kept: Floats, scratch: Floats
) -> float:
    """`task` on the four runs that start `lead` rows into each quarter."""
    dense, by_rows, centre, sparse, start, stop = storage
    y, weights, offset = per_row
    n_rows, n_dense, has_sparse, run = stop - start, len(centre), len(sparse[0]) > 0, scratch.shape[1]
    dense_coef, sparse_coef = coef[1 : 1 + n_dense], coef[1 + n_dense :]
    dense_total, sparse_total = total[1 : 1 + n_dense], total[1 + n_dense :]
    has_rows, has_columns = n_dense > 0 and by_rows, n_dense > 0 and not by_rows
    quarter, loss = (n_rows + 3) // 4, 0.0
    length, rows = min(run, quarter - lead), (start + lead, quarter, stop - 1)
    if has_rows and task != TRANSPOSED_PRODUCT:
        products.write_row_dots(dense, centre, rows, length, dense_coef, scratch)
    for k in range(4):
        eta, first = scratch[k], lead + k * quarter
        size = max(min(length, n_rows - first), 0)
        row, end = start + first, first + size
        if task != TRANSPOSED_PRODUCT:
            for i in range(size):
                eta[i] = coef[0] + (eta[i] if has_rows else 0.0)
            for i in range(size if len(offset) else 0):
                eta[i] += offset[index(first + i)]
            if has_columns:
                products.add_scaled_columns(dense, centre, row, size, dense_coef, eta)
            if has_sparse:
                products.add_sparse_dots(sparse, row, size, sparse_coef, eta)

        if task == PRODUCT:
            for i in range(size):
                kept[index(first + i)] = eta[i]
            continue
        if task == PROBABILITIES:
            for i in range(size):
                kept[index(2 * (first + i))] = -logit_terms(eta[i], 1.0)[1]
                kept[index(2 * (first + i) + 1)] = logit_terms(eta[i], 0.0)[1]
            loss += 0.0 * products.sum_of(eta, size)
            continue
        if task == LOGIT:
            curvatures = kept[n_rows + first : n_rows + end] if len(kept) else scratch[5]
            _logit_rows(eta, y[first:end], weights[first:end], scratch[4], curvatures)
            loss += products.sum_of(scratch[4], size)
            for i in range(size if len(kept) else 0):
                kept[index(first + i)] = eta[i]
        else:
            for i in range(size):
                weight = weights[index(first + i)] if len(weights) else 1.0
                eta[i] = weight * (eta[i] if task == WEIGHTED_SQUARE else 1.0)

        for i in range(size, length):
            eta[i] = 0.0
        total[0] += products.sum_of(eta, size)
        if has_columns:
            products.add_column_dots(dense, centre, row, size, eta, dense_total)
        if has_sparse:
            products.add_scaled_sparse_rows(sparse, row, size, eta, sparse_total)
    if has_rows and task != PRODUCT and task != PROBABILITIES:
        products.add_scaled_rows(dense, centre, rows, length, scratch, dense_total)
    return loss


@kernel
def sweep(task: int, storage: Any, coef: Floats, per_row: Any, totals: Floats, kept: Floats, scratch: Floats) -> float:
    """Do `task` block by block, so that the second product finds its rows in cache. Returns the summed loss.

    `coef` and each row of `totals` hold the intercept, the dense columns and the sparse ones. The first row is the
    task's total, and a second one receives X' weights. `per_row` is y, the weights and the offset, and `kept` receives
    per-row results. An empty array stands for none.

    A block has a run from each quarter of the rows: memory delivers four streams about 1.4 times as fast as one.
    """
    start, stop = storage[4:]
    loss = 0.0
    for lead in range(0, (stop - start + 3) // 4, scratch.shape[1]):
        for k in range(len(totals)):
            loss += _block(TRANSPOSED_PRODUCT if k else task, lead, storage, coef, per_row, totals[k], kept, scratch)
    return loss


def scratch_for(by_rows: bool, entries_per_row: float) -> Floats:
    """Working space whose width sets a run: cache-sized for rows, and long enough to stream for columns."""
    run = min(max(int(6_000 / entries_per_row) // 8 * 8, 8), 256) if by_rows else 1032
    return np.empty((6, run))
