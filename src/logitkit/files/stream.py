"""Many files read as one table, a batch at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import TypeVar

import polars as pl

from logitkit.errors import InputError
from logitkit.files.cells import is_blank
from logitkit.files.columns import Context, Parser, as_text, choose_parser
from logitkit.files.dates import Dates, without_midnight
from logitkit.files.labels import Labels
from logitkit.files.names import check_same_columns
from logitkit.files.numbers import Numbers, narrowed
from logitkit.files.parquet import Parquet
from logitkit.files.source import ROW
from logitkit.files.table import Table, TableFile
from logitkit.files.typed import settle, strictly, typed_column

Answer = TypeVar("Answer")


class Retyped(Exception):
    """Later rows have shown that a column was read wrongly. The stream now knows better, so start again."""


class TableStream:
    """Iterates, any number of times, over batches that are typed as the whole table would be.

    A column's type comes from the first batch that has a value in it, and a later batch that overturns it raises
    `Retyped`. Batches share no schema: whole numbers are integers, and Parquet keeps its own types.
    """

    def __init__(
        self,
        files: Sequence[TableFile],
        columns: Iterable[str],
        *,
        categorical: Collection[str] = (),
        dates: bool = True,
    ) -> None:
        self.files, self.columns = list(files), list(dict.fromkeys(columns))
        for file in self.files[1:]:
            check_same_columns(self.files[0].source, file.source)
        self._categorical, self._dates = categorical, dates
        self._notes: list[str] = []
        self._parsers: dict[str, Parser] = {}
        self._file_parsers: dict[tuple[str, str], Parser] = {}
        self._dtypes: dict[str, pl.DataType] = {}  # for a batch in which the column is empty
        self._first_met: dict[str, tuple[str, pl.DataType | None]] = {}  # the file, and any type that it declares
        self._sure: set[str] = set()
        context = None
        for file, cells in self._cells():
            context = file.context(cells[ROW], self._notes, self.files)
            for name in self.columns:
                if name not in self._parsers and _has_values(column := cells[name]):
                    self._parsers[name], values = settle(column, context, None, name in categorical, dates)
                    self._dtypes[name] = column.dtype if column.dtype == pl.Enum else values.dtype
                    self._first_met[name] = file.name, column.dtype if context.self_typed else None
            if len(self._parsers) == len(self.columns):
                break
        if context is None:
            raise InputError(f"{self.files[0].name} has a header but no rows of data.")
        for file in self.files:
            if isinstance(file.source, Parquet):
                file.source.in_bulk = True

    def until_settled(self, work: Callable[[], Answer]) -> Answer:
        """Do work that reads this stream, and start it again whenever a column changes type: at most once for each."""
        while True:
            with suppress(Retyped):
                return work()

    @property
    def notes(self) -> list[str]:
        """Complete once every file has been read."""
        shared = set.intersection(*(set(file.notes) for file in self.files))
        each = [note if note in shared else f"{file.name}: {note}" for file in self.files for note in file.notes]
        return list(dict.fromkeys(each + self._notes))

    def __iter__(self) -> Iterator[Table]:
        for file, cells in self._cells():
            context = file.context(cells[ROW], self._notes, self.files)
            values = [self._typed(cells[name], context) for name in self.columns]
            yield Table(pl.DataFrame(values), self._notes, file.name, cells[ROW])
        self._sure.update(self.columns)

    def split(self, n_cells: int) -> Iterator["TableStream"]:
        """Streams for other processes to read: each text file, and slices of the Parquet ones."""
        step = max(n_cells // len(self.columns), 1)
        for file in self.files:
            rows = file.source.rows if isinstance(file.source, Parquet) else range(1)
            for start in rows[::step]:
                part, own = copy(self), copy(file)
                part.files, own.source = [own], copy(file.source)
                if isinstance(own.source, Parquet):
                    own.source.rows = rows[start : start + step]
                yield part

    def reconcile(self, parts: Sequence["TableStream"]) -> None:
        """Take in what the streams of `split` found. Raises `Retyped` if they did not all read a column alike."""
        files, is_alike = {file.name: file for file in self.files}, True
        for part in parts:
            for name, theirs in part._parsers.items():
                ours = self._parsers[name]
                if type(theirs) is not type(ours):
                    self._review(name, part.files[0].name, isinstance(theirs, Labels))
                    raise Retyped
                if isinstance(ours, Labels) and isinstance(theirs, Labels):
                    is_alike &= all([ours.spellings.setdefault(*item) == item[1] for item in theirs.spellings.items()])  # noqa: C419
            self._notes += part._notes
            files[part.files[0].name].notes += part.files[0].notes
        if not is_alike:
            raise Retyped

    def _typed(self, cells: pl.Series, context: Context) -> pl.Series:
        name = cells.name
        if name not in self._parsers or cells.null_count() == len(cells):
            return pl.Series(name, dtype=self._dtypes.get(name, pl.Float64())).clear(len(cells))
        first, declared = self._first_met[name]
        if context.self_typed and declared is not None and name not in self._categorical:
            if _kind(cells.dtype) != _kind(declared):
                raise InputError(f"Column {name!r} is {cells.dtype} in {context.name}, but {declared} in {first}.")
            if cells.dtype == declared != pl.String:
                return typed_column(cells, context, None, False, self._dates)
        was, is_text = type(self._parsers[name]), cells.dtype == pl.String
        if name not in self._sure and is_text and was is not Dates and _has_values(glimpse := _glimpse(cells)):
            with suppress(InputError):
                if type(choose_parser(glimpse, replace(context, notes=[]), None, dates=False)) is not was:
                    self._review(name, context.name, False)
        if type(self._parsers[name]) is not was:
            raise Retyped
        parser = self._parser(name, cells, context)
        try:
            values = strictly(cells, parser, context)
        except InputError:
            if name not in self._categorical or isinstance(parser, Labels):
                raise
            self._review(name, context.name, True)
            raise Retyped from None
        if context.self_typed and not is_text:
            return cells if cells.dtype == declared and not cells.dtype.is_numeric() else values
        return without_midnight(values) if isinstance(parser, Dates) else narrowed(values)

    def _review(self, name: str, doubted_in: str, has_words: bool) -> None:
        """Settle a column for good, from cells all along it. Words in only some files are an error, not labels."""
        self._sure.add(name)
        parser: Parser = Labels()
        if not (has_words and name in self._categorical):
            notes: list[str] = []
            context = self.files[0].context(pl.Series(dtype=pl.Int64), notes, self.files)
            cells = pl.concat(_glimpse(as_text(batch)) for batch in context.all_batches(name)).alias(name)
            parser = choose_parser(cells, replace(context, locate=lambda _: doubted_in), None, self._dates)
            is_foreign = doubted_in != self._first_met[name][0] and name not in self._categorical
            if isinstance(parser, Labels) and is_foreign and not notes:  # a note tells of codes such as 007
                return
            self._notes += notes
        if type(parser) is not type(self._parsers[name]):
            self._parsers[name], self._dtypes[name] = parser, parser(pl.Series(dtype=pl.String)).dtype

    def _parser(self, name: str, cells: pl.Series, context: Context) -> Parser:
        parser = self._parsers[name]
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
            others = {name for name, parser in self._parsers.items() if not isinstance(parser, Numbers)}
            numbers = {column for name, column in names.items() if name not in others}
            for cells in file.cells(list(dict.fromkeys(names.values())), numbers):
                if cells.height:
                    yield file, pl.DataFrame({name: cells[column] for name, column in (names | {ROW: ROW}).items()})


def _glimpse(cells: pl.Series) -> pl.Series:
    """A few cells from all along a batch, among them any with a leading zero, which can make the rest codes."""
    return pl.concat([cells.gather_every(len(cells) // 200 + 1), cells.filter(cells.str.contains(r"^0\d")).head(1)])


def _kind(dtype: pl.DataType) -> str:
    return "number" if dtype.is_numeric() or dtype == pl.Boolean else "date" if dtype.is_temporal() else "label"


def _has_values(cells: pl.Series) -> bool:
    present = cells.drop_nulls()
    return len(present) > 0 and (cells.dtype != pl.String or not is_blank(present.unique()).all())
