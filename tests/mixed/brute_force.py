"""Marginal likelihoods by the plainest means, from SciPy's distributions. They share no code with logitkit."""

import numpy as np
from scipy import special, stats

DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}


def row_log_likelihoods(model, coef, shifts, rows=slice(None)):
    """`shifts` are added to the linear predictors, along their last axis."""
    n_columns, y = 1 + model.X.shape[1], model.y[rows]
    eta = coef[0] + model.X[rows] @ coef[1:n_columns] + shifts + (0 if model.offset is None else model.offset[rows])
    if model.family.n_extras:
        cuts = np.concatenate([[-np.inf, 0], coef[n_columns:], [np.inf]])
        logs = np.log(np.maximum(special.expit(eta - cuts[y]) - special.expit(eta - cuts[y + 1]), 1e-300))
    else:
        latent, eta = DISTRIBUTIONS[model.family.link.name], np.clip(eta, -300, 300)
        logs = y * latent.logcdf(eta) + (1 - y) * latent.logsf(eta)
    return logs * (1 if model.weights is None else model.weights[rows])


def square_root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0))


def on_a_grid(model, coef, covariance, n_points):
    """The log-likelihood of one term, by an even grid over the prior."""
    (term,) = model.terms
    axis = np.linspace(-12, 12, n_points)
    u = np.stack(np.meshgrid(*[axis] * len(covariance)), axis=-1).reshape(-1, len(covariance))
    log_prior, effects = special.log_softmax(-0.5 * np.square(u).sum(axis=1)), u @ square_root(covariance).T
    total = 0.0
    for group in np.unique(term.codes):
        rows = term.codes == group
        logs = row_log_likelihoods(model, coef, effects @ term.columns[:, rows], rows)
        total += special.logsumexp(logs.sum(axis=1) + log_prior)
    return total


def dense_modes(model, coef, covariances):
    """Laplace's log-likelihood, the standard normal effects and their covariance, with dense matrices."""
    blocks = [
        (np.eye(term.n_groups)[term.codes][:, :, None] * (term.columns.T @ square_root(covariance))[:, None])
        for term, covariance in zip(model.terms, covariances, strict=True)
    ]
    A, h = np.hstack([block.reshape(len(block), -1) for block in blocks]), 5e-3
    u = np.zeros(A.shape[1])
    for _ in range(200):
        logs = row_log_likelihoods(model, coef, A @ u + h * np.arange(-2, 3)[:, None])
        slopes, curvatures = [1, -8, 0, 8, -1] @ logs / (12 * h), [1, -16, 30, -16, 1] @ logs / (12 * h * h)
        precision = np.eye(len(u)) + A.T * curvatures @ A
        step = np.linalg.solve(precision, A.T @ slopes - u)
        if np.abs(step).max() < 1e-10:
            return logs[2].sum() - u @ u / 2 - np.linalg.slogdet(precision)[1] / 2, u, np.linalg.inv(precision)
        u = u + step / max(1, np.abs(A @ step).max())
    raise AssertionError("The reference did not converge.")


def dense_laplace(model, coef, covariances):
    return dense_modes(model, coef, covariances)[0]
