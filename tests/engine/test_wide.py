"""Shapes that take routes of their own: more columns than rows, many classes, and empty cells."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import logitkit as lk
from logitkit import engine
from logitkit.dataset.from_arrays import from_arrays
from logitkit.dataset.settings import ArraySettings
from logitkit.penalties import Penalty
from logitkit.solvers import hessian_updates, rounded, stopping
from logitkit.tuning import Tuning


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
    if not alpha:  # the data chose one strength for all the columns, which the slopes show
        ridge *= -np.vdot(gradient(model, X, y, weights, 0.0)[1], model.coef_) / (ridge * model.coef_**2).sum()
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


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_small_data_with_very_many_classes_do_no_worse_than_scikit_learn(alpha):
    X, y = data(3000, 4, 80, strength=0.5)
    peer = LogisticRegression(C=1 / alpha if alpha else np.inf, solver="newton-cholesky", tol=1e-10).fit(X, y)
    ours, theirs = (
        -model.predict_log_proba(X)[np.arange(len(y)), y].sum() + 0.5 * alpha * np.square(model.coef_).sum()
        for model in (lk.LogitRegression(alpha).fit(X, y), peer)
    )
    assert ours == pytest.approx(theirs, rel=1e-9)


def spectra(n, p, noise):
    """Smooth curves in large units, so that each column is nearly a combination of its neighbours."""
    rng = np.random.default_rng(1)
    peaks = np.exp(-0.5 * ((np.linspace(0, 1, p) - rng.random((25, 1))) / rng.uniform(0.01, 0.1, (25, 1))) ** 2)
    amounts = rng.gamma(2, 1, (n, 25))
    y = (amounts - 2) @ rng.normal(0, 0.3, 25) + rng.logistic(size=n) > 0
    return 1000 * (amounts @ peaks + noise * rng.standard_normal((n, p))), 1 * y


def least(axes, ridge, y, weights):
    Z, ridge = np.column_stack([np.ones(len(y)), axes]), np.r_[0, ridge]
    coef = np.zeros(Z.shape[1])
    for _ in range(80):
        p = expit(Z @ coef)
        hessian = Z.T * (weights * p * (1 - p)) @ Z + np.diag(ridge)
        coef -= 0.5 * np.linalg.solve(hessian, weights * (p - y) @ Z + ridge * coef)
    return weights @ np.logaddexp(0, (1 - 2 * y) * (Z @ coef)) + 0.5 * ridge @ coef**2


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_spectra_with_more_columns_than_rows(alpha, recwarn):
    X, y = spectra(120, 1400, 1e-3)
    model = lk.LogitRegression(alpha).fit(X, y)
    assert [w.category for w in recwarn] == [lk.SeparationWarning] * (alpha == 0)
    model = model if alpha else lk.LogitRegression(1, standardize=True).fit(X, y)
    scales = np.ones(X.shape[1]) if alpha else X.std(axis=0)
    reached = -model.predict_log_proba(X)[np.arange(len(y)), y].sum() + 0.5 * np.square(model.coef_ * scales).sum()
    axes, sizes, _ = np.linalg.svd((X - X.mean(axis=0)) / scales, full_matrices=False)
    assert reached == pytest.approx(least(axes[:, :-1], sizes[:-1] ** -2, y, np.ones(len(y))), rel=1e-9)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="the reference needs extended precision")
@pytest.mark.parametrize("noise", [1e-4, 1e-5, 1e-7])
@pytest.mark.parametrize("weight_ratio", [1.0, 1e5])
def test_spectra_reach_the_estimate_with_every_column_kept(noise, weight_ratio):
    X, y = spectra(1500, 120, noise)
    weights = np.where(np.arange(len(y)) % 7, 1.0, 1 / weight_ratio)
    model = lk.LogitRegression().fit(X, y, weights)
    eta = (X.astype(np.longdouble) @ model.coef_[0] + model.intercept_).astype(float)
    axes = np.vstack([np.ones(len(y)), X.T]).astype(np.longdouble)
    for k, axis in enumerate(axes):
        for _ in range(2):
            axis -= axes[:k] @ axis @ axes[:k]
        axis /= np.sqrt(axis @ axis)
    best = least(axes[1:].T.astype(float), np.zeros(X.shape[1]), y, weights)
    assert weights @ np.logaddexp(0, (1 - 2 * y) * eta) == pytest.approx(best, rel=1e-9)


def test_a_column_lost_in_its_mean_is_left_out_and_the_next_is_kept():
    X, y = data(400, 3)
    X = np.column_stack([X[:, 0], 1e9 + X[:, 0] + 1e-4 * X[:, 1], X[:, 0] + 1e-4 * X[:, 1] + 1e-5 * X[:, 2]])
    with pytest.warns(lk.AliasingWarning):
        model = lk.LogitRegression().fit(X, y)
    assert model.coef_[0, 1] == 0
    assert_allclose(model.coef_[0, [0, 2]], lk.LogitRegression().fit(X[:, [0, 2]], y).coef_[0], rtol=1e-4)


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


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("alpha", "twin_gap", "stands"), [(0, 1, True), (1, 1, True), (0, 1e-6, False)])
def test_a_fit_of_the_single_precision_copy_stands_only_if_the_real_rows_agree(
    alpha, twin_gap, stands, order, monkeypatch
):
    X, y = data(4000, 40)
    X[:, 1] = X[:, 0] + twin_gap * X[:, 1]  # single precision loses a small gap
    X[:, 2] += 1e9
    verdicts, confirmed = [], rounded.confirmed
    monkeypatch.setattr(rounded, "confirmed", lambda *given: verdicts.append(confirmed(*given)) or verdicts[-1])
    settings = ArraySettings("logit", intercept=True, class_weight=None, all_levels=False, n_jobs=2)
    problem = from_arrays(settings, np.asarray(X, order=order), y).problem()
    tuning = Tuning(min_entries_per_row_to_round=0, min_entries_to_round=0)
    fit = engine.fit(replace(problem, tuning=tuning), Penalty(alpha))
    least = engine.fit(problem, Penalty(alpha), precise=True).solution.history[-1]
    assert (verdicts[0] is not None) == stands
    assert fit.objective.at(fit.solution.params).value == pytest.approx(least, rel=1e-9)
    assert fit.solution.history[-1] == pytest.approx(least, rel=1e-9)


def test_the_copy_is_refused_if_rounding_moved_the_optimum():
    X, y = data(4000, 40)
    settings = ArraySettings("logit", intercept=True, class_weight=None, all_levels=False, n_jobs=1)
    real, coarse = (from_arrays(settings, rows, y).problem() for rows in (X, X + 1e-3 * np.sin(1e3 * X)))
    of_copy = engine.fit(coarse).solution
    tolerance = engine.tolerance_for(real, precise=False)
    assert rounded.confirmed(coarse.objective(), of_copy, tolerance) is not None
    assert rounded.confirmed(real.objective(), of_copy, tolerance) is None


@pytest.mark.parametrize(("n_rows", "n_columns", "is_used"), [(45, 900, False), (800, 120, True)])
def test_the_pairwise_bound_is_not_tried_where_its_blocks_must_be_singular(n_rows, n_columns, is_used):
    settings = ArraySettings("logit", intercept=True, class_weight=None, all_levels=False, n_jobs=1)
    objective = from_arrays(settings, *data(n_rows, n_columns, 8)).problem().objective()
    hessian = hessian_updates.first(objective, None, objective.at(objective.null_params()))
    assert hessian.is_approximate
    assert stopping.prefers_pairwise_bound(hessian) == is_used
