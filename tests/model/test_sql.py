"""SQL says what Python says, whatever type, collation or time zone the database gives a column."""

import datetime as dt
import itertools

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from tests.model.databases import as_array, in_sqlite
from tests.model.models import table

NULL = np.nan


def with_waits():
    micros = (table()["z"] * 3e11).cast(pl.Int64)
    return table().with_columns(wait=micros.cast(pl.Duration("us")), step=pl.duration(milliseconds=pl.col("n") * 100))


@pytest.mark.parametrize("formula", ["wait", "log(wait) + ns(wait, 2):x", "C(step) + I(step > 0)"])
def test_durations_count_in_days(formula, in_sql, tmp_path):
    frame = with_waits().select("y", "x", "wait", "step")
    lk.logit(f"y ~ {formula}", frame, alpha=0.1).save(tmp_path / "model.json")
    fit = lk.load(tmp_path / "model.json")
    frame = pl.concat([frame, frame.clear(1)])
    assert_allclose(in_sql(fit, frame), fit.predict(frame), atol=1e-10)
    in_days = frame.with_columns(pl.col("wait").dt.total_microseconds() / 864e8)
    assert_allclose(in_sql(fit, in_days), fit.predict(frame), atol=1e-10)


@pytest.mark.parametrize("source", ["pandas", "parquet", "streamed", "classifier"])
def test_a_duration_is_known_for_one_from_any_source(source, in_postgres, tmp_path):
    frame = with_waits().select("y", "x", "wait")
    frame.write_parquet(path := tmp_path / "t.parquet")
    if source == "classifier":
        model = lk.LogitRegression().fit(frame.drop("y"), frame["y"])
    else:
        data, options = (frame.to_pandas(), {}) if source == "pandas" else (path, {"stream": source == "streamed"})
        model = lk.logit("y ~ x + wait", data, **options)
    assert_allclose(in_postgres(model.to_sql("postgres"), frame), lk.logit("y ~ x + wait", frame).predict(frame))


@pytest.mark.parametrize("formula", ["day", "C(month)"])
@pytest.mark.parametrize("cells", [[19_000, 20240201, 2460341], [2460341.5], ["now", "12:00", "19000", "", "NA"]])
def test_what_is_no_date_is_null(formula, cells, in_sql):
    assert np.isnan(in_sql(lk.logit(f"y ~ {formula}", table()), pl.DataFrame({"day": cells, "month": cells}))).all()


def test_iso_text_is_a_date(in_sql):
    fit = lk.logit("y ~ moment", table())
    times = ["", "T10:30:00", " 10:30:00.250", "T10:30:00Z", "T10:30:00+09:00", " 10:30:00-03:30"]
    frame = pl.DataFrame({"moment": [f"2021-03-04{time}" for time in times]})
    assert_allclose(in_sql(fit, frame), fit.predict(frame), rtol=1e-12)


def test_sqlite_does_not_roll_a_day_over():
    assert np.isnan(in_sqlite(lk.logit("y ~ day", table()).to_sql(), pl.DataFrame({"day": ["2023-02-30"]}))).all()


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ"])
def test_the_session_s_time_zone_and_date_style_change_nothing(kind, in_postgres):
    fit, cell = lk.logit("y ~ moment", table()), f"(SELECT {kind} '2021-03-04 10:30:00+00' AS moment) AS u"
    expected = [fit.predict_one({"moment": dt.datetime(2021, 3, 4, 10, 30)})]
    prelude = "SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY';"
    found = in_postgres(f"(SELECT {fit.to_sql('postgres')} FROM {cell})", pl.DataFrame({"a": [1]}), prelude)
    assert_allclose(found, expected, rtol=1e-12)
    with duckdb.connect() as database:
        rows = database.execute(f"SET TimeZone = 'Asia/Kolkata'; SELECT {fit.to_sql('duckdb')} FROM {cell}").fetchall()
    assert_allclose(as_array(rows), expected, rtol=1e-12)


def test_a_collation_merges_no_levels(in_database):
    dialect, run = in_database
    fit = lk.logit("y ~ odd + I(g == 'a')", table())
    frame = pl.DataFrame(list(itertools.product(["a", "A", "a ", "o'brien; --"], "aA")), ["odd", "g"], orient="row")
    expected = [*fit.predict(frame[:6]), NULL, NULL]
    collation, options = "NOCASE", {}
    if dialect == "postgres":
        collation = "pg_temp.folded"
        options["prelude"] = (
            f"CREATE COLLATION {collation} (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
        )
    columns = f"t.odd COLLATE {collation} AS odd, t.g COLLATE {collation} AS g"
    found = run(f"(SELECT {fit.to_sql(dialect)} FROM (SELECT {columns}) AS folded)", frame, **options)
    assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("term", ["I(x / z)", "I(x / 1e30)", "I(x * z)", "I(x * 1e-9)", "I(z ** x)", "scale(x)"])
def test_underflow_is_zero_and_nothing_else_is(term, in_sql):
    fit = lk.logit(f"y ~ {term}", table().with_columns(pl.col("x") * (1 if "**" in term else 10)))
    pairs = [(5e-324, 1.1), (5e-324, 3.0), (1e-200, 1e200), (-1e-300, 1e30), (1e-200, 1e-200), (0.0, 1e200)]
    frame = pl.DataFrame(pairs, ["x", "z"], orient="row")
    assert_allclose(in_sql(fit, frame), fit.predict(frame), atol=1e-12)


def test_sqlite_runs_what_is_not_refused():
    for depth in range(1, 40, 3):
        fit = lk.logit(f"y ~ {'sin(' * depth}x{')' * depth}", table())
        try:
            sql = fit.to_sql("sqlite")
        except lk.InputError as error:  # the parser's stack has no fixed size from SQLite 3.46
            assert depth > 15
            assert "nested too deeply" in str(error)  # noqa: PT017
        else:
            assert_allclose(in_sqlite(sql, table()), fit.predict(table()), atol=1e-12)


@pytest.mark.parametrize("family", [lk.logit, lk.multinomial, lk.ordinal])
@pytest.mark.parametrize("empty", [("a", 0), ("b", 1)], ids=str)
def test_a_crossing_with_no_rows_is_null(family, empty, in_sql, tmp_path):
    frame = table().with_columns(h=pl.col("n") % 2)
    is_empty = frame.select((pl.col("g") == empty[0]) & (pl.col("h") == empty[1])).to_series()
    with pytest.warns(lk.AliasingWarning):
        fit = family(f"{'y' if family is lk.logit else 'grade'} ~ x + g * C(h)", frame.filter(~is_empty))
    fit.save(tmp_path / "model.json")
    found = in_sql(lk.load(tmp_path / "model.json"), frame)
    assert (is_empty.to_numpy() == np.isnan(found).T).all()
    assert_allclose(found, fit.predict(frame), atol=1e-10)
