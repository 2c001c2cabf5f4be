"""The numerical core of absorbed effects, against Newton's method with the dummies written out."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import null_space, orth
from scipy.optimize import linprog

from logitkit import threads
from logitkit.absorbed import factors, fit_absorbed, hessian
from logitkit.chunk import Chunk
from logitkit.errors import InputError, SeparationError
from logitkit.families import Binomial
from logitkit.links import LINKS
from logitkit.matrices import from_array
from logitkit.solvers.curvature import Cholesky


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """The references' matrices are small, and BLAS threads only slow them."""
    with threads.one_blas_thread():
        yield


def absorb(X, y, codes, link="logit", weights=None, offset=None):
    chunk = Chunk(from_array(X, intercept=False), 1.0 * y, weights, offset)
    return fit_absorbed(Binomial(LINKS[link]), chunk, codes, [f"x{j}" for j in range(X.shape[1])])


def errors(fit):
    return np.linalg.norm(fit.mix @ Cholesky(fit.information).inverse_root(), axis=1)


def summed(fit, by_level, codes):
    return sum(
        own[levels.searchsorted(new)] for own, levels, new in zip(by_level, fit.effects.levels, codes, strict=True)
    )


def is_undetermined(fit, X, codes):
    in_columns, in_levels = fit.dependencies
    return (np.abs(X @ in_columns + summed(fit, in_levels, codes)) > 1).any(axis=1)


def dummies(codes):
    return np.hstack([1.0 * (own[:, None] == np.unique(own)) for own in codes])


def outcomes(rng, X, codes, trials=1):
    eta = X @ rng.normal(0, 0.4, X.shape[1]) + sum(rng.normal(0, 0.6, own.max() + 1)[own] for own in codes)
    return rng.binomial(trials, LINKS["logit"].probability(eta)) / trials


def panel(n=600, sizes=(30, 6)):
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(n, 2)), [rng.integers(size, size=n) for size in sizes]
    return X, outcomes(rng, X, codes), codes


def separated_rows(design, y):
    """By a linear program: the rows to which some direction gives a positive margin, while none has a negative one."""
    signed = np.vstack([design[y > 0], -design[y < 1]])
    n, k = signed.shape
    limits = sparse.hstack([sparse.csr_array(-signed), sparse.eye_array(n)])
    found = linprog(np.r_[np.zeros(k), -np.ones(n)], limits, np.zeros(n), bounds=[(None, None)] * k + [(0, 1)] * n)
    return np.unique(np.r_[np.flatnonzero(y > 0), np.flatnonzero(y < 1)][found.x[k:] > 0.5])


def assert_matches_dummies(fit, X, y, codes, link="logit", weights=None, offset=None):
    rows, link = fit.rows, LINKS[link]
    weights, offset = 1.0 if weights is None else weights[rows], 0.0 if offset is None else offset[rows]
    basis, p = orth(dummies([own[rows] for own in codes])), X.shape[1]
    design = np.hstack([X[rows], basis])
    eta = X[rows] @ fit.coef + summed(fit, fit.effects.values, [own[rows] for own in codes])
    losses, slopes, curvatures = (weights * terms for terms in link.terms(eta + offset, y[rows]))
    step = np.linalg.solve(design.T * curvatures @ design, design.T @ slopes)  # the distance left to the optimum
    covariance = np.linalg.inv(design.T * (weights * link.information(eta + offset)[0]) @ design)
    assert fit.converged
    assert fit.effects.n_free == basis.shape[1]
    assert (np.abs(step) < 1e-6 * np.sqrt(covariance.diagonal()))[:p].all()
    assert slopes @ design @ step < 1e-8
    assert_allclose(fit.loglik, -losses.sum(), rtol=1e-10)
    assert_allclose(errors(fit), np.sqrt(covariance.diagonal()[:p]), rtol=1e-6)
    # Each row's influence on the coefficients, of which every sandwich is a sum of squares.
    root = Cholesky(fit.information).inverse_root()
    influence = (
        Binomial(link).at(fit.chunk, fit.params).slopes[:, None]
        * fit.chunk.matrix.to_dense()
        @ root
        @ root.T
        @ fit.mix.T
    )
    assert_allclose(influence / errors(fit), slopes[:, None] * design @ covariance[:, :p] / errors(fit), atol=1e-6)
    assert np.count_nonzero(np.concatenate(fit.effects.values)) <= fit.effects.n_free  # the references are 0


@example(47, 3, 1, "probit")  # three factors separate rows that no two do
@example(99, 3, 3, "logit")  # and a column varies only in those rows
@example(385, 4, 1, "cloglog")  # some rows' curvatures never settle
@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(0, 3), st.sampled_from(["logit", "probit", "cloglog"]))
def test_matches_dummies_or_names_separation(seed, n_factors, p, link):
    rng = np.random.default_rng(seed)
    n = rng.integers(40, 200)
    X, codes = rng.normal(size=(n, p)), [3 * rng.integers(rng.integers(1, n // 4), size=n) for _ in range(n_factors)]
    trials = rng.integers(1, 4, n) if seed % 3 == 0 else 1
    y, offset = outcomes(rng, X, codes, trials), rng.normal(0, 0.3, n) if seed % 2 else None
    weights = trials * rng.choice([0.0, 0.5, 1.0, 1.0, 7.0], n) if seed % 3 < 2 else None
    rows = np.arange(n) if weights is None else np.flatnonzero(weights)
    D = dummies(codes)[rows]
    by_effects, by_all = (separated_rows(design, y[rows]) for design in (D, np.hstack([X[rows], D])))
    if len(by_effects) == len(rows) or len(by_all) > len(by_effects):
        with pytest.raises(InputError, match="perfectly"):
            absorb(X, y, codes, link, weights, offset)
        return
    fit = absorb(X, y, codes, link, weights, offset)
    assert_array_equal(fit.rows, np.delete(rows, by_effects))
    assert sum(fit.n_constant_rows) + fit.n_separated_rows == len(by_effects)
    rank = np.linalg.matrix_rank(np.hstack([X, dummies(codes)])[fit.rows])
    assert fit.effects.n_free + np.count_nonzero(~fit.is_aliased) == rank
    # A new row has a prediction exactly if it is a combination of the fitted ones.
    new = [rng.choice(levels, 20) for levels in fit.effects.levels]
    new_X, fitted = X[rng.choice(fit.rows, 20)], [own[fit.rows] for own in codes]
    both = np.hstack([np.vstack([X[fit.rows], new_X]), dummies(list(map(np.append, fitted, new)))])
    breaks = np.abs(both[-20:] @ null_space(both[:-20], rcond=1e-10)).max(axis=1, initial=0) > 1e-7
    assert_array_equal(is_undetermined(fit, new_X, new), breaks)
    assert not is_undetermined(fit, X[fit.rows], fitted).any()
    if fit.is_aliased.any():
        X = X[:, ~fit.is_aliased]
        fit = absorb(X, y, codes, link, weights, offset)
    assert_matches_dummies(fit, X, y, codes, link, weights, offset)


@pytest.mark.parametrize("max_exact_levels", [0, hessian.MAX_EXACT_LEVELS])
@pytest.mark.parametrize("n_years", [0, 70])
def test_a_chain_of_firms(monkeypatch, max_exact_levels, n_years):
    monkeypatch.setattr(hessian, "MAX_EXACT_LEVELS", max_exact_levels)
    monkeypatch.setattr(hessian, "MAX_ITERATIONS", 60)  # too few for the diagonal preconditioner
    monkeypatch.setattr(factors, "ABSORBED_THREAD_ROWS", 1_000)
    rng = np.random.default_rng(1)
    worker = np.repeat(np.arange(200), 18)
    codes = [worker, worker + rng.integers(3, size=3_600)] + ([rng.integers(n_years, size=3_600)] if n_years else [])
    X = rng.normal(size=(3_600, 2))
    y = outcomes(rng, X, codes, 3)
    X[:, 0] += codes[1] / 20
    fit = absorb(X, y, codes)
    assert_matches_dummies(fit, X, y, codes)
    determined = absorb(np.c_[np.sqrt(codes[1]) + np.sin(worker), X, X[:, 0] - codes[1] ** 2], y, codes)
    assert_allclose(determined.coef, [np.nan, *fit.coef, np.nan], rtol=1e-7)


def test_the_kernels_agree_with_numpy(monkeypatch):
    X, y, codes = panel()
    X = np.c_[X, X**2, X[:, 0] * X[:, 1]]  # four columns at a time, and one more
    monkeypatch.setattr(factors, "MAX_PLAIN_ENTRIES", 0)
    monkeypatch.setattr(factors, "ABSORBED_THREAD_ROWS", 100)
    monkeypatch.setattr(factors, "ABSORBED_TILE_ENTRIES", 0)
    assert_matches_dummies(absorb(X, y, codes), X, y, codes)


def test_raw_units_change_nothing():
    X, y, codes = panel()
    t = np.round(5 * X[:, 0])
    plain = absorb(np.c_[t, t**2, t**3, X[:, 1]], y, codes)
    raw = absorb(np.c_[2000 + t, (2000 + t) ** 2, (2000 + t) ** 3, 1e-9 * (X[:, 1] + 1e5 * codes[0])], y, codes)
    assert_allclose(raw.loglik, plain.loglik, rtol=1e-9)
    assert_allclose(raw.coef[2:] * [1, 1e-9], plain.coef[2:], rtol=1e-6)
    assert_allclose(errors(raw)[2:] * [1, 1e-9], errors(plain)[2:], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-12, 1e9])
def test_the_scale_of_weights_changes_no_coefficient(scale):
    X, y, codes = panel()
    assert_allclose(absorb(X, y, codes, weights=np.full(len(y), scale)).coef, absorb(X, y, codes).coef, rtol=1e-7)


def test_an_outlier_is_not_separation():
    X, y, codes = panel()
    X[0, 0] = 1e6 * (2 * y[0] - 1) * np.sign(absorb(X, y, codes).coef[0])
    assert_allclose(absorb(X, y, codes).coef, absorb(X[1:], y[1:], [own[1:] for own in codes]).coef, rtol=1e-6)


def test_age_period_and_cohort_have_one_more_dependency():
    X, y, (age, period) = panel(sizes=(6, 5))
    codes = [age, period, period - age + 5]
    fit = absorb(X, y, codes)
    assert_matches_dummies(fit, X, y, codes)
    assert fit.effects.is_n_free_exact
    assert is_undetermined(fit, X[:2], [[2, 2], [2, 2], [5, 6]]).tolist() == [False, True]


def test_sums_across_components_are_undetermined():
    X, y, (worker, firm) = panel(sizes=(10, 3))
    fit = absorb(X, y, [worker, firm + 3 * (worker >= 5)])
    assert np.flatnonzero(fit.effects.values[1] == 0).tolist() == [0, 3]
    assert is_undetermined(fit, X[:3], [[0, 0, 7], [1, 4, 4]]).tolist() == [False, True, False]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separating_columns_are_named(link):
    X, y, codes = panel()
    rare = 1.0 * (y == 1) * (np.arange(len(y)) < 12)
    for extra, names in ((rare + np.cos(codes[0]), "'x2'"), (rare + X[:, 1], "'x[12]', 'x[12]'")):
        with pytest.raises(SeparationError, match=f"for {names}: .* predicts {rare.sum():g} of"):
            absorb(np.c_[X, extra], y, codes, link)


def test_bad_input_is_refused():
    X, y, codes = panel()
    with pytest.raises(InputError, match="log link"):
        absorb(X, y, codes, "log")
    X[5, 1] = np.nan
    with pytest.raises(InputError, match="'x1'"):
        absorb(X, y, codes)
