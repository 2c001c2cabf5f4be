"""Rows that are extreme, incomplete or wrong, one at a time and in SQL."""

import datetime as dt
import itertools
import pickle
import sqlite3
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.design.expressions import OPERATIONS, walk
from logitkit.model.sql_inputs import FUNCTIONS
from tests.model.databases import in_sqlite
from tests.model.models import FORMULAS, MODELS, fitted, table

ROW = {"x": 0.5, "z": 2.0, "g": "b", "n": 3, "off": 0.1}


def test_the_formulas_tested_use_every_operation():
    designs = (fitted(formula)[0].design for formula in FORMULAS)
    used = {node.op for design in designs for factor in design.factors for node in walk(factor.expr)}
    assert used >= {*OPERATIONS, *FUNCTIONS}


@pytest.mark.parametrize("name", MODELS)
def test_any_linear_predictor(name, in_sql):
    fit = fitted(name)[0]
    reach = np.r_[np.linspace(0, 60, 121), np.geomspace(100, 1e12, 30)]
    frame = pl.DataFrame({"x": np.r_[reach, -reach]}).with_columns(z=2.0, g=pl.lit("b"), off=0.0)
    expected = fit.predict(frame)
    assert_allclose(in_sql(fit, frame), expected, rtol=1e-11, atol=1e-14)
    assert_allclose([fit.predict_one(row) for row in frame.rows(named=True)], expected, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("name", [*FORMULAS[2:9], "probit", "multinomial", "ordinal"], ids=lambda name: name[:24])
def test_sql_never_raises_and_is_null_or_right(name, in_sql):
    fit = fitted(name)[0]
    sizes = [0.0, 5e-324, 1e-200, 1e-30, 1.0, 800.0, 1e20, 1e200, 1.7e308, np.inf]
    values = [*sizes, *(-x for x in sizes[1:]), np.nan]
    frame = pl.DataFrame(list(itertools.product(values, values)), ["x", "z"], orient="row")
    frame = frame.with_columns(g=pl.lit("b"), n=3, w1=2, flag=True, off=0.5)
    with np.errstate(all="ignore"):
        expected = fit.estimates.model.probabilities(fit.linear_predictor(frame, raises="none"))
    found = in_sql(fit, frame)
    assert_allclose(found[~np.isnan(found)], expected[~np.isnan(found)], atol=1e-10)
    is_modest = frame.select(pl.all_horizontal(pl.col("x", "z").abs().is_in([0.0, 1e-30, 1.0]))).to_numpy()[:, 0]
    assert_allclose(found[is_modest], expected[is_modest], atol=1e-10)


def test_integers_neither_overflow_nor_divide_as_integers(in_sql):
    frame = table().select("y", a=(pl.col("z") * 7e8).cast(pl.Int32), b=(pl.col("n") * 400_000_000).cast(pl.Int32))
    fit = lk.logit("y ~ a:b + I(a / b) + I(a * a * a) + I(1 / 2 * b)", frame)
    assert_allclose(in_sql(fit, frame), fit.predict(frame), atol=1e-10)


def test_an_unseen_level_is_null_even_where_its_coefficients_are_zero(in_sql):
    frame = pl.DataFrame({"x": 0.5, "g": ["a", "A", "a ", "zz", "", "a"], "n": [1, 1, 1, 1, 1, 9]})
    for options in ({}, {"alpha": 1e4, "l1_ratio": 1}):
        fit = lk.logit("y ~ x + g + C(n)", table(), **options)
        assert_allclose(in_sql(fit, frame), [fit.predict(frame[:1])[0], *[np.nan] * 5], atol=1e-12)


def test_more_terms_than_a_database_will_nest(in_sql):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.integers(0, 5, (20, 1100), np.int32))
    model = lk.LogitRegression(100.0).fit(frame, np.arange(20) % 2)
    assert_allclose(in_sql(model, frame), model.predict_probability(frame), atol=1e-10)


@pytest.mark.parametrize("name", [*FORMULAS, *MODELS], ids=lambda name: name[:24])
def test_coefficients_tied_to_a_column_for_sqlite_give_the_same(name, monkeypatch):
    monkeypatch.setattr("logitkit.model.sql.MAX_SQLITE_CONSTANTS", 0)
    fit, frame = fitted(name)
    sql = fit.to_sql("sqlite")
    assert ("IFNULL" in sql) == bool(fit.design.variables)
    assert_allclose(
        in_sqlite(sql, frame), fit.predict(frame.drop(fit.estimates.model.matched_by or [])), rtol=0, atol=1e-10
    )


def test_sqlite_takes_neither_text_nor_an_absent_column_for_zero():
    fit = lk.logit("y ~ x", table())
    found = in_sqlite(fit.to_sql("sqlite"), pl.DataFrame({"x": ["1.5", "", "NA", "1,5"]}))
    assert_allclose(found, [fit.predict_one({"x": 1.5}), np.nan, np.nan, np.nan])
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sqlite(fit.to_sql("sqlite"), pl.DataFrame({"other": [1.5]}))


def test_backslashes_stay_text_under_postgres_old_rules(in_postgres):
    fit, frame = fitted(FORMULAS[-1])
    found = in_postgres(fit.to_sql("postgresql"), frame, "SET standard_conforming_strings = off;")
    assert_allclose(found, fit.predict(frame), atol=1e-10)


def test_a_label_picks_its_class(in_sql):
    fit, frame = fitted("housing_ordinal_weights")
    assert_allclose(in_sql(fit, frame, label="Medium"), fit.predict(frame)[:, 1], atol=1e-12)
    fit, frame = fitted("probit")
    assert_allclose(in_sql(fit, frame, label=0), 1 - fit.predict(frame), atol=1e-12)


def test_sql_refusals():
    fit = fitted("multinomial")[0]
    with pytest.raises(lk.InputError, match="Choose sqlite, duckdb or postgres"):
        fit.to_sql("oracle")
    with pytest.raises(lk.InputError, match="not a class"):
        fit.to_sql(label=9)
    with pytest.raises(lk.InputError, match="same name in sqlite"):
        lk.logit("y ~ x + X", table().with_columns(X="z")).to_sql()
    with pytest.raises(lk.InputError, match="NUL"):
        lk.logit("y ~ g", table().with_columns(pl.col("g") + "\0")).to_sql()
    with pytest.raises(lk.InputError, match="characters long"):
        lk.logit(f"y ~ I({'(' * 40}z{')**1.001' * 40})", table()).to_sql("postgres")


@pytest.mark.parametrize(
    "change",
    [
        {"g": "zz"},
        {"g": ["b"]},
        {"x": "0.5"},
        {"x": np.inf},
        {"x": dt.date(2020, 1, 1)},
        {"z": 0},
        {"z": -1.0},
        {"n": 2.5},
    ],
    ids=lambda change: str(change)[:20],
)
def test_one_row_raises_what_a_table_would(change):
    fit = lk.logit("y ~ x * g + log(z) + C(n)", table())
    with pytest.raises(lk.InputError) as expected:
        fit.predict([ROW | change])
    with pytest.raises(lk.InputError) as found:
        fit.predict_one(ROW | change)
    assert str(found.value) == str(expected.value)


def test_one_row_takes_cells_and_rows_of_any_kind():
    fit = lk.logit("y ~ x * g + log(z) + C(n)", table(), offset="off")
    expected = pytest.approx(fit.predict([ROW])[0], rel=1e-13)
    for change in (
        {"x": np.float32(0.5)},
        {"x": Decimal("0.5")},
        {"z": np.int8(2)},
        {"n": "3"},
        {"n": 3.0, "more": []},
    ):
        assert fit.predict_one(ROW | change) == expected
    assert fit.predict_one(pd.Series(ROW)) == expected
    assert fit.predict_one(ROW | {"off": None}, offset=0.1) == expected
    assert pickle.loads(pickle.dumps(fit)).predict_one(ROW) == expected
    for missing, name in itertools.product([None, np.nan, pd.NA, pd.NaT], ROW):
        assert np.isnan(fit.predict_one(ROW | {name: missing}))
    with pytest.raises(lk.InputError, match="no column 'x'"):
        fit.predict_one({"z": None, "g": "a", "n": 1, "off": 0})
    with pytest.raises(lk.InputError, match="mapping"):
        fit.predict_one([0.5])
    with pytest.raises(lk.InputError, match="without an offset"):
        replace(fit.estimates.model, roles={}).predict_one(ROW, offset=1.0)
