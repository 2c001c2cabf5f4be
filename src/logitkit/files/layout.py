"""Finding the header among a table's first rows, and columns in it by name, whatever the padding or case."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from logitkit.errors import InputError
from logitkit.files.cells import BLANKS, name_key, tidy
from logitkit.files.options import MAX_COLUMNS, option
from logitkit.privacy import Shareable

HEAD_ROWS = 100
FIGURE = re.compile(r"\W*\d[\W\d]*(?:[eE][-+]?\d+)?")  # a number or a date, however it is punctuated
UNUSABLE_NAME = re.compile(r"|\*|\^.*\$")  # polars would take the last two for patterns
SURVEY_MONKEY = {"Response", "Open-Ended Response"}  # below the questions
QUALTRICS = re.compile(r"""\{["']ImportId["']""")  # below the questions' names and their wording
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class Layout:
    header: dict[str, str]  # tidy name -> name as written
    places: dict[str, int]  # tidy name -> position in a row
    width: int
    start: int  # how many rows precede the data
    numeric: list[str]  # the columns whose first rows hold figures
    notes: list[str]


def find_layout(rows: Rows, name: str, header_row: int | None, asked: Collection[str] = ()) -> Layout:
    """`asked` are names that the user expects in the header."""
    if (widest := max(map(len, rows), default=0)) > MAX_COLUMNS:
        raise InputError(f"{name} has {widest:,} columns. The limit is {MAX_COLUMNS:,}.")
    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not filled:
        raise InputError(f"{name} is empty.")
    if header_row and header_row - 1 not in filled:
        raise InputError(f"Row {header_row} of {name} is empty, so it cannot be the header.")
    used, numeric = _profile([rows[index] for index in filled[len(filled) // 2 :][-12:]])
    if header_row is None:
        index, is_header = _first_row(rows, used, numeric, set(map(name_key, asked)))
    else:
        index, is_header = header_row - 1 if header_row else filled[0], header_row > 0

    if is_header:
        written, start = rows[index], index + 1
        notes = [f"The header is row {start}; the rows above it were skipped."] if index else []
        while start + 1 < len(rows) and start <= index + 2 and (what := _extra_header(rows, start, numeric)):
            start += 1
            notes.append(f"Skipped row {start}, which holds {what}.")
    else:
        written, start = [""] * max(map(len, rows[index:])), index
        notes = [
            f"The data start in row {index + 1}, with no header, so the columns are column_1, column_2 and so on. "
            f"If there is one, give {option('header_row')}."
        ]
    header, places = {}, {}
    for place, cell in enumerate(written):
        if not tidy(cell) and not any(_cell(row, place) for row in rows[start:]):
            continue
        unique = tidy(cell)
        if UNUSABLE_NAME.fullmatch(unique):
            unique = f"column_{place + 1}"
        while unique in header:
            unique += f"_{place + 1}"
        header[unique], places[unique] = cell, place
    names = {place: column for column, place in places.items()}
    figures = [names[place] for place in numeric if place in names]
    return Layout(header, places, len(written), start, figures, list(map(Shareable, notes)))


def declared_layout(names: Sequence[str], name: str) -> Layout:
    """A typed file's names stay as they are written, where polars allows."""
    layout = find_layout([names], name, header_row=1)
    uses = Counter(names)
    kept = {
        column: written if uses[written] == 1 and not UNUSABLE_NAME.fullmatch(tidy(written)) else column
        for column, written in layout.header.items()
    }
    header = {kept[column]: written for column, written in layout.header.items()}
    return replace(layout, header=header, places={kept[column]: place for column, place in layout.places.items()})


def _first_row(rows: Rows, used: list[int], numeric: list[int], asked: set[str]) -> tuple[int, bool]:
    """Where the table starts, and whether that row is a header rather than data."""
    index = _header_index(rows, used, numeric)
    is_header = not _is_data(rows, index, used, numeric)
    if not asked:
        return index, is_header

    def n_named(other: int) -> int:
        places = [place for place, cell in enumerate(rows[other]) if name_key(cell) in asked]
        if other > index and (_has_figures(rows[other], numeric) or any(_recurs(rows, other, at) for at in places)):
            return 0  # a label among the data is no column's name
        return len(places) if 2 * sum(bool(_cell(rows[other], place)) for place in used) > len(used) else 0

    if n_named(best := max([index, *range(len(rows))], key=n_named)):
        return best, True
    by_position = any(re.fullmatch(r"column_\d+", name) for name in asked)
    return index, is_header and not (by_position and _has_figures(rows[index], numeric))


def _is_data(rows: Rows, index: int, used: list[int], numeric: list[int]) -> bool:
    """Whether the first row is like those below it: figures over figures, and labels that come again."""
    if numeric and not _has_figures(rows[index], numeric):
        return False
    cells = [cell for place in used if (cell := _cell(rows[index], place))]
    if len(cells) > 2 and cells == list(map(str, range(len(cells)))):  # the names that pandas gives by default
        return False
    recurring = [_recurs(rows, index, place) for place in set(used) - set(numeric)]
    return (any(recurring) or not recurring) if numeric else len(recurring) > 1 and all(recurring)


def _has_figures(row: Sequence[str], numeric: list[int]) -> bool:
    cells = [cell for place in numeric if (cell := _cell(row, place)).lower() not in BLANKS]
    return bool(cells) and all(map(FIGURE.fullmatch, cells))


def _recurs(rows: Rows, index: int, place: int) -> bool:
    """Whether a cell comes again lower in its column, other than in a copy of its whole row."""
    cell = _cell(rows[index], place)
    return bool(cell) and any(_cell(row, place) == cell and row != rows[index] for row in rows[index + 1 :])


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
        is_whole = all(names) and len(set(names)) == len(names) and not figures and SURVEY_MONKEY.isdisjoint(names)
        if is_whole and (supersedes or not named):
            named.append(index)
        if len(spanning) > (8 if len(used) <= 2 else 2):
            break
    if named and (numeric or named[0] == spanning[0]):
        return named[-1]
    return spanning[0] if spanning else next(index for index, row in enumerate(rows) if any(map(str.strip, row)))


def _extra_header(rows: Rows, index: int, numeric: list[int]) -> str | None:
    """What a row below the header holds, unless it is data."""
    row = rows[index]
    if any(map(QUALTRICS.match, [*row[:2], *rows[index + 1][:2]])):
        return "more of the header"
    if any(FIGURE.fullmatch(_cell(row, place)) for place in numeric):
        return None
    if _holds_units(row, numeric):
        return "units"
    words = [place for place in numeric if _cell(row, place).lower() not in BLANKS]
    if len(words) > 1 and not any(_recurs(rows, index, place) for place in range(len(row))):
        return "more of the header"
    marks = [place for place, cell in enumerate(row) if cell in SURVEY_MONKEY]
    return "more of the header" if any(not _recurs(rows, index, place) for place in marks) else None


def _holds_units(row: Sequence[str], numeric: list[int]) -> bool:
    """A row such as ",years,kg,-": under text columns nothing but brackets or dashes."""
    units = [cell for place in numeric if (cell := _cell(row, place))]
    others = [row[place].strip() for place in set(range(len(row))) - set(numeric)]
    plain = sum(cell == "-" or cell.lower() not in BLANKS for cell in units)
    alone = len(others) > 1 and not any(others)
    is_bare = all(cell[0] in "([-" for cell in others if cell)
    return is_bare and (plain > 1 or (plain == 1 and alone) or any(cell[0] in "([" for cell in units))


def columns_called(header: Mapping[str, str], names: Iterable[str]) -> dict[str, list[str]]:
    """The columns that each name may refer to. `header` maps each column to its name as written."""
    by_key: dict[str, list[str]] = {}
    for column, written in header.items():
        by_key.setdefault(name_key(written) or column, []).append(column)
    matches = {}
    for name in names:
        found = by_key.get(name_key(name), [name] if name in header else [])
        found = [column for column in found if tidy(header[column]) == tidy(name)] or found
        matches[name] = [column for column in found if header[column] == name] or found
    return matches


def check_same_columns(first: str, first_header: Iterable[str], other: str, other_header: Iterable[str]) -> None:
    expected, found = ({name_key(name): name for name in header} for header in (first_header, other_header))
    lacks = [f"lacks {name!r}" for key, name in expected.items() if key not in found]
    adds = [f"adds {name!r}" for key, name in found.items() if key not in expected]
    if lacks or adds:
        raise InputError(f"The columns of {other} differ from those of {first}: it {', '.join((lacks + adds)[:10])}.")
