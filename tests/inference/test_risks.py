"""Standardised risks, and margins at values and by subgroups."""

import gc
import json
import weakref
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit as lk
from tests.recorded import DATA

RECORDED = json.loads((DATA / "effects/cases.json").read_text())
BIRTHS = pd.read_csv(DATA / "reference/data/birthwt.csv").assign(
    grade=lambda t: t.bwt // 900 % 3, shift=lambda t: t.ftv / 9
)
FIT = lk.logit("low ~ smoke * race + age + lwt", BIRTHS)


@pytest.mark.parametrize("case", RECORDED["risks"], ids=lambda case: case["name"])
def test_risks_match_marginaleffects(case):
    data = pd.read_csv(DATA / case["data"])
    fit, at = lk.logit(case["formula"], data, **case["options"]), case["at"] or {}
    table = fit.risks(case["variable"], by=case["by"], at=at | {case["variable"]: case["values"]})
    others = table[table.level != str(case["values"][0])]
    risk, difference, log_ratio = (case[key] for key in ("risk", "difference", "log_ratio"))
    # R's derivatives are numerical, and good to about seven digits.
    for suffix, key in {"": "estimate", "_se": "se", "_lower": "lower", "_upper": "upper"}.items():
        assert_allclose(table["risk" + suffix], np.clip(risk[key], 0, 1), rtol=2e-6, atol=1e-7)
        assert_allclose(others["difference" + suffix], difference[key], rtol=2e-6, atol=1e-7)
        expected = others.ratio * log_ratio["se"] if key == "se" else np.exp(log_ratio[key])
        assert_allclose(others["ratio" + suffix], expected, rtol=2e-6)
    assert_allclose(others.p, difference["p"], rtol=1e-4)


def test_margins_at_values_and_by_subgroups_match_marginaleffects():
    case = RECORDED["margins"]
    table = lk.logit(case["formula"], BIRTHS).margins("age", at={"lwt": 110}, by="race")
    assert table[["race", "lwt"]].values.tolist() == [["black", "110"], ["other", "110"], ["white", "110"]]
    assert_allclose(table[["estimate", "se"]].T, [case["estimate"], case["se"]], rtol=1e-4)  # R takes two differences


def test_the_first_level_is_the_reference():
    table = lk.logit("low ~ race + age", BIRTHS, reference={"race": "white"}).risks("race")
    assert table.level.tolist() == ["white", "black", "other"]
    assert table.loc[0, ["difference", "ratio"]].tolist() == [0, 1]
    assert table.loc[0, ["difference_se", "ratio_lower", "p"]].isna().all()
    assert FIT.risks("age").level.tolist() == ["19", "23", "26"]
    assert FIT.risks("age", at=[30, 20]).level.tolist() == ["30", "20"]


def test_a_saturated_model_gives_the_observed_shares_with_their_binomial_errors():
    table, groups = lk.logit("low ~ smoke * race", BIRTHS).risks("smoke", by="race"), BIRTHS.groupby(["race", "smoke"])
    shares = groups.low.mean()
    assert_allclose(table.risk, shares)
    assert_allclose(table.risk_se, np.sqrt(shares * (1 - shares) / groups.size()), rtol=1e-6)
    assert lk.logit("low ~ smoke * race", BIRTHS).risks("smoke", by="race", level=0.99).risk_lower.min() == 0


MODELS = {
    "cloglog": (lk.logit, "low", {"link": "cloglog", "offset": "shift", "cov": "HC1"}),
    "firth": (lk.logit, "low", {"firth": True}),
    "multinomial": (lk.multinomial, "grade", {}),
    "ordinal": (lk.ordinal, "grade", {"offset": "shift"}),
}


@cache
def stepped(name):
    model, outcome, options = MODELS[name]
    return model(f"{outcome} ~ smoke * age + I(age > 25) + lwt", BIRTHS, **options)


@pytest.mark.parametrize("name", MODELS)
@given(ages=st.lists(st.integers(16, 40), min_size=2, max_size=3, unique=True), smoke=st.integers(0, 1))
def test_a_risk_is_the_mean_prediction_and_its_error_that_of_its_gradient(name, ages, smoke):
    fit, rows = stepped(name), BIRTHS[BIRTHS.race == "other"]
    table = fit.risks("age", by="race", at={"age": ages, "smoke": smoke}).query("race == 'other'")
    base = fit.estimates.model
    tables = [base.table_of(rows.assign(age=age, smoke=smoke)) for age in ages]

    def means(params):
        moved = replace(base, params=params)
        return np.ravel([moved.predict(each).mean(axis=0) for each in tables])

    assert_allclose(table.risk, means(fit.params.copy()))
    loadings = [(means(fit.params + 1e-5 * axis) - means(fit.params - 1e-5 * axis)) / 2e-5 for axis in fit.root.T]
    assert_allclose(table.risk_se, np.linalg.norm(loadings, axis=0), rtol=1e-6)


def test_a_risk_difference_is_a_marginal_effect():
    risks, margins = (
        FIT.risks("smoke", by="age > 22", at={"lwt": [100, 150]}),
        FIT.margins("smoke", by="age > 22", at={"lwt": [100, 150]}),
    )
    assert_allclose(risks[["difference", "difference_se", "p"]][1::2], margins[["estimate", "se", "p"]])
    assert margins["age > 22"].tolist() == ["False", "False", "True", "True"]


def test_a_frequency_counts_as_repeated_rows():
    counted = BIRTHS.assign(count=1 + BIRTHS.ftv)
    weighted, repeated = (
        lk.logit("low ~ smoke + age", counted, weights="count"),
        counted.loc[counted.index.repeat(counted["count"])],
    )
    pd.testing.assert_frame_equal(
        weighted.risks("smoke", by="ui"), lk.logit("low ~ smoke + age", repeated).risks("smoke", by="ui")
    )


def test_a_step_and_an_offset_can_be_set():
    fit = lk.logit("low ~ I(age > 25) + lwt", BIRTHS, offset="shift")
    expected = [fit.predict(BIRTHS.assign(age=age), offset=0).mean() for age in (20, 30)]
    assert_allclose(fit.risks("I(age > 25)", at={"shift": 0}).risk, expected)
    assert_allclose(fit.risks("age", at={"age": [20, 30], "shift": 0}).risk, expected)


def test_a_risk_that_needs_an_empty_cell_is_unknown():
    with pytest.warns(lk.AliasingWarning):
        fit = lk.logit("low ~ smoke * race", BIRTHS.query("race != 'black' or smoke == 0"))
    assert fit.risks("smoke").risk.isna().tolist() == [False, True]
    assert fit.risks("smoke", by="race").ratio.isna().tolist() == [False, True, False, False, False, False]


def test_a_penalised_fit_has_risks_without_errors():
    table = lk.logit("low ~ smoke + age", BIRTHS, alpha=1.0).risks("smoke")
    assert list(table) == ["variable", "level", "risk", "difference", "ratio"]


def test_a_column_outside_the_model_comes_from_the_table_that_was_fitted():
    data = BIRTHS.assign(age=BIRTHS.age.mask(BIRTHS.index % 9 == 0), risk=BIRTHS.ui.mask(BIRTHS.index % 7 == 0))
    fit = lk.logit("low ~ smoke + age", data)
    table = fit.risks("smoke", by="risk")
    assert table["by risk"].tolist() == ["0.0", "0.0", "1.0", "1.0"]
    assert_allclose(table.risk[3], fit.predict(data[data.risk == 1].dropna().assign(smoke=1)).mean())
    with pytest.raises(lk.InputError, match="not those that were fitted"):
        fit.risks("smoke", by="risk", data=data.sort_values(["low", "lwt"]))
    kept, gone = pl.from_pandas(data), weakref.ref(data)
    del data
    gc.collect()
    assert gone() is None
    with pytest.raises(lk.InputError, match="as data="):
        fit.risks("smoke", by="risk")
    pd.testing.assert_frame_equal(fit.risks("smoke", by="risk", data=kept), table)


def test_a_column_outside_the_model_comes_from_the_file_that_was_fitted():
    path = DATA / "reference/data/birthwt.csv"
    assert_allclose(lk.logit(FIT.formula, path).risks("smoke", by="ui")["risk"], FIT.risks("smoke", by="ui").risk)
    with pytest.raises(lk.InputError, match=r"'ui', which is not a variable.*Add it to the formula\.$"):
        lk.logit(FIT.formula, path, stream=True).risks("smoke", by="ui")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variable": "smok"}, "'smoke'"),
        ({"variable": ["smoke"]}, "one variable"),
        ({"variable": "race", "at": ["white", "blue"]}, "no level 'blue'"),
        ({"variable": "smoke", "at": {"age": "old"}}, "cannot be 'old'"),
        ({"variable": "smoke", "at": {"age": []}}, "no value"),
        ({"variable": "smoke", "at": {"ui": 1}}, "at= names 'ui'"),
        ({"variable": "smoke", "by": "lwt"}, "more than 20 values"),
        ({"variable": "smoke", "by": "rase"}, "no column 'rase'.*'race'"),
        ({"variable": "smoke", "by": BIRTHS.race}, "not the values"),
        ({"variable": "smoke", "level": 95}, "between 0 and 1"),
    ],
)
def test_a_bad_request_is_named(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        FIT.risks(**arguments)


def test_a_fit_with_no_baseline_or_no_rows_has_no_risks():
    matched = lk.conditional("case ~ induced", DATA / "reference/data/infert.csv", strata="stratum")
    with pytest.raises(lk.InputError, match="no baseline risk"):
        matched.risks("induced")
    with pytest.raises(lk.InputError, match="risks needs"):
        FIT.detached().risks("smoke")
