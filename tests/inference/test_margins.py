"""Margins are mean changes in `predict`, with the errors that finite differences of those give."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk
from tests.formula.cases import fit_model, numbers, simulated

ROWS = simulated(1, 400).assign(treated=lambda d: 1 * (np.sin(d.index) + d.y > 0.3))
FAMILIES = ["logit", "probit", "log", "trials", "multinomial", "ordinal"]


def assert_is_mean_change(fit, name, low, high, per=1.0, rows=ROWS):
    def change(params):
        model = replace(fit.estimates.model, params=params)
        changes = model.predict(rows.assign(**{name: high})) - model.predict(rows.assign(**{name: low}))
        return np.atleast_1d(np.average(changes, 0, rows.n if "trials" in fit.roles else None)) / per

    steps = 1e-4 * np.eye(len(fit.params))
    gradient = np.array([change(fit.params + step) - change(fit.params - step) for step in steps]).T / 2e-4
    table = fit.margins([name])
    assert_allclose(table["estimate"], change(fit.params.copy()), rtol=1e-6, atol=1e-9)
    assert_allclose(table["se"], np.linalg.norm(gradient @ fit.root, axis=1), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_margin_does_not_depend_on_how_two_levels_are_written(family):
    fit = fit_model(family, ROWS, "x * treated + z")
    assert_is_mean_change(fit, "treated", 0, 1)
    for written in ROWS.treated == 1, np.where(ROWS.treated, "yes", "no"), 1.0 * ROWS.treated:
        other = fit_model(family, ROWS.assign(treated=written), "x * treated + z")
        assert_allclose(numbers(other.margins()), numbers(fit.margins()), rtol=1e-6)


def test_a_column_with_one_late_other_value_keeps_its_slope(tmp_path):
    rows = ROWS.assign(dose=ROWS.treated.where(ROWS.index < 399, 2))
    rows.to_parquet(tmp_path / "rows.parquet")
    fit = lk.logit("y ~ dose + I(1 * rare)", rows)
    assert_is_mean_change(fit, "dose", rows.dose - 1e-4, rows.dose + 1e-4, 2e-4, rows)
    streamed = lk.logit("y ~ dose + I(1 * rare)", tmp_path / "rows.parquet", stream=True).margins()
    assert streamed["level"].to_list() == [None, "1"]
    assert_allclose(numbers(streamed), numbers(fit.margins()), rtol=1e-5)


@pytest.mark.parametrize("family", ["logit", "cloglog", "ordinal"])
@pytest.mark.parametrize("terms", ["x + z", "ns(x, 2) * z"])
def test_a_margin_follows_a_number_into_the_offset(family, terms):
    assert_is_mean_change(fit_model(family, ROWS, terms, offset="x"), "x", ROWS.x - 1e-4, ROWS.x + 1e-4, 2e-4)


@pytest.mark.parametrize("terms", ["x + treated", "x * C(treated)"])
def test_a_margin_follows_levels_into_the_offset(terms):
    assert_is_mean_change(lk.logit(f"y ~ {terms}", ROWS, offset="treated"), "treated", 0, 1)


def test_a_log_link_margin_uses_probabilities_that_stop_at_one():
    rng = np.random.default_rng(0)
    x = np.where(ROWS.treated, rng.uniform(0, 1, 400), rng.uniform(0, 3, 400))
    rows = ROWS.assign(x=x, y=1 * (rng.random(400) < np.exp(0.6 * x + 1.2 * ROWS.treated - 2.2)))
    fit = lk.logit("y ~ x + treated", rows, link="log")
    assert fit.linear_predictor(rows.assign(treated=1)).max() > 0.1
    assert_is_mean_change(fit, "treated", 0, 1, rows=rows)


def test_ordinal_margins_with_many_classes():
    rows = ROWS.assign(grade=(ROWS.x + np.random.default_rng(0).logistic(size=400)).rank() // 14)
    assert_is_mean_change(lk.ordinal("grade ~ x + g", rows), "x", rows.x - 1e-4, rows.x + 1e-4, 2e-4, rows)


def test_clustered_limits_follow_the_t_distribution():
    fit = lk.logit("y ~ x + treated", ROWS, cluster="site")
    reach, margins, predictions = stats.t.ppf(0.975, ROWS.site.max()), fit.margins(), fit.predict_interval(ROWS)
    assert_allclose(margins["upper"], margins["estimate"] + reach * margins["se"])
    assert_allclose(margins["p"], 2 * stats.t.sf(abs(margins["z"]), ROWS.site.max()))
    assert_allclose(stats.logistic.ppf(predictions["upper"]), predictions["link"] + reach * predictions["link_se"])


def test_sampling_weights_weight_the_margins_but_not_the_counts():
    rows = ROWS.assign(w=1000 * ROWS.z)
    fit = lk.logit("y ~ x + g * treated", rows, weights="w")
    counts = ["n", "events"]
    assert_allclose(fit.odds_ratios()[counts], lk.logit("y ~ x + g * treated", rows).odds_ratios()[counts])
    change = fit.predict(rows.assign(treated=1)) - fit.predict(rows.assign(treated=0))
    assert_allclose(fit.margins("treated")["estimate"], np.average(change, weights=rows.w))
