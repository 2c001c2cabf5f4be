"""Settings that are safe only in a process of our own. Importing is most of what a small command does."""

import atexit
import gc
import io
import os
import sys
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import Any

from logitkit import temporary


def prepare_process() -> None:
    temporary.remove_on_termination()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label may be beyond the locale's encoding
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # or its idle threads spin for 0.1 s, on the reader's cores
    # Imports make many objects and no garbage, so the collector should look seldom, and not at all on the way out.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)


def defer_numpy_tools() -> None:
    """SciPy asks NumPy for every name it has, which would import a Fortran compiler's front end and a test library."""
    import numpy as np

    for name in {"f2py", "testing"} - vars(np).keys():
        spec: Any = find_spec(f"numpy.{name}")
        if spec is not None:
            spec.loader = LazyLoader(spec.loader)
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(np, name, module)
