"""A Parquet file as a grid of cells. Polars decodes it, and pyarrow reads what polars drops or cannot hold."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, Self

import polars as pl

from logitkit.design.columns import to_column
from logitkit.errors import InputError
from logitkit.files.grid import CellGrid, add_note, batch_scale, common_order, numbered
from logitkit.files.layout import declared_layout
from logitkit.privacy import Shareable

BATCH_CELLS = 1_000_000
BULK = 16  # a read decodes its row group from the start, so reads of a twentieth of one take five times as long
PANDAS_ONLY = re.compile(r"(?:period|interval)\[")


class Parquet(CellGrid):
    is_typed = True
    _in_bulk = False

    def __init__(self, path: Path, name: str) -> None:
        import pyarrow as pa

        self.name, self._path = name, path
        self.notes: list[str] = []
        with self._opened() as file:
            schema, self._rows = file.schema_arrow, range(file.metadata.num_rows)  # the rows that are read
        self.layout = declared_layout(schema.names, name)
        in_pandas = {x.get("field_name", x["name"]): x for x in (schema.pandas_metadata or {}).get("columns", [])}
        categories = {field: x["metadata"] for field, x in in_pandas.items() if x["pandas_type"] == "categorical"}
        # These are stored as numbers that mean nothing without pandas: the month 2024-01 is 648.
        self._pandas_types = {
            field: x["numpy_type"] for field, x in in_pandas.items() if PANDAS_ONLY.match(str(x.get("numpy_type")))
        }
        self._is_for_polars = not self._pandas_types and all(_held_by_polars(kind) == kind for kind in schema.types)
        self._levels: dict[str, list[str] | None] = {}  # None until they are read
        self.categories: dict[str, bool] = {}
        for column, place in self.layout.places.items():
            field = schema.field(place)
            if _is_enum(field):
                continue
            is_coded = pa.types.is_dictionary(field.type)
            is_ordered = is_coded and field.type.ordered
            # Other programs than pandas and R use a dictionary only to save space, and its order means nothing.
            if is_ordered or field.name in categories or (is_coded and b"r" in (schema.metadata or {})):
                self.categories[column] = is_ordered or bool((categories.get(field.name) or {}).get("ordered"))
                if "string" in str(field.type):
                    self._levels[column] = None

    def n_cells(self, n_columns: int) -> int:
        return len(self._rows) * n_columns

    def prefer_large_reads(self) -> None:
        self._in_bulk = True

    def parts(self, n_rows: int) -> Iterator[Self]:
        for start in range(0, len(self._rows), n_rows):
            part = copy(self)
            part._rows = self._rows[start : start + n_rows]
            yield part

    def levels(self, column: str) -> list[str] | None:
        if self.categories.get(column) and column not in self._levels:
            reason = "since Parquet keeps the declared order only of text"
            add_note(self.notes, Shareable(f"The levels of {column!r} are in increasing order, {reason}."))
        if column in self._levels and self._levels[column] is None:
            field = self.layout.header[column]
            with self._opened(read_dictionary=[field]) as file:
                groups = (file.read_row_group(group, [field]).column(0) for group in range(file.num_row_groups))
                orders = [chunk.dictionary.to_pylist() for group in groups for chunk in group.chunks]
                leaf = [stored.path for stored in file.schema].index(field)
                is_stored = not orders or file.metadata.row_group(0).column(leaf).has_dictionary_page
            self._levels[column] = common_order(orders) if is_stored else None
            if self._levels[column] is None:
                self._levels[column], self.categories[column] = sorted(set().union(*orders)), False
                add_note(
                    self.notes, Shareable(f"The file stores no one order for {column!r}, so its levels were sorted.")
                )
        return self._levels.get(column)

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        step = max(len(self._rows), 1) if whole else BATCH_CELLS * batch_scale(len(columns)) // len(columns)
        if not self._is_for_polars:
            yield from self._through_arrow(columns, step)
            return
        scan = pl.scan_parquet(self._path, glob=False, hive_partitioning=False)
        scan = scan.select(pl.nth(self.layout.places[name]).alias(name) for name in columns)
        n_batches = 1
        if self._in_bulk and not whole:  # row groups tend to be powers of two
            step, n_batches = 1 << (BULK * BATCH_CELLS // len(columns)).bit_length() - 1, 4
        with self._reading():
            for start in self._rows[::step] or [0]:
                frame = numbered(scan.slice(start, min(step, self._rows.stop - start)).collect(), start + 1)
                yield from frame.iter_slices(-(-step // n_batches)) if frame.height else [frame]

    def _through_arrow(self, columns: Sequence[str], step: int) -> Iterator[pl.DataFrame]:
        fields, start = {name: self.layout.header[name] for name in columns}, 0
        with self._opened() as file:
            for batch in file.iter_batches(step, columns=list(fields.values())) if self._rows else [file.read()]:
                first, stop = max(self._rows.start - start, 0), self._rows.stop - start
                if first < len(batch) or not self._rows:
                    held = {
                        name: self._series(field, batch.column(field)[first:stop]) for name, field in fields.items()
                    }
                    yield numbered(pl.DataFrame(held), start + first + 1)
                if (start := start + len(batch)) >= self._rows.stop:
                    return

    def _series(self, field: str, array: Any) -> pl.Series:
        if field in self._pandas_types:
            try:
                from pandas.api.types import pandas_dtype
            except ImportError:
                raise InputError(
                    f"Column {field!r} of {self.name} is a pandas {self._pandas_types[field]}. Install pandas to read "
                    "it, or save the column as text."
                ) from None
            return _printed(pandas_dtype(self._pandas_types[field]).__from_arrow__(array))
        if getattr(array.type, "extension_name", None) == "arrow.uuid":
            return _printed(array.to_pylist())
        return pl.Series(array.cast(_held_by_polars(array.type)))

    @contextmanager
    def _opened(self, **options: Any) -> Iterator[Any]:
        import pyarrow.parquet as pq

        with self._reading(), self._path.open("rb") as handle:
            yield pq.ParquetFile(handle, **options)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ArrowException, OSError) as error:
            with self._path.open("rb") as file:
                file.seek(-4, os.SEEK_END)
                if file.read() != b"PAR1":
                    raise InputError(f"{self.name} is an incomplete Parquet file: its end is missing.") from None
            raise InputError(f"Cannot read the Parquet file {self.name}: {error}") from None


def _printed(objects: Any) -> pl.Series:
    """Objects as the labels that they would be in a table in memory."""
    codes, labels = to_column(objects).coded
    return pl.Series([*labels, None], dtype=pl.String).gather(codes)


def _is_enum(field: Any) -> bool:
    """Polars reads its own Enum back with every level."""
    return any(key.startswith(b"_PL_ENUM") for key in field.metadata or {})


def _held_by_polars(kind: Any) -> Any:
    """The nearest Arrow type that every supported version of polars reads."""
    import pyarrow as pa

    if isinstance(kind, pa.BaseExtensionType):
        return _held_by_polars(kind.storage_type)
    if pa.types.is_timestamp(kind) and kind.tz and (kind.tz[0] in "+-" or ":" in kind.tz):  # an offset, such as +05:30
        return pa.timestamp(kind.unit, "UTC")
    return pa.float64() if pa.types.is_float16(kind) or pa.types.is_decimal256(kind) else kind
