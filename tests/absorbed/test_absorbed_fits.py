"""Absorbed effects through the front doors, against fixest and against the same model written with dummies."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from logitkit.errors import AliasingWarning, InputError, SeparationError
from tests.cli.running import run

RECORDED = Path(__file__).parents[1] / "data" / "absorbed"
CASES = json.loads((RECORDED / "cases.json").read_text())["cases"]
TERMS = "x + I(x ** 2) + c + treated"


@pytest.fixture(scope="module")
def panel():
    """The firms f0 and f1 never vary. Odd and even firms share no `period`."""
    rng, n = np.random.default_rng(0), 900
    firm, year = rng.integers(30, size=n), rng.integers(12, size=n)
    effects = rng.normal(0, 0.5, 30)[firm] + rng.normal(0, 0.4, 12)[year]
    x, treated = rng.normal(size=n) + effects, rng.integers(2, size=n)
    p = np.where(firm < 2, firm, 1 / (1 + np.exp(0.2 - effects - 0.5 * x - 0.4 * treated)))
    trials = rng.integers(1, 5, n)
    return pd.DataFrame(
        {"y": rng.binomial(1, p), "x": x, "treated": treated, "c": rng.choice(list("abc"), n), "year": year}
        | {"firm": [f"f{k}" for k in firm], "size": np.sqrt(firm + 1.0), "period": year % 6 + 6 * (firm % 2)}
        | {"trials": trials, "successes": rng.binomial(trials, p), "count": rng.integers(1, 4, n)}
        | {"w": rng.uniform(0.5, 3, n), "o": rng.normal(0, 0.3, n), "stratum": rng.integers(3, size=n)}
        | {"psu": rng.integers(25, size=n), "region": rng.integers(40, size=n)}
    )


def varying(panel):
    return panel[~panel["firm"].isin(["f0", "f1"])]


def both(panel, terms=TERMS, outcome="y", **options):
    """The fit with dummies leaves the constant firms out by a subset, if they must stay in a survey's design."""
    absorbed = lk.logit(f"{outcome} ~ {terms} | firm + year", panel, **options)
    formula = f"{outcome} ~ {terms} + firm + C(year)"
    if absorbed.cov_type == "survey":
        return absorbed, lk.logit(formula, panel, subset="firm not in ['f0', 'f1']", **options)
    return absorbed, lk.logit(formula, varying(panel), **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join([case["link"], *case["factors"]]))
def test_matches_fixest(case):
    data = pd.read_csv(RECORDED / "wagepan.csv")
    formula = f"union ~ {' + '.join(case['columns'])} | {' + '.join(case['factors'])}"
    coef, se = np.array(case["coef"], float), np.array(case["se"], float)
    for key, cluster in (("se", None), ("se_by_nr", "nr"), ("se_by_nr_and_year", ["nr", "year"])):
        with pytest.warns(lk.LogitkitWarning) as caught:
            fit = lk.logit(formula, data, link=case["link"], cluster=cluster)
        assert "'educ'" in str(caught.pop(AliasingWarning).message)
        assert_allclose(fit.coef / se, coef / se, atol=1e-6, rtol=0)
        if not any("negative variance" in note for note in fit.notes):  # which fixest was told to leave as it is
            assert_allclose(fit.se, np.array(case[key], float), rtol=1e-6)
    assert fit.nobs == case["nobs"]
    assert_allclose(fit.loglik, case["loglik"], rtol=1e-11)
    assert fit.fixed_effects().groupby("group", sort=False)["effect"].count().tolist() == case["n_levels"]
    n_dropped = 545 - max(case["n_levels"])
    assert f"Dropped {n_dropped} of 545 groups of nr ({8 * n_dropped:,} rows)" in fit.summary()
    sums = fit.linear_predictor(data) - data[case["columns"]].to_numpy() @ np.nan_to_num(fit.coef)
    assert_allclose(sums[~np.isnan(sums)][:40], case["first_sums"], atol=1e-5)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")  # a cluster's own dummy has no robust error
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"link": "probit", "offset": "o"},
        {"cov": "HC0", "link": "cloglog"},
        {"cov": "HC1", "weights": "count"},
        {"outcome": "successes", "trials": "trials", "cov": "HC1"},
        {"cluster": "firm"},
        {"cluster": "region", "weights": "count"},
        {"weights": "w"},
        {"weights": "w", "strata": "stratum", "cluster": "psu"},
    ],
    ids=str,
)
def test_matches_dummies(panel, options):
    absorbed, dummies = both(panel, **options)
    places = [dummies.terms.index(name) for name in absorbed.terms]
    assert_allclose(absorbed.coef, dummies.coef[places], rtol=1e-6)
    assert_allclose(absorbed.covariance, dummies.covariance[np.ix_(places, places)], rtol=1e-5)
    assert absorbed.n_params + absorbed.n_absorbed == dummies.n_params
    assert (absorbed.df_resid, absorbed.n_clusters) == (dummies.df_resid, dummies.n_clusters)
    same = ["nobs", "sum_weights", "mcfadden_r2", "aic", "bic"]
    for name in same + ([] if absorbed.weight_type == "sampling" else ["loglik", "deviance", "null_deviance"]):
        assert getattr(absorbed, name) == pytest.approx(getattr(dummies, name), rel=1e-8, nan_ok=True), name
    assert_allclose(absorbed.predict(), dummies.predict(), atol=1e-7)
    assert_allclose(absorbed.residuals(), dummies.residuals(), atol=1e-6)
    for table in (
        lambda fit: fit.margins(["x", "c", "treated"]),
        lambda fit: fit.margins("x", at={"treated": 1}, by="c"),
    ):
        pd.testing.assert_frame_equal(table(absorbed), table(dummies), rtol=1e-5)
    pd.testing.assert_frame_equal(absorbed.drop1(), dummies.drop1().head(4), rtol=1e-5)


def test_risks_ratios_and_subgroups_match_dummies(panel):
    absorbed, dummies = both(panel)
    risks = absorbed.risks("treated")
    assert f"the {absorbed.nobs} rows kept" in lk.table(risks).notes[-1]
    pd.testing.assert_frame_equal(risks.drop(columns="note"), dummies.risks("treated"), rtol=1e-5)
    pd.testing.assert_frame_equal(absorbed.subgroups("treated", "c"), dummies.subgroups("treated", "c"), rtol=1e-5)
    by_year = [fit.margins("treated", by="year") for fit in (absorbed, dummies)]
    pd.testing.assert_frame_equal(*by_year, rtol=1e-5)
    by_year = [fit.subgroups("treated", "year") for fit in (absorbed, dummies)]
    pd.testing.assert_frame_equal(*by_year, rtol=1e-5)
    ratios = absorbed.odds_ratios().drop(columns="within")
    pd.testing.assert_frame_equal(ratios, dummies.odds_ratios().head(len(ratios)), rtol=1e-5)
    assert absorbed.evaluate().log_loss == pytest.approx(dummies.evaluate().log_loss)


def test_fixed_effects_are_the_dummies_coefficients(panel):
    fit, dummies = lk.logit("y ~ x | firm + year", panel), lk.logit("y ~ 0 + firm + C(year) + x", varying(panel))
    effects = fit.fixed_effects()
    assert effects.loc[effects["effect"].isna(), "level"].tolist() == ["f0", "f1"]
    assert_allclose(effects["effect"].dropna(), np.insert(dummies.coef[:-1], 28, 0.0), atol=1e-6)
    with pytest.raises(InputError, match="absorbed effects"):
        dummies.fixed_effects()


def test_nested_fits_are_compared(panel):
    kept = varying(panel)
    large, dummies = both(kept)
    for absorbed, written in (("x | firm + year", "x + firm + C(year)"), ("x | firm", "x + firm"), ("x", "x")):
        expected = dummies.compare(lk.logit(f"y ~ {written}", kept))
        assert large.compare(lk.logit(f"y ~ {absorbed}", kept)) == pytest.approx(expected, rel=1e-6)
    for other in ("y ~ o | firm", "y ~ x | psu"):
        with pytest.raises(InputError, match="Neither model"):
            large.compare(lk.logit(other, kept))
    robust, small = (lk.logit(f"y ~ {terms} | firm", panel, cluster="firm") for terms in ("x + treated", "x"))
    assert robust.compare(small).p == pytest.approx(robust.p[1])


def test_only_determined_rows_are_predicted(panel, tmp_path):
    with pytest.warns(AliasingWarning, match="'size'"):
        fit = lk.logit("y ~ x + size | firm + period", panel)
    row = panel[panel["firm"] == "f4"].iloc[0][["x", "size", "firm", "period"]].to_dict()
    changes = [
        {},
        {"x": 3.0},
        {"size": 9.0},
        {"period": 7},
        {"firm": "new"},
        {"firm": "f0", "size": 1.0},
        {"x": np.nan},
    ]
    new = pd.DataFrame([row | change for change in changes])
    expected = fit.predict(new)
    assert np.isnan(expected).tolist() == [False, False, True, True, True, True, True]
    assert not np.isnan(fit.predict()).any()
    assert np.isnan(fit.margins()["estimate"]).tolist() == [False, True]
    fit.save(tmp_path / "model.json")
    for same in (fit, lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert_array_equal(same.predict(new), expected)
        assert_allclose([same.predict_one(row | change) for change in changes], expected, rtol=1e-12)
        assert same.summary() == fit.summary()
        assert same.fixed_effects().equals(fit.fixed_effects())


def test_the_bias_of_small_groups_is_noted(panel):
    assert any(
        "strata='region'" in note and "lk.conditional" in note for note in lk.logit("y ~ x | region", panel).notes
    )
    assert "bias" not in lk.logit("y ~ x | year", panel).summary()


def test_effects_alone_and_crossed_factors(panel):
    alone = lk.logit("y ~ 1 | firm", panel, cluster="firm")
    assert_allclose(alone.predict(), varying(panel).groupby("firm")["y"].transform("mean"), atol=1e-9)
    assert "firm" in alone.summary()
    crossed = lk.logit("y ~ x | c^year", panel)
    assert_allclose(crossed.coef, lk.logit("y ~ x | g", panel.assign(g=panel["c"] + panel["year"].astype(str))).coef)


def test_order_and_missing_labels_change_nothing(panel):
    gaps = pd.concat([panel, panel.head(20).assign(firm=None)]).sample(frac=1, random_state=0)
    fit, expected = (lk.logit("y ~ x + c | firm + year", data, cluster="firm") for data in (gaps, panel))
    pd.testing.assert_frame_equal(fit.coefficients(), expected.coefficients(), rtol=1e-7)
    pd.testing.assert_frame_equal(fit.fixed_effects(), expected.fixed_effects(), atol=1e-7)


def test_the_command_reads_factors_as_identifiers(panel, tmp_path):
    labels = {f"f{k}": "0" * (k % 3) + str(k // 3) for k in range(30)}  # 1, 01 and 001 are three firms
    data, model, page, scores = (tmp_path / name for name in ("data.csv", "model.json", "page.html", "scores.csv"))
    panel.assign(firm=panel["firm"].map(labels)).to_csv(data, index=False)
    expected = lk.logit("y ~ x + c | firm + year", panel, cluster="firm")
    ran = run("fit", data, "y ~ x + c | firm + year", "--cluster", "firm", "--save", model, "--report", page, "--json",
              "--show", "fixed-effects,margins")  # fmt: skip
    assert ran.code == 0, ran.err
    assert_allclose(json.loads(ran.out)["se"], expected.se, rtol=1e-7)
    assert set(labels.values()) <= set(json.loads(ran.out)["fixed_effects"]["level"])
    assert "firm (28 groups)" in page.read_text()
    assert "Dropped 2 of 30 groups" in page.read_text()
    assert run("predict", model, data, "--output", scores).code == 0
    assert_allclose(pd.read_csv(scores)["probability_1"], expected.predict(panel), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"alpha": 1}, "penalty"),
        ({"lower_bounds": 0}, "bounds"),
        ({"firth": True}, "firth"),
        ({"on_separation": "ridge"}, "on_separation"),
        ({"solver": "irls"}, "solver"),
        ({"cov": "HC3"}, "HC3"),
        ({"link": "log"}, "log link"),
        ({"link": "cauchit"}, "cauchit"),
        ({"quadrature": 3}, "quadrature"),
    ],
)
def test_unsupported_options_are_refused(panel, options, name):
    with pytest.raises(InputError, match=name):
        lk.logit("y ~ x | firm", panel, **options)


def test_unsupported_models_and_methods_are_refused(panel):
    fit = lk.logit("y ~ x | firm", panel)
    refused = {
        "multinomial": lambda: lk.multinomial("c ~ x | firm", panel),
        "ordinal": lambda: lk.ordinal("trials ~ x | firm", panel),
        "conditional": lambda: lk.conditional("y ~ x | year", panel, strata="firm"),
        "streamed": lambda: lk.logit("union ~ married | nr", RECORDED / "wagepan.csv", stream=True),
        "profile": lambda: fit.conf_int("profile"),
        "predict_interval": lambda: fit.predict_interval(panel),
        "influence": fit.influence,
        "condition_number": fit.condition_number,
        "validate": fit.validate,
        "Pooling": lambda: lk.pool([fit, fit]),
    }
    for name, call in refused.items():
        with pytest.raises(InputError, match=f"{name}.*absorbed|absorbed.*{name}"):
            call()
    with pytest.raises(SeparationError, match="'rare'"):
        lk.logit("y ~ x + rare | firm", panel.assign(rare=panel["y"] * (panel["year"] == 0)))


def test_a_variable_that_the_effects_determine_has_no_effect_of_its_own(panel, tmp_path):
    rows = varying(panel).assign(large=lambda rows: 1 * (rows["size"] > 4), late=lambda rows: 1 * (rows["year"] > 5))
    lk.logit("y ~ x + x:large | firm", rows).save(tmp_path / "fit.json")
    ratios = lk.load(tmp_path / "fit.json").odds_ratios()
    assert ratios["odds_ratio"].isna().tolist() == [False, False, False, True]

    fit = lk.logit("y ~ treated + C(year):x | firm + year", rows)
    assert fit.margins("year")["estimate"].isna().all()
    assert fit.risks("treated", at={"year": 3})["risk"].isna().all()
    dummies = lk.logit("y ~ treated + C(year):x + C(year) + firm", rows)
    assert_allclose(fit.margins(["treated", "x"])["estimate"], dummies.margins(["treated", "x"])["estimate"], rtol=1e-6)

    differences = lk.logit("y ~ large:late | firm + year", rows)
    assert differences.margins()["estimate"].isna().all()
    assert lk.logit("y ~ I(large * late) | firm + year", rows).margins()["estimate"].isna().all()
    assert_allclose(differences.odds_ratios()["odds_ratio"], [1, np.exp(differences.coef[0])] * 2)
    assert differences.odds_ratios()["at"][1] == "late = 1 vs 0"


def test_an_explanation_centres_the_effects_as_it_does_dummies(panel, tmp_path):
    rows = varying(panel).assign(x=lambda rows: rows["x"] + 1000)
    lk.logit("y ~ x | firm", rows, weights="count").save(tmp_path / "fit.json")
    wanted = lk.logit("y ~ x + firm", rows, weights="count").explain(rows[:9])
    assert_allclose(lk.load(tmp_path / "fit.json").explain(rows[:9]), wanted, atol=1e-5)
