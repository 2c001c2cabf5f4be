"""`logitkit evaluate`."""

from typing import Any

import click

from logitkit.cli import terminal
from logitkit.cli.commands import READING, Command, Option

OPTIONS = [
    Option("--threshold", "P", "Predict the event at this probability or more (0.5).", float),
    Option("--outcome", "COLUMN", "The true outcomes, if not named as in the fit."),
    Option("--weights", "COLUMN", "The rows' weights, if not named as in the fit."),
    Option("--level", "X", "Of the AUC's interval (0.95).", default=0.95),
    Option("--json as_json", None, "Print one JSON object instead of tables."),
]


@click.command(cls=Command, params=[*OPTIONS, *READING])
@click.argument("model")
@click.argument("file")
def evaluate(model: str, file: str, as_json: bool, **options: Any) -> None:
    """Judge a saved model on rows with known outcomes.

    MODEL was saved by `fit --save`, or in Python. FILE is a table as for `fit`, or - for standard input.

    Prints the log-loss, Brier score, AUC with DeLong's interval, Gini, KS, calibration and the confusion matrix.
    """
    from logitkit.loading import load, load_model

    fitted = load_model(model)
    fitted = fitted if fitted.formula is None else load(model)  # whose likelihood tells its own rows from others
    evaluation = fitted.evaluate(file, **options)
    terminal.say_notes(evaluation.notes)
    if as_json:
        terminal.print_json(evaluation.to_dict())
    else:
        print(evaluation.tables())
