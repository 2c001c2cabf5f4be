"""A file as a grid of cells under a header: what each format offers to the rest of the reader."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from typing import Self, TypeVar

import polars as pl

from logitkit.files.layout import Layout
from logitkit.files.numbers import without_nan

ROW = "\0row"  # the column that holds each row's number in the file; no header keeps a control character
Item = TypeVar("Item")


class CellGrid(ABC):
    """A format implements `frames`, and whichever other methods apply to it."""

    name: str
    notes: list[str]
    layout: Layout
    separator: str | None = None
    is_typed = False  # the format declares its columns' types, and has no titles or totals
    categories: Mapping[str, bool] = {}  # whether each declared category is ordered, where an Enum would not say
    variable_labels: Mapping[str, str] = {}  # what a statistical package calls each column in its tables
    short_rows: Collection[int] = ()  # that lack cells in an otherwise full table; known by the time they are yielded

    @abstractmethod
    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        """Yield `columns` and ROW below the header, in one batch or more.

        Columns among `numbers` may come already parsed. `whole` says that the caller keeps every batch.
        """

    def n_cells(self, n_columns: int) -> int:
        """About how many are held at once when that many columns are read whole. 0 if there is no other way."""
        return 0

    def prefer_large_reads(self) -> None:  # noqa: B027
        """Spend memory to save time, since every batch will be read several times."""

    def parts(self, n_rows: int) -> Iterator[Self]:
        """Copies for other processes, which between them read each row once, in about `n_rows` each if possible."""
        yield copy(self)

    def lay_out(self, asked: Collection[str]) -> None:  # noqa: B027
        """Find the header, with the help of names that the user expects in it. A typed file has no need to."""

    def levels(self, column: str) -> list[str] | None:
        """The labels of a declared category, in their order."""
        return None

    def labelled(self, column: str, cells: pl.Series) -> pl.Series:
        """The cells, with any value labels in place of their codes."""
        return cells

    def as_declared(self, column: str, cells: pl.Series, levels: list[str] | None) -> pl.Series:
        """A column of a typed file, as the frame that wrote it would be read. With `levels`, it is a category."""
        if levels is not None:
            return self.labelled(column, cells).cast(pl.String).cast(pl.Enum(levels))
        return without_nan(cells.cast(pl.Float64)) if cells.dtype.is_float() or cells.dtype.is_decimal() else cells


def batch_scale(n_columns: int) -> int:
    """Each column of each batch has a fixed cost, so a wide table is read in batches this many times as large."""
    return min(1 + n_columns // 250, 8)


def common_order(orders: Sequence[list[str]]) -> list[str] | None:
    """The order of levels that one part of a table declares, if every other part's is a selection from it."""
    longest = max(orders, key=len, default=[])
    places = {level: place for place, level in enumerate(longest)}
    for order in orders:
        if not places.keys() >= set(order) or order != sorted(order, key=places.__getitem__):
            return None
    return longest


def add_note(notes: list[str], note: str) -> None:
    """A file may be read several times, but says each thing once."""
    if note not in notes:
        notes.append(note)


def with_last(items: Iterator[Item]) -> Iterator[tuple[Item, bool]]:
    """Each item, and whether it is the last."""
    item = next(items, None)
    while item is not None:
        following = next(items, None)
        yield item, following is None
        item = following


def numbered(frame: pl.DataFrame, first_row: int) -> pl.DataFrame:
    return frame.hstack([pl.int_range(first_row, first_row + frame.height, eager=True).alias(ROW)])
