"""Newton's method for one logistic regression after another, each on a copy of its rows that stays in cache.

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

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.elementary import logit_terms
from logitkit.kernels.products import add_column_dots, add_scaled_columns, index, sum_of
from logitkit.kernels.tiles import add_products, new_tile

SETTLED = 1e-6  # in eta
MAX_LAST_STEP = 1e-2  # in squared standard errors; only weights that total over 1e10 can make this the tighter limit
MAX_PASSES = 30  # about five are usual; under separation, eta grows by about 1 in each for ever
MAX_INFLATION = 1e8  # of a coefficient's variance by the other columns: the covariance then keeps 7 digits
MIN_RESIDUAL = 1e-9  # of a column's mean: what the other columns leave of it may otherwise be its own rounding
MIN_SQUARES = 1e-290  # a smaller sum of squares has lost digits to underflow
LOSS_ROUNDING = 1e-11  # a share of the loss by which a step may seem to raise it
SLOW = 0.5  # a step that is over this share of the one before calls for the exact Hessian
MAX_LEVERAGE = 1 - 1e-4  # HC3 divides by what is left, which would magnify the Hessian's error
TILE_ROWS = 256  # a dozen columns of them fit the fastest cache; 512 was a tenth slower on 10,000 x 12


class Status(IntEnum):
    """How a fit ended. SINGULAR and UNSETTLED prove nothing: the engine may still find an estimate."""

    CERTIFIED = 0
    BAD_OUTCOME = 1  # a share of events outside [0, 1]
    ONE_CLASS = 2  # or no rows at all
    TOO_FEW_ROWS = 3  # fewer than coefficients
    EMPTY_CELL = 4  # a screened column separates the outcome on its own, as a rare variant often does
    SINGULAR = 5  # a column is constant, aliased or not finite, or separation has flattened the loss
    UNSETTLED = 6  # the steps did not shrink, as under separation
    SINGULAR_SANDWICH = 7  # the estimate exists, but its robust covariance is degenerate
    CONSTANT = 8  # the screened column is, and the fit without it is certified
    FIRTH = 9  # Firth's estimate was found instead: see `batched.firth`


NO_SANDWICH, BY_ROW, BY_LEVERAGE, BY_CLUSTER = range(4)
VARIES, HAS_EMPTY_CELL, IS_CONSTANT = range(3)  # what a screened column shows on its own


class Sides(NamedTuple):
    """What a fit takes besides its columns and outcome. `copies` and `cluster` are read only for a sandwich."""

    weights: Floats  # frequencies, sampling weights and trials, multiplied
    counts: Floats  # the same without the sampling weights, for the events that are reported
    offset: Floats
    copies: Floats  # how many independent rows each stands for
    cluster: Ints  # codes from 0
    has_intercept: bool  # whether the first column is ones, so that the others can be centred
    sandwich: int


class Output(NamedTuple):
    """A row for each fit, in the coordinates of the centred columns."""

    status: Ints
    coef: Floats
    centre: Floats
    root: Floats  # R such that R R' is the inverse Hessian
    effects: Floats  # R' M R, for M the variance of the total score
    n_rows: Ints
    events: Floats  # without sampling weights
    weight: Floats
    n_units: Floats  # the independent rows or clusters of a sandwich


def new_output(n_fits: int, n_columns: int, has_sandwich: bool) -> Output:
    square = (n_fits, n_columns, n_columns)
    effects = np.zeros(square if has_sandwich else (0, 0, 0))
    (status, n_rows), (coef, centre) = np.zeros((2, n_fits), np.intp), np.zeros((2, n_fits, n_columns))
    events, weight, n_units = np.zeros((3, n_fits))
    return Output(status, coef, centre, np.zeros(square), effects, n_rows, events, weight, n_units)


class Workspace(NamedTuple):
    """One thread's scratch space."""

    tiles: Floats  # the centred columns: a tile for each TILE_ROWS rows, and in it a line for each column
    y: Floats
    weights: Floats  # 0 for a row that the fit leaves out
    places: Ints  # each line's column in the output
    centre: Floats
    reach: Floats  # each line's largest absolute value
    zeros: Floats
    coef: Floats
    step: Floats
    gradient: Floats
    hessian: Floats  # the lower triangle
    factor: Floats  # L such that L L' is the Hessian
    inverse: Floats  # of L
    shared_coef: Floats  # the start: the covariates' own fit, the segments' pooled one, or 0
    shared_hessian: Floats  # of that fit, per unit of weight
    scaled: Floats  # a tile
    terms: Floats  # a tile's losses, slopes and curvatures
    cluster_scores: Floats  # the last column counts the cluster's rows; all 0 between fits


def new_workspace(n_rows: int, n_columns: int, n_clusters: int) -> Workspace:
    scaled, padded = new_tile(n_columns, TILE_ROWS, np.float64), n_columns + 3
    tiles = np.zeros((-(-n_rows // TILE_ROWS), *scaled.shape))
    y, weights = np.zeros((2, n_rows))
    centre, reach, zeros, coef, move, gradient, shared_coef = np.zeros((7, n_columns))
    hessian, factor, inverse, shared_hessian = np.zeros((4, padded, padded))
    return Workspace(
        tiles, y, weights, np.arange(n_columns), centre, reach, zeros, coef, move, gradient, hessian, factor, inverse,
        shared_coef, shared_hessian, scaled, np.zeros((3, TILE_ROWS)), np.zeros((n_clusters, n_columns + 1)),
    )  # fmt: skip


@kernel
def load_design(columns: Floats, y: Floats, sides: Sides, work: Workspace) -> None:
    """Load the columns that every fit shares."""
    _load_outcome(y, sides.weights, work)
    for line in range(len(columns)):
        _load_column(columns[line], line, sides.has_intercept, work)


@kernel
def fit_outcomes(outcomes: Floats, sides: Sides, work: Workspace, out: Output) -> None:
    """Fit each line of `outcomes` to the loaded design."""
    for fit in range(len(outcomes)):
        _load_outcome(outcomes[fit], sides.weights, work)
        _fit(len(work.y), out.coef.shape[1], 0, VARIES, sides, work, out, fit)


@kernel
def fit_predictors(predictors: Floats, width: int, sides: Sides, work: Workspace, out: Output) -> None:
    """Fit the loaded design with each `width` lines of `predictors`, starting from the design's own fit."""
    n_rows, n_columns = len(work.y), out.coef.shape[1]
    n_shared, weights = n_columns - width, work.weights
    for fit in range(len(out.coef)):
        for k in range(width):
            _leave_out_missing(predictors[fit * width + k], weights if k else sides.weights, weights)
        for k in range(width):
            _load_column(predictors[fit * width + k], n_shared + k, sides.has_intercept, work)
        pattern = _pattern(predictors[fit], work.y, weights) if width == 1 and sides.has_intercept else VARIES
        _fit(n_rows, n_columns, n_shared, pattern, sides, work, out, fit)


@kernel
def fit_segments(
    columns: Floats, y: Floats, starts: Ints, is_used: Bools, sides: Sides, work: Workspace, out: Output
) -> None:
    """Fit the rows from each of `starts` to the next, with the columns that `is_used` marks for them."""
    for fit in range(len(starts) - 1):
        a, b, n_columns = starts[fit], starts[fit + 1], 0
        weights, counts, offset, copies, cluster, has_intercept, sandwich = sides
        own = Sides(weights[a:b], counts[a:b], offset[a:b], copies[a:b], cluster[a:b], has_intercept, sandwich)
        _load_outcome(y[a:b], own.weights, work)
        for column in range(len(columns)):
            if is_used[fit, column]:
                _load_column(columns[column][a:b], n_columns, has_intercept, work)
                work.places[n_columns] = column
                n_columns += 1
        _fit(b - a, n_columns, 0, VARIES, own, work, out, fit)


@kernel
def firth_pass(sides: Sides, work: Workspace) -> float:
    """Return loss - log det H / 2 at `work.coef`, for the fit that is loaded, or NaN if H is singular.

    It writes the gradient, in which each row gains h (p - 1/2) for its leverage h, and H's factors. `work.hessian`
    becomes the matrix to step with, in which each row counts h more times: the penalty curves about that much.
    """
    n_rows, n_columns = len(work.y), len(work.coef)
    value = _evaluate(n_rows, n_columns, 0, sides.offset, work)
    if not _factorize(n_columns, work):
        return np.nan
    for a in range(n_columns):
        value += np.log(work.inverse[a, a])
    variances, slopes, curvatures, scaled = work.terms[0], work.terms[1], work.terms[2], work.scaled
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        y, weights = work.y[first:], work.weights[first:]
        _row_terms(first, size, n_columns, sides.offset, work)
        _whiten(tile, size, n_columns, work)
        _row_variances(size, n_columns, work)
        for i in range(size):
            share = variances[i] * curvatures[i] / weights[i] if weights[i] > 0 else 0.0  # h over the row's weight
            slopes[i] = share * (slopes[i] + weights[i] * (y[i] - 0.5))
            curvatures[i] *= share
        add_column_dots(tile[:n_columns], work.zeros, 0, size, slopes, work.gradient)
        for a in range(n_columns):
            for i in range(size):
                scaled[a, i] = curvatures[i] * tile[a, i]
        add_products(scaled, n_columns, tile, n_columns, size, True, work.hessian)
    return value


@step
def _leave_out_missing(values: Floats, weights: Floats, kept: Floats) -> None:
    for i in range(len(values)):
        weight = weights[i]
        kept[i] = 0.0 if np.isnan(values[i]) else weight


@step
def _load_outcome(y: Floats, weights: Floats, work: Workspace) -> None:
    _leave_out_missing(y, weights, work.weights)
    kept, copy = work.weights, work.y
    for i in range(len(y)):
        value = y[i]
        copy[i] = value if kept[i] > 0 else 0.0


@summing_step
def _mean(values: Floats, weights: Floats) -> float:
    total = weight = 0.0
    for i in range(len(values)):
        term = weights[i] * values[i]
        total += term if weights[i] > 0 else 0.0
        weight += weights[i]
    return total / weight


@step
def _load_column(values: Floats, line: int, has_intercept: bool, work: Workspace) -> None:
    weights = work.weights
    centre = _mean(values, weights) if has_intercept and line > 0 else 0.0
    largest = np.int64(0)
    for first in range(0, len(values), TILE_ROWS):
        centred = work.tiles[first // TILE_ROWS, line]
        for i in range(min(TILE_ROWS, len(values) - first)):
            value = values[index(first + i)] - centre
            centred[i] = value = value if weights[index(first + i)] > 0 else 0.0
            # Sizes sort as their bits do, and a maximum of integers vectorises.
            largest = np.maximum(largest, np.float64(abs(value)).view(np.int64))
    work.centre[line], work.reach[line] = centre, np.int64(largest).view(np.float64)


@summing_step
def _count(y: Floats, weights: Floats, counts: Floats) -> tuple[int, int, float, float, float]:
    """The rows used, those with an impossible outcome, the weights of events and of non-events, and the events."""
    n_used = n_bad = 0
    events = non_events = counted_events = 0.0
    for i in range(len(counts)):
        n_used += weights[i] > 0
        n_bad += (y[i] < 0) | (y[i] > 1)
        events += weights[i] * y[i]
        non_events += weights[i] * (1 - y[i])
        count = counts[i] * y[i]
        counted_events += count if weights[i] > 0 else 0.0
    return n_used, n_bad, events, non_events, counted_events


@step
def _pattern(values: Floats, y: Floats, weights: Floats) -> int:
    """A cell is empty if one class has a single value, and the other lies to one side of it.

    Newton's method would take many steps to fail on that. Most columns show within a few rows that they vary.
    """
    low_event = low_other = np.inf
    high_event = high_other = -np.inf
    for i in range(len(values)):
        if weights[i] > 0 and y[i] > 0:
            low_event, high_event = min(low_event, values[i]), max(high_event, values[i])
        if weights[i] > 0 and y[i] < 1:
            low_other, high_other = min(low_other, values[i]), max(high_other, values[i])
        if low_event < high_event and low_other < high_other:
            return VARIES
    if low_event == high_event == low_other == high_other and np.isfinite(low_event):
        return IS_CONSTANT
    return HAS_EMPTY_CELL if high_event <= low_other or high_other <= low_event else VARIES


@step
def _fit(
    n_rows: int,
    n_columns: int,
    n_shared: int,
    pattern: int,
    sides: Sides,
    work: Workspace,
    out: Output,
    fit: int,
) -> None:
    """Fit what is loaded. The first `n_shared` columns start with the Hessian of their own fit."""
    n_used, n_bad, events, non_events, out.events[fit] = _count(work.y, work.weights, sides.counts)
    out.n_rows[fit], out.weight[fit] = n_used, events + non_events
    for a in range(n_columns):
        work.coef[a] = work.shared_coef[work.places[a]]
    if n_bad:
        status = Status.BAD_OUTCOME
    elif not (events > 0 and non_events > 0):
        status = Status.ONE_CLASS
    elif n_used < n_columns:
        status = Status.TOO_FEW_ROWS
    elif pattern == HAS_EMPTY_CELL:
        status = Status.EMPTY_CELL
    elif pattern == IS_CONSTANT:
        is_certified = _newton(n_rows, n_shared, 0, sides, work) == Status.CERTIFIED
        status = Status.CONSTANT if is_certified else Status.SINGULAR
    else:
        for a in range(n_shared):
            for b in range(a + 1):
                work.hessian[a, b] = work.shared_hessian[a, b] * (events + non_events)
        if sides.has_intercept and n_shared == 0:
            work.coef[0] = np.log(events / non_events) - _mean(sides.offset, work.weights)
        status = _newton(n_rows, n_columns, n_shared, sides, work)
    out.status[fit] = status.value
    if status != Status.CERTIFIED:
        return
    for a in range(n_columns):
        place = work.places[a]
        out.coef[fit, place], out.centre[fit, place] = work.coef[a], work.centre[a]
        for b in range(a, n_columns):
            out.root[fit, place, b] = work.inverse[b, a]
    if sides.sandwich != NO_SANDWICH:
        out.n_units[fit] = _design_effects(n_rows, n_columns, sides, work, out.effects[fit])


@step
def _newton(n_rows: int, n_columns: int, n_reused: int, sides: Sides, work: Workspace) -> Status:
    """One more predictor hardly changes the covariates' part of the Hessian, which is most of the work.

    So the first `n_reused` lines of `work.hessian` are kept until the next step should be the last or progress is slow.
    """
    coef, move = work.coef, work.step
    last_loss = last_change = np.inf
    for _ in range(MAX_PASSES):
        loss = _evaluate(n_rows, n_columns, n_reused, sides.offset, work)
        if last_loss < np.inf and not loss <= last_loss * (1 + LOSS_ROUNDING):
            for a in range(n_columns):
                move[a] *= 0.5
                coef[a] -= move[a]
            n_reused = 0
            continue
        if not _factorize(n_columns, work):
            if n_reused == 0:
                return Status.SINGULAR
            n_reused = 0
            continue
        decrement, change = _solve(n_columns, work), 0.0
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
def _row_terms(first: int, size: int, n_columns: int, offset: Floats, work: Workspace) -> None:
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
def _evaluate(n_rows: int, n_columns: int, n_reused: int, offset: Floats, work: Workspace) -> float:
    """Return the loss. Write the gradient, and the Hessian after its first `n_reused` lines."""
    scaled, curvatures, new_lines, n_new = work.scaled, work.terms[2], work.hessian[n_reused:], n_columns - n_reused
    _clear(new_lines)
    for a in range(n_columns):
        work.gradient[a] = 0.0
    loss = 0.0
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        _row_terms(first, size, n_columns, offset, work)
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
def _clear(matrix: Floats) -> None:
    for a in range(matrix.shape[0]):
        for b in range(matrix.shape[1]):
            matrix[a, b] = 0.0


@step
def _factorize(n_columns: int, work: Workspace) -> bool:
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
def _solve(n_columns: int, work: Workspace) -> float:
    """Write the Newton step, and return its squared length in standard errors."""
    inverse, move, decrement = work.inverse, work.step, 0.0
    for a in range(n_columns):
        whitened = move[a] = 0.0
        for b in range(a + 1):
            whitened += inverse[a, b] * work.gradient[b]
        for b in range(a + 1):
            move[b] -= whitened * inverse[a, b]
        decrement += whitened * whitened
    return decrement


@step
def _design_effects(n_rows: int, n_columns: int, sides: Sides, work: Workspace, effects: Floats) -> float:
    """Write the sum of the units' squared scores, where the Hessian is the identity. Returns the number of units.

    A row of frequency k is k rows, each with its own score, in one cluster.
    """
    scores, slopes, total, n_units = work.scaled, work.terms[1], work.hessian, 0.0
    _clear(total)
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        weights, copies = work.weights[first:], sides.copies[first:]
        _row_terms(first, size, n_columns, sides.offset, work)
        _whiten(tile, size, n_columns, work)
        if sides.sandwich == BY_CLUSTER:
            _add_to_clusters(size, n_columns, weights, sides.cluster[first:], work)
            continue
        if sides.sandwich == BY_LEVERAGE:
            _divide_by_leverage(size, n_columns, copies, work)
        for i in range(size):
            slopes[i] = slopes[i] / np.sqrt(copies[i]) if weights[i] > 0 else 0.0
            n_units += copies[i] if weights[i] > 0 else 0.0
        for a in range(n_columns):
            for i in range(size):
                scores[a, i] *= slopes[i]
        add_products(scores, n_columns, scores, n_columns, size, True, total)
    if sides.sandwich == BY_CLUSTER:
        n_units = _square_clusters(n_columns, sides.cluster, work, total)
    for a in range(n_columns):
        for b in range(a + 1):
            effects[a, b] = effects[b, a] = total[a, b]
    return n_units


@step
def _whiten(tile: Floats, size: int, n_columns: int, work: Workspace) -> None:
    """Write a tile's rows to `work.scaled`, in coordinates where the Hessian is the identity."""
    _clear(work.scaled[:n_columns])
    for a in range(n_columns):
        add_scaled_columns(tile[: a + 1], work.zeros, 0, size, work.inverse[a], work.scaled[a])


@step
def _row_variances(size: int, n_columns: int, work: Workspace) -> None:
    """Write x' H^-1 x for each whitened row, in place of its loss."""
    variances, rows = work.terms[0], work.scaled
    _clear(work.terms[:1])
    for a in range(n_columns):
        for i in range(size):
            variances[i] += rows[a, i] ** 2


@step
def _divide_by_leverage(size: int, n_columns: int, copies: Floats, work: Workspace) -> None:
    """Divide each whitened row's slope by 1 less its leverage."""
    variances, slopes, curvatures = work.terms[0], work.terms[1], work.terms[2]
    _row_variances(size, n_columns, work)
    for i in range(size):
        leverage = variances[i] * curvatures[i] / max(copies[i], 1.0)
        slopes[i] /= 1 - leverage if leverage < MAX_LEVERAGE else np.nan


@step
def _add_to_clusters(size: int, n_columns: int, weights: Floats, cluster: Ints, work: Workspace) -> None:
    slopes, rows, sums = work.terms[1], work.scaled, work.cluster_scores
    for i in range(size):
        if weights[i] > 0:
            code = index(cluster[i])
            sums[code, -1] += 1
            for a in range(n_columns):
                sums[code, a] += slopes[i] * rows[a, i]


@step
def _square_clusters(n_columns: int, cluster: Ints, work: Workspace, total: Floats) -> float:
    """Add up, count and clear the clusters' scores. They are found by their rows, since a segment may have few."""
    sums, n_clusters = work.cluster_scores, 0.0
    for code in cluster:
        if sums[code, -1] > 0:
            for a in range(n_columns):
                for b in range(a + 1):
                    total[a, b] += sums[code, a] * sums[code, b]
            _clear(sums[code : code + 1])
            n_clusters += 1
    return n_clusters
