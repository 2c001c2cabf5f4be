"""The one level of parallelism: our threads over serial kernels, with BLAS held to one thread meanwhile."""

# Libraries that are imported later need this, and Python refuses to import it once the main thread has ended.
import concurrent.futures.process  # noqa: F401
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(ThreadPoolExecutor):
    """Once the main thread has ended, Python's pools take no more work. This one then works on the caller's thread."""

    def submit(self, function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        try:
            return super().submit(function, *args, **kwargs)
        except RuntimeError as error:
            if "shutdown" not in str(error):  # the work may be in the queue, and must not be done twice
                raise
        done: Future[Result] = Future()
        done.set_result(function(*args, **kwargs))
        return done


class _State:
    def __init__(self) -> None:
        self.pool = Pool(max(4, os.cpu_count() or 1), "logitkit")
        self.lock = threading.Lock()
        self.n_limiting = 0
        self.limiter: Any = None
        self.this_thread = threading.local()


_state, _first_process = _State(), os.getpid()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _State.__init__(_state))  # a child inherits no threads


def may_be_forked() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")  # a process that it started has imported it
    has_parent = multiprocessing is not None and multiprocessing.parent_process() is not None
    return has_parent or os.getpid() != _first_process


def count(n_jobs: int | None) -> int:
    """The number of threads: every usable core for None, and scikit-learn's convention for a negative number."""
    if getattr(_state.this_thread, "is_serial", False):
        return 1
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = _usable_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None)
    # joblib and Dask set this variable in their workers, to share out the cores.
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(allowed) if allowed.isdigit() else cores) + 1 + (n_jobs or -1))


@cache
def _usable_cores(n_assigned: int | None) -> int:
    """With a container's quota. That is read from files, so only when the number of assigned cores changes."""
    from joblib import cpu_count  # 20 ms, which a small fit never pays

    return cpu_count()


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


def shares(length: int, n_jobs: int | None) -> list[slice]:
    """Cut a range into one stretch for each thread."""
    n_threads = count(n_jobs)
    return [slice(length * k // n_threads, length * (k + 1) // n_threads) for k in range(n_threads)]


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
