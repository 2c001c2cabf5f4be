"""The commands that take a saved model: `evaluate`, `predict` and `export`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import READING, Command, Option
from logitkit.errors import InputError

SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}
PARQUET = (".parquet", ".pq")

THRESHOLD = Option("--threshold", "P", "Predict the event at this probability or more (0.5).", float)
EVALUATE = [
    THRESHOLD,
    Option("--outcome", "COLUMN", "The true outcomes, if not named as in the fit."),
    Option("--weights", "COLUMN", "The rows' weights, if not named as in the fit."),
    Option("--level", "X", "Of the AUC's interval (0.95).", default=0.95),
    Option("--json as_json", None, "Print one JSON object instead of tables."),
]
PREDICT = [
    Option("--output -o", "FILE", "A .csv, .tsv or .parquet file. By default, CSV on standard output.", default="-"),
    THRESHOLD,
]
EXPORT = [
    Option("--to", "sql", "The language to write.", click.Choice(["sql"]), expose_value=False),
    Option("--dialect", "NAME", "sqlite (the default), duckdb or postgres.", default="sqlite"),
    Option("--label", "CLASS", "Give only this class's probability."),
]


@click.command(cls=Command, params=[*EVALUATE, *READING])
@click.argument("model")
@click.argument("file")
def evaluate(model: str, file: str, as_json: bool, **options: Any) -> None:
    """Judge a saved model on rows with known outcomes.

    MODEL was saved by `fit --save`, or in Python. FILE is a table as for `fit`, or - for standard input.

    Prints the log-loss, Brier score, AUC with DeLong's interval, Gini, KS, calibration and the confusion matrix.
    """
    from logitkit.evaluation import evaluate
    from logitkit.loading import load, load_model

    fitted = load_model(model)
    # A formula's file also holds the fit's likelihood, which tells its own rows from others.
    evaluation = evaluate(fitted if fitted.formula is None else load(model).estimates, file, **options)
    terminal.say_notes(evaluation.notes)
    if as_json:
        terminal.print_json(evaluation.to_dict())
    else:
        print(evaluation.tables())


@click.command(cls=Command, params=[*PREDICT, *READING])
@click.argument("model")
@click.argument("file")
def predict(model: str, file: str, output: str, threshold: float | None, **reading: Any) -> None:
    """Score a file of any size with a saved model.

    MODEL was saved by `fit --save`, or in Python. FILE is a table as for `fit`, or - for standard input.

    The output has every row and column of the input, and then probability, class and reason. A row that cannot be
    scored, as when an input is missing or a level is unseen, has only the reason.
    """
    from logitkit.files import open_table
    from logitkit.loading import load_model
    from logitkit.model import file_scoring as tables
    from logitkit.progress import progress
    from logitkit.writing import replacing

    suffix = Path(output).suffix.lower()
    if suffix not in (*SEPARATORS, *PARQUET):
        raise InputError(f"Cannot write a {suffix} file. End the name with .csv, .tsv or .parquet.")
    terminal.check_outputs([None if output == "-" else output], [model, file])
    fitted = load_model(model)
    if threshold is not None and (fitted.has_several_classes or not 0 <= threshold <= 1):
        raise InputError("--threshold is a probability from 0 to 1, and applies only to a model of two classes.")
    opened = open_table(file, **reading)
    opened.find_header(tables.column_types(fitted))
    shares, batches = tables.shares_of_strata(fitted, opened), opened.batches(tables.column_types(fitted))
    reading_notes: list[str] = []
    notes: list[str] = []
    n_rows = n_unscored = 0

    def scored() -> Iterator[Any]:
        nonlocal n_rows, n_unscored
        for batch in batches:
            own = None if shares is None else shares[n_rows:]
            scores = tables.score(fitted, batch, 0.5 if threshold is None else threshold, own)
            frame, reasons = tables.beside(batch.cells, scores, suffix not in PARQUET), scores["reason"]
            reading_notes[:] = batch.notes
            if frame.columns[-scores.width :] != scores.columns:
                notes.append(f"The added columns are named {', '.join(frame.columns[-scores.width :])}.")
            if reasons.count() and not n_unscored:
                row = reasons.is_not_null().arg_true()[0]
                notes.append(f"The first row not scored is {batch.locate(row)}: {reasons[row]}.")
            n_rows, n_unscored = n_rows + frame.height, n_unscored + reasons.count()
            advance()
            yield frame

    with progress("Scoring") as advance, nullcontext(sys.stdout.buffer) if output == "-" else replacing(output) as out:
        if suffix in PARQUET:
            tables.write_parquet(scored(), out)
        else:
            tables.write_csv(scored(), out, SEPARATORS[suffix])
    event = "" if fitted.event is None else f" The probability is that of {fitted.event!r}."
    terminal.say_notes([*reading_notes, *notes, f"Scored {n_rows - n_unscored:,} of {n_rows:,} rows.{event}"])


@click.command(cls=Command, params=[*EXPORT])
@click.argument("model")
def export(model: str, dialect: str, label: str | None) -> None:
    """Print a saved model's probability as SQL.

    MODEL was saved by `fit --save`, or in Python. A binary model gives one expression, and a multinomial or ordinal
    one a named expression for each class. Either goes between SELECT and FROM.
    """
    from logitkit.loading import load_model

    # As bytes, since a level that the locale cannot spell must not be replaced by an escape.
    sys.stdout.buffer.write(f"{load_model(model).to_sql(dialect, label)}\n".encode(errors="backslashreplace"))
