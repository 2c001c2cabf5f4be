"""Rows that are not data: blank rows, repeated headers, totals and footnotes."""

import math
import re

import polars as pl

from logitkit.files.layout import FIGURE, tidy_name
from logitkit.files.numbers import Numbers
from logitkit.files.source import ROW, Source, add_note

TAIL_ROWS = 30
TOTAL = re.compile(
    r"\W*(?:(?:grand |sub-?|overall )?totals?|total \w+|totale[s]?|sum|summe|somme|suma|gesamt\w*|insgesamt|totaal|average"
    r"|mean|合\s*[計计]|[総总總][計计]|小[計计]|합계|итого)(?: \(.*\))?\W*",
    re.IGNORECASE,
)
FOOTNOTE = re.compile(r"[#*(`©†]|(?:source|note|end of)s?\b|.*: |.*\d+ (?:rows|records)|(?:\S+ ){3}", re.IGNORECASE)


def data_rows(frame: pl.DataFrame, source: Source, *, last: bool, keep_blank: bool) -> pl.DataFrame:
    """`frame` holds every column that the file has, if it is the `last`."""
    if last:
        frame = frame.head(_end_of_data(frame, source))
    columns = frame.drop(ROW).get_columns()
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


def _blank(frame: pl.DataFrame) -> pl.Series:
    blank = pl.repeat(True, frame.height, eager=True)
    for column in frame.drop(ROW):
        blank &= column.is_null() | (column.str.strip_chars() == "") if column.dtype == pl.String else column.is_null()
        if not blank.any():
            break
    return blank


def _end_of_data(frame: pl.DataFrame, source: Source) -> int:
    filled = (~_blank(frame)).arg_true().tail(TAIL_ROWS).to_list()
    table = frame.drop(ROW)
    while len(filled) > 1:
        index = filled[-1]
        cells = _filled_cells(table, index)
        label_name, label = next(iter(cells.items()))
        if len(cells) == 1 and table.width > 1 and not FIGURE.fullmatch(label) and isinstance(label, str):
            after_total = any(TOTAL.fullmatch(cell) for cell in _filled_cells(table, filled[-2]).values())
            apart = filled[-2] < index - 1 or frame[ROW][filled[-2]] < frame[ROW][index] - 1
            if not (label_name == table.columns[0] and (apart or after_total or FOOTNOTE.match(label))):
                break
            kind = f"a note, {label[:40]!r}"
        elif _is_total(table.head(index), cells):
            kind = "a total"
        else:
            break
        add_note(source.notes, f"Skipped row {frame[ROW][index]:,}, which is {kind}.")
        filled.pop()
    return filled[-1] + 1 if filled else 0


def _filled_cells(table: pl.DataFrame, index: int) -> dict[str, str]:
    row = table.row(index, named=True)
    return {name: text for name, cell in row.items() if cell is not None and (text := str(cell).strip())}


def _is_total(above: pl.DataFrame, cells: dict[str, str]) -> bool:
    """Its only word is a label like "Total" that is no level of its column, or it has no word and adds up."""
    words = {name: cell for name, cell in cells.items() if not FIGURE.fullmatch(cell)}
    for name, word in words.items():
        if TOTAL.fullmatch(tidy_name(word)):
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
