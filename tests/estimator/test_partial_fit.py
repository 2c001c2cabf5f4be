"""Batch by batch, a model comes close to one fit of all the rows."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss

import logitkit as lk
from logitkit.model.document import checksum

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.errors.SeparationWarning")


def loans(n=10_000, n_classes=2):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(800, 450, n), rng.normal(33_000, 13_000, n)]
    margin = 0.005 * X[:, 0] + 1e-5 * X[:, 1] - 8 - rng.logistic(size=n)
    return X, np.digitize(margin, [0, -3, -5][: n_classes - 1][::-1])


def shops(n=8_000, levels=900):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(levels, size=n), rng.normal(size=n)
    y = (0.6 * x + rng.normal(0, 0.7, levels)[shop] - 1 > rng.logistic(size=n)) * 1
    return pd.DataFrame({"x": x, "shop": shop.astype(str)}), y


def streamed(X, y, n_batches, model=None, **options):
    model = lk.LogitRegression() if model is None else model
    for rows in np.array_split(np.arange(len(y)), n_batches):
        part = slice(rows[0], rows[-1] + 1)
        model.partial_fit(X[part], y[part], classes=np.unique(y), **options)
    return model


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


def reloaded(model, folder):
    model.save(folder / "model.json")
    return lk.load(folder / "model.json")


OPTIONS = [
    {},
    {"link": "probit"},
    {"fit_intercept": False},
    {"alpha": 30, "standardize": True},
    {"alpha": 30, "l1_ratio": 1, "standardize": True},
    {"alpha": 1e7, "l1_ratio": 0.5, "penalty_factors": [0, 1]},
    {"upper_bounds": [0.003, None]},
    {"class_weight": {0: 1, 1: 4}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_batches_in_raw_units_come_close_to_one_fit(options):
    X, y = loans()
    whole = lk.LogitRegression(**options).fit(X, y)
    once = lk.LogitRegression(**options).partial_fit(X, y)
    assert_allclose(once.predict_proba(X), whole.predict_proba(X), atol=1e-4)
    updated = lk.LogitRegression(**options).fit(X[:9000], y[:9000]).partial_fit(X[9000:], y[9000:])
    assert loss(updated, X, y) == pytest.approx(loss(whole, X, y), rel=1e-3)
    model = streamed(X, y, 50, lk.LogitRegression(**options))
    assert loss(model, X, y) == pytest.approx(loss(whole, X, y), rel=1e-2)
    assert model.history_[-1] == pytest.approx(whole.history_[-1], rel=0.05)
    assert (model.method_, model.t_) == (whole.method_, len(y))


@pytest.mark.parametrize("options", [{}, {"alpha": 20, "l1_ratio": 1, "standardize": True}, {"alpha": "auto"}], ids=str)
def test_several_classes(options):
    X, y = loans(4000, n_classes=4)
    best = loss(lk.LogitRegression(**options).fit(X, y), X, y)
    assert loss(streamed(X, y, 20, lk.LogitRegression(**options)), X, y) < 1.01 * best
    updated = lk.LogitRegression(**options).fit(X[:3000], y[:3000]).partial_fit(X[3000:], y[3000:])
    assert loss(updated, X, y) < 1.001 * best


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"alpha": 3}, {"alpha": 3, "l1_ratio": 0.5}], ids=str)
def test_wide_sparse_batches_predict_as_well_as_one_fit(options, n_classes):
    rng, n, width = np.random.default_rng(0), 12_000, 1 << 14
    columns = 7 * (rng.zipf(1.3, (n, 8)) % 1500)
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), 8 * np.arange(n + 1)), shape=(n, width))
    y = (X @ rng.normal(0, 0.4, (width, n_classes)) + rng.gumbel(size=(n, n_classes))).argmax(axis=1)
    held_out, X, y = (X[8000:], y[8000:]), X[:8000], y[:8000]
    whole = lk.LogitRegression(**options).fit(X, y)
    assert lk.LogitRegression(**options).partial_fit(X, y).alpha_ == whole.alpha_
    best = loss(whole, *held_out)
    assert loss(streamed(X, y, 10, lk.LogitRegression(**options)), *held_out) < 1.01 * best
    updated = lk.LogitRegression(**options).fit(X[:7000], y[:7000]).partial_fit(X[7000:], y[7000:])
    assert loss(updated, *held_out) < 1.005 * best


@pytest.mark.parametrize("start", ["one class", "separated", "single rows", "constant column"])
def test_awkward_first_batches_are_outgrown(start):
    X, y = loans()
    first = {
        "one class": np.flatnonzero(y == 0)[:200].reshape(4, -1),
        "separated": [np.r_[np.flatnonzero((y == 0) & (X[:, 0] < 500))[:9], np.flatnonzero(y & (X[:, 0] > 1500))[:9]]],
        "single rows": np.arange(100)[:, None],
        "constant column": [np.arange(300)],
    }[start]
    if start == "constant column":
        X[:300, 1] = 0
    model = lk.LogitRegression()
    for rows in first:
        assert np.isfinite(model.partial_fit(X[rows], y[rows], classes=[0, 1]).coef_).all()
    rest = np.delete(np.arange(len(y)), np.ravel(first))
    streamed(X[rest], y[rest], 20, model)
    assert loss(model, X, y) < 1.003 * loss(lk.LogitRegression().fit(X, y), X, y)
    assert model.method_ == "mle"


def test_small_weights_do_not_pass_for_few_rows():
    X, y = loans(2000)
    light, plain = streamed(X, y, 100, sample_weight=1e-4), streamed(X, y, 100)
    assert_allclose(light.coef_, plain.coef_, rtol=1e-3)


def test_the_log_link_takes_rows_that_its_present_fit_puts_above_one():
    rng = np.random.default_rng(0)
    X = np.r_[rng.uniform(0, 1, 500), rng.uniform(0, 4, 3000)][:, None]
    y = rng.random(3500) < np.minimum(np.exp(X[:, 0] - 2), 0.5)
    model = lk.LogitRegression(link="log").partial_fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
    assert loss(model, X, y) < 1.01 * loss(lk.LogitRegression(link="log").fit(X, y), X, y)


@pytest.mark.parametrize(("levels", "alpha", "library"), [(900, 0, pd), (900, 2, pl), (40, 0, pl), (40, 2, pd)])
def test_later_batches_bring_new_levels(levels, alpha, library):
    X, y = shops(levels=levels)
    order = np.argsort(X.shop.astype(int) % 3 == 0, kind="stable")  # the reference level is among the last
    X, y = library.DataFrame(X.iloc[order].to_dict("list")), y[order]
    model, whole = streamed(X, y, 12, lk.LogitRegression(alpha)), lk.LogitRegression(alpha).fit(X, y)
    assert len(model.terms_) == len(whole.terms_)
    assert model.terms_ == whole.terms_ or not alpha
    assert np.abs(model.predict_proba(X) - whole.predict_proba(X)).mean() < 0.015


def test_a_failed_batch_leaves_the_model_as_it_was():
    X, y = shops(500, 5)
    model = lk.LogitRegression().fit(X, y)
    before = pickle.dumps(model.coef_), model.terms_, model.t_, model._memory
    with pytest.raises(lk.InputError, match="'x'"):
        model.partial_fit(X.assign(x=np.nan, shop="new"), y)
    with pytest.raises(lk.InputError, match="'shop'"):
        model.partial_fit(X.assign(shop=None), y)
    for decay in (0, 1.5, "fast", np.nan):
        with pytest.raises(lk.InputError, match="decay must be"):
            model.partial_fit(X, y, decay=decay)
    assert (pickle.dumps(model.coef_), model.terms_, model.t_) == before[:3]
    assert model._memory is before[3]
    with pytest.raises(lk.InputError, match="NaN"):
        lk.LogitRegression().partial_fit(np.array([[1.0], [np.nan]]), [0, 1])
    with pytest.raises(lk.InputError, match="had an offset"):
        lk.LogitRegression().fit(X, y, offset=X.x).partial_fit(X, y)


def test_decay_is_a_weight_on_the_earlier_rows_and_follows_drift():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 2))
    y = X[:, 0] * np.repeat([1.0, 0.5], 6000) > rng.logistic(size=12_000)
    weights = 0.7 ** np.repeat(np.arange(11, -1, -1), 1000)
    model = streamed(X, y, 12, decay=0.7)
    assert_allclose(model.coef_, lk.LogitRegression().fit(X, y, weights).coef_, atol=0.015)
    assert model.coef_[0, 0] < streamed(X, y, 12).coef_[0, 0] - 0.1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 3), st.integers(-6, 6))
def test_units_storage_and_repeated_rows_change_nothing(seed, n_classes, power):
    rng = np.random.default_rng(seed)
    X, y, counts = rng.normal(size=(300, 3)), rng.integers(n_classes, size=300), rng.integers(0, 3, 300)
    moved = X * 10.0**power + 50 * 10.0**power
    plain, other = lk.LogitRegression(), lk.LogitRegression()
    for rows in np.split(np.arange(300), 3):
        plain.partial_fit(X[rows], y[rows], sample_weight=counts[rows])
        repeated = np.repeat(rows, counts[rows])
        other.partial_fit(sparse.csr_array(moved[repeated]), y[repeated])
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("shape", [(200_000, 5), (20_000, 150), (3_000, 800)])
@pytest.mark.parametrize("options", [{"alpha": 100}, {"alpha": 30, "l1_ratio": 1}], ids=str)
def test_large_fits_are_remembered_whichever_route_they_took(shape, options):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, shape)
    y, n = X[:, 0] - X[:, 1] > rng.logistic(size=len(X)), len(X) * 9 // 10
    whole, model = lk.LogitRegression(**options).fit(X, y), lk.LogitRegression(**options).fit(X[:n], y[:n])
    before = np.linalg.norm(model.coef_ - whole.coef_)
    assert np.linalg.norm(model.partial_fit(X[n:], y[n:]).coef_ - whole.coef_) < 0.75 * before


@pytest.mark.parametrize(("levels", "alpha"), [(5, 0), (5, "auto"), (900, 0), (900, 1)])
def test_a_saved_or_pickled_model_goes_on_alike(tmp_path, levels, alpha):
    X, y = shops(4000, levels)
    model = lk.LogitRegression(alpha).fit(X[:2000], y[:2000])
    for rows in (slice(2000, 3000), slice(3000, None)):
        copies = reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))
        model.partial_fit(X[rows], y[rows])
        for copy in copies:
            assert_allclose(copy.partial_fit(X[rows], y[rows]).coef_, model.coef_, atol=1e-8)
            assert copy.alpha_ == pytest.approx(model.alpha_)


def test_a_file_does_not_pair_a_rare_level_with_its_rows_values(tmp_path):
    X, y = shops(500, 5)
    X.loc[7, "shop"] = "only once"
    model = reloaded(lk.LogitRegression(alpha=1).fit(X, y), tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["estimator"]["memory"]["hessian"] is None
    assert loss(model.partial_fit(X, y), X, y) < 1.001 * loss(lk.LogitRegression(alpha=1).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("field", "value"), [("columns", [0, 1, 9]), ("hessian", [1.0]), ("strength", -1), ("loss", None)]
)
def test_a_damaged_memory_is_refused(tmp_path, field, value):
    lk.LogitRegression().fit(*loans(2000)).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["estimator"]["memory"][field] = value
    path.write_text(json.dumps(document | {"checksum": checksum(document)}))
    with pytest.raises(lk.InputError, match=f"memory.{field}"):
        lk.load(path)


@pytest.mark.parametrize("batch", [1, 20, 1000])
def test_a_model_with_no_memory_takes_its_earlier_rows_to_be_like_the_new_ones(batch):
    X, y = loans()
    model = lk.LogitRegression().fit(X[:9000], y[:9000])
    del model.__dict__["_memory"]  # as in an old pickle
    best = loss(lk.LogitRegression().fit(X, y), X, y)
    for start in range(9000, min(9000 + 30 * batch, 10_000), batch):
        assert loss(model.partial_fit(X[start : start + batch], y[start : start + batch]), X, y) < 1.01 * best


def test_a_version_1_file_goes_on():
    model = lk.load(Path(__file__).parents[1] / "model" / "version1" / "estimator_array.model.json")
    X, n_rows = np.random.default_rng(0).normal(size=(1, model.n_features_in_)), model.t_
    before = model.predict_proba(X)[0, 1]
    assert before < model.partial_fit(X, model.classes_[1:]).predict_proba(X)[0, 1] < before + 0.1
    assert model.t_ == n_rows + 1


def test_sgd_stays_the_textbook_method():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    model = lk.LogitRegression(solver="sgd", random_state=0).partial_fit(X, y)
    assert_array_equal(
        model.coef_, lk.LogitRegression(solver=lk.SGD(n_iters=1), random_state=0).partial_fit(X, y).coef_
    )
    assert model._memory is None
    with pytest.raises(lk.InputError, match="decay"):
        model.partial_fit(X, y, decay=0.5)


@pytest.mark.parametrize("options", [{}, {"alpha": "auto"}, {"alpha": 3, "l1_ratio": 1}, {"lower_bounds": 0}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_stream_sorted_by_label_comes_close_to_one_fit(options, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (3000, 4))
    y = np.digitize(X @ [1, 0.5, 0, 0] + rng.logistic(size=3000), [5, 3.5][: n_classes - 1][::-1])
    best = loss(lk.LogitRegression(**options).fit(X, y), X, y)
    for order in (np.argsort(y), np.argsort(-y)):
        assert loss(streamed(X[order], y[order], 12, lk.LogitRegression(**options)), X, y) < 1.01 * best


@pytest.mark.parametrize("levels", [5, 900])
def test_a_sorted_stream_goes_on_from_a_file(tmp_path, levels):
    X, y = shops(levels=levels)
    X, y = X.iloc[np.argsort(y)], np.sort(y)
    model = lk.LogitRegression().partial_fit(X[:3000], y[:3000], classes=[0, 1])
    model = reloaded(model, tmp_path)
    for start in range(3000, len(y), 1000):
        model.partial_fit(X[start : start + 1000], y[start : start + 1000])
    assert loss(model, X, y) < 1.03 * loss(lk.LogitRegression("auto").fit(X, y), X, y)
