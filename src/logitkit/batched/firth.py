"""Firth's method by the compiled loop, where the engine would take up to a hundred times as long."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.batched.outputs import LoopFits
from logitkit.chunk import Chunk
from logitkit.kernels.batch.firth import estimate_and_profile
from logitkit.kernels.batch.loading import load_design
from logitkit.kernels.batch.workspace import NO_SANDWICH, Sides, Status, Workspace, new_workspace

MIN_EVENTS_PER_PARAM = 3  # of the rarer class
SAME_PEAK = 1e-4  # standard errors between the engine's estimate and the loop's


def write_firth_fit(fits: LoopFits, k: int, values: Floats, sides: Sides, work: Workspace) -> None:
    """Replace fit `k` by Firth's, or leave it to the engine. `work` holds that fit, whose last column is `values`."""
    can_search = fits.status[k] == Status.CERTIFIED or _has_one_peak(values, work)
    found = _firth_figures(np.eye(len(work.coef))[-1], sides, work) if can_search else None
    if found is None:
        fits.status[k] = Status.UNSETTLED
    else:
        fits.status[k], fits.coef[k], fits.se[k], fits.profile[k] = Status.FIRTH, found[0], found[1], found[2:]


def _has_one_peak(values: Floats, work: Workspace) -> bool:
    """Whether a fit with an empty cell is safe from one start. Where there may be more peaks, the engine tries two.

    They come from columns whose values are far apart, unlike a genotype's, or from too few events for the covariates.
    """
    levels = np.unique(values[work.weights > 0])
    if not np.isfinite(levels).all():
        return False
    events = work.weights @ work.y
    rarer = min(events, work.weights.sum() - events)
    return bool(np.ptp(levels) <= 2 * np.diff(levels).min() and rarer >= MIN_EVENTS_PER_PARAM * len(work.coef))


def is_convex_in_covariates(lines: Floats, sides: Sides, hessian_per_weight: Floats) -> bool:
    """Whether no row's eta has a variance of 2 in the covariates' own fit, whose Hessian is of the centred columns.

    The penalty takes from a row's curvature at most half that variance, as a share. With more, as in a level of two
    rows, the loop could end on a saddle.
    """
    total, centre = sides.weights.sum(), np.zeros(len(lines))
    if sides.has_intercept:
        centre[1:] = lines[1:] @ sides.weights / total
    whitened = np.linalg.inv(np.linalg.cholesky(total * hessian_per_weight)) @ (lines - centre[:, None])
    return bool(np.einsum("ji,ji->i", whitened, whitened).max() < 2)


def _firth_figures(combination: Floats, sides: Sides, work: Workspace) -> Floats | None:
    """A combination's estimate, error, 95% limits and likelihood-ratio statistic, in the fit that is loaded."""
    figures = np.empty(5)
    return figures if estimate_and_profile(np.array(combination), sides, work, figures) else None


def firth_profiles(chunk: Chunk, estimate: Floats, combinations: Floats) -> list[Floats] | None:
    """Each one's 95% limits and likelihood-ratio statistic, given the engine's estimate. None if any is not found."""
    lines, y = np.array(chunk.matrix.to_dense().T, order="C"), np.array(chunk.y, np.float64)
    weights = np.array(chunk.weights_or_ones())
    offset = np.zeros(len(y)) if chunk.offset is None else np.array(chunk.offset, np.float64)
    sides = Sides(weights, weights, offset, weights, np.zeros(0, np.intp), False, NO_SANDWICH)
    work, profiles = new_workspace(len(y), len(lines), 0), []
    load_design(lines, y, sides, work)
    work.coef[:] = estimate
    for combination in combinations:
        found = _firth_figures(combination, sides, work)
        if found is None or abs(found[0] - combination @ estimate) > SAME_PEAK * found[1]:
            return None
        profiles.append(found[2:])
    return profiles
