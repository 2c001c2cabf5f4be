"""From the optimum in `theta` to variances, correlations and group effects in the caller's units."""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Floats
from logitkit.mixed.estimate import MixedFit, TermEstimate
from logitkit.mixed.likelihood import MarginalLikelihood
from logitkit.mixed.minimize import Search

# On the link's scale. In symmetric data one correlated effect alone can have no variance, which no pivot shows.
NEGLIGIBLE_SD = 1e-6


def describe(likelihood: MarginalLikelihood, search: Search, quadrature_error: float | None) -> MixedFit:
    point, root, n_coef = search.point, search.root, likelihood.n_coef
    coef, factor = likelihood.split(point.params)
    factor_moves = np.zeros((root.shape[1], *factor.shape))  # Lambda's change along each column of the root
    factor_moves[:, likelihood.factor.rows, likelihood.factor.columns] = root[n_coef:].T
    inverses = [mode.precision.inverse() for mode in point.modes]

    params, roots, terms = [coef], [root[:n_coef]], []
    for k in np.argsort(likelihood.order):
        span, transform, size = likelihood.factor.spans[k], likelihood.transforms[k], len(likelihood.transforms[k])
        scale = transform @ factor[span, span]  # b = scale u
        scale[np.linalg.norm(scale, axis=1) < NEGLIGIBLE_SD * np.linalg.norm(transform, axis=1)] = 0.0
        covariance, moves = scale @ scale.T, transform @ factor_moves[:, span, span] @ scale.T
        moves = moves + moves.transpose(0, 2, 1)
        rows, columns = np.nonzero(np.tri(size) if likelihood.terms[k].correlated else np.eye(size))
        params.append(covariance[rows, columns])
        roots.append(moves[:, rows, columns].T)
        rank = int(np.count_nonzero(scale.any(axis=0)))
        effects = _group_effects(likelihood, search, inverses, k, scale)
        terms.append(TermEstimate(covariance, rank, *_sds_and_correlations(covariance, rank, moves), *effects))
    return MixedFit(
        params=np.concatenate(params),
        root=np.concatenate(roots),
        n_coef=n_coef,
        terms=tuple(terms),
        log_likelihood=-point.value,
        quadrature=point.n_points,
        quadrature_error=quadrature_error,
        converged=search.converged,
    )


def _sds_and_correlations(covariance: Floats, rank: int, moves: Floats) -> tuple[Floats, Floats, Floats]:
    """The errors of the standard deviations, the correlations, and their errors, by the delta method."""
    sds = np.sqrt(covariance.diagonal())
    sds[sds == 0] = np.nan
    products = sds[:, None] * sds
    correlations, log_sd_moves = covariance / products, moves.diagonal(axis1=1, axis2=2) / (2 * sds**2)
    correlation_moves = moves / products - correlations * (log_sd_moves[:, :, None] + log_sd_moves[:, None])
    is_perfect = np.eye(len(sds), dtype=bool) | (rank == 1)
    errors = np.where(is_perfect, np.nan, np.sqrt(np.square(correlation_moves).sum(axis=0)))
    sd_errors = sds * np.sqrt(np.square(log_sd_moves).sum(axis=0))
    return sd_errors, np.where(is_perfect, np.sign(correlations), correlations), errors


def _group_effects(
    likelihood: MarginalLikelihood, search: Search, inverses: Sequence[Floats], k: int, scale: Floats
) -> tuple[Floats, Floats]:
    """The conditional modes of term `k` and their covariances, from its diagonal blocks of inverse(H)."""
    span, n_groups, size = likelihood.factor.spans[k], likelihood.terms[k].n_groups, len(scale)
    modes, covariances = np.zeros((n_groups, size)), np.empty((n_groups, size * size))
    covariances[:] = (scale @ scale.T).ravel()
    on_both_sides = (scale[:, None, :, None] * scale[:, None]).reshape(size * size, -1)  # the Kronecker product
    for block, mode, inverse in zip(likelihood.blocks, search.point.modes, inverses, strict=True):
        groups, first_rows = block.groups[k], block.first_rows[k]
        modes[groups] = (scale @ mode.u[block.pattern.effects[span, first_rows]]).T
        entries = inverse[block.pattern.square_places(span, first_rows)]
        covariances[groups] = (on_both_sides @ entries.reshape(size * size, -1)).T
    return modes, covariances.reshape(n_groups, size, size)
