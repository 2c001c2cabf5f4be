"""Rows that are not data: blank rows, repeated headers, totals, footnotes, section titles and rows that lack cells."""

import math
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np
import polars as pl

from logitkit.files.cells import is_blank, tidy
from logitkit.files.grid import ROW, CellGrid, add_note
from logitkit.files.layout import FIGURE
from logitkit.files.numbers import Numbers
from logitkit.privacy import Shareable

TAIL_ROWS = 30
TOTAL = re.compile(
    r"\W*(?:(?:grand |sub-?|overall )?totals?|total \w+|totales?|sum|summe|somme|suma|gesamt\w*|insgesamt|totaal"
    r"|average|mean|合\s*[計计]|[総总總][計计]|小[計计]|합계|итого)(?: \(.*\))?\W*",
    re.IGNORECASE,
)
SUBTOTAL = r"(?i)^\s*sub-?total|\stotal\s*$|小[計计]\s*$"
# These may as well be levels or names, such as "Total SA", so only their figures can show them to be totals.
DOUBTFUL = re.compile(r"average|mean|total \w", re.IGNORECASE)
MAX_SUMMED_COLUMNS = 20
MAX_NAMED_ROWS = 5  # in the notes, for each reason to skip one
FOOTNOTE = re.compile(r"[#*(`©†]|(?:source|note|end of)s?\b|.*: |.*\d+ (?:rows|records)|(?:\S+ ){3}", re.IGNORECASE)


@dataclass
class DataRows:
    """Takes the rows that are not data out of a file's batches, by the same rules wherever a batch ends."""

    grid: CellGrid
    keep_all: bool  # blank and short rows, to be scored as missing

    def __call__(self, frame: pl.DataFrame, is_last: bool) -> pl.DataFrame:
        """`frame` holds every column of the file."""
        if is_last:
            frame, self.total_labels = self._without_footer(frame)
        frame = self._without_titles(self._without_repeated_headers(self._without_subtotals(frame)))
        if self.keep_all:
            return frame
        if self.grid.short_rows:
            frame = self._skip(frame, frame[ROW].is_in(self.grid.short_rows), "has fewer cells than the header")
        if all(column.dtype == pl.String or column.has_nulls() for column in _columns(frame)):
            frame = frame.filter(~_blank(frame))
        return frame

    @cached_property
    def total_labels(self) -> set[str]:
        """The columns that name a grand total at the foot of the file. Before the last batch, that takes a read."""
        return self._without_footer(deque(_text_frames(self.grid), maxlen=1)[0])[1]

    def _without_footer(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, set[str]]:
        end = _end_of_data(frame, self.grid)
        if end == frame.height:
            return frame, set()
        texts = [column for column in _columns(frame.slice(end)) if column.dtype == pl.String]
        labels = {text.name for text in texts if any(TOTAL.fullmatch(tidy(cell)) for cell in text.drop_nulls().head(9))}
        return frame.head(end), labels

    def _without_subtotals(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Above a grand total, rows such as "East Total" that leave a cell empty."""
        columns, figures = _columns(frame), set(self.grid.layout.numeric) - {frame.columns[0]}
        labels = [column.name for column in columns if column.dtype == pl.String and column.name not in figures]
        if not labels or not any(column.has_nulls() for column in columns):
            return frame
        gappy = frame.select(*labels, ROW).filter(frame.select(pl.any_horizontal(pl.all().is_null())).to_series())
        for label in labels:
            rows = gappy[ROW].filter(gappy[label].str.contains(SUBTOTAL))
            if len(rows) and label in self.total_labels:
                frame = self._skip(frame, frame[ROW].is_in(rows.to_list()), "is a subtotal")
        return frame

    def _without_repeated_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns, header = _columns(frame), self.grid.layout.header
        if len(columns) == 1 or any(column.dtype != pl.String for column in columns):
            return frame
        first = columns[0].str.strip_chars("\ufeff ") == header[columns[0].name].strip()
        if not first.any():
            return frame
        same = [column.str.strip_chars() == header[column.name].strip() for column in columns[1:]]
        repeats = frame.select(pl.all_horizontal(first, *same).fill_null(False)).to_series()
        return self._skip(frame, repeats, "repeats the header")

    def _without_titles(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Words that stand alone in their row, where the first column holds figures."""
        first, *others = _columns(frame)
        if first.dtype != pl.String or first.name not in self.grid.layout.numeric[:1] or len(others) < 2:
            return frame
        if not all(column.has_nulls() for column in others):
            return frame
        is_alone = frame.select(pl.all_horizontal(column.is_null() for column in others)).to_series()
        return self._skip(frame, is_alone & first.str.contains(r"\p{L}{3}") & ~is_blank(first), "is a section's title")

    def _skip(self, frame: pl.DataFrame, is_skipped: pl.Series, why: str) -> pl.DataFrame:
        rows = frame[ROW].filter(is_skipped)
        if rows.is_empty():
            return frame
        n_named = sum(note.endswith(f"which {why}.") for note in self.grid.notes)
        for row in rows.head(max(MAX_NAMED_ROWS - n_named, 0)):
            add_note(self.grid.notes, Shareable(f"Skipped row {row:,}, which {why}."))
        if not all(f"Skipped row {row:,}, which {why}." in self.grid.notes for row in rows):
            add_note(self.grid.notes, Shareable(f"Skipped every later row that {why}."))
        return frame.filter(~is_skipped.fill_null(False))


def _text_frames(grid: CellGrid) -> Iterator[pl.DataFrame]:
    return grid.frames(list(grid.layout.header), (), whole=False)


def _columns(frame: pl.DataFrame) -> list[pl.Series]:
    return frame.get_columns()[:-1]  # ROW is last


def _blank(frame: pl.DataFrame) -> pl.Series:
    blank = frame[ROW].is_not_null()
    for column in sorted(_columns(frame), key=lambda column: column.dtype == pl.String):
        blank &= column.is_null() | (column.str.strip_chars() == "") if column.dtype == pl.String else column.is_null()
        if not blank.any():
            break
    return blank


def _end_of_data(frame: pl.DataFrame, grid: CellGrid) -> int:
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
        if _is_total(frame.head(index), grid, cells, label):
            kinds[place], end = ("a total", ""), place
        elif label:
            kinds[place] = "a total", ""
        elif len(cells) == 1 < table.width and not FIGURE.fullmatch(word):
            kinds[place] = "a note", f" It reads {word[:40]!r}."
            if rows[filled[place - 1]] < rows[index] - 1 or FOOTNOTE.match(word):
                end = place
        else:
            break
    for place in range(end, len(filled)):
        kind, quote = kinds[place]
        add_note(grid.notes, Shareable(f"Skipped row {rows[filled[place]]:,}, which is {kind}.{quote}", quote))
    return filled[end - 1] + 1 if filled else 0


def _filled_cells(table: pl.DataFrame, index: int) -> dict[str, str]:
    row = table.row(index, named=True)
    return {name: text for name, cell in row.items() if cell is not None and (text := str(cell).strip())}


def _is_total(above: pl.DataFrame, grid: CellGrid, cells: dict[str, str], label: str | None) -> bool:
    """A label alone may be a level or a name, so the figures or the row's shape must bear it out."""
    figures = dict(islice(((name, cell) for name, cell in cells.items() if FIGURE.fullmatch(cell)), MAX_SUMMED_COLUMNS))
    has_gaps = len(cells) < above.width - 1
    if label is None:
        if not (has_gaps and len(cells) > 1 and above.height >= 5 and all(map(FIGURE.fullmatch, cells.values()))):
            return False
        # Most last rows with a gap are data, and a look at their size saves adding up the file.
        is_outsize = any(_is_outsize(above[name], cell) for name, cell in figures.items())
        return is_outsize and all(_summarise(above, grid, figures, None)[0])
    if (above[label].str.strip_chars().str.to_lowercase() == cells[label].lower()).any():
        return False
    if any(FIGURE.fullmatch(cell) for cell in above[label].drop_nulls().tail(3)):
        return True
    if has_gaps and not DOUBTFUL.search(cells[label]):
        return True
    sums, means = _summarise(above, grid, figures, label)
    return any(sums) or (above.height >= 5 and 2 * sum(means) > len(means))


def _values(column: pl.Series, mark: str) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.to_physical()
    return (Numbers(mark)(column) if column.dtype == pl.String else column).drop_nulls()


def _is_outsize(column: pl.Series, figure: str) -> bool:
    for mark in ".,":
        stated, values = Numbers(mark)(pl.Series([figure]))[0], _values(column.tail(1_000), mark)
        if stated and len(values) and abs(stated) > values.abs().max():
            return True
    return False


def _summarise(
    above: pl.DataFrame, grid: CellGrid, figures: dict[str, str], label: str | None
) -> tuple[list[bool], list[bool]]:
    """Whether each figure is the sum of its column, and whether it is the mean, under either decimal mark."""
    first_row = above[ROW][0]
    earlier = _text_frames(grid) if figures and first_row > grid.layout.start + 1 else ()
    totals = {(name, mark): np.zeros(3) for name in figures for mark in ".,"}
    for frame in chain((frame.filter(frame[ROW] < first_row) for frame in earlier), [above]):
        if label is not None:
            frame = frame.filter(~frame[label].str.contains(SUBTOTAL).fill_null(False))
        for name, mark in totals:
            values = _values(frame[name], mark)
            totals[name, mark] += np.array([values.cast(pl.Float64).sum(), len(values), (values != 0).sum()])
    sums, means = dict.fromkeys(figures, False), dict.fromkeys(figures, False)
    for (name, mark), (total, n_values, n_nonzero) in totals.items():
        if (stated := Numbers(mark)(pl.Series([figures[name]]))[0]) and n_nonzero > 1:
            sums[name] |= math.isclose(total, stated, rel_tol=2e-3)
            means[name] |= math.isclose(total / n_values, stated, rel_tol=2e-3)
    return list(sums.values()), list(means.values())
