"""CSV and its relatives as a source of cells."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from logitkit.errors import InputError
from logitkit.files import records
from logitkit.files.decoding import TextFile
from logitkit.files.layout import HEAD_ROWS, find_layout
from logitkit.files.numbers import plain_dtype
from logitkit.files.options import MAX_TABLE_BYTES, ReadOptions
from logitkit.files.source import ROW, batch_scale, numbered

BLOCK_BYTES = 4 << 20
MAPPED_BYTES = 1 << 29  # unused columns are held too, for a moment
HEAD_BYTES = 1 << 18
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}  # the earlier wins a tie


class Delimited:
    self_typed = False

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        self.name = name
        self.notes: list[str] = []
        self._text = TextFile(path, name, options.encoding, self.notes)
        n_rows = HEAD_ROWS + (options.header_row or 0)
        head = self._head(n_rows)
        self._line_end = "\r" if head.count("\r") > 2 * head.count("\n") else "\n"
        lines = [line.rstrip("\r\n") + "\n" for line in head.split(self._line_end, 4 * n_rows)[: 4 * n_rows]]
        self.separator = options.separator or _separator(lines[:n_rows])
        if self.separator != ",":
            self.notes.append(f"Columns are separated by {SEPARATORS.get(self.separator, repr(self.separator))}.")
        rows = _rows(lines, self.separator, n_rows)
        self._layout = find_layout(rows, name, options.header_row)
        self.header = self._layout.header
        self.notes += self._layout.notes
        body = rows[self._layout.start :]
        self._clean = (
            self._layout.start == 1
            and self._line_end == "\n"
            and [len(row) for row in body[:1]] == [self._layout.width]
            and not records.pads_quotes(head.encode(), self.separator)
        )
        self._dtypes = {
            name: plain_dtype([row[place] for row in body[:40] if place < len(row)], options.decimal)
            for name, place in self._layout.places.items()
        }

    def _head(self, n_rows: int) -> str:
        head = b""
        for chunk in self._text.chunks(HEAD_BYTES):
            head += chunk
            n_lines = max(head.count(b"\n"), head.count(b"\r"))
            records.check_row_length(len(head) // (n_lines + 1), self.name)
            if n_lines > n_rows or (n_lines > n_rows - HEAD_ROWS + 5 and len(head) > 4 * HEAD_BYTES):
                break
        return head.decode()

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        places = {name: str(self._layout.places[name]) for name in columns}
        text: dict[str, pl.DataType] = {str(place): pl.String() for place in range(self._layout.width)}
        typed = text | {places[name]: self._dtypes[name] for name in numbers}
        frames = self._in_blocks([typed, text] if typed != text else [text], whole)
        clean = self._at_once(typed) if whole else None
        for frame in frames if clean is None else [clean]:
            yield pl.DataFrame({name: frame[place] for name, place in places.items()} | {ROW: frame[ROW]})

    def _at_once(self, schema: dict[str, pl.DataType]) -> pl.DataFrame | None:
        """A clean file goes straight to polars, which maps it into memory and so saves our copies."""
        path = self._text.path
        if self._clean and path.stat().st_size <= MAPPED_BYTES and self._text.is_plain():
            with suppress(pl.exceptions.PolarsError, OSError):
                return numbered(records.read_cells(path, self.separator, schema), 2)
        return None

    def _in_blocks(self, schemas: list[dict[str, pl.DataType]], whole: bool) -> Iterator[pl.DataFrame]:
        chunks = self._text.chunks(BLOCK_BYTES * batch_scale(self._layout.width))
        if self._line_end == "\r":
            chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
        first_row, n_bytes = self._layout.start + 1, 0
        for block in records.blocks(chunks, self.name, self.separator, self._layout.start):
            n_bytes += len(block)
            if whole and max(n_bytes, self._text.path.stat().st_size) > MAX_TABLE_BYTES:
                raise InputError(f"{self.name} holds over {MAX_TABLE_BYTES >> 30} GiB of text, too much to read whole.")
            frame = records.parse(block, self.name, self.separator, schemas, first_row)
            first_row += frame.height
            yield frame if whole else records.without_empty_lines(frame, block)


def _rows(lines: list[str], separator: str, n_rows: int) -> list[list[str]]:
    text = "".join(lines)
    padded = records.pads_quotes(text.encode(), separator)
    return list(islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded), n_rows))


def _separator(lines: list[str]) -> str:
    """The mark that splits the most rows into the same number of cells."""

    def score(mark: str) -> int:
        widths = Counter(len(row) for row in _rows(lines, mark, len(lines)) if len(row) > 1)
        return 2 * max(widths.values(), default=0) + widths.total()

    text = "".join(lines)
    marks = [mark for mark in SEPARATORS if mark in text] or [","]
    return marks[0] if len(marks) == 1 else max(marks, key=score)
