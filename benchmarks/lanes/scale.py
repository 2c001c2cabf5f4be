"""Streamed files and Dask clusters."""

import json
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.entrants import ours
from benchmarks.entrants.processes import LOGITKIT, process
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.storage import Data, Dataset

TABLE = Dataset(synthetic.table, 10_000_000, 20)
MATRIX = Dataset(synthetic.gaussian, 2_000_000, 30)
FORMULA = "y ~ ."


@cache
def _client(n_workers: int) -> Any:
    import dask
    from distributed import Client

    dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return Client(n_workers=n_workers, threads_per_worker=1, memory_limit=0, **private)


@cache
def _on_workers(data: Data, n_workers: int, n_chunks: int, constant: bool = False, copies: int = 1) -> tuple[Any, Any]:
    """X and y, dealt evenly to the workers before any timing starts."""
    import dask.array as da
    from distributed import wait

    client = _client(n_workers)
    workers = list(client.scheduler_info()["workers"])

    def dealt(values: Any) -> Any:
        parts = np.array_split(values, n_chunks)
        held = [client.scatter(part, [workers[k % n_workers]], hash=False) for k, part in enumerate(parts)]
        held = client.map(
            np.copy, held * copies, pure=False
        )  # as if made there: what was sent is in an unaligned buffer
        whole = da.concatenate(
            [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(held, parts * copies, strict=True)]
        )
        wait(whole := client.persist(whole))
        return whole

    return dealt(np.c_[data.X, np.ones(len(data.y))] if constant else data.X), dealt(data.y)


def our_dask(data: Data, task: Task, tol: None = None, n_workers: int = 2, copies: int = 1) -> Trial:
    from logitkit import LogitRegression

    X, y = _on_workers(data, n_workers, 4, copies=copies)
    return Trial(lambda: LogitRegression().fit(X, y), lambda model: (model.coef_, model.intercept_))


def _dask_glm(solver: str, data: Data, task: Task, tol: float, n_chunks: int) -> Trial:
    from dask_glm import algorithms

    X, y = _on_workers(data, 2, n_chunks, constant=True)
    solve = partial(getattr(algorithms, solver), X, y, tol=tol, max_iter=1000)
    return Trial(solve, lambda coef: (coef[:-1], coef[-1]))


def our_file(data: Data, task: Task, tol: None = None, flags: tuple[str, ...] = ()) -> Trial:
    return process(*LOGITKIT, "fit", data.parquet, FORMULA, "--json", *flags, read=lambda out: json.loads(out)["coef"])


DASK_GLM = tuple(
    Entrant("dask-glm", solver, partial(_dask_glm, solver), "dask", decades(1, -8), ({"n_chunks": 4}, {"n_chunks": 16}))
    for solver in ("newton", "lbfgs")
)
IN_MEMORY = Entrant("logitkit", "in memory", lambda data, task, tol: ours.fit(data, task), "logitkit")
ONE_WORKER = Entrant("logitkit", "on one worker", partial(our_dask, n_workers=1), "logitkit")
READ_WHOLE = Entrant("logitkit", "--no-stream", partial(our_file, flags=("--no-stream",)), "logitkit")
ON_DASK = {"dataset": MATRIX, "ours": our_dask, "score": scores.objective, "reference": IN_MEMORY}

LANES = [
    Lane("dask", "Dask, 2,000,000 x 30, 2 workers", target=5.4, peers=DASK_GLM, **ON_DASK),
    Lane("dask-overhead", "The same, against our own time in memory", target=0.2, peers=(IN_MEMORY,), **ON_DASK),
    Lane("dask-workers", "The same, against one worker", target=1.6, peers=(ONE_WORKER,), **ON_DASK),
    Lane(
        "dask-workers-10x",
        "Those rows ten times over, against one worker",
        target=1.6,
        peers=(replace(ONE_WORKER, prepare=partial(our_dask, n_workers=1, copies=10)),),
        **ON_DASK | {"ours": partial(our_dask, copies=10)},
    ),
    Lane(
        "streamed",
        "`logitkit fit`, Parquet of 10,000,000 x 20",
        TABLE,
        our_file,
        scores.table_loss,
        target=0.77,  # within 1.3 times the time of reading the file whole
        peers=(READ_WHOLE,),
        memory_limit=(2**30 / 1e9, "GB"),
    ),
]
