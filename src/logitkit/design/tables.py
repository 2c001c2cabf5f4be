"""Any library's table as columns by name, each read when it is first needed, and columns back to such a table."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Ints
from logitkit.design.columns import LIBRARIES, Column, library_of_type, to_column
from logitkit.design.values import Level, suggestion
from logitkit.errors import InputError

MIN_THREADED_CELLS = 1 << 20
MAX_LISTED_COLUMNS = 200  # past this, listing a pandas frame's names takes longer than looking up a model's few


class _IndexedNames(Mapping[str, str]):
    """A pandas index of distinct names, each standing for itself."""

    def __init__(self, index: Any) -> None:
        self._index = index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.tolist())

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, name: str) -> str:
        if name not in self._index:
            raise KeyError(name)
        return name


class Table(Mapping[str, Column]):
    """Columns by the text of their names. `origin` is each row's position in the user's table, if it has moved."""

    def __init__(self, keys: Iterable[Any], fetch: Callable[[Any], Any], n_rows: int, origin: Ints | None = None):
        self._keys: Mapping[str, Any]
        self._repeated: Container[str] = ()
        if isinstance(keys, _IndexedNames):
            self._keys = keys
        else:
            keys = list(keys)
            self._keys = {str(key): key for key in keys}
            if len(keys) > len(self._keys):
                self._repeated = Counter(map(str, keys)) - Counter(self._keys.keys())
        self._fetch = fetch
        self._read: dict[str, Column] = {}
        self.n_rows = n_rows
        self.origin = origin

    @classmethod
    def of(cls, columns: dict[str, Column], n_rows: int, origin: Ints | None = None) -> "Table":
        """From columns that have been read."""
        table = cls(columns, columns.__getitem__, n_rows, origin)
        table._read.update(columns)
        return table

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __getitem__(self, name: str) -> Column:
        return self._read[name] if name in self._read else self._converted(name, self._fetched(name))

    def read_once(self, name: str) -> Column:
        """A column that is not kept, so that a pass over a very wide table never holds a copy of it all."""
        column = self[name]
        self._read.pop(name, None)
        return column

    def read_ahead(self, names: Iterable[str], n_jobs: int | None) -> None:
        """Convert and check long columns on threads. Only this one touches the frame, which may not be thread-safe."""
        unread = [name for name in dict.fromkeys(names) if name not in self._read]
        if n_jobs != 1 and self.n_rows * len(unread) > MIN_THREADED_CELLS:
            fetched = {name: self._fetched(name) for name in unread}
            threads.each(lambda name: self._converted(name, fetched[name]).complete, unread, n_jobs)

    def _fetched(self, name: str) -> Any:
        if name not in self._keys:
            raise no_such_column(name, self._keys)
        if name in self._repeated:
            raise InputError(f"More than one column is named {name!r}. Rename or remove the others.")
        return self._fetch(self._keys[name])

    def _converted(self, name: str, values: Any) -> Column:
        try:
            column = to_column(values)
        except (TypeError, OverflowError) as error:
            raise InputError(f"Column {name!r} must hold one number or label in each row ({error}).") from None
        if len(column) != self.n_rows:
            raise InputError(f"Column {name!r} has {len(column):,} rows, but the table has {self.n_rows:,}.")
        self._read[name] = column
        return column

    def select(self, names: Iterable[str], rows: Ints | None = None) -> "Table":
        """Some columns and rows, with no reference to the rest."""
        columns = {name: self[name] if rows is None else self[name].take(rows) for name in names}
        origin = self.origin if rows is None else rows if self.origin is None else self.origin[rows]
        return Table.of(columns, self.n_rows if rows is None else len(rows), origin)

    def assign(self, name: str, value: Any) -> "Table":
        """The same table with one column set to an array, or to one level or number in every row."""
        column = to_column(value) if np.ndim(value) else to_column([value]).take(np.zeros(self.n_rows, np.intp))
        names = dict.fromkeys([*self, name])
        return Table(names, lambda key: column if key == name else self[key], self.n_rows, self.origin)

    def filled(self, fills: Mapping[str, Level] | None) -> "Table":
        """The same table, with a value for the missing cells of each column that `fills` names."""
        if not fills:
            return self
        return Table(self, lambda x: self[x].filled(fills[x]) if x in fills else self[x], self.n_rows, self.origin)

    def row_name(self, row: int) -> str:
        return f"row {(row if self.origin is None else self.origin[row]) + 1:,} (counting from 1)"


def no_such_column(name: str, names: Iterable[str]) -> InputError:
    return InputError(f"There is no column {name[:200]!r}. {suggestion(name, names, 'columns')}")


def as_table(data: Any) -> Table:
    """Wrap a pandas, polars or Arrow table, a dict of columns or a list of rows. Nothing is read yet."""
    if isinstance(data, Table):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return Table(keys, lambda key: [row.get(key) for row in data], len(data))
    # Narwhals takes longer to wrap these two than a small model takes to encode.
    library, name = type(data).__module__.partition(".")[0], type(data).__name__
    if (library, name) == ("pandas", "DataFrame"):
        return Table(_pandas_names(data.columns), partial(_pandas_column, data), len(data))
    if library == "polars" and name in ("DataFrame", "LazyFrame"):
        data = data.collect() if name == "LazyFrame" else data
        return Table(data.columns, data.get_column, data.height)
    if (library, name) == ("pyarrow", "RecordBatch"):
        return Table(data.schema.names, data.column, len(data))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return Table(data.dtype.names, data.__getitem__, len(data))
    import narwhals as nw

    try:
        frame = nw.from_native(data, eager_only=True)
    except TypeError:
        raise InputError(
            f"Expected a pandas, polars or Arrow table or a dict of columns, but got {library}.{name}."
        ) from None
    return Table(frame.columns, lambda key: frame.get_column(key).to_native(), len(frame))


def matrix_table(matrix: Any, names: Iterable[str]) -> Table:
    """An array or a sparse matrix, with a name for each column."""
    places = {name: j for j, name in enumerate(names)}
    if matrix.shape[1:] != (len(places),):
        raise InputError(f"The model has {len(places):,} columns, but the rows given have the shape {matrix.shape}.")
    if not hasattr(matrix, "tocsc"):
        return Table(places, lambda name: matrix[:, places[name]], len(matrix))
    columns = matrix.tocsc()
    return Table(places, lambda name: columns[:, [places[name]]].toarray()[:, 0], matrix.shape[0])


def _pandas_names(index: Any) -> Iterable[Any]:
    if len(index) > MAX_LISTED_COLUMNS and index.inferred_type == "string" and index.is_unique:
        return _IndexedNames(index)
    return np.asarray(index, dtype=object).tolist()


def _pandas_column(frame: Any, key: Any) -> Any:
    """Making series would take a sixth of a small fit, so numbers and categories come by a private method."""
    if hasattr(frame, "_get_column_array") and isinstance(place := frame.columns.get_loc(key), int):
        values = frame._get_column_array(place)
        if values.dtype.kind in "fiub" or values.dtype.name == "category":
            return values
    return frame[key]


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    for key, values in data.items():
        if isinstance(values, str) or not hasattr(values, "__len__"):
            raise InputError(f"Column {key!r} is a single value. Give a list for each column, or use predict_one.")
    indexed = [(key, values.index) for key, values in data.items() if hasattr(values, "iloc")]
    for key, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(f"Columns {indexed[0][0]!r} and {key!r} have different pandas indexes. Align them first.")
    return Table(data, data.__getitem__, len(next(iter(data.values()), ())))


def library_of(data: Any) -> str:
    """The library that a table belongs to, or polars, which is always installed."""
    return library_of_type(type(data)) or "polars"


def to_frame(columns: dict[str, Any], library: str) -> Any:
    """Each column is an array of numbers, or a list of text and None."""
    library = library if library in LIBRARIES and find_spec(library) else "polars"
    module = import_module(library)
    if library == "pandas":
        return module.DataFrame(columns)
    if library == "pyarrow":
        return module.table({name: module.array(x, _text(x, module.string())) for name, x in columns.items()})
    return module.DataFrame([module.Series(name, x, _text(x, module.String)) for name, x in columns.items()])


def _text(values: Any, dtype: Any) -> Any:
    return None if isinstance(values, np.ndarray) else dtype
