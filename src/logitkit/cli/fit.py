"""`logitkit fit`."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import NOT_CONVERGED, READING, Command, Option, given, section
from logitkit.cli.model_options import MODEL, PENALTY, RUNNING, TEXTBOOK, keywords

COLUMNS = section(
    "Instead of a formula",
    Option("--outcome", "COLUMN", "Predict this from every other usable column."),
    Option("--drop", "COLUMN", "Leave this column out. Repeat for each.", multiple=True),
    Option("--categorical", "COLUMN", "Treat this column's numbers as labels. Repeat for each.", multiple=True),
)
OUTPUT = section(
    "Output",
    Option("--json as_json", None, "Print one JSON object instead of tables."),
    Option("--save", "FILE", "Save the model, for predict, evaluate and export."),
    Option("--report", "FILE", "Write a self-contained HTML report."),
    Option("--show", "TABLE", "odds-ratios, profile, drop1, margins, vif, influence or performance.", multiple=True),
    Option("--test", "FILE", "Evaluate the model on this file."),
    Option("--validate", "N", "Correct the performance for optimism, by N bootstraps.", int),
    Option("--level", "X", "Of the confidence intervals (0.95).", default=0.95),
)


@click.command(cls=Command, params=[*COLUMNS, *OUTPUT, *MODEL, *PENALTY, *RUNNING, *TEXTBOOK, *READING])
@click.argument("file")
@click.argument("formula", required=False)
def fit(
    file: str,
    formula: str | None,
    outcome: str | None,
    drop: Sequence[str],
    categorical: Sequence[str],
    as_json: bool,
    save: str | None,
    report: str | None,
    show: Sequence[str],
    test: str | None,
    validate: int | None,
    level: float,
    **others: Any,
) -> None:
    """Fit a model to a table.

    FILE is CSV, Excel, Parquet, Stata, SPSS or SAS, a folder or a quoted glob, or - for standard input.

    \b
      logitkit fit titanic.csv "survived ~ sex * pclass + age" --report report.html
      logitkit fit customers.xlsx --outcome churned --drop region --save model.json
      logitkit fit survey.csv "rating ~ ns(age, 3) + sex" --order low,medium,high

    The exit code is 1 if the input cannot be used, 2 for a mistyped command, and 3 if the fit did not converge.
    """
    if "~" in file[1:] and formula is not None and "~" not in formula[1:]:
        raise click.UsageError("The file comes first, and then the formula.")
    if (formula is None) == (outcome is None):
        raise click.UsageError('Give either a formula, such as "y ~ a + b", or --outcome COLUMN.')
    if formula is not None and (drop or categorical):
        raise click.UsageError("--drop and --categorical go with --outcome. A formula has `- name` and C(name).")
    from logitkit.cli.loading import is_whole, open_files
    from logitkit.files import expand

    paths, reading, (model, options) = expand(file), given(READING, others), keywords(others)
    terminal.check_outputs([save, report], [*paths, *([test] if test else [])])
    if test is not None and test != "-":
        Path(test).expanduser().stat()  # what can be refused is refused before the fit
    files = open_files(file, reading, options, formula, categorical)

    from logitkit.cli import fitting, showing
    from logitkit.inference.wald import critical_value
    from logitkit.matrices import is_only_fit

    critical_value(level)
    names = showing.tables_named(show)
    refits = validate is not None or not {"profile", "drop1"}.isdisjoint(names)
    click.get_current_context().call_on_close(partial(is_only_fit.reset, is_only_fit.set(not refits)))
    with terminal.waiting("Fitting") if is_whole(files, options) else nullcontext():  # streams count passes
        if formula is not None:
            result = fitting.with_formula(files, formula, model, options)
        else:
            result = fitting.with_outcome(files, outcome or "", model, options, drop, categorical)
    terminal.say_notes(result.notes)
    if save is not None:
        result.save(save)
        terminal.say("note", f"Saved the model to {save}.")

    parts = showing.parts(result, names, level, as_json)
    if test is not None:
        parts["performance"] = result.evaluate(test, level=level, **reading)
    if validate is not None:
        parts["validation"] = result.validate(validate, options.get("random_state", 0))
    if report is not None:
        result.report(report, parts.get("performance"), parts.get("validation"), level)
        terminal.say("note", f"Wrote the report to {report}.")
    showing.show(result, parts, level, as_json)
    # Stopping early is how gradient descent and SGD work. They warn if they end far from the optimum.
    if not result.converged and others["solver"] not in ("gd", "sgd"):
        raise SystemExit(NOT_CONVERGED)
