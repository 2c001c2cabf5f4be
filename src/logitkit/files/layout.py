"""Finding the header among a table's first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from logitkit.errors import InputError
from logitkit.files.cells import BLANKS, tidy
from logitkit.files.options import MAX_COLUMNS, option

HEAD_ROWS = 100
FIGURE = re.compile(r"\W*\d[\W\d]*(?:[eE][-+]?\d+)?")  # a number or a date, however it is punctuated
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class Layout:
    header: dict[str, str]  # tidy name -> name as written
    places: dict[str, int]  # tidy name -> position in a row
    width: int
    start: int  # how many rows precede the data
    notes: list[str]


def find_layout(rows: Rows, name: str, header_row: int | None) -> Layout:
    if (widest := max(map(len, rows), default=0)) > MAX_COLUMNS:
        raise InputError(f"{name} has {widest:,} columns. The limit is {MAX_COLUMNS:,}.")
    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{name} is empty.")
    if header_row is not None and header_row - 1 not in filled:
        raise InputError(f"Row {header_row} of {name} is empty, so it cannot be the header.")
    used, numeric = _profile([rows[index] for index in filled[len(filled) // 2 :][-12:]])
    index = _header_index(rows, used, numeric) if header_row is None else header_row - 1
    written = rows[index]
    if header_row is None and all(FIGURE.fullmatch(cell.strip()) for cell in written if cell.strip()):
        raise InputError(
            f"{name} has no column names: row {index + 1} holds only numbers. Add a header, or give "
            f"{option('header_row')} or {option('separator')}."
        )
    notes = [f"The header is row {index + 1}; the rows above it were skipped."] if index else []
    start = index + 1
    if start + 1 < len(rows) and _holds_units(rows[start], numeric):
        start += 1
        notes.append(f"Skipped row {start}, which holds units.")

    header, places = {}, {}
    for place, cell in enumerate(written):
        if not tidy(cell) and not any(_cell(row, place) for row in rows[start:]):
            continue
        unique = tidy(cell)
        if re.fullmatch(r"|\*|\^.*\$", unique):  # polars would take the last two for patterns
            unique = f"column_{place + 1}"
        while unique in header:
            unique += f"_{place + 1}"
        header[unique], places[unique] = cell, place
    return Layout(header, places, len(written), start, notes)


def _cell(row: Sequence[str], place: int) -> str:
    return row[place].strip() if place < len(row) else ""


def _profile(body: Rows) -> tuple[list[int], list[int]]:
    """The positions that the data fill, and those that they fill with figures."""
    counts = [sum(1 for cell in row if cell.strip()) for row in body]
    body = [row for row, count in zip(body, counts, strict=True) if 2 * count > max(counts)]  # not the footnotes
    used, numeric = [], []
    for place in range(max(map(len, body))):
        cells = [cell for row in body if (cell := _cell(row, place))]
        if 2 * len(cells) > len(body):
            used.append(place)
            if 2 * sum(1 for cell in cells if FIGURE.fullmatch(cell)) > len(cells):
                numeric.append(place)
    return used, numeric


def _header_index(rows: Rows, used: list[int], numeric: list[int]) -> int:
    """The first row with a word of its own over every column, else the first that spans the table."""
    spanning: list[int] = []
    named: list[int] = []
    for index, row in enumerate(rows):
        cells = {place: _cell(row, place) for place in used}
        if 2 * sum(map(bool, cells.values())) <= len(used) and not (used and cells[used[-1]]):
            continue
        spanning.append(index)
        names = [cell for place, cell in cells.items() if cell or place != used[0]]  # an index column has no name
        words = [cells[place] for place in numeric if cells[place] or place != used[0]]
        figures = any(FIGURE.fullmatch(word) or word.lower() in BLANKS for word in words)
        # Over two columns, a line such as "Source, survey" looks like a header until a gap and a header follow it.
        supersedes = len(used) <= 2 and bool(words) and not any(map(str.strip, rows[index - 1]))
        if all(names) and len(set(names)) == len(names) and not figures and (supersedes or not named):
            named.append(index)
        if len(spanning) > (8 if len(used) <= 2 else 2):
            break
    if named and (numeric or named[0] == spanning[0]):
        return named[-1]
    return spanning[0] if spanning else next(index for index, row in enumerate(rows) if any(map(str.strip, row)))


def _holds_units(row: Sequence[str], numeric: list[int]) -> bool:
    """A row such as ",years,kg,-": no figures, and under text columns nothing but brackets or dashes."""
    units = [cell for place in numeric if (cell := _cell(row, place))]
    others = [row[place].strip() for place in set(range(len(row))) - set(numeric)]
    plain = sum(cell == "-" or cell.lower() not in BLANKS for cell in units)
    alone = len(others) > 1 and not any(others)
    return (
        not any(FIGURE.fullmatch(cell) for cell in units)
        and all(cell[0] in "([-" for cell in others if cell)
        and (plain > 1 or (plain == 1 and alone) or any(cell[0] in "([" for cell in units))
    )
