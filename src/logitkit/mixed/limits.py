"""Profile-likelihood limits for the standard deviations of random effects.

A limit is where the loss, minimised over all other parameters, has risen by half the chi-squared quantile with one
degree of freedom. Unlike Wald's limits, these hold their meaning at and near zero. The term's standardised columns are
rotated until the standard deviation is a multiple of one entry of `theta`, which is then held.

Venzon and Moolgavkar (1988), "A method for computing profile-likelihood-based confidence intervals".
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families import Family
from logitkit.links import LINKS
from logitkit.mixed.estimate import MixedFit
from logitkit.mixed.fit import marginal_likelihood
from logitkit.mixed.hessians import rough_root
from logitkit.mixed.likelihood import MarginalLikelihood
from logitkit.mixed.minimize import MAX_THETA, Search, descend
from logitkit.mixed.terms import RandomTerm

PROFILE_TOLERANCE = 1e-3  # standard errors
MIN_START = 0.05  # for a pivot of Lambda, because a search that starts at zero stays there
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
    terms, transforms, column = list(likelihood.terms), list(likelihood.transforms), effect
    unit = float(np.linalg.norm(transforms[k][effect]))
    if terms[k].correlated and len(transforms[k]) > 1:
        rotation = np.linalg.qr(transforms[k][effect][:, None], mode="complete").Q
        terms[k], transforms[k] = terms[k]._replace(columns=rotation.T @ terms[k].columns), transforms[k] @ rotation
        in_callers_order = [terms[place] for place in np.argsort(likelihood.order)]
        likelihood = MarginalLikelihood(likelihood.data, in_callers_order, likelihood.nesting, likelihood.n_jobs)
        column = 0
    inverse = block_diag(*map(np.linalg.inv, transforms))
    covariance = inverse @ block_diag(*(fit.terms[place].covariance for place in likelihood.order)) @ inverse.T
    theta = likelihood.factor.entries(np.linalg.cholesky(covariance + MIN_START**2 * np.eye(len(covariance))))
    point = likelihood.at(np.concatenate([fit.coef, theta]), fit.quadrature)
    held = likelihood.n_coef + likelihood.factor.diagonal[likelihood.factor.spans[k].start + column]
    start, estimate = Search(point, rough_root(likelihood, point)), fit.terms[likelihood.order[k]].sds[effect] / unit

    @cache
    def excess(value: float) -> float:
        rise = 0.0 if value == estimate else _profile_loss(likelihood, start, held, value) + fit.log_likelihood
        return float(np.sqrt(2 * max(rise, 0.0))) - quantile

    width = min(quantile * float(np.linalg.norm(start.root[held])), max(estimate, 1.0))
    limits = []
    for sign, end in ((-1, 0.0), (1, MAX_THETA)):
        inner, outer = estimate, float(np.clip(estimate + sign * width, 0.0, MAX_THETA))
        while excess(outer) < 0 and outer != end:
            inner, outer = outer, float(np.clip(2 * outer - estimate, 0.0, MAX_THETA))
        if excess(outer) < 0:
            limits.append(np.inf if end else 0.0)
        else:
            limits.append(brentq(excess, inner, outer, xtol=PROFILE_TOLERANCE * width / 10))
    return unit * np.array(limits)


def _profile_loss(likelihood: MarginalLikelihood, start: Search, held: int, value: float) -> float:
    """The least loss with one parameter held: the search keeps to the directions that leave it alone."""
    params = start.point.params.copy()
    params[held] = value
    search = Search(likelihood.at(params, start.point.n_points, start.point), start.root)
    for _ in range(MAX_RESTARTS):
        along = search.root[held]
        root, loss = search.root - np.outer(search.root @ along, along) / (along @ along), search.point.loss
        point = descend(likelihood, Search(search.point, root), PROFILE_TOLERANCE).point
        if loss - point.loss < PROFILE_TOLERANCE**2:
            break
        search = Search(point, rough_root(likelihood, point))
    return point.loss
