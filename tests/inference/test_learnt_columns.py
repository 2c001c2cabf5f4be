"""Columns that a design learns from the data: bins, which have seen the outcome, and markers of gaps."""

import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.errors import AliasingWarning, InputError, LogitkitWarning


def people(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.normal(size=n) for name in ("a", "b", "noise")})
    data["g"], data["h"] = rng.choice(["p", "q", "r"], n), rng.choice(["u", "v"], n)
    data["y"] = 1 * (data.a - data.b + (data.g == "q") > rng.logistic(size=n))
    return data


def test_a_binned_fit_s_tests_are_called_optimistic_and_its_predictions_have_no_limits():
    data = people()
    fit = lk.logit("y ~ a + bin(b)", data)
    assert np.isfinite([fit.p, *fit.conf_int().T]).all()
    assert "are optimistic" in fit.summary()
    with pytest.warns(LogitkitWarning, match="learnt from the outcome"):
        table = fit.predict_interval(data[:5])
    assert_allclose(table.prob, fit.predict(data[:5]))
    assert table[["link_se", "prob_se", "lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("together", ["ab", "ag", "gh", "abgh"])
def test_a_row_is_scored_though_it_lacks_only_one_of_the_columns_that_were_missing_together(together):
    data = people()
    new = data[: len(together)].copy()
    data.loc[:299, list(together)] = np.nan
    for row, name in enumerate(together):
        new.loc[row, name] = np.nan
    with pytest.warns(AliasingWarning):
        fit = lk.logit("y ~ a + b + g + h", data, missing="indicator")
    expected = 1 / (1 + np.exp(-fit.transform(new) @ np.nan_to_num(fit.coef)))
    assert np.isfinite(expected).all()
    assert_allclose(fit.predict(new), expected)
    assert_allclose([fit.predict_one(row) for row in new.to_dict("records")], expected)
    with sqlite3.connect(":memory:") as database:
        new.to_sql("new", database)
        assert_allclose(np.ravel(database.execute(f"SELECT {fit.to_sql()} FROM new").fetchall()), expected)
    database.close()


def test_other_relations_still_bind_beside_those_of_gaps():
    data = people().assign(twice=lambda rows: 2 * rows.noise)
    data.loc[:299, ["a", "b", "g"]] = np.nan
    data["has_g"] = 1 * data.g.notna()
    with pytest.warns(AliasingWarning):
        fit = lk.logit("y ~ a + b + g + has_g + noise + twice", data, missing="indicator")
    new = {
        "a": [None, 1, 1],
        "b": [1] * 3,
        "g": ["p", None, "p"],
        "has_g": [1] * 3,
        "noise": [1] * 3,
        "twice": [2, 2, 3],
    }
    assert np.isnan(fit.predict(new)).tolist() == [False, False, True]
    ratios = fit.odds_ratios()
    unknown = ratios.variable[ratios.odds_ratio.isna()]
    assert set(unknown) == {"has_g", "twice", "missing(a)", "missing(b)"}


def test_the_gaps_of_a_cut_have_an_effect_of_their_own():
    data = people()
    data.loc[:199, "a"] = np.nan
    data["band"] = pd.cut(data.a, [-np.inf, -1, 0.5, np.inf], labels=["low", "middle", "high"])
    cut, category = (lk.logit(f"y ~ {term} + b", data, missing="indicator") for term in ("cut(a, [-1, 0.5])", "band"))
    assert_allclose(cut.predict(data), category.predict(data), rtol=1e-6)
    assert_allclose([cut.coef[1:4], cut.se[1:4]], [category.coef[[1, 2, 4]], category.se[[1, 2, 4]]], rtol=1e-5)


def test_a_pooled_result_has_a_scorecard_and_stability():
    tables = [people(), people()]
    tables[1].loc[:99, "a"] = people(seed=1).a
    fits = [lk.logit("y ~ cut(a, [-1, 1]) + g", table) for table in tables]
    pooled = lk.pool(fits)
    for each in (pooled, pickle.loads(pickle.dumps(pooled))):
        assert_allclose(each.scorecard().table["count"], np.mean([fit.scorecard().table["count"] for fit in fits], 0))
        assert_allclose(each.stability(pd.concat(tables)).psi, 0, atol=1e-12)
    with pytest.raises(InputError, match="saved or pickled fits were pooled"):
        lk.pool(fit.detached() for fit in fits).scorecard()


def test_pooled_fits_to_unequal_subsets_have_whole_counts_and_one_note():
    tables = [people(), people(), people()]
    tables[1].loc[:99, "b"] = 3.0
    pooled = lk.pool(lk.logit("y ~ a + g", table, subset="b > 0") for table in tables)
    assert sum("outside the subset" in note for note in pooled.notes) == 1
    assert not np.mod(pooled.statistics.class_totals, 1).any()
    tests = pooled.drop1()
    assert_allclose(tests.p, scipy.stats.f.sf(tests.wald, tests.df, tests.df_resid))


@pytest.mark.parametrize("subset", ["g in ['p', 'Q']", "g != 'Q'"])
def test_a_label_that_no_row_has_is_named(subset, tmp_path):
    people().to_csv(path := tmp_path / "people.csv")
    for stream in (False, True):
        with pytest.warns(LogitkitWarning, match="No row has g == 'Q'. Did you mean 'q'"):
            lk.logit("y ~ a", path, subset=subset, stream=stream)
    with pytest.warns(LogitkitWarning, match="Check by=. No row has g == 'Q'"):
        lk.logit("y ~ a + g", path).margins("a", by=subset)
    with pytest.raises(InputError, match=r"no rows to fit.*Did you mean 'q'"):
        lk.logit("y ~ a", path, subset="g == 'Q'")


def test_a_dot_in_a_call_stands_for_each_column_not_named_elsewhere(tmp_path):
    data = people().rename(columns={"b": "b (kg)", "h": "in"})
    data.to_csv(path := tmp_path / "people.csv", index=False)
    written = "y ~ bin(`b (kg)`, min_size=.1) + bin(g, min_size=.1) + a"
    for rows in (data, path):
        fit = lk.logit("y ~ bin(., min_size=.1) + a - noise - `in`", rows)
        assert fit.terms == lk.logit(written, data).terms
        assert_allclose(fit.coef, lk.logit(written, data).coef)
    assert lk.logit("y ~ C(.)", data[["y", "in"]]).terms == ["Intercept", "C(`in`)[T.v]"]


def test_counts_of_successes_take_indicators_as_their_single_rows_do():
    data = people().assign(n=2, k=lambda rows: 2 * rows.y)
    data.loc[:199, ["a"]] = np.nan
    counted = lk.logit("k ~ a + g", data, trials="n", missing="indicator")
    assert_allclose(counted.coef, lk.logit("y ~ a + g", data, weights="n", missing="indicator").coef, atol=1e-7)


def test_a_declared_order_is_kept_and_the_summary_says_when_no_is_the_event():
    data = people()
    data["said"] = pd.Categorical.from_codes(1 - data.y, ["Yes", "No"], ordered=True)
    declared, chosen = lk.logit("said ~ a", data), lk.logit("said ~ a", data, event="Yes")
    assert_allclose(chosen.coef, lk.logit("y ~ a", data).coef)
    assert_allclose(declared.coef, -chosen.coef)
    assert "pass event='Yes'" in str(declared.summary())
    assert "pass event" not in str(chosen.summary())


@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
def test_a_fractional_level_is_known_in_either_precision(types):
    doses = np.resize([0.1, 0.25, 0.3], 1500)
    fitted, new = (people().assign(dose=doses.astype(each)) for each in types)
    fit = lk.logit("y ~ C(dose)", fitted)
    assert_allclose(fit.predict(new), fit.predict(fitted))


@pytest.mark.filterwarnings("ignore::logitkit.errors.AliasingWarning")
@pytest.mark.parametrize("right", ["a + a:h", "a * h"])
def test_a_variable_that_no_stratum_varies_in_has_no_ratio_of_its_own(right):
    data = people().assign(person=np.arange(1500) // 5, h=np.resize(["u"] * 5 + ["v"] * 5, 1500))
    fit = lk.conditional(f"y ~ {right}", data, "person")
    for table in (fit.odds_ratios(), pickle.loads(pickle.dumps(fit)).odds_ratios()):
        assert table.odds_ratio.notna().tolist() == [True, True, True, False]
        assert table.level.tolist() == ["per 1", "per 1", "u (reference)", "v"]


def test_a_table_prints_a_stata_file_s_variable_labels_unless_given_others(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.integers(2, size=200), "sbp": rng.normal(size=200), "bmi": rng.normal(size=200)})
    data.to_stata(tmp_path / "a.dta", variable_labels={"sbp": "Systolic pressure", "bmi": "Mass", "y": "Stroke"})
    fit = lk.logit("y ~ sbp + bmi", tmp_path / "a.dta")
    fit.save(tmp_path / "fit.json")
    for each, crude in ((fit, True), (lk.load(tmp_path / "fit.json"), False), (lk.pool([fit, fit]), True)):
        text = str(lk.table(each, crude=crude, labels={"bmi": "Body mass index"}))
        assert all(label in text for label in ("Systolic pressure", "Body mass index", "Stroke"))
        assert "Mass" not in text
