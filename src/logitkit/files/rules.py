"""The one rule by which a column's cells become values, in all its batches and files, and how it is chosen."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Protocol

import polars as pl

from logitkit.design.values import counted
from logitkit.errors import InputError
from logitkit.files.cells import NA, is_blank, tidy
from logitkit.files.dates import BIRTH_NAME, Dates, date_order, without_midnight
from logitkit.files.kinds import DATE_NAME, SAMPLE_CELLS, TRUTHS, kind_of
from logitkit.files.labels import UNTICKED, Labels
from logitkit.files.numbers import (
    OTHER_MARK,
    Numbers,
    PlainCodes,
    Signs,
    cast_plainly,
    decimal_mark,
    narrowed,
    plain_integers,
    shows_point,
    without_nan,
)
from logitkit.files.options import ReadOptions, option
from logitkit.privacy import Shareable

MAX_QUOTED = 6  # spellings in a note


@dataclass(frozen=True, slots=True)
class Reading:
    """How a column is to be read."""

    kind: str | Sequence[str]  # "number", "date", "boolean", "text", or the known levels
    exact: bool = False  # its labels are identifiers or codes
    sign: str | None = None  # that its numbers had when a model was fitted ("" for none), if that is known


ColumnType = Reading | str | Sequence[str]  # a `Reading`, or only its kind


class Parser(Protocol):
    @property
    def what(self) -> str: ...

    @property
    def settled(self) -> bool:
        """False while no cell has shown the decimal mark or the order of dates."""

    def __call__(self, cells: pl.Series) -> pl.Series: ...


class Booleans:
    what, settled = "true or false", True

    def __call__(self, cells: pl.Series) -> pl.Series:
        return cells.str.strip_chars().str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)


class Untouched:
    what, settled = "text", True

    def __call__(self, cells: pl.Series) -> pl.Series:
        return cells


# The kinds whose reading needs nothing from the cells.
FIXED: dict[str, Parser] = {
    "boolean": Booleans(),
    "untouched": Untouched(),
    "plain codes": PlainCodes(with_point=False),
    "plain codes with points": PlainCodes(with_point=True),
}


@dataclass(frozen=True, slots=True)
class Context:
    """What reading a column needs to know beyond its cells."""

    options: ReadOptions
    name: str
    separator: str | None
    other_cells: Callable[[], pl.Series]
    locate: Callable[[int], str]
    # Where these cells are only one batch of a column, its text in this file, and in every file:
    own_batches: Callable[[str], Iterable[pl.Series]]
    all_batches: Callable[[str], Iterable[pl.Series]]

    def error(self, cells: pl.Series, value: str, complaint: str) -> InputError:
        where = self.locate((cells == value).arg_true()[0])
        return InputError(f"Column {cells.name!r} has {value[:60]!r} in {where}, {complaint}")


class Rule:
    """How one column is read, and what that has found. Its kind may also be a key of `FIXED`, or "codes"."""

    def __init__(self, name: str, wanted: ColumnType) -> None:
        wanted = wanted if isinstance(wanted, Reading) else Reading(wanted)
        self.kind, levels = (wanted.kind, ()) if isinstance(wanted.kind, str) else ("text", wanted.kind)
        self.name, self._fitted_sign = name, wanted.sign
        self.labels = Labels(levels, wanted.exact) if self.kind in ("text", "codes") else None
        self.signs = Signs()
        self.is_spelt = False  # some numbers came from a text file, where a sign would have shown
        self._parsers: dict[str, Parser] = {}
        self._features: dict[str, None] = {}  # of the numbers or dates, for the notes
        self._blanks: set[str] = set()

    @property
    def sign(self) -> str | None:
        """What a model should remember: a sign, "" for none, or None if the file cannot tell."""
        return self.signs.written or ("" if self.is_spelt else None)

    def convert(self, cells: pl.Series, context: Context) -> tuple[pl.Series, pl.Series, str]:
        """The values, the positions of the cells that are neither readable nor missing, and what they should be."""
        parser = self._parser(cells, context)
        values, bad = convert(cells, parser)
        if self.kind == "number":
            self.is_spelt |= context.separator is not None
            self._check_sign(context)
        return values, bad, parser.what

    def read(self, cells: pl.Series, context: Context, is_inferred: bool = True) -> pl.Series:
        """The values in their narrowest type. An unreadable cell is an error."""
        values, bad, what = self.convert(cells, context)
        if len(bad):
            text = as_text(cells)
            more = f" Nor are {len(bad) - 1:,} more of its cells." if len(bad) > 2 else ""
            advice = f" or, if the column holds categories, write C({cells.name}) in the formula" if is_inferred else ""
            why = "like the rest" if is_inferred else "as the model needs"
            raise context.error(
                text, text[bad[0]], f"which is not {what} {why}.{more} Correct or empty the cell{advice}."
            )
        if self.labels is None and cells.dtype == pl.String and values.null_count() > cells.null_count():
            self._blanks.update(cells.filter(values.is_null()).str.strip_chars().drop_nulls().unique())
        return without_midnight(values) if self.kind == "date" else narrowed(values)

    def add(self, other: "Rule") -> bool:
        """Take in what the same rule found in another part of the column. Returns whether that part fits this one."""
        if self.labels and other.labels:
            self.labels.add(other.labels)
        self._features |= other._features
        self._blanks |= other._blanks
        self.is_spelt |= other.is_spelt
        fits = self.signs.add(other.signs)
        if self.kind == "date" and (theirs := other._parsers.get("")):
            if "" not in self._parsers or not self._parsers[""].settled:
                self._parsers[""] = theirs
            fits = not theirs.settled or theirs == self._parsers[""]
        return fits

    def notes(self) -> list[str]:
        """Complete once the labels are settled."""
        notes: list[str] = []
        features = list(self._features)
        if self.signs.written:
            features.append("percent signs (50% is 0.5)" if self.signs.percent else f"the sign {self.signs.currency}")
        if self.kind == "codes":
            notes.append(Shareable(f"{self.name!r} holds codes such as 007, so it was read as text."))
        elif self.kind == "date" and self._parsers:
            notes.append(Shareable(f"{self.name!r} was read as {', '.join(['dates', *features])}."))
        elif features:
            notes.append(Shareable(f"{self.name!r} was read as numbers, with {', '.join(features)}."))
        changes: dict[str, str | None] = dict.fromkeys(sorted(self._blanks - {"", NA}))
        if self.labels and self.labels.n_respelt:
            count = counted(self.labels.n_respelt, "cell")
            notes.append(Shareable(f"In {self.name!r}, matched {count} to a level by spelling."))
        if self.labels and (spellings := self.labels.spellings):
            if UNTICKED in spellings.values() and UNTICKED not in spellings:
                notes.append(Shareable(f"{self.name!r} is a tick box, so an empty cell is the level {UNTICKED!r}."))
            changed = sorted((tidy(cell), label) for cell, label in spellings.items() if cell != label and label)
            lost = sorted(tidy(cell) for cell, label in spellings.items() if label is None)
            changes = {text: label for text, label in [*changed, *((x, None) for x in lost)] if text not in (label, "")}
        if said := [f"{cell!r} as {repr(label) if label else 'missing'}" for cell, label in changes.items()]:
            notes.append(f"In {self.name!r}, read {', '.join(said[:MAX_QUOTED])}.")
        return notes

    def _check_sign(self, context: Context) -> None:
        fitted, found = self._fitted_sign, self.signs
        if fitted is None or found.percent is None:
            return
        if found.percent != (fitted == "%") or (fitted and found.currency not in (None, fitted)):
            here, then = (f"the sign {sign}" if sign else "no sign" for sign in (found.written, fitted))
            raise InputError(
                f"Column {self.name!r} has {here} in {context.name}, but had {then} when the model was fitted, so its "
                "numbers may be in other units (12% is read as 0.12). Save it as text, written as it was then."
            )

    def _parser(self, cells: pl.Series, context: Context) -> Parser:
        if self.labels or self.kind in FIXED:
            return self.labels or FIXED[self.kind]
        if cells.dtype != pl.String:
            return Dates(None) if self.kind == "date" else Numbers(".", False, self.signs)
        scope = context.name if self.kind == "number" else ""  # each file has its own decimal mark
        if scope not in self._parsers or not self._parsers[scope].settled:
            self._parsers[scope] = (self._numbers if self.kind == "number" else self._dates)(cells, context)
        return self._parsers[scope]

    def _numbers(self, cells: pl.Series, context: Context) -> Parser:
        if (given := context.options.decimal) != ",":  # most columns are plain, and a wide file has thousands
            if plain_integers(cells) is not None:
                return Numbers(".", given is not None, self.signs)
            if any(map(shows_point, cells.head(8).to_list())) and cast_plainly(cells, pl.Float64) is not None:
                return Numbers(".", True, self.signs)
        shown = given or decimal_mark(cells, context.separator, context.own_batches(self.name), context.other_cells)
        if isinstance(shown, pl.Series):
            complaint = f"whose mark may set off decimals or thousands. Say which with {option('decimal')}."
            raise context.error(cells, shown[0], complaint)
        mark = shown or "."
        if mark == ",":
            self._features["a decimal comma"] = None
        if cells.head(SAMPLE_CELLS).str.contains(rf"\d[{OTHER_MARK[mark]}\s]\d{{3}}").any():
            self._features["thousands separators"] = None
        return Numbers(mark, shown is not None, self.signs)

    def _dates(self, cells: pl.Series, context: Context) -> Parser:
        order = context.options.date_order or date_order(cells)
        if isinstance(order, pl.Series):
            shown = map(date_order, context.all_batches(self.name))
            order = next((found for found in shown if isinstance(found, str)), order)
        if isinstance(order, pl.Series):
            complaint = "and no date in it shows whether the day or the month comes first."
            raise context.error(cells, order[0], f"{complaint} Give {option('date_order')} as dmy, mdy or ymd.")
        if order:
            self._features[{"dmy": "day first", "mdy": "month first", "ymd": "year first"}[order]] = None
        return Dates(order, date.today()) if BIRTH_NAME.search(self.name) else Dates(order)


def convert(cells: pl.Series, parser: Parser) -> tuple[pl.Series, pl.Series]:
    """The values, and the positions of the cells that are neither readable nor missing."""
    nowhere = pl.Series(dtype=pl.UInt32)
    if isinstance(parser, Untouched):
        return cells, nowhere
    if isinstance(parser, Numbers) and parser.signs and not parser.signs.percent:
        if (values := _bare_numbers(cells)) is not None:
            parser.signs.see_bare(values)
            return values, nowhere
    elif isinstance(parser, Dates) and cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us")), nowhere
    text = as_text(cells)
    values = parser(text).alias(cells.name)
    if parser.what == "text" or values.null_count() == text.null_count():
        return values, nowhere
    unread = (values.is_null() & text.is_not_null()).arg_true()
    return values, unread.filter(~is_blank(text.gather(unread)))


def _bare_numbers(cells: pl.Series) -> pl.Series | None:
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6  # in days, as a formula takes them
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells if cells.dtype.is_integer() else without_nan(cells.cast(pl.Float64))
    return plain_integers(cells) if cells.dtype == pl.String else None


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Duration):
        raise InputError(f"Column {cells.name!r} holds {cells.dtype} values, not numbers, dates or labels.")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


@dataclass(frozen=True, slots=True)
class ColumnUses:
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


def read_column(cells: pl.Series, context: Context, uses: ColumnUses) -> tuple[Rule, pl.Series]:
    """A whole column of a text file or a workbook."""
    name = cells.name
    if cells.dtype == pl.String and name not in uses.exact and not DATE_NAME.search(name):
        # Integers of one width, such as ages, arrive as text. Without a leading zero they are not codes.
        whole = plain_integers(cells)
        if whole is not None and whole.count() == cells.count() and not cells.str.starts_with("0").any():
            cells = whole
    rule = uses.rule(cells, lambda: [cells])
    try:
        return rule, rule.read(cells, context)
    except InputError:
        if not uses.may_mix(name):
            raise
    rule = uses.as_labels(name)
    return rule, rule.read(cells, context)


def notes_of(rules: Iterable[Rule]) -> list[str]:
    return [note for rule in rules for note in rule.notes()]


def signs_of(rules: Iterable[Rule]) -> dict[str, str]:
    return {rule.name: rule.sign for rule in rules if rule.sign is not None}
