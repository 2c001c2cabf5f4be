"""CSV and its relatives: the separator, the text cut into blocks of whole rows, and each block parsed into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import polars as pl

from logitkit.arrays import Bools, Ints
from logitkit.errors import InputError
from logitkit.files.cells import NA, name_key
from logitkit.files.decoding import TextFile
from logitkit.files.grid import ROW, CellGrid, add_note, batch_scale, numbered, with_last
from logitkit.files.layout import HEAD_ROWS, find_layout
from logitkit.files.numbers import plain_dtype
from logitkit.files.options import MAX_ROW_BYTES, MAX_TABLE_BYTES, ReadOptions, option
from logitkit.privacy import Shareable

BLOCK_BYTES = 4 << 20
MAPPED_BYTES = 1 << 29  # unused columns are held too, for a moment
HEAD_BYTES = 1 << 18
GZIP_RATIO, CELL_BYTES = 4, 8  # typical values, for judging a file by its size
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the earlier wins a tie
# More rows than these show a program that leaves out the empty cells that end a row, or closes rows with a separator.
MAX_UNEVEN_SHARE, MAX_UNEVEN_ROWS = 0.05, 1_000
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class Delimited(CellGrid):
    separator: str

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        self.name, self._options = name, options
        self.notes: list[str] = []
        self._text = TextFile(path, name, options.encoding, self.notes)
        self._layout_notes: list[str] = []
        self.lay_out(())

    def lay_out(self, asked: Collection[str]) -> None:
        options = self._options
        n_rows = HEAD_ROWS + (options.header_row or 0)
        head = self._head(n_rows)
        self._line_end = "\r" if head.count("\r") > 2 * head.count("\n") else "\n"
        lines = [line.rstrip("\r\n") + "\n" for line in head.split(self._line_end, 4 * n_rows)[: 4 * n_rows]]
        self.separator = options.separator or _separator(lines[:n_rows], asked)
        text = "".join(lines)
        self._is_aligned = self.separator == " " and _is_aligned(text)
        text = _single_spaced(text) if self._is_aligned else text
        rows = list(islice(split_rows(text, self.separator), n_rows))
        if self.separator == " ":
            _mend_spaced_head(rows, is_quoted=head.startswith('"'))
        self.layout = layout = find_layout(rows, self.name, options.header_row, asked)
        parted = Shareable(f"Columns are separated by {SEPARATORS.get(self.separator, repr(self.separator))}.")
        others = [note for note in self.notes if note not in self._layout_notes]
        self._layout_notes = layout.notes if self.separator == "," else [parted, *layout.notes]
        self.notes[:] = others + self._layout_notes
        body = rows[layout.start :]
        self._is_clean = (
            layout.start == 1
            and self._line_end == "\n"
            and not self._is_aligned
            and [len(row) for row in body[:1]] == [layout.width]
            and not pads_quotes(head.encode(), self.separator)
        )
        self._dtypes = {
            name: plain_dtype([row[place] for row in body[:40] if place < len(row)], options.decimal)
            for name, place in layout.places.items()
        }
        self._full_width = max(layout.places.values()) + 1  # in a full row, which may lack a closing separator
        self.short_rows, self._are_rows_measured = (), False

    def n_cells(self, n_columns: int) -> int:
        """Text is parsed in all its columns, whichever are wanted."""
        n_bytes = self._text.path.stat().st_size
        return (GZIP_RATIO * n_bytes if self._text.is_gzipped() else n_bytes) // CELL_BYTES

    def _head(self, n_rows: int) -> str:
        head = b""
        for chunk in self._text.chunks(HEAD_BYTES):
            head += chunk
            n_lines = max(head.count(b"\n"), head.count(b"\r"))
            check_row_length(len(head) // (n_lines + 1), self.name)
            if n_lines > n_rows or (n_lines > n_rows - HEAD_ROWS + 5 and len(head) > 4 * HEAD_BYTES):
                break
        return head.decode()

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        places = {name: str(self.layout.places[name]) for name in columns}
        text: dict[str, pl.DataType] = {str(place): pl.String() for place in range(self.layout.width)}
        typed = text | {places[name]: self._dtypes[name] for name in numbers}
        frames = self._in_blocks([typed, text] if typed != text else [text], whole)
        clean = self._at_once(typed) if whole else None
        for frame in frames if clean is None else [clean]:
            self._note_unnamed_cells(frame)
            yield pl.DataFrame({name: frame[place] for name, place in places.items()} | {ROW: frame[ROW]})

    def _note_unnamed_cells(self, frame: pl.DataFrame) -> None:
        """A column with no name and no value in the first rows is left out, so a later value in it would be lost."""
        for place in sorted(set(range(self.layout.width)).difference(self.layout.places.values())):
            if (frame[str(place)].str.strip_chars() != "").any():
                lost = f"Ignored the cells of column {place + 1}, which has no name. Check that no row has shifted."
                add_note(self.notes, Shareable(lost))

    def _at_once(self, schema: dict[str, pl.DataType]) -> pl.DataFrame | None:
        """A clean file goes straight to polars, which maps it into memory and so saves our copies."""
        path = self._text.path
        if self._is_clean and path.stat().st_size <= MAPPED_BYTES and self._text.is_plain():
            with suppress(pl.exceptions.PolarsError, OSError):
                frame = numbered(read_cells(path, self.separator, schema), 2)
                self._look_for_uneven_rows(frame, self._blocks())
                return frame
        return None

    def _in_blocks(self, schemas: list[dict[str, pl.DataType]], whole: bool) -> Iterator[pl.DataFrame]:
        first_row, n_bytes = self.layout.start + 1, 0
        for block in self._blocks():
            n_bytes += len(block)
            if whole and max(n_bytes, self._text.path.stat().st_size) > MAX_TABLE_BYTES:
                raise InputError(f"{self.name} holds over {MAX_TABLE_BYTES >> 30} GiB of text, too much to read whole.")
            frame = parse(block, self.name, self.separator, schemas, first_row)
            first_row += frame.height
            self._look_for_uneven_rows(frame, [block])
            yield frame if whole else without_empty_lines(frame, block)

    def _blocks(self) -> Iterator[bytes]:
        chunks = self._text.chunks(BLOCK_BYTES * batch_scale(self.layout.width))
        if self._line_end == "\r":
            chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
        if self._is_aligned:
            chunks = (single_spaced(chunk) for chunk in chunks)
        yield from whole_rows(chunks, self.name, self.separator, self.layout.start)

    def _look_for_uneven_rows(self, frame: pl.DataFrame, blocks: Iterable[bytes]) -> None:
        """`blocks` are the frame's text. Once one row is found uneven, the whole file says what that means.

        Polars pads a short row, and ignores an empty cell too many, as when a stray separator shifts a row whose last
        cell is missing. Only a gap in the last column, or a line that ends in a separator, shows either.
        """
        has_gaps = frame[str(self._full_width - 1)].has_nulls()
        for block in () if self._are_rows_measured else blocks:
            if has_gaps or _has_closing_separator(block, self.separator):
                counts = cell_counts(block, self.separator)
                if self._are_short(counts).any() or (counts > self.layout.width).any():
                    self._measure_rows()
                    return

    def _are_short(self, counts: Ints) -> Bools:
        return (counts > 0) & (counts < self._full_width)

    def _measure_rows(self) -> None:
        """A row with a cell too few or too many may have others under the wrong names, unless that is the custom."""
        short: list[int] = []
        long: list[int] = []
        n_rows = n_titles = 0
        for block in self._blocks():
            counts, first = cell_counts(block, self.separator), self.layout.start + n_rows + 1
            short += (first + np.flatnonzero(self._are_short(counts))).tolist()
            long += (first + np.flatnonzero(counts > self.layout.width)).tolist()
            n_rows += len(counts)
            if self._full_width > 2:
                n_titles += int((counts == 1).sum())
            if max(len(short), len(long)) > MAX_UNEVEN_ROWS:
                break
        n_rare = min(max(MAX_UNEVEN_SHARE * n_rows, 1), MAX_UNEVEN_ROWS)
        if 0 < len(long) <= min(n_rare, n_rows - 1):
            raise InputError(
                f"Row {long[0]:,} of {self.name} has more cells than the header, and they may have shifted. Put quotes "
                f"around cells that contain {self.separator!r}, or remove the row's last one."
            )
        self._are_rows_measured = True
        if len(short) <= min(n_rare + n_titles, MAX_UNEVEN_ROWS):
            self.short_rows = short
        else:
            custom = f"Many rows have fewer cells than the header, the first being row {short[0]:,}."
            add_note(self.notes, Shareable(f"{custom} They were taken to end in missing values."))


def _widths(text: str, separator: str) -> Counter[int]:
    """How many rows a mark splits into each number of cells above one."""
    return Counter(len(row) for row in split_rows(text, separator) if len(row) > 1)


def _n_alike(widths: Counter[int]) -> int:
    return max(widths.values(), default=0)


def _separator(lines: list[str], asked: Collection[str]) -> str:
    """The mark that splits the most rows into the same number of cells. Spaces come last, since text has them too."""
    text, n_lines = "".join(lines), sum(1 for line in lines if line.strip())

    def score(mark: str) -> int:
        widths = _widths(text, mark)
        return 2 * _n_alike(widths) + widths.total()

    marks = [mark for mark in SEPARATORS if mark in text and mark != " "] or [","]
    best = marks[0] if len(marks) == 1 else max(marks, key=score)
    is_common = 2 * sum(best in line for line in lines) >= n_lines
    if (is_common and best in lines[0]) or not set(map(name_key, asked)).isdisjoint(map(name_key, lines)):
        return best  # a name that fills a line is that of the only column
    n_spaced = max(_n_alike(_widths(form, " ")) for form in (text, _single_spaced(text)))
    n_spaced += text.startswith('"')  # R's header is one cell short
    if is_common:  # either the first line is a title, or the marks are inside cells, as decimal commas are
        return " " if n_spaced >= n_lines > 2 and re.search(r"\d", lines[1]) else best
    return " " if n_spaced > max(0.8 * n_lines, 1) else best


def _mend_spaced_head(rows: list[list[str]], is_quoted: bool) -> None:
    """Make each title one cell again, and give R's row names the header cell that write.table leaves out."""
    width = Counter(map(len, filter(None, rows[1:]))).most_common(1)[0][0] if any(rows[1:]) else 0
    if is_quoted and len(rows[0]) == width - 1:
        rows[0].insert(0, "")
    for row in takewhile(lambda row: width and (len(row) != width or row[0] == "#"), rows):
        row[:] = [" ".join(row)]


def _single_spaced(text: str) -> str:
    return single_spaced(text.encode()).decode()


def _is_aligned(text: str) -> bool:
    """Whether runs of spaces line the columns up, rather than stand for empty cells."""
    single = _single_spaced(text)
    return single != text and _n_alike(_widths(single, " ")) >= _n_alike(_widths(text, " "))


def whole_rows(chunks: Iterator[bytes], name: str, separator: str, skip: int) -> Iterator[bytes]:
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


def _has_closing_separator(block: bytes, separator: str) -> bool:
    data = np.frombuffer(block, np.uint8)
    lasts = np.append(np.flatnonzero(data == ord("\n")), len(data)) - 1
    lasts = lasts[lasts > 0]
    return bool((data[lasts - (data[lasts] == ord("\r"))] == ord(separator)).any())


def cell_counts(block: bytes, separator: str) -> Ints:
    """How many cells each row has, or 0 if it is blank."""
    data = np.frombuffer(b"\n" + block.removesuffix(b"\n") + b"\n", np.uint8)
    ends, marks, quotes = (np.flatnonzero(data == ord(sign)) for sign in ("\n", separator, '"'))
    if len(quotes) % 2 or not np.isin(data[quotes[::2] - 1], list(f'{separator}\n"'.encode())).all():  # as in: 5" pipe
        return np.array([len(row) if any(row) else 0 for row in split_rows(block.decode(), separator)])
    ends = ends[quotes.searchsorted(ends) % 2 == 0]
    n_quoted = np.append(0, np.diff(marks.searchsorted(quotes))[::2].cumsum())  # marks inside the first k quoted cells
    counts = np.diff(marks.searchsorted(ends) - n_quoted[quotes.searchsorted(ends) // 2]) + 1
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
    lines = pl.Series([block.removesuffix(b"\n")]).cast(pl.String).str.split("\n")[0]
    return frame.filter(lines.str.strip_chars(" \r") != "") if len(lines) == frame.height else frame
