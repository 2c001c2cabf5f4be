"""The loops over outcomes, predictors and segments. Each fit is loaded, checked, fitted and written out."""

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.kernels.batch.loading import leave_out_missing, load_column, load_outcome, weighted_mean
from logitkit.kernels.batch.newton import newton
from logitkit.kernels.batch.sandwich import design_effects
from logitkit.kernels.batch.workspace import (
    NO_SANDWICH,
    Output,
    Sides,
    Status,
    Workspace,
)
from logitkit.kernels.compile import kernel, step, summing_step

VARIES, HAS_EMPTY_CELL, IS_CONSTANT = range(3)  # what a screened column shows on its own


@kernel
def fit_outcomes(outcomes: Floats, sides: Sides, work: Workspace, out: Output) -> None:
    """Fit each line of `outcomes` to the loaded design."""
    for fit in range(len(outcomes)):
        load_outcome(outcomes[fit], sides.weights, work)
        _fit(len(work.y), out.coef.shape[1], 0, VARIES, sides, work, out, fit)


@kernel
def fit_predictors(predictors: Floats, width: int, sides: Sides, work: Workspace, out: Output) -> None:
    """Fit the loaded design with each `width` lines of `predictors`, starting from the design's own fit."""
    n_rows, n_columns = len(work.y), out.coef.shape[1]
    n_shared, weights = n_columns - width, work.weights
    for fit in range(len(out.coef)):
        for k in range(width):
            leave_out_missing(predictors[fit * width + k], weights if k else sides.weights, weights)
        for k in range(width):
            load_column(predictors[fit * width + k], n_shared + k, sides.has_intercept, work)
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
        load_outcome(y[a:b], own.weights, work)
        for column in range(len(columns)):
            if is_used[fit, column]:
                load_column(columns[column][a:b], n_columns, has_intercept, work)
                work.places[n_columns] = column
                n_columns += 1
        _fit(b - a, n_columns, 0, VARIES, own, work, out, fit)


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
        is_certified = newton(n_rows, n_shared, 0, sides, work) == Status.CERTIFIED
        status = Status.CONSTANT if is_certified else Status.SINGULAR
    else:
        for a in range(n_shared):
            for b in range(a + 1):
                work.hessian[a, b] = work.shared_hessian[a, b] * (events + non_events)
        if sides.has_intercept and n_shared == 0:
            work.coef[0] = np.log(events / non_events) - weighted_mean(sides.offset, work.weights)
        status = newton(n_rows, n_columns, n_shared, sides, work)
    out.status[fit] = status.value
    if status != Status.CERTIFIED:
        return
    for a in range(n_columns):
        place = work.places[a]
        out.coef[fit, place], out.centre[fit, place] = work.coef[a], work.centre[a]
        for b in range(a, n_columns):
            out.root[fit, place, b] = work.inverse[b, a]
    if sides.sandwich != NO_SANDWICH:
        out.n_units[fit] = design_effects(n_rows, n_columns, sides, work, out.effects[fit])
