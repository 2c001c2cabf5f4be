from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog, minimize
from scipy.special import expit, logsumexp

from logitkit import ConvergenceWarning, engine
from logitkit.families import conditional
from logitkit.penalties import Penalty
from logitkit.solvers.firth_objective import FirthObjective
from tests.fitting import FAMILIES, problem_of

seeds = st.integers(0, 10**6)


def random_problem(name, seed, n=40):
    rng, family = np.random.default_rng(seed), FAMILIES[name]
    X, y = rng.normal(size=(n, 2)), rng.permutation(np.arange(n) % family.n_classes)
    weights, offset = 1.0 * rng.integers(1, 4, n), None if name == "multinomial" else rng.normal(size=n) / 20
    return problem_of(family, X, y, weights, offset, np.arange(n) % 6 if name == "conditional" else None)


def near_the_null(objective, seed):
    return objective.null_params() + np.random.default_rng(seed).normal(size=objective.n_params) / 50


def differences(function, params):
    return np.array([(function(params + step) - function(params - step)) / 2e-6 for step in np.eye(len(params)) * 1e-6])


@pytest.mark.parametrize("name", FAMILIES)
@given(seeds)
def test_derivatives_match_finite_differences(name, seed):
    objective = random_problem(name, seed).objective(Penalty(0.7))
    params = near_the_null(objective, seed)
    with np.errstate(all="ignore"):
        gradient = differences(lambda at: objective.at(at).value, params)
        assert_allclose(objective.at(params).gradient, gradient, rtol=1e-6, atol=1e-6)
        if objective.has_exact_hessian:
            hessian = differences(lambda at: objective.at(at).gradient, params)
            assert_allclose(objective.hessian(params), hessian, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
@given(seeds)
def test_products_and_margins_match_the_matrices_that_they_spare(name, seed):
    objective = random_problem(name, seed).objective()
    family, chunk = objective.family, objective.source.whole
    step = np.random.default_rng(seed).normal(size=objective.n_params)
    with np.errstate(all="ignore"):
        local = family.at(chunk, near_the_null(objective, seed))
    assert_allclose(local.hessian_times(step), local.hessian() @ step, rtol=1e-9, atol=1e-9)
    margins = family.comparisons(chunk) @ step
    assert_allclose(family.margin_range(chunk, step), (margins.min(), margins.max()), atol=1e-12)


@pytest.mark.parametrize("size", [2, 6])
def test_a_conditional_likelihood_is_the_same_on_sparse_columns(size, monkeypatch):
    rng, locals_ = np.random.default_rng(0), []
    X = sparse.csr_array(np.eye(100)[rng.integers(100, size=300)] * rng.uniform(1, 2, (300, 1)))
    for limit in (0, np.inf):
        monkeypatch.setattr(conditional, "MAX_DENSE_MATCHED_ENTRIES", limit)
        problem = problem_of(FAMILIES["conditional"], X, np.arange(300) % 2, None, None, np.arange(300) // size, True)
        local = problem.family.at(problem.source.whole, np.linspace(-1, 1, 100))
        locals_.append((local.chunk.matrix.entries_per_row, local.gradient, local.hessian()))
    assert locals_[0][0] < 10 < locals_[1][0]
    assert_allclose(locals_[0][1], locals_[1][1], atol=1e-12)
    assert_allclose(locals_[0][2], locals_[1][2], atol=1e-12)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "cauchit", "multinomial"])
@given(seeds)
def test_firths_gradient_matches_finite_differences(name, seed):
    objective = FirthObjective.of(random_problem(name, seed).objective())
    params = near_the_null(objective, seed)
    assert_allclose(objective.at(params).gradient, differences(lambda at: objective.at(at).value, params), 1e-6, 1e-6)


@given(seeds)
def test_the_conditional_loss_is_a_sum_over_subsets(seed):
    rng = np.random.default_rng(seed)
    X, y, strata, coef = rng.normal(size=(24, 2)), np.arange(24) % 2, rng.integers(0, 4, 24), rng.normal(size=2) * 30
    expected = 0.0
    for rows in (np.flatnonzero(strata == stratum) for stratum in range(4)):
        subsets = [(X[list(subset)] @ coef).sum() for subset in combinations(rows, y[rows].sum())]
        expected += logsumexp(subsets) - X[rows] @ coef @ y[rows]
    with np.errstate(all="ignore"):
        loss = problem_of(FAMILIES["conditional"], X, y, strata=strata).objective().at(coef).value
    assert_allclose(loss, expected, rtol=1e-12, atol=1e-12)


def test_the_ordinal_loss_is_of_differences_of_cumulative_probabilities():
    rng = np.random.default_rng(0)
    X, y, params = rng.normal(size=(30, 2)), np.arange(30) % 4, np.array([0.4, 1.0, -2.0, 0.5, 2.0])
    below = expit(np.array([-np.inf, 0, 0.5, 2, np.inf])[:, None] - 0.4 - X @ params[1:3])
    loss = problem_of(FAMILIES["ordinal"], X, y).objective(centred=False).at(params).value
    assert_allclose(loss, -np.log(np.diff(below, axis=0)[y, np.arange(30)]).sum(), rtol=1e-12)


def comparisons_of(name, X, y, strata):
    Z = np.column_stack([np.ones(len(y)), X])
    if name == "conditional":
        return np.array(
            [X[i] - X[j] for i in np.flatnonzero(y) for j in np.flatnonzero(1 - y) if strata[i] == strata[j]]
        )
    if name == "ordinal":
        return np.array([np.r_[X[i], np.eye(3)[j]] * (1 if y[i] > j else -1) for i in range(len(y)) for j in range(3)])
    if name == "multinomial":
        return np.array([np.kron((np.eye(3)[y[i]] - other)[1:], Z[i]) for i in range(len(y)) for other in np.eye(3)])
    return np.vstack([Z[y == 1], -Z[(y == 0) | (name == "log")]])


@pytest.mark.filterwarnings("ignore::logitkit.errors.LogitkitWarning")
@pytest.mark.parametrize("name", FAMILIES)
@given(seeds)
def test_separation_and_its_terms_match_linear_programs(name, seed):
    rng, family, n = np.random.default_rng(seed), FAMILIES[name], 16
    X = np.column_stack([rng.integers(-2, 3, n), rng.permutation(n) < 3, rng.permutation(n) < 13]) * 1.0
    y = np.argsort(np.argsort(X[:, 0] + rng.normal(size=n) * rng.choice([0.3, 3]))) * family.n_classes // n
    strata = np.argsort(np.argsort(y, kind="stable")) % 4 if name == "conditional" else None
    A = comparisons_of(name, X, y, strata)
    if np.linalg.matrix_rank(A) < A.shape[1]:
        X, A = X[:, :1], comparisons_of(name, X[:, :1], y, strata)
    columns = [f"x{j}" for j in range(X.shape[1])]
    names = {"conditional": columns, "ordinal": [*columns, "Intercept", None, None]}.get(
        name, ["Intercept", *columns] * 2
    )
    objectives = np.vstack([np.eye(A.shape[1]), -np.eye(A.shape[1])])
    moves = [linprog(c, -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7 for c in objectives]
    expected = {names[j % A.shape[1]] for j in np.flatnonzero(moves)}

    separation = engine.fit(problem_of(family, X, y, strata=strata)).separation
    assert (separation is not None) == bool(expected)
    assert separation is None or set(separation.terms) == expected - {None}


def test_the_log_link_reaches_an_optimum_on_the_edge_of_the_model():
    x = np.linspace(0, 1, 60)
    y = 1.0 * ((np.arange(60) * 7 % 10 < 10 * x) | (x > 0.8))
    with pytest.warns(ConvergenceWarning, match="probability of 1"):
        intercept, slope = engine.fit(problem_of(FAMILIES["log"], x[:, None], y)).params

    def loss(intercept, slope):
        eta = intercept + slope * x
        return -eta[y == 1].sum() - np.log(-np.expm1(eta[y == 0])).sum()

    along_the_edge = minimize(lambda slope: loss(-slope[0], slope[0]), [1.0], method="Nelder-Mead", tol=1e-12)
    assert -1e-8 < intercept + slope < 0
    assert_allclose(loss(intercept, slope), along_the_edge.fun, rtol=1e-9)


def test_a_conditional_fit_is_not_swamped_by_an_outlier():
    rng = np.random.default_rng(0)
    X, strata = rng.normal(size=(500, 2)), np.arange(500) // 5
    y = 1.0 * (X[:, 0] > rng.logistic(size=500))
    case = np.argmax(y)
    X[case, 0] = 1e9  # certain to be drawn, so it tells nothing
    with_it = engine.fit(problem_of(FAMILIES["conditional"], X, y, strata=strata), precise=True)
    X, y, strata = (np.delete(values, case, axis=0) for values in (X, y, strata))
    without = engine.fit(problem_of(FAMILIES["conditional"], X, y, strata=strata), precise=True)
    assert_allclose(with_it.params, without.params, rtol=1e-7)
