"""Estimators are saved, exported and scored row by row like formula results."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import logitkit as lk
from tests.model.models import table

NUMBERS = table().select("x", "z", "n")
X, Y, GRADE = NUMBERS.to_numpy(), table()["y"].to_numpy(), table()["grade"].to_numpy()
MIXED = table().select("x", "g", "flag", "odd", "day")
INPUTS = {
    "array": X,
    "sparse": sparse.csr_array(X),
    "polars": NUMBERS,
    "numbered": pd.DataFrame(X),
    "two_level": pd.DataFrame(X, columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])),
    "mixed": MIXED,
    "pandas": MIXED.to_pandas().astype({"g": "category"}),
}


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model.json")
        return lk.load(tmp_path / "model.json")

    return reload


def assert_same(loaded, model, rows, **options):
    assert type(loaded) is type(model)
    for method in ("predict", "predict_proba", "decision_function"):
        assert_array_equal(getattr(loaded, method)(rows, **options), getattr(model, method)(rows, **options))
    assert vars(loaded).keys() == vars(model).keys()
    assert_equal(vars(loaded), vars(model))


@pytest.mark.parametrize("y", [Y, GRADE], ids=["binary", "several"])
@pytest.mark.parametrize("options", [{}, {"alpha": 2.0, "l1_ratio": 0.5, "fit_intercept": False}], ids=["mle", "net"])
@pytest.mark.parametrize("kind", INPUTS)
def test_every_container(kind, options, y, reloaded):
    rows = INPUTS[kind]
    model = lk.LogitRegression(**options).fit(rows, y)
    loaded = reloaded(model)
    assert_same(loaded, model, rows)
    first = rows.iloc[0].to_dict() if hasattr(rows, "iloc") else rows.row(0) if hasattr(rows, "row") else X[0]
    expected = model.predict_proba(rows)[0]
    assert_allclose(loaded.predict_one(first), expected[1] if y is Y else expected, rtol=1e-11)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 1], np.int8),
        np.array([0.1, 2.0], np.float32),
        np.array([2**63, 2**64 - 1], np.uint64),
        np.array(["0", "1"]),
        np.array(["no", "是"], object),
        np.array([1, 2], object),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01T00:00:00.000000001"], "datetime64[ns]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_types(labels, reloaded):
    model = lk.LogitRegression().fit(X, labels[Y])
    assert_array_equal(reloaded(model).predict(X), model.predict(X), strict=True)
    assert list(map(type, reloaded(model).classes_)) == list(map(type, labels))


def test_a_label_that_would_change_is_refused(reloaded):
    with pytest.raises(lk.InputError, match="cannot be saved"):
        reloaded(lk.LogitRegression().fit(X, np.array([dt.date(2020, 1, 1), dt.date(2021, 1, 1)])[Y]))


@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")
def test_settings_survive_so_that_training_can_go_on(reloaded):
    model = lk.LogitRegression(solver=lk.SGD(n_iters=2), class_weight={0: 2.0}, random_state=3).fit(X, Y)
    assert_same(reloaded(model).partial_fit(X, Y), model.partial_fit(X, Y), X)
    model = lk.LogitRegression(1.0, lower_bounds={"x": 0}, upper_bounds=[np.inf, None, 1]).fit(NUMBERS, Y)
    assert_same(clone(reloaded(model)).fit(NUMBERS, Y), model, NUMBERS)


@pytest.mark.parametrize("l1_ratio", [1.0, [0.5, 1.0]])
def test_a_search(l1_ratio, reloaded):
    model = lk.LogitRegressionCV(4, l1_ratio, cv=3).fit(X, Y)
    assert_same(reloaded(model), model, X)


@pytest.mark.parametrize("cv", [KFold(2), list(KFold(2).split(X))], ids=["splitter", "rows"])
def test_a_setting_that_is_code_or_rows_is_left_out_and_stops_a_refit(cv, reloaded):
    loaded = reloaded(lk.LogitRegressionCV(3, cv=cv).fit(X, Y))
    with pytest.raises(ValueError, match="not saved"):
        loaded.fit(X, Y)


def test_separation_and_aliasing_are_remembered(reloaded):
    with pytest.warns(lk.SeparationWarning):
        loaded = reloaded(lk.LogitRegression().fit(np.c_[X, Y], Y))
    assert (loaded.method_, "x3" in loaded.separation_.terms) == ("penalized", True)
    with pytest.warns(lk.AliasingWarning):
        assert reloaded(lk.LogitRegression().fit(np.c_[X, X[:, 0]], Y)).aliased_.tolist() == [0, 0, 0, 1]


@pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("options", "y", "scaling"),
    [
        ({}, Y, False),
        ({}, X[:, 0] > np.median(X[:, 0]), "auto"),
        ({"alpha": 2.0}, Y, False),
        ({"alpha": 2.0, "standardize": np.True_}, Y, True),
        ({"alpha": "auto"}, Y, "auto"),
        ({"alpha": "auto", "standardize": True}, Y, True),
    ],
)
def test_the_scaling_is_stored_and_is_found_where_it_was_not(method, options, y, scaling, reloaded):
    model = getattr(lk.LogitRegression(**options), method)(X, y)
    assert model.standardize_ == reloaded(model).standardize_ == scaling
    del model.standardize_
    assert pickle.loads(pickle.dumps(model)).standardize_ == scaling


def test_columns_that_the_data_left_unscaled_stay_so(reloaded):
    model = lk.LogitRegression("auto").fit(X, Y)
    model.standardize_ = False  # as on many columns that share a unit
    assert reloaded(model).standardize_ is pickle.loads(pickle.dumps(model)).standardize_ is False


def test_an_offset(reloaded, in_sql):
    offset = table()["off"].to_numpy()
    model = lk.LogitRegression(link="cloglog").fit(X, Y, offset=offset)
    expected = model.predict_probability(X, offset)
    assert_same(reloaded(model), model, X, offset=offset)
    assert model.predict_one(X[0], offset[0]) == pytest.approx(expected[0], rel=1e-12)
    assert_allclose(in_sql(model, pl.DataFrame(np.c_[X, offset], ["x0", "x1", "x2", "offset"])), expected, atol=1e-12)
    with pytest.raises(lk.InputError, match="offset"):
        model.predict_one(X[0])


def test_sql_of_several_classes(in_sql):
    model = lk.LogitRegression(1.0, 1.0).fit(MIXED, np.array(["a'", "b", "c", "d"])[GRADE])
    assert_allclose(in_sql(model, MIXED), model.predict_proba(MIXED), atol=1e-11)
    assert_allclose(in_sql(model, MIXED, label="a'"), model.predict_proba(MIXED)[:, 0], atol=1e-11)


def test_one_row_follows_the_current_coefficients():
    model = lk.LogitRegression()
    with pytest.raises(NotFittedError):
        model.predict_one(X[0])
    for change in (lambda: model.fit(X, Y), lambda: model.fit(X, 1 - Y), lambda: model.coef_.fill(0.25)):
        change()
        for row in (X[0], X[0].tolist()):
            assert model.predict_one(row) == pytest.approx(model.predict_probability(X)[0], rel=1e-12)
    assert np.isnan(model.predict_one(np.array([np.nan, 1, 1])))
    assert pickle.loads(pickle.dumps(model)).predict_one(X[0]) == model.predict_one(X[0])
    with pytest.raises(lk.InputError, match="list of 3 values"):
        model.predict_one([1.0, 2.0])
