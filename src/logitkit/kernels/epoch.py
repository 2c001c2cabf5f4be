"""One epoch of stochastic gradient descent."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels import products
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import index
from logitkit.kernels.simd import prefetch
from logitkit.kernels.softmax import SCRATCH_LINES, softmax_rows

ROWS_AHEAD = 6


@step
def _pay_penalty(coef: Floats, j: int, penalty: Floats, paid: Floats, owed: float) -> None:
    """Apply the penalty for all the steps since column j was last touched, so a sparse row stays cheap."""
    rate, paid[j] = owed - paid[j], owed
    for k in range(len(coef)):
        size = max(abs(coef[k, j]) - rate * penalty[1, j], 0.0) / (1 + rate * penalty[0, j])
        coef[k, j] = size if coef[k, j] > 0 else -size


def epoch(
    dense: Floats, sparse: Any, per_row: Any, order: Ints, rates: Floats, coef: Floats, intercept: bool, penalty: Floats
) -> None:
    """Update `coef`, which has one row for a binary outcome and otherwise one per class.

    `per_row` is y, the weights and the offset, in the order of visiting. `penalty` is empty, or a row of ridge
    strengths over a row of lasso strengths.
    """
    slopes = np.empty(len(coef))
    scratch = slopes, slopes.reshape(-1, 1), np.empty((SCRATCH_LINES, 1)), np.zeros(coef.shape[1])
    _epoch(dense, sparse, per_row, order, rates, coef, intercept, penalty, scratch)


@kernel
def _epoch(
    dense: Floats,
    sparse: Any,
    per_row: tuple[Floats, Floats, Floats],
    order: Ints,
    rates: Floats,
    coef: Floats,
    intercept: bool,
    penalty: Floats,
    scratch: tuple[Floats, ...],
) -> None:
    y, weights, offset = per_row
    values, columns, row_starts = sparse
    n_outputs, n_dense, has_sparse = len(coef), dense.shape[1], len(values) > 0
    (slopes, column, space, paid), owed = scratch, 0.0
    for t in range(len(order)):
        for line in range(0, min(n_dense, 128) + 7, 8):  # shuffled rows defeat the processor's own prefetching
            prefetch(dense, order[min(t + ROWS_AHEAD, len(order) - 1)] * n_dense + line)
        row = index(order[t])
        first, stop = (row_starts[row], row_starts[row + index(1)]) if has_sparse else (0, 0)
        if len(penalty):
            for j in range(n_dense):
                _pay_penalty(coef, 1 + j, penalty, paid, owed)
            for entry in range(first, stop):
                _pay_penalty(coef, 1 + n_dense + np.intp(columns[entry]), penalty, paid, owed)
            owed += rates[t]

        for k in range(n_outputs):
            eta = coef[k, 0] + offset[t] + products.row_dot(dense, row, coef, k)
            for entry in range(first, stop):
                eta += values[entry] * coef[k, 1 + n_dense + np.intp(columns[entry])]
            slopes[k] = eta
        if n_outputs == 1:
            slopes[0] = logit_terms(slopes[0], y[t])[1]
        else:
            softmax_rows(column, y[t : t + 1], space)
            slopes[int(y[t])] -= 1

        for k in range(n_outputs):
            change = -rates[t] * weights[t] * slopes[k]
            coef[k, 0] += change * intercept
            for j in range(n_dense):
                coef[k, j + 1] += change * dense[row, j]
            for entry in range(first, stop):
                coef[k, 1 + n_dense + np.intp(columns[entry])] += change * values[entry]
    for j in range(coef.shape[1] if len(penalty) else 0):
        _pay_penalty(coef, j, penalty, paid, owed)
