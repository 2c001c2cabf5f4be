"""What each file format offers to the rest of the reader."""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol, TypeVar

import polars as pl

ROW = "\0row"  # the column that holds each row's number in the file; no header keeps a control character
Item = TypeVar("Item")


class Source(Protocol):
    name: str
    notes: list[str]
    header: dict[str, str]  # each column's tidy, unique name -> its name as written
    self_typed: bool  # the format declares its columns' types, and has no titles or totals

    @property
    def separator(self) -> str | None: ...

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        """Yield `columns` and ROW below the header, in one batch or more.

        Columns among `numbers` may come already parsed. `whole` says that the caller keeps every batch.
        """
        ...


def batch_scale(n_columns: int) -> int:
    """Each column of each batch has a fixed cost, so a wide table is read in batches this many times as large."""
    return min(1 + n_columns // 250, 8)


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
