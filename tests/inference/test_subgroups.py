"""A treatment's odds ratio within subgroups."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk
from tests.recorded import DATA

RECORDED = json.loads((DATA / "effects/cases.json").read_text())["subgroups"]
BIRTHS = pd.read_csv(DATA / "reference/data/birthwt.csv").assign(grade=lambda t: t.bwt // 900 % 3)
FIT = lk.logit("low ~ smoke + race + age + lwt", BIRTHS)


def check(table, expect, reach):
    coef, se = np.array(expect["coef"]), np.array(expect["se"])
    assert_allclose(
        np.log(table[["odds_ratio", "lower", "upper"]].T), [coef, coef - reach * se, coef + reach * se], atol=2e-6
    )
    assert_allclose(table.p_interaction, expect["wald"], rtol=1e-5)


@pytest.mark.parametrize("right", ["smoke + race", "smoke", "smoke * race", "race / smoke", "0 + race + smoke"])
def test_subgroups_match_r_however_much_of_the_interaction_the_formula_has(right):
    fit = lk.logit(f"low ~ {right} + age + lwt", BIRTHS)
    check(fit.subgroups("smoke", by="race"), RECORDED["plain"], stats.norm.ppf(0.975))
    assert_allclose(fit.subgroups("smoke", by="race", test="lr").p_interaction, RECORDED["plain"]["lr"], rtol=1e-6)


def test_a_survey_s_subgroups_match_r():
    data = pd.read_csv(DATA / "survey/data/nhanes.csv")
    fit = lk.logit("chol ~ sex + age", data, weights="w", strata="stratum", cluster="psu")
    table = fit.subgroups("sex", by="race")
    check(table, RECORDED["survey"], stats.t.ppf(0.975, fit.df_resid))
    assert table.n.tolist() == data.dropna().groupby("race").size().tolist()
    with pytest.raises(lk.InputError, match="would ignore the survey design"):
        fit.subgroups("sex", by="race", test="lr")


def test_each_variable_has_its_rows_and_counts():
    table = FIT.subgroups("smoke", by=["ui", "age >= 25"])
    assert table[["by", "subgroup", "level"]].values.tolist() == [
        ["ui", "0", "1 vs 0"], ["ui", "1", "1 vs 0"], ["age >= 25", "False", "1 vs 0"], ["age >= 25", "True", "1 vs 0"],
    ]  # fmt: skip
    rows = BIRTHS[BIRTHS.age >= 25]
    counts = [[len(some), some.low.sum()] for some in (rows, rows[rows.smoke == 1], rows[rows.smoke == 0])]
    assert table.loc[3, "n":"reference_events"].tolist() == np.ravel(counts).tolist()
    by_hand = lk.logit("low ~ smoke * older + race + age + lwt", BIRTHS.assign(older=1 * (BIRTHS.age >= 25)))
    assert_allclose(table.p_interaction[2], by_hand.wald_test("smoke:older").p, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "outcome", "options"),
    [(lk.ordinal, "grade", {}), (lk.multinomial, "grade", {"cov": "HC1"}), (lk.logit, "low", {"firth": True})],
)
def test_every_family_agrees_with_the_interaction_written_out(model, outcome, options):
    table = model(f"{outcome} ~ lwt + smoke", BIRTHS, **options).subgroups("lwt", by="race", per=10)
    crossed = model(f"{outcome} ~ lwt * race + smoke", BIRTHS, **options)
    expected = crossed.odds_ratios(per={"lwt": 10}).query("variable == 'lwt'").sort_values("at", kind="stable")
    assert_allclose(
        table[["odds_ratio", "lower", "upper", "p"]], expected[["odds_ratio", "lower", "upper", "p"]], rtol=1e-5
    )
    tests = crossed.drop1("lr" if "firth" in options else "wald").set_index("term")
    assert_allclose(table.p_interaction, tests.p["lwt:race"], rtol=1e-5)


def test_matched_sets_divide_by_what_they_were_matched_on():
    data = pd.read_csv(DATA / "reference/data/infert.csv")
    table = lk.conditional("case ~ spontaneous", data, strata="stratum").subgroups("spontaneous", by="age > 30")
    apart = [lk.conditional("case ~ spontaneous", part, strata="stratum") for _, part in data.groupby(data.age > 30)]
    assert_allclose(np.log(table.odds_ratio), [fit.coef[0] for fit in apart], rtol=1e-6)


def test_rows_that_lack_the_subgroup_are_left_out():
    data = BIRTHS.assign(ward=BIRTHS.ui.mask(BIRTHS.index % 5 == 0), clinic=BIRTHS.index % 25)
    tables = [
        lk.logit("low ~ smoke + age", rows, cluster="clinic").subgroups("smoke", by="ward")
        for rows in (data, data.dropna())
    ]
    pd.testing.assert_frame_equal(*tables)


def test_numbers_that_the_model_takes_as_a_line_become_subgroups():
    data = BIRTHS.assign(site=BIRTHS.index % 3)
    line, levels = (
        lk.logit(f"low ~ smoke + {term}", data).subgroups("smoke", by="site") for term in ("site", "C(site)")
    )
    pd.testing.assert_frame_equal(line, levels)


def test_a_subgroup_with_one_treatment_has_no_ratio():
    data = BIRTHS.query("race != 'black' or smoke == 0")
    table = lk.logit("low ~ smoke + age", data).subgroups("smoke", by="race")
    assert table.odds_ratio.isna().tolist() == [True, False, False]
    assert table.exposed_n[0] == 0
    assert 0 < table.p_interaction[0] < 1


def test_another_interaction_of_the_treatment_is_named():
    table = lk.logit("low ~ smoke * ui + age", BIRTHS).subgroups("smoke", by="race")
    assert table["at"].tolist() == ["ui = 0", "ui = 1"] * 3


def test_a_saved_result_has_the_subgroups_that_its_formula_holds():
    fit = lk.logit("low ~ smoke * race + age", BIRTHS)
    assert_allclose(fit.detached().subgroups("smoke", by="race").upper, fit.subgroups("smoke", by="race").upper)
    with pytest.raises(lk.InputError, match="subgroups needs"):
        FIT.detached().subgroups("smoke", by="race")


@pytest.mark.parametrize(
    ("options", "by", "message"),
    [
        ({}, "smoke", "being compared"),
        ({}, [], "one or more"),
        ({}, "age > 99", "makes no subgroups"),
        ({"link": "probit"}, "race", "margins or risks"),
        ({"alpha": 1.0}, "race", "is penalised"),
    ],
)
def test_a_bad_request_is_named(options, by, message):
    with pytest.raises(lk.InputError, match=message):
        lk.logit("low ~ smoke + age", BIRTHS, **options).subgroups("smoke", by=by)


def test_the_forest_plot_prints_each_subgroup_s_figures():
    table = FIT.subgroups("smoke", by=["race", "ui"])
    ax = lk.plots.plot_subgroups(table, Figure().add_subplot())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["race", "black", "other", "white", "ui", "0", "1"]
    assert_allclose(ax.lines[1].get_xdata(), table.odds_ratio)
    assert {"6/10", "5/16", f"{table.p_interaction[0]:.3f}"} <= {text.get_text() for text in ax.texts}
    with pytest.raises(lk.InputError, match="draws the rows of a table"):
        lk.plots.plot_subgroups(FIT)


@pytest.mark.parametrize("groups", ["| clinic", "+ (1 | clinic)"])
def test_group_effects_stay_in_the_refit(groups):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"clinic": np.arange(600) % 60, "treated": rng.integers(0, 2, 600)})
    data["sex"] = rng.choice(["f", "m"], 600)
    data["y"] = 1 * (data.treated + 2 * rng.normal(size=60)[data.clinic] > rng.logistic(size=600))
    table = lk.logit(f"y ~ treated {groups}", data).subgroups("treated", by="sex")
    crossed = lk.logit(f"y ~ treated * sex {groups}", data)
    assert_allclose(table.upper, crossed.odds_ratios().query("variable == 'treated' and level == '1'").upper, rtol=1e-5)
    assert_allclose(table.p_interaction, crossed.p[-1], rtol=1e-5)


def test_a_refit_that_is_separated_says_so_and_one_that_fails_names_its_variable():
    data = BIRTHS.assign(rare=((BIRTHS.low == 0) & (BIRTHS.age < 18)) * 1)
    with pytest.warns(lk.SeparationWarning):
        table = FIT.subgroups("smoke", by=["race", "rare"], data=data)
    assert table.note.notna().tolist() == (table.by == "rare").tolist()
    with pytest.raises(lk.SeparationError, match="Adding 'rare'"):
        lk.logit("low ~ smoke", data, on_separation="raise").subgroups("smoke", by=["race", "rare"])
