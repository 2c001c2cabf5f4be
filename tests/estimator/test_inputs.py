"""Containers and labels that NumPy would misread in silence."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_expit, log_ndtr
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold

from logitkit import InputError, LogitRegression, LogitRegressionCV

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 2))
Y = 1 * (RANDOM.logistic(size=120) < X[:, 0])
FRAME = pd.DataFrame(X, columns=["u", "v"])
THIRD = np.arange(120) == 2
FITTED = LogitRegression().fit(FRAME, Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": pd.Series(np.array(["a", "b"])[Y]).mask(THIRD).tolist()}, "missing label"),
        ({"y": np.ma.masked_array(Y, THIRD)}, "masked in row 2"),
        ({"y": np.where(THIRD, np.nan, Y)}, "row 2"),
        ({"y": [1.0]}, "same length"),
        ({"sample_weight": np.ma.masked_array(Y + 1, THIRD)}, "nan in row 2"),
        ({"sample_weight": -1.0 * THIRD}, "-1 in row 2"),
        ({"sample_weight": 0 * Y}, "Every weight is zero"),
        ({"offset": np.ma.masked_array(Y, THIRD)}, "nan in row 2"),
        ({"X": (1e6 * X).astype("datetime64[s]")}, "array of dates"),
        ({"X": FRAME.to_dict("list")}, "dict"),
        ({"X": FRAME.to_records(index=False)}, "records"),
        ({"X": pl.from_pandas(FRAME).lazy()}, "collect"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "score", "evaluate"])
def test_unusable_arguments_are_named(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(LogitRegression().fit(X, 1.0 * Y), method)(**{"X": X, "y": Y} | arguments)


def test_score_reads_labels_as_fit_does():
    right = FITTED.predict(X) == Y
    objects = pd.Series(Y, dtype=object)
    assert LogitRegression().fit(X, objects).score(X, objects) == FITTED.score(X, Y == 1) == right.mean()
    assert FITTED.score(X, np.where(Y, 1, 7)) == np.mean(right * Y)
    with pytest.raises(InputError, match="Convert"):
        LogitRegression().fit(X, 1.0 * Y).score(X, Y.astype(str))


@pytest.mark.parametrize("cell", [pd.Timestamp("2020-01-01"), "1.5", "a"])
def test_a_column_of_numbers_must_stay_one(cell):
    with pytest.raises(InputError, match="Column 'u'"):
        FITTED.predict(FRAME.assign(u=cell))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_any_container_of_numbers_gives_one_model():
    whole = np.rint(100 * X)
    expected = LogitRegression().fit(whole, Y).predict_proba(whole)
    for held in (pd.DataFrame(whole, dtype="Float64"), pl.DataFrame(whole).cast(pl.Int128), np.matrix(whole)):
        assert_allclose(LogitRegression().fit(held, Y).predict_proba(whole), expected)


@pytest.mark.parametrize("rows", [X, FRAME, pl.from_pandas(FRAME), sparse.csr_matrix(X), FRAME.astype("Float64")])
def test_no_rows_get_no_predictions(rows):
    assert FITTED.predict(rows[:0]).shape == (0,)
    assert FITTED.predict_proba(rows[:0]).shape == FITTED.predict_log_proba(rows[:0]).shape == (0, 2)
    with pytest.raises(InputError, match="no rows"):
        FITTED.score(rows[:0], Y[:0])


@pytest.mark.parametrize(("link", "log_probability"), [("logit", log_expit), ("probit", log_ndtr)])
def test_log_probabilities_keep_their_digits_in_both_tails(link, log_probability):
    model, offset = LogitRegression(link=link).fit(X, Y), np.geomspace(0.01, 2_000, 120) * (2 * Y - 1)
    eta = model.decision_function(X, offset)
    assert_allclose(model.predict_log_proba(X, offset), log_probability(np.column_stack([-eta, eta])), rtol=1e-10)


def test_a_number_of_folds_keeps_groups_whole():
    groups = pd.Series(np.arange(120) % 7)
    found, expected = (LogitRegressionCV(3, cv=cv).fit(FRAME, Y, groups=groups) for cv in (3, GroupKFold(3)))
    assert_array_equal(found.scores_, expected.scores_)
    with pytest.raises(InputError, match="indexes of X and groups"):
        found.fit(FRAME, Y, groups=groups.sort_values())


def test_unusable_settings_are_named():
    with pytest.raises(InputError, match="single scorer"):
        LogitRegressionCV(3, scoring=["roc_auc", "f1"]).fit(X, Y)
    with pytest.raises(InputError, match="sample_weight parameter"):
        LogitRegressionCV(3, scoring=lambda model, X, y: 1.0, class_weight="balanced").fit(X, Y)
    with pytest.raises(InputError, match="finite numbers"):
        LogitRegression(class_weight={0: "a"}).fit(X, Y)
    with pytest.raises(NotFittedError):
        LogitRegressionCV().plot()
