"""Separation where a linear program is too slow or too large: many levels, many classes and large strata."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict

import logitkit as lk
from logitkit.engine import linear_program


@pytest.fixture
def no_linear_program(monkeypatch):
    monkeypatch.delattr(linear_program, "infinite_columns")


def mixed_levels(n_levels, rows_per_level=8):
    """Every level has both outcomes."""
    rng = np.random.default_rng(0)
    level, x = np.arange(rows_per_level * n_levels) % n_levels, rng.normal(size=rows_per_level * n_levels)
    y = (x > rng.logistic(size=len(x))) * 1
    y[:n_levels], y[n_levels : 2 * n_levels] = 0, 1
    return level, x, y


def dummies(level):
    return sparse.csr_array((np.ones(len(level)), (np.arange(len(level)), level)))[:, 1:]


def separation_of(X, y, **options):
    with pytest.warns(lk.SeparationWarning):
        return lk.LogitRegression(**options).fit(X, y).separation_


@pytest.mark.usefixtures("no_linear_program")
@pytest.mark.parametrize("n_levels", [300, 7000])
@pytest.mark.parametrize("outcome", [0, 1])
def test_a_reference_level_with_one_outcome_is_found_among_many(n_levels, outcome):
    level, x, y = mixed_levels(n_levels)
    y[level == 0] = outcome
    X = pd.DataFrame({"x": x, "h": (np.arange(len(x)) // n_levels // 2).astype(str), "g": [f"{k:05}" for k in level]})
    with pytest.raises(lk.SeparationError):
        lk.LogitRegression(on_separation="raise").fit(X, y)
    assert separation_of(X, y).terms == ["Intercept", *(f"g[T.{k:05}]" for k in range(1, n_levels))]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_separation_by_a_combination_is_found_past_the_limit_of_the_linear_program(link):
    level, x, y = mixed_levels(6100)
    twin = x + np.isin(np.arange(len(y)), np.flatnonzero(y)[-3:])
    X = sparse.hstack([np.column_stack([x, twin]), dummies(level)], format="csr")
    assert separation_of(X, y, link=link).terms == ["x0", "x1"]


def test_a_reference_level_is_found_when_its_dummies_are_scattered_and_scaled():
    level, x, y = mixed_levels(6100)
    y[level == 0] = 0
    X = sparse.hstack([3 * dummies(level)[:, :50], x[:, None], dummies(level)[:, 50:]], format="csr")
    assert set(separation_of(X, y).terms) == {"Intercept", *(f"x{j}" for j in range(6100))} - {"x50"}


def test_a_reference_level_with_one_event_has_its_estimate():
    level, _, y = mixed_levels(6100, 20)
    y[level == 0] = np.arange(20) == 0
    model = lk.LogitRegression().fit(dummies(level), y)
    assert model.separation_ is None
    assert model.intercept_[0] == pytest.approx(np.log(1 / 19), abs=1e-2)


@pytest.mark.filterwarnings("error")
def test_outliers_among_many_columns_are_not_taken_for_separation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 110))
    y = X[:, :3].sum(axis=1) > rng.logistic(size=len(X))
    X[np.argmax(y), 0], X[np.argmin(y), 1:3] = 1e12, (1e9, -1e9)
    assert lk.LogitRegression().fit(X, y).method_ == "mle"


@pytest.mark.usefixtures("no_linear_program")
def test_one_class_that_a_half_space_holds_is_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    assert separation_of(X, np.where(X[:, 0] + X[:, 1] > 2, 20, rng.integers(20, size=2000))).is_borderline is False


def test_stacked_probabilities_are_fitted():
    X, y = load_digits(return_X_y=True)
    learners = lk.LogitRegression(alpha=1), RandomForestClassifier(20, random_state=0)
    stacked = np.hstack([cross_val_predict(learner, X, y, method="predict_proba") for learner in learners])
    with pytest.warns(lk.SeparationWarning):
        assert lk.LogitRegression().fit(stacked, y).score(stacked, y) > 0.9


def test_data_that_the_linear_program_cannot_decide_get_the_remedy(monkeypatch):
    monkeypatch.setattr(linear_program, "TRIES", [])
    x = np.array([-2, -1, 1e-8, 0, 1, 2])  # the classes overlap by 1e-8
    with pytest.warns(lk.SeparationWarning, match="rounding decides"):
        assert lk.LogitRegression().fit(x[:, None], np.arange(6) > 2).method_ == "penalized"


def matched_table(n_rows, size, n_cases, n_levels, empty=-1):
    rng = np.random.default_rng(0)
    g, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    risk = (x + rng.gumbel(size=n_rows) - 1e3 * (g == empty)).reshape(-1, size)
    y = (np.argsort(np.argsort(-risk)) < n_cases).ravel() * 1
    return pd.DataFrame({"y": y, "x": x, "stratum": np.arange(n_rows) // size, "g": [f"{k:04}" for k in g]})


@pytest.mark.usefixtures("no_linear_program")
@pytest.mark.parametrize(("size", "n_cases"), [(5, 1), (40, 12)])
@pytest.mark.parametrize(("empty", "levels"), [(0, range(1, 8)), (3, [3])])
def test_a_level_with_no_cases_in_a_conditional_model(size, n_cases, empty, levels):
    rows = matched_table(2000, size, n_cases, 8, empty)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.conditional("y ~ x + g", rows, strata="stratum", on_separation="ridge")
    assert fit.separation.terms == [f"g[T.{k:04}]" for k in levels]


@pytest.mark.parametrize("l1_ratio", [0.0, 0.2])
@pytest.mark.parametrize("model", ["ordinal", "one case", "several cases"])
def test_penalised_ordinal_and_conditional_models_take_thousands_of_levels(model, l1_ratio):
    """The optimum is checked by its slopes: a level's is its rows' residuals, which are computed here."""
    rows = matched_table(30_000, 3, 2 if model == "several cases" else 1, 7000)
    if model == "ordinal":
        rows["y"] = np.digitize(rows.x + np.random.default_rng(1).logistic(size=len(rows)), [-1, 0, 1])
        fit = lk.ordinal("y ~ x + g", rows, alpha=1, l1_ratio=l1_ratio)
    else:
        fit = lk.conditional("y ~ x + g", rows, strata="stratum", alpha=1, l1_ratio=l1_ratio)
    level = np.unique(rows.g, return_inverse=True)[1]
    coef = np.asarray(fit.coef)[: level.max() + 1]
    eta = coef[0] * rows.x.to_numpy() + np.r_[0, coef[1:]][level]
    if model == "ordinal":
        below = np.pad(np.cumsum(np.asarray(fit.predict(rows)), axis=1), ((0, 0), (1, 0)))
        residuals = below[np.arange(len(rows)), rows.y] + below[np.arange(len(rows)), rows.y + 1] - 1
    else:  # one row of three is the case, or else the control
        sign = 1 if model == "one case" else -1
        odds = np.exp(sign * eta).reshape(-1, 3)
        residuals = sign * ((rows.y == (sign > 0)) - (odds / odds.sum(axis=1, keepdims=True)).ravel())
    slopes = np.bincount(level, residuals)[1:] - (1 - l1_ratio) * coef[1:]
    expected = np.where(coef[1:] == 0, slopes.clip(-l1_ratio, l1_ratio), l1_ratio * np.sign(coef[1:]))
    assert fit.converged
    assert np.square(slopes - expected).sum() / (1 - l1_ratio) < 2e-9 * -fit.loglik * 3
