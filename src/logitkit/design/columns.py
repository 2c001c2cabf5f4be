"""One column in NumPy terms, read from a series of pandas, polars or Arrow, an array or a list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import values as cells
from logitkit.design.values import Level

NUMERIC_KINDS = ("number", "integer", "boolean", "date", "duration")
# A "category" declares the order of its levels; a "mixed" column holds both text and numbers.
KINDS = (*NUMERIC_KINDS, "text", "category", "mixed")
KINDS_OF_DTYPES = {"f": "number", "i": "integer", "u": "integer", "b": "boolean"}

LIBRARIES = ("pandas", "polars", "pyarrow")
FEW_ROWS = 10_000
EXACT = 2**53  # larger integers, such as long IDs, would merge as floats
# Below these sizes, a dict codes text faster than the library's own machinery starts up.
FEW_PANDAS_ROWS, FEW_POLARS_ROWS = 500, 5000


@dataclass(eq=False, slots=True)
class Column:
    """Numbers (NaN where missing) or, if there are `levels`, positions in them (-1 where missing). Never changed."""

    kind: str
    values: Any
    levels: Sequence[Level] | None = None
    is_ordered: bool = False  # whether a category's levels run from low to high, and are not merely listed
    # Found when first needed. Python 3.11's `cached_property` has a lock, which would make threads take turns.
    _complete: bool | None = field(default=None, init=False, repr=False)
    _numbers: Floats | None = field(default=None, init=False, repr=False)
    _coded: tuple[Ints, Sequence[Level]] | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> "Column":
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows)
        taken = Column(self.kind, values, self.levels, self.is_ordered)
        taken._complete = self._complete or None
        return taken

    def copy(self) -> "Column":
        """One to keep, with any codes in as few bytes as will hold them."""
        dtype = self.values.dtype if self.levels is None else np.min_scalar_type(-len(self.levels) - 1)
        return Column(self.kind, self.values.astype(dtype), self.levels, self.is_ordered)

    def cell(self, row: int) -> Level:
        return self.values[row].item() if self.levels is None else self.levels[self.values[row]]

    @property
    def complete(self) -> bool:
        """Whether every cell is present and finite."""
        if self._complete is None:
            if self.levels is None:
                self._complete = self.values.dtype.kind != "f" or all_finite(self.values)
            else:
                self._complete = bool(self.values.min(initial=0) >= 0)
        return self._complete

    def missing(self) -> Bools:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    def filled(self, value: Level) -> "Column":
        """With `value` in the missing cells."""
        if self.complete:
            return self
        if self.levels is None and not isinstance(value, str):
            return replace(self, values=np.where(self.missing(), np.float64(value), self.values))
        codes, levels = self.coded
        return replace(self, values=np.where(codes < 0, np.intp(len(levels)), codes), levels=[*levels, value])

    @property
    def numbers(self) -> Floats:
        """The cells in float64, with NaN for any that is not a number."""
        if self._numbers is None:
            if self.levels is None:
                self._numbers = self.values.astype(np.float64, copy=False)
            else:
                numbers = [np.nan if isinstance(level, str) else cells.as_number(level) for level in self.levels]
                self._numbers = np.array([*numbers, np.nan], np.float64).take(self.values)
        return self._numbers

    @property
    def coded(self) -> tuple[Ints, Sequence[Level]]:
        """Each row's position among the distinct values (-1 where missing), and those values. Some may be unused."""
        if self.levels is not None:
            return self.values, self.levels
        if self._coded is None:
            codes, distinct = _code_numbers(self.values)
            self._coded = codes, _as_levels(self.kind, distinct)
        return self._coded


def _as_levels(kind: str, numbers: Any) -> list[Level]:
    if kind == "integer" and numbers.dtype.kind in "iu":  # as IDs are, of which there may be millions
        return numbers.tolist()
    label: Any = {"integer": int, "boolean": bool, "date": cells.date_label}.get(kind, float)
    return [label(x) if abs(x) != np.inf else x for x in numbers.tolist()]


def are_exact_numbers(levels: Sequence[Level]) -> bool:
    """Whether floats can stand for these levels. A long ID would not survive as one."""
    return all(type(x) is float or (type(x) is int and abs(x) < EXACT) for x in levels)


def all_finite(values: Floats) -> bool:
    if len(values) < FEW_ROWS:
        return np.count_nonzero(np.isfinite(values)) == values.size
    # A sum reads the values once and allocates nothing. Only if it overflows is a second look needed.
    with np.errstate(all="ignore"):
        return math.isfinite(np.einsum("i->", values.reshape(-1))) or bool(np.isfinite(values).all())


def _code_numbers(values: Any) -> tuple[Ints, Any]:
    if len(values):
        low, high = values.min().item(), values.max().item()
        if high - low <= len(values) and abs(low) < EXACT // 2:  # small whole numbers are counted, not sorted
            whole = values.astype(np.intp, copy=False)
            if values.dtype.kind != "f" or (whole == values).all():
                shifted = whole - int(low) if low else whole
                if high - low <= 1:  # as an outcome is
                    return shifted, np.arange(int(low), int(high) + 1)
                used = np.bincount(shifted) > 0
                return shifted if used.all() else (used.cumsum() - 1).take(shifted), used.nonzero()[0] + int(low)
    distinct = np.unique(values)
    distinct = distinct[distinct == distinct]
    codes = distinct.searchsorted(values)
    codes[codes == len(distinct)] = -1
    return codes, distinct


def library_of_type(kind: type) -> str | None:
    """The one of `LIBRARIES` that has this class or, if it is another's subclass, its base."""
    return next((name for base in kind.__mro__ if (name := base.__module__.partition(".")[0]) in LIBRARIES), None)


def to_column(data: Any) -> Column:
    """Read a pandas or polars series, an array or a list. Raises TypeError if its cells are not single values."""
    if isinstance(data, Column):
        return data
    if type(data) is np.ndarray:
        return _from_numpy(data)
    if library := library_of_type(type(data)):
        return {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}[library](data)
    if isinstance(data, np.ma.MaskedArray):
        return _from_objects(data.tolist())
    return _from_numpy(np.asarray(data)) if hasattr(data, "__array__") else _from_objects(list(data))


def _from_numpy(array: Any) -> Column:
    if array.ndim != 1:
        raise TypeError(f"it has shape {array.shape}")
    letter = array.dtype.kind
    if letter in "Mm":
        return Column("date" if letter == "M" else "duration", cells.in_days(array))
    if letter in KINDS_OF_DTYPES:
        return Column(KINDS_OF_DTYPES[letter], array)
    if letter == "c":
        raise TypeError("it holds complex numbers")
    return _from_objects(array.tolist())


def _from_objects(objects: list[Any]) -> Column:
    position = {value: code for code, value in enumerate(dict.fromkeys(objects))}
    return _from_codes(np.fromiter(map(position.__getitem__, objects), np.intp, len(objects)), list(position))


def _from_codes(codes: Ints, distinct: list[Any]) -> Column:
    """Type a column by its distinct Python objects."""
    types = set(map(type, distinct))
    if types == {str}:
        return Column("text", codes, distinct)
    present = [not cells.is_missing(value) for value in distinct]
    if not all(present):
        renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
        return _from_codes(renumbered.take(codes), [x for x, keep in zip(distinct, present, strict=True) if keep])
    for kind, held in (
        ("boolean", (bool, np.bool_)),
        ("date", cells.DATE_TYPES),
        ("duration", cells.DURATION_TYPES),
        ("integer", (int, np.signedinteger, np.unsignedinteger)),
        ("number", cells.NUMBER_TYPES + cells.DURATION_TYPES),
    ):
        if all(issubclass(each, held) for each in types):
            if kind == "integer" and max(map(abs, distinct)) > EXACT:
                return Column(kind, codes, list(map(int, distinct)))
            return Column(kind, np.array([*map(cells.as_number, distinct), np.nan]).take(codes))
    levels = list(map(cells.as_level, distinct))
    return Column("text" if all(isinstance(level, str) for level in levels) else "mixed", codes, levels)


def _from_pandas(series: Any) -> Column:
    dtype = getattr(series, "dtype", None)
    if dtype is None:
        raise TypeError("it is a table")
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(np.asarray(getattr(series, "values", series)))
    array = getattr(series, "array", series)
    if dtype.name == "category":
        levels = list(map(cells.as_level, dtype.categories.tolist()))
        return Column("category", array.codes, levels, bool(dtype.ordered))
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(array.__arrow_array__())
    if dtype.kind == "M":
        return _from_numpy(array.tz_convert(None).to_numpy())
    if dtype.kind in KINDS_OF_DTYPES:
        if not array.isna().any():
            return _from_numpy(np.asarray(array, dtype=getattr(dtype, "numpy_dtype", None)))
        kind = KINDS_OF_DTYPES[dtype.kind]
        numbers = array.to_numpy(dtype=np.float64, na_value=np.nan)
        if _is_exact(kind, numbers):
            return Column(kind, numbers)
    if len(array) < FEW_PANDAS_ROWS:
        return _from_objects(np.asarray(array, dtype=object).tolist())
    codes, distinct = array.factorize()
    return _from_codes(codes, np.asarray(distinct, dtype=object).tolist())


def _from_arrow(array: Any) -> Column:
    import polars as pl

    extension = getattr(array.type, "extension_name", "")
    if extension.startswith("pandas."):  # a period or an interval, whose stored numbers mean nothing by themselves
        return _from_pandas(array.to_pandas())
    if extension == "arrow.uuid":
        return _from_objects(array.to_pylist())
    if getattr(array.type, "ordered", False):
        whole = array.combine_chunks() if hasattr(array, "chunks") else array
        levels = list(map(cells.as_level, whole.dictionary.to_pylist()))
        return Column("category", whole.indices.cast("int64").fill_null(-1).to_numpy(), levels, is_ordered=True)
    return _from_polars(pl.Series(array))


def _from_polars(series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype == pl.Boolean:
        kind = "number" if dtype.is_float() else "integer" if dtype.is_integer() else "boolean"
        if not series.null_count() and not str(dtype).endswith("128"):
            if series.n_chunks() > 1:  # polars would join them itself, and keep that memory after it was freed
                return Column(kind, np.concatenate([chunk.to_numpy() for chunk in series.get_chunks()]))
            return Column(kind, series.to_numpy())
        numbers = series.cast(pl.Float64).to_numpy()
        if _is_exact(kind, numbers):
            return Column(kind, numbers)
    if dtype.is_decimal():
        return Column("number", series.cast(pl.Float64).to_numpy())
    if dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _from_numpy(series.to_numpy())
    if dtype == pl.Enum:
        return Column("category", _physical(series), dtype.categories.to_list(), is_ordered=True)
    if dtype not in (pl.String, pl.Categorical) or len(series) < FEW_POLARS_ROWS:
        return _from_objects(series.to_list())
    if dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    # Polars may share its codes between columns, so they have gaps.
    distinct = series.unique().drop_nulls()
    used = _physical(distinct)
    renumbered = np.full(int(used.max(initial=0)) + 2, -1, np.intp)
    renumbered[used] = np.arange(len(used))
    return _from_codes(renumbered.take(_physical(series)), distinct.to_list())


def _is_exact(kind: str, numbers: Floats) -> bool:
    return kind != "integer" or not (np.abs(numbers) >= EXACT).any()


def _physical(series: Any) -> Ints:
    codes = series.to_physical()
    return (codes.cast(int).fill_null(-1) if codes.null_count() else codes).to_numpy()
