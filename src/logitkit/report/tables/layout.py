"""What a paper's table holds, in plain text that no format has yet escaped."""

from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

from logitkit.render import Grid

MAX_LABEL_WIDTH = 32  # characters


class Row(NamedTuple):
    cells: list[str]
    indent: int = 0  # of the first cell, under the headings that it belongs to
    is_ruled: bool = False  # whether a line sets it apart from the rows above

    @property
    def is_heading(self) -> bool:
        return not any(self.cells[1:])


class Span(NamedTuple):
    """A cell of the header, over `width` columns."""

    text: str
    start: int
    width: int


class Layout(NamedTuple):
    """The first column holds the rows' labels."""

    headings: list[tuple[str, ...]]  # for each column, those that it shares with its neighbours, and last its own
    rows: list[Row]
    notes: list[str]
    title: str = ""

    def header(self) -> list[list[Span]]:
        """From the top row down. The last row has a cell for each column."""
        depth = max(map(len, self.headings))
        paths = [(*path[:-1], *[""] * (depth - len(path)), path[-1]) for path in self.headings]
        rows = []
        for tier in range(depth - 1):
            shared = [path[: tier + 1] for path in paths]
            runs = [list(run) for _, run in groupby(range(len(paths)), shared.__getitem__)]
            rows.append([Span(paths[run[0]][tier], run[0], len(run)) for run in runs])
        return [*rows, [Span(path[-1], column, 1) for column, path in enumerate(paths)]]

    def widths(self, wraps_headings: bool) -> list[int]:
        """Of each column's longest cell or word of a heading, in characters. A label that is too long wraps."""
        columns = zip(*([" " * 2 * row.indent + row.cells[0], *row.cells[1:]] for row in self.rows), strict=True)
        headings = (path[-1].split() if wraps_headings else path[-1:] for path in self.headings)
        label, *others = (max(map(cell_len, [*cells, *own])) for cells, own in zip(columns, headings, strict=True))
        return [min(label, MAX_LABEL_WIDTH), *others]

    def widths_of_words(self) -> list[int]:
        """Of the longest word in each column's cells and own heading."""
        columns = zip([path[-1] for path in self.headings], *(row.cells for row in self.rows), strict=True)
        return [max(map(cell_len, " ".join(texts).split()), default=0) for texts in columns]

    def grid(self, indent: str) -> Grid:
        """For formats with one row of headings and no styles."""
        rows = ([indent * row.indent + row.cells[0], *row.cells[1:]] for row in self.rows)
        header = [": ".join(filter(None, path)) for path in self.headings]
        return Grid(header, [list(column) for column in zip(*rows, strict=True)], [False] * len(header))
