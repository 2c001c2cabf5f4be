"""How every kernel is compiled: serial, without the GIL, and cached on disk where that is possible.

This is the only file that uses Numba's private names. They serve speed alone, so where one has moved, or the cache
cannot be read or written, the kernel is compiled again.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered and fused, which lets them vectorise. NaN and infinity keep their meaning.
REORDER_SUMS = {"reassoc", "contract"}
# The files whose functions are compiled into other files' kernels.
SHARED_STEPS = ("compile.py", "elementary.py", "products.py", "simd.py", "softmax.py", "tiles.py", "../links.py")


@cache
def _sources_digest(folder: Path) -> str:
    """Of what a kernel in `folder` may compile in. The files of a subpackage also share each other's steps."""
    here = Path(__file__).parent
    sources = [here / name for name in SHARED_STEPS] + (sorted(folder.glob("*.py")) if folder.parent == here else [])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.exists())).hexdigest()


class _CheckedCache:
    """Numba's cache files, with a checksum of each entry's code and of everything that it was compiled from.

    Numba watches only a kernel's own file, so it would keep the old code of a step that was edited elsewhere. It also
    runs whatever it finds, and machine code that is damaged, or was made for other types, ends the process.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        from numba.core.caching import FunctionCache

        self.inner: Any = FunctionCache(function)
        self.folder = Path(function.__code__.co_filename).parent

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """None asks Numba to compile."""
        with suppress(Exception):
            from numba.core.runtime import rtsys

            key = self._key(signature, context.codegen())
            checksum, code = self.inner._cache_file.load(key)
            if checksum == self._checksum(key, code):
                rtsys.initialize(context)  # Numba would import its whole compiler, which takes longer than the loading
                return self.inner._impl.rebuild(context, pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            from numba.core.serialize import dumps

            key, code = self._key(signature, compiled.codegen), dumps(self.inner._impl.reduce(compiled))
            self.inner._impl.locator.ensure_cache_path()
            try:
                self.inner._cache_file.save(key, (self._checksum(key, code), code))
            except Exception:  # a damaged index cannot be added to, so start a new one
                self.inner.flush()
                self.inner._cache_file.save(key, (self._checksum(key, code), code))

    def _key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*self.inner._index_key(signature, codegen), _sources_digest(self.folder))

    def _checksum(self, key: tuple[Any, ...], code: bytes) -> bytes:
        origin = key, numba.__version__, self.inner._cache_file._source_stamp
        return hashlib.sha256(repr(origin).encode() + code).digest()


def _supported(**options: bool) -> dict[str, bool]:
    """Those of some private options that this Numba has."""
    with suppress(ImportError):
        from numba.core.cpu import CPUTargetOptions

        return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}
    return {}


def _jit(
    fastmath: set[str], is_called_by_python: bool, forceinline: bool = False
) -> Callable[[Callable[..., Any]], Any]:
    # Kernels allocate nothing, so they need no reference counts, which threads would fight over.
    savings: Any = _supported(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=not is_called_by_python)
    return numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, forceinline=forceinline, **savings)


def kernel(function: Callable[..., Any]) -> Any:
    """Decorates a loop that Python calls."""
    dispatcher = _jit({"contract"}, is_called_by_python=True)(function)
    # With nowhere to write, each process compiles for itself. NUMBA_CACHE_DIR can name a place.
    with suppress(Exception):
        dispatcher._cache = _CheckedCache(function)
    return dispatcher


step = _jit({"contract"}, is_called_by_python=False)
"""Decorates a loop that only kernels call, with its arithmetic in the order written."""

short_step = _jit({"contract"}, is_called_by_python=False, forceinline=True)
"""Decorates a step that may take less time than passing it its arrays would."""

summing_step = _jit(REORDER_SUMS, is_called_by_python=False)
"""Decorates a loop that only kernels call, and whose sums may be reordered."""
