"""Items that live on the workers of a Dask cluster. If a worker dies, Dask computes its items again."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

from logitkit.errors import DataGone, InputError
from logitkit.progress import progress
from logitkit.sources.base import Item, Value, add_up
from logitkit.sources.parts import Parts, Steps, Streamed, through
from logitkit.sources.spool import Spool, take_apart
from logitkit.tuning import LOCAL_DASK_PASS_COST, ROUND_ENTRIES

FAN_IN = 32  # sums are added this many at a time on the workers, so the client never gets more
LOCAL_MEMORY = 1 << 30  # with no cluster, chunks beyond this go to a temporary file
CONNECT_SECONDS = 10


class Bundle:
    """One task's items. Knowing their size, the scheduler sends the work to them rather than them to the work."""

    def __init__(self, items: list[Any], is_borrowed: bool = False) -> None:
        """Borrowed items are views of persisted arrays. Counted in full again, they would make the worker spill."""
        self.items, self.is_borrowed = items, is_borrowed

    @cached_property
    def size(self) -> int:
        pickled, arrays = take_apart(self.items)
        return len(pickled) + sum(array.nbytes for array in arrays)

    def __sizeof__(self) -> int:
        return self.size // 8 if self.is_borrowed else self.size


@dataclass(frozen=True)
class Distributed(Parts[Item]):
    client: Any
    futures: list[Any]  # of bundles
    n_threads: int
    steps: Steps = ()
    is_distributed = True

    def pass_cost(self, n_entries: float) -> float:
        return 1 + ROUND_ENTRIES * min(self.n_threads, len(self.futures)) / n_entries

    def map(self, function: Callable[[Item], Value | None]) -> "Distributed[Value]":
        return replace(self, steps=(*self.steps, function))  # type: ignore[return-value]

    def keep(self) -> "Distributed[Item]":
        return replace(self, futures=self._each(partial(_kept, self.steps), "keep"), steps=()) if self.steps else self

    def merged(self, function: Callable[[Item], tuple[Any, ...]]) -> "Distributed[tuple[Any, ...]]":
        whole = self.client.submit(_kept_total, *self._sums(function), key=_key("merge"))
        return Distributed(self.client, [whole], 1)

    def total(self, function: Callable[[Item], tuple[Any, ...]]) -> tuple[Any, ...]:
        return _added(*self._fetch(self._sums(function)))

    def gather(self, function: Callable[[Item], Value]) -> list[Value]:
        task = partial(_gathered, self.steps, function)
        return [result for results in self._fetch(self._each(task, "gather")) for result in results]

    def _sums(self, function: Callable[[Item], tuple[Any, ...]]) -> list[Any]:
        sums = self._each(partial(_summed, (*self.steps, function)), "sum")
        while len(sums) > FAN_IN:
            groups = [sums[start : start + FAN_IN] for start in range(0, len(sums), FAN_IN)]
            sums = [self.client.submit(_added, *group, key=_key("add")) for group in groups]
        return sums

    def _each(self, task: Callable[[Bundle], Any], name: str) -> list[Any]:
        if self.client.status != "running" or any(future.cancelled() for future in self.futures):
            raise DataGone("This needs the training data, whose Dask client has been closed or restarted. Fit again.")
        key = _key(name)
        return self.client.map(task, self.futures, key=[f"{key}-{k}" for k in range(len(self.futures))])

    def _fetch(self, futures: list[Any]) -> list[Any]:
        with progress("Waiting for the cluster", len(futures)) as advance:
            for future in futures:
                while not future.done():
                    with suppress(TimeoutError):
                        future.exception(timeout=0.5)  # waits, and fetches nothing
                    advance(0)
                if future.status != "finished":
                    break
                advance()
        return self.client.gather(futures)


def _key(name: str) -> str:
    return f"logitkit_{name}-{uuid4().hex}"


def _kept(steps: Steps, bundle: Bundle) -> Bundle:
    return Bundle(through(steps, bundle.items), bundle.is_borrowed)


def _gathered(steps: Steps, function: Callable[[Any], Any], bundle: Bundle) -> list[Any]:
    return [result for (result,) in through((*steps, lambda item: [function(item)]), bundle.items)]


def _summed(steps: Steps, bundle: Bundle) -> tuple[Any, ...]:
    return add_up(total for item in bundle.items for total in through(steps, [item]))


def _added(*totals: tuple[Any, ...]) -> tuple[Any, ...]:
    return add_up(filter(None, totals))  # a bundle with no items has no sums


def _kept_total(*totals: tuple[Any, ...]) -> Bundle:
    return Bundle([_added(*totals)])


def _bundled(function: Callable[..., list[Any]], is_borrowed: bool, *arguments: Any) -> Bundle:
    return Bundle(function(*arguments), is_borrowed)


def from_tasks(
    function: Callable[..., list[Item]], tasks: Sequence[Any], client: Any, n_jobs: Any, borrows: Any = None
) -> Parts[Item]:
    """The items in `function(*arguments)` for each task's arguments, which may be delayed. Each is computed once.

    `borrows` is a collection whose chunks the items will refer to rather than copy.
    """
    import dask

    if client is not None:
        from distributed import futures_of

        is_borrowed = borrows is not None and bool(futures_of(borrows))
        load = dask.delayed(partial(_bundled, function, is_borrowed), name=_key("load"))
        futures = client.compute([load(*arguments) for arguments in tasks], optimize_graph=False)
        return Distributed(client, futures, max(sum(client.nthreads().values()), 1))
    spool = Spool(LOCAL_MEMORY)
    load = dask.delayed(lambda *arguments: list(map(spool.put, function(*arguments))), name=_key("load"))
    bundles = dask.compute(*(load(*arguments) for arguments in tasks), scheduler="threads", optimize_graph=False)
    places = [place for bundle in bundles for place in bundle]
    return Streamed(lambda: places, n_jobs, LOCAL_DASK_PASS_COST, LOCAL_MEMORY, (spool.get,))


def client_for(scheduler: Any = None) -> Any:
    """The client given, a new one for an address, or else the default one. None means Dask's local threads."""
    try:
        import distributed
    except ImportError:
        if scheduler is None:
            return None
        raise InputError('A cluster needs Dask. Install it with: pip install "logitkit[dask]"') from None
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if scheduler is None:
        with suppress(ValueError):
            return distributed.get_client()
        return None
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(f"scheduler must be an address such as 'tcp://10.0.0.5:8786' or a Client, not {scheduler!r}.")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Start one with: dask scheduler"
        ) from None
    return _Connection(client)


class _Connection:
    """A client of our own, which is closed once no fit refers to it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        weakref.finalize(self, client.close)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)
