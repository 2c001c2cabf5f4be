"""Choosing a column's rule from its cells and from the use that a model makes of it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import polars as pl

from logitkit.errors import InputError
from logitkit.files.columns import FIXED, Context, Reading, Rule, convert
from logitkit.files.kinds import DATE_NAME, kind_of
from logitkit.files.numbers import plain_integers, without_nan
from logitkit.files.source import Source


@dataclass(frozen=True, slots=True)
class Roles:
    """What a model does with some of the columns."""

    exact: Collection[str] = ()  # identifiers and codes, of which no two may be merged
    categorical: Collection[str] = ()  # may mix numbers and words
    measured: Collection[str] = ()  # exact only if they hold text, since the model also uses them as they are
    arithmetic: Collection[str] = ()  # used only as numbers, so that value labels give way to their codes
    dates: bool = True  # False leaves dates written as text unread, so that an ambiguous one is no error

    def may_mix(self, name: str) -> bool:
        return name in self.exact or name in self.categorical

    def rule(self, sample: pl.Series, batches: Callable[[], Iterable[pl.Series]]) -> Rule:
        """`batches` gives the text that the sample is from. It is read only for codes that look like numbers."""
        name, kind = sample.name, kind_of(sample)
        if sample.dtype == pl.Duration:
            kind = "untouched"
        elif kind == "date" and not self.dates and sample.dtype == pl.String:
            kind = "text" if name in self.exact else "untouched"
        elif name in self.exact and name not in self.measured and kind in ("number", "codes"):
            forms = ("plain codes", "plain codes with points")
            fitting = (form for form in forms if not any(len(convert(cells, FIXED[form])[1]) for cells in batches()))
            kind = next(fitting, "text")
        return Rule(name, Reading(kind, name in self.exact))

    def as_labels(self, name: str) -> Rule:
        return Rule(name, Reading("text", name in self.exact))


def read_column(cells: pl.Series, context: Context, roles: Roles) -> tuple[Rule, pl.Series]:
    """A whole column of a text file or a workbook."""
    name = cells.name
    if cells.dtype == pl.String and name not in roles.exact and not DATE_NAME.search(name):
        # Integers of one width, such as ages, arrive as text. Without a leading zero they are not codes.
        whole = plain_integers(cells)
        if whole is not None and whole.count() == cells.count() and not cells.str.starts_with("0").any():
            cells = whole
    rule = roles.rule(cells, lambda: [cells])
    try:
        return rule, rule.read(cells, context)
    except InputError:
        if not roles.may_mix(name):
            raise
    rule = roles.as_labels(name)
    return rule, rule.read(cells, context)


def as_declared(source: Source, column: str, cells: pl.Series, levels: list[str] | None) -> pl.Series:
    """A column of a typed file, as the frame that wrote it would be read. `levels` are those that it declares."""
    if levels is not None:
        return source.labelled(column, cells).cast(pl.String).cast(pl.Enum(levels))
    return without_nan(cells.cast(pl.Float64)) if cells.dtype.is_float() or cells.dtype.is_decimal() else cells
