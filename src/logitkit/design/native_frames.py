"""Columns to a frame of the caller's library."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(data: Any) -> str:
    """The library that a table belongs to, or polars, which is always installed."""
    names = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in names if name in LIBRARIES), "polars")


def to_frame(columns: dict[str, Any], library: str) -> Any:
    """Each column is an array of numbers, or a list of text and None."""
    library = library if library in LIBRARIES and find_spec(library) else "polars"
    module = import_module(library)
    if library == "pandas":
        return module.DataFrame(columns)
    if library == "pyarrow":
        return module.table({name: module.array(x, _text(x, module.string())) for name, x in columns.items()})
    return module.DataFrame([module.Series(name, x, _text(x, module.String)) for name, x in columns.items()])


def _text(values: Any, dtype: Any) -> Any:
    return None if isinstance(values, np.ndarray) else dtype
