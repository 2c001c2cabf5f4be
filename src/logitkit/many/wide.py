"""The predictors or outcomes to screen: columns of a frame or an array, which is never copied whole."""

import re
import threading
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Table, as_table
from logitkit.design.columns import NUMERIC_KINDS, Column, to_column
from logitkit.design.tables import no_such_column
from logitkit.errors import InputError
from logitkit.partitions import is_dask, is_dask_frame

_reading = threading.Lock()  # a frame may not be thread-safe


@dataclass(frozen=True, eq=False)
class Wide:
    names: list[str]
    source: Any  # a `Table`, or an array of numbers: NumPy's, memory-mapped, sparse or Dask's

    def quotable_name(self, place: int) -> str:
        """For a formula, which has no way to write a backtick."""
        return self.names[place].replace("`", "'")

    def column(self, place: int) -> Column:
        if not isinstance(self.source, Table):
            return to_column(self._block(slice(place, place + 1))[:, 0])
        with _reading:
            return self.source.read_once(self.names[place])

    def lines(self, places: slice, rows: Ints | None) -> tuple[Floats, dict[int, Column]]:
        """Some columns as lines of doubles, and by place those that are not numbers, whose lines are NaN."""
        if not isinstance(self.source, Table):
            block = self._block(places)
            # A row-major block is gathered first, so that it is transposed in cache.
            lines = (block if block.flags.f_contiguous else block.copy()).T
            return np.array(lines if rows is None else lines.take(rows, axis=1), np.float64, order="C"), {}
        lines = np.empty((places.stop - places.start, self.source.n_rows if rows is None else len(rows)))
        others = {}
        for line, place in zip(lines, range(places.start, places.stop), strict=True):
            column = self.column(place)
            if column.kind in NUMERIC_KINDS and column.levels is None:
                line[:] = column.values if rows is None else column.values.take(rows)
            else:
                line[:] = np.nan
                others[place] = column if rows is None else column.take(rows)
        return lines, others

    def part(self, places: slice) -> Any:
        """The source of those columns alone, for a worker."""
        if isinstance(self.source, Table):
            columns = {self.names[place]: self.column(place) for place in range(places.start, places.stop)}
            return Table(columns, columns.__getitem__, self.source.n_rows)
        return self.source[:, places]

    def _block(self, places: slice) -> Any:
        block = self.source[:, places]
        block = block.compute() if is_dask(block) else block
        if hasattr(block, "toarray"):
            return block.toarray()
        return np.ma.filled(block.astype(np.float64), np.nan) if np.ma.isMaskedArray(block) else np.asarray(block)


def present_cells(column: Column) -> Column:
    return column if column.complete else column.take(np.flatnonzero(~column.missing()))


def names_in(given: Any) -> list[str] | None:
    """The names, if that is what was given, as opposed to a frame or an array."""
    if isinstance(given, str):
        return [given]
    is_flat = len(getattr(given, "shape", ())) == 1 and not is_dask(given) and not _is_record_array(given)
    if is_flat or (isinstance(given, Collection) and not isinstance(given, Mapping) and not hasattr(given, "shape")):
        names = list(given)
        if all(isinstance(name, str) for name in names) or (not is_flat and all(type(name) is int for name in names)):
            return list(map(str, names))
    return None


def wide_of(option: str, given: Any, table: Table, prefix: str) -> Wide:
    """`given` is the value of `option`. An array's columns are named `prefix` and their number, from 0."""
    if (names := names_in(given)) is not None:
        for name in names:
            if name not in table:
                raise no_such_column(name, table)
        if len(set(names)) < len(names):
            repeated, _ = Counter(names).most_common(1)[0]
            raise InputError(f"{option}= names {repeated!r} more than once. List each column once.")
        wide, n_rows = Wide(names, table), table.n_rows
    elif is_dask_frame(given):
        raise InputError(f"{option}= takes a Dask array, but no Dask frame. Pass frame.to_dask_array(lengths=True).")
    elif hasattr(given, "columns") or isinstance(given, Mapping) or _is_record_array(given):
        own = as_table(given)
        wide, n_rows = Wide(list(own), own), own.n_rows
    else:
        wide, n_rows = _of_array(option, given, _unused(prefix, table)), given.shape[0]
    if not wide.names:
        raise InputError(f"{option}= has no columns, so there is nothing to fit.")
    if n_rows != table.n_rows:
        raise InputError(
            f"The data has {table.n_rows:,} rows, but {option}= has {n_rows:,}. They must be the same rows, with a "
            "column for each fit. Transpose an array that has a row for each."
        )
    return wide


def _is_record_array(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.dtype.names is not None


def _of_array(option: str, array: Any, prefix: str) -> Wide:
    if len(getattr(array, "shape", ())) != 2:
        raise InputError(f"{option}= must be a list of names, a frame, or an array of rows by columns.")
    if np.isnan(array.shape).any():
        raise InputError(f"The shape of {option}= is not known. Call compute_chunk_sizes() on it first.")
    names = [f"{prefix}{place}" for place in range(array.shape[1])]
    if array.dtype.kind not in "fiub":
        return Wide(names, as_table(dict(zip(names, np.asarray(array).T, strict=True))))
    return Wide(names, array.tocsc() if hasattr(array, "tocsc") else array)


def _unused(prefix: str, names: Sequence[str] | Table) -> str:
    """Repeated until no column of the table is that prefix and a number."""
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in names):
        prefix += prefix[0]
    return prefix
