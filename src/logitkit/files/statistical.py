"""A Stata, SPSS or SAS file as a grid of cells, with its value labels and without its declared missing values."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from logitkit.design.values import spelling
from logitkit.errors import InputError
from logitkit.files.cells import tidy
from logitkit.files.grid import CellGrid, add_note, numbered
from logitkit.files.layout import declared_layout
from logitkit.files.numbers import narrowed
from logitkit.privacy import Shareable

PROGRAMS = {"dta": "Stata", "sav": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
MAX_LISTED = 6  # labelled values in a note


class Statistical(CellGrid):
    is_typed = True

    def __init__(self, path: Path, name: str, kind: str, encoding: str | None) -> None:
        self.name, self._path, self._kind, self._encoding = name, path, kind, encoding
        self.notes: list[str] = []
        about = self._read(kind, path, metadataonly=True)[1]
        self.layout = declared_layout(about.column_names, name)
        formats = about.value_labels
        if kind == "sas7bdat":  # SAS keeps its labels in a catalog
            for catalog in filter(Path.is_file, [path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")]):
                formats |= self._read("sas7bcat", catalog)[1].value_labels
        named = {column: about.variable_to_label.get(written) for column, written in self.layout.header.items()}
        self._labels = {column: formats[label] for column, label in named.items() if formats.get(label)}
        told = {column: about.column_names_to_labels.get(own) or "" for column, own in self.layout.header.items()}
        self.variable_labels = {column: tidy(label) for column, label in told.items() if tidy(label)}
        self._columns: dict[str, pl.Series] = {}

    def frames(self, columns: Sequence[str], numbers: Collection[str], *, whole: bool) -> Iterator[pl.DataFrame]:
        yield numbered(pl.DataFrame(self._load(columns)), 1)

    def levels(self, column: str) -> list[str] | None:
        """In the order of their codes. A scale with labels only at its ends, or for a few answers, holds numbers."""
        if column not in self._labels:
            return None
        (cells,) = self._load([column])
        codes, labels = cells.drop_nulls().unique().to_list(), self._labels[column]
        if cells.dtype != pl.String and 2 * sum(code in labels for code in codes) <= len(codes):
            add_note(self.notes, Shareable(f"Most values of {column!r} have no label, so it was read as numbers."))
            if found := [f"{spelling(code)} ({labels[code]!r})" for code in sorted(codes) if code in labels]:
                listed, advice = ", ".join(found[:MAX_LISTED]), "Leave out any that mean no answer, with subset=."
                add_note(self.notes, f"In {column!r}, these count as numbers too: {listed}. {advice}")
            return None
        return list(self._names(column, cells).values())

    def labelled(self, column: str, cells: pl.Series) -> pl.Series:
        if column not in self._labels:
            return cells
        names = self._names(column, cells)
        codes = cells.drop_nulls().unique()
        return cells.replace_strict(codes, [names[code] for code in codes], default=None, return_dtype=pl.String)

    def _names(self, column: str, cells: pl.Series) -> dict[Any, str]:
        """A name of its own for each code, in order. Stata's missing values, such as .a, have labels too."""
        is_text = cells.dtype == pl.String
        labels = {code: label for code, label in self._labels[column].items() if isinstance(code, str) == is_text}
        names = {code: labels.get(code) or spelling(code) for code in sorted({*labels, *cells.drop_nulls().unique()})}
        uses = Counter(names.values())
        return {code: name if uses[name] == 1 else f"{name} ({spelling(code)})" for code, name in names.items()}

    def _load(self, columns: Sequence[str]) -> list[pl.Series]:
        if unread := {self.layout.header[name]: name for name in columns if name not in self._columns}:
            for cells in self._read(self._kind, self._path, usecols=list(unread))[0]:
                # These programs write missing text as empty text, and most whole numbers as floats.
                values = cells.replace("", None) if cells.dtype == pl.String else narrowed(cells)
                self._columns[unread[cells.name]] = values.alias(unread[cells.name])
        return [self._columns[name] for name in columns]

    def _read(self, kind: str, path: Path, **options: Any) -> tuple[pl.DataFrame, Any]:
        import pyreadstat

        try:
            read = getattr(pyreadstat, f"read_{kind}")
            return read(str(path), encoding=self._encoding, output_format="polars", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise InputError(f"Cannot read the {PROGRAMS[self._kind]} file {self.name}: {error}.") from None
