"""Opening the files to fit. A large one is read in the background, while the engine and Numba are imported."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from logitkit.files import TableFile, open_table, open_tables
from logitkit.files.cells import name_key
from logitkit.files.options import MAX_WHOLE_CELLS

MIN_AHEAD_CELLS = 1 << 20  # fewer are read in a moment


def open_files(
    pattern: str | list[str],
    reading: dict[str, Any],
    options: dict[str, Any],
    formula: str | None = None,
    coded: Sequence[str] = (),
) -> list[TableFile]:
    files = open_tables(pattern, **reading) if isinstance(pattern, str) else [open_table(x, **reading) for x in pattern]
    if is_whole(files, options) and files[0].n_cells(len(files[0].header)) >= MIN_AHEAD_CELLS:
        # Which columns are codes is not known until the formula is parsed. A wrong guess costs only time.
        mentions = [*re.findall(r"\bC\(([^,)]*)", formula or ""), *coded, options.get("strata"), options.get("cluster")]
        text = name_key(str(mentions))
        files[0].read_ahead([x for x in files[0].header if re.search(rf"(?<!\w){re.escape(name_key(x))}(?!\w)", text)])
    return files


def is_whole(files: list[TableFile], options: dict[str, Any]) -> bool:
    is_streamed = options.get("stream", files[0].n_cells(len(files[0].header)) > MAX_WHOLE_CELLS)
    return len(files) == 1 and not is_streamed and "scheduler" not in options


def load_numba_meanwhile(file: TableFile, n_columns: int) -> None:
    """If a fit of that many of the file's columns is sure to need it."""
    from logitkit.matrices.build import MAX_PLAIN_ENTRIES_ONCE

    if file.n_cells(len(file.header)) * n_columns > MAX_PLAIN_ENTRIES_ONCE * len(file.header):
        import_module("logitkit.matrices.compiled")
        import_module("logitkit.kernels.compile").load_compiler()  # as the first kernel would
