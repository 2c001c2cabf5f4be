"""Identities, boundaries and refusals."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from logitkit.chunk import Chunk
from logitkit.errors import InputError, SeparationError
from logitkit.matrices import Indicators, from_blocks
from logitkit.mixed.fit import MAX_POINTS, fit_mixed
from logitkit.mixed.limits import sd_limits
from tests.mixed.brute_force import dense_laplace, on_a_grid
from tests.mixed.models import FAMILIES, STRUCTURES, Model, coef_errors, hard_design, plain_fit, simulate, term

N_DESIGNS = int(os.environ.get("LOGITKIT_DESIGNS", 40))


def assert_same(fit, other):
    errors = np.sqrt(np.diag(fit.covariance))
    assert fit.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-7)
    assert (np.abs(fit.params - other.params) <= 1e-5 * errors).all()
    assert_allclose(np.sqrt(np.diag(other.covariance)), errors, rtol=2e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_order_and_labels_change_nothing(structure):
    model, rng = simulate(5, structure, max_trials=3), np.random.default_rng(0)
    other = model.take(rng.permutation(len(model.y)))
    labels = [rng.permutation(t.n_groups + 2) for t in other.terms]  # two groups have no rows
    terms = [t._replace(codes=new[t.codes], n_groups=len(new)) for t, new in zip(other.terms, labels, strict=True)]
    fit, shuffled = model.fit(), other._replace(terms=terms).fit()
    assert_same(fit, shuffled)
    for mine, theirs, new in zip(fit.terms, shuffled.terms, labels, strict=True):
        assert_allclose(theirs.modes[new[:-2]], mine.modes, atol=1e-6)
        assert not theirs.modes[new[-2:]].any()
        assert_allclose(theirs.mode_errors[new[-1]], theirs.sds)


@pytest.mark.parametrize("structure", ["slope", "uncorrelated", "crossed slopes"])
@pytest.mark.parametrize("unit", [1e-9, -1e9])
def test_units_change_nothing(structure, unit):
    model = simulate(6, structure, max_trials=3)
    first = model.terms[0]._replace(columns=model.terms[0].columns * [[1], [unit]])
    fit, scaled = model.fit(), model._replace(X=model.X * [unit, 1], terms=[first, *model.terms[1:]]).fit()
    assert scaled.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-7)
    assert_allclose(scaled.coef * [1, unit, 1], fit.coef, rtol=1e-5)
    assert_allclose(coef_errors(scaled) * [1, abs(unit), 1], coef_errors(fit), rtol=2e-4)
    assert_allclose(scaled.terms[0].sds * [1, abs(unit)], fit.terms[0].sds, rtol=1e-5)


def test_the_origin_of_a_correlated_slope_changes_nothing():
    model = simulate(6, "slope", max_trials=3)
    year = model.terms[0]._replace(columns=model.terms[0].columns + np.array([[0], [2020]]))
    fit, shifted = model.fit(), model._replace(X=model.X + np.array([2020, 0]), terms=[year]).fit()
    assert shifted.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-7)
    assert_allclose(coef_errors(shifted)[1:], coef_errors(fit)[1:], rtol=2e-4)
    assert shifted.terms[0].sds[1] == pytest.approx(fit.terms[0].sds[1], rel=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_weight_repeats_a_row_within_its_group(family):
    model = simulate(7, "slope", family, sizes=(12,) * 30, sd=0.6)
    counts = np.random.default_rng(0).integers(0, 3, len(model.y))
    assert_same(
        model._replace(weights=1.0 * counts).fit(7), model.take(np.repeat(np.arange(len(counts)), counts)).fit(7)
    )


@pytest.mark.parametrize(
    ("structure", "family"), [("intercept", "logit"), ("intercept", "ordinal"), ("crossed", "logit")]
)
def test_indicators_give_the_fit_of_dense_columns(structure, family):
    model = simulate(8, structure, family, sizes=(30,) * 30)
    levels = np.random.default_rng(0).integers(-1, 12, len(model.y))
    matrix = from_blocks([model.X, Indicators(levels, 12)], len(levels), intercept=True, compiled=True)
    chunk = Chunk(matrix, model.y, model.weights, model.offset)
    fit = fit_mixed(chunk, model.family, model.terms, plain_fit(chunk, model.family)[0])
    assert_same(fit, model._replace(X=np.column_stack([model.X, levels[:, None] == np.arange(12)])).fit())


@pytest.mark.parametrize("structure", ["slope", "nested", "crossed"])
def test_billions_of_trials_give_the_fit_of_millions(structure):
    millions, billions = (simulate(1, structure, sd=0.7, max_trials=n).fit() for n in (10**6, 10**9))
    assert billions.converged
    for mine, other in zip(billions.terms, millions.terms, strict=True):
        assert_allclose(mine.sds, other.sds, rtol=0.01)
        assert_allclose(mine.sd_errors, other.sd_errors, rtol=0.01)


def identical_groups(structure):
    """Every group has the same rows, so nothing varies between groups."""
    one = simulate(9, sizes=(30,))
    model, groups = one.take(np.tile(np.arange(30), 12)), np.repeat(np.arange(12), 30)
    x = model.X[:, 0]
    terms = {
        "intercept": [term(groups)],
        "slope": [term(groups, x)],
        "uncorrelated": [term(groups, x, correlated=False)],
        "nested": [term(groups), term(groups // 3)],
    }
    return model._replace(terms=terms[structure])


@pytest.mark.parametrize("structure", ["intercept", "slope", "uncorrelated", "nested"])
def test_a_variance_of_zero_is_exact_and_gives_the_plain_fit(structure):
    model = identical_groups(structure)
    fit, (coef, log_likelihood) = model.fit(), plain_fit(model.chunk(), model.family)
    assert fit.converged
    for estimate in fit.terms:
        assert estimate.rank == 0
        assert estimate.has_zero_variance.all()
        assert not estimate.modes.any()
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-9)
    assert_allclose(fit.coef, coef, atol=1e-8)
    plain_covariance = np.linalg.inv(model.family.at(model.chunk(), coef).hessian())
    assert_allclose(coef_errors(fit), np.sqrt(np.diag(plain_covariance)), rtol=1e-4)


def test_one_correlated_effect_alone_can_have_no_variance():
    half = simulate(11)
    model = half.take(np.tile(np.arange(len(half.y)), 2))
    sides = np.repeat([-1.0, 1.0], len(half.y))  # each row comes once on each side
    (estimate,) = model._replace(terms=[term(model.terms[0].codes, sides)]).fit().terms
    assert estimate.has_zero_variance.tolist() == [False, True]
    assert np.isnan(estimate.correlations[0, 1])
    assert estimate.sds[0] == pytest.approx(model.fit().terms[0].sds[0], rel=1e-4)


def test_boundaries_are_found_exactly_and_are_the_maximum():
    ranks = []
    for seed in range(8):
        model = simulate(seed, "slope", sizes=(10,) * 12, sd=0.4)
        fit = model.fit(1)
        (estimate,) = fit.terms
        ranks.append(estimate.rank)
        assert fit.converged
        assert (abs(estimate.correlations[0, 1]) == 1) == (estimate.rank == 1)
        if estimate.rank == 2:
            assert abs(estimate.correlations[0, 1]) < 0.999
        for direction in np.random.default_rng(seed).normal(0, 0.03, (4, 2)):
            inside = estimate.covariance + np.outer(direction, direction)
            assert dense_laplace(model, fit.coef, [inside]) < fit.log_likelihood
    assert 1 in ranks


def test_limits_are_where_the_profile_falls_by_the_quantile():
    model = simulate(10, "slope", sizes=(10,) * 8, max_trials=10)
    fit = model.fit(1)
    (limits,) = sd_limits(model.chunk(), model.family, model.terms, fit, level=0.9)
    for effect, side in ((0, 0), (1, 1)):

        def loss(free, effect=effect, side=side):
            sds = np.where(np.arange(2) == effect, limits[effect, side], free[3])
            return -dense_laplace(model, free[:3], [np.outer(sds, sds) * np.where(np.eye(2), 1, np.sin(free[4]))])

        least = minimize(loss, [*fit.coef, 1, 0], method="SLSQP", options={"eps": 1e-5}).fun
        assert 2 * (least + fit.log_likelihood) == pytest.approx(2.705543, abs=5e-3)


def test_the_limits_of_a_zero_variance_start_at_zero():
    model = identical_groups("nested")
    for limits in sd_limits(model.chunk(), model.family, model.terms, model.fit()):
        assert limits[0, 0] == 0 < limits[0, 1] < 1


def refused(model, match, quadrature="auto", error=InputError):
    with pytest.raises(error, match=match):
        fit_mixed(model.chunk(), model.family, model.terms, np.zeros(3), quadrature)


def test_what_is_not_supported_is_refused_by_name():
    model = simulate(0)
    for quadrature in (0, 2.5, True, "many"):
        refused(model, "quadrature must be", quadrature)
    refused(model, "at most 4095", 5000)
    for structure in ("three effects", "nested", "crossed"):
        refused(simulate(0, structure), "quadrature=1", 5)
    refused(model._replace(terms=[model.terms[0]._replace(n_groups=3)]), "numbered from 0 to 2")


def test_variances_that_cannot_be_estimated_are_refused():
    model = simulate(0)
    groups, x = model.terms[0].codes, model.X[:, 0]
    refused(model._replace(terms=[term(0 * groups, name="(1 | site)")]), r"\(1 \| site\) has only one group")
    refused(model._replace(terms=[term(np.arange(len(x)))]), "single trial")
    refused(simulate(0, family="ordinal", sizes=(1,) * 50), "single trial")
    refused(model._replace(terms=[term(groups, x, 2 * x)]), "Column 3")
    refused(model._replace(terms=[term(groups), term(groups, x)]), "cannot tell apart")
    refused(model._replace(terms=[term(groups, groups % 2)]), "does not vary within groups")
    refused(model._replace(y=groups % 2 * 1.0), "never varies", error=SeparationError)
    thresholds = np.random.default_rng(0).normal(size=30)[groups]
    refused(model._replace(y=1.0 * (x > thresholds)), "no finite estimate", error=SeparationError)


def test_too_many_crossed_effects_are_refused():
    rng = np.random.default_rng(0)
    first, second = (term(rng.permutation(np.arange(20_000) % size), name=str(size)) for size in (7_000, 6_001))
    refused(
        Model(np.zeros((20_000, 2)), rng.random(20_000).round(), [second, first]),
        "6001 would add 6,001 .* limit is 6,000",
    )


def test_a_finite_maximum_is_found_beside_a_plateau():
    model = hard_design(73)  # the likelihood at an infinite variance is only 0.03 lower
    fit = model.fit()
    assert 5 < fit.terms[0].sds[0] < 30
    assert fit.log_likelihood == pytest.approx(on_a_grid(model, fit.coef, fit.terms[0].covariance, 5000), abs=1e-4)


@pytest.mark.parametrize("seed", range(N_DESIGNS))
def test_hard_designs(seed):
    model = hard_design(seed)
    plain = plain_fit(model.chunk(), model.family)
    if plain is None:
        pytest.skip("The fixed part is separated, which is for the caller to find.")
    try:
        fit = model.fit()
    except SeparationError:
        pytest.skip("A variance has no finite estimate.")
    assert fit.converged
    assert fit.log_likelihood > plain[1] - 1e-7
    assert np.isfinite(fit.covariance).all()
    assert (coef_errors(fit) > 0).all()
    if fit.quadrature > 1 and fit.quadrature_error >= 1e-3:
        # The stated limit: two effects so large that the largest rule is not enough, which the fit must report.
        assert (fit.quadrature, len(fit.terms[0].sds)) == (MAX_POINTS[2], 2)
        assert fit.terms[0].sds.max() > 20
        assert fit.quadrature_error < 0.1
