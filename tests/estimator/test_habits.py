"""What users bring from scikit-learn's LogisticRegression."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV

from logitkit import InputError, LogitRegression, LogitRegressionCV

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 6))
Y = RANDOM.logistic(size=200) < X @ [4, 0.5, 0.5, 0, 0, 0]


def test_its_parameters_get_their_translation():
    with pytest.raises(TypeError, match=r"'C'\. Use alpha, which is 1 / C.*'max_iter'. Drop it"):
        LogitRegression(C=1, max_iter=1000)
    with pytest.raises(TypeError, match="Use alphas"):
        LogitRegressionCV(Cs=10)
    with pytest.raises(InputError, match="Use alpha"):
        GridSearchCV(LogitRegression(), {"C": [1, 10]}).fit(X, Y)
    assert "alpha" in inspect.signature(LogitRegression).parameters


def test_a_subclass_may_take_those_names():
    class Mine(LogitRegression):
        def __init__(self, C=1.0, penalty="l1"):
            super().__init__(alpha=1 / C)
            self.C, self.penalty = C, penalty

    assert clone(Mine(C=2)).set_params(C=3).get_params() == {"C": 3, "penalty": "l1"}


@pytest.mark.parametrize("lasso", [LogitRegression(alpha=3, l1_ratio=1), LogitRegressionCV([3], l1_ratio=[1.0])])
def test_feature_selection_keeps_what_the_lasso_kept(lasso):
    selector = SelectFromModel(lasso).fit(X, Y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_[0] != 0)
    assert 3 <= selector.get_support().sum() < 6
    with pytest.warns(UserWarning, match="l1_ratio has no effect"):
        assert SelectFromModel(LogitRegression(l1_ratio=1)).fit(X, Y).get_support().sum() == 1  # cut at the mean


CONTAINERS = {
    "objects": lambda labels: labels.astype(object),
    "pandas": pd.Series,
    "category": lambda labels: pd.Series(pd.Categorical(labels, ["z", "unused", "b", "a"])),
    "values": lambda labels: pd.Series(labels).values,
    "index": pd.Index,
    "polars": pl.Series,
    "enum": lambda labels: pl.Series(labels, dtype=pl.Enum(["z", "unused", "b", "a"])),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("classes", [["z", "a"], ["z", "a", "b"]])
def test_many_text_labels_are_read_as_few_are(container, classes):
    labels, column = np.resize(classes, 6_000), np.resize(X, (6_000, 1))
    found, expected = (LogitRegression().fit(column, y) for y in (CONTAINERS[container](labels), labels))
    assert found.classes_.tolist() == sorted(classes)
    assert_array_equal(found.coef_, expected.coef_)
    with pytest.raises(InputError, match="missing label"):
        LogitRegression().fit(column, pd.Series(labels).where(np.arange(6_000) != 5))
