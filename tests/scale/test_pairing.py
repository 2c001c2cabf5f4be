"""X's rows are paired with the right labels, or the fit is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

dd = pytest.importorskip("dask.dataframe")
COLUMNS = ["a", "b"]


@pytest.fixture
def local_threads():
    import dask

    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        yield


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=COLUMNS).assign(key=rng.integers(50, size=3000))
    return table.assign(y=2 * table.a > rng.logistic(size=3000))


def assert_paired(table, X, y):
    assert_allclose(lk.LogitRegression().fit(X, y).coef_, lk.LogitRegression().fit(table[COLUMNS], table.y).coef_, 1e-3)


def test_a_frame_that_dask_has_sorted_is_not_paired_with_a_shuffled_series(table):
    shuffled = table.sample(frac=1, random_state=0)
    frame, model = dd.from_pandas(shuffled, npartitions=3), lk.LogitRegression().fit(table[COLUMNS], table.y)
    for mistake in (
        lambda: lk.LogitRegression().fit(frame[COLUMNS], shuffled.y),
        lambda: lk.LogitRegression().fit(shuffled[COLUMNS], frame.y),
        lambda: lk.LogitRegression().fit(frame[COLUMNS], frame.y, sample_weight=shuffled.key),
        lambda: lk.LogitRegression().fit(frame[COLUMNS], dd.from_pandas(shuffled.y, npartitions=2, sort=False)),
        lambda: model.score(frame[COLUMNS], shuffled.y),
        lambda: model.predict_proba(frame[COLUMNS], offset=shuffled.b).compute(),
    ):
        with pytest.raises(lk.InputError, match="index"):
            mistake()


def test_labels_with_no_index_are_not_paired_with_rows_that_dask_has_reordered(table, client):
    import dask

    shuffled, frame = table.sample(frac=1, random_state=0), dd.from_pandas(table, npartitions=3)
    for method in ("tasks", "p2p"):
        with dask.config.set({"dataframe.shuffle.method": method}):
            merged = frame.merge(frame[["a"]], on="a")[COLUMNS]
            for X in (dd.from_pandas(shuffled[COLUMNS], npartitions=3), merged, frame.shuffle("key")[COLUMNS].values):
                with pytest.raises(lk.InputError, match="reordered X's rows"):
                    lk.LogitRegression().fit(X, shuffled.y.to_numpy())
    assert_paired(table, dd.from_pandas(shuffled[COLUMNS], npartitions=3, sort=False), shuffled.y.to_numpy())
    assert_paired(table, frame[COLUMNS], table.y.to_numpy())


def test_series_whose_rows_do_correspond_are_accepted(table, tmp_path):
    shuffled = table.sample(frac=1, random_state=0)
    assert_paired(table, dd.from_pandas(shuffled[COLUMNS], npartitions=3, sort=False), shuffled.y)
    assert_paired(table, dd.from_pandas(table[COLUMNS], npartitions=3), dd.from_pandas(table.y, npartitions=7))
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert_paired(table, dd.read_csv(tmp_path / "rows.csv", blocksize=40_000)[COLUMNS], table.y)


@pytest.mark.parametrize("how", ["shuffle", "sort_values", "set_index"])
def test_arrays_cut_from_a_shuffled_frame_are_refused_until_it_is_persisted(table, how, local_threads):
    frame = getattr(dd.from_pandas(table, npartitions=2), how)("key")
    for X, y in [(frame[COLUMNS].values, frame.y.to_dask_array()), (frame[COLUMNS], frame.y.compute().to_numpy())]:
        with pytest.raises(lk.InputError, match="persist"):
            lk.LogitRegression().fit(X, y)
    assert_paired(table, frame[COLUMNS], frame.y)
    frame = frame.persist()
    assert_paired(table, frame[COLUMNS].values, frame.y.values)


def test_a_file_that_changes_under_a_cluster_is_an_error(table, tmp_path, monkeypatch, cluster):
    from logitkit.files import TableStream

    table.to_csv(path := tmp_path / "rows.csv", index=False)
    split = TableStream.split

    def split_and_change(stream, n_cells):
        table[:2000].to_csv(path, index=False)
        return split(stream, n_cells)

    monkeypatch.setattr(TableStream, "split", split_and_change)
    with pytest.raises(lk.InputError, match="changed or removed"):
        lk.logit("y ~ a", path, scheduler=cluster)
