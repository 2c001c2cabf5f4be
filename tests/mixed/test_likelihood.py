"""The marginal likelihood against brute force, and its derivatives against differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from logitkit.mixed import hessians, nesting
from logitkit.mixed.fit import marginal_likelihood
from tests.mixed.brute_force import dense_laplace, dense_modes, on_a_grid, square_root
from tests.mixed.models import FAMILIES, ONE_FACTOR, STRUCTURES, simulate

seeds, families = st.integers(0, 10**6), st.sampled_from(FAMILIES)
SIZES = (1, 2, 9, 5, 1, 12, 7, 3, 8, 6, 10, 9)


def somewhere(model, seed, scale=0.7):
    """The likelihood, arbitrary parameters, and each term's covariance there."""
    likelihood, rng = marginal_likelihood(model.chunk(), model.family, model.terms), np.random.default_rng(seed)
    coef = np.concatenate([rng.normal(0, 0.5, 3), np.cumsum(rng.uniform(0.5, 2, model.family.n_extras))])
    theta = rng.normal(0, scale, len(likelihood.factor.rows))
    factor, covariances = likelihood.factor.matrix(theta), {}
    for place, span, transform in zip(likelihood.order, likelihood.factor.spans, likelihood.transforms, strict=True):
        covariances[place] = transform @ factor[span, span] @ factor[span, span].T @ transform.T
    return likelihood, np.concatenate([coef, theta]), [covariances[place] for place in sorted(covariances)]


@given(seeds, st.sampled_from(ONE_FACTOR), families)
def test_quadrature_is_the_integral(seed, structure, family):
    model = simulate(seed, structure, family, SIZES, max_trials=2)
    likelihood, params, (covariance,) = somewhere(model, seed, scale=0.4)
    integral = on_a_grid(model, params[: likelihood.n_coef], covariance, 101 if len(covariance) > 1 else 400)
    assert -likelihood.at(params, 47).value == pytest.approx(integral, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_quadrature_is_the_integral_at_a_huge_variance(family):
    model = simulate(0, "intercept", family, SIZES, sd=5)
    likelihood, params, _ = somewhere(model, 0)
    params[-1] = 30.0
    integral = on_a_grid(model, params[:-1], np.array([[900.0]]), 10_000)
    assert -likelihood.at(params, 2047).value == pytest.approx(integral, abs=1e-6)


@given(seeds, st.sampled_from(STRUCTURES), families)
def test_laplace_matches_dense_matrices(seed, structure, family):
    model = simulate(seed, structure, family, SIZES, max_trials=2)
    likelihood, params, covariances = somewhere(model, seed)
    expected = dense_laplace(model, params[: likelihood.n_coef], covariances)
    assert -likelihood.at(params, 1).value == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("structure", STRUCTURES)
@given(seed=seeds, family=families, n_points=st.sampled_from([1, 2, 3, 7]))
def test_the_gradient_is_exact(structure, seed, family, n_points):
    likelihood, params, _ = somewhere(simulate(seed, structure, family, SIZES, max_trials=2), seed)
    point = likelihood.at(params, n_points if structure in ONE_FACTOR else 1)
    step = 1e-5 * np.random.default_rng(seed).normal(size=len(params))
    up, down = (likelihood.at(params + sign * step, point.n_points).value for sign in (1, -1))
    assert point.gradient @ step == pytest.approx((up - down) / 2, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize(
    "structure", ["slope", "uncorrelated", "nested slopes", "crossed slopes", "nested and crossed"]
)
def test_modes_and_all_errors_match_dense_matrices(structure):
    model = simulate(2, structure, "logit", (12,) * 24, max_trials=12)
    fit = model.fit(1)
    covariances = [term.covariance for term in fit.terms]
    value, u, inverse = dense_modes(model, fit.coef, covariances)
    assert fit.log_likelihood == pytest.approx(value, abs=1e-6)
    first = 0
    for term in fit.terms:
        places = first + np.arange(term.modes.size).reshape(term.modes.shape)
        scale, first = square_root(term.covariance), first + term.modes.size
        assert_allclose(term.modes, u[places] @ scale.T, atol=1e-7)
        blocks = inverse[places[:, :, None], places[:, None]]
        assert_allclose(term.mode_covariances, scale @ blocks @ scale.T, atol=1e-7)

    def at(params):
        rest, moved = iter(params[fit.n_coef :]), []
        for term in model.terms:
            lower = np.tri(len(term.columns)) if term.correlated else np.eye(len(term.columns))
            lower[lower > 0] = [next(rest) for _ in range(int(lower.sum()))]
            moved.append(lower + np.tril(lower, -1).T)
        return dense_laplace(model, params[: fit.n_coef], moved)

    # A step of h standard errors in any direction costs h^2 / 2, with no slope.
    for direction in np.random.default_rng(0).normal(size=(3, len(fit.params))):
        step = 0.03 * np.linalg.cholesky(fit.covariance) @ direction / np.linalg.norm(direction)
        up, down = at(fit.params + step), at(fit.params - step)
        assert (2 * value - up - down) / 0.03**2 == pytest.approx(1, rel=3e-3)
        assert abs(up - down) / 0.06 < 1e-3


@pytest.mark.parametrize(("structure", "family"), [("intercept", "ordinal"), ("slope", "logit"), ("slope", "cloglog")])
@pytest.mark.parametrize("n_points", [5, 31])
def test_louis_identity_changes_no_error(structure, family, n_points, monkeypatch):
    model = simulate(3, structure, family, sd=0.7)
    by_differences = model.fit(n_points)
    monkeypatch.setattr(hessians, "MIN_LOUIS_WORK", 0)
    monkeypatch.setattr(hessians, "MIN_LOUIS_COEF", 0)
    assert_allclose(np.diag(model.fit(n_points).covariance), np.diag(by_differences.covariance), rtol=2e-3)
    if n_points == 31:
        likelihood, params, _ = somewhere(model, 0, scale=0.3)
        assert hessians._checked_coef_root(likelihood, likelihood.at(params, n_points)) is not None


@pytest.mark.parametrize("structure", ["intercept", "slope", "nested slopes"])
def test_blocks_and_threads_change_nothing(structure, monkeypatch):
    model = simulate(4, structure, sizes=(12,) * 60)
    whole = model.fit()
    monkeypatch.setattr(nesting, "MIXED_BLOCK_ROWS", 100)
    assert len(marginal_likelihood(model.chunk(), model.family, model.terms).blocks) > 4
    serial, threaded = model.fit(n_jobs=1), model.fit(n_jobs=2)
    assert np.array_equal(serial.covariance, threaded.covariance)
    assert_allclose(serial.params, whole.params, atol=1e-7)
    for mine, other in zip(serial.terms, whole.terms, strict=True):
        assert_allclose(mine.modes, other.modes, atol=1e-6)


def test_groups_are_sorted_past_sixteen_bits():
    codes = np.random.default_rng(0).integers(0, 200_000, 5_000)
    term = simulate(0).terms[0]._replace(codes=codes, n_groups=200_000)
    assert np.array_equal(*nesting.independent_blocks([term], may_split=False), np.argsort(codes, kind="stable"))
