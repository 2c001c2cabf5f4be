"""How every kernel is compiled: serial, without the GIL, and cached on disk where that is possible."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
REORDER_SUMS = {"reassoc", "contract"}
# The files whose functions are compiled into other files' kernels.
SHARED_STEPS = ("compile.py", "elementary.py", "products.py", "simd.py", "softmax.py", "tiles.py", "../links.py")


@cache
def _sources_digest() -> str:
    here = Path(__file__).parent
    sources = [here / name for name in SHARED_STEPS]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.exists())).hexdigest()


class _SourceAwareCache(FunctionCache):
    """Numba watches only a kernel's own file, and would keep running the old code of a callee edited elsewhere."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _sources_digest())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler, which takes longer than all the loading."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    # Kernels allocate nothing, so they need no reference counts, which threads would fight over.
    return numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options)  # type: ignore[call-overload]


def kernel(function: Callable[..., Any]) -> Any:
    """Decorates a loop that Python calls."""
    dispatcher = _jit(fastmath={"contract"})(function)
    # With nowhere to write, each process compiles for itself. NUMBA_CACHE_DIR can name a place.
    with suppress(RuntimeError):
        dispatcher._cache = _SourceAwareCache(function)
    return dispatcher


step = _jit(fastmath={"contract"}, no_cpython_wrapper=True)
"""Decorates a loop that only kernels call, with its arithmetic in the order written."""

summing_step = _jit(fastmath=REORDER_SUMS, no_cpython_wrapper=True)
"""Decorates a loop that only kernels call, and whose sums may be reordered."""
