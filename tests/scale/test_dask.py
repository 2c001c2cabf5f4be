"""Fits on a Dask cluster equal those in memory."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import logitkit as lk
from logitkit.sources.dask import Distributed, from_tasks
from tests.cli.running import run
from tests.scale.awkward import CASES, assert_same_fit, table, uneven

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
FRAME = table()
X, y = FRAME[["x", "income", "shift"]].to_numpy(), FRAME.y.to_numpy()
CHUNKS = tuple(map(len, uneven(FRAME)))


def partitioned(frame=FRAME):
    return dd.from_delayed([dask.delayed(part) for part in uneven(frame)], meta=frame[:0])


def chunked(values):
    return da.from_array(values, (CHUNKS, 2)[: values.ndim])


def objective(model, X, y, weights=1.0, offset=None):
    losses = -model.predict_log_proba(X, offset)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    penalty = model.l1_ratio * np.abs(model.coef_).sum() + (1 - model.l1_ratio) / 2 * np.square(model.coef_).sum()
    return np.sum(weights * losses) + model.alpha * penalty


def tall(n=60_000):
    """Enough rows for a sample to be drawn, sorted by class."""
    rng = np.random.default_rng(2)
    X = rng.standard_normal((n, 6))
    y = X.sum(axis=1) > rng.logistic(size=n)
    return X[y.argsort()] * 10.0 ** np.arange(6), np.sort(y)


@pytest.mark.parametrize("case", CASES)
def test_a_formula_fit_equals_one_in_memory(client, case):
    model, formula, options = CASES[case]
    fit, expected = (getattr(lk, model)(formula, data, **options) for data in (partitioned(), FRAME))
    assert fit.estimates.dataset.parts.is_distributed
    assert_same_fit(fit, expected)
    assert fit.notes == expected.notes


@pytest.mark.parametrize(
    ("labels", "settings", "roles"),
    [
        ("y", {}, {"sample_weight": FRAME.w.to_numpy(), "offset": FRAME["shift"].to_numpy() ** 2}),
        ("y", {"alpha": 20.0, "l1_ratio": 0.5, "lower_bounds": {1: 0.0}}, {}),
        ("y", {"solver": "irls", "fit_intercept": False, "link": "cloglog"}, {}),
        ("grade", {"alpha": 1.0}, {}),
    ],
)
def test_an_estimator_fit_equals_one_in_memory(client, labels, settings, roles):
    labels = FRAME[labels].to_numpy(dtype=None if labels == "y" else "U4")
    # Each side is cut in its own way, or not at all.
    given = {name: da.from_array(values, 777) if name == "offset" else values for name, values in roles.items()}
    model = lk.LogitRegression(**settings).fit(chunked(X), chunked(labels), **given)
    expected = lk.LogitRegression(**settings).fit(X, labels, **roles)
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(*(objective(each, X, labels, *roles.values()) for each in (model, expected)), rtol=1e-9)


def test_frames_with_text_and_class_weights(client):
    columns, frame, settings = ["x", "g", "flag"], partitioned(), {"class_weight": "balanced"}
    weights = np.where(FRAME.grade == "mid", 0, FRAME.w)  # which leaves two classes
    model = lk.LogitRegression(**settings).fit(frame[columns], frame.grade, weights)
    expected = lk.LogitRegression(**settings).fit(FRAME[columns], FRAME.grade, weights)
    assert (model.terms_, list(model.classes_)) == (expected.terms_, ["high", "low"])
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_array_equal(model.predict(frame[columns[::-1]]).compute(), model.predict(FRAME[columns]))


def test_sparse_chunks_aliasing_and_separation(client):
    wide = np.column_stack([X, X[:, 0] + X[:, 2], FRAME.doomed == "never"])
    model = lk.LogitRegression().fit(chunked(wide[:, :4]).rechunk({1: -1}).map_blocks(csr_array), y)
    assert model.aliased_.tolist() == [False, False, False, True]
    with pytest.warns(lk.SeparationWarning, match="'x4'"):
        model = lk.LogitRegression().fit(chunked(wide), y)
    assert_allclose(model.predict_proba(wide), lk.LogitRegression().fit(wide, y).predict_proba(wide), atol=1e-5)
    pickle.dumps(model)


def test_only_sums_come_back_and_each_chunk_is_computed_once(client, monkeypatch, tmp_path):
    def noted(block, block_id=None):
        with open(tmp_path / "computed", "a") as file:
            file.write(f"{block_id[0]}\n" * bool(len(block)))
        return block

    sizes, fetch = [], Distributed._fetch

    def measured(self, futures):
        results = fetch(self, futures)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(Distributed, "_fetch", measured)
    monkeypatch.setattr("logitkit.sources.dask.FAN_IN", 3)
    X, y = tall()
    model = lk.LogitRegression().fit(da.from_array(X, (6000, -1)).map_blocks(noted, meta=X[:0]), y)
    assert_allclose(*(objective(each, X, y) for each in (model, lk.LogitRegression().fit(X, y))), rtol=1e-9)
    assert sorted((tmp_path / "computed").read_text().split()) == list("0123456789")
    assert len(sizes) <= 7
    assert max(sizes) < 5_000


def test_the_hessian_may_come_from_the_sample_on_a_worker(client, monkeypatch):
    monkeypatch.setattr("logitkit.sources.dask.ROUND_ENTRIES", 0)  # as for large chunks
    X, y = tall()
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    fit = lk.logit("y ~ .", dd.from_pandas(frame, 4))
    assert not fit.estimates.optimum.fit.objective.always_has_hessian
    assert_same_fit(fit, lk.logit("y ~ .", frame))


def test_predictions_are_lazy(client):
    def refusing(block):
        raise AssertionError("computed")

    model, fit = lk.LogitRegression().fit(X, y), lk.multinomial("grade ~ x + gappy + g", FRAME)
    for name in ("predict", "predict_proba", "predict_log_proba", "predict_probability", "decision_function"):
        expected = getattr(model, name)(X)
        lazy = getattr(model, name)(chunked(X).map_blocks(refusing, meta=X[:0]))
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(getattr(model, name)(chunked(X)).compute(), expected, rtol=1e-12)
    assert model.score(chunked(X), y, FRAME.w) == pytest.approx(model.score(X, y, FRAME.w))
    assert isinstance(fit.predict(partitioned().map_partitions(refusing, meta=FRAME[:0])), da.Array)
    assert_allclose(fit.predict(partitioned()).compute(), fit.predict(FRAME), rtol=1e-12)
    with pytest.raises(lk.InputError, match="expecting 3 features"):
        model.predict(chunked(X[:, :2]))


def test_what_needs_every_row_is_refused_by_name(client):
    model, frame = lk.LogitRegression(), partitioned()
    for name, call in {
        "SGD": lambda: model.fit_sgd(chunked(X), y),
        "partial_fit": lambda: model.partial_fit(chunked(X), y),
        "infer": lambda: model.infer(chunked(X), y),
        "LogitRegressionCV": lambda: lk.LogitRegressionCV().fit(chunked(X), y),
        "conditional": lambda: lk.conditional("y ~ x", frame, strata="person"),
        "residuals": lambda: lk.logit("y ~ x", frame).residuals(),
    }.items():
        with pytest.raises(lk.InputError, match=f"{name} .* in memory"):
            call()


def test_bad_input_is_located(client):
    spoilt = X.copy()
    spoilt[2000, 1] = np.nan
    frame = partitioned()
    for message, arguments in {
        "'x1' contains NaN .* row 2000": (chunked(spoilt), y),
        "3,000 rows but y has 2,999": (chunked(X), y[1:]),
        "only one class": (chunked(X), 0 * y),
        "indexes of X and y differ": (frame[["x"]], frame.y.map_partitions(lambda part: part[::-1])),
    }.items():
        with pytest.raises(lk.InputError, match=message):
            lk.LogitRegression().fit(*arguments)
    with pytest.raises(lk.InputError, match=r"In partition \d: log\(x\) is undefined"):
        lk.logit("y ~ log(x)", frame)


def test_workers_read_files_themselves(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.dataset.from_files.CELLS_PER_TASK", 2_000)
    first, second, last = FRAME[:1500], FRAME[1500:2900], FRAME[2900:]
    first.to_csv(tmp_path / "1.csv", index=False)
    second.assign(g=second.g.replace("f", "F")).to_parquet(tmp_path / "2.parquet", index=False)
    last.assign(rank=last["rank"].replace(3, "3+")).to_csv(tmp_path / "3.csv", index=False)
    fit = lk.logit("y ~ x + g + C(rank)", tmp_path, scheduler=cluster.scheduler.address)
    assert fit.terms[-2:] == ["C(rank)[T.3]", "C(rank)[T.3+]"]
    expected = lk.logit("y ~ x + g + C(rank)", tmp_path)
    assert_same_fit(fit, expected)
    done = run("fit", tmp_path / "1.csv", "y ~ x", "--scheduler", cluster.scheduler.address, "--json")
    assert_allclose(done.json["se"], lk.logit("y ~ x", first).se, rtol=1e-6)


def test_what_follows_a_fit_runs_on_the_workers(cluster, tmp_path):
    from distributed import Client

    formula, expected = "y ~ x + g * flag", lk.logit("y ~ x + g * flag", FRAME)
    with Client(cluster.scheduler.address, set_as_default=False) as own:
        fit = lk.logit(formula, partitioned(), scheduler=own)
        for method in ("margins", "drop1", "vif", "odds_ratios"):
            found, wanted = (getattr(each, method)().select_dtypes(float) for each in (fit, expected))
            assert_allclose(found, wanted, rtol=1e-5, atol=1e-12, err_msg=method)
        assert fit.evaluate().auc == pytest.approx(expected.evaluate().auc)
    with pytest.raises(lk.InputError, match="client has been closed"):
        fit.margins()
    fit.save(tmp_path / "model.json")
    assert_array_equal(lk.load(tmp_path / "model.json").coef, fit.coef)


def test_without_a_cluster_dasks_threads_serve(monkeypatch):
    monkeypatch.setattr("logitkit.sources.dask.LOCAL_MEMORY", 50_000)  # so most chunks go to disk
    X, y = tall()
    model = lk.LogitRegression().fit(da.from_array(X, (7000, -1)), da.from_array(y, 7000))
    assert_allclose(*(objective(each, X, y) for each in (model, lk.LogitRegression().fit(X, y))), rtol=1e-9)
    frame = FRAME.astype({"g": pd.CategoricalDtype(["last", *"fedcba"])})
    assert_same_fit(*(lk.logit("y ~ x + g", data, cluster="site") for data in (partitioned(frame), frame)))
    paths = (
        lk.logit_path(chunked(FRAME[["x", "shift"]].to_numpy()), FRAME.y, 5),
        lk.logit_path(FRAME[["x", "shift"]], FRAME.y, 5),
    )
    assert_allclose(paths[0].coefs, paths[1].coefs, atol=1e-3)


def test_a_fit_survives_the_death_of_a_worker(client, monkeypatch):
    pids, rounds, total = client.run(os.getpid), [], Distributed.total

    def fatal(self, function):
        rounds.append(function)
        if len(rounds) == 2:  # between two Newton steps, with its chunks encoded
            (address,), *_ = client.who_has(self.futures).values()
            os.kill(pids[address], 9)
        return total(self, function)

    monkeypatch.setattr(Distributed, "total", fatal)
    X, y = tall()
    model = lk.LogitRegression().fit(da.from_array(X, (6000, -1)), y)
    assert len(rounds) >= 2
    assert_allclose(*(objective(each, X, y) for each in (model, lk.LogitRegression().fit(X, y))), rtol=1e-9)
    assert set(client.run(os.getpid).values()) != set(pids.values())


@pytest.mark.parametrize(("max_bytes", "most"), [(1 << 28, 2), (1, 12)])
def test_kept_chunks_are_joined_by_worker_and_stay_in_order(cluster, monkeypatch, max_bytes, most):
    monkeypatch.setattr("logitkit.sources.dask.MAX_BUNDLE_BYTES", max_bytes)
    parts = from_tasks(lambda k: [2 * k, 2 * k + 1], [(k,) for k in range(12)], cluster, None)
    assert parts.total(lambda number: (number,)) == (276,)
    kept = parts.map(lambda number: number if number % 5 else None).keep()
    assert most - 1 <= len(kept.futures) <= most
    expected = [number for number in range(24) if number % 5]
    assert kept.gather(lambda number: number) == expected
    assert kept.collected().gather(lambda numbers: numbers) == [expected]
