"""Errors of risks and margins as estimates of a population's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

RNG = np.random.default_rng(3)
PSU = np.arange(600) % 12
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=600) + RNG.normal(size=12)[PSU],
        "t": RNG.integers(2, size=600),
        "g": RNG.choice(["p", "q"], 600),
        "w": RNG.uniform(1, 5, 600),
        "n": RNG.integers(1, 4, 600),
        "psu": PSU,
        "stratum": PSU % 2,
    }
).assign(
    grade=lambda rows: np.digitize(rows.x + rows.t + RNG.logistic(size=600), [0, 1]),
    y=lambda rows: 1 * (rows.grade > 0),
    k=lambda rows: RNG.binomial(rows.n, 1 / (1 + np.exp(-rows.x))),
)
SURVEY = {"weights": "w", "strata": "stratum", "cluster": "psu"}


def figures(fit, **options):
    risks, margins = fit.risks("t", by="g", **options), fit.margins(**options)
    values = [*(risks[name] for name in ("risk", "difference", "ratio")), margins["estimate"]]
    errors = [*(risks[f"{name}_se"] for name in ("risk", "difference", "ratio")), margins["se"]]
    return np.concatenate(values), np.concatenate(errors)


@pytest.mark.parametrize(
    ("model", "outcome", "options"),
    [(lk.logit, "y", {}), (lk.logit, "k", {"trials": "n"}), (lk.ordinal, "grade", {}), (lk.multinomial, "grade", {})],
)
def test_errors_are_those_of_the_infinitesimal_jackknife(model, outcome, options):
    def fit(weights):
        return model(f"{outcome} ~ t * x + g", DATA.assign(w=weights), **SURVEY, **options)

    def influence(psu, step=1e-2):
        up, down = (figures(fit(DATA.w * (1 + sign * step * (psu == PSU))))[0] for sign in (1, -1))
        return (up - down) / (2 * step)

    by_stratum = np.array([influence(psu) for psu in range(12)]).reshape(6, 2, -1)
    expected = np.sqrt(6 * by_stratum.var(axis=0, ddof=1).sum(axis=0))
    assert_allclose(np.nan_to_num(figures(fit(DATA.w), population=True)[1]), expected, rtol=1e-3)


@pytest.mark.parametrize("options", [SURVEY, {"weights": "w"}, {"cluster": "psu"}, {"cov": "HC0", "weights": "n"}])
def test_a_group_s_own_risk_has_the_error_of_its_mean_outcome(options):
    mean = lk.logit("y ~ t", DATA, **options).risks("t")
    own = lk.logit("y ~ t + x", DATA, **options).risks("t", by="t", population=True).iloc[[0, 3]]
    assert_allclose(own[["risk", "risk_se"]], mean[["risk", "risk_se"]], rtol=1e-5)


def test_model_based_errors_gain_the_variance_of_a_mean_prediction():
    fit = lk.logit("y ~ t + x", DATA)
    added = [fit.predict(DATA.assign(t=level)).var() / 600 for level in (0, 1)]
    assert_allclose(fit.risks("t", population=True).risk_se ** 2, fit.risks("t").risk_se ** 2 + added)


def test_a_streamed_fit_has_the_same_errors(tmp_path):
    for k in range(3):
        DATA[k::3].to_parquet(tmp_path / f"{k}.parquet")
    whole, streamed = (lk.logit("y ~ t * x + g", tmp_path, stream=each, **SURVEY) for each in (False, True))
    assert_allclose(figures(streamed, population=True), figures(whole, population=True), rtol=1e-5)


def test_fits_that_it_does_not_suit_are_refused_by_name():
    data = DATA.assign(other=DATA.g.where(DATA.x > 0))
    for options, by in (({"cov": "HC3"}, None), ({"alpha": 1}, None), ({}, "other")):
        with pytest.raises(lk.InputError, match="population=True"):
            lk.logit("y ~ t + x", data, **options).risks("t", by=by, population=True)


def test_a_table_of_a_survey_s_risks_says_what_its_limits_are_for():
    fit = lk.logit("y ~ t + x + z", DATA.assign(z=DATA.g), **SURVEY)
    table = lk.table(fit.risks("t", by="z"))
    assert "population=True" in table.notes[-1]
    assert [row[0] for row in table.rows] == ["p", "p", "q", "q"]  # a variable called z is no statistic
    assert "population=True" not in str(lk.table(fit.risks("t", population=True)))
