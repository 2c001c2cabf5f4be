"""A fitted mixed model, as plain data in the caller's units."""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Bools, Floats


@dataclass(frozen=True)
class TermEstimate:
    """One random term. An error is NaN where its estimate is on the boundary, or has no meaning."""

    covariance: Floats  # of a group's effects
    rank: int  # of `covariance`; under its size, the estimate is on the boundary
    sd_errors: Floats
    correlations: Floats  # exactly 1 or -1 if `rank` is 1, and NaN beside a variance of zero
    correlation_errors: Floats
    modes: Floats  # a row of effects for each group; zero for a group with no rows
    mode_covariances: Floats  # a matrix for each group, given the data and the estimated parameters

    @property
    def sds(self) -> Floats:
        return np.sqrt(np.diag(self.covariance))

    @property
    def mode_errors(self) -> Floats:
        return np.sqrt(np.diagonal(self.mode_covariances, axis1=1, axis2=2))

    @property
    def has_zero_variance(self) -> Bools:
        return np.diag(self.covariance) == 0


@dataclass(frozen=True)
class MixedFit:
    """`params` has the family's parameters, and then for each term the variances and covariances that it estimates:
    the lower triangle by rows, or the diagonal if its effects are uncorrelated.
    """

    params: Floats
    root: Floats  # of the covariance of `params`, from the observed information with the boundary's constraints held
    n_coef: int
    terms: tuple[TermEstimate, ...]
    log_likelihood: float  # like a family's loss, it leaves out the binomial coefficients
    quadrature: int  # points for each effect; 1 is Laplace's method
    quadrature_error: float | None  # in standard errors; see `fit.fit_mixed`
    converged: bool

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    @property
    def coef(self) -> Floats:
        return self.params[: self.n_coef]
