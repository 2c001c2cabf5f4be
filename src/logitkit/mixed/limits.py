"""Profile-likelihood limits for the standard deviations of random effects.

A limit is where the loss, minimised over all other parameters, has risen by half the chi-squared quantile with one
degree of freedom. Unlike Wald's limits, these hold their meaning at and near zero. The term's standardised columns are
rotated until the standard deviation is a multiple of one entry of `theta`, which is then held.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families import Family
from logitkit.links import LINKS
from logitkit.mixed.estimate import MixedFit
from logitkit.mixed.fit import marginal_likelihood
from logitkit.mixed.hessians import rough_root
from logitkit.mixed.likelihood import MarginalLikelihood, Point
from logitkit.mixed.minimize import MAX_THETA, Search, descend
from logitkit.mixed.terms import RandomTerm
from logitkit.solvers.profile_limit import ProfilePoint, profile_limit

PROFILE_TOLERANCE = 1e-2  # standard errors. A restricted fit's loss is then within 5e-5 of its least
MIN_PIVOT = 0.05  # of Lambda, at the start of a search, because one that starts at zero stays there
RIDGE = 1e-4  # lets a singular covariance be factored, after the rounding that a raw column such as a year brings
MAX_TRUSTED_FALL = 0.5  # in the loss. After a search that gains more, its Hessian is too old to say that it has ended
MAX_MIRROR_RISE = 20.0  # in the loss: the data then leave no doubt of a correlation's sign
MAX_RESTARTS = 5


def sd_limits(
    chunk: Chunk,
    family: Family,
    terms: Sequence[RandomTerm],
    fit: MixedFit,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> list[Floats]:
    """For each term, a lower and an upper limit for each effect. The upper one can be infinite."""
    quantile = float(LINKS["probit"].quantile((1 + level) / 2))
    with threads.one_blas_thread(), np.errstate(all="ignore"):
        likelihood = marginal_likelihood(chunk, family, terms, n_jobs)
        return [
            np.array([_limits(likelihood, fit, k, effect, quantile) for effect in range(len(likelihood.transforms[k]))])
            for k in np.argsort(likelihood.order)
        ]


def _limits(likelihood: MarginalLikelihood, fit: MixedFit, k: int, effect: int, quantile: float) -> Floats:
    """For one effect of the likelihood's term `k`."""
    unit = float(np.linalg.norm(likelihood.transforms[k][effect]))
    likelihood, point, held = _with_sd_as_parameter(likelihood, fit, k, effect)
    root, estimate = rough_root(likelihood, point), fit.terms[likelihood.order[k]].sds[effect] / unit
    error = min(float(np.linalg.norm(root[held])), max(estimate, 1.0) / quantile)
    tangent, free_root = _directions_holding(root, held)

    def move(sign: int, start: Search, distance: float) -> ProfilePoint | None:
        value, last = estimate + sign * error * distance, start.point.params
        for guess in last + (value - last[held]) * tangent, last:  # the first can put ordinal cuts out of order
            params = _with_pivots_off_zero(likelihood, guess)
            params[held] = value
            if (first := likelihood.at(params, fit.quadrature, start.point)).value < np.inf:
                break
        else:
            return None
        reached = _restricted_fit(likelihood, Search(first, start.root), held)
        left = reached.point.gradient @ reached.root
        rise = reached.point.value - left @ left / 2 + fit.log_likelihood
        return ProfilePoint(distance, float(rise), sign * error * float(reached.point.gradient @ tangent), reached)

    def limit(sign: int) -> float:
        end, towards = (MAX_THETA - estimate if sign > 0 else estimate) / error, partial(move, sign)
        if not end:
            return 0.0
        distance, near = profile_limit(towards, Search(point, free_root), quantile, quantile, end)
        if distance < end and (mirrored := _mirrored(likelihood, near, held)):
            other = towards(mirrored, distance)
            if other is not None and other.rise < quantile**2 / 2 - PROFILE_TOLERANCE:
                distance = profile_limit(towards, other.fit, quantile, distance, end)[0]
        return (np.inf if sign > 0 else 0.0) if distance == end else estimate + sign * error * distance

    return unit * np.array(threads.each(limit, (-1, 1), likelihood.n_parallel_points()))


def _with_sd_as_parameter(
    likelihood: MarginalLikelihood, fit: MixedFit, k: int, effect: int
) -> tuple[MarginalLikelihood, Point, int]:
    """The likelihood in rotated columns, the fit as a point of it, and the place of the standard deviation."""
    terms, transforms, column = list(likelihood.terms), list(likelihood.transforms), effect
    if terms[k].correlated and len(transforms[k]) > 1:
        rotation = np.linalg.qr(transforms[k][effect][:, None], mode="complete").Q
        terms[k], transforms[k] = terms[k]._replace(columns=rotation.T @ terms[k].columns), transforms[k] @ rotation
        in_callers_order = [terms[place] for place in np.argsort(likelihood.order)]
        likelihood = MarginalLikelihood(likelihood.data, in_callers_order, likelihood.nesting, likelihood.n_jobs)
        column = 0
    inverse = block_diag(*map(np.linalg.inv, transforms))
    covariance = inverse @ block_diag(*(fit.terms[place].covariance for place in likelihood.order)) @ inverse.T
    theta = likelihood.factor.entries(np.linalg.cholesky(covariance + RIDGE * np.eye(len(covariance))))
    point = likelihood.at(_with_pivots_off_zero(likelihood, np.concatenate([fit.coef, theta])), 1)
    return likelihood, point, int(likelihood.pivots[likelihood.factor.spans[k].start + column])


def _with_pivots_off_zero(likelihood: MarginalLikelihood, params: Floats) -> Floats:
    pivots, params = likelihood.pivots, params.copy()
    params[pivots] = np.copysign(np.maximum(np.abs(params[pivots]), MIN_PIVOT), params[pivots])
    return params


def _mirrored(likelihood: MarginalLikelihood, search: Search, held: int) -> Search | None:
    """With the held effect's correlations reversed, unless that fits far worse. Each sign has its own branch."""
    factor, n_coef, point = likelihood.factor, likelihood.n_coef, search.point
    column, signs = factor.columns[held - n_coef], np.ones(len(point.params))
    signs[n_coef:][(factor.columns == column) & (factor.rows > column)] = -1.0
    if signs.min() > 0:
        return None
    mirrored = likelihood.at(signs * point.params, point.n_points, point)
    return Search(mirrored, signs[:, None] * search.root) if mirrored.value < point.value + MAX_MIRROR_RISE else None


def _directions_holding(root: Floats, held: int) -> tuple[Floats, Floats]:
    """How the optimum moves for each unit of one parameter, and a root whose directions leave that one alone."""
    tangent = root @ root[held] / (root[held] @ root[held])
    return tangent, root - np.outer(tangent, root[held])


def _restricted_fit(likelihood: MarginalLikelihood, search: Search, held: int) -> Search:
    for _ in range(MAX_RESTARTS):
        reached = descend(likelihood, search, PROFILE_TOLERANCE)
        is_level = np.linalg.norm(reached.point.gradient @ reached.root) < PROFILE_TOLERANCE
        if is_level and search.point.value - reached.point.value < MAX_TRUSTED_FALL:
            break
        search = Search(reached.point, _directions_holding(rough_root(likelihood, reached.point), held)[1])
    return reached
