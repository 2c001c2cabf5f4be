"""The objective and its optimality conditions, written apart from the solvers."""

import numpy as np
from scipy import special


def draw(seed, n, p, n_classes=2, density=1.0, correlation=0.0):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    X *= rng.random((n, p)) < density
    eta = X[:, :4] @ rng.standard_normal((min(p, 4), n_classes))
    y = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y


def loss_and_slopes(X, y, coef, intercept, weights=1.0):
    eta = X @ np.atleast_2d(coef).T + intercept
    full = np.c_[np.zeros(len(y)), eta] if eta.shape[1] == 1 else eta
    log_p, is_own = special.log_softmax(full, axis=1), y[:, None] == np.arange(full.shape[1])
    slopes = (np.exp(log_p) - is_own).T * weights
    return -np.sum(weights * log_p[is_own]), slopes[-eta.shape[1] :]


def objective(X, y, coef, intercept, alpha, l1_ratio, factors=1.0, weights=1.0):
    penalty = factors * (l1_ratio * np.abs(coef) + (1 - l1_ratio) / 2 * coef**2)
    return loss_and_slopes(X, y, coef, intercept, weights)[0] + alpha * penalty.sum()


def relative_gap(X, y, coef, intercept, alpha, l1_ratio, factors=1.0, weights=1.0, lower=-np.inf, upper=np.inf):
    """How much lower L-BFGS-B gets from here, with each coefficient split into a positive and a negative part."""
    from scipy.optimize import minimize

    coef, mean = np.atleast_2d(coef), X.mean(axis=0)
    assert np.all((coef >= lower) & (coef <= upper))
    centred, size = X - mean, coef.size
    scale = np.sqrt((centred**2).sum(axis=0) + alpha * (1 - l1_ratio) * factors + 1e-12) + np.zeros_like(coef)
    lasso, ridge = alpha * l1_ratio * factors, alpha * (1 - l1_ratio) * factors

    def value_and_gradient(z):
        up, down = z[: 2 * size].reshape(2, *coef.shape) / scale
        loss, slopes = loss_and_slopes(centred, y, up - down, z[2 * size :] / np.sqrt(len(y)), weights)
        pull = slopes @ centred + ridge * (up - down)
        gradient = (lasso + pull) / scale, (lasso - pull) / scale, slopes.sum(axis=1) / np.sqrt(len(y))
        return loss + np.sum(lasso * (up + down) + ridge / 2 * (up - down) ** 2), np.concatenate(gradient, None)

    def split(values, intercepts):
        return np.concatenate([np.maximum(part, 0) * scale for part in values] + [intercepts], None)

    start = split([coef, -coef], (intercept + coef @ mean) * np.sqrt(len(y)))
    free = np.full(len(coef), np.inf)
    bounds = np.c_[split([lower, -upper], -free), split([upper, -lower], free)]
    options = {"ftol": 0, "gtol": 0, "maxiter": 300, "maxcor": 30}
    best = minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).fun
    return 1 - best / value_and_gradient(start)[0]


def violation(X, y, coef, intercept, alpha, l1_ratio, factors=1.0, weights=1.0, lower=-np.inf, upper=np.inf):
    """The largest downhill slope of the objective in any one coefficient, per unit of that column's length."""
    coef, slopes = np.atleast_2d(coef), loss_and_slopes(X, y, coef, intercept, weights)[1]
    smooth, lasso = slopes @ X + alpha * (1 - l1_ratio) * factors * coef, alpha * l1_ratio * factors
    rising = np.where(coef < upper, smooth + np.where(coef < 0, -lasso, lasso), 0)
    falling = np.where(coef > lower, -smooth + np.where(coef > 0, -lasso, lasso), 0)
    worst = -np.minimum(rising, falling) / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    return max(worst.max(), np.abs(slopes.sum(axis=1)).max() / np.sqrt(len(y)))
