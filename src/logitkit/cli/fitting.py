"""From files to a result."""

from collections.abc import Iterable
from typing import Any

from logitkit.cli import choosing, terminal
from logitkit.cli.loading import is_whole, load_numba_meanwhile
from logitkit.errors import InputError
from logitkit.files import TableFile, TableStream
from logitkit.formula.files import fit_files
from logitkit.formula.fitting import fit_table
from logitkit.formula.reading import columns_needed
from logitkit.formula.request import make_request
from logitkit.frames import as_table
from logitkit.result import Result


def with_formula(files: list[TableFile], formula: str, model: str | None, options: dict[str, Any]) -> Result:
    request = make_request(model or "binomial", formula, options)
    load_numba_meanwhile(files[0], len(columns_needed(request, files[0])[0]))
    return fit_files(request, files)


def with_outcome(
    files: list[TableFile],
    outcome: str,
    model: str | None,
    options: dict[str, Any],
    drop: Iterable[str],
    coded: Iterable[str],
) -> Result:
    columns = choosing.sort_columns(files[0], outcome, options, drop, coded)
    load_numba_meanwhile(files[0], len(columns.names))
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
