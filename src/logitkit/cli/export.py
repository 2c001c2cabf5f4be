"""`logitkit export`: a saved model as SQL."""

import sys
from enum import StrEnum
from typing import Annotated

import typer


class Target(StrEnum):
    sql = "sql"


def export(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model saved by `logitkit fit --save`, or in Python.")
    ],
    to: Annotated[Target, typer.Option(help="The language to write.")] = Target.sql,
    dialect: Annotated[str, typer.Option(metavar="NAME", help="sqlite, duckdb or postgres.")] = "sqlite",
    label: Annotated[str | None, typer.Option(metavar="CLASS", help="Give only this class's probability.")] = None,
) -> None:
    """Print a saved model as a SQL expression for the probability.

    A multinomial or ordinal model gives a named expression for each class. Either goes between SELECT and FROM.
    """
    from logitkit.export import load_model

    # As bytes, since a level that the locale cannot spell must not be replaced by an escape.
    sys.stdout.buffer.write(f"{load_model(model).to_sql(dialect, label)}\n".encode(errors="backslashreplace"))
