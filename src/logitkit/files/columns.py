"""Deciding what a column of cells holds, and converting it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from logitkit.errors import InputError
from logitkit.files.cells import BLANKS, is_blank
from logitkit.files.dates import Dates, date_order, look_like_dates
from logitkit.files.labels import Labels
from logitkit.files.numbers import (
    CURRENCY,
    OTHER_MARK,
    PERCENT,
    Numbers,
    cast_plainly,
    decimal_mark,
    is_wordy,
    plain_integers,
    shows_point,
    without_nan,
)
from logitkit.files.options import ReadOptions, option
from logitkit.files.source import add_note

ColumnType = str | Sequence[str]  # "number", "date", "boolean", "text", or the known levels
DATE_NAME = re.compile(r"date|datum|fecha|dob|birth|day|(?:^|_)dt(?:$|_)|_at$|_on$|日", re.IGNORECASE)
SAMPLE_CELLS = 1_000
TRUTHS = {"true": True, "false": False, "1": True, "0": False}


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
        return cells.str.strip_chars().str.to_lowercase().replace_strict(TRUTHS, default=None)


class Untouched:
    what, settled = "text", True

    def __call__(self, cells: pl.Series) -> pl.Series:
        return cells


@dataclass(frozen=True, slots=True)
class Context:
    """What deciding a column's type needs to know beyond its cells."""

    options: ReadOptions
    name: str
    separator: str | None
    self_typed: bool
    other_cells: Callable[[], pl.Series]
    locate: Callable[[int], str]
    notes: list[str]
    all_batches: Callable[[str], Iterable[pl.Series]]  # of a column, where these cells are only one of them

    def error(self, cells: pl.Series, value: str, complaint: str) -> InputError:
        where = self.locate((cells == value).arg_true()[0])
        return InputError(f"Column {cells.name!r} has {value[:60]!r} in {where}, {complaint}")


def choose_parser(cells: pl.Series, context: Context, wanted: ColumnType | None = None, dates: bool = True) -> Parser:
    if wanted is not None and not isinstance(wanted, str):
        return Labels(wanted)
    if wanted == "text":
        return Labels()
    if wanted == "boolean" or (wanted is None and cells.dtype == pl.Boolean):
        return Booleans()
    if cells.dtype != pl.String:
        if wanted == "date" or (wanted is None and cells.dtype in (pl.Date, pl.Datetime)):
            return Dates(None)
        if wanted == "number" or cells.dtype.is_numeric():
            return Numbers(".", settled=False)
        return Labels() if _has_text(cells.dtype) else Untouched()
    if wanted is not None:
        return _dates(cells, context) if wanted == "date" else _numbers(cells, context)

    sample = sample_of(cells)
    words = set(sample.to_list())
    if (lowered := {word.strip().lower() for word in words}) <= TRUTHS.keys() and lowered - {"0", "1"}:
        return Booleans()
    if cells.count() and not re.search(r"\d", "".join(words)):
        return Labels()
    if are_dates(sample):
        return _dates(cells, context) if dates else Untouched()
    if words and all(map(is_wordy, words)):
        return Labels()
    if _are_codes(cells, sample):
        add_note(context.notes, f"{cells.name!r} holds codes such as {sample.min()!r}, so it was read as text.")
        return Labels()
    if context.self_typed and len(sample) and sample.str.contains("^[0-9]+$").all():  # digits stored as text on purpose
        return Labels()
    return _numbers(cells, context) if _are_numbers(sample) else Labels()


def sample_of(cells: pl.Series) -> pl.Series:
    """Cells from all along the column, without blanks."""
    present = cells.drop_nulls()
    sample = present.sample(SAMPLE_CELLS, seed=0) if len(present) > SAMPLE_CELLS else present
    if blanks := [cell for cell in set(sample.to_list()) if cell.strip().lower() in BLANKS]:
        sample = sample.filter(~sample.is_in(blanks))
    if len(sample) < 100 and len(present) > SAMPLE_CELLS:
        return present.filter(~is_blank(present)).head(SAMPLE_CELLS)
    return sample


def are_dates(sample: pl.Series) -> bool:
    """20240131 is a date only under a name that says so."""
    digits_only = sample.cast(pl.Float64, strict=False).count() > len(sample) / 2
    return (not digits_only or DATE_NAME.search(sample.name) is not None) and look_like_dates(sample)


def _are_codes(cells: pl.Series, sample: pl.Series) -> bool:
    """Digits of one width with leading zeros, as in postcodes, or too many digits for an integer."""
    digits = {cell.strip() for cell in sample.to_list()}
    if not digits or not all(cell.isascii() and cell.isdigit() for cell in digits):
        return False
    width, *other_widths = sorted(set(map(len, digits)))
    if width > 18:
        return max(map(len, digits)) > 19 or max(map(int, digits)) >= 2**63
    return width > 1 and not other_widths and bool(cells.str.contains(rf"^\s*0[0-9]{{{width - 1}}}\s*$").any())


def _are_numbers(sample: pl.Series) -> bool:
    """Numbers with a few strays are numbers, and the strays are errors. The levels 0, 1, 2 and "3+" are not."""
    values = Numbers(".")(sample)
    if values.has_nulls():
        values = values.fill_null(Numbers(",")(sample))
    strays = sample.filter(values.is_null())
    if len(strays) <= max(0.05 * len(sample), min(1, values.count() - 1)):
        return True
    n_values = values.drop_nulls().n_unique()
    measured = n_values > 10 or bool((values != values.round()).any())
    n_words = strays.str.replace(r"^\s*[<>≤≥~].*", "censored").n_unique()
    return measured and n_words <= min(max(5, n_values / 10), n_values / 2)


def _numbers(cells: pl.Series, context: Context) -> Numbers:
    if (given := context.options.decimal) != ",":  # most columns are plain, and a wide file has thousands
        if plain_integers(cells) is not None:
            return Numbers(".", given is not None, percent=False)
        if any(map(shows_point, cells.head(8).to_list())) and cast_plainly(cells, pl.Float64) is not None:
            return Numbers(".", percent=False)
    shown = context.options.decimal or decimal_mark(cells, context.separator, context.other_cells)
    if isinstance(shown, pl.Series):
        complaint = f"whose mark may set off decimals or thousands. Say which with {option('decimal')}."
        raise context.error(cells, shown[0], complaint)
    mark = shown or "."
    dressed = cells.filter(cells.str.contains(f"{CURRENCY}|{PERCENT}"))
    currency, percent = None, False
    if len(dressed):
        currency = min(dressed.str.extract(CURRENCY, 0).drop_nulls().mode(), default=None)
        percent = 2 * dressed.str.contains(PERCENT).sum() > (Numbers(mark)(cells) != 0).sum()
    features = {
        "a decimal comma": mark == ",",
        "thousands separators": cells.head(SAMPLE_CELLS).str.contains(rf"\d[{OTHER_MARK[mark]}\s]\d{{3}}").any(),
        f"the sign {currency}": currency is not None,
        "percent signs (50% is 0.5)": percent,
    }
    if how := ", ".join(feature for feature, present in features.items() if present):
        add_note(context.notes, f"{cells.name!r} was read as numbers, with {how}.")
    return Numbers(mark, shown is not None, currency, percent)


def _dates(cells: pl.Series, context: Context) -> Dates:
    order = context.options.date_order or date_order(cells)
    if isinstance(order, pl.Series):
        shown = (date_order(batch) for batch in context.all_batches(cells.name) if batch.dtype == pl.String)
        order = next((found for found in shown if isinstance(found, str)), order)
    if isinstance(order, pl.Series):
        raise context.error(
            cells,
            order[0],
            f"and no date in it shows whether the day or the month comes first. Give {option('date_order')} as dmy, "
            "mdy or ymd.",
        )
    first = {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first"}.get(order or "", "")
    add_note(context.notes, f"{cells.name!r} was read as dates{first}.")
    return Dates(order)


def convert(cells: pl.Series, parser: Parser) -> tuple[pl.Series, pl.Series]:
    """The values, and the positions of the cells that are neither readable nor missing."""
    nowhere = pl.Series(dtype=pl.UInt32)
    if isinstance(parser, Untouched):
        return cells, nowhere
    if isinstance(parser, Numbers) and cells.dtype == pl.Duration:
        return cells.dt.total_microseconds() / 86_400e6, nowhere  # in days, as a formula takes them
    if isinstance(parser, Numbers) and cells.dtype == pl.String:
        if not parser.percent and (whole := plain_integers(cells)) is not None:
            return whole, nowhere
    elif isinstance(parser, Numbers) and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        return (cells if cells.dtype.is_integer() else without_nan(cells.cast(pl.Float64))), nowhere
    elif isinstance(parser, Dates) and cells.dtype in (pl.Date, pl.Datetime):
        return cells.cast(pl.Datetime("us")), nowhere
    text = as_text(cells)
    values = parser(text).alias(cells.name)
    if parser.what == "text" or values.null_count() == text.null_count():
        return values, nowhere
    unread = (values.is_null() & text.is_not_null()).arg_true()
    return values, unread.filter(~is_blank(text.gather(unread)))


def _has_text(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Object, pl.Duration)


def as_text(cells: pl.Series) -> pl.Series:
    if not _has_text(cells.dtype):
        raise InputError(f"Column {cells.name!r} holds {cells.dtype} values, not numbers, dates or labels.")
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text
