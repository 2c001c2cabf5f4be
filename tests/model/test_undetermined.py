"""A prediction that the training rows do not determine is missing, and no other is, through every front door."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from logitkit.cli import app
from tests.formula.cases import fit_model, numbers, simulated

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
ROWS = simulated(0, 600).assign(h=lambda d: np.where(d.index % 5 < 2, "u", "v"))
FAMILIES = ["logit", "cloglog", "trials", "firth", "multinomial", "ordinal"]


def is_missing(predictions):
    return np.isnan(np.reshape(predictions, (len(predictions), -1))).all(axis=1)


def without(g, h):
    is_empty = ((ROWS.g == g) & (ROWS.h == h)).to_numpy()
    return ROWS[~is_empty], is_empty


@pytest.mark.parametrize("cell", ["au", "av", "bu", "cv"])
@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_empty_crossing_is_missing(family, cell, tmp_path):
    training, is_empty = without(*cell)
    fit = fit_model(family, training, "x + g * h")
    predicted = fit.predict(ROWS)
    assert_array_equal(is_missing(predicted), is_empty)
    assert_allclose(fit_model(family, training, "x + g * h", reference={"g": "c"}).predict(ROWS), predicted, atol=1e-6)
    assert_allclose([fit.predict_one(row) for row in ROWS[:60].to_dict("records")], predicted[:60])
    assert_array_equal(is_missing(fit.predict_interval(ROWS)["upper"].to_numpy().reshape(len(ROWS), -1)), is_empty)
    if family != "firth":  # whose profiles are slow
        fit.save(tmp_path / "model.json")
        for copy in lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
            assert_array_equal(copy.predict(ROWS), predicted)
            assert_allclose(copy.odds_ratios()["upper"], fit.odds_ratios()["upper"])


@pytest.mark.parametrize("family", ["logit", "multinomial", "ordinal"])
@pytest.mark.parametrize("cell", ["au", "cv"])
def test_sql_gives_null(family, cell, in_sql):
    fit = fit_model(family, without(*cell)[0], "x * g * h")
    assert is_missing(fit.predict(ROWS)).any()
    assert_allclose(in_sql(fit, pl.from_pandas(ROWS)), fit.predict(ROWS), rtol=0, atol=1e-10)


def test_the_command_gives_the_reason(tmp_path):
    training, is_empty = without("a", "v")
    model, rows, output = (str(tmp_path / name) for name in ("model.json", "rows.csv", "scored.parquet"))
    lk.logit("y ~ g * h", training).save(model)
    ROWS.to_csv(rows, index=False)
    assert CliRunner().invoke(app, ["predict", model, rows, "-o", output]).exit_code == 0
    scored = pl.read_parquet(output)
    assert_array_equal(scored["probability_1"].is_null(), is_empty)
    assert_array_equal(scored["reason"].str.contains("do not determine").fill_null(False), is_empty)


def test_streamed_and_dask_fits_know_their_empty_crossings(tmp_path):
    import dask.dataframe as dd

    training, is_empty = without("a", "u")
    training.to_parquet(tmp_path / "rows.parquet")
    streamed = lk.logit("y ~ x + g * h", tmp_path / "rows.parquet", stream=True)
    distributed = lk.logit("y ~ x + g * h", dd.from_pandas(training, npartitions=3))
    assert_array_equal(is_missing(streamed.predict(ROWS)), is_empty)
    assert_array_equal(is_missing(distributed.predict(dd.from_pandas(ROWS, npartitions=2)).compute()), is_empty)


def test_evaluation_leaves_those_rows_out_and_the_report_is_written(tmp_path):
    training, is_empty = without("b", "u")
    fit = lk.logit("y ~ x + g * h", training)
    judged = fit.evaluate(ROWS)
    assert_allclose(judged.log_loss, fit.evaluate().log_loss)
    assert f"Left out {is_empty.sum()} rows" in " ".join(judged.notes)
    fit.report(tmp_path / "report.html", test=ROWS)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize(
    "column", [lambda d: 0 * d.x, lambda d: 0 * d.x + 5.3, lambda d: d.x + 3 * d.z - 1, lambda d: 1.0 * (d.g == "b")]
)
def test_a_row_that_breaks_any_relation_among_columns_is_missing(column, unit):
    rows = ROWS.assign(extra=unit * column(ROWS))
    fit = lk.logit("y ~ x + z + g + extra", rows[:400])
    assert_allclose(fit.predict(rows), lk.logit("y ~ x + z + g", rows[:400]).predict(rows), rtol=1e-6)
    assert not is_missing(fit.predict(rows.astype(dict.fromkeys(["x", "z", "extra"], "float32")))).any()
    assert is_missing(fit.predict(rows.assign(extra=rows.extra + 0.01 * unit))).all()


def test_nearly_collinear_columns_leave_the_other_crossings_alone():
    training, is_empty = without("a", "u")
    dated = lambda rows: rows.assign(year=2000 + 5 * rows.z)  # noqa: E731
    fit = lk.logit("y ~ poly(year, 3, raw=True) + g * h", dated(training))
    assert_array_equal(is_missing(fit.predict(dated(ROWS))), is_empty)
    expected = lk.logit("y ~ poly(year, 3) + g * h", dated(training)).odds_ratios()
    assert_allclose(numbers(fit.odds_ratios()), numbers(expected), rtol=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.sampled_from(["a * b", "a + b", "0 + a:b", "a + b + a:x", "a * b + b:x"]))
def test_a_row_is_missing_exactly_if_it_is_outside_the_span_of_the_training_rows(seed, terms):
    rng = np.random.default_rng(seed)
    a, b = np.divmod(np.repeat(rng.choice(36, rng.integers(6, 30), replace=False), 12), 6)
    rows = pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "x": rng.normal(size=len(a)) * (a > 0)})
    fit = lk.logit(f"y ~ {terms}", rows.assign(y=np.arange(len(a)) % 2))
    grid = rows[["a"]].drop_duplicates().merge(rows[["b"]].drop_duplicates(), how="cross").assign(x=0.7)
    X, new = fit.design.encode(rows).dense(), fit.design.encode(grid).dense()
    is_outside = np.abs(new - new @ np.linalg.pinv(X, 1e-10) @ X).max(axis=1) > 1e-8
    assert_array_equal(is_missing(fit.predict(grid)), is_outside)


def test_log_link_predictions_stop_at_one(in_sql):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2000)
    y = rng.random(2000) < np.exp(1.8 * x - 2)
    fit, model = lk.logit("y ~ x", {"x": x, "y": y}, link="log"), lk.LogitRegression(link="log").fit(x[:, None], y)
    new = pl.DataFrame({"x": [1.5, 1000.0]})
    assert_array_equal(fit.predict(new), 1)
    assert_array_equal(in_sql(fit, new), 1)
    assert fit.predict_one({"x": 1.5}) == model.predict_one([1.5]) == model.predict_one(np.array([1.5])) == 1
    assert_array_equal(fit.predict_interval(new).select("prob", "upper"), 1)
    assert_array_equal(model.predict_proba(new.to_numpy()), [[0, 1]] * 2)
    assert_array_equal(model.predict_log_proba(new.to_numpy()), [[-np.inf, 0]] * 2)
