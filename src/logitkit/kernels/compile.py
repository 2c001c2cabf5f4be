"""How every kernel is compiled: serial, without the GIL, and cached on disk where that is possible."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
REORDER_SUMS = {"reassoc", "contract"}
# The files whose functions are compiled into other files' kernels.
SHARED_STEPS = ("compile.py", "elementary.py", "products.py", "../links.py")


@cache
def _sources_digest() -> str:
    here = Path(__file__).parent
    sources = [here / name for name in SHARED_STEPS]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.exists())).hexdigest()


class _SourceAwareCache(FunctionCache):
    """Numba watches only a kernel's own file, and would keep running the old code of a callee edited elsewhere."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _sources_digest())


def _compiler(fastmath: set[str], entry_point: bool) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(
            nogil=True,
            fastmath=fastmath,
            error_model="numpy",
            no_cpython_wrapper=not entry_point,
            no_cfunc_wrapper=True,
        )(function)
        if entry_point and not numba.config.DISABLE_JIT:
            try:
                dispatcher._cache = _SourceAwareCache(function)
            except RuntimeError:  # nowhere to write: compile once per process, unless NUMBA_CACHE_DIR names a place
                return dispatcher
        return dispatcher

    return compile_lazily


kernel = _compiler({"contract"}, entry_point=True)
"""Decorates a loop that Python calls."""

step = _compiler({"contract"}, entry_point=False)
"""Decorates a loop that only kernels call, with its arithmetic in the order written."""

summing_step = _compiler(REORDER_SUMS, entry_point=False)
"""Decorates a loop that only kernels call, and whose sums may be reordered."""
