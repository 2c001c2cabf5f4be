"""`logitkit evaluate`."""

from typing import Annotated

import typer

from logitkit.cli import terminal
from logitkit.cli.commands import Reading, options_for

_option = options_for("Options")


def evaluate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model saved by `fit --save`.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Rows with known outcomes, or - for standard input.")],
    *,
    threshold: Annotated[float | None, _option("X", "Predict the event at this probability or more (0.5).")] = None,
    outcome: Annotated[str | None, _option("COLUMN", "The true outcomes, if not named as in the fit.")] = None,
    weights: Annotated[str | None, _option("COLUMN", "The rows' weights, if not named as in the fit.")] = None,
    level: Annotated[float, _option("X", "Of the AUC's interval.")] = 0.95,
    as_json: Annotated[bool, _option(None, "Print one JSON object instead of tables.", "--json")] = False,
    reading: Reading,
) -> None:
    """Judge a saved model on rows whose outcomes are known.

    Prints the log-loss, Brier score, AUC with DeLong's interval, Gini, KS, calibration and the confusion matrix.
    """
    from logitkit.export import load, load_model

    fitted = load_model(model)
    fitted = fitted if fitted.formula is None else load(model)  # whose likelihood tells its own rows from others
    evaluation = fitted.evaluate(file, threshold, level=level, weights=weights, outcome=outcome, **reading)
    terminal.say_notes(evaluation.notes)
    if as_json:
        terminal.print_json(evaluation.to_dict())
    else:
        print(evaluation.tables())
