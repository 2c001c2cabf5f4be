"""From files to a result."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from logitkit.cli import choosing, terminal
from logitkit.errors import InputError
from logitkit.files import TableFile, TableStream, open_table
from logitkit.files.options import MAX_WHOLE_CELLS
from logitkit.frames import as_table
from logitkit.result import Result

MIN_AHEAD_CELLS = 1 << 20  # fewer are read in a moment


def open_files(paths: list[str], reading: dict[str, Any], options: dict[str, Any]) -> list[TableFile]:
    """A large file is read in the background, while the engine is being loaded."""
    files = [open_table(path, **reading) for path in paths]
    if is_whole(files, options) and files[0].n_cells(len(files[0].header)) >= MIN_AHEAD_CELLS:
        files[0].read_ahead()
    return files


def _load_numba_meanwhile(file: TableFile, n_columns: int) -> None:
    """If a fit of that many of the file's columns is sure to need it."""
    from logitkit.matrices.build import MAX_PLAIN_ENTRIES_ONCE

    if file.n_cells(len(file.header)) * n_columns > MAX_PLAIN_ENTRIES_ONCE * len(file.header):
        import_module("logitkit.matrices.compiled")
        import_module("numba.core.registry").cpu_target.target_context.refresh()  # as the first kernel would


def is_whole(files: list[TableFile], options: Any) -> bool:
    is_streamed = options.get("stream", files[0].n_cells(len(files[0].header)) > MAX_WHOLE_CELLS)
    return len(files) == 1 and not is_streamed and "scheduler" not in options


def with_formula(files: list[TableFile], formula: str, model: str | None, options: dict[str, Any]) -> Result:
    from logitkit.formula.files import fit_files
    from logitkit.formula.reading import columns_needed
    from logitkit.formula.request import make_request

    request = make_request(model or "binomial", formula, options)
    _load_numba_meanwhile(files[0], len(columns_needed(request, files[0])[0]))
    return fit_files(request, files)


def with_outcome(
    files: list[TableFile],
    outcome: str,
    model: str | None,
    options: dict[str, Any],
    drop: Iterable[str],
    coded: Iterable[str],
) -> Result:
    from logitkit.formula.files import fit_files
    from logitkit.formula.fitting import fit_table
    from logitkit.formula.request import make_request

    columns = choosing.sort_columns(files[0], outcome, options, drop, coded)
    _load_numba_meanwhile(files[0], len(columns.names))
    references = {files[0].match([name])[name]: level for name, level in options.get("reference", {}).items()}
    options = options | columns.sides | {"reference": references}
    labels = {*columns.coded, *(columns.sides.get(role, "") for role in ("cluster", "strata"))}
    reading: dict[str, Any] = {"categorical": labels | {columns.outcome * ("order" in options)}, "dates": False}
    try:
        if table := files[0].read(columns.names, **reading) if is_whole(files, options) else None:
            found = choosing.survey([table.frame], columns)
        else:
            stream = TableStream(files, columns.names, **reading)
            found = stream.until_settled(lambda: choosing.survey((batch.frame for batch in stream), columns))
    except InputError as error:
        advice = " With --outcome, --drop leaves a column out, and --categorical reads it as labels."
        raise InputError(str(error) + advice * str(error).startswith("Column ")) from None

    notes = [f"Left out {name!r}: {found.reasons[name]}." for name in columns.candidates if name in found.reasons]
    if model is None and (model := choosing.model_for(found, options)) == "multinomial":
        notes.append(
            f"With {len(found.classes):,} classes, the model is multinomial. If they are ordered, give --order."
        )
    notes = (table.notes if table else []) + notes
    terminal.say_notes(notes)  # before any error, which they may explain
    formula = choosing.formula_for(columns, found.reasons, table is not None)
    request = make_request(model or "binomial", formula, options)
    if table is None:
        return fit_files(request, files, notes)
    rows = as_table(table.frame)
    rows.origin = table.origin
    return fit_table(request, rows, notes)
