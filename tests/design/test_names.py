"""Columns whose names or types could be mistaken for something else."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from tests.formula.cases import numbers, simulated

ROWS = simulated()
GRADES = ["low", "medium", "high", "top"]


@pytest.mark.parametrize("terms", ["log(z) + g + z:n + {}", "log(z) * {} + g + z:n", "ns(z, 2) + I(z > 2) + . - z"])
@pytest.mark.parametrize("name", ["Intercept", "log(z)", "g[T.b]", "z:n", "ns(z, 2)[1]", "I(z > 2)"])
def test_a_column_spelt_like_a_term_has_a_name_of_its_own(name, terms, tmp_path):
    rows = ROWS[["y", "x", "z", "g", "n"]]
    renamed = rows.rename(columns={"x": name})
    expected, fit = lk.logit(f"y ~ {terms.format('x')}", rows), lk.logit(f"y ~ {terms.format(f'`{name}`')}", renamed)
    assert len(set(fit.terms)) == len(fit.terms)
    assert_allclose(fit.coef, expected.coef)
    for table in "odds_ratios", "margins", "drop1":
        assert_allclose(numbers(getattr(fit, table)()), numbers(getattr(expected, table)()), rtol=1e-7)
    fit.save(tmp_path / "model.json")
    assert_array_equal(lk.load(tmp_path / "model.json").predict(renamed), fit.predict(renamed))


@pytest.mark.parametrize("others", [["z"], ["z", "g"]])
def test_a_classifiers_column_called_intercept(others, tmp_path):
    X = ROWS[["x", *others]].rename(columns={"x": "Intercept"})
    model = lk.LogitRegression().fit(X, ROWS.y)
    assert model.infer(X, ROWS.y).terms[:2] == ["Intercept", "`Intercept`"]
    model.save(tmp_path / "model.json")
    assert_allclose(lk.load(tmp_path / "model.json").predict_one(X.iloc[0]), model.predict_proba(X)[0, 1])


def test_an_unordered_category_is_no_ordinal_outcome():
    words, expected = np.array(GRADES)[ROWS.grade], lk.ordinal("grade ~ x", ROWS).params
    unordered = [pd.Series(pd.Categorical(words)), pl.Series(words, dtype=pl.Categorical)]
    unordered += [pa.array(words).dictionary_encode(), pd.Series(pd.Categorical(ROWS.grade, [2, 0, 1, 3]))]
    for grade in unordered:
        with pytest.raises(lk.InputError, match="order="):
            lk.ordinal("grade ~ x", {"grade": grade, "x": ROWS.x})
    as_predictor = lk.logit("y ~ size", ROWS.assign(size=pd.Categorical(np.roll(words, 1), GRADES)))
    assert as_predictor.terms[1:] == [f"size[T.{level}]" for level in GRADES[1:]]
    assert_allclose(lk.ordinal("grade ~ x", ROWS.assign(grade=unordered[0]), order=GRADES).params, expected)
    ordered = [pd.Series(pd.Categorical(words, GRADES, ordered=True)), pl.Series(words, dtype=pl.Enum(GRADES))]
    for grade in [*ordered, ROWS.grade.astype("category")]:
        assert_allclose(lk.ordinal("grade ~ x", {"grade": grade, "x": ROWS.x}).params, expected)


def test_unused_columns_of_a_wide_frame_change_nothing():
    wide = pd.concat([ROWS, pd.DataFrame(np.sin(np.arange(240.0 * 300)).reshape(240, 300)).add_prefix("u")], axis=1)
    fit, expected = lk.logit("y ~ x + g", wide, offset="off"), lk.logit("y ~ x + g", ROWS, offset="off")
    assert_array_equal(fit.predict(wide, offset=0.5), expected.predict(ROWS, offset=0.5))
    with pytest.raises(lk.InputError, match="u299"):
        lk.logit("y ~ u2999", wide)
    with pytest.raises(lk.InputError, match="More than one column is named 'x'"):
        fit.predict(wide.rename(columns={"u0": "x"}))
    assert len(lk.logit("y ~ .", wide.drop(columns="g"), alpha=1).terms) == wide.shape[1] - 1


def test_a_dot_in_a_call_stands_for_a_name_with_a_backtick():
    rows = ROWS[["y", "x"]]
    assert_allclose(lk.logit("y ~ bin(.)", rows.rename(columns={"x": "a`b"})).coef, lk.logit("y ~ bin(x)", rows).coef)
