import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. Its client is not the default one, so other tests never meet it."""
    distributed = pytest.importorskip("distributed")
    import dask

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": quiet, "silence_logs": 50}
    with (
        dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}),
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    """The same, as the default for one test."""
    import dask

    with cluster.as_current(), dask.config.set(scheduler="dask.distributed"):
        yield cluster


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("logitkit.files.parquet.BATCH_CELLS", 1_500)
    monkeypatch.setattr("logitkit.files.delimited.BLOCK_BYTES", 60_000)
