"""Every front door makes the same Dataset, so the same data get the same treatment at each."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 12))


@pytest.mark.parametrize("prices", [RNG.integers(100, 99_999, 300), RNG.integers(100, 999, 300) / 100])
@pytest.mark.parametrize("model", [lk.multinomial, lk.ordinal])
@pytest.mark.parametrize("place", ["table", "streamed", "dask"])
def test_formulas_refuse_prices_as_the_classifier_does(prices, model, place, tmp_path):
    with pytest.raises(lk.InputError, match=r"looks like a measurement|continuous"):
        lk.LogitRegression().fit(X, prices)
    frame = pd.DataFrame({"price": prices, "x": X[:, 0]})
    frame.to_csv(tmp_path / "sales.csv", index=False)
    data = {"table": frame, "streamed": tmp_path / "sales.csv", "dask": dd.from_pandas(frame, 3)}[place]
    with pytest.raises(lk.InputError, match=r"The outcome 'price' has \d+ classes in 300 rows, so it looks like a mea"):
        model("price ~ x", data, stream=True if place == "streamed" else None)


@pytest.mark.parametrize(
    "labels", [np.arange(300) // 2.5, np.arange(300) // 2 * 1000, np.arange(300) % 9 / 2], ids=["codes", "met", "few"]
)
def test_formulas_take_labels_that_may_be_classes(labels):
    fit = lk.ordinal("y ~ x", {"y": labels, "x": X[:, 0]})
    assert list(fit.classes) == np.unique(labels).tolist()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_frequencies", [False, True])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 25}], ids=["balanced", "given"])
def test_class_weights_on_dask_are_not_repeated_rows(n_classes, has_frequencies, class_weight):
    rng = np.random.default_rng(n_classes)
    y = np.digitize(X[:, 0] + rng.logistic(size=300), [1.5, 2.5][: n_classes - 1])
    weights = rng.integers(0, 4, 300) if has_frequencies else None
    whole, parted = (
        lk.LogitRegression("auto", class_weight=class_weight).fit(rows, y, weights)
        for rows in (X, da.from_array(X, (70, 12)))
    )
    assert parted.alpha_ == pytest.approx(whole.alpha_, rel=1e-3)
    assert_allclose(parted.coef_, whole.coef_, atol=1e-3)


def test_a_class_of_no_weight_is_left_out_on_dask_as_in_memory():
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + X[:, 1], [-1, 1])]
    whole, parted = (
        lk.LogitRegression(class_weight={"a": 0, "c": 2}).fit(rows[:, 1:], y) for rows in (X, da.from_array(X, 70))
    )
    assert parted.classes_.tolist() == whole.classes_.tolist() == ["b", "c"]
    assert_allclose(parted.coef_, whole.coef_, atol=1e-4)
