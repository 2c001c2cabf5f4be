"""The default solver against a plain Newton fit, and its verdict on separation against a plain linear program.

LOGITKIT_DESIGNS=10000 runs the long version.
"""

import os
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import logitkit as lk
from logitkit import engine
from logitkit.dataset.from_arrays import from_arrays
from logitkit.dataset.settings import ArraySettings
from logitkit.penalties import Penalty
from logitkit.tuning import Costs, Tuning
from tests.engine import hostile

N_DESIGNS = int(os.environ.get("LOGITKIT_DESIGNS", 150))


def achieved(d, model):
    """The model's loss, in extended precision: a large mean makes its terms cancel."""
    eta = (d.X.astype(np.longdouble) @ model.coef_.T + model.intercept_).astype(float)
    return hostile.loss(d, eta if d.n_classes > 2 else np.column_stack([0 * eta, eta]))


def with_dear_hessians(d, cost, **options):
    """The engine's fit when a Hessian costs `cost` passes, as on wide data, under the classifier's names."""
    settings = ArraySettings("logit", intercept=True, class_weight=None, all_levels=False, n_jobs=None)
    problem = from_arrays(settings, d.X, d.y, d.weights, None).problem()
    fit = engine.fit(replace(problem, tuning=Tuning(Costs(cost, factoring=1, blocks=2))), Penalty(**options))
    rows = problem.family.symmetric(problem.family.coef(fit.params))
    return SimpleNamespace(coef_=rows[:, 1:], intercept_=rows[:, 0], separation_=fit.separation, aliased_=fit.aliased)


def fitted(d, cost, **options):
    """The model, and whether it claims the promised accuracy. Only the two stated limits excuse it from that."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", lk.SeparationWarning)
        warnings.simplefilter("ignore", lk.AliasingWarning)
        warnings.simplefilter("always", lk.ConvergenceWarning)
        if cost is None:
            model = lk.LogitRegression(**options).fit(d.X, d.y, d.weights)
        else:
            model = with_dear_hessians(d, cost, **options)
    is_past_a_limit = d.weights.max() >= 1e15 * d.weights[d.weights > 0].min() or np.abs(model.intercept_).max() > 1e10
    assert is_past_a_limit or not caught, caught[0].message
    return model, not caught


def check(seed, cost=None):
    d = hostile.design(seed, large=seed % 40 == 0)
    model, is_accurate = fitted(d, cost)
    assert (model.separation_ is not None) == hostile.is_separated(d)
    if model.separation_ is None:
        assert not is_accurate or achieved(d, model) <= hostile.least_loss(d) * (1 + 1e-9)
        assert model.aliased_.sum() == d.X.shape[1] + 1 - np.linalg.matrix_rank(d.Z[d.weights > 0])
    elif not d.has_alias:
        model, is_accurate = fitted(d, cost, alpha=1, standardize=True)
        x_variances, z_variances = (np.cov(M.T, aweights=d.weights, ddof=0) for M in (d.X - d.X[0], d.Z))
        penalty = 0.5 * np.diag(np.atleast_2d(x_variances)) @ np.square(model.coef_).sum(axis=0)
        least = hostile.least_loss(d, np.diag(z_variances))
        assert not is_accurate or achieved(d, model) + penalty <= least * (1 + 1e-9)


@pytest.mark.parametrize("first", range(0, N_DESIGNS, 10))
def test_hostile_designs(first):
    for seed in range(first, first + 10):
        check(seed)


@pytest.mark.parametrize("first", range(1, N_DESIGNS, 30))
@pytest.mark.parametrize("cost", [5, 40], ids=["dear", "very dear"])
def test_hostile_designs_on_the_routes_of_wide_data(first, cost):
    for seed in range(first + cost, first + cost + 10):
        check(seed, cost)


def test_an_empty_reference_level_among_many_rows_is_found():
    rng = np.random.default_rng(0)
    y, level = rng.integers(0, 2, 100_000), rng.integers(1, 3, 100_000)
    level[np.flatnonzero(y == 0)[:6]] = 0
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogitRegression().fit(np.column_stack([level == 1, level == 2, rng.normal(size=len(y))]), y)
    assert model.separation_.terms == ["Intercept", "x0", "x1"]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_an_outlier_on_the_wrong_side_that_the_sample_lacks(link):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40_000, 4))
    y = X[:, 0] - X[:, 1] > rng.logistic(size=len(X))
    X[np.argmin(y), 0] = 1e9
    model = lk.LogitRegression(link=link).fit(X, y)
    rest = np.delete(np.arange(len(X)), np.argmin(y))
    expected = lk.LogitRegression(link=link).fit(X[rest, 1:], y[rest]).coef_[0]
    assert np.abs(model.coef_[0] - np.r_[0, expected]).max() < 1e-3  # the outlier holds its column's slope at about 0


def test_the_log_link_starts_inside_the_model_without_an_intercept():
    level, y = np.arange(90) % 3, np.arange(90) % 5 == 0
    model = lk.LogitRegression(link="log", fit_intercept=False).fit(np.eye(3)[level], y)
    assert np.abs(model.coef_ - np.log(0.2)).max() < 1e-6


@pytest.mark.parametrize(
    "seed", [246, 267, 297, 330, 440, 1890, 2607, 3313, 3607, 3849, 4735, 4905, 4908, 6061, 6816, 7215, 8867, 9317]
)
def test_designs_that_need_a_rare_safeguard(seed):
    check(seed)


@pytest.mark.parametrize(
    ("cost", "seed"),
    [
        (5, 3372),
        (5, 6435),
        (5, 8890),
        (40, 3078),
        (40, 3223),
        (40, 8293),
        (40, 5689),
        (40, 5869),
        (40, 6557),
        (40, 9523),
    ],
)
def test_designs_that_need_a_rare_safeguard_on_the_routes_of_wide_data(cost, seed):
    check(seed, cost)
