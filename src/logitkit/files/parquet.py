"""A Parquet file as a source of cells."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from logitkit.errors import InputError
from logitkit.files.layout import find_layout
from logitkit.files.source import batch_scale, numbered

BATCH_CELLS = 1_000_000
BULK = 16  # a read decodes its row group from the start, so reads of a twentieth of one take five times as long


class Parquet:
    self_typed = True
    separator = None
    in_bulk = False  # spend memory on fewer, larger reads

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self.notes: list[str] = []
        self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        with self._reading():
            names = self._scan.collect_schema().names()
            self.rows = range(self._scan.select(pl.len()).collect().item())  # those that are read
        self.header = find_layout([names], name, header_row=1).header

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        places = {name: place for place, name in enumerate(self._scan.collect_schema())}
        scan = self._scan.select(pl.nth(places[self.header[name]]).alias(name) for name in columns)
        with self._reading():
            step = max(len(self.rows), 1) if whole else BATCH_CELLS * batch_scale(len(columns)) // len(columns)
            n_batches = 1
            if self.in_bulk and not whole:
                step, n_batches = (
                    1 << (BULK * BATCH_CELLS // len(columns)).bit_length() - 1,
                    4,
                )  # row groups tend to be powers of two
            for start in self.rows[::step] or [0]:
                frame = numbered(scan.slice(start, min(step, self.rows.stop - start)).collect(), start + 1)
                yield from frame.iter_slices(-(-step // n_batches)) if frame.height else [frame]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise InputError(f"{self.name} is a damaged or incomplete Parquet file: {error}") from None
