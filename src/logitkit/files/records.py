"""Delimited text cut into blocks of whole rows, and a block parsed into cells."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from logitkit.arrays import Ints
from logitkit.errors import InputError
from logitkit.files.cells import NA
from logitkit.files.options import MAX_ROW_BYTES, option
from logitkit.files.source import ROW, numbered, with_last

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


def blocks(chunks: Iterator[bytes], name: str, separator: str, skip: int) -> Iterator[bytes]:
    """What follows the first `skip` rows, in one block or more, never cut inside a quoted cell."""
    mark = re.escape(separator).encode()
    # Atomic groups, since before Python 3.11.5 a possessive group keeps what its failed last try had consumed.
    cell = rb'(?: *+"(?>(?:[^"]++|"")*)"|(?! *+"))[^%b\n]*+' % mark
    row = rb"(?>%b(?>(?:%b%b)*)\n)" % (cell, mark, cell)
    rest = b""
    for chunk, last in with_last(chunks):
        block, start = rest + chunk, 0
        while skip and (above := re.compile(row).match(block, start)):
            skip, start = skip - 1, above.end()
        if last:
            yield b"" if skip else block[start:]
            return
        end = start if skip else max(block.rfind(b"\n") + 1, start)
        if b'"' in block and block.count(b'"', start, end) % 2:
            end = re.compile(row + b"*").match(block, start).end()  # type: ignore[union-attr]
        rest = block[end:]
        check_row_length(len(rest), name)
        if end > start:
            yield block[start:end]


def check_row_length(n_bytes: int, name: str) -> None:
    if n_bytes > MAX_ROW_BYTES:
        raise InputError(f"{name} has a row of more than {MAX_ROW_BYTES >> 20} MiB, or a quote that is never closed.")


def parse(
    block: bytes, name: str, separator: str, schemas: Sequence[Mapping[str, pl.DataType]], first_row: int
) -> pl.DataFrame:
    """The block's cells under the first schema that fits (the last is all text), and ROW."""
    width = len(schemas[0])
    if width > 64 and block.count(b"\n") * width > 16 * max(len(block), 1 << 20):  # short rows are padded in memory
        raise InputError(f"Most rows of {name} have far fewer cells than its {width:,} columns.")
    padded_quotes = pads_quotes(block, separator)
    text = separator.join(schemas[0]).encode() + b"\n" + block
    for schema in [] if padded_quotes else schemas:
        try:
            frame = read_cells(text, separator, schema)
            break
        except pl.exceptions.PolarsError:
            continue
    else:
        frame = _parse_leniently(block, name, separator, list(schemas[0]), first_row)
    return numbered(frame, first_row)


def read_cells(text: bytes | Path, separator: str, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The rows after the first. R writes NA so often that numbers with it must not have to be read as text."""
    read = partial(pl.read_csv, text, has_header=False, skip_rows=1, separator=separator, schema=schema, glob=False)
    try:
        return read()
    except pl.exceptions.ComputeError as error:
        if f"`{NA}`" not in str(error):
            raise
        frame = read(null_values={name: NA for name, dtype in schema.items() if dtype != pl.String})
        if frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():  # a row of NA would pass for a blank one
            raise
        return frame


def pads_quotes(text: bytes, separator: str) -> bool:
    """Whether spaces come before an opening quote, as in: 1, "Smith, J"."""
    if separator == " " or b'"' not in text:
        return False
    return pl.Series([text]).cast(pl.String).str.contains(rf'\x{ord(separator):02x} +"(?:[^"]|$)')[0]


def split_rows(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    padded = pads_quotes(text.encode(), separator)
    text = text if separator == " " else re.sub(f'" +(?=[{re.escape(separator)}\r\n])', '"', text)
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded, strict=strict)


def single_spaced(chunk: bytes) -> bytes:
    """Columns that are lined up with runs of spaces, as if one space parted them. Quoted text is left alone."""
    text = pl.Series([chunk]).cast(pl.String).str.replace_all(r'("[^"]*")|(?mR:^ +| +$)|( ) +', "${1}${2}")
    return text.cast(pl.Binary)[0]


def lines_of(block: bytes) -> pl.Series:
    return pl.Series([block.removesuffix(b"\n")]).cast(pl.String).str.split("\n")[0]


def cell_counts(block: bytes, separator: str) -> Ints:
    """How many cells each row has, or 0 if it is blank. Polars pads a short row without a word."""
    data = np.frombuffer(b"\n" + block.removesuffix(b"\n") + b"\n", np.uint8)
    ends, marks, quotes = (np.flatnonzero(data == ord(sign)) for sign in ("\n", separator, '"'))
    if len(quotes):
        if not np.isin(data[quotes[::2] - 1], list(f'{separator}\n"'.encode())).all():  # as in: 5" pipe
            return np.array([len(row) if any(row) else 0 for row in split_rows(block.decode(), separator)])
        ends, marks = (places[quotes.searchsorted(places) % 2 == 0] for places in (ends, marks))
    counts = np.diff(marks.searchsorted(ends)) + 1
    return np.where(np.diff(ends) > counts + (data[ends[1:] - 1] == ord("\r")), counts, 0)


def _parse_leniently(block: bytes, name: str, separator: str, columns: list[str], first_row: int) -> pl.DataFrame:
    """Polars refuses a quote inside a bare cell (5" pipe), and does not say which row is too long."""
    width = len(columns)
    rows: list[list[str]] = []
    try:
        for row in split_rows(block.decode(), separator, strict=True):
            if extra := "".join(row[width:]).strip():
                raise InputError(
                    f"Row {first_row + len(rows):,} of {name} has {len(row)} cells, more than the header, ending in "
                    f"{extra[:40]!r}. Put quotes around cells that contain {separator!r}, or give "
                    f"{option('separator')} or {option('header_row')}. Row names need a name in the header too."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
    except csv.Error:
        raise InputError(
            f"Row {first_row + len(rows):,} of {name} has a quoted cell that is not closed where the cell ends. "
            'Close it, and double any quote inside it ("").'
        ) from None
    return pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row").select(pl.all().replace("", None))


def without_empty_lines(frame: pl.DataFrame, block: bytes) -> pl.DataFrame:
    """An empty line is no row, whereas a line of bare separators is a row of missing values."""
    if frame.width <= 2 or not all(frame.drop(ROW).null_count().row(0)[1:]):
        return frame
    lines = lines_of(block)
    return frame.filter(lines.str.strip_chars(" \r") != "") if len(lines) == frame.height else frame
