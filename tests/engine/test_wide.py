"""Shapes that take routes of their own: more columns than rows, many classes, and empty cells."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax

import logitkit as lk


def data(n, p, n_classes=2, strength=2.0):
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    eta = X @ rng.standard_normal((p, n_classes)) * strength / np.sqrt(p)
    return X * rng.uniform(0.5, 3, p) + 5, np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)


def gradient(model, X, y, weights, ridge):
    """Of the objective, in the intercepts and then the centred columns."""
    eta = model.decision_function(X)
    shares = softmax(eta if eta.ndim == 2 else np.column_stack([0 * eta, eta]), axis=1)
    slopes = ((shares - np.eye(shares.shape[1])[y]) * weights[:, None])[:, -len(model.coef_) :]
    return slopes.sum(axis=0), slopes.T @ (X - X.mean(axis=0)) + ridge * model.coef_


@pytest.mark.parametrize("shape", [(40, 900, 2), (60, 3000, 4), (300, 700, 2), (400, 420, 2)], ids=str)
@pytest.mark.parametrize("alpha", [0.0, 0.3])
def test_wide_fits_are_optimal(shape, alpha, recwarn):
    X, y = data(*shape)
    weights = np.arange(len(y)) % 4.0
    model = lk.LogitRegression(alpha).fit(X, y, weights)
    ridge = alpha or np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    level, slopes = gradient(model, X, y, weights, ridge)
    # The ridge alone curves enough to bound the gap by this. The intercepts are left a little slack.
    assert 0.5 * (slopes**2 / ridge).sum() < 1e-6 * model.history_[-1] * weights.sum()
    assert np.abs(level).max() < 1e-3
    assert [w.category for w in recwarn] == [lk.SeparationWarning] * (alpha == 0)
    assert alpha or len(model.separation_.terms) == 1 + X.shape[1]


def test_wide_rows_that_contradict_each_other_are_not_called_completely_separated():
    X, y = data(30, 200)
    X, y = np.vstack([X, X]), np.r_[y, 1 - y]
    with pytest.warns(lk.AliasingWarning):
        model = lk.LogitRegression().fit(X, y)
    assert model.separation_ is None
    assert_allclose(model.predict_proba(X), 0.5, atol=1e-6)


def test_many_classes_reach_the_estimate_of_newtons_method():
    X, y = data(5000, 12, 40, strength=0.7)
    model, newton = lk.LogitRegression().fit(X, y), lk.LogitRegression(solver=lk.IRLS(1e-8)).fit(X, y)
    assert model.method_ == "mle"
    assert model.history_[-1] == pytest.approx(newton.history_[-1], rel=1e-9)


def test_one_separated_class_among_many_is_found():
    X, y = data(5000, 12, 40, strength=0.7)
    X[:, 3] = np.where(y == 7, 1.0, -1.0) * np.abs(X[:, 3]) + X[:, 4]
    with pytest.warns(lk.SeparationWarning):
        assert {"x3", "x4"} <= set(lk.LogitRegression().fit(X, y).separation_.terms)


@pytest.mark.parametrize("n", [200, 60_000])
@pytest.mark.parametrize("has_more", [False, True])
def test_an_empty_cell_hides_no_other_separation(n, has_more):
    X, y = data(n, 10, strength=1.0)
    X[:, :3] = 0.0
    X[np.flatnonzero(y == 0)[:5], 0] = 1.0
    X[20:90, 1:3] = 1.0
    X[np.flatnonzero(y == 1)[-4:], 1] = 1.0  # x1 - x2 then marks events alone
    X[np.flatnonzero(y == 0)[-1], 1] = not has_more
    with pytest.warns(lk.SeparationWarning):
        assert lk.LogitRegression().fit(X, y).separation_.terms == ["x0", "x1", "x2"][: 3 if has_more else 1]


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_empty_columns_do_not_move_the_alphas(l1_ratio):
    X, y = data(300, 20)
    X = sparse.csr_array(X * (X > 6) / 100)
    padded = sparse.hstack([X, sparse.csr_array((300, 500))], format="csr")
    alphas = [lk.logit_path(matrix, y, alphas=5, l1_ratio=l1_ratio).alphas for matrix in (X, padded)]
    assert_allclose(*alphas)


@pytest.mark.parametrize("shape", [(900, 170, 2), (500, 60, 4)], ids=str)
def test_a_ridge_path_that_reuses_its_factor_matches_single_fits(shape):
    X, y = data(*shape)
    path = lk.logit_path(X, y, alphas=25, l1_ratio=0.0)
    for k in (3, 14, 24):
        single = lk.LogitRegression(path.alphas[k]).fit(X, y)
        least = single.history_[-1] * len(y)
        single.coef_, single.intercept_ = np.atleast_2d(path.coefs[k]), np.atleast_1d(path.intercepts[k])
        loss = -single.predict_log_proba(X)[np.arange(len(y)), y].sum()
        assert loss + 0.5 * path.alphas[k] * np.square(path.coefs[k]).sum() == pytest.approx(least, rel=1e-6)
