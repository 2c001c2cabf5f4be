"""Fits that are hard to finish, and the warnings where double precision cannot finish them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax

import logitkit as lk
from logitkit import engine
from logitkit.dataset.from_table import from_table
from logitkit.dataset.request import make_request
from logitkit.tuning import Tuning


@pytest.mark.parametrize("seed", [10, 63, 78, 84, 100, 122])
def test_weighted_multinomial_ridges_reach_the_promised_accuracy(seed):
    rng, n, p, k = np.random.default_rng(seed), 6554, 20, 5
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < (0.08, 1)[seed % 2]) * 10 ** rng.uniform(-2, 3, p)
    y = (X / X.std(axis=0) @ rng.normal(0, 0.1, (p, k)) + rng.gumbel(size=(n, k))).argmax(axis=1)
    w = rng.lognormal(0, 1.5, n)
    model = lk.LogitRegression(alpha=30).fit(X, y, w)
    Z, B, ridge = np.c_[np.ones(n), X], np.c_[model.intercept_, model.coef_], np.r_[0, np.full(p, 30.0)]
    log_p = log_softmax(Z @ B.T, axis=1)
    P, value = np.exp(log_p), -w @ log_p[np.arange(n), y] + (ridge * B**2).sum() / 2
    gradient = (((P - np.eye(k)[y]).T * w) @ Z + ridge * B).ravel()
    A = (P[:, :, None] * Z[:, None]).reshape(n, -1)
    hessian = np.kron(np.eye(k), np.ones((p + 1, p + 1))) * np.tile((Z.T * w) @ A, (k, 1)) - (A.T * w) @ A
    hessian += np.diag(np.tile(ridge, k))
    assert gradient[1:] @ np.linalg.solve(hessian[1:, 1:], gradient[1:]) / 2 < 1e-9 * value


@pytest.mark.parametrize(("n", "p"), [(60, 30), (200, 100)])
@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e6])
def test_firths_method_converges_on_wide_data_in_any_units(n, p, unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = X[:, :5].sum(axis=1) > rng.logistic(size=n)
    fit = lk.logit("y ~ .", pd.DataFrame(X * unit).add_prefix("x").assign(y=y), firth=True)
    Z = np.column_stack([np.ones(n), X])
    mean = expit(Z @ (np.asarray(fit.coef) * np.r_[1, np.full(p, unit)]))
    leverages = np.square(np.linalg.qr(Z * np.sqrt(mean * (1 - mean))[:, None])[0]).sum(axis=1)
    assert fit.converged
    assert np.abs((y - mean + leverages * (0.5 - mean)) @ Z).max() < 1e-5  # Firth's modified score


@pytest.mark.filterwarnings("ignore::logitkit.errors.SeparationWarning")
@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("formula", ["y ~ x + g + h", "y ~ 0 + g + x"])
def test_eliminating_a_long_tailed_category_leaves_firths_fit_as_it_is(formula, link):
    rng, n, shares = np.random.default_rng(0), 2500, 1 / np.arange(1, 121)
    g, x = rng.choice(120, n, p=shares / shares.sum()), rng.normal(5, 1, n)
    y, h = x - 7 > rng.logistic(size=n), rng.integers(7, size=n)
    rows = pd.DataFrame({"y": y, "x": x, "g": g.astype(str), "h": h.astype(str), "w": rng.integers(1, 4, n)})
    problem = from_table(make_request("binomial", formula, {"weights": "w", "link": link}), rows).problem()
    fits, errors = [], []
    for cost in (0, np.inf):
        tuned = replace(problem, tuning=Tuning(min_factoring_cost_to_eliminate=cost))
        fits.append(fit := engine.fit(tuned, on_separation="firth", precise=True))
        (information,) = fit.objective.total(fit.solution.params, lambda at: (at.information(),))
        errors.append(np.linalg.norm(fit.objective.to_user(np.linalg.cholesky(np.linalg.inv(information))), axis=1))
    assert [fit.objective.columns is None for fit in fits] == [False, True]
    assert_allclose(fits[0].params, fits[1].params, atol=1e-5)
    assert_allclose(errors[0], errors[1], rtol=1e-5)


def test_terms_that_cancel_past_double_precision_give_a_warning():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = x > rng.logistic(size=500)
    lk.LogitRegression(alpha=1).fit(1e9 + x[:, None], y)
    with pytest.warns(lk.ConvergenceWarning, match="'x0'.*Centre"):
        lk.LogitRegression(alpha=1).fit(1e14 + x[:, None], y)


def test_a_raw_polynomial_of_high_degree_gives_a_warning(recwarn):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 2000)
    y = np.sin(x / 3) > rng.logistic(size=len(x))
    lk.LogitRegression().fit(x[:, None] ** np.arange(1, 9), y)
    assert not recwarn
    lk.LogitRegression().fit(x[:, None] ** np.arange(1, 21), y)
    assert any("Centre the variable" in str(warning.message) for warning in recwarn)


def test_extreme_weights_give_a_warning_only_if_light_rows_alone_determine_a_coefficient(recwarn):
    rng = np.random.default_rng(0)
    x, is_light = rng.normal(size=400), np.arange(400) < 100
    y, weights = x > rng.logistic(size=400), np.where(is_light, 1e-17, 1.0)
    lk.LogitRegression().fit(x[:, None], y, weights)
    assert not recwarn
    with pytest.warns(lk.ConvergenceWarning, match="weights differ"):
        lk.LogitRegression().fit(np.column_stack([x, is_light]), y, weights)
