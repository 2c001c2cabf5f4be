"""One read of a matrix that forms eta, transforms it row by row, and multiplies the result back."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import products
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import index

# What happens between the two products.
PRODUCT = 0  # slopes = X coef, and nothing comes back
TRANSPOSED_PRODUCT = 1  # total = X' weights
WEIGHTED_SQUARE = 2  # total = X' diag(weights) X coef
LOGIT = 3  # total = the gradient of the logistic loss; slopes and curvatures are kept
PROBABILITIES = 4  # slopes = each row's 1 - p and p; the "loss" is 0 if every eta is finite, else NaN


@step
def _logit_rows(
    size: int, first: int, eta: Floats, y: Floats, weights: Floats, loss: Floats, curvatures: Floats, slopes: Floats
) -> None:
    """Overwrite `eta` with the rows' slopes."""
    for i in range(size):
        loss[i], eta[i], curvatures[index(first + i)] = logit_terms(eta[i], y[index(first + i)])
    if len(weights):
        for i in range(size):
            weight = weights[index(first + i)]
            loss[i] *= weight
            eta[i] *= weight
            curvatures[index(first + i)] *= weight
    for i in range(size):
        slopes[index(first + i)] = eta[i]


@kernel
def sweep(
    task: int,
    storage: Any,
    coef: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    total: Floats,
    slopes: Floats,
    curvatures: Floats,
    scratch: Floats,
) -> float:
    """Do `task` block by block, so that the second product finds its rows in cache. Returns the summed loss.

    `coef` and `total` hold the intercept, the dense columns and the sparse ones. An empty array stands for none.
    """
    dense, by_rows, centre, sparse, start, stop = storage
    block = len(scratch) // 2 - 4  # the products work in fours, and so run up to three rows over
    eta, losses = scratch[: block + 4], scratch[block + 4 :]
    n_dense, has_sparse = len(centre), len(sparse[0]) > 0
    dense_coef, sparse_coef = coef[1 : 1 + n_dense], coef[1 + n_dense :]
    dense_total, sparse_total = total[1 : 1 + n_dense], total[1 + n_dense :]
    loss = 0.0
    for row in range(start, stop, block):
        size, first = min(block, stop - row), row - start
        if task != TRANSPOSED_PRODUCT:
            for i in range(size):
                eta[i] = coef[0]
            if len(offset):
                for i in range(size):
                    eta[i] += offset[index(first + i)]
            if n_dense and by_rows:
                products.add_row_dots(dense, centre, row, size, dense_coef, eta)
            elif n_dense:
                products.add_scaled_columns(dense, centre, row, size, dense_coef, eta)
            if has_sparse:
                products.add_sparse_dots(sparse, row, size, sparse_coef, eta)

        if task == PRODUCT:
            for i in range(size):
                slopes[index(first + i)] = eta[i]
            continue
        if task == PROBABILITIES:
            for i in range(size):
                slopes[index(2 * (first + i))] = -logit_terms(eta[i], 1.0)[1]
                slopes[index(2 * (first + i) + 1)] = logit_terms(eta[i], 0.0)[1]
            loss += 0.0 * products.sum_of(eta, size)
            continue
        if task == LOGIT:
            _logit_rows(size, first, eta, y, weights, losses, curvatures, slopes)
            loss += products.sum_of(losses, size)
        else:
            for i in range(size):
                eta[i] = weights[index(first + i)] * (eta[i] if task == WEIGHTED_SQUARE else 1.0)

        eta[size] = eta[size + 1] = eta[size + 2] = 0.0
        total[0] += products.sum_of(eta, size)
        if n_dense and by_rows:
            products.add_scaled_rows(dense, centre, row, size, eta, dense_total)
        elif n_dense:
            products.add_column_dots(dense, centre, row, size, eta, dense_total)
        if has_sparse:
            products.add_scaled_sparse_rows(sparse, row, size, eta, sparse_total)
    return loss


def scratch_for(by_rows: bool, entries_per_row: float) -> Floats:
    """Working space whose size sets the block: L1-sized for rows, and long enough to prefetch for columns."""
    block = int(np.clip(2048 // max(entries_per_row, 1), 8, 256)) // 4 * 4 if by_rows else 1024
    return np.zeros(2 * (block + 4))
