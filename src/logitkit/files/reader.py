"""One file, opened by its content and read whole or in batches."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import cache, partial
from itertools import starmap
from pathlib import Path
from threading import Thread
from typing import Any

import polars as pl

from logitkit import threads
from logitkit.arrays import Ints
from logitkit.design.values import suggestion
from logitkit.errors import DataGone, InputError
from logitkit.files.data_rows import DataRows
from logitkit.files.delimited import Delimited
from logitkit.files.grid import ROW, CellGrid, with_last
from logitkit.files.layout import columns_called
from logitkit.files.locations import FilePath, expand, partition_keys, rereadable
from logitkit.files.options import ReadOptions
from logitkit.files.parquet import Parquet
from logitkit.files.rules import ColumnType, ColumnUses, Context, Rule, as_text, notes_of, read_column, signs_of
from logitkit.files.statistical import Statistical

MIN_THREADED_ROWS = 100_000  # for typing columns side by side
STATISTICAL = {  # by pyreadstat's name for each
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*",
}
# Read as delimited text, these would get a message that is beside the point.
UNREAD = {
    "compressed, but not by gzip": rb"BZh[1-9]1AY|\xfd7zXZ|\(\xb5/\xfd|7z\xbc\xaf",
    "an Arrow or Feather file": rb"ARROW1\0",
    "HTML or XML": rb"(?i)\s*<(?:!doctype|html|table|\?xml)\b",
    "JSON": rb'[\s\[]*\{\s*"',
}
ANSWER_SECONDS = 2.0  # a healthy pool of polars' threads takes under a millisecond


@dataclass(frozen=True, slots=True)
class FileRows:
    """The values of a file's rows, or of one batch of them."""

    frame: pl.DataFrame
    notes: list[str]
    name: str
    rows: pl.Series  # each frame row's number in the file, as a spreadsheet shows it
    signs: dict[str, str]  # "%", a currency or "" for each column of numbers whose text shows which
    categories: Mapping[str, bool]  # declared categories that an Enum cannot describe, and whether each is ordered

    @property
    def origin(self) -> Ints:
        """`rows` counted from 0, which makes the messages of a `design.Table` number rows as the file does."""
        return self.rows.to_numpy().astype(int) - 1

    def locate(self, index: int) -> str:
        return locate(self.name, self.rows, index)


@dataclass(frozen=True, slots=True)
class Batch(FileRows):
    """Rows to be scored, of which none is dropped or refused."""

    cells: pl.DataFrame  # every column, untouched
    problems: pl.Series  # why a row has an unreadable cell, else null


def locate(name: str, rows: pl.Series, index: int) -> str:
    return f"row {rows[int(index)]:,} of {name}"


class TableFile:
    """An opened file. Its format and header are known, and its rows are read on demand."""

    def __init__(self, path: FilePath, options: ReadOptions, keys: Mapping[str, pl.Series] | None = None) -> None:
        """`keys` are columns that have one value in the whole file, and are written in its path."""
        require_working_reader()
        self.options = options
        name = "standard input" if path == "-" else os.fspath(path)
        try:
            self.path, self.is_named = rereadable(path, self), os.path.isfile(os.path.expanduser(name))
            self.size, self._opened_as = self.path.stat().st_size, self.stamp()
            self.grid = _open_grid(self.path, name, options)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
        self.name, self.notes = self.grid.name, self.grid.notes
        self._keys = {key: value for key, value in (keys or {}).items() if key not in self.grid.layout.header}
        self._ahead: Future[pl.DataFrame] | None = None

    @property
    def header(self) -> list[str]:
        return list(self._written)

    @property
    def _written(self) -> dict[str, str]:
        return self.grid.layout.header | {key: key for key in self._keys}

    def stamp(self) -> tuple[int, int] | None:
        """Something that changes whenever the file does. None if it is not there."""
        found = self.path.stat() if self.path.is_file() else None
        return found and (found.st_size, found.st_mtime_ns)

    def require_unchanged(self) -> None:
        if self.stamp() != self._opened_as:
            raise DataGone(f"{self.name} has been changed or removed since the fit began to read it. Fit again.")

    def find_header(self, names: Collection[str]) -> list[str]:
        """If the header lacks names that the user asked for, look for a row that has them. Returns those not found."""
        if all(columns_called(self._written, names).values()):
            return []
        if self._ahead:
            wait([self._ahead])
            self._ahead = None
        self.grid.lay_out(names)
        return [name for name, found in columns_called(self._written, names).items() if not found]

    def match_all(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The entries of `header` that each name refers to, whatever its padding or case."""
        matches = columns_called(self._written, names)
        for name, found in matches.items():
            if not found:
                raise InputError(f"{self.name} has no column {name!r}. {suggestion(name, self.header, 'columns')}")
        return matches

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The same, for names that must each refer to one."""
        matches = self.match_all(names)
        for name, found in matches.items():
            if len(found) > 1:
                raise InputError(f"{self.name} has {len(found)} columns named {name!r}. Give each its own name.")
        return {name: found[0] for name, found in matches.items()}

    def read_ahead(self, exact: Collection[str]) -> None:
        """Start on a text file's cells in another thread, for the next `read`. It parses every column in any case.

        `exact` should hold the columns that `read` will need as text, or else the file is read again.
        """
        if self.grid.separator is not None:
            pool = threads.Pool(1)
            self._ahead = pool.submit(lambda: self._all_cells(self.header, set(self.header) - set(exact)).rechunk())
            pool.shutdown(wait=False)

    def read(
        self,
        columns: Iterable[str] | None = None,
        *,
        types: Mapping[str, ColumnType] | None = None,
        **uses: Any,
    ) -> FileRows:
        """The named columns, or all. A cell that does not fit its column is an error. For `uses`, see `ColumnUses`."""
        column_uses, types = ColumnUses(**uses), types or {}
        asked = None if columns is None else list(columns)
        self.find_header([*(asked or ()), *types])
        names = {column: column for column in self.header} if asked is None else self.match(asked)
        kinds = {column: types[name] for name, column in self.match(types).items()}
        given = {name: Rule(name, kinds[column]) for name, column in names.items() if column in kinds}
        texts = {*column_uses.exact, *(name for name, rule in given.items() if rule.kind != "number")}
        cells = self._whole(list(dict.fromkeys(names.values())), {names[name] for name in names.keys() & texts})
        context = self.context(cells[ROW])

        def read_one(name: str) -> tuple[Rule | None, pl.Series]:
            column, rule = names[name], given.get(name)
            stored = cells[column].alias(name)
            if rule is None and self.grid.is_typed:
                levels = None if name in column_uses.arithmetic else self.grid.levels(column)
                return None, self.grid.as_declared(column, stored, levels)
            if rule is None:
                return read_column(stored, context, column_uses)
            if rule.labels and self.grid.is_typed:
                return None, self._labels(column, stored)
            return rule, rule.read(stored, context, is_inferred=False)

        with threads.Pool(pl.thread_pool_size()) as pool:
            done = list((pool.map if cells.height > MIN_THREADED_ROWS else map)(read_one, names))
        rules = [rule for rule, _ in done if rule]
        for rule in rules:
            if rule.labels:
                rule.labels.settle()
        frame = pl.DataFrame([values for _, values in done])
        return FileRows(
            frame, self.notes + notes_of(rules), self.name, cells[ROW], signs_of(rules), self.categories(names)
        )

    def categories(self, names: Mapping[str, str]) -> dict[str, bool]:
        declared = self.grid.categories
        return {name: declared[column] for name, column in names.items() if column in declared}

    def _labels(self, column: str, cells: pl.Series) -> pl.Series:
        """A typed file's labels, unrepaired. Dates stay dates, which the design spells as it did in the fit."""
        return cells if cells.dtype == pl.Datetime else as_text(self.grid.labelled(column, cells))

    def _whole(self, columns: list[str], texts: set[str]) -> pl.DataFrame:
        """The cells of `read_ahead` if they will do, which needs the columns among `texts` to be still unparsed."""
        ahead, self._ahead = self._ahead, None
        cells = ahead.result() if ahead else None
        if cells is None or any(cells[column].dtype != pl.String for column in texts):
            cells = self._all_cells(columns, set(columns) - texts)
        if cells.is_empty():
            raise InputError(f"{self.name} has a header but no rows of data.")
        return cells

    def _all_cells(self, columns: list[str], numbers: Collection[str]) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        for frame in self.cells(columns, numbers, whole=True):
            if frames and frame.schema != frames[0].schema:  # a later block was not plain numbers after all
                return pl.concat(self.cells(columns, whole=True))
            frames.append(frame)
        return pl.concat(frames)

    def batches(self, types: Mapping[str, ColumnType]) -> Iterator[Batch]:
        """Every row in order, in one batch or more. A cell that does not fit its type is null, with a reason.

        The notes of the last batch are those of the whole file.
        """
        self.find_header(types)
        names, written = self.match(types), self._written
        # The untouched cells go under their names as written, unless those are repeated or all empty.
        original = written if len(set(written.values())) == len(written) and any(written.values()) else {}
        rules = {name: Rule(name, kind) for name, kind in types.items()}
        for cells in self.cells(self.header, keep_all=True):
            context = self.context(cells[ROW], [self])
            problems = pl.Series("problem", dtype=pl.String).extend_constant(None, cells.height)
            values = []
            for name, column in names.items():
                given, rule = cells[column].alias(name), rules[name]
                if rule.labels and self.grid.is_typed:
                    values.append(self._labels(column, given))
                    continue
                value, bad, what = rule.convert(given, context)
                values.append(value.cast(pl.Float64) if rule.kind == "number" else value)
                if len(bad):
                    problems = problems.scatter(bad, f"{name} is not {what}: " + given.gather(bad).cast(str))
            if self.grid.short_rows:
                is_short = cells[ROW].is_in(self.grid.short_rows)
                values = [value.zip_with(~is_short, value.clear(len(value))) for value in values]
                problems = problems.set(is_short, "the row has fewer cells than the header")
            notes = self.notes + notes_of(rules.values())
            untouched = cells.drop(ROW).rename(original)
            yield Batch(pl.DataFrame(values), notes, self.name, cells[ROW], {}, {}, untouched, problems)

    def cells(
        self, columns: list[str], numbers: Collection[str] = (), *, whole: bool = False, keep_all: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Batches of the data rows, with ROW. Columns among `numbers` may come already parsed."""
        grid, stored = self.grid, list(self.grid.layout.header)
        if grid.is_typed:
            frames = grid.frames([name for name in columns if name not in self._keys] or stored[:1], (), whole=whole)
        else:  # blank rows and totals are known by all their cells, not only those asked for
            data_rows = DataRows(grid, keep_all)
            frames = starmap(data_rows, with_last(grid.frames(stored, set(numbers) - set(self._keys), whole=whole)))
        keys = {key: value if grid.is_typed else value.cast(pl.String) for key, value in self._keys.items()}
        for frame in frames:
            yield pl.DataFrame(
                [keys[name].new_from_index(0, len(frame)) if name in keys else frame[name] for name in [*columns, ROW]]
            )

    def text_batches(self, name: str) -> Iterator[pl.Series]:
        column = self.match([name])[name]
        for cells in self.cells([column]):
            yield as_text(self.grid.labelled(column, cells[column])).alias(name)

    def context(self, rows: pl.Series, files: Sequence["TableFile"] = ()) -> Context:
        """`files` hold the whole table, if these rows are only a batch of it."""

        @cache
        def other_cells() -> pl.Series:
            head = next(self.cells(self.header)).head(500)
            return pl.concat([pl.Series(dtype=pl.String), *(column for column in head if column.dtype == pl.String)])

        def batches_in(files: Sequence[TableFile], name: str) -> Iterator[pl.Series]:
            return (cells for file in files for cells in file.text_batches(name))

        own, every = partial(batches_in, [self] if files else []), partial(batches_in, files)
        where = partial(locate, self.name, rows)
        return Context(self.options, self.name, self.grid.separator, other_cells, where, own, every)


def open_table(path: FilePath, **options: Any) -> TableFile:
    """Find a file's format and header. `options` are the fields of `ReadOptions`."""
    return TableFile(path, ReadOptions(**options))


def open_tables(pattern: FilePath, **options: Any) -> list[TableFile]:
    """The same for each file that a path, a folder or a glob names. Partition keys, as in year=2024/, are columns."""
    require_working_reader()
    paths, settings = expand(pattern), ReadOptions(**options)
    return [TableFile(path, settings, keys) for path, keys in zip(paths, partition_keys(paths, pattern), strict=True)]


def read_table(
    path: FilePath,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, ColumnType] | None = None,
    exact: Collection[str] = (),
    categorical: Collection[str] = (),
    dates: bool = True,
    **options: Any,
) -> FileRows:
    """Read a whole file into a typed frame. `exact` names identifiers, of which no two are merged."""
    return open_table(path, **options).read(columns, types=types, exact=exact, categorical=categorical, dates=dates)


def _open_grid(path: Path, name: str, options: ReadOptions) -> CellGrid:
    """A file's format is known by its first bytes, whatever its name."""
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"PAR1\x15"):
        return Parquet(path, name)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from logitkit.files.workbook import Workbook

        return Workbook(path, name, options)
    for kind, pattern in STATISTICAL.items():
        if re.match(pattern, start):
            return Statistical(path, name, kind, options.encoding)
    for what, pattern in UNREAD.items():
        if options.header_row is None and re.match(pattern, start):  # a table may follow a line of metadata
            raise InputError(f"{name} is {what}. Save it as CSV, Excel or Parquet.")
    return Delimited(path, name, options)


def require_working_reader() -> None:
    """Polars waits for ever in a process that was forked after its threads had started."""
    if threads.may_be_forked() and not _pool_answers(os.getpid()):
        raise InputError(
            "Files cannot be read in this process: it was forked from one that had used polars, whose threads do not "
            'survive a fork. Start processes with multiprocessing.get_context("spawn"), or pass a pandas frame.'
        )


@cache
def _pool_answers(process: int) -> bool:
    query = Thread(target=pl.LazyFrame({"a": [2, 1], "b": [1, 2]}).sort("a", "b").collect, daemon=True)
    query.start()
    query.join(ANSWER_SECONDS)
    return not query.is_alive()
