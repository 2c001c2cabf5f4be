"""Opening the files to fit. A large one is read in the background, while the engine and Numba are imported."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.files import TableFile, open_tables
from logitkit.files.cells import name_key
from logitkit.files.stream import are_large

MIN_AHEAD_CELLS = 1 << 20  # fewer are read in a moment


def open_files(
    pattern: str, reading: dict[str, Any], options: dict[str, Any], formula: str | None, coded: Sequence[str]
) -> list[TableFile]:
    files = open_tables(pattern, **reading)
    if len(files) == 1 and is_whole(files, options) and files[0].grid.n_cells(len(files[0].header)) >= MIN_AHEAD_CELLS:
        # Parsing the formula takes the imports that the read is to overlap. A wrong guess here costs only time.
        inside_c = [name.strip("` ") for name in re.findall(r"\bC\((`[^`]*`|[^,)]*)", formula or "")]
        clusters = options.get("cluster", [])
        groups = [options.get("strata", ""), *([clusters] if isinstance(clusters, str) else clusters)]
        exact = set(map(name_key, [*inside_c, *coded, *groups]))
        files[0].read_ahead([name for name in files[0].header if name_key(name) in exact])
    return files


def is_whole(files: list[TableFile], options: dict[str, Any], n_columns: int | None = None) -> bool:
    """Whether that many of the files' columns, by default all, would be read into memory."""
    n_columns = len(files[0].header) if n_columns is None else n_columns
    return "scheduler" not in options and not options.get("stream", are_large(files, n_columns))


def load_kernels_meanwhile(file: TableFile, n_columns: int) -> None:
    """If a fit of that many of the file's columns is sure to need them. Later, the other cores would be idle."""
    from logitkit.matrices.build import MAX_PLAIN_ENTRIES_ONCE, from_blocks

    if file.grid.n_cells(len(file.header)) * n_columns > MAX_PLAIN_ENTRIES_ONCE * len(file.header):
        threads.count(None)  # which imports joblib
        from_blocks([np.zeros((2, 2))], 2, intercept=False, compiled=True).matvec(np.zeros(2))
