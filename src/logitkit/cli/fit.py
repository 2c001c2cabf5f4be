"""`logitkit fit`: its options, and their translation into the formula functions' keywords."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import (
    AS_JSON,
    LEVEL,
    NOT_CONVERGED,
    READING,
    REPORT,
    TABLE,
    Command,
    Option,
    between_commas,
    given,
    or_auto,
    section,
)
from logitkit.cli.effects import EFFECTS, check_effects, effect_tables
from logitkit.errors import InputError

MODELS = ("binomial", "multinomial", "ordinal", "conditional")
SHOWN = (
    "odds-ratios, profile, drop1, margins, proportional-odds, variance-components, random-effects, fixed-effects, vif, "
    "influence, scorecard, performance"
)
BY_TERM = ("penalty_factors", "lower_bounds", "upper_bounds")

COLUMNS = section(
    "Instead of a formula",
    Option("--outcome", "COLUMN", "Predict this from every other usable column."),
    Option("--drop", "COLUMN", "Leave this column out. Repeat for each.", multiple=True),
    Option("--categorical", "COLUMN", "Treat this column's numbers as labels. Repeat for each.", multiple=True),
)
OUTPUT = section(
    "Output",
    AS_JSON,
    Option("--save", "FILE", "Save the model, for predict, evaluate and export."),
    REPORT,
    TABLE,
    Option("--crude", None, "Add each variable's crude ratio to that table."),
    Option("--label", "NAME=TEXT", "What that table calls a variable or a level. Repeat for each.", multiple=True),
    Option("--show", "TABLE", f"Also print one of: {SHOWN}. Repeat for each.", multiple=True),
    Option("--test", "FILE", "Evaluate the model on this file."),
    Option("--validate", "N", "Correct the performance for optimism, by N bootstraps.", int),
    Option("--folds", "K", "Correct it by K-fold cross-validation instead.", int),
    LEVEL,
)
MODEL = section(
    "Model",
    Option("--model", "NAME", "binomial (the default), multinomial, ordinal or conditional (with --strata alone)."),
    Option("--link", "NAME", "logit (the default), probit, cloglog, cauchit or log."),
    Option("--event", "LABEL", "The outcome whose probability is modelled. By default, the later one."),
    Option("--reference", "COLUMN=LEVEL", "A category's reference level. Repeat for each.", multiple=True),
    Option("--order", "A,B,C", "An ordinal outcome's labels, lowest first."),
    Option("--strata", "COLUMN", "The matched sets of a conditional model, or a survey's strata: see --model."),
    Option("--trials", "COLUMN", "Numbers of trials, of which the outcome counts the successes."),
    Option("--weights", "COLUMN", "Frequencies if they are whole numbers, and otherwise sampling weights."),
    Option("--weight-type", "NAME", "frequency or sampling, whatever the weights' values."),
    Option("--offset", "COLUMN", "Added to the linear predictor."),
    Option("--cov", "NAME", "Robust standard errors: HC0, HC1, HC3 or cluster."),
    Option("--cluster", "COLUMN", "The clusters, or a survey's PSUs. Repeat for two or three ways.", multiple=True),
    Option("--fpc", "COLUMN", "The number of PSUs in each stratum of a survey's population."),
    Option("--subset", "CONDITION", 'Fit a subpopulation, such as "age >= 20". The rest stays in the design.'),
    Option("--quadrature", "N", "Points for each random effect (1 is Laplace), or auto, the default.", or_auto(int)),
    Option("--missing", "NAME", "drop incomplete rows (the default), or keep them with an indicator."),
    Option("--unseen", "NAME", "For a level that the fit never saw: raise (the default), nan or average."),
    Option("--min-frequency", "X", "Pool the levels with fewer rows or, under 1, a smaller share.", float),
    Option("--firth", None, "Use Firth's penalised likelihood."),
    Option("--on-separation", "NAME", "Where no estimate exists: firth (the default), ridge or raise."),
)
PENALTY = section(
    "Penalty",
    Option(
        "--alpha", "X", "The penalty's strength, on the summed loss (1 / C), or auto. By default, none.", or_auto(float)
    ),
    Option("--l1-ratio", "X", "From 0 (ridge, the default) to 1 (lasso).", float),
    Option("--standardize", None, "Penalise the numeric columns at unit variance."),
    Option("--penalty-factor penalty_factors", "TERM=X", "Multiply a term's penalty. Repeat.", multiple=True),
    Option("--lower-bound lower_bounds", "[TERM=]X", "Bound one coefficient (repeat), or all.", multiple=True),
    Option("--upper-bound upper_bounds", "[TERM=]X", "Likewise, from above.", multiple=True),
)
RUNNING = section(
    "Running",
    Option("--solver", "NAME", "auto (the default), or the textbook gd, sgd or irls."),
    Option("--seed random_state", "N", "The seed of sgd and of --validate. By default, 0.", int),
    Option("--jobs n_jobs", "N", "Threads. By default, one for each core.", int),
    Option("--stream/--no-stream", None, "Read in batches, or whole. By default, it goes by size."),
    Option("--scheduler", "ADDRESS", "Fit on this Dask cluster, whose workers read the files."),
)
SOLVER_SETTINGS = {
    "--eta": "gd: the step size (0.01).",
    "--n-iters": "gd: the most steps (10000). sgd: the epochs (5).",
    "--eps": "gd: stop when the mean loss changes by less (1e-8).",
    "--t0": "sgd: the rate is t0 / (t1 + rows seen) (5).",
    "--t1": "sgd: see --t0 (50).",
    "--tol": "irls: stop at a smaller step (1e-4).",
    "--max-iter": "irls: the most steps (100).",
}
TEXTBOOK = section("The textbook solvers", *(Option(name, "X", text, float) for name, text in SOLVER_SETTINGS.items()))


@click.command(cls=Command, params=[*COLUMNS, *OUTPUT, *EFFECTS, *MODEL, *PENALTY, *RUNNING, *TEXTBOOK, *READING])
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
    table: str | None,
    crude: bool | None,
    label: Sequence[str],
    show: Sequence[str],
    test: str | None,
    validate: int | None,
    folds: int | None,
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
    validation = {name: count for name, count in [("bootstrap", validate), ("folds", folds)] if count is not None}
    if len(validation) > 1:
        raise click.UsageError("Give either --validate or --folds.")
    if formula is not None and (drop or categorical):
        raise click.UsageError("--drop and --categorical go with --outcome. A formula has `- name` and C(name).")
    if table is None and (crude or label):
        raise click.UsageError("--crude and --label go with --table FILE.")
    if not all("=" in text for text in label):
        raise click.UsageError('--label takes NAME=TEXT, such as "sbp=Systolic pressure".')
    from logitkit.cli.opening import is_whole, open_files
    from logitkit.files import expand

    paths, reading, (model, options) = expand(file), given(READING, others), model_and_keywords(others)
    model = model or _model_implied(options)
    terminal.check_outputs([save, report, table], [*paths, *([test] if test else [])])
    if table is not None:
        from logitkit.report import tables

        tables.writer_for(table)
    if test is not None and test != "-":
        Path(test).expanduser().stat()  # what can be refused is refused before the fit
    files = open_files(file, reading, options, formula, categorical)

    from logitkit.cli import fitting, showing
    from logitkit.inference.significance import critical_value

    critical_value(level)
    if validation:
        fitting.check_validation("--validate" if folds is None else "--folds", formula, files, options)
    names = showing.tables_named(show)
    check_effects(others, "margins" in names)
    is_only_fit = not (validation or crude) and {"profile", "drop1"}.isdisjoint(names)
    with terminal.waiting("Fitting") if is_whole(files, options) else nullcontext():  # streams count passes
        if formula is not None:
            result = fitting.with_formula(files, formula, model, options, is_only_fit)
        else:
            result = fitting.with_outcome(files, outcome or "", model, options, drop, categorical, is_only_fit)
    terminal.say_notes(result.notes)
    if save is not None:
        result.save(save)
        terminal.say("note", f"Saved the model to {save}.")

    effects = effect_tables(result, others, "margins" in names, level)
    parts = showing.parts(result, [name for name in names if name not in effects], level, as_json) | effects
    if test is not None:
        parts["performance"] = result.evaluate(test, level=level, **reading)
        if result.design.has_learnt_bins and test != "-":  # standard input cannot be read twice
            parts["stability"] = result.stability(test, **reading).to_dict(as_series=False)
    if validation:
        parts["validation"] = result.validate(random_state=options.get("random_state", 0), **validation)
    if report is not None:
        shown = {name: parts.get(name) for name in ("stability", "risks", "subgroups")}
        result.report(report, parts.get("performance"), parts.get("validation"), level, **shown)
        terminal.say("note", f"Wrote the report to {report}.")
    if table is not None:
        labels = dict(text.split("=", 1) for text in label)
        following = [tables.table(frame, labels=labels, level=level) for frame in effects.values()]
        tables.table(result, crude=bool(crude), labels=labels, level=level).save(table, *following)
        terminal.say("note", f"Wrote the table to {table}.")
    showing.show(result, parts, level, as_json)
    # Stopping early is how gradient descent and SGD work. They warn if they end far from the optimum.
    if not result.converged and others["solver"] not in ("gd", "sgd"):
        raise SystemExit(NOT_CONVERGED)


def model_and_keywords(values: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The model, if it is named, and the keywords for it."""
    options = given([*MODEL, *PENALTY, *RUNNING], values)
    model = options.pop("model", None)
    model = "binomial" if model in ("binary", "logit") else model
    if model not in (None, *MODELS):
        raise InputError(f"There is no model {model!r}. Choose one of {', '.join(MODELS)}.")
    if options.get("random_state", 0) < 0:
        raise InputError("--seed must be 0 or more.")
    if "order" in options:
        options["order"] = [label.strip() for label in between_commas(options["order"])]
    if "reference" in options:
        options["reference"] = dict(map(_column_and_level, options["reference"]))
    options |= {name: _by_term(name, options[name]) for name in BY_TERM if name in options}
    if settings := given(TEXTBOOK, values):
        options["solver"] = _solver_with(options.get("solver", "auto"), settings)
    return model, options


def _model_implied(options: dict[str, Any]) -> str | None:
    """--strata gives matched sets, unless the other options are a survey's."""
    if "order" in options:
        return "ordinal"
    if "strata" not in options or "fpc" in options or options.get("weight_type") == "sampling":
        return None
    if "weight_type" in options or options.keys().isdisjoint({"weights", "cluster"}):
        return "conditional"
    if options.keys() >= {"weights", "cluster"}:
        return None
    raise InputError(
        f"With --{'weights' if 'weights' in options else 'cluster'}, --strata may be a survey's or matched sets. Give "
        "--model binomial (or multinomial or ordinal) for a survey, and --model conditional for matched sets."
    )


def _column_and_level(text: str) -> tuple[str, str]:
    name, is_split, level = text.partition("=")
    if not is_split:
        raise InputError(f"--reference takes COLUMN=LEVEL, such as rank=4, not {text!r}.")
    return name.strip(), level.strip()


def _by_term(option: str, entries: list[str]) -> float | dict[str, float]:
    flag = f"--{option.removesuffix('s').replace('_', '-')}"
    try:
        numbers = {term.strip(): float(number) for term, _, number in (text.rpartition("=") for text in entries)}
    except ValueError:
        raise InputError(f"{flag} takes TERM=NUMBER, such as age=0, or one number for all terms.") from None
    if "" in numbers and len(entries) > 1:
        raise InputError(f"{flag} takes either one number for all terms, or TERM=NUMBER for each.")
    return numbers.get("", numbers)


def _solver_with(name: str, settings: dict[str, float]) -> Any:
    from logitkit.engine import solver_named

    solver: Any = solver_named(name)
    known = [field.name for field in fields(solver)] if solver else []
    for setting in settings:
        if setting not in known:
            raise InputError(f"--{setting.replace('_', '-')} is not a setting of --solver {name}. See fit --help.")
    return replace(solver, **settings)
