"""Newton's method for the fit that is loaded.

With gradient g = X' w (p - y) and Hessian H = X' diag(w p (1 - p)) X, a step is d = -H^-1 g, halved while it raises
the loss (McCullagh and Nelder, Generalized Linear Models, section 4.4).

A fit is certified when H is exact and well conditioned, and d moves no row's eta by more than SETTLED. That proves:

- Full rank, since H is positive definite by a margin that rounding cannot explain.
- Existence. After the step, the rows' slopes as the Hessian foretells them sum to a zero gradient. If each keeps its
  sign, no direction separates the classes. A row with one outcome has a curvature no greater than its slope, so only
  a move of 1 or more could change that sign.
- Accuracy. A curvature changes by no greater a share than its eta moves, so H is within SETTLED of the Hessian at the
  estimate, and after the step only that share of its length is left to go.

Any other fit is only given a status, and left to the engine.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.batch.workspace import TILE_ROWS, Sides, Status, Workspace, clear
from logitkit.kernels.compile import step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import add_column_dots, add_scaled_columns, index, sum_of
from logitkit.kernels.tiles import add_products

SETTLED = 1e-6  # in eta
MAX_LAST_STEP = 1e-2  # in squared standard errors; only weights that total over 1e10 can make this the tighter limit
MAX_PASSES = 30  # about five are usual; under separation, eta grows by about 1 in each for ever
MAX_INFLATION = 1e8  # of a coefficient's variance by the other columns: the covariance then keeps 7 digits
MIN_RESIDUAL = 1e-9  # of a column's mean: what the other columns leave of it may otherwise be its own rounding
MIN_SQUARES = 1e-290  # a smaller sum of squares has lost digits to underflow
LOSS_ROUNDING = 1e-11  # a share of the loss by which a step may seem to raise it
SLOW = 0.5  # a step that is over this share of the one before calls for the exact Hessian


@step
def newton(n_rows: int, n_columns: int, n_reused: int, sides: Sides, work: Workspace) -> Status:
    """One more predictor hardly changes the covariates' part of the Hessian, which is most of the work.

    So the first `n_reused` lines of `work.hessian` are kept until the next step should be the last or progress is slow.
    """
    coef, move = work.coef, work.step
    last_loss = last_change = np.inf
    for _ in range(MAX_PASSES):
        loss = evaluate(n_rows, n_columns, n_reused, sides.offset, work)
        if last_loss < np.inf and not loss <= last_loss * (1 + LOSS_ROUNDING):
            for a in range(n_columns):
                move[a] *= 0.5
                coef[a] -= move[a]
            n_reused = 0
            continue
        if not factorize(n_columns, work):
            if n_reused == 0:
                return Status.SINGULAR
            n_reused = 0
            continue
        decrement, change = solve(n_columns, work.gradient, work, move), 0.0
        for a in range(n_columns):
            coef[a] += move[a]
            change += abs(move[a]) * work.reach[a]  # so no row's eta moves by more
        if n_reused == 0 and change <= SETTLED and decrement <= MAX_LAST_STEP:
            return Status.CERTIFIED
        rate = change / last_change if last_change < np.inf else min(change, SLOW)
        if change * rate <= SETTLED or rate > SLOW:
            n_reused = 0
        last_loss, last_change = loss, change
    return Status.UNSETTLED


@step
def write_row_terms(first: int, size: int, n_columns: int, offset: Floats, work: Workspace) -> None:
    """Write the weighted losses, slopes and curvatures of the tile that starts at row `first`."""
    losses, slopes, curvatures = work.terms[0], work.terms[1], work.terms[2]
    eta, y, weights = slopes, work.y[first:], work.weights[first:]
    for i in range(size):
        eta[i] = offset[index(first + i)]
    add_scaled_columns(work.tiles[first // TILE_ROWS][:n_columns], work.zeros, 0, size, work.coef, eta)
    for i in range(size):
        weight = weights[i]
        loss, slope, curvature = logit_terms(eta[i], y[i])
        losses[i], slopes[i], curvatures[i] = weight * loss, weight * slope, weight * curvature


@step
def evaluate(n_rows: int, n_columns: int, n_reused: int, offset: Floats, work: Workspace) -> float:
    """Return the loss. Write the gradient, and the Hessian after its first `n_reused` lines."""
    scaled, curvatures, new_lines, n_new = work.scaled, work.terms[2], work.hessian[n_reused:], n_columns - n_reused
    clear(new_lines)
    for a in range(n_columns):
        work.gradient[a] = 0.0
    loss = 0.0
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        write_row_terms(first, size, n_columns, offset, work)
        loss += sum_of(work.terms[0], size)
        add_column_dots(tile[:n_columns], work.zeros, 0, size, work.terms[1], work.gradient)
        for a in range(n_new):
            for i in range(size):
                scaled[a, i] = curvatures[i] * tile[index(n_reused + a), i]
        if n_new == 1:  # `add_products` would work on three lines
            add_column_dots(tile[:n_columns], work.zeros, 0, size, scaled[0], new_lines[0])
        else:
            add_products(scaled, n_new, tile, n_columns, size, n_reused == 0, new_lines)
    return loss


@step
def factorize(n_columns: int, work: Workspace) -> bool:
    """Write the Hessian's Cholesky factor and its inverse. False unless every column is clear of the others."""
    hessian, factor, inverse = work.hessian, work.factor, work.inverse
    for a in range(n_columns):
        for b in range(a + 1):
            rest = hessian[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = rest * inverse[b, b]
            else:
                inverse[a, a] = 1 / np.sqrt(rest)  # a NaN fails the test below
        for b in range(a):
            total = 0.0
            for c in range(b, a):
                total += factor[a, index(c)] * inverse[index(c), b]
            inverse[a, b] = -total * inverse[a, a]
    for a in range(n_columns):
        variance = 0.0  # 1 over the sum of squares that the other columns leave of this one
        for b in range(a, n_columns):
            variance += inverse[index(b), a] ** 2
        rounding = (MIN_RESIDUAL * work.centre[a]) ** 2 * hessian[0, 0]
        if not (hessian[a, a] > MIN_SQUARES and hessian[a, a] * variance < MAX_INFLATION and rounding * variance < 1):
            return False
    return True


@step
def solve(n_columns: int, gradient: Floats, work: Workspace, move: Floats) -> float:
    """Write the Newton step for `gradient` to `move`, and return its squared length in standard errors."""
    inverse, decrement = work.inverse, 0.0
    for a in range(n_columns):
        whitened = move[a] = 0.0
        for b in range(a + 1):
            whitened += inverse[a, b] * gradient[b]
        for b in range(a + 1):
            move[b] -= whitened * inverse[a, b]
        decrement += whitened * whitened
    return decrement
