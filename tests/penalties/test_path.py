import io
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from logitkit import InputError, LogitRegression, SeparationWarning, progress
from logitkit.estimator.logit_path import LogitPath, logit_path
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Status
from tests.engine import hostile
from tests.penalties.optimality import draw, loss_and_slopes, objective, relative_gap


@pytest.mark.parametrize(
    ("shape", "n_classes", "l1_ratio", "density", "correlation"),
    [
        ((200, 10), 2, 1.0, 1.0, 0.999),
        ((200, 10), 3, 0.0, 1.0, 0.5),
        ((80, 2_000), 2, 1.0, 1.0, 0.5),
        ((60, 700), 2, 0.0, 1.0, 0.0),
        ((60, 200), 3, 0.5, 1.0, 0.0),
        ((400, 900), 2, 1.0, 0.02, 0.0),
        ((30_000, 40), 2, 1.0, 1.0, 0.5),
    ],
)
def test_each_step_is_optimal(shape, n_classes, l1_ratio, density, correlation):
    X, y = draw(0, *shape, n_classes, density, correlation)
    stored = X if density == 1 else sparse.csr_array(X)
    path = logit_path(stored, y, 25, l1_ratio)
    assert path.coefs.shape == (25, *[n_classes] * (n_classes > 2), shape[1])
    for alpha, coef, intercept in list(zip(path.alphas, path.coefs, path.intercepts, strict=True))[::3]:
        best = LogitRegression(alpha, l1_ratio).fit(stored, y)
        reached = objective(X, y, coef, intercept, alpha, l1_ratio)
        assert reached <= (1 + 1e-6) * objective(X, y, best.coef_, best.intercept_, alpha, l1_ratio)
    assert relative_gap(X, y, path.coefs[-1], path.intercepts[-1], path.alphas[-1], l1_ratio) < 1e-6


def test_a_column_that_screening_misses_is_found():
    """The second column says nothing about y until the first is in the model."""
    rng = np.random.default_rng(1)
    signal, noise = rng.standard_normal((2, 300))
    y = 1 * (4 * signal > rng.logistic(size=300))
    noise -= np.polyval(np.polyfit(y, noise, 1), y)
    X = np.c_[signal + 3 * noise, 3 * noise, 0.1 * rng.standard_normal((300, 500))]
    path = logit_path(X, y, [90.0, 60.0, 30.0, 10.0])
    assert path.coefs[-1, 1] < -0.5
    assert relative_gap(X, y, path.coefs[-1], path.intercepts[-1], 10.0, 1.0) < 1e-6


@pytest.mark.parametrize("n_rows", [400, 40_000])
def test_a_far_outlier_holds_no_step_back(n_rows):
    X, y = draw(0, n_rows, 30)
    plain = logit_path(X, y, 40, min_ratio=1e-2)
    far = np.zeros((n_rows // 400, 30))
    far[:, 2] = 1e9 * np.sign(plain.coefs[-1, 2])
    places = np.arange(len(far)) * 400
    path = logit_path(np.insert(X, places, far, axis=0), np.insert(y, places, 1), plain.alphas)
    for k, alpha in enumerate(plain.alphas):
        reached, best = (objective(X, y, p.coefs[k], p.intercepts[k], alpha, 1.0) for p in (path, plain))
        assert reached <= best * (1 + 1e-6) + 1e-7 * alpha  # the outliers cost a coefficient of about 2e-8


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"standardize": True}, {"link": "probit"}])
def test_the_path_starts_where_the_first_coefficient_moves(options):
    X, y = draw(2, 200, 6)
    offset, weights = np.linspace(-1, 2, 200), np.linspace(1, 3, 200)
    path = logit_path(
        X + 1, y, 2, 0.5, min_ratio=0.999, offset=offset, sample_weight=weights, penalty_factors={5: 0}, **options
    )
    assert_array_equal(np.count_nonzero(path.coefs, axis=1), [1, 2])


def test_one_column_in_large_units_does_not_cut_the_path_short():
    X, y = draw(3, 500, 6)
    assert logit_path(X * [1e7, 1, 1, 1, 1, 1], y).coefs[-1].all()


def test_alphas_keep_their_order():
    X, y = draw(4, 200, 6)
    path = logit_path(X, y, [1.0, 30.0, 5.0, 5.0])
    assert_array_equal(path.alphas, [1, 30, 5, 5])
    assert_allclose(path.coefs[[1, 2, 3, 0]], logit_path(X, y, [30.0, 5.0, 5.0, 1.0]).coefs)


@pytest.mark.parametrize("alphas", [0, 10**9, [], [1.0, 0.0], [np.nan], 0.5, "many", [[1.0]]])
def test_bad_alphas(alphas):
    with pytest.raises(InputError, match="alphas must be"):
        logit_path(*draw(0, 30, 2), alphas)


def test_a_separated_unpenalised_column_stays_finite():
    X, y = draw(5, 200, 3)
    with pytest.warns(SeparationWarning, match="'x3'"):
        path = logit_path(np.c_[X, y * (np.arange(200) < 30)], y, 5, penalty_factors={3: 0})
    assert not path.coefs[0, :3].any()
    assert 1 < path.coefs[:, 3].min() <= path.coefs[:, 3].max() < 10


def test_the_plot_names_the_largest_and_keeps_names_as_text():
    names = [r"$\frac$", "_hidden", *"abcdefghijk"]
    path = LogitPath(np.array([2.0, 1.0]), np.outer([0, 1], np.arange(13.0)[::-1]), np.zeros(2), names, [0, 1])
    ax = path.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names[:10]


def test_a_standardised_path_is_plotted_in_standard_units():
    X, y = draw(6, 100, 1)
    path = logit_path(1e4 * X, y, 3, standardize=True)
    assert_allclose(path.plot(Figure().subplots()).lines[0].get_ydata()[::-1], path.coefs[:, 0] * np.std(1e4 * X))


@pytest.mark.parametrize(("is_terminal", "delay", "is_shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_progress_shows_only_on_long_work_in_a_terminal(monkeypatch, is_terminal, delay, is_shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setenv("TERM", "xterm")
    logit_path(*draw(0, 50, 3), 5)
    assert ("Fitting the path" in stream.getvalue()) if is_shown else not stream.getvalue()


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_tall_data_with_a_category_of_many_levels(l1_ratio):
    rng, n, n_levels = np.random.default_rng(0), 30_000, 1_300
    codes, x = rng.integers(n_levels, size=n), 50 + 10 * rng.standard_normal(n)
    y, weights = rng.random(n) < expit(x / 10 - 5 + rng.standard_normal(n_levels)[codes]), rng.integers(0, 3, n)
    X = sparse.hstack([sparse.csr_array(x[:, None]), sparse.eye_array(n_levels, format="csr")[codes]], "csr")
    frame = pd.DataFrame({"x": x, "level": pd.Categorical(codes)})
    path = logit_path(frame, y, [1.0, 0.5, 0.3, 0.2], l1_ratio, sample_weight=weights)
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        best = LogitRegression(alpha, l1_ratio).fit(frame, y, weights)
        slopes = loss_and_slopes(X, y, best.coef_, best.intercept_, weights)[1][0]
        pull = (slopes @ X + alpha * (1 - l1_ratio) * best.coef_[0])[1:]
        assert np.abs(pull).max() < alpha * l1_ratio + 5e-3
        assert np.abs(pull * best.coef_[0, 1:] + alpha * l1_ratio * np.abs(best.coef_[0, 1:])).max() < 1e-2
        least = objective(X, y, best.coef_, best.intercept_, alpha, l1_ratio, weights=weights)
        assert objective(X, y, coef, intercept, alpha, l1_ratio, weights=weights) == pytest.approx(least, rel=1e-6)


def assert_steps_equal_single_fits(X, y, alphas, l1_ratio, weights=None, **options):
    path = logit_path(X, y, alphas, l1_ratio, sample_weight=weights, **options)
    for alpha, coef, intercept in zip(path.alphas, path.coefs, path.intercepts, strict=True):
        best = LogitRegression(alpha, l1_ratio, **options).fit(X, y, weights)
        penalty = alpha, l1_ratio, options.get("penalty_factors", 1.0), 1.0 if weights is None else weights
        least = objective(X, y, best.coef_, best.intercept_, *penalty)
        assert objective(X, y, coef, intercept, *penalty) == pytest.approx(least, rel=1e-6)


def test_a_long_stride_is_not_mistaken_for_the_optimum():
    d = hostile.design(5139)
    X = np.c_[d.X, d.X[:, 0], np.full(len(d.y), 3.0)]
    assert_steps_equal_single_fits(X, d.y, 20, 0.0, lower_bounds={0: 0, 7: 0})


@pytest.mark.parametrize(
    ("n_classes", "unit", "intercept"), [(2, 1, True), (4, 1, True), (3, 1, False), (2, 1e8, True)]
)
def test_a_ridge_path_on_wide_data(n_classes, unit, intercept):
    X, y = draw(0, 60, 200, n_classes, correlation=0.5)
    X[:, 3] *= unit
    X[-5:] = X[:5]
    weights, factors = np.arange(1, 61) % 7 * 1.0, np.linspace(0, 2, 200)
    alphas = np.geomspace(1e3, 1e-2, 6)
    assert_steps_equal_single_fits(X, y, alphas, 0.0, weights, penalty_factors=factors, fit_intercept=intercept)


@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (2, 0.0), (3, 1.0)])
def test_alphas_that_take_no_pass_are_as_accurate_as_the_others(n_classes, l1_ratio, monkeypatch):
    """The columns have heavy tails, and two are almost all zeros, so a straight line is a poor guide in places."""
    rng, (X, y) = np.random.default_rng(0), draw(0, 60_000 // (n_classes - 1), 8, n_classes)
    X[:, 4:] = rng.standard_t(2.5, (len(y), 4)) + y[:, None] / 4
    X[:, 6:] *= 20 * (rng.random((len(y), 2)) < 1e-3)
    verdicts, finish_from = [], ProximalNewton.finish_from

    def recording(*arguments):
        verdicts.append((solution := finish_from(*arguments)).status)
        return solution

    monkeypatch.setattr(ProximalNewton, "finish_from", recording)
    path = logit_path(X, y, 60, l1_ratio)
    assert verdicts.count(Status.CONVERGED) > 10
    model = LogitRegression(l1_ratio=l1_ratio, warm_start=True)
    for alpha, coef, intercept in list(zip(path.alphas, path.coefs, path.intercepts, strict=True))[1::3]:
        model.set_params(alpha=alpha).fit(X, y)
        best = model.history_[-1] * len(y)
        assert objective(X, y, coef, intercept, alpha, l1_ratio) <= best * (1 + 1e-6)
