"""A sheet of an Excel or OpenDocument workbook as a grid of cells."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from datetime import time, timedelta
from functools import lru_cache, partial, reduce
from itertools import islice
from operator import itemgetter
from pathlib import Path
from types import NoneType
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from logitkit.errors import InputError
from logitkit.files.grid import CellGrid, numbered
from logitkit.files.layout import HEAD_ROWS, find_layout
from logitkit.files.numbers import marks_shown
from logitkit.files.options import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, ReadOptions, option
from logitkit.privacy import Shareable

Merged = list[tuple[tuple[int, int], tuple[int, int]]]  # each range's first and last (row, column)


class Workbook(CellGrid):
    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        self.notes: list[str] = []
        self._decimal, self._header_row = options.decimal, options.header_row
        try:
            _check_size(path, name)
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                self._sheet, self._merged = self._choose(book, name, options.sheet)
        except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(
                f"{name} cannot be read as a workbook ({error}). "
                "Save it again as .xlsx or CSV or, if it is a zip archive, unzip it."
            ) from None
        self.name = f"{name} (sheet {self._sheet.name!r})"
        self._sheet_notes = list(self.notes)
        self.lay_out(())

    def lay_out(self, asked: Collection[str]) -> None:
        n_rows = HEAD_ROWS + (self._sheet.start or (0, 0))[0] + (self._header_row or 0)
        head = self._sheet.to_python(skip_empty_area=False, nrows=n_rows)
        # Beside a group's name that is merged across its columns, a name merged down belongs to the lower header.
        grouping = {top for (top, left), (_, right) in self._merged if left < right}
        _fill_down(head, [cells for cells in self._merged if cells[0][0] in grouping])
        rows = [[_text(cell, ".") for cell in row] for row in head]
        self.layout = find_layout(rows, self.name, self._header_row, asked)
        self.notes[:] = self._sheet_notes + self.layout.notes

    def _choose(self, book: CalamineWorkbook, name: str, wanted: str | int | None) -> tuple[CalamineSheet, Merged]:
        names = book.sheet_names
        if wanted is not None:
            choices = {str(place): sheet for place, sheet in enumerate(names, 1)}
            choices |= {sheet.strip().casefold(): sheet for sheet in names if isinstance(wanted, str)}
            if (choice := choices.get(str(wanted).strip().casefold())) is None:
                raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {', '.join(map(repr, names))}.")
            return _load(book, choice)
        shown = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        load = lru_cache(maxsize=1)(partial(_load, book))  # one sheet in memory at a time, the first loaded last
        sizes = {sheet: _table_size(load(sheet)[0]) for sheet in reversed(shown or names)}
        # Notes, code books and summaries are much smaller than the data. Among sheets of a size, the first is taken.
        choice = next(sheet for sheet, size in reversed(sizes.items()) if 2 * size >= max(sizes.values()))
        if len(names) > 1:
            others = ", ".join(repr(sheet) for sheet in names if sheet != choice)
            self.notes.append(Shareable(f"Read sheet {choice!r}, not {others}. Choose another with {option('sheet')}."))
        return load(choice)

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        rows = self._sheet.to_python(skip_empty_area=False)
        _fill_down(rows, [cells for cells in self._merged if cells[0][0] >= self.layout.start])
        rows = rows[self.layout.start :]
        cells = {
            name: self._column(list(map(itemgetter(self.layout.places[name]), rows)), name in numbers)
            for name in columns
        }
        yield numbered(pl.DataFrame(cells), self.layout.start + 1)

    def _column(self, values: list[Any], numbers: bool) -> pl.Series:
        values = [None if value == "" else value for value in values] if "" in values else values
        kinds = set(map(type, values))
        if numbers and kinds <= {float, int, NoneType}:
            return pl.Series(values, dtype=pl.Float64)
        if timedelta in kinds:  # a spreadsheet may show one that is under a day as a time of day
            values = [_since_midnight(value) if type(value) is time else value for value in values]
            if numbers and kinds <= {timedelta, time, NoneType}:
                return pl.Series(values, dtype=pl.Duration("us"))
        mark = self._decimal or "."
        if self._decimal is None and str in kinds and kinds & {float, timedelta}:
            # Stored numbers take the mark of the typed ones, or 1.234 beside 2,5 would be read as thousands.
            shown = marks_shown(pl.Series([value for value in values if type(value) is str]))
            mark = max(shown, key=shown.__getitem__)
        return pl.Series([x if x is None or type(x) is str else _text(x, mark) for x in values], dtype=pl.String)


def _since_midnight(clock: time) -> timedelta:
    return timedelta(hours=clock.hour, minutes=clock.minute, seconds=clock.second, microseconds=clock.microsecond)


def _text(value: object, mark: str) -> str:
    """A duration is its number of days, as the workbook stores it."""
    value = value / timedelta(days=1) if isinstance(value, timedelta) else value
    return repr(value).removesuffix(".0").replace(".", mark) if isinstance(value, float) else str(value)


def _fill_down(rows: list[list[Any]], merged: Merged) -> None:
    """A cell merged down several rows belongs to each."""
    for (top, place), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[place : place + 1] = rows[top][place : place + 1]


def _load(book: CalamineWorkbook, name: str) -> tuple[CalamineSheet, Merged]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet, sheet.merged_cell_ranges


def _table_size(sheet: CalamineSheet) -> int:
    """About how many cells lie in rows of two or more."""
    if sheet.start is None:
        return 0
    counts = [sum(cell != "" for cell in row) for row in islice(sheet.iter_rows(), sheet.start[0] + HEAD_ROWS)]
    return sum(count for count in counts if count > 1) * max(sheet.height, HEAD_ROWS) + 1


def _check_size(path: Path, name: str) -> None:
    """Calamine allocates each sheet's whole rectangle, so one stray cell far from the table could exhaust memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unzips to over {MAX_WORKBOOK_BYTES >> 30} GiB. Save it as CSV or Parquet.")
        for member in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(member) as xml:
                head = xml.read(4096)
                declared = re.findall(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', head)
                if declared and _area(declared) <= MAX_SHEET_CELLS:
                    continue
                text = head + xml.read()
            if not re.search(rb'<c r="[A-Z]{2}', text):  # 26 columns are within the limit at any height
                continue
            # The declared extent also counts cells that are only formatted.
            area = _area(re.findall(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><[vif]', text))
            if area > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {name} spans {area:,} cells; the limit is {MAX_SHEET_CELLS:,}. "
                    "Delete any stray cells far from the table, or save it as CSV."
                )


def _area(cells: list[tuple[bytes, bytes]]) -> int:
    column = max({letters for letters, _ in cells}, key=lambda letters: (len(letters), letters), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, column, 0)
    return width * max((int(row) for _, row in cells), default=0)
