"""Rows that are not data: blank rows, repeated headers, totals and footnotes."""

import math
import re

import polars as pl

from logitkit.files.cells import tidy
from logitkit.files.layout import FIGURE
from logitkit.files.numbers import Numbers
from logitkit.files.source import ROW, Source, add_note

TAIL_ROWS = 30
TOTAL = re.compile(
    r"\W*(?:(?:grand |sub-?|overall )?totals?|total \w+|totales?|sum|summe|somme|suma|gesamt\w*|insgesamt|totaal"
    r"|average|mean|合\s*[計计]|[総总總][計计]|小[計计]|합계|итого)(?: \(.*\))?\W*",
    re.IGNORECASE,
)
FOOTNOTE = re.compile(r"[#*(`©†]|(?:source|note|end of)s?\b|.*: |.*\d+ (?:rows|records)|(?:\S+ ){3}", re.IGNORECASE)


def data_rows(frame: pl.DataFrame, source: Source, *, last: bool, keep_blank: bool) -> pl.DataFrame:
    """`frame` holds every column of the file."""
    if last:
        frame = frame.head(_end_of_data(frame, source))
    columns = _columns(frame)
    if not keep_blank and all(column.dtype == pl.String or column.has_nulls() for column in columns):
        frame = frame.filter(~_blank(frame))
    if len(columns) > 1 and all(column.dtype == pl.String for column in columns):
        first = frame[columns[0].name].str.strip_chars("\ufeff ") == source.header[columns[0].name].strip()
        if first.any():
            same = [
                frame[column.name].str.strip_chars() == source.header[column.name].strip() for column in columns[1:]
            ]
            repeats = frame.select(pl.all_horizontal(first, *same).fill_null(False)).to_series()
            if repeats.any():
                add_note(source.notes, "Skipped rows that repeat the header.")
                frame = frame.filter(~repeats)
    return frame


def _columns(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if column.name != ROW]


def _blank(frame: pl.DataFrame) -> pl.Series:
    blank = frame[ROW].is_not_null()
    for column in sorted(_columns(frame), key=lambda column: column.dtype == pl.String):
        blank &= column.is_null() | (column.str.strip_chars() == "") if column.dtype == pl.String else column.is_null()
        if not blank.any():
            break
    return blank


def _end_of_data(frame: pl.DataFrame, source: Source) -> int:
    """Walk up from the bottom. A lone word may be a row with only its ID, unless something above it ends the table."""
    filled = (~_blank(frame)).arg_true().tail(TAIL_ROWS).to_list()
    table, rows = pl.DataFrame(_columns(frame)), frame[ROW]
    end = len(filled)
    kinds = {}
    for place in range(len(filled) - 1, 0, -1):
        index = filled[place]
        cells = _filled_cells(table, index)
        word = cells.get(table.columns[0], "0")
        if _is_total(table.head(index), cells):
            kinds[place], end = "a total", place
        elif len(cells) == 1 < table.width and not FIGURE.fullmatch(word):
            kinds[place] = f"a note, {word[:40]!r}"
            if rows[filled[place - 1]] < rows[index] - 1 or FOOTNOTE.match(word):
                end = place
        else:
            break
    for place in range(end, len(filled)):
        add_note(source.notes, f"Skipped row {rows[filled[place]]:,}, which is {kinds[place]}.")
    return filled[end - 1] + 1 if filled else 0


def _filled_cells(table: pl.DataFrame, index: int) -> dict[str, str]:
    row = table.row(index, named=True)
    return {name: text for name, cell in row.items() if cell is not None and (text := str(cell).strip())}


def _is_total(above: pl.DataFrame, cells: dict[str, str]) -> bool:
    """Its only word is a label like "Total" that is no level of its column, or it has no word and adds up."""
    words = {name: cell for name, cell in cells.items() if not FIGURE.fullmatch(cell)}
    for name, word in words.items():
        if TOTAL.fullmatch(tidy(word)):
            repeated = (above[name].str.strip_chars().str.to_lowercase() == word.lower()).any()
            return not repeated and (len(cells) < above.width or len(words) == 1 or name == next(iter(cells)))
    if len(words) > 1 or (len(cells) == above.width and not words) or above.height < 5:
        return False
    figures = [name for name in cells if name not in words]
    return len(figures) > 1 and all(_adds_up(above[name], cells[name]) for name in figures)


def _adds_up(column: pl.Series, total: str) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric() and _is_sum(column, float(total))
    return any(_is_sum(parse(column), parse(pl.Series([total]))[0]) for parse in (Numbers("."), Numbers(",")))


def _is_sum(values: pl.Series, total: float | None) -> bool:
    return total is not None and (values != 0).sum() > 1 and math.isclose(values.sum(), total, rel_tol=1e-3)
