"""One file, opened by its content and read whole or in batches."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import polars as pl

from logitkit.arrays import Ints
from logitkit.errors import InputError
from logitkit.files.columns import ColumnType, Context, Parser, choose_parser, convert
from logitkit.files.decoding import GZIP
from logitkit.files.delimited import Delimited
from logitkit.files.footer import data_rows
from logitkit.files.formats import open_source
from logitkit.files.names import match_names
from logitkit.files.options import ReadOptions
from logitkit.files.parquet import Parquet
from logitkit.files.paths import FilePath, rereadable
from logitkit.files.source import ROW, with_last
from logitkit.files.typed import typed_column

MIN_THREADED_ROWS = 100_000  # for typing columns side by side


@dataclass(frozen=True, slots=True)
class Table:
    frame: pl.DataFrame
    notes: list[str]
    name: str
    rows: pl.Series  # each frame row's number in the file, as a spreadsheet shows it

    @property
    def origin(self) -> Ints:
        """`rows` counted from 0, which makes the messages of a `frames.Table` number rows as the file does."""
        return self.rows.to_numpy().astype(int) - 1

    def locate(self, index: int) -> str:
        return locate(self.name, self.rows, index)


@dataclass(frozen=True, slots=True)
class Batch(Table):
    cells: pl.DataFrame  # every column, untouched
    problems: pl.Series  # why a row has an unreadable cell, else null


def locate(name: str, rows: pl.Series, index: int) -> str:
    return f"row {rows[int(index)]:,} of {name}"


class TableFile:
    def __init__(self, path: FilePath, options: ReadOptions) -> None:
        self.options = options
        name = "standard input" if path == "-" else os.fspath(path)
        try:
            self.path, self.is_named = rereadable(path, self), os.path.isfile(os.path.expanduser(name))
            self.size = self.path.stat().st_size
            self.source = open_source(self.path, name, options)
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
        self.name, self.notes, self.header = self.source.name, self.source.notes, list(self.source.header)
        self._ahead: Future[pl.DataFrame] | None = None

    def stamp(self) -> tuple[int, int] | None:
        """Something that changes whenever the file does. None if it is not there."""
        found = self.path.stat() if self.path.is_file() else None
        return found and (found.st_size, found.st_mtime_ns)

    def n_cells(self, n_columns: int) -> int:
        """About how many are held at once when that many columns are read whole. Text is parsed in all its columns."""
        if isinstance(self.source, Parquet):
            return len(self.source.rows) * n_columns
        if not isinstance(self.source, Delimited):
            return 0  # a workbook can only be loaded whole
        with self.path.open("rb") as file:
            return self.size * (4 if file.read(2) == GZIP else 1) // 8  # gzipped or not, at 8 bytes a cell

    def match(self, names: Iterable[str]) -> dict[str, str]:
        """The entry of `header` that each name refers to, whatever its padding or case."""
        return match_names(self.source, names)

    def read_ahead(self) -> None:
        """Start on a text file's cells in another thread, for the next `read`. It parses every column in any case."""
        if self.source.separator is not None:
            pool = ThreadPoolExecutor(1)
            self._ahead = pool.submit(lambda: self._all_cells(self.header, set(self.header)).rechunk())
            pool.shutdown(wait=False)

    def read(
        self,
        columns: Iterable[str] | None = None,
        *,
        types: Mapping[str, ColumnType] | None = None,
        categorical: Collection[str] = (),
        dates: bool = True,
    ) -> Table:
        """The named columns, or all. A cell that does not fit its column is an error."""
        names = self.match(self.header if columns is None else columns)
        kinds = {column: (types or {})[name] for name, column in self.match(types or {}).items()}
        numbers = {column for column in names.values() if kinds.get(column, "number") == "number"}
        ahead, self._ahead = self._ahead.result() if self._ahead else None, None
        cells = self._all_cells(list(dict.fromkeys(names.values())), numbers) if ahead is None or kinds else ahead
        if cells.is_empty():
            raise InputError(f"{self.name} has a header but no rows of data.")
        context = self.context(cells[ROW], [])

        def typed(name: str) -> tuple[pl.Series, list[str]]:
            column, own = names[name], replace(context, notes=[])
            return typed_column(
                cells[column].alias(name), own, kinds.get(column), name in categorical, dates
            ), own.notes

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            done = list((pool.map if cells.height > MIN_THREADED_ROWS else map)(typed, names))
        notes = [*self.notes, *(note for _, said in done for note in said)]
        return Table(pl.DataFrame([values for values, _ in done]), notes, self.name, cells[ROW])

    def _all_cells(self, columns: list[str], numbers: Collection[str]) -> pl.DataFrame:
        frames: list[pl.DataFrame] = []
        for frame in self.cells(columns, numbers, whole=True):
            if frames and frame.schema != frames[0].schema:  # a later block was not plain numbers after all
                return pl.concat(self.cells(columns, whole=True))
            frames.append(frame)
        return pl.concat(frames)

    def batches(self, types: Mapping[str, ColumnType]) -> Iterator[Batch]:
        """Every row in order, in one batch or more. A cell that does not fit its type is null, with a reason."""
        names = self.match(types)
        written = self.source.header
        original = written if len(set(written.values())) == len(written) else {}
        parsers: dict[str, Parser] = {}
        notes: list[str] = []
        for cells in self.cells(self.header, keep_blank=True):
            context = self.context(cells[ROW], notes, [self])
            problems = pl.Series("problem", dtype=pl.String).extend_constant(None, cells.height)
            values = []
            for name, column in names.items():
                given = cells[column].alias(name)
                parser = parsers.get(name) or choose_parser(given, context, types[name])
                if parser.settled:
                    parsers[name] = parser
                value, bad = convert(given, parser)
                values.append(value.cast(pl.Float64) if types[name] == "number" else value)
                if len(bad):
                    problems = problems.scatter(bad, f"{name} is not {parser.what}: " + given.gather(bad).cast(str))
            untouched = cells.drop(ROW).rename(original)
            said = list(dict.fromkeys(self.notes + notes))
            yield Batch(pl.DataFrame(values), said, self.name, cells[ROW], untouched, problems)

    def cells(
        self, columns: list[str], numbers: Collection[str] = (), *, whole: bool = False, keep_blank: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Batches of the data rows, with ROW. Columns among `numbers` may come already parsed."""
        if self.source.self_typed:
            yield from self.source.frames(columns, numbers, whole=whole)
            return
        # Blank rows and totals are known by all their cells, not only those asked for.
        for frame, last in with_last(self.source.frames(self.header, numbers, whole=whole)):
            rows = data_rows(frame, self.source, last=last, keep_blank=keep_blank)
            yield pl.DataFrame([rows[name] for name in [*columns, ROW]])

    def context(self, rows: pl.Series, notes: list[str], files: Sequence["TableFile"] = ()) -> Context:
        """`files` hold the rest of the table, if these rows are only a batch of it."""

        @cache
        def other_cells() -> pl.Series:
            head = next(self.cells(self.header)).head(500)
            return pl.concat([pl.Series(dtype=pl.String), *(column for column in head if column.dtype == pl.String)])

        def all_batches(name: str) -> Iterator[pl.Series]:
            return (cells[:, 0] for file in files for cells in file.cells([file.match([name])[name]]))

        where, source = partial(locate, self.name, rows), self.source
        return Context(
            self.options, self.name, source.separator, source.self_typed, other_cells, where, notes, all_batches
        )


def open_table(path: FilePath, **options: Any) -> TableFile:
    """Find a file's format and header. `options` are the fields of `ReadOptions`."""
    return TableFile(path, ReadOptions(**options))


def read_table(
    path: FilePath,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, ColumnType] | None = None,
    categorical: Collection[str] = (),
    dates: bool = True,
    **options: Any,
) -> Table:
    """Read a whole file into a typed frame."""
    return open_table(path, **options).read(columns, types=types, categorical=categorical, dates=dates)
