"""Items that live on the workers of a Dask cluster. If a worker dies, Dask computes its items again."""

import math
import weakref
from collections import defaultdict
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
MAX_BUNDLE_BYTES = 1 << 28  # a worker that is short of memory spills whole bundles
CONNECT_SECONDS = 10

Numbered = dict[int, list[Any]]  # the items of some partitions, by each one's place among all


class Bundle:
    """One task's items. Knowing their size, the scheduler sends the work to them rather than them to the work."""

    def __init__(self, parts: Numbered, is_borrowed: bool = False) -> None:
        """Borrowed items are views of persisted arrays. Counted in full again, they would make the worker spill."""
        self.parts, self.is_borrowed = parts, is_borrowed

    @cached_property
    def size(self) -> int:
        pickled, arrays = take_apart(self.parts)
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
        """Bundles on one worker are joined, since the scheduler spends about a millisecond on each task of a round."""
        if not self.steps:
            return self
        return replace(self, futures=self._each(partial(_kept, self.steps), "keep", self._neighbours()), steps=())

    def collected(self) -> "Distributed[list[Item]]":
        return self._joined(_in_order, self._each(partial(_gathered, self.steps), "gather", self.futures))

    def merged(self, function: Callable[[Item], tuple[Any, ...]]) -> "Distributed[tuple[Any, ...]]":
        return self._joined(_added, self._sums(function))

    def total(self, function: Callable[[Item], tuple[Any, ...]]) -> tuple[Any, ...]:
        return _added(self._fetch(self._sums(function)))

    def gather(self, function: Callable[[Item], Value]) -> list[Value]:
        task = partial(_gathered, (*self.steps, lambda item: [function(item)]))  # in a list, None is a result too
        return [result for (result,) in _in_order(self._fetch(self._each(task, "gather", self.futures)))]

    def _sums(self, function: Callable[[Item], tuple[Any, ...]]) -> list[Any]:
        sums = self._each(partial(_summed, (*self.steps, function)), "sum", self.futures)
        while len(sums) > FAN_IN:
            sums = self._each(_added, "add", [sums[start : start + FAN_IN] for start in range(0, len(sums), FAN_IN)])
        return sums

    def _joined(self, join: Callable[[list[Any]], Value], pieces: list[Any]) -> "Distributed[Value]":
        """One item, made from the pieces on a worker."""
        return Distributed(self.client, self._each(lambda found: Bundle({0: [join(found)]}), "join", [pieces]), 1)

    def _neighbours(self) -> list[list[Any]]:
        """The bundles in groups that share a worker: one for each of its threads, or more if they would be large."""
        if len(self.futures) <= self.n_threads or any(future.status != "finished" for future in self.futures):
            return [[future] for future in self.futures]
        holders, n_threads = self.client.who_has(self.futures), self.client.nthreads()
        sizes = self.client.nbytes([future.key for future in self.futures], summary=False)
        held = defaultdict(list)
        for future in self.futures:
            held[min(holders[future.key], default=None)].append(future)
        groups = []
        for worker, futures in held.items():
            n_lanes, size = n_threads.get(worker, 1), sum(sizes[future.key] for future in futures)
            n_groups = min(n_lanes * max(math.ceil(size / n_lanes / MAX_BUNDLE_BYTES), 1), len(futures))
            groups += [futures[first::n_groups] for first in range(n_groups)]
        return groups

    def _each(self, task: Callable[[Any], Any], name: str, arguments: list[Any]) -> list[Any]:
        if self.client.status != "running" or any(future.cancelled() for future in self.futures):
            raise DataGone("This needs the training data, whose Dask client has been closed or restarted. Fit again.")
        key = _key(name)
        return self.client.map(task, arguments, key=[f"{key}-{k}" for k in range(len(arguments))])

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


def _gathered(steps: Steps, bundle: Bundle) -> Numbered:
    return {number: through(steps, items) for number, items in bundle.parts.items()}


def _in_order(pieces: list[Numbered]) -> list[Any]:
    parts = {number: items for piece in pieces for number, items in piece.items()}
    return [item for number in sorted(parts) for item in parts[number]]


def _kept(steps: Steps, bundles: list[Bundle]) -> Bundle:
    parts = {number: items for bundle in bundles for number, items in _gathered(steps, bundle).items()}
    return Bundle(parts, bundles[0].is_borrowed)


def _summed(steps: Steps, bundle: Bundle) -> tuple[Any, ...]:
    return add_up(total for items in bundle.parts.values() for item in items for total in through(steps, [item]))


def _added(totals: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    return add_up(filter(None, totals))  # a bundle with no items has no sums


def _bundled(function: Callable[..., list[Any]], is_borrowed: bool, number: int, *arguments: Any) -> Bundle:
    return Bundle({number: function(*arguments)}, is_borrowed)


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
        futures = client.compute([load(k, *arguments) for k, arguments in enumerate(tasks)], optimize_graph=False)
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
