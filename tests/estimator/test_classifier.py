import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, logsumexp
from sklearn.linear_model import LogisticRegression

import logitkit as lk


def make(n=300, p=3, k=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, np.argmax(X @ rng.normal(size=(p, k)) / np.sqrt(p) + rng.gumbel(size=(n, k)), axis=1)


X, y = make()
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
FITTED = lk.LogitRegression().fit(X, y)
LARGE = make(70_000, 10)


def objective(model, X, y, alpha):
    eta = X @ model.coef_.T + model.intercept_
    eta = np.column_stack([0 * eta, eta]) if eta.shape[1] == 1 else eta
    return logsumexp(eta - eta[np.arange(len(y)), y, None], axis=1).sum() + alpha / 2 * np.square(model.coef_).sum()


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 3.0}}], ids=str
)
def test_it_matches_scikit_learn(k, settings):
    X, y = make(k=k)
    weights = np.random.default_rng(0).random(len(y))
    ours = lk.LogitRegression(alpha=2.0, **settings).fit(X, y, weights)
    strength = {"alpha": 2.0} if "alpha" in LogisticRegression().get_params() else {"C": 0.5}
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-12, **strength, **settings).fit(X, y, weights)
    for name in ("coef_", "intercept_", "classes_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    for name in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-7)
    assert ours.score(X, y, weights) == theirs.score(X, y, weights)


@pytest.mark.parametrize(
    ("n", "p", "k", "store"),
    [
        (70_000, 10, 2, np.asarray),
        (70_000, 10, 2, np.asfortranarray),
        (9_000, 200, 2, np.asarray),
        (20_000, 40, 8, np.asarray),
        (300, 900, 2, np.asarray),
        (3_000, 1_500, 2, sparse.csr_array),
        (3_000, 1_500, 5, sparse.csc_matrix),
    ],
)
def test_every_route_is_within_1e_9_of_the_optimum(n, p, k, store):
    X, y = make(n, p, k)
    if "cs" in store.__name__:
        X = np.where(X > 2.3, X, 0)
    model = lk.LogitRegression(alpha=1.0).fit(store(X), y)
    strength = {"alpha": 1.0} if "alpha" in LogisticRegression().get_params() else {}
    reference = LogisticRegression(solver="newton-cg", tol=1e-10, **strength).fit(store(X), y)
    assert objective(model, X, y, 1.0) <= objective(reference, X, y, 1.0) * (1 + 1e-9)
    assert_allclose(model.predict_proba(store(X)), reference.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 7], [0.5, 1.5]], ids=str)
def test_any_two_labels(labels):
    given = np.array(labels)[y]
    model = lk.LogitRegression().fit(X, list(given))
    assert model.classes_.tolist() == labels
    assert_array_equal(model.coef_, FITTED.coef_)
    assert_array_equal(model.predict(X), np.array(labels)[FITTED.predict(X)])
    assert model.score(X, given) == FITTED.score(X, y)


def test_the_classic_names():
    assert FITTED.interception_ == FITTED.intercept_[0]
    assert_allclose(FITTED.predict_probability(X), expit(X @ FITTED.coef_[0] + FITTED.interception_), rtol=1e-14)
    assert_allclose(FITTED.history_[-1], objective(FITTED, X, y, 0) / len(y), rtol=1e-12)
    assert len(FITTED.history_) == FITTED.n_iter_[0]


def test_a_probability_of_one_half_predicts_the_event():
    assert lk.LogitRegression(fit_intercept=False).fit(X, y).predict(np.zeros((1, 3))) == [1]


@pytest.mark.parametrize("copies", [1, 100_000])
def test_probabilities_keep_both_tails(copies):
    far = np.outer([-600, 50, 600], FITTED.coef_[0] / np.square(FITTED.coef_).sum())
    eta = far @ FITTED.coef_[0] + FITTED.intercept_
    assert_allclose(FITTED.predict_proba(np.tile(far, (copies, 1)))[:3], expit(np.c_[-eta, eta]), rtol=1e-11)
    assert np.isfinite(FITTED.predict_log_proba(far * 1e6)).all()


def test_standardize_penalises_as_if_the_columns_were_scaled():
    raw = X * [1e-6, 1, 1e6] + [0, 1e5, 0]
    scaled = lk.LogitRegression(alpha=20).fit(raw / raw.std(axis=0), y)
    assert_allclose(lk.LogitRegression(alpha=20, standardize=True).fit(raw, y).coef_ * raw.std(axis=0), scaled.coef_)


def test_an_offset_is_a_column_with_a_known_coefficient():
    offset = X[:, 2] * FITTED.coef_[0, 2]
    model = lk.LogitRegression().fit(X[:, :2], y, offset=offset)
    assert_allclose(model.predict_proba(X[:, :2], offset=offset), FITTED.predict_proba(X), rtol=1e-7)
    with pytest.raises(ValueError, match="offset="):
        model.predict(X[:, :2])


def test_a_warm_start_begins_at_the_last_fit():
    model = lk.LogitRegression(warm_start=True).fit(X, y).fit(X, y)
    assert model.n_iter_ == 1
    assert_allclose(model.coef_, FITTED.coef_, rtol=1e-7)
    assert_allclose(model.fit(X * 1e4, 1 - y).coef_ * -1e4, FITTED.coef_, rtol=1e-6)
    assert model.fit(X[:, :2], y).coef_.shape == (1, 2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype("Float64"),
        lambda frame: frame.astype(object),
        lambda frame: frame.map(Decimal),
        lambda frame: frame.to_numpy(object),
        lambda frame: np.repeat(frame.to_numpy(), 2, axis=1)[:, ::2],
        lambda frame: frame.to_numpy(">f8"),
        lambda frame: frame.to_numpy().tolist(),
        pl.from_pandas,
        pa.table,
    ],
)
def test_the_container_changes_nothing(convert):
    model = lk.LogitRegression().fit(convert(FRAME), y)
    assert_allclose(model.coef_, FITTED.coef_, rtol=1e-12)
    assert_allclose(model.predict_proba(convert(FRAME)), FITTED.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_columns_are_matched_by_name(convert):
    model = lk.LogitRegression().fit(convert(FRAME), y)
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(model.predict_proba(convert(FRAME[["c", "a", "b"]].assign(id="x"))), FITTED.predict_proba(X))
    with pytest.raises(ValueError, match="'b'"):
        model.predict(convert(FRAME.rename(columns={"b": "B"})))


def test_text_columns_become_categories():
    frame = FRAME.assign(b=np.array(list("uvw"))[np.arange(len(y)) % 3])
    for alpha, drop_first in ((0.0, True), (1.0, False)):
        model = lk.LogitRegression(alpha).fit(frame, y)
        dummies = pd.get_dummies(frame, drop_first=drop_first)
        assert_allclose(model.predict_proba(frame), lk.LogitRegression(alpha).fit(dummies, y).predict_proba(dummies))
    with pytest.raises(ValueError, match=r"'b'.*'z'|'z'.*'b'"):
        model.set_params(unseen="raise").fit(frame, y).predict(frame.assign(b="z"))


@pytest.mark.parametrize("data", [(X, y), LARGE], ids=["small", "large"])
@pytest.mark.parametrize("settings", [{}, {"alpha": 1}, {"solver": "gd"}, {"solver": "sgd"}], ids=str)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(data, settings, value, word):
    spoilt = data[0].copy()
    spoilt[123, 1] = value
    with pytest.raises(ValueError, match=f"'x1' contains {word}.* row 123"):
        lk.LogitRegression(**settings).fit(spoilt, data[1])
    with pytest.raises(ValueError, match=f"'x1' contains {word}.* row 123"):
        FITTED.predict_proba(spoilt[:, :3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, y[1:]), "300 rows but y has 299"),
        ((X, y, np.ones(3)), "sample_weight has 3"),
        ((X, y, y), "only one class"),
        ((X, y, 0 * y), "weight is zero"),
        ((X, y, None, np.where(y, np.nan, 0)), "offset is nan"),
        ((X, np.where(y, np.nan, 0)), "y contains NaN"),
        ((X, np.where(y, None, "a")), "missing"),
        ((X, X[:, 0]), "continuous"),
        ((X * [1, 1e200, 1], y), "'x1'.*Rescale"),
        ((X * [1, 1e-200, 1], y), "'x1'.*Rescale"),
        ((FRAME, pd.Series(y)[::-1]), "indexes of X and y differ"),
        ((FRAME.set_axis(list("aab"), axis=1), y), "several columns named 'a'"),
        ((FRAME.astype("Float64").mask(FRAME > 2), y), "'a'"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.LogitRegression().fit(*arguments)


@pytest.mark.parametrize(
    "settings",
    [{"alpha": -1}, {"solver": "lbfgs"}, {"link": "identity"}, {"on_separation": "no"}, {"n_jobs": 0}],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(lk.InputError, match=next(iter(settings))):
        lk.LogitRegression(**settings).fit(X, y)


def test_an_unknown_keyword_raises():
    with pytest.raises(TypeError, match="weights"):
        lk.LogitRegression().fit(X, y, weights=y)


@pytest.mark.parametrize("size", [1e9, 1e20, 3e38])
def test_an_outlier_on_the_right_side_does_not_hide_the_slope(size):
    far = np.vstack([X, [0, size * np.sign(FITTED.coef_[0, 1]), 0]])
    assert_allclose(lk.LogitRegression().fit(far, np.r_[y, 1]).coef_, FITTED.coef_, rtol=1e-4)


def test_a_separated_model_pickles_without_its_rows():
    X, y = LARGE
    with pytest.warns(lk.SeparationWarning, match="'x10'"):
        model = lk.LogitRegression().fit(np.column_stack([X, y * (X[:, 0] > 3)]), y)
    assert len(pickle.dumps(model)) < 5_000
    assert pickle.loads(pickle.dumps(model)).separation_.terms == model.separation_.terms == ["x10"]


def test_wide_data_are_separated_before_they_are_aliased():
    with pytest.warns(lk.SeparationWarning):
        model = lk.LogitRegression().fit(*make(30, 80))
    assert len(model.separation_.terms) == 81
    assert model.coef_.all()


def test_memory_mapped_input_and_repeated_and_concurrent_fits_agree_to_the_bit(tmp_path):
    np.save(tmp_path / "X.npy", LARGE[0])
    mapped, expected = np.load(tmp_path / "X.npy", mmap_mode="r"), lk.LogitRegression().fit(*LARGE).coef_
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: lk.LogitRegression().fit(mapped, LARGE[1]), range(8)):
            assert_array_equal(model.coef_, expected)
    assert_allclose(lk.LogitRegression(n_jobs=1).fit(*LARGE).coef_, expected, rtol=1e-10)


def in_a_new_process(code):
    prelude = "import sys, numpy as np, logitkit as lk; X = np.random.rand(200_000, 10); y = X[:, 0] < X[::-1, 1]\n"
    return subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True, timeout=100).stdout


def test_the_import_is_light_and_a_small_fit_compiles_nothing():
    fit = "lk.LogitRegression().fit(X[:500], y[:500]).predict(X[:9]).shape"
    code = f"print('scipy' in sys.modules, {fit}, 'numba' in sys.modules)"
    assert in_a_new_process(code) == "False (9,) False\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_fits_and_an_interrupt_leaves_the_library_usable():
    code = """
import os, signal, threading
before = lk.LogitRegression().fit(X, y).coef_
if os.fork() == 0:
    os._exit(int((lk.LogitRegression().fit(X, y).coef_ == before).all()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    lk.LogitRegression(solver=lk.GradientDescent(n_iters=1e9, eps=0)).fit(X, y)
except KeyboardInterrupt:
    print((lk.LogitRegression().fit(X, y).coef_ == before).all())
"""
    assert in_a_new_process(code) == "1\nTrue\n"


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_timestamp_inside_a_sparse_matrix_is_centred(l1_ratio):
    X, y = make(5_000, 40)
    X[:, 1:] *= X[:, 1:] > 1.5
    stamped = np.column_stack([1.7e9 + 8 * X[:, 0], X[:, 1:]])
    model = lk.LogitRegression(3.0, l1_ratio=l1_ratio, standardize=True)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(sparse.csr_array(stamped), y).predict_proba(stamped), expected, atol=1e-4)
