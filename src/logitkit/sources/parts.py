"""Items that are not all in this process's memory, and the streamed kind, which passes through it a few at a time."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.progress import progress
from logitkit.sources.base import Item, Summable, Value, add_up
from logitkit.sources.spool import Spool
from logitkit.tuning import MAX_STREAM_THREADS, SPOOL_PASS_COST

Steps = tuple[Callable[[Any], Any], ...]


class Parts(Summable[Item]):
    is_distributed: bool

    @abstractmethod
    def pass_cost(self, n_entries: float) -> float:
        """The time of one pass over a matrix of that size, in passes over it in memory."""

    @abstractmethod
    def map(self, function: Callable[[Item], Value | None]) -> "Parts[Value]":
        """Each item's result, computed whenever it is read. None drops the item."""

    @abstractmethod
    def keep(self) -> "Parts[Item]":
        """The same items, computed once and stored."""

    @abstractmethod
    def collected(self) -> "Parts[list[Item]]":
        """One item, the list of them all. On a cluster it stays on a worker."""

    @abstractmethod
    def merged(self, function: Callable[[Item], tuple[Any, ...]]) -> "Parts[tuple[Any, ...]]":
        """One item, the `total`, left where it was added up."""


def through(steps: Steps, items: Iterable[Any]) -> list[Any]:
    """What is left of `items` after each step in turn. This is what runs on a thread or a worker."""
    with threads.serial(), np.errstate(all="ignore"):
        for step in steps:
            items = [result for item in items if (result := step(item)) is not None]
    return list(items)


@dataclass(frozen=True)
class Streamed(Parts[Item]):
    read: Callable[[], Iterable[Any]]  # starts a pass
    n_jobs: int | None = None
    read_cost: float = SPOOL_PASS_COST
    memory: int = 0  # the bytes that `keep` may hold in memory rather than on disk
    steps: Steps = ()
    lengths: list[int] = field(default_factory=list)  # of the passes so far, in items
    is_distributed = False

    def pass_cost(self, n_entries: float) -> float:
        return self.read_cost

    def map(self, function: Callable[[Item], Value | None]) -> "Streamed[Value]":
        return replace(self, steps=(*self.steps, function))  # type: ignore[return-value]

    def keep(self) -> "Streamed[Item]":
        spool = Spool(self.memory)
        places = self.gather(spool.put)
        return replace(self, read=lambda: places, steps=(spool.get,))

    def collected(self) -> "Streamed[list[Item]]":
        items = self.gather(lambda item: item)
        return Streamed(lambda: [items])

    def merged(self, function: Callable[[Item], tuple[Any, ...]]) -> "Streamed[tuple[Any, ...]]":
        total = self.total(function)
        return Streamed(lambda: [total])

    def total(self, function: Callable[[Item], tuple[Any, ...]]) -> tuple[Any, ...]:
        return add_up(self._results(function))

    def gather(self, function: Callable[[Item], Value]) -> list[Value]:
        return list(self._results(function))

    def _results(self, function: Callable[[Item], Value]) -> Iterator[Value]:
        """In order, so that sums repeat. This thread reads ahead while the others compute."""
        n_threads = min(threads.count(self.n_jobs), MAX_STREAM_THREADS)
        steps = (*self.steps, lambda item: [function(item)])  # in a list, None is a result too
        waiting: deque[Future[list[list[Value]]]] = deque()
        title, n_read = f"Reading the data, pass {len(self.lengths) + 1}", 0
        with (
            progress(title, self.lengths[-1] if self.lengths else None) as advance,
            threads.one_blas_thread(),
            threads.Pool(n_threads, "logitkit-stream") as pool,
        ):
            for item in self.read():
                n_read += 1
                waiting.append(pool.submit(through, steps, [item]))
                if len(waiting) > n_threads:
                    yield from (result for (result,) in waiting.popleft().result())
                advance()
            while waiting:
                yield from (result for (result,) in waiting.popleft().result())
        self.lengths.append(n_read)
