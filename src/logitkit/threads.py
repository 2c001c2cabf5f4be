"""The one level of parallelism: our threads over serial kernels, with BLAS held to one thread meanwhile."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _State:
    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(4, os.cpu_count() or 1), "logitkit")
        self.lock = threading.Lock()
        self.n_limiting = 0
        self.limiter: Any = None
        self.this_thread = threading.local()


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _State.__init__(_state))  # a child inherits no threads


def count(n_jobs: int | None) -> int:
    """The number of threads: every usable core for None, and scikit-learn's convention for a negative number."""
    if getattr(_state.this_thread, "is_serial", False):
        return 1
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # joblib and Dask set this variable in their workers, to share out the cores.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed) if allowed.isdigit() else cores) + 1 + (n_jobs or -1))


@contextmanager
def serial() -> Iterator[None]:
    """Keep the calling thread's work on that thread, because it is already one of several."""
    was_serial, _state.this_thread.is_serial = getattr(_state.this_thread, "is_serial", False), True
    try:
        yield
    finally:
        _state.this_thread.is_serial = was_serial


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # it brings a second BLAS, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so it is set by the first fit to arrive and lifted by the last to leave."""
    with _state.lock:
        if _state.n_limiting == 0:
            _state.limiter = _blas().limit(limits=1)
        _state.n_limiting += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.n_limiting -= 1
            if _state.n_limiting == 0:
                _state.limiter.restore_original_limits()


def in_lanes(work: Callable[[Iterator[Item]], Result], items: Sequence[Item], n_jobs: int | None) -> list[Result]:
    """Deal `items` round to the threads and run `work` on each thread's share. The deal is fixed, so sums repeat."""
    n_lanes = min(count(n_jobs), len(items)) if len(items) > 1 else 1
    if n_lanes == 1:
        return [work(iter(items))]
    abandoned = False

    def lane(first: int) -> Result:
        with serial():
            return work(item for item in items[first::n_lanes] if not abandoned)

    with one_blas_thread():
        # The context carries NumPy's error state.
        others = [_state.pool.submit(copy_context().run, lane, first) for first in range(1, n_lanes)]
        try:
            return [lane(0), *(other.result() for other in others)]
        except BaseException:
            abandoned = True
            wait(others)
            raise


def each(function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None) -> list[Result]:
    """`[function(item) for item in items]`, on threads."""
    lanes = in_lanes(lambda share: [function(item) for item in share], items, n_jobs)
    return [lanes[k % len(lanes)][k // len(lanes)] for k in range(len(items))]
