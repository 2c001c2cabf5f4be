"""Single penalised fits reach the optimum, for every storage, family and choice of units."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from logitkit import InputError, LogitRegression, engine, logit_path
from logitkit.penalties import Penalty
from tests.data.faults import generated
from tests.fitting import FAMILIES, problem_of
from tests.penalties.optimality import draw, objective, relative_gap, violation
from tests.recorded import FAULTS, REFERENCE, read

PENALIZED = {name: case for name, case in (REFERENCE | FAULTS).items() if case.get("options", {}).get("alpha")}


@pytest.mark.parametrize("name", PENALIZED)
def test_recorded_cases(name):
    case = PENALIZED[name]
    data, options, expected = read(case["data"]), case["options"], np.array(case["expect"]["coef"])
    X, y = data[case["expect"]["terms"][1:]].to_numpy(float), data[case["formula"].split()[0]].to_numpy()
    weights = data[options["weights"]].to_numpy() if "weights" in options else np.ones(len(y))
    penalty = options["alpha"], options["l1_ratio"]
    model = LogitRegression(*penalty).fit(X, y, weights)
    assert_array_equal(model.coef_[0] == 0, expected[1:] == 0)
    best = objective(X, y, expected[1:], expected[0], *penalty, weights=weights)
    assert objective(X, y, model.coef_, model.intercept_, *penalty, weights=weights) <= best * (1 + 1e-9)

    precise = engine.fit(problem_of(FAMILIES["logit"], X, y, 1.0 * weights), Penalty(*penalty), precise=True)
    assert_allclose(precise.params, expected, rtol=1e-6)


@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(20, 3), (200, 12), (40, 90), (300, 80)]),
    n_classes=st.integers(2, 4),
    correlation=st.sampled_from([0.0, 0.999]),
    alpha=st.floats(0.05, 10),
    l1_ratio=st.sampled_from([1.0, 0.5, 0.0]),
    has_bounds=st.booleans(),
)
def test_the_optimality_conditions_hold(seed, shape, n_classes, correlation, alpha, l1_ratio, has_bounds):
    rng, (n, p) = np.random.default_rng(seed), shape
    X, y = draw(seed, n, p, n_classes, correlation=correlation)
    X = (X + rng.uniform(0, 20, p)) * 10 ** rng.uniform(-2, 3, p)
    factors, weights = rng.uniform(0.5, 2, p), rng.uniform(0.2, 3, n)
    lower = rng.choice([-np.inf, -0.1, 0.0], p) if has_bounds else -np.inf
    upper = rng.choice([np.inf, 0.05], p) if has_bounds else np.inf
    model = LogitRegression(alpha, l1_ratio, penalty_factors=factors, lower_bounds=lower, upper_bounds=upper)
    model.fit(X, y, weights)
    answer = X, y, model.coef_, model.intercept_, alpha, l1_ratio, factors, weights, lower, upper
    assert violation(*answer) < 1e-4
    assert relative_gap(*answer) < 1e-9


def untidy(X):
    """CSR with 64-bit, unsorted indices, and every entry split in two."""
    rows = sparse.csr_array(X[:, ::-1])
    columns = X.shape[1] - 1 - rows.indices.astype(np.int64)
    return sparse.csr_array((np.repeat(rows.data / 2, 2), np.repeat(columns, 2), 2 * rows.indptr.astype(np.int64)))


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_matrix, untidy, np.asfortranarray])
@pytest.mark.parametrize(("n_classes", "alpha"), [(2, 2.0), (3, 1.5)])
def test_sparse_equals_dense(store, n_classes, alpha):
    X, y = draw(1, 700, 300, n_classes, density=0.05)
    dense, other = (LogitRegression(alpha, 0.9).fit(Z, y) for Z in (X, store(X)))
    assert 5 < np.count_nonzero(dense.coef_) < dense.coef_.size / 2
    assert_array_equal(other.coef_ == 0, dense.coef_ == 0)
    assert_allclose(other.coef_, dense.coef_, atol=1e-4)
    assert relative_gap(X, y, other.coef_, other.intercept_, alpha, 0.9) < 1e-9


@pytest.mark.parametrize("n_classes", [2, 6])
def test_more_coefficients_than_a_hessian_can_hold(n_classes):
    X, y = draw(2, 500, 8_000 // (n_classes - 1), n_classes, density=0.01)
    model = LogitRegression(0.3, 0.02).fit(sparse.csr_array(X), y)
    assert np.count_nonzero(model.coef_) > 4_000
    assert violation(X, y, model.coef_, model.intercept_, 0.3, 0.02) < 1e-4


def test_a_category_equals_its_dummies():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"x": rng.normal(50, 9, 4_000), "shop": rng.integers(100, 190, 4_000).astype(str)})
    y = 1 * (rng.logistic(size=4_000) < (frame.x - 50) / 9 + (frame.shop < "110")).to_numpy()
    model = LogitRegression(4.0, 1.0).fit(frame, y)
    assert 0 < np.count_nonzero(model.coef_) < 45
    assert relative_gap(pd.get_dummies(frame).to_numpy(float), y, model.coef_, model.intercept_, 4.0, 1.0) < 1e-9


@pytest.mark.parametrize("make", generated.CASES)
def test_inputs_that_mislead_a_sample(make):
    X, y = make()
    X = np.c_[X, np.random.default_rng(0).standard_normal((len(y), 2))]
    model = LogitRegression(0.05, 1.0).fit(X, y)
    precise = engine.fit(problem_of(FAMILIES["logit"], X, y), Penalty(0.05, 1.0), precise=True).params
    assert violation(X, y, precise[1:], precise[0], 0.05, 1.0) < 1e-6
    best = objective(X, y, precise[1:], precise[0], 0.05, 1.0)
    assert objective(X, y, model.coef_, model.intercept_, 0.05, 1.0) <= best * (1 + 1e-9)


@pytest.mark.parametrize("size", [1e6, 1e12])
def test_a_far_outlier_does_not_hold_its_coefficient_back(size):
    X, y = draw(0, 500, 3)
    plain = LogitRegression(1.0, 1.0).fit(X, y).coef_
    far = np.sign(plain) * [size, 0, 0]
    assert_allclose(LogitRegression(1.0, 1.0).fit(np.r_[X, far], np.r_[y, 1]).coef_, plain, atol=1e-4)


@pytest.mark.parametrize("n_rows", [500, 40_000])
@pytest.mark.parametrize("size", [1e4, 1e7, 1e10])
def test_outliers_that_lose_their_pull_leave_no_trace(n_rows, size):
    X, y = draw(0, n_rows, 30)
    plain = LogitRegression(2.0, 1.0).fit(X, y)
    far = np.zeros((n_rows // 500, 30))
    far[:, :3] = size * np.sign(plain.coef_[0, :3]) * [1, 1, 0.1]
    places = np.arange(len(far)) * 500
    model = LogitRegression(2.0, 1.0).fit(np.insert(X, places, far, axis=0), np.insert(y, places, 1))
    reached, best = (objective(X, y, fit.coef_, fit.intercept_, 2.0, 1.0) for fit in (model, plain))
    assert reached <= best * (1 + 1e-9)


@pytest.mark.parametrize("n_events", [700, 780, 792, 804, 1_500])
def test_a_step_that_overshoots_until_the_curvature_underflows(n_events):
    """Newton's first step gives the lone non-event a linear predictor near -n_events, where exp underflows."""
    X, y, weights = np.array([[0.0], [0.0], [1.0]]), np.array([1, 0, 0]), np.array([20.0 * n_events, 20, 1])
    for alpha in (1e-4, 1e-3, 1e-2):
        model = LogitRegression(alpha, 1.0).fit(X, y, weights)
        assert model.predict_proba([[1.0]])[0, 1] == pytest.approx(alpha, rel=0.05)


@pytest.mark.parametrize("n_others", [0, 80])
def test_a_raw_cubic_in_the_year(n_others):
    """With so small an alpha, the unpenalised fit bounds the optimum closely from above."""
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 2_000)
    y = 1 * (rng.logistic(size=2_000) < ((year - 2005) / 8) ** 3 - (year - 2005) / 8)
    X = np.c_[year, year**2, year**3, rng.standard_normal((2_000, n_others))]
    free, single, path = LogitRegression().fit(X, y), LogitRegression(1e-9, 1.0).fit(X, y), logit_path(X, y, [1, 1e-9])
    ceiling = objective(X, y, free.coef_, free.intercept_, 1e-9, 1.0)
    assert objective(X, y, single.coef_, single.intercept_, 1e-9, 1.0) <= ceiling * (1 + 1e-9)
    assert objective(X, y, path.coefs[1], path.intercepts[1], 1e-9, 1.0) <= ceiling * (1 + 1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_and_link(name):
    family, rng = FAMILIES[name], np.random.default_rng(4)
    X = rng.uniform(-1, 1, (600, 40))
    latent = X[:, 0] - X[:, 1] + rng.logistic(size=600)
    y = np.digitize(latent, np.linspace(-2, 2, family.n_classes + 1)[1:-1] + 1.5 * (name == "log"))
    problem = problem_of(family, X, y, strata=np.arange(600) // 6 if name == "conditional" else None)
    params = engine.fit(problem, Penalty(15.0, 1.0), precise=True).params
    with engine.computing(problem):
        gradient = family.at(problem.source.whole, params).gradient
    coef, pull = (family.coef(vector)[:, int(problem.intercept) :] for vector in (params, gradient))
    assert 2 <= np.count_nonzero(coef.any(axis=0)) < 20
    assert_allclose(family.coef(gradient)[:, : int(problem.intercept)], 0, atol=1e-4)
    assert_allclose(gradient[len(gradient) - family.n_extras :], 0, atol=1e-4)
    assert np.abs(pull).max() <= 15 + 1e-4
    if family.n_outputs == 1:
        assert_allclose(pull[coef != 0], -15 * np.sign(coef[coef != 0]), rtol=1e-5)


def test_classes_under_the_lasso_need_not_sum_to_zero():
    X, y = draw(5, 400, 6, 3)
    model = LogitRegression(8.0, 1.0).fit(X, y)
    assert np.abs(model.coef_.sum(axis=0)).max() > 0.1
    assert_array_equal(np.median(model.coef_, axis=0), 0)
    assert abs(model.intercept_.sum()) < 1e-12


def test_standardize_makes_units_irrelevant():
    X, y = draw(6, 300, 5)
    units = np.array([1e-6, 1, 1e3, 1e9, 7])
    plain = LogitRegression(9.0, 0.7).fit(X / X.std(axis=0), y).coef_ / X.std(axis=0)
    assert_allclose(LogitRegression(9.0, 0.7, standardize=True).fit(X * units, y).coef_ * units, plain, rtol=1e-4)


def test_a_warm_start_is_used():
    X, y = draw(7, 300, 8, 3)
    model = LogitRegression(4.0, 1.0, warm_start=True).fit(X, y)
    coef = model.coef_
    assert model.fit(X, y).n_iter_[0] == 1
    assert_allclose(model.coef_, coef, atol=1e-5)


@pytest.mark.parametrize("n_columns", [3, 900])
def test_a_missing_value_is_named(n_columns):
    X, y = draw(8, 200, n_columns)
    X[7, 2] = np.nan
    with pytest.raises(InputError, match=r"'x2' contains NaN.* row 7"):
        LogitRegression(5.0, 1.0).fit(X, y)


def test_a_small_fit_compiles_nothing():
    script = (
        "import sys, numpy as np, logitkit; X = np.random.default_rng(0).normal(size=(500, 40));"
        "logitkit.LogitRegression(1.0, 1.0).fit(X, X[:, 0] > 0); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    ("alpha", "options"),
    [
        (1.0, {}),
        (0.02, {}),  # nearly separated, so that sweeps crawl
        (1.0, {"l1_ratio": 0.5, "lower_bounds": -0.3, "upper_bounds": 0.6}),
        (1.0, {"fit_intercept": False}),
    ],
)
def test_sweeps_over_sparse_columns_reach_the_optimum(alpha, options):
    """Among the columns are a year, a duplicate, and a category's levels, which add up to the intercept."""
    (X, y), rng = draw(9, 900, 1_300, density=0.01), np.random.default_rng(9)
    X = np.c_[np.abs(X), np.abs(X[:, 0]), np.eye(6)[rng.integers(0, 6, 900)], rng.normal(2_000, 5, 900)]
    weights, options = rng.integers(0, 3, 900), {"l1_ratio": 1.0} | options
    swept, dense = (LogitRegression(alpha, **options).fit(Z, y, weights) for Z in (sparse.csr_array(X), X))
    reached, best = (
        objective(X, y, fit.coef_, fit.intercept_, alpha, options["l1_ratio"], weights=weights)
        for fit in (swept, dense)
    )
    assert reached == pytest.approx(best, rel=1e-9)
    assert swept.history_[-1] * weights.sum() == pytest.approx(reached, rel=1e-9)


@pytest.mark.parametrize("n_events", [700, 792, 1_500])
def test_sweeps_recover_a_column_whose_curvature_has_underflowed(n_events):
    """As above, beside enough other columns for sparse_subproblem.py."""
    others, codes = draw(0, 700, 1_300, density=0.02)
    X = sparse.block_diag([[[0.0], [0.0], [1.0]], others], format="csr")
    y, weights = np.r_[1, 0, 0, codes], np.r_[20.0 * n_events, 20, 1, np.full(700, 0.01)]
    model = LogitRegression(1e-2, 1.0).fit(X, y, weights)
    assert model.predict_proba(X[[2]])[0, 1] == pytest.approx(1e-2, rel=0.05)
