"""Against fits recorded from lme4, glmmTMB and ordinal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitkit.mixed.fit import NOTABLE_LAPLACE_ERROR
from logitkit.mixed.limits import sd_limits
from tests.mixed.brute_force import dense_laplace
from tests.mixed.models import coef_errors, recorded_cases, recorded_model

CASES = recorded_cases()


def as_r_reports(fit, case):
    """The coefficients and their errors. clmm has thresholds first, which are the cuts less the intercept."""
    change = np.eye(fit.n_coef)
    if case["program"] == "clmm":
        n_columns = 1 + sum("|" not in name for name in case["expect"]["coef"])
        thresholds = np.vstack([np.zeros(fit.n_coef), change[n_columns:]]) - change[0]
        change = np.vstack([thresholds, change[1:n_columns]])
    return change @ fit.coef, np.sqrt(np.diag(change @ fit.covariance[: fit.n_coef, : fit.n_coef] @ change.T))


@pytest.mark.parametrize("name", CASES)
def test_fits_match_r(name):
    case, expect = CASES[name], CASES[name]["expect"]
    fit = recorded_model(case).fit(case["points"])
    coef, errors = as_r_reports(fit, case)
    assert fit.converged
    assert_allclose((coef - list(expect["coef"].values())) / errors, 0, atol=1e-3)
    assert_allclose(errors, expect["errors"], rtol=3e-3)
    # clmm stops its search for the modes early, and its Laplace value changes to first order with their error.
    shortfall = 1e-5 if case["program"] == "clmm" and case["points"] == 1 else 1e-7
    assert -shortfall < fit.log_likelihood - expect["log_likelihood"] < 1e-5

    covariances = [np.atleast_2d(covariance) for covariance in expect["covariances"]]
    if not case["terms"][0]["correlated"]:
        covariances = [np.diag(np.concatenate([np.diag(covariance) for covariance in covariances]))]
    for term, covariance in zip(fit.terms, covariances, strict=True):
        assert_allclose(term.covariance, covariance, rtol=1e-3)
    if "log_sd_errors" in expect:
        assert_allclose(np.concatenate([t.sd_errors / t.sds for t in fit.terms]), expect["log_sd_errors"], rtol=3e-3)
    if "modes" in expect:
        assert_allclose(fit.terms[0].modes[:10, 0], expect["modes"], atol=1e-3)
        if case["link"] == "logit":  # for other links lme4 uses the expected curvature, not the observed
            assert_allclose(fit.terms[0].mode_errors[:10, 0], expect["mode_errors"], rtol=1e-3)


@pytest.mark.parametrize("name", ["toenail (1 | patient) logit 100 lme4", "ohio (1 | id) logit 50 lme4"])
def test_the_default_removes_the_bias_of_laplace(name):
    expect, model = CASES[name]["expect"], recorded_model(CASES[name])
    fit, sd = model.fit(), np.sqrt(expect["covariances"][0][0][0])
    assert fit.quadrature_error < 1e-3
    assert_allclose((fit.coef - list(expect["coef"].values())) / coef_errors(fit), 0, atol=1e-3)
    assert_allclose(fit.terms[0].sds, sd, atol=1e-3 * fit.terms[0].sd_errors[0])
    assert model.fit(1).terms[0].sds[0] > 1.05 * sd


def test_the_bias_of_laplace_is_flagged_only_for_small_groups():
    assert (
        recorded_model(CASES["guimmun (1 | mom) (1 | comm) logit 1 glmmTMB"]).fit().quadrature_error
        > 2 * NOTABLE_LAPLACE_ERROR
    )
    assert (
        recorded_model(CASES["verbagg (1 | id) (1 | item) logit 1 glmmTMB"]).fit().quadrature_error
        < NOTABLE_LAPLACE_ERROR
    )


def test_profile_limits_match_lme4():
    case = CASES["cbpp (1 | herd) logit 1 lme4"]
    model = recorded_model(case)
    limits = sd_limits(model.chunk(), model.family, model.terms, model.fit(1))
    assert_allclose(limits[0][0], case["expect"]["sd_limits"], rtol=1e-3)


def test_the_ordinal_laplace_value_is_exact_where_clmm_is_not():
    case = CASES["wine (1 | judge) logit 1 clmm"]
    model, reported = recorded_model(case), np.array(list(case["expect"]["coef"].values()))
    coef = np.concatenate([-reported[:1], reported[4:], reported[1:4] - reported[0]])
    fit = model.fit(1)
    assert fit.log_likelihood == pytest.approx(dense_laplace(model, fit.coef, [fit.terms[0].covariance]), abs=1e-7)
    assert fit.log_likelihood > dense_laplace(model, coef, np.array(case["expect"]["covariances"])) - 1e-7
