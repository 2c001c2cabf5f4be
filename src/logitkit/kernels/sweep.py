"""One read of a matrix that forms eta, transforms it row by row, and multiplies the result back."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import products
from logitkit.kernels.compile import kernel, short_step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import index

# What happens between the two products.
PRODUCT = 0  # kept = X coef, and nothing comes back
TRANSPOSED_PRODUCT = 1  # total = X' weights
WEIGHTED_SQUARE = 2  # total = X' diag(weights) X coef
LOGIT = 3  # total = the gradient of the logistic loss; kept = the slopes, and then the curvatures
PROBABILITIES = 4  # kept = each row's 1 - p and p; the "loss" is 0 if every eta is finite, else NaN

PREFETCH_ENTRIES = 1_800  # how far ahead of the rows being read


@short_step
def _logit_rows(eta: Floats, y: Floats, weights: Floats, losses: Floats, curvatures: Floats) -> None:
    """Overwrite `eta` with the rows' slopes."""
    for i in range(len(y)):
        losses[i], eta[i], curvatures[i] = logit_terms(eta[i], y[i])
    for i in range(len(weights)):
        losses[i] *= weights[i]
        eta[i] *= weights[i]
        curvatures[i] *= weights[i]


@kernel
def sweep(
    task: int, storage: Any, coef: Floats, per_row: Any, totals: Floats, kept: Floats, block: int, space: Floats
) -> float:
    """Do `task` on `block` rows at a time, so that the second product finds them in cache. Returns the summed loss.

    `coef` and each row of `totals` hold the intercept, the dense columns and the sparse ones. The first row is the
    task's total, and a second one receives X' weights. `per_row` is y, the weights and the offset, and `kept` receives
    per-row results. An empty array stands for none. `space` comes from `space_for`.
    """
    dense, by_rows, centre, sparse, start, stop = storage
    y, weights, offset = per_row
    n_rows, p, loss = stop - start, len(centre), 0.0
    has_rows, has_columns, has_sparse = p > 0 and by_rows, p > 0 and not by_rows, len(sparse[0]) > 0
    # The vectors are copied to where they start on a cache line, and end in zeros.
    skip = -(np.intp(space.ctypes.data) >> 3) & 7
    eta, losses, curvatures = space[0, skip:], space[1, skip:], space[2, skip:]
    own_centre, own_coef = space[3, skip:], space[4, skip:]
    for j in range(p):
        own_centre[j], own_coef[j] = centre[j], coef[1 + j]
    # The products ask for rows well ahead, so that memory is never idle. If there are two, each asks for half.
    is_one_product = task != WEIGHTED_SQUARE and task != LOGIT
    distance = max(PREFETCH_ENTRIES // (4 * p + 1), 1) * 4 * p
    first_ahead = distance, is_one_product
    second_ahead = first_ahead if is_one_product else (distance + 2 * p, False)

    for first in range(0, n_rows, block):
        size = min(block, n_rows - first)
        row, end = start + first, first + size
        if task != TRANSPOSED_PRODUCT:
            if has_rows:
                products.write_row_dots(dense, own_centre, row, size, own_coef, coef[0], eta, first_ahead)
            for i in range(0 if has_rows else size):
                eta[i] = coef[0]
            for i in range(size if len(offset) else 0):
                eta[i] += offset[index(first + i)]
            if has_columns:
                products.add_scaled_columns(dense, centre, row, size, own_coef, eta)
            if has_sparse:
                products.add_sparse_dots(sparse, row, size, coef[1 + p :], eta)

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
            _logit_rows(eta, y[first:end], weights[first:end], losses, curvatures)
            loss += products.sum_of(losses, size)
            for i in range(size if len(kept) else 0):
                kept[index(first + i)], kept[index(n_rows + first + i)] = eta[i], curvatures[i]

        for k in range(len(totals)):
            for i in range(size if k or task != LOGIT else 0):
                weight = weights[index(first + i)] if len(weights) else 1.0
                eta[i] = weight * (eta[i] if task == WEIGHTED_SQUARE else 1.0)
            totals[k, 0] += products.sum_of(eta, size)
            if has_rows:
                products.add_scaled_rows(dense, own_centre, row, size, eta, space[5 + k, skip:], second_ahead)
            if has_columns:
                products.add_column_dots(dense, centre, row, size, eta, space[5 + k, skip:])
            if has_sparse:
                products.add_scaled_sparse_rows(sparse, row, size, eta, totals[k, 1 + p :])

    for k in range(len(totals)):
        for j in range(p):
            totals[k, 1 + j] = space[5 + k, skip + j]
    return loss


def space_for(block: int, n_dense: int) -> Floats:
    """Three lines for a block's rows and four for the dense columns, each with room to be aligned and padded."""
    return np.zeros((7, (max(block, n_dense) + 23) // 8 * 8))
