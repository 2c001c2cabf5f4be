"""Firth's estimate for the fit that is loaded, and the profile limits and test of a combination c of its coefficients.

Each pass over the rows moves the combination and the optimum of the rest together (Venzon and Moolgavkar 1988, Applied
Statistics 37, 87-94). With gradient g and a matrix M for the Hessian, the optimum moves along the tangent
t = M^-1 c / (c' M^-1 c) for each unit of the combination, and the profile's slope is t' g.

There is no line search: a search that does not settle is left to the engine.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.batch.newton import evaluate, factorize, solve, write_row_terms
from logitkit.kernels.batch.sandwich import whiten, write_row_variances
from logitkit.kernels.batch.workspace import TILE_ROWS, Sides, Workspace
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.products import add_column_dots
from logitkit.kernels.tiles import add_products

CRITICAL = 1.959963984540054  # of 95% limits
MAX_PASSES = 60  # of one search; about five are usual
MAX_MOVE = 3.0  # in eta, by each part of one step
ESTIMATE_STEP = 1e-7  # in standard errors: a step this short ends the search for the estimate
PROFILE_STEP = 1e-4  # and this one a search along the profile, whose error is then about the step's square
TO_ESTIMATE, TO_LIMIT, HELD = range(3)  # where a search moves the combination


@kernel
def estimate_and_profile(combination: Floats, sides: Sides, work: Workspace, figures: Floats) -> bool:
    """From a start in `work.coef`, which ends as the estimate. Returns whether every search settled.

    `figures` receives the combination's estimate, standard error, 95% limits and likelihood-ratio statistic.
    """
    coef, tangent, estimate, centre = work.coef, work.tangent, work.estimate, 0.0
    lowest, error = _search(np.intp(TO_ESTIMATE), 0.0, combination, sides, work)
    for a in range(len(coef)):
        estimate[a], work.first_tangent[a] = coef[a], tangent[a]
        centre += combination[a] * coef[a]
    figures[0], figures[1], is_settled = centre, error, np.isfinite(lowest)
    for k in range(3 if is_settled else 0):
        shift = (-CRITICAL * error, CRITICAL * error, -centre)[k]
        for a in range(len(coef)):
            coef[a] = estimate[a] + shift * work.first_tangent[a]
        value, _ = _search(np.intp(TO_LIMIT if k < 2 else HELD), lowest, combination, sides, work)
        position = 0.0
        for a in range(len(coef)):
            position += combination[a] * coef[a]
        figures[2 + k] = position if k < 2 else 2 * (value - lowest)
        is_settled &= value >= lowest - PROFILE_STEP**2 and (k == 2 or (position - centre) * shift > 0)
    for a in range(len(coef)):
        coef[a] = estimate[a]
    return is_settled


@step
def _search(goal: int, lowest: float, combination: Floats, sides: Sides, work: Workspace) -> tuple[float, float]:
    """Returns the profile's value and the combination's standard error where the search ends, or NaN."""
    coef, correction, tangent, n_columns = work.coef, work.step, work.tangent, len(work.coef)
    for _ in range(MAX_PASSES):
        value = _penalized_loss(sides, work)
        error = np.sqrt(solve(n_columns, combination, work, tangent))
        if not (np.isfinite(value) and factorize(n_columns, work)):
            break
        gain, variance = solve(n_columns, work.gradient, work, correction), solve(n_columns, combination, work, tangent)
        slope = tangent_reach = correction_reach = 0.0
        for a in range(n_columns):
            tangent[a] /= -variance
            slope += tangent[a] * work.gradient[a]
        for a in range(n_columns):
            correction[a] += tangent[a] * slope * variance  # so that it leaves the combination alone
            tangent_reach += abs(tangent[a]) * work.reach[a]
            correction_reach += abs(correction[a]) * work.reach[a]
        gain = max(gain - slope * slope * variance, 0.0)  # twice what the correction takes off the loss
        value -= gain / 2

        move = -slope * variance if goal == TO_ESTIMATE else 0.0
        if goal == TO_LIMIT:  # Newton's step for sqrt(2 rise), which is nearly linear in the combination
            root = np.sqrt(2 * (value - lowest))
            move = (CRITICAL - root) * root / slope
        if not np.isfinite(move):
            break
        capped = min(max(move, -MAX_MOVE / tangent_reach), MAX_MOVE / tangent_reach)
        for a in range(n_columns):
            coef[a] += min(MAX_MOVE / correction_reach, 1.0) * correction[a] + capped * tangent[a]
        if max(move * move / variance, gain) < (ESTIMATE_STEP if goal == TO_ESTIMATE else PROFILE_STEP) ** 2:
            return value, error
    return np.nan, np.nan


@step
def _penalized_loss(sides: Sides, work: Workspace) -> float:
    """Return loss - log det H / 2 at `work.coef`, or NaN if H is singular.

    It writes the gradient, in which each row gains h (p - 1/2) for its leverage h, and H's factors. `work.hessian`
    becomes the matrix to step with, in which each row counts h more times: the penalty curves about that much.
    """
    n_rows, n_columns = len(work.y), len(work.coef)
    value = evaluate(n_rows, n_columns, 0, sides.offset, work)
    if not factorize(n_columns, work):
        return np.nan
    for a in range(n_columns):
        value += np.log(work.inverse[a, a])
    variances, slopes, curvatures, scaled = work.terms[0], work.terms[1], work.terms[2], work.scaled
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        y, weights = work.y[first:], work.weights[first:]
        write_row_terms(first, size, n_columns, sides.offset, work)
        whiten(tile, size, n_columns, work)
        write_row_variances(size, n_columns, work)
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
