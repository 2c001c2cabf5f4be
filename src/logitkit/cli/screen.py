"""`logitkit screen`: one fit for each of many predictors, outcomes or segments."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import LEVEL, READING, Command, Option, given, section
from logitkit.cli.fit import MODEL, PENALTY, RUNNING, model_and_keywords
from logitkit.cli.saved import is_text_output, write_frames
from logitkit.errors import InputError

N_SHOWN = 20
NOT_FOR_SCREENS = ("model", "order", "solver", "random_state", "stream")

FORMS = section(
    "What to fit (give one)",
    Option("--predictors", "NAMES", "Add each in turn. Names or patterns, such as 'rs*,bmi'. Repeat.", multiple=True),
    Option("--outcomes", "NAMES", "Fit each in turn to the formula's right side. Named likewise.", multiple=True),
    Option("--by", "COLUMN", "Fit one model for each of this column's values."),
)
OUTPUT = section(
    "Output",
    Option("--output -o", "FILE", "Write the whole table: .csv, .tsv or .parquet, or - for CSV on standard output."),
    Option(
        "--top", "N", f"How many of the smallest p-values to print ({N_SHOWN}).", click.IntRange(1), default=N_SHOWN
    ),
    Option("--json as_json", None, "Print the whole table as one JSON object."),
    Option("--save", "FILE", "Save the table, and any segments' models, for logitkit.load."),
    Option("--report", "FILE", "Write an HTML page with the strongest results and the volcano and Q-Q plots."),
    LEVEL,
)
FITTING = [option for option in (*MODEL, *PENALTY, *RUNNING) if option.name not in NOT_FOR_SCREENS]


@click.command(cls=Command, params=[*FORMS, *OUTPUT, *FITTING, *READING])
@click.argument("file")
@click.argument("formula")
def screen(
    file: str,
    formula: str,
    predictors: Sequence[str],
    outcomes: Sequence[str],
    by: str | None,
    output: str | None,
    top: int,
    as_json: bool,
    save: str | None,
    report: str | None,
    level: float,
    **others: Any,
) -> None:
    """Fit one model for each of many predictors, outcomes or segments.

    FILE is a table as for `fit`. A pattern leaves out the columns that the formula and the options name.

    \b
      logitkit screen genes.parquet "case ~ age + sex" --predictors "rs*" -o results.csv
      logitkit screen patients.csv "~ exposed + age" --outcomes "icd_*"
      logitkit screen customers.csv "churned ~ tenure + price" --by store
    """
    if bool(predictors) + bool(outcomes) + (by is not None) != 1:
        raise click.UsageError("Give one of --predictors, --outcomes and --by.")
    if as_json and output == "-":
        raise click.UsageError("--json and -o - both write to standard output. Give one.")
    from logitkit.files import expand, open_tables
    from logitkit.inference.significance import critical_value
    from logitkit.many.fitting import logit_many
    from logitkit.many.reading import OpenFiles

    critical_value(level)
    if output is not None:
        is_text_output(output)  # refuses an unknown suffix before any fit is made
    terminal.check_outputs([None if output == "-" else output, save, report], expand(file))
    files, options = open_tables(file, **given(READING, others)), model_and_keywords(others)[1]
    form: dict[str, Any] = {"by": by}
    if by is None:
        used = _named_columns(formula, options, files[0].header, has_outcome=not outcomes)
        form = {"predictors" if predictors else "outcomes": _matching(predictors or outcomes, files[0].header, used)}
    fits = logit_many(formula, OpenFiles(files), **form, **options)

    terminal.say_notes(fits.notes)
    table = fits.coefficients(level)
    if save is not None:
        fits.save(save)
        terminal.say("note", f"Saved the fits to {save}.")
    if report is not None:
        fits.report(report, level)
        terminal.say("note", f"Wrote the report to {report}.")
    if output is not None:
        _write(table, output)
    if as_json:
        terminal.print_json({"formula": formula, "level": level, **table.to_dict(as_series=False), "notes": fits.notes})
    elif output != "-":
        from logitkit.render import text_table
        from logitkit.report.screens import strongest

        print(text_table(strongest(table, top)))
        if output is None and table.height > top:
            terminal.say("note", f"These are the strongest of {table.height:,} rows. -o FILE writes them all.")


def _named_columns(formula: str, options: dict[str, Any], header: list[str], has_outcome: bool) -> set[str]:
    from logitkit.design.parsing import columns_named
    from logitkit.design.plans import roles_named, subset_columns
    from logitkit.many.outcomes import with_stand_in

    written = columns_named(formula if has_outcome else with_stand_in(formula))
    return {*written, *roles_named(options).values(), *subset_columns(options, header)}


def _matching(entries: Sequence[str], header: list[str], used: set[str]) -> list[str]:
    """An entry is a column's name, or else names and patterns between commas."""
    from logitkit.files.cells import name_key

    known, used, names = set(header), set(map(name_key, used)), []
    for entry in entries:
        for item in [entry] if entry in known else map(str.strip, entry.split(",")):
            if item in known or not set(item) & set("*?["):
                names.append(item)
            elif found := [name for name in header if fnmatchcase(name, item) and name_key(name) not in used]:
                names += found
            else:
                raise InputError(f"No column outside the formula matches {item!r}. Check the pattern's case.")
    return list(dict.fromkeys(names))


def _write(table: Any, output: str) -> None:
    import polars as pl

    from logitkit.model.file_scoring import inert

    table = table.fill_nan(None)
    if is_text_output(output):
        table = table.with_columns(inert(column) for column in table if column.dtype == pl.String)
    write_frames(iter([table]), output)
    if output != "-":
        terminal.say("note", f"Wrote {table.height:,} rows to {output}.")
