"""Settings that are safe only in a process of our own. Importing is most of what a small command does."""

import atexit
import gc
import io
import sys
from importlib.util import find_spec, module_from_spec
from typing import Any

from logitkit import temporary


def prepare_process() -> None:
    temporary.remove_on_termination()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label may be beyond the locale's encoding
    # Imports make many objects and no garbage, so the collector should look seldom, and not at all on the way out.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    _defer_package("formulaic")  # only its parser is used, and its __init__ imports pandas


def _defer_package(name: str) -> None:
    """Let a package's modules be imported without its __init__, which runs only if one of its own names is wanted."""
    spec: Any = find_spec(name)
    if name in sys.modules or spec is None:
        return
    package = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> Any:
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    package.__getattr__ = load  # type: ignore[method-assign]
