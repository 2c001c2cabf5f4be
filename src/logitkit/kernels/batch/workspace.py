"""What the loop is given, the space that it works in, and what it gives back."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import step
from logitkit.kernels.tiles import new_tile

TILE_ROWS = 256  # a dozen columns of them fit the fastest cache; 512 was a tenth slower on 10,000 x 12
NO_SANDWICH, BY_ROW, BY_LEVERAGE, BY_CLUSTER = range(4)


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
    FIRTH = 9  # Firth's estimate was found instead: see `firth`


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
    tangent: Floats  # how the optimum moves with a combination of the coefficients that is held
    estimate: Floats  # from which a profile sets out
    first_tangent: Floats  # the one at that estimate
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
    centre, reach, zeros, coef, move, tangent, estimate, first_tangent, gradient, shared_coef = np.zeros(
        (10, n_columns)
    )
    hessian, factor, inverse, shared_hessian = np.zeros((4, padded, padded))
    return Workspace(
        tiles, y, weights, np.arange(n_columns), centre, reach, zeros, coef, move, tangent, estimate, first_tangent,
        gradient, hessian, factor, inverse, shared_coef, shared_hessian, scaled, np.zeros((3, TILE_ROWS)),
        np.zeros((n_clusters, n_columns + 1)),
    )  # fmt: skip


@step
def clear(matrix: Floats) -> None:
    for a in range(matrix.shape[0]):
        for b in range(matrix.shape[1]):
            matrix[a, b] = 0.0
