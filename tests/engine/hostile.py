"""Designs built to mislead a solver, and plain, slow ways to get their right answers.

Each design is a well-scaled matrix Z and a disguise X of it, in other units and with large means. The disguise is
exact in floating point, so both have the same minimum loss and the same verdict on separation.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.special import logsumexp


class Design(NamedTuple):
    X: np.ndarray
    Z: np.ndarray  # with an intercept, and without X's aliased column
    y: np.ndarray
    weights: np.ndarray
    n_classes: int
    has_alias: bool


def _column(rng, n, earlier):
    kind = rng.choice(["normal", "dummy", "rare", "heavy", "outliers", "counts", "twin", "periodic", "correlated"])
    few = rng.choice(n, rng.integers(1, 9), replace=False)
    x = rng.standard_normal(n)
    if kind == "dummy":
        x = 1.0 * (x > rng.uniform(-1, 2))
    elif kind == "rare":
        x = np.isin(np.arange(n), few) * 1.0
    elif kind == "heavy":
        x = rng.standard_cauchy(n) if rng.random() < 0.5 else rng.lognormal(0, 2.5, n)
    elif kind == "outliers":
        x[few] *= 10 ** rng.uniform(2, 6)
    elif kind == "counts":
        x = 1.0 * rng.poisson(rng.uniform(0.2, 3), n)
    elif kind == "periodic":
        x = 1.0 * (np.arange(n) % rng.choice([2, 8, 16, 64]) == 0)
    elif kind == "twin" and earlier:
        x = earlier[-1] + np.isin(np.arange(n), few)
    elif kind == "correlated" and earlier:
        x = earlier[-1] + x * 10 ** rng.uniform(-2, 0)
    return np.round(x * 2**10) / 2**10


def design(seed, large=False):
    """A `large` one has enough rows to be subsampled."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(17_000, 40_000)) if large else int(10 ** rng.uniform(1.2, 2.8))
    n_classes = 2 if rng.random() < 0.75 else int(rng.integers(3, 5))
    columns = []
    for _ in range(rng.integers(1, 8)):
        columns.append(_column(rng, n, columns))
    Z = np.column_stack([np.ones(n), *columns])

    coef = rng.standard_normal((Z.shape[1], n_classes)) * rng.choice([0.2, 1, 1, 5])
    coef[0, 1:] -= rng.choice([0, 0, 3, np.log(n)])
    y = np.argmax(Z @ coef + rng.gumbel(size=(n, n_classes)), axis=1)
    anchors = rng.choice(n, n_classes, replace=False)
    y[anchors] = np.arange(n_classes)
    weights = [np.ones(n), 1.0 * rng.integers(0, 4, n), 10 ** (rng.uniform(-1, 1, n) * (2 if seed % 3 else 9))][
        rng.choice(3, p=[0.6, 0.2, 0.2])
    ]
    weights[anchors] = np.maximum(weights[anchors], 1)
    weights *= rng.choice([1, 1, 1, 1e-9, 1e9])
    order = [np.arange(n), np.argsort(y, kind="stable"), np.argsort(Z[:, 1])][rng.choice(3, p=[0.6, 0.2, 0.2])]
    Z, y, weights = Z[order], y[order], weights[order]

    X = Z[:, 1:]
    if has_alias := rng.random() < 0.15:
        X = np.column_stack([X, X[:, -1] - 2 * X[:, 0] + 1])
    p = X.shape[1]
    X = (X + rng.choice([0, 0, 100, 2**20], p)) * 2.0 ** rng.choice([0, 0, -30, 10, 40], p)
    return Design(np.asarray(X, order=rng.choice(["C", "F"])), Z, y, weights, n_classes, has_alias)


def is_separated(d):
    """Whether some direction has every row's own class level or ahead, and some row's strictly ahead."""
    Z, y = d.Z[d.weights > 0], d.y[d.weights > 0]
    Z = Z / np.linalg.norm(Z, axis=1, keepdims=True)
    eye = np.eye(d.n_classes)[:, 1:]
    A = np.vstack([np.einsum("ik,ij->ikj", eye[y] - eye[k], Z)[y != k] for k in range(d.n_classes)])
    A = np.unique(A.reshape(len(A), -1), axis=0)
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    # The dual of: maximise the summed margins A d, over |d| <= 1 and A d >= 0. It has only one row per coefficient.
    slack = np.eye(A.shape[1])
    costs = np.r_[np.zeros(len(A)), np.ones(2 * len(slack))]
    problem = {"c": costs, "A_eq": np.hstack([A.T, slack, -slack]), "b_eq": -A.sum(axis=0)}
    found = linprog(**problem, options=tight | {"presolve": False})
    return (found if found.success else linprog(**problem)).fun > 1e-7


def loss(d, eta):
    """`eta` has a column for each class."""
    return d.weights @ logsumexp(eta - eta[np.arange(len(eta)), d.y, None], axis=1)


@np.errstate(over="ignore", invalid="ignore")  # a step that overflows is halved
def least_loss(d, ridge=None):
    """Newton's method with step halving, by least squares on the exact Hessian. `ridge` has one entry per column."""
    Z, k = d.Z, d.n_classes
    ridge = np.zeros(Z.shape[1]) if ridge is None else ridge * (2 if k == 2 else 1)
    onehot, coef = np.eye(k)[d.y], np.zeros((Z.shape[1], k))
    contrasts = np.linalg.svd(np.eye(k) - 1 / k)[0][:, :-1]

    def value(coef):
        return loss(d, Z @ coef) + 0.5 * ridge @ np.square(coef).sum(axis=1)

    best = value(coef)
    for _ in range(300):
        eta = Z @ coef
        p = np.exp(eta - logsumexp(eta, axis=1, keepdims=True))
        gradient = ((Z.T * d.weights @ (p - onehot) + ridge[:, None] * coef) @ contrasts).ravel()
        spread = np.sqrt(d.weights[:, None] * p)[:, :, None] * (contrasts - (p @ contrasts)[:, None])
        root = np.einsum("ij,ikc->ikjc", Z, spread).reshape(-1, len(gradient))
        root = np.vstack([root, np.diag(np.repeat(np.sqrt(ridge), k - 1))])
        lengths = np.linalg.norm(root, axis=0) + 1e-300
        inverse = np.linalg.pinv(np.linalg.qr(root / lengths, mode="r"), rcond=1e-12)
        step = (inverse @ (inverse.T @ (gradient / lengths)) / lengths).reshape(-1, k - 1) @ contrasts.T
        for _ in range(80):
            if (trial := value(coef - step)) < best:
                break
            step /= 2
        if not trial < best * (1 - 1e-15):
            break
        coef, best = coef - step, trial
    return best
