"""One epoch of stochastic gradient descent."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from logitkit.arrays import Floats, Ints
from logitkit.kernels import products
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import index

ROWS_AHEAD = 6


@intrinsic
def _prefetch(typing_context, address):  # type: ignore[no-untyped-def]
    """Shuffled rows defeat the processor's own prefetching."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), int32(0), int32(3), int32(1)])

    return types.void(types.intp), generate


@step
def _pay_penalty(coef: Floats, j: int, penalty: Floats, paid: Floats, owed: float) -> None:
    """Apply the penalty for all the steps since column j was last touched, so a sparse row stays cheap."""
    rate, paid[j] = owed - paid[j], owed
    for k in range(len(coef)):
        size = max(abs(coef[k, j]) - rate * penalty[1, j], 0.0) / (1 + rate * penalty[0, j])
        coef[k, j] = size if coef[k, j] > 0 else -size


@kernel
def epoch(
    dense: Floats,
    sparse: Any,
    per_row: tuple[Floats, Floats, Floats],
    order: Ints,
    rates: Floats,
    coef: Floats,
    intercept: bool,
    penalty: Floats,
) -> None:
    """Update `coef`, which has one row for a binary outcome and otherwise one per class.

    `per_row` is y, the weights and the offset, in the order of visiting. `penalty` is empty, or a row of ridge
    strengths over a row of lasso strengths.
    """
    y, weights, offset = per_row
    values, columns, row_starts = sparse
    n_outputs, n_dense, has_sparse = len(coef), dense.shape[1], len(values) > 0
    slopes, paid, owed = np.empty(n_outputs), np.zeros(coef.shape[1]), 0.0
    for t in range(len(order)):
        ahead = np.intp(dense.ctypes.data) + order[min(t + ROWS_AHEAD, len(order) - 1)] * dense.strides[0]
        for line in range(0, min(dense.strides[0], 1024) + 63, 64):
            _prefetch(ahead + line)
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
            _softmax_slopes(slopes, int(y[t]))

        for k in range(n_outputs):
            change = -rates[t] * weights[t] * slopes[k]
            coef[k, 0] += change * intercept
            for j in range(n_dense):
                coef[k, j + 1] += change * dense[row, j]
            for entry in range(first, stop):
                coef[k, 1 + n_dense + np.intp(columns[entry])] += change * values[entry]
    for j in range(coef.shape[1] if len(penalty) else 0):
        _pay_penalty(coef, j, penalty, paid, owed)


@step
def _softmax_slopes(eta: Floats, label: int) -> None:
    highest, total = eta.max(), 0.0
    for k in range(len(eta)):
        eta[k] = np.exp(eta[k] - highest)
        total += eta[k]
    for k in range(len(eta)):
        eta[k] = eta[k] / total - (k == label)
