"""Rows that are not data: blank rows, repeated headers, totals and footnotes."""

import math
import re
from collections.abc import Callable
from typing import Any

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
        end = _end_of_data(frame, source)
        frame, footer = frame.head(end), frame.slice(end)
        for column in _columns(footer) if footer.height else []:
            if column.dtype == pl.String and any(TOTAL.fullmatch(tidy(cell)) for cell in column.drop_nulls().head(9)):
                frame = _without_subtotals(frame, column.name, source)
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


def _without_subtotals(frame: pl.DataFrame, label: str, source: Source) -> pl.DataFrame:
    """Above a grand total, rows such as "East Total" that leave a cell empty."""
    gaps = frame.select(pl.any_horizontal(pl.all().cast(pl.String).fill_null("") == "")).to_series()
    subtotals = frame[label].str.contains(r"(?i)^\s*sub-?total|\stotal\s*$|小[計计]\s*$").fill_null(False) & gaps
    if subtotals.any():
        add_note(source.notes, f"Skipped the subtotals, the first in row {frame[ROW].filter(subtotals)[0]:,}.")
    return frame.filter(~subtotals)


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
    """Walk up from the bottom. A lone word or a label may be data, unless something above it ends the table."""
    filled = (~_blank(frame)).arg_true().tail(TAIL_ROWS).to_list()
    table, rows = pl.DataFrame(_columns(frame)), frame[ROW]
    end = len(filled)
    kinds = {}
    for place in range(len(filled) - 1, 0, -1):
        index = filled[place]
        cells = _filled_cells(table, index)
        word = cells.get(table.columns[0], "0")
        label = next((name for name, cell in cells.items() if TOTAL.fullmatch(tidy(cell))), None)
        if _is_total(table.head(index), cells, label):
            kinds[place], end = "a total", place
        elif label:
            kinds[place] = "a total"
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


def _is_total(above: pl.DataFrame, cells: dict[str, str], label: str | None) -> bool:
    """A label alone may be a level, such as "Average", so the figures or the row's shape must bear it out."""
    figures = [name for name, cell in cells.items() if FIGURE.fullmatch(cell)]
    has_gaps = len(cells) < above.width
    if label is None:
        unlabelled = has_gaps and len(figures) == len(cells) > 1 and above.height >= 5
        return unlabelled and all(_summarises(above[name], cells[name], pl.Series.sum) for name in figures)
    if (above[label].str.strip_chars().str.to_lowercase() == cells[label].lower()).any():
        return False
    among_figures = any(FIGURE.fullmatch(cell) for cell in above[label].drop_nulls().tail(3))
    # In a long table the sums may span earlier batches, but a level would have recurred.
    if among_figures or ((has_gaps or above.height > 100) and not re.search("(?i)average|mean", cells[label])):
        return True
    sums = any(_summarises(above[name], cells[name], pl.Series.sum) for name in figures)
    means = [_summarises(above[name], cells[name], pl.Series.mean) for name in figures]
    return sums or (above.height >= 5 and 2 * sum(means) > len(means))


def _summarises(column: pl.Series, figure: str, how: Callable[[pl.Series], Any]) -> bool:
    text = pl.concat([column.cast(pl.String), pl.Series([figure])])
    for values in (Numbers(mark)(text) for mark in ".,"):
        above, stated = values.head(-1).drop_nulls(), values[-1]
        if stated and (above != 0).sum() > 1 and math.isclose(how(above), stated, rel_tol=2e-3):
            return True
    return False
