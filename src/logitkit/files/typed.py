"""Converting the columns that a fit needs, where an unreadable cell is an error."""

import polars as pl

from logitkit.errors import InputError
from logitkit.files.cells import NA
from logitkit.files.columns import (
    DATE_NAME,
    ColumnType,
    Context,
    Parser,
    as_text,
    choose_parser,
    convert,
)
from logitkit.files.dates import Dates, without_midnight
from logitkit.files.labels import Labels
from logitkit.files.numbers import Numbers, narrowed, plain_integers
from logitkit.files.source import add_note


def typed_column(
    cells: pl.Series, context: Context, wanted: ColumnType | None, categorical: bool, dates: bool
) -> pl.Series:
    """A whole column, in the narrowest type that holds it."""
    if wanted is None and context.self_typed and cells.dtype != pl.String:
        return strictly(cells, Numbers("."), context) if cells.dtype.is_numeric() else cells
    parser, values = settle(cells, context, wanted, categorical, dates)
    return without_midnight(values) if isinstance(parser, Dates) else narrowed(values)


def settle(
    cells: pl.Series, context: Context, wanted: ColumnType | None, categorical: bool, dates: bool = True
) -> tuple[Parser, pl.Series]:
    if wanted is None and cells.dtype == pl.String and not context.self_typed and not DATE_NAME.search(cells.name):
        # Integers of one width, such as ages, arrive as text. Without a leading zero they are not codes.
        whole = plain_integers(cells)
        if whole is not None and whole.count() == cells.count() and not cells.str.starts_with("0").any():
            cells = whole
    n_notes = len(context.notes)
    try:
        parser = choose_parser(cells, context, wanted, dates)
        return parser, strictly(cells, parser, context, is_inferred=wanted is None)
    except InputError:
        if not categorical:
            raise
    del context.notes[n_notes:]
    return (labels := Labels()), strictly(cells, labels, context)


def strictly(cells: pl.Series, parser: Parser, context: Context, is_inferred: bool = True) -> pl.Series:
    values, bad = convert(cells, parser)
    if len(bad):
        text = as_text(cells)
        more = f" Nor are {len(bad) - 1:,} more of its cells." if len(bad) > 2 else ""
        advice = f" or, if the column holds categories, write C({cells.name}) in the formula" if is_inferred else ""
        why = "like the rest" if is_inferred else "as the model needs"
        complaint = f"which is not {parser.what} {why}.{more} Correct or empty the cell{advice}."
        raise context.error(text, text[bad[0]], complaint)
    if isinstance(parser, Labels):
        merged = [f"{cell!r} as {label!r}" for cell, label in parser.changes.items() if label is not None]
        missing = [f"{cell!r} as missing" for cell, label in parser.changes.items() if label is None]
    elif cells.dtype == pl.String and values.null_count() > cells.null_count():
        spellings = cells.filter(values.is_null()).str.strip_chars().drop_nulls().unique().sort()
        merged, missing = [], [f"{cell!r} as missing" for cell in spellings if cell not in ("", NA)]
    else:
        return values
    if merged or missing:
        add_note(context.notes, f"In {cells.name!r}, read {', '.join((merged + missing)[:6])}.")
    return values
