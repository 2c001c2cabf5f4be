"""A series of pandas, polars or Arrow, an array or a list, read as a `Column`."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import values as cells
from logitkit.design.columns import EXACT, Column

# Below these sizes, a dict codes text faster than the library's own machinery starts up.
FEW_PANDAS_ROWS, FEW_POLARS_ROWS = 500, 5000


def to_column(data: Any) -> Column:
    """Read a pandas or polars series, an array or a list. Raises TypeError if its cells are not single values."""
    if isinstance(data, Column):
        return data
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}  # it may be another's subclass
    if "polars" in libraries:
        return _from_polars(data)
    if "pandas" in libraries:
        return _from_pandas(data)
    if "pyarrow" in libraries:
        return _from_arrow(data)
    if isinstance(data, np.ma.MaskedArray):
        return _from_objects(data.tolist())
    return _from_numpy(np.asarray(data)) if hasattr(data, "__array__") else _from_objects(list(data))


def _from_numpy(array: Any) -> Column:
    if array.ndim != 1:
        raise TypeError(f"it has shape {array.shape}")
    letter = array.dtype.kind
    if letter in "Mm":
        return Column("date" if letter == "M" else "duration", cells.in_days(array))
    if letter in "fiub":
        return Column({"f": "number", "b": "boolean"}.get(letter, "integer"), array)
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
        return Column(
            "category", array.codes, list(map(cells.as_level, dtype.categories.tolist())), bool(dtype.ordered)
        )
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(array.__arrow_array__())
    if dtype.kind == "M":
        return _from_numpy(array.tz_convert(None).to_numpy())
    if dtype.kind in "fiub":
        if not array.isna().any():
            return _from_numpy(np.asarray(array, dtype=getattr(dtype, "numpy_dtype", None)))
        kind = {"f": "number", "b": "boolean"}.get(dtype.kind, "integer")
        numbers = array.to_numpy(dtype=np.float64, na_value=np.nan)
        if _is_exact(kind, numbers):
            return Column(kind, numbers)
    if len(array) < FEW_PANDAS_ROWS:
        return _from_objects(np.asarray(array, dtype=object).tolist())
    codes, distinct = array.factorize()
    return _from_codes(codes, np.asarray(distinct, dtype=object).tolist())


def _from_arrow(array: Any) -> Column:
    import polars as pl

    series = pl.Series(array)
    if getattr(array.type, "ordered", False):
        declared = array.combine_chunks().dictionary if hasattr(array, "chunks") else array.dictionary
        if series.dtype in (pl.Categorical, pl.Enum):
            series = series.cast(pl.String).cast(pl.Enum(declared.to_pylist()))
    return _from_polars(series)


def _from_polars(series: Any) -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float() or dtype.is_integer() or dtype == pl.Boolean:
        kind = "number" if dtype.is_float() else "integer" if dtype.is_integer() else "boolean"
        if not series.null_count() and not str(dtype).endswith("128"):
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
