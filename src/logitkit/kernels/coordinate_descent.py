"""Minimise a penalised quadratic one coordinate at a time. A *sweep* visits each coordinate once.

`terms` are each coordinate's lasso, ridge, lower bound and upper bound. See Friedman, Hastie and Tibshirani (2010),
Journal of Statistical Software 33(1), whose covariance and naive updates these two kernels are.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.products import index

WORTH_A_MOVE = 0.3  # of a coordinate's share of the gain at which sweeps end


@step
def _best_value(x: float, slope: float, curvature: float, terms: Any, j: int) -> tuple[float, float]:
    """Where coordinate j is best, with the others held, and what moving there from `x` gains."""
    lasso, ridge, lower, upper = terms
    pull, curvature = curvature * x - slope, curvature + ridge[j]
    if not curvature > 0:
        return x, 0.0
    size = max(abs(pull) - lasso[j], 0.0) / curvature
    new = min(max(size if pull > 0 else 0.0 - size, lower[j]), upper[j])
    return new, (new - x) * (pull - 0.5 * curvature * (new + x)) - lasso[j] * (abs(new) - abs(x))


@kernel
def descend_gram(
    hessian: Floats, x: Floats, gradient: Floats, drift: Floats, terms: Any, limits: tuple[float, float, int]
) -> tuple[float, bool]:
    """Update `x`, for a Hessian that is held as a matrix. Its rows may be padded, as `drift` then is.

    The quadratic's gradient is `gradient + drift`. Only the drift changes, so single precision is enough for it.
    Returns the gain, and whether it ended on a sweep that gained under `enough`, or under `share` of the total.
    """
    lasso, (enough, share, n_sweeps), total = terms[0], limits, 0.0
    for _ in range(n_sweeps):
        gain, least = 0.0, WORTH_A_MOVE * max(enough, share * total) / len(x)
        for j in range(len(x)):
            slope = gradient[j] + drift[j]
            if x[j] == 0 and abs(slope) <= lasso[j]:
                continue
            new, gained = _best_value(x[j], slope, np.float64(hessian[j, j]), terms, j)
            gain += gained
            if gained > least or (new == 0 and x[j] != 0):
                total, change, x[j], row = total + gained, np.float32(new - x[j]), new, hessian[j]
                for k in range(len(drift)):
                    drift[k] += change * row[k]
        if gain <= max(enough, share * total):
            return total, True
    return total, False


@kernel
def add_secant_update(hessian: Floats, single: Floats, added: Floats, removed: Floats) -> None:
    """hessian += added added' - removed removed', with a copy to `single`."""
    for j in range(len(hessian)):
        row, copy, a, r = hessian[j], single[j], added[j], removed[j]
        for k in range(len(row)):
            row[k] += a * added[k] - r * removed[k]
            copy[k] = row[k]


@kernel
def write_column_moments(columns: Any, weights: Floats, moments: Floats) -> None:
    """For each CSC column, its weighted sum of squares and its weighted sum."""
    values, rows, starts, stops = columns
    for j in range(len(starts)):
        squares = total = 0.0
        for k in range(starts[j], stops[j]):
            value, weight = values[index(k)], weights[rows[index(k)]]
            squares, total = squares + weight * value * value, total + weight * value
        moments[0, j], moments[1, j] = squares, total


@summing_step
def _column_dot(columns: Any, j: int, per_row: Floats) -> float:
    values, rows, starts, stops = columns
    total = 0.0
    for k in range(starts[j], stops[j]):
        total += values[index(k)] * per_row[rows[index(k)]]
    return total


@step
def _add_column(columns: Any, j: int, change: float, curvatures: Floats, drift: Floats) -> None:
    values, rows, starts, stops = columns
    for k in range(starts[j], stops[j]):
        row = rows[index(k)]
        drift[row] += change * values[index(k)] * curvatures[row]


@summing_step
def _gain(model: Any, terms: Any, start: Floats, x: Floats, drift: Floats, drift_sum: float) -> float:
    """How far the penalised quadratic falls from `start` to `x`."""
    (gradient, _, _, curvatures, intercept_variance), (lasso, ridge, _, _) = model, terms
    rise = -0.5 * drift_sum * drift_sum * intercept_variance
    for i in range(len(drift)):
        rise += 0.5 * drift[i] * (drift[i] / max(curvatures[i], 1e-300))
    for j in range(len(x)):
        rise += (x[j] - start[j]) * (gradient[j] + 0.5 * ridge[j] * (x[j] + start[j]))
        rise += lasso[j] * (abs(x[j]) - abs(start[j]))
    return -rise


@summing_step
def _run_ahead(now: Floats, before: Floats, momentum: float) -> float:
    """Go on by `momentum` times the last move, or for -1 undo it. Returns the new sum."""
    total = 0.0
    for k in range(len(now)):
        was = before[k] if momentum < 0 else now[k]
        now[k], before[k] = was + max(momentum, 0.0) * (now[k] - before[k]), was
        total += now[k]
    return total


@kernel
def descend_columns(
    columns: Any, model: Any, terms: Any, start: Floats, points: Floats, drifts: Floats, gains: Floats, limits: Any
) -> tuple[float, bool]:
    """Update `points[0]`, for the Hessian X' diag(curvatures) X of CSC `columns`. Returns what `descend_gram` does.

    `model` has the gradient at `start`, the columns' means, the Hessian's diagonal, the rows' curvatures, and 1 over
    their sum (0 with no intercept). Each column is taken less its mean, which keeps the intercept at its best.
    `drifts[0]` starts at 0, and follows the change in the rows' slopes. The second rows are those of the last sweep.

    Each sweep starts with Nesterov's momentum, which is dropped when it does harm (O'Donoghue and Candes 2015,
    Foundations of Computational Mathematics 15). Sweeps end once one gains under `enough`, or once their total is over
    `negligible` and the last third have added under `share` of it, or when `gains` is full.
    """
    (gradient, means, diagonal, curvatures, intercept_variance), (negligible, enough, share) = model, limits
    x, x_before, drift, drift_before = points[0], points[1], drifts[0], drifts[1]
    first, total, n_steady = int(intercept_variance > 0), 0.0, 0
    for j in range(first, len(x)):
        if x[j] != start[j]:
            _add_column(columns, j, x[j] - start[j], curvatures, drift)
    for n in range(len(gains)):
        momentum = max(n_steady - 1, 0) / (n_steady + 2)
        _run_ahead(x, x_before, momentum)
        drift_sum, swept = _run_ahead(drift, drift_before, momentum), 0.0
        for j in range(first, len(x)):
            slope = gradient[j] + _column_dot(columns, j, drift) - means[j] * drift_sum
            new, gained = _best_value(x[j], slope, diagonal[j], terms, j)
            if new != x[j]:
                _add_column(columns, j, new - x[j], curvatures, drift)
                drift_sum += (new - x[j]) * means[j] / intercept_variance if first else 0.0
                swept, x[j] = swept + abs(gained), new
        reached = _gain(model, terms, start, x, drift, drift_sum)
        if reached < total and momentum > 0:
            _run_ahead(x, x_before, -1.0)
            _run_ahead(drift, drift_before, -1.0)
            n_steady = 0
        else:
            total, n_steady = reached, n_steady + 1
        gains[n] = total
        has_slowed = n_steady > 1 and total > negligible and total - gains[2 * n // 3] <= share * total
        if has_slowed or swept <= enough:
            return total, True
    return total, False
