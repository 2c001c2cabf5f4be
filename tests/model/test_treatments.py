"""Missing values, rare levels and unseen ones: each against the same preparation by hand, and in every scorer."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import logitkit as lk
from tests.model.applicants import COLUMNS, DATA, FORMULAS, NEW, every_model, fitted, predicted, run

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.errors.UnseenLevelWarning")


@every_model
def test_every_scorer_agrees(name, tmp_path):
    model = fitted(name)
    expected = predicted(model)
    assert np.isnan(expected).any() == (name in ("only unseen", "nan", "search"))
    model.save(path := tmp_path / "model.json")
    for copy in lk.load(path), pickle.loads(pickle.dumps(model)):
        assert_array_equal(predicted(copy), expected)
        assert copy.explain(NEW).equals(model.explain(NEW))
    assert_allclose(predicted(model, NEW.to_pandas()), expected, rtol=1e-13)
    assert_allclose([model.predict_one(row) for row in NEW.iter_rows(named=True)], expected, rtol=1e-10)
    NEW.write_csv(tmp_path / "new.csv")
    run("predict", path, tmp_path / "new.csv", "-o", tmp_path / "scored.parquet")
    scored = pl.read_parquet(tmp_path / "scored.parquet").select("^probability_.*$").to_numpy()
    assert_allclose(scored, expected.reshape(len(NEW), -1), rtol=1e-10)


@every_model
def test_sql_agrees(name, in_sql):
    assert_allclose(in_sql(fitted(name), NEW), predicted(fitted(name)), rtol=0, atol=1e-10)


def by_hand(frame, weights=None):
    income = DATA["income"].to_numpy() if weights is None else np.repeat(DATA["income"].to_numpy(), weights)
    return frame.with_columns(
        income=pl.col("income").fill_null(np.nanmedian(income)),
        gap=pl.col("income").is_null().cast(float),
        job=pl.col("job").replace({"u": "y", "v": "y"}).fill_null("z"),
    )


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_formula_equals_preparation_by_hand(weights):
    options = {"weights": weights, "weight_type": weights and "frequency"}
    fit = lk.logit("y ~ ns(income, 2) + job", DATA, missing="indicator", min_frequency=20, **options)
    reference = lk.logit("y ~ ns(income, 2) + job + gap", by_hand(DATA, weights and DATA["w"]), **options)
    assert fit.terms[-3:] == ["job[T.(other)]", "job[T.(missing)]", "missing(income)"]
    assert fit.nobs == len(DATA)
    assert_allclose([fit.coef, fit.se], [reference.coef, reference.se], rtol=1e-8)
    assert_allclose(fit.margins()["estimate"], reference.margins()["estimate"], rtol=1e-7)
    assert_allclose(fit.odds_ratios()["odds_ratio"], reference.odds_ratios()["odds_ratio"], rtol=1e-7)
    assert_allclose(fit.predict(), reference.predict(), rtol=1e-8)
    assert_allclose(fit.evaluate(DATA).auc, reference.evaluate().auc)


def test_a_classifier_equals_preparation_by_hand():
    model = lk.LogitRegression(missing="indicator", min_frequency=20).fit(DATA[COLUMNS], DATA["y"], DATA["w"])
    reference = lk.LogitRegression().fit(by_hand(DATA, DATA["w"])[[*COLUMNS, "gap"]], DATA["y"], DATA["w"])
    assert_allclose(model.coef_, reference.coef_, rtol=1e-6)
    inferred = model.infer(DATA[COLUMNS], DATA["y"], DATA["w"], weight_type="frequency")
    assert_allclose(inferred.predict(), predicted(model, DATA), atol=1e-6)
    assert_allclose(inferred.predict(NEW), predicted(model), atol=1e-6)


def test_an_array_may_have_gaps(tmp_path):
    X, new = DATA["income", "age"].to_numpy(), NEW["income", "age"].to_numpy()
    model = lk.LogitRegression(missing="indicator").fit(X, DATA["y"])
    assert model.terms_ == ["x0", "x1", "missing(x0)"]
    columns = np.column_stack([np.where(np.isnan(new), np.nanmedian(X, axis=0), new), np.isnan(new[:, 0])])
    assert_array_equal(model.transform(new), columns)
    model.save(tmp_path / "model.json")
    assert_array_equal(lk.load(tmp_path / "model.json").predict_proba(new), model.predict_proba(new))
    assert_allclose(list(map(model.predict_one, new)), model.predict_probability(new), rtol=1e-10)


def test_an_unseen_level_is_the_weighted_average_of_the_others():
    fit = lk.logit("y ~ home * C(rank) + age:home", DATA, unseen="average", weights="w", weight_type="frequency")
    homes, ranks = (dict(DATA.group_by(name).agg(pl.sum("w") / DATA["w"].sum()).rows()) for name in ("home", "rank"))
    cells = [(home, rank, a * b) for home, a in homes.items() for rank, b in ranks.items()]
    known = pl.DataFrame(cells, ["home", "rank", "share"], orient="row").with_columns(age=33)
    row = {"home": ["boat"], "rank": [9], "age": [33]}
    assert_allclose(fit.linear_predictor(row), known["share"].to_numpy() @ fit.linear_predictor(known))
    columns = known["share"].to_numpy() @ fit.transform(known)
    assert_allclose(fit.transform(row), [columns])
    assert_allclose(fit.predict_interval(row)["link_se"], np.sqrt(columns @ fit.covariance @ columns))


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (1, 1), (1, 0)])
def test_a_classifier_averages_by_default_and_warns_once(alpha, l1_ratio):
    X = DATA["age", "home"]
    model = lk.LogitRegression(alpha, l1_ratio, class_weight="balanced").fit(X, DATA["y"])
    expected = model.decision_function(X.with_columns(age=0)).mean()
    with pytest.warns(lk.UnseenLevelWarning, match="'home' in 2 of 3 rows") as caught:
        eta = model.decision_function(pl.DataFrame({"age": 0, "home": ["boat", "own", "tent"]}))
    assert len(caught) == 1
    assert_allclose(eta[::2], model.intercept_[0] if alpha and not l1_ratio else expected)


def test_what_raises_offers_the_option():
    with pytest.raises(lk.InputError, match='unseen="average"'):
        lk.logit("y ~ home", DATA).predict(NEW)
    with pytest.raises(lk.InputError, match='unseen="average"'):
        lk.LogitRegression(unseen="raise").fit(DATA[["home"]], DATA["y"]).predict(NEW.drop_nulls())
    with pytest.raises(lk.InputError, match="no class"):
        fitted("search").predict(NEW)
    for X in DATA[COLUMNS], DATA[["income"]].to_numpy():
        with pytest.raises(lk.InputError, match='missing="indicator"'):
            lk.LogitRegression().fit(X, DATA["y"])
    with pytest.raises(lk.InputError, match="'job' is missing in every row"):
        lk.logit("y ~ job", DATA.filter(pl.col("job").is_null()), missing="indicator")


@pytest.mark.parametrize("option", [{"missing": "mean"}, {"unseen": "ignore"}, {"min_frequency": 0}])
def test_a_bad_option_is_refused(option):
    with pytest.raises(lk.InputError, match=f"{next(iter(option))} must be"):
        lk.logit("y ~ age", DATA, **option)
    with pytest.raises(lk.InputError, match=f"{next(iter(option))} must be"):
        lk.LogitRegression(**option).fit(DATA[["age"]], DATA["y"])


def test_a_grid_search_survives_a_rare_level():
    X = DATA["age", "home"].to_pandas()
    X.loc[0, "home"] = "castle"
    search = GridSearchCV(lk.LogitRegression(), {"alpha": [1e6, 1.0]}, scoring="neg_log_loss", error_score="raise")
    assert search.fit(X, DATA["y"]).best_params_ == {"alpha": 1.0}
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_evaluation_skips_and_counts_unseen_levels(tmp_path):
    new = NEW.drop_nulls(["age", "home"])
    known = new.filter(pl.col("home") != "boat")
    note = f"Left out {len(new) - len(known)} of {len(new)} rows with an unseen level"
    fit = lk.logit("y ~ age + home", DATA)
    model = lk.LogitRegression(unseen="raise").fit(DATA["age", "home"], DATA["y"])
    for evaluation in fit.evaluate(new), model.evaluate(new, new["y"]):
        assert note in " ".join(evaluation.notes)
        assert evaluation.log_loss == pytest.approx(fit.evaluate(known).log_loss)
    assert fitted("plain").evaluate(NEW).nobs == len(NEW)
    DATA.write_csv(train := tmp_path / "train.csv")
    new.write_csv(test := tmp_path / "test.csv")
    run("fit", train, "y ~ age + home", "--test", test, "--report", tmp_path / "report.html")
    assert note in (tmp_path / "report.html").read_text()


def test_the_command_keeps_gaps_but_not_unreadable_cells(tmp_path):
    DATA.write_csv(train := tmp_path / "train.csv")
    flags = "--missing", "indicator", "--unseen", "average", "--min-frequency", 10
    run("fit", train, FORMULAS["plain"][1], *flags, "--save", model := tmp_path / "model.json")
    assert_allclose(lk.load(model).predict(NEW), predicted(fitted("plain")), rtol=1e-9)
    (rows := tmp_path / "new.csv").write_text("income,age,job,home\n,30,a,new\nlots,30,a,own\n1.5,40,u,\n")
    done = run("predict", model, rows, "-o", tmp_path / "scored.csv")
    assert pl.read_csv(tmp_path / "scored.csv")["probability_1"].is_null().to_list() == [False, True, False]
    assert "unseen level in 1 of 3 rows" in done.stderr


def test_parts_give_the_fit_of_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.design.distributions.MAX_POINTS", 40)  # so that the median needs the parts again
    frame = DATA.sort("job", "income")  # the first part has no job at all
    for number, part in enumerate(frame.iter_slices(100)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    parts = dd.from_pandas(frame.to_pandas().astype({"phone": "boolean"}), npartitions=9)
    for name in "plain", "computed":
        function, formula, options = FORMULAS[name]
        for fit in function(formula, tmp_path, stream=True, **options), function(formula, parts, **options):
            assert fit.design.fills == fitted(name).design.fills
            assert_allclose(fit.explain(NEW).to_numpy(), fitted(name).explain(NEW).to_numpy(), atol=1e-6)
    model = lk.LogitRegression(missing="indicator", min_frequency=10).fit(parts[COLUMNS], parts["y"])
    assert_allclose(predicted(model), predicted(fitted("classifier")), atol=1e-5)
    lazy = model.predict_probability(dd.from_pandas(NEW[COLUMNS].to_pandas(), npartitions=2))
    assert_allclose(lazy.compute(), predicted(model))


def test_later_batches_bring_their_own_gaps_and_levels():
    X, y = DATA[COLUMNS].to_pandas(), DATA["y"].to_pandas()
    is_first = X.notna().all(axis=1) & (X.index >= 12) & (X.index < 600)
    model = lk.LogitRegression(1.0, missing="indicator", min_frequency=10)
    model.partial_fit(X[is_first], y[is_first]).partial_fit(X[~is_first], y[~is_first])
    assert model.terms_ == lk.LogitRegression(**model.get_params()).fit(X, y).terms_
    assert_allclose(
        model.predict_proba(X),
        lk.LogitRegression(1.0).fit(model.transform(X), y).predict_proba(model.transform(X)),
        atol=0.02,
    )
    assert_allclose(model.explain(X).drop(columns="baseline").mean(), 0, atol=1e-12)


def test_an_added_level_never_takes_a_real_name():
    frame = pd.DataFrame({"g": ["(missing)", None, "a"] * 20, "y": [0, 1, 1, 1, 0, 0, 1, 1, 0, 0] * 6})
    assert lk.logit("y ~ g", frame, missing="indicator").design.categories["g"].levels[-1] == "((missing))"


@pytest.mark.parametrize("name", ["plain", "computed", "binned"])
def test_a_treated_fit_has_its_report_and_validation(name, tmp_path):
    fit = fitted(name)
    fit.report(tmp_path / "report.html", NEW, fit.validate(3))
    assert "missing" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", ["plain", "crossed", "computed"])
def test_one_row_warns_as_a_table_of_it_does(name):
    def said(score, rows):
        with warnings.catch_warnings(record=True, action="always") as caught:
            score(rows)
        return [str(each.message) for each in caught]

    found = [said(fitted(name).predict_one, row) for row in NEW.head(40).iter_rows(named=True)]
    assert found == [said(fitted(name).predict, row) for row in NEW.head(40).iter_slices(1)]
    assert any(found)
