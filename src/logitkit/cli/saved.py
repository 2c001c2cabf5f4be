"""The commands that take saved models: `evaluate`, `predict`, `export`, `scorecard`, `stability` and `pool`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import AS_JSON, LEVEL, READING, REPORT, TABLE, Command, Option, given
from logitkit.errors import InputError

SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
PARQUET = (".parquet", ".pq")

THRESHOLD = Option("--threshold", "P", "Predict the event at this probability or more (0.5).", float)
EVALUATE = [
    THRESHOLD,
    Option("--outcome", "COLUMN", "The true outcomes, if not named as in the fit."),
    Option("--weights", "COLUMN", "The rows' weights, if not named as in the fit."),
    Option("--against", "MODEL", "Also test the AUC against that of this saved model, on the same rows."),
    LEVEL,
    AS_JSON,
]
SCALE = [
    Option("--points", "X", "The score at the odds of --odds (600).", float),
    Option("--odds", "X", "Against the event, X to 1 (50).", float),
    Option("--pdo", "X", "The points that double the odds (20).", float),
]
PREDICT = [
    Option("--output -o", "FILE", "A .csv, .tsv or .parquet file. By default, CSV on standard output.", default="-"),
    THRESHOLD,
    Option("--reasons", "N", "Add the N variables that move each row's log-odds most.", click.IntRange(0), default=0),
    Option("--score", None, "Add the scorecard's score. Each of the next three implies it."),
    *SCALE,
]
EXPORT = [
    Option("--to", "sql", "The language to write.", click.Choice(["sql"]), expose_value=False),
    Option("--dialect", "NAME", "sqlite (the default), duckdb or postgres.", default="sqlite"),
    Option("--label", "CLASS", "Give only this class's probability."),
]
SCORECARD = [
    *SCALE,
    Option("--sql", "DIALECT", "Print the score as SQL instead, for sqlite, duckdb or postgres."),
    Option("--by-variable", None, "With --sql, give each variable's points too."),
    AS_JSON,
]
STABILITY = [Option("--by-bin", None, "Show each bin's share of the rows, in training and now."), AS_JSON]
POOL = [AS_JSON, Option("--save", "FILE", "Save the pooled model."), REPORT, TABLE, LEVEL]


@click.command(cls=Command, params=[*EVALUATE, *READING])
@click.argument("model")
@click.argument("file")
def evaluate(
    model: str, file: str, against: str | None, threshold: float | None, as_json: bool, **options: Any
) -> None:
    """Judge a saved model on rows with known outcomes.

    MODEL was saved by `fit --save`, or in Python. FILE is a table as for `fit`, or - for standard input.

    Prints the log-loss, Brier score, AUC with DeLong's interval, Gini, KS, calibration and the confusion matrix.
    """
    from logitkit.evaluation import compare_auc, evaluate
    from logitkit.loading import load, load_model

    def opened(path: str) -> Any:
        """A formula's file also holds the fit's likelihood, which tells its own rows from others."""
        fitted = load_model(path)
        return fitted if fitted.formula is None else load(path).estimates

    fitted = opened(model)
    comparison = None if against is None else compare_auc(fitted, opened(against), file, **options)
    evaluation = evaluate(fitted, file, threshold, **options)
    terminal.say_notes([*evaluation.notes, *(comparison.notes if comparison else ())])
    if as_json:
        terminal.print_json(evaluation.to_dict() | ({"comparison": comparison.to_dict()} if comparison else {}))
    else:
        print(*(part.tables() for part in (evaluation, comparison) if part), sep="\n\n")


@click.command(cls=Command, params=[*PREDICT, *READING])
@click.argument("model")
@click.argument("file")
def predict(
    model: str, file: str, output: str, threshold: float | None, reasons: int, score: bool, **options: Any
) -> None:
    """Score a file of any size with a saved model.

    MODEL was saved by `fit --save` or `screen --by --save`, or in Python. FILE is a table as for `fit`, or - for
    standard input.

    The output has every row and column of the input, and then probability_<event>, class and reason. A row that cannot
    be scored, as when an input is missing or a level is unseen, has only the reason. `fit --missing` and `--unseen`
    make a model that scores such rows too.
    """
    from logitkit.files import open_table
    from logitkit.loading import load_model
    from logitkit.model import file_scoring as tables
    from logitkit.model.explaining import require_averages
    from logitkit.model.fallbacks import FallbackCounts
    from logitkit.model.file_rows import column_types, table_of
    from logitkit.progress import progress

    is_text = is_text_output(output)
    terminal.check_outputs([None if output == "-" else output], [model, file])
    scale = given(SCALE, options)
    card = _formula_fit(model).scorecard(**scale) if score or scale else None
    fitted = load_model(model, may_have_segments=not reasons)
    if threshold is not None and (fitted.has_several_classes or not 0 <= threshold <= 1):
        raise InputError("--threshold is a probability from 0 to 1, and applies only to a model of two classes.")
    if reasons:
        require_averages(fitted)
    opened, types = open_table(file, **given(READING, options)), column_types(fitted)
    opened.find_header(types)
    shares, batches = tables.shares_of_strata(fitted, opened), opened.batches(types)
    fallbacks = FallbackCounts(fitted.design)
    reading_notes: list[str] = []
    notes: list[str] = []
    n_rows, n_unscored, n_averaged = 0, 0, Counter[str]()

    def scored() -> Iterator[Any]:
        nonlocal n_rows, n_unscored, n_averaged
        for batch in batches:
            table, own = table_of(batch.frame, batch.rows), None if shares is None else shares[n_rows:]
            scores, count = tables.score(fitted, batch, table, 0.5 if threshold is None else threshold, own, reasons)
            fallbacks.add(table)
            if card is not None:
                scores = tables.with_score(scores, table, card.sum_of_points)
            frame, faults = tables.beside(batch.cells, scores, is_text), scores["reason"]
            reading_notes[:] = batch.notes
            if frame.columns[-scores.width :] != scores.columns:
                notes.append(f"The added columns are named {', '.join(frame.columns[-scores.width :])}.")
            if faults.count() and not n_unscored:
                row = faults.is_not_null().arg_true()[0]
                notes.append(f"The first row not scored is {batch.locate(row)}: {faults[row]}.")
            n_rows, n_unscored, n_averaged = n_rows + frame.height, n_unscored + faults.count(), n_averaged + count
            advance()
            yield frame

    with progress("Scoring") as advance:
        write_frames(scored(), output)
    for what, count in n_averaged.items():
        terminal.say("warning", f"Gave {what} in {count:,} of {n_rows:,} rows.")
    fallbacks.warn()
    event = "" if fitted.event is None else f" The probability is that of {fitted.event!r}."
    terminal.say_notes([*reading_notes, *notes, f"Scored {n_rows - n_unscored:,} of {n_rows:,} rows.{event}"])


def is_text_output(output: str) -> bool:
    """Whether a table of that name is CSV or the like, and not Parquet. Any other kind is refused."""
    if (suffix := Path(output).suffix.lower()) not in (*SEPARATORS, *PARQUET):
        raise InputError(f"Cannot write a {suffix} file. End the name with .csv, .tsv or .parquet.")
    return suffix in SEPARATORS


def write_frames(frames: Iterator[Any], output: str) -> None:
    """As one table, in the format that its name gives. "-" is standard output."""
    from logitkit.model.file_scoring import write_csv, write_parquet
    from logitkit.writing import replacing

    with nullcontext(sys.stdout.buffer) if output == "-" else replacing(output) as file:
        if is_text_output(output):
            write_csv(frames, file, SEPARATORS[Path(output).suffix.lower()])
        else:
            write_parquet(frames, file)


@click.command(cls=Command, params=[*EXPORT])
@click.argument("model")
def export(model: str, dialect: str, label: str | None) -> None:
    """Print a saved model's probability as SQL.

    MODEL was saved by `fit --save`, or in Python. A binary model gives one expression, and a multinomial or ordinal
    one a named expression for each class. Either goes between SELECT and FROM.
    """
    from logitkit.loading import load_model

    _print_sql(load_model(model).to_sql(dialect, label))


def _print_sql(sql: str) -> None:
    """As bytes, since a level that the locale cannot spell must not be replaced by an escape."""
    sys.stdout.buffer.write(f"{sql}\n".encode(errors="backslashreplace"))


@click.command(cls=Command, params=[*SCORECARD])
@click.argument("model")
def scorecard(model: str, sql: str | None, by_variable: bool, as_json: bool, **scale: float | None) -> None:
    """Print a saved model's bins and their points.

    MODEL was fitted with a formula of bin(), cut() and categories, such as "bad ~ bin(income) + bin(purpose)".
    """
    if (by_variable and sql is None) or (as_json and sql is not None):
        raise click.UsageError("--by-variable goes with --sql, and --json does not.")
    card = _formula_fit(model).scorecard(**given(SCALE, scale))
    terminal.say_notes(card.notes)
    if sql is not None:
        _print_sql(card.to_sql(sql, bool(by_variable)))
    elif as_json:
        terminal.print_json(card.to_dict())
    else:
        print(card.tables())


@click.command(cls=Command, params=[*STABILITY, *READING])
@click.argument("model")
@click.argument("file")
def stability(model: str, file: str, by_bin: bool, as_json: bool, **reading: Any) -> None:
    """Measure how far a file's rows are from the training rows.

    MODEL was fitted with bin() or cut(). FILE is a table as for `fit`, and needs no outcome. Prints the population
    stability index of the score and of each variable.
    """
    from logitkit.evaluation import stability
    from logitkit.render import grid_of, text_table

    table = stability(_formula_fit(model).estimates, file, by_bin, **reading)
    if as_json:
        terminal.print_json(table)
    else:
        print(text_table(grid_of(table, 3)))


@click.command(cls=Command, params=[*POOL])
@click.argument("models", nargs=-1, required=True)
def pool(
    models: Sequence[str], as_json: bool, save: str | None, report: str | None, table: str | None, level: float
) -> None:
    """Pool fits to imputed data, by Rubin's rules.

    MODELS were saved by `fit --save`, each from the same formula and one imputation.
    """
    from logitkit import result
    from logitkit.cli import showing
    from logitkit.report import tables

    terminal.check_outputs([save, report, table], models)
    fits = {path: _formula_fit(path, "to each imputation") for path in models}
    pooled = result.pool([fits[path] for path in models])  # which refuses a file that is named twice
    parts = showing.parts(pooled, [], level, as_json)
    if table is not None:
        tables.table(pooled, level=level).save(table)
    if save is not None:
        pooled.save(save)
    if report is not None:
        pooled.report(report, level=level)
    showing.show(pooled, parts, level, as_json)


def _formula_fit(path: str, advice: str = "such as 'y ~ bin(x)'") -> Any:
    from logitkit.loading import load
    from logitkit.result import Result

    if not isinstance(fit := load(path), Result):
        raise InputError(f"{path} holds a classifier or many fits. Save one fit of a formula {advice}.")
    return fit
