"""`logitkit predict`: a saved model and a file in, the same rows with their scores out."""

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
OPTIONS = [
    Option("--output -o", "FILE", "A .csv, .tsv or .parquet file. By default, CSV on standard output.", default="-"),
    Option("--threshold", "P", "Predict the event at this probability or more (0.5).", float),
]


@click.command(cls=Command, params=[*OPTIONS, *READING])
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
