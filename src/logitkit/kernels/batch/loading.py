"""Copying a fit's outcome and centred columns into the workspace. A row with a missing value gets a weight of 0."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.batch.workspace import TILE_ROWS, Sides, Workspace
from logitkit.kernels.compile import kernel, step, summing_step
from logitkit.kernels.products import index


@kernel
def load_design(columns: Floats, y: Floats, sides: Sides, work: Workspace) -> None:
    """Load the columns that every fit shares."""
    load_outcome(y, sides.weights, work)
    for line in range(len(columns)):
        load_column(columns[line], line, sides.has_intercept, work)


@step
def leave_out_missing(values: Floats, weights: Floats, kept: Floats) -> None:
    for i in range(len(values)):
        weight = weights[i]
        kept[i] = 0.0 if np.isnan(values[i]) else weight


@step
def load_outcome(y: Floats, weights: Floats, work: Workspace) -> None:
    leave_out_missing(y, weights, work.weights)
    kept, copy = work.weights, work.y
    for i in range(len(y)):
        value = y[i]
        copy[i] = value if kept[i] > 0 else 0.0


@summing_step
def weighted_mean(values: Floats, weights: Floats) -> float:
    total = weight = 0.0
    for i in range(len(values)):
        term = weights[i] * values[i]
        total += term if weights[i] > 0 else 0.0
        weight += weights[i]
    return total / weight


@step
def load_column(values: Floats, line: int, has_intercept: bool, work: Workspace) -> None:
    weights = work.weights
    centre = weighted_mean(values, weights) if has_intercept and line > 0 else 0.0
    largest = np.int64(0)
    for first in range(0, len(values), TILE_ROWS):
        centred = work.tiles[first // TILE_ROWS, line]
        for i in range(min(TILE_ROWS, len(values) - first)):
            value = values[index(first + i)] - centre
            centred[i] = value = value if weights[index(first + i)] > 0 else 0.0
            # Sizes sort as their bits do, and a maximum of integers vectorises.
            largest = np.maximum(largest, np.float64(abs(value)).view(np.int64))
    work.centre[line], work.reach[line] = centre, np.int64(largest).view(np.float64)
