"""From files to a result."""

from collections.abc import Iterable
from typing import Any

from logitkit.cli import choosing, terminal
from logitkit.cli.opening import is_whole, load_kernels_meanwhile
from logitkit.dataset.from_files import columns_needed, from_files, from_rows_read
from logitkit.dataset.request import make_request
from logitkit.design.parsing import columns_named, group_effects_in
from logitkit.design.plans import GROUPINGS, options_naming
from logitkit.errors import InputError
from logitkit.files import TableFile, TableStream, read_whole
from logitkit.inference.fitting import estimate
from logitkit.privacy import Shareable
from logitkit.result import Result


def check_validation(flag: str, formula: str | None, files: list[TableFile], options: dict[str, Any]) -> None:
    """What validation would refuse only after a fit that may be long."""
    if effects := formula and group_effects_in(formula):
        raise InputError(f"{flag} is not available with {effects}. Judge the model on other rows, with --test FILE.")
    n_columns = len(set(columns_named(formula))) if formula else 1  # at the least
    if not is_whole(files, options, n_columns):
        raise InputError(f"{flag} needs every row in memory. Give --no-stream and no --scheduler, or use --test FILE.")


def with_formula(
    files: list[TableFile], formula: str, model: str | None, options: dict[str, Any], is_only_fit: bool
) -> Result:
    request = make_request(model or "binomial", formula, options, is_only_fit)
    load_kernels_meanwhile(files[0], len(columns_needed(request, files[0])[0]))
    return Result(estimate(from_files(request, files), request.settings))


def with_outcome(
    files: list[TableFile],
    outcome: str,
    model: str | None,
    options: dict[str, Any],
    drop: Iterable[str],
    coded: Iterable[str],
    is_only_fit: bool,
) -> Result:
    columns = choosing.sort_columns(files[0], outcome, options, drop, coded)
    load_kernels_meanwhile(files[0], len(columns.names))
    references = {files[0].match([name])[name]: level for name, level in options.get("reference", {}).items()}
    options = options | options_naming(columns.roles) | {"reference": references}
    groups = {name for role, name in columns.roles.items() if role in GROUPINGS}
    reading: dict[str, Any] = {
        "exact": {*columns.coded, *groups},
        "categorical": {*columns.postcodes, *([columns.outcome] if "order" in options else [])},
        "arithmetic": set(columns.roles.values()) - groups,
        "dates": False,
    }
    keeps_gaps = options.get("missing") == "indicator"
    try:
        if table := read_whole(files, columns.names, **reading) if is_whole(files, options) else None:
            found = choosing.overview([table.frame], columns, keeps_gaps)
        else:
            stream = TableStream(files, columns.names, **reading)
            found = stream.until_settled(
                lambda: choosing.overview((batch.frame for batch in stream), columns, keeps_gaps)
            )
    except InputError as error:
        if not str(error).startswith("Column "):
            raise
        advice = "With --outcome, --drop leaves a column out, and --categorical reads it as labels."
        raise InputError(f"{error} {advice}") from None

    left_out = [name for name in columns.candidates if name in found.reasons]
    notes: list[str] = [Shareable(f"Left out {name!r}: {found.reasons[name]}.") for name in left_out]
    if model is None and choosing.has_several_classes(found, options):
        model, advice = "multinomial", "the model is multinomial. If they are ordered, give --order."
        notes.append(Shareable(f"With {len(found.classes):,} classes, {advice}"))
    terminal.say_notes((table.notes if table else []) + notes)  # before any error, which they may explain
    request = make_request(
        model or "binomial", choosing.formula_for(columns, found, table is not None), options, is_only_fit
    )
    dataset = from_files(request, files, notes) if table is None else from_rows_read(request, files[0], table, notes)
    result = Result(estimate(dataset, request.settings))
    if "subset" not in options and (warning := choosing.warning_of_gaps(found, result.nobs)):
        terminal.say("warning", warning)
    return result
