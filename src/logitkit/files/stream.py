"""Many files read as one table, a batch at a time."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from logitkit.errors import InputError
from logitkit.files.cells import is_blank
from logitkit.files.columns import ColumnType, Context, Parser, choose_parser
from logitkit.files.dates import Dates
from logitkit.files.numbers import Numbers
from logitkit.files.source import ROW
from logitkit.files.table import FilePath, Table, TableFile, name_key, open_table
from logitkit.files.typed import settle, strictly

TABLE_NAME = re.compile(r"[^._].*\.(?:(?:csv|tsv)(?:\.gz)?|parquet|pq)", re.IGNORECASE)


def expand(pattern: FilePath) -> list[str]:
    """The files that a path, a folder or a glob names, in sorted order."""
    name = os.path.expanduser(pattern)
    if os.path.isdir(name):
        found = [os.path.join(name, entry) for entry in os.listdir(name) if TABLE_NAME.fullmatch(entry)]
    elif os.path.exists(name) or "://" in name or glob.escape(name) == name:
        return [name]
    else:
        found = glob.glob(name, recursive=True)
    if not (files := sorted(filter(os.path.isfile, found))):
        raise InputError(f"No table file matches {name}.")
    return files


class TableStream:
    """Iterates, any number of times, over tables of one schema. Numbers are Float64 and dates are Datetime.

    A column's type is settled by the first batch that has a value in it; a later cell that does not fit is an error.
    """

    def __init__(
        self,
        files: Sequence[FilePath | TableFile],
        columns: Iterable[str] | None = None,
        *,
        types: Mapping[str, ColumnType] | None = None,
        categorical: Collection[str] = (),
        dates: bool = True,
        **options: Any,
    ) -> None:
        self.files = [file if isinstance(file, TableFile) else open_table(file, **options) for file in files]
        self.header = self.files[0].header
        self.size = sum(file.size for file in self.files)
        self.columns = list(dict.fromkeys(self.header if columns is None else columns))
        for file in self.files[1:]:
            _check_same_columns(self.files[0], file)
        self._notes: list[str] = []
        self._types = types or {}
        self._parsers: dict[str, Parser] = {}
        self._file_parsers: dict[tuple[str, str], Parser] = {}
        self._dtypes: dict[str, pl.DataType] = {}
        for file, cells in self._cells():
            context = file.context(cells[ROW], self._notes, self.files)
            for name in self.columns:
                if name not in self._parsers and _has_values(column := cells[name]):
                    self._parsers[name], values = settle(
                        column, context, self._types.get(name), name in categorical, dates
                    )
                    self._dtypes[name] = _common_dtype(column, values)
            if len(self._parsers) == len(self.columns):
                break
        self.schema = pl.Schema({name: self._dtypes.get(name, pl.Float64()) for name in self.columns})

    @property
    def notes(self) -> list[str]:
        """Complete once every file has been read."""
        shared = set.intersection(*(set(file.notes) for file in self.files))
        each = [note if note in shared else f"{file.name}: {note}" for file in self.files for note in file.notes]
        return list(dict.fromkeys(each + self._notes))

    def __iter__(self) -> Iterator[Table]:
        for file, cells in self._cells():
            context = file.context(cells[ROW], self._notes, self.files)
            values = []
            for name, dtype in self.schema.items():
                parser = self._parser(name, cells[name], context)
                values.append(_cast(strictly(cells[name], parser, context), dtype, file))
            yield Table(pl.DataFrame(values), self._notes, file.name, cells[ROW])

    def _parser(self, name: str, cells: pl.Series, context: Context) -> Parser:
        parser = self._parsers.get(name) or Numbers(".")
        if isinstance(parser, Dates) and not parser.settled:
            parser = self._parsers[name] = choose_parser(cells, context, "date")
        elif isinstance(parser, Numbers):  # each file has its own decimal mark
            parser = self._file_parsers.get((context.name, name)) or choose_parser(cells, context, "number")
            if parser.settled:
                self._file_parsers[context.name, name] = parser
        return parser

    def _cells(self) -> Iterator[tuple[TableFile, pl.DataFrame]]:
        for file in self.files:
            names = file.match(self.columns)
            numbers = [column for name, column in names.items() if self._may_be_numbers(name)]
            for cells in file.cells(list(dict.fromkeys(names.values())), numbers):
                if cells.height:
                    yield (
                        file,
                        pl.DataFrame({name: cells[column] for name, column in names.items()} | {ROW: cells[ROW]}),
                    )

    def _may_be_numbers(self, name: str) -> bool:
        if name in self._parsers:
            return isinstance(self._parsers[name], Numbers)
        return self._types.get(name, "number") == "number"


def _has_values(cells: pl.Series) -> bool:
    present = cells.drop_nulls()
    return len(present) > 0 and (cells.dtype != pl.String or not is_blank(present.unique()).all())


def _common_dtype(cells: pl.Series, values: pl.Series) -> pl.DataType:
    """A decimal may turn up in any later batch, but IDs too long for a float must stay exact."""
    if cells.dtype == pl.Enum:
        return cells.dtype
    if values.dtype.is_integer() and not (values.cast(pl.Float64).abs() >= 2**53).any():
        return pl.Float64()
    return values.dtype


def _cast(values: pl.Series, dtype: pl.DataType, file: TableFile) -> pl.Series:
    cast = values.cast(dtype, strict=False)
    if cast.null_count() > values.null_count():
        odd = values.filter(cast.is_null()).drop_nulls()[0]
        raise InputError(f"Column {values.name!r} of {file.name} has {odd!r}, but is {dtype} in the first file.")
    return cast


def _check_same_columns(first: TableFile, file: TableFile) -> None:
    expected, found = ({name_key(name): name for name in each.header} for each in (first, file))
    lacks = [f"lacks {name!r}" for key, name in expected.items() if key not in found]
    adds = [f"adds {name!r}" for key, name in found.items() if key not in expected]
    if lacks or adds:
        raise InputError(
            f"The columns of {file.name} differ from those of {first.name}: it {', '.join((lacks + adds)[:10])}."
        )
