"""Runs of fits on the workers of a Dask cluster, or on Dask's own threads if there is none."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from logitkit import threads
from logitkit.batched import Advance
from logitkit.many.common import Common
from logitkit.many.findings import joined
from logitkit.many.form import Form, Found
from logitkit.model.model import Model
from logitkit.partitions import is_dask
from logitkit.sources.dask import client_for

TASKS_PER_THREAD = 4  # that are sent at a time: enough to keep it busy, and few enough that memory stays flat


class _Opaque:
    """Hides a value from Dask, which would take tuples and data classes apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def fit_on_workers(form: Form, scheduler: Any, advance: Advance) -> Found:
    client = client_for(scheduler)
    import dask

    n_threads = threads.count(form.common.n_jobs) if client is None else max(sum(client.nthreads().values()), 1)
    common, tasks = form.tasks(n_threads)
    shared = _Opaque(common) if client is None else client.scatter(_Opaque(common), hash=False)
    models: dict[int, Model] = {}
    parts, errors, size = [], Counter[str](), TASKS_PER_THREAD * n_threads
    for wave in (tasks[start : start + size] for start in range(0, len(tasks), size)):
        sources = [task.source() for task in wave]
        calls = [
            dask.delayed(_fit)(_Opaque(task.build), shared, source if is_dask(source) else _Opaque(source))
            for task, source in zip(wave, sources, strict=True)
        ]
        done = dask.compute(*calls) if client is None else client.compute(calls, sync=True)
        for task, result in zip(wave, done, strict=True):
            found, first = result.value, task.places.start
            parts.append(found.findings._replace(fit=found.findings.fit + first))
            models |= {place + first: model for place, model in found.models.items()}
            errors += found.errors
            advance(task.places.stop - first)
    return Found(joined(parts), models, errors)


def _fit(builder: _Opaque, common: _Opaque, source: Any) -> _Opaque:
    build: Callable[[Common, Any], Form] = builder.value
    with threads.serial():  # the worker has a thread for each of its cores
        form = build(common.value, source.value if isinstance(source, _Opaque) else source)
        return _Opaque(form.fit_all())
