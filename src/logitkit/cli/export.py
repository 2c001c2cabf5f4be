"""`logitkit export`: a saved model as SQL."""

import sys

import click

from logitkit.cli.commands import Command, Option

OPTIONS = [
    Option("--to", "sql", "The language to write.", click.Choice(["sql"]), expose_value=False),
    Option("--dialect", "NAME", "sqlite (the default), duckdb or postgres.", default="sqlite"),
    Option("--label", "CLASS", "Give only this class's probability."),
]


@click.command(cls=Command, params=[*OPTIONS])
@click.argument("model")
def export(model: str, dialect: str, label: str | None) -> None:
    """Print a saved model's probability as SQL.

    MODEL was saved by `fit --save`, or in Python. A binary model gives one expression, and a multinomial or ordinal
    one a named expression for each class. Either goes between SELECT and FROM.
    """
    from logitkit.loading import load_model

    # As bytes, since a level that the locale cannot spell must not be replaced by an escape.
    sys.stdout.buffer.write(f"{load_model(model).to_sql(dialect, label)}\n".encode(errors="backslashreplace"))
