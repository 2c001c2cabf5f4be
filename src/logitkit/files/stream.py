"""Many files read as one table, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, TypeVar

import polars as pl

from logitkit.errors import InputError
from logitkit.files.cells import BLANKS, is_blank
from logitkit.files.grid import ROW, common_order
from logitkit.files.kinds import LEADING_ZERO, as_numbers, kind_of, pooled_sample, sample_of_counts
from logitkit.files.layout import check_same_columns
from logitkit.files.options import MAX_WHOLE_CELLS
from logitkit.files.reader import FileRows, TableFile
from logitkit.files.rules import ColumnUses, Context, Rule, notes_of, signs_of
from logitkit.privacy import Shareable

Answer = TypeVar("Answer")


class Retyped(Exception):
    """Later rows have shown that a column was read wrongly. The stream now knows better, so start again."""


class TableStream:
    """Iterates, any number of times, over batches that are read as the whole table would be.

    A column's rule is first taken from the first batch that has a value in it. If a later batch casts doubt on it,
    the whole column is reviewed, and `Retyped` is raised if the rule changes. So it is at the end of the first pass,
    if some batch was given other labels than the whole column gives. Typed files need none of this.

    Batches share no schema: whole numbers are integers. `uses` are those of `ColumnUses`.
    """

    def __init__(self, files: Sequence[TableFile], columns: Iterable[str], **uses: Any) -> None:
        self.files, self.columns, self._uses = list(files), list(dict.fromkeys(columns)), ColumnUses(**uses)
        for file in self.files:
            file.find_header(self.columns)
            check_same_columns(self.files[0].name, self.files[0].header, file.name, file.header)
        self._is_typed = all(file.grid.is_typed for file in self.files)
        self._notes: list[str] = []
        self._rules: dict[str, Rule] = {}
        self._declared: dict[str, tuple[str, pl.DataType]] = {}  # in the first typed file with a value, and its name
        self._reviewed: set[str] = set()
        self._all_files = self.files  # of which a part, in another process, reads only its own
        self._is_part = False
        self._categories: dict[str, bool] = {}
        self._levels = self._declared_levels()
        self._read_first_values()
        for file in self.files:
            file.grid.prefer_large_reads()

    def until_settled(self, work: Callable[[], Answer]) -> Answer:
        """Do work that reads this stream, and start it again whenever the reading of a column changes."""
        while True:
            with suppress(Retyped):
                return work()

    @property
    def notes(self) -> list[str]:
        """Complete once every file has been read."""
        shared = set.intersection(*(set(file.notes) for file in self.files))
        each = [note if note in shared else f"{file.name}: {note}" for file in self.files for note in file.notes]
        rules = [self._rules[name] for name in self.columns if name in self._rules]
        return list(dict.fromkeys([*each, *self._notes, *notes_of(rules)]))

    @property
    def signs(self) -> dict[str, str]:
        """As in `FileRows`. Complete once every file has been read."""
        return signs_of(self._rules.values())

    def __iter__(self) -> Iterator[FileRows]:
        self._restart()
        for file, cells in self._cells():
            context = file.context(cells[ROW], self._all_files)
            read = self._checked if self._is_typed else self._read
            frame = pl.DataFrame([read(cells[name], context) for name in self.columns])
            yield FileRows(frame, [], file.name, cells[ROW], {}, self._categories if self._is_typed else {})
        if not self._is_part:
            self._settle()

    def split(self, n_cells: int) -> Iterator["TableStream"]:
        """Streams for other processes to read: each file, or slices of it if it is Parquet."""
        for file in self.files:
            for grid in file.grid.parts(max(n_cells // len(self.columns), 1)):
                part, own = copy(self), copy(file)
                part.files, own.grid, part._is_part = [own], grid, True
                part._rules, part._reviewed = deepcopy(self._rules), set(self._reviewed)
                if self._is_typed:
                    part._all_files = part.files
                yield part

    def reconcile(self, parts: Sequence["TableStream"]) -> None:
        """Take in what the streams of `split` found. Raises `Retyped` if they did not read it as the whole would be."""
        for part in parts:
            if changed := {name: rule for name, rule in part._rules.items() if rule.kind != self._rules[name].kind}:
                self._rules |= changed
                self._reviewed.update(changed)
                self._restart()
                raise Retyped
        files = {file.name: file for file in self.files}
        for part in parts:
            files[part.files[0].name].notes += part.files[0].notes
            if not all([self._rules[name].add(theirs) for name, theirs in part._rules.items()]):  # noqa: C419
                self._restart()
                raise Retyped  # and the next read, which knows the column's signs, names the cell that differs
        self._settle()

    def _restart(self) -> None:
        for rule in self._rules.values():
            if rule.labels:
                rule.labels.restart()

    def _declared_levels(self) -> dict[str, list[str]]:
        """One order for each category that the files declare."""
        orders: dict[str, list[list[str]]] = {}
        for file in self.files:
            names = file.match(self.columns)
            for name, column in names.items():
                if name not in self._uses.arithmetic and (order := file.grid.levels(column)) is not None:
                    orders.setdefault(name, []).append(order)
            for name, is_ordered in file.categories(names).items():
                self._categories[name] = is_ordered and self._categories.get(name, True)
        for name in list(self._categories):
            if not self._is_typed or 0 < len(orders.get(name, ())) < len(self.files):
                del self._categories[name]
                orders.pop(name, None)
                self._notes.append(Shareable(f"Only some files declare {name!r} a category, so that was ignored."))
        levels = {}
        for name, declared in orders.items():
            if (order := common_order(declared)) is None:
                order = sorted({level for each in declared for level in each})
                self._categories[name] = False
                self._notes.append(Shareable(f"The files declare different levels for {name!r}, so they were sorted."))
            levels[name] = order
        return levels

    def _read_first_values(self) -> None:
        """Take each column's rule, or its declared type, from the first batch that has a value in it."""
        unmet, has_rows = list(self.columns), False
        for file, cells in self._cells():
            has_rows = True
            for column in filter(_has_values, [cells[name] for name in unmet]):
                unmet.remove(column.name)
                if self._is_typed:
                    self._declared[column.name] = file.name, column.dtype
                else:
                    self._rules[column.name] = self._uses.rule(column, lambda: [column])  # noqa: B023
            if not unmet:
                return
        if not has_rows:
            raise InputError(f"{self.files[0].name} has a header but no rows of data.")
        if not self._is_typed:
            self._rules |= {name: self._uses.as_labels(name) for name in unmet}

    def _checked(self, cells: pl.Series, context: Context) -> pl.Series:
        """A batch of a typed file, if its type goes with the other files'."""
        first, declared = self._declared.get(cells.name, (context.name, cells.dtype))
        if cells.null_count() == len(cells):
            cells = pl.Series(cells.name, dtype=declared).clear(len(cells))
        if _broad_type(cells.dtype) != _broad_type(declared):
            raise InputError(f"Column {cells.name!r} is {cells.dtype} in {context.name}, but {declared} in {first}.")
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:  # different zones cannot be joined
            return cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return cells

    def _read(self, cells: pl.Series, context: Context) -> pl.Series:
        """A batch of text, by its column's rule."""
        name, rule = cells.name, self._rules[cells.name]
        if name not in self._reviewed and self._casts_doubt(cells, rule):
            self._review(name)
        try:
            return rule.read(cells, context)
        except InputError:
            if name not in self._reviewed:
                self._review(name)
            if rule.labels or not self._uses.may_mix(name):
                raise
        self._rules[name] = self._uses.as_labels(name)
        raise Retyped

    def _casts_doubt(self, cells: pl.Series, rule: Rule) -> bool:
        """Whether cells from all along a batch suggest another kind. One leading zero can make the rest codes."""
        if cells.dtype.is_numeric() and rule.kind == "number":
            return False
        few = cells.gather_every(len(cells) // 200 + 1)
        if cells.dtype == pl.String:
            few = pl.concat([few, cells.filter(cells.str.contains(LEADING_ZERO)).head(1)])
        return _has_values(few) and self._uses.rule(few, lambda: [few]).kind != rule.kind

    def _review(self, name: str) -> None:
        """Settle a column's kind for good, from all its cells."""
        self._reviewed.add(name)
        holds: dict[str, set[bool]] = {file.name: set() for file in self._all_files}  # whether each cell is a word

        def batches() -> Iterator[pl.Series]:
            for file in self._all_files:
                for cells in file.text_batches(name):
                    values = cells.unique()
                    holds[file.name].update(as_numbers(values.filter(~is_blank(values))).is_null().unique())
                    yield cells

        rule = self._uses.rule(pooled_sample(batches(), name), batches)
        numbers, words = ([file for file, found in holds.items() if is_word in found] for is_word in (False, True))
        is_split_by_file = numbers and words and set(numbers).isdisjoint(words)
        if rule.kind == "text" and is_split_by_file and not self._uses.may_mix(name):
            raise InputError(
                f"Column {name!r} has only numbers in {numbers[0]}, but only words in {words[0]}. Code it alike in "
                f"every file or, if those are all different categories, write C({name}) in the formula."
            )
        if rule.kind != self._rules[name].kind:
            self._rules[name] = rule
            raise Retyped

    def _settle(self) -> None:
        """After a whole pass, fix each column's labels."""
        labelled = {name: rule.labels for name, rule in self._rules.items() if rule.labels}
        for name, labels in labelled.items():
            # Every batch may have too few different numbers to be a measurement, where the whole column has enough.
            is_open = name not in self._reviewed and not labels.exact
            if is_open and kind_of(sample_of_counts(labels.counts, name)) in ("number", "date"):
                self._review(name)
        self._reviewed.update(self.columns)
        if not all([labels.settle() for labels in labelled.values()]):  # noqa: C419
            raise Retyped

    def _cells(self) -> Iterator[tuple[TableFile, pl.DataFrame]]:
        for file in self.files:
            file.require_unchanged()
            names = file.match(self.columns)
            texts = {
                name for name, rule in self._rules.items() if rule.kind not in ("number", "untouched") or rule.sign
            }
            texts.update(self._uses.exact)
            numbers = {column for name, column in names.items() if name not in texts}
            for cells in file.cells(list(dict.fromkeys(names.values())), numbers):
                if cells.height:
                    columns = {name: self._as_stored(file, name, cells[column]) for name, column in names.items()}
                    yield file, pl.DataFrame(columns | {ROW: cells[ROW]})
            file.require_unchanged()

    def _as_stored(self, file: TableFile, name: str, cells: pl.Series) -> pl.Series:
        if not file.grid.is_typed:
            return cells
        is_declared = name in self._levels and file.grid.levels(cells.name) is not None
        return file.grid.as_declared(cells.name, cells, self._levels[name] if is_declared else None)


def are_large(files: Sequence[TableFile], n_columns: int) -> bool:
    """Whether that many of their columns should be streamed rather than read whole."""
    return sum(file.grid.n_cells(n_columns) for file in files) > MAX_WHOLE_CELLS


def read_whole(files: Sequence[TableFile], columns: list[str], **uses: Any) -> FileRows:
    """One file or several, as one table. The rows of several are numbered on from one file to the next."""
    if len(files) == 1:
        return files[0].read(columns, **uses)
    stream = TableStream(files, columns, **uses)
    batches = stream.until_settled(lambda: list(stream))
    frame = pl.concat([batch.frame for batch in batches], how="vertical_relaxed")
    rows = pl.int_range(1, frame.height + 1, eager=True)
    return FileRows(frame, stream.notes, "the files", rows, stream.signs, batches[0].categories)


def _broad_type(dtype: pl.DataType) -> str:
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    return "duration" if dtype == pl.Duration else "date" if dtype.is_temporal() else "label"


def _has_values(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.count() > 0
    return any(cell.strip().lower() not in BLANKS for cell in cells.drop_nulls())
