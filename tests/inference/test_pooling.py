"""Rubin's rules over fits to imputed data."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk
from tests.recorded import DATA

RECORDED = json.loads((DATA / "effects/cases.json").read_text())["pooled"]
LONG = pd.read_csv(DATA / "effects/data/imputed.csv")
IMPUTED = [
    part.assign(grade=part.low + (part.age % 3 == 0), clinic=np.arange(189) % 30) for _, part in LONG.groupby(".imp")
]


def fits(formula=RECORDED["formula"], model=lk.logit, **options):
    return [model(formula, data, **options) for data in IMPUTED]


POOLED = lk.pool(fits())


def test_coefficients_match_mice():
    table = POOLED.coefficients()
    for ours, theirs in {
        "coef": "estimate",
        "se": "se",
        "df": "df",
        "p": "p",
        "lower": "lower",
        "upper": "upper",
    }.items():
        assert_allclose(table[ours], RECORDED[theirs], rtol=1e-5)
    assert_allclose(POOLED.odds_ratios().upper[0], np.exp(RECORDED["upper"][1]), rtol=1e-6)


def test_a_joint_test_matches_mice():
    expected = [RECORDED["race"]["statistic"], RECORDED["race"]["p"]]
    assert_allclose(POOLED.drop1().set_index("term").loc["race", ["wald", "p"]], expected, rtol=1e-5)
    assert_allclose(POOLED.compare(lk.pool(fits("low ~ age + lwt + smoke")))[::2], expected, rtol=1e-5)
    assert_allclose(POOLED.wald_test("lwt").p, POOLED.p[2])


def test_risks_and_margins_are_pooled_over_the_imputations():
    estimate, se, df = RECORDED["difference"].values()
    expected = [estimate, se, estimate + stats.t.ppf(0.975, df) * se]
    assert_allclose(
        POOLED.risks("smoke").loc[1, ["difference", "difference_se", "difference_upper"]].tolist(), expected, rtol=1e-5
    )
    assert_allclose(POOLED.margins("smoke").loc[0, ["estimate", "se", "upper"]].tolist(), expected, rtol=1e-5)


def test_subgroups_are_those_of_the_pooled_interaction():
    table, crossed = POOLED.subgroups("smoke", by="race"), lk.pool(fits("low ~ age + lwt + race * smoke"))
    assert_allclose(table.upper, crossed.odds_ratios().query("variable == 'smoke' and level == '1'").upper, rtol=1e-6)
    assert_allclose(table.p_interaction, crossed.wald_test("race:smoke").p, rtol=1e-6)
    assert_allclose(table.exposed_n, LONG.groupby("race").smoke.sum() / 5)


def test_a_prediction_has_the_degrees_of_freedom_of_its_contrast():
    table = POOLED.predict_interval({"age": [0], "lwt": [0], "race": ["black"], "smoke": [0]})
    assert_allclose(table.upper, stats.logistic.cdf(RECORDED["upper"][0]), rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "options"),
    [(lk.ordinal, {}), (lk.multinomial, {"cov": "HC0"}), (lk.ordinal, {"cluster": "clinic"})],
)
def test_every_family_and_covariance_follows_the_rules(model, options):
    apart = fits("grade ~ lwt + smoke", model, **options)
    pooled, params = lk.pool(apart), np.array([fit.params for fit in apart])
    assert_allclose(pooled.params, params.mean(axis=0))
    assert_allclose(pooled.covariance, np.mean([fit.covariance for fit in apart], axis=0) + 1.2 * np.cov(params.T))
    assert pooled.coefficients().df.max() < (apart[0].df_resid or 189)
    assert_allclose(pooled.risks("smoke").risk, np.mean([fit.risks("smoke").risk for fit in apart], axis=0))


def test_splines_are_given_the_same_knots():
    apart = fits("low ~ ns(lwt, 3) + smoke")
    pooled = lk.pool(apart)
    columns = [apart[0].design.encode(data).dense()[:, 1:] for data in IMPUTED]
    same_knots = [lk.LogitRegression(alpha=0).infer(X, data.low) for X, data in zip(columns, IMPUTED, strict=True)]
    assert_allclose(pooled.params, np.mean([fit.params for fit in same_knots], axis=0), rtol=1e-6)
    with pytest.raises(lk.InputError, match="knots"):
        lk.pool(fit.detached() for fit in apart)


def test_a_pooled_result_saves_and_pickles(tmp_path):
    POOLED.save(tmp_path / "pooled.json")
    for copy in lk.load(tmp_path / "pooled.json"), pickle.loads(pickle.dumps(POOLED)):
        assert copy.n_imputations == 5
        assert copy.summary() == POOLED.summary()
        assert copy.wald_test("race") == POOLED.wald_test("race")
        pd.testing.assert_frame_equal(copy.odds_ratios(), POOLED.odds_ratios())
    assert_allclose(lk.pool(fit.detached() for fit in fits()).conf_int(), POOLED.conf_int())


def test_a_prediction_with_no_variance_is_its_own_limits():
    table = lk.pool(fits("low ~ 0 + lwt")).predict_interval({"lwt": [0]})
    assert table.loc[0, ["lower", "prob", "upper"]].tolist() == [0.5] * 3


def test_a_pooled_result_explains_rows_against_the_average_imputed_one():
    table = POOLED.explain(LONG)
    assert_allclose(table.sum(axis=1), POOLED.linear_predictor(LONG))
    assert_allclose(table.age.mean(), 0, atol=1e-12)


def test_a_pooled_result_has_no_likelihood():
    assert np.isnan([POOLED.loglik, POOLED.aic]).all()
    for method in (lambda: POOLED.drop1("lr"), lambda: POOLED.conf_int("profile")):
        with pytest.raises(lk.InputError, match="variance between imputations"):
            method()
    for method in (POOLED.residuals, POOLED.influence):
        with pytest.raises(lk.InputError, match="pooled result has several"):
            method()


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("low ~ lwt", {}, "coefficients"),
        ("low ~ age", {"link": "probit"}, "link"),
        ("low ~ age", {"event": 0}, "outcome"),
        ("low ~ age", {"cov": "HC0"}, "covariance"),
        ("low ~ age", {"alpha": 1.0}, "penalised"),
    ],
)
def test_unlike_fits_are_refused(formula, options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.pool([lk.logit("low ~ age", IMPUTED[0]), lk.logit(formula, IMPUTED[1], **options)])


@pytest.mark.parametrize(
    ("given", "message"), [(fits()[0], "two or more"), (IMPUTED, "DataFrame"), ([POOLED] * 2, "already")]
)
def test_anything_but_several_fits_is_refused(given, message):
    with pytest.raises(lk.InputError, match=message):
        lk.pool(given)


def test_a_pooled_result_takes_a_table_for_each_imputation():
    pooled = lk.pool(lk.logit(RECORDED["formula"], data.copy()) for data in IMPUTED)
    expected = POOLED.risks("smoke", by="clinic < 9")
    assert_allclose(pooled.risks("smoke", by="clinic < 9", data=IMPUTED).risk, expected.risk)


def test_saved_fits_with_different_knots_are_refused_with_a_way_out():
    with pytest.raises(lk.InputError, match="Pool them before saving"):
        lk.pool(fit.detached() for fit in fits("low ~ scale(age) + scale(lwt)"))


def test_one_fit_cannot_stand_for_two_imputations():
    first, again, other = (lk.logit(RECORDED["formula"], IMPUTED[k]) for k in (0, 0, 1))
    with pytest.raises(lk.InputError, match="Fits 1 and 3 are the very same fit"):
        lk.pool([first, other, first])
    assert "imputing adds no variance" in lk.pool([first, again]).summary()
    assert_allclose(lk.pool([first] * 3).se, first.se)
    assert "imputing adds no variance" not in lk.pool([first, other]).summary()
