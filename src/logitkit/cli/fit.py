"""`logitkit fit`."""

from contextlib import nullcontext
from typing import Annotated

import typer

from logitkit.cli import terminal
from logitkit.cli.commands import NOT_CONVERGED, Reading, options_for
from logitkit.cli.model_options import ModelOptions, SolverSettings, keywords

_columns, _output = map(options_for, ("Instead of a formula", "Output"))
Names = list[str] | None


def fit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, Excel or Parquet; a quoted glob; - for stdin.")],
    formula: Annotated[str | None, typer.Argument(metavar="FORMULA", help='Such as "y ~ age + C(rank)".')] = None,
    *,
    outcome: Annotated[str | None, _columns("COLUMN", "Predict this from every other usable column.")] = None,
    drop: Annotated[Names, _columns("COLUMN", "Leave this column out. Repeat for each.")] = None,
    categorical: Annotated[Names, _columns("COLUMN", "Treat this column's numbers as labels. Repeat for each.")] = None,
    as_json: Annotated[bool, _output(None, "Print one JSON object instead of tables.", "--json")] = False,
    save: Annotated[str | None, _output("FILE", "Save the model, for predict, evaluate and export.")] = None,
    report: Annotated[str | None, _output("FILE", "Write a self-contained HTML report.")] = None,
    show: Annotated[
        Names, _output("TABLE", "Also give odds-ratios, profile, drop1, margins, vif, influence or performance.")
    ] = None,
    test: Annotated[str | None, _output("FILE", "Evaluate the model on this file.")] = None,
    validate: Annotated[int | None, _output("N", "Correct the performance for optimism, by N bootstraps.")] = None,
    level: Annotated[float, _output("X", "Of the confidence intervals.")] = 0.95,
    model_options: ModelOptions,
    solver_settings: SolverSettings,
    reading: Reading,
) -> None:
    """Fit a model to a table.

    \b
      logitkit fit titanic.csv "survived ~ sex * pclass + age" --report report.html
      logitkit fit customers.xlsx --outcome churned --drop region --save model.json
      logitkit fit survey.csv "rating ~ ns(age, 3) + sex" --order low,medium,high

    The exit code is 1 if the input cannot be used, 2 for a mistyped command, and 3 if the fit did not converge.
    """
    if (formula is None) == (outcome is None):
        raise typer.BadParameter('give either a formula, such as "y ~ a + b", or --outcome COLUMN.')
    if formula is not None and (drop or categorical):
        raise typer.BadParameter("--drop and --categorical go with --outcome. A formula has `- name` and C(name).")
    from logitkit.cli import fitting, showing
    from logitkit.files import expand
    from logitkit.result.wald import critical_value

    critical_value(level)  # a wrong one is refused before the work
    names, paths = showing.tables_named(show or []), expand(file)
    terminal.check_outputs([save, report], [*paths, *([test] if test else [])])
    files = fitting.open_files(paths, reading, model_options)
    model, options = keywords(model_options, solver_settings)
    with terminal.waiting("Fitting") if fitting.is_whole(files, options) else nullcontext():  # streams count passes
        if formula is not None:
            result = fitting.with_formula(files, formula, model, options)
        else:
            result = fitting.with_outcome(files, outcome or "", model, options, drop or [], categorical or [])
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
    if not result.converged and model_options.get("solver") not in ("gd", "sgd"):
        raise typer.Exit(NOT_CONVERGED)
