"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (12), 12%."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from logitkit.files.cells import NA, is_blank

CURRENCY_WORDS = r"[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|INR|SEK|NOK|DKK|kr\.?|zł|Kč|円|元"
CURRENCY = CURRENCY_WORDS + r"|\p{Sc}"
PERCENT = "[%\uff05]"
LOOKALIKES = {chr(0xFEE0 + ord(plain)): plain for plain in "0123456789.,+-%()"} | {"\u2212": "-", "\u2013": "-"}
LOOKALIKES |= dict.fromkeys("\xa0\u202f\u2009\u2019'", " ") | dict.fromkeys("\0\u200b\ufeff", "")
EITHER_MARK = r"[1-9]\d{0,2}[.,]\d{3}"  # 1,234 and 1.234 are each a number under both conventions
DRESSED_EITHER_MARK = rf"^[^\d]*{EITHER_MARK}[^\d]*$"
PLAIN_DECIMAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
OTHER_MARK = {".": ",", ",": "."}


@dataclass(slots=True)
class Signs:
    """The signs of one column in all its batches and files. Each is None until some cell has shown it."""

    percent: bool | None = None  # whether every cell but 0 has a percent sign, or none has
    currency: str | None = None  # the only one allowed

    @property
    def written(self) -> str:
        return "%" if self.percent else self.currency or ""

    def add(self, other: "Signs") -> bool:
        """Take in what another part of the column has shown. Returns whether the two agree."""
        self.percent = other.percent if self.percent is None else self.percent
        self.currency = self.currency or other.currency
        return other.percent in (None, self.percent) and other.currency in (None, self.currency)

    def see_bare(self, values: pl.Series) -> None:
        if self.percent is None and (values != 0).any():
            self.percent = False

    def misfits(self, cells: pl.Series, values: pl.Series) -> pl.Series:
        """Which of these numbers have another sign than their column. The first to show one settle it by majority."""
        has_percent, is_nonzero = cells.str.contains(PERCENT) & values.is_not_null(), values != 0
        if self.percent is None and is_nonzero.any():
            self.percent = 2 * has_percent.sum() > is_nonzero.sum()
        wrong = (has_percent != bool(self.percent)) & is_nonzero
        if cells.str.contains(CURRENCY).any():
            found = cells.set(values.is_null(), None).str.extract(CURRENCY, 0)
            self.currency = self.currency or min(found.drop_nulls().mode(), default=None)
            wrong |= found.is_not_null() & found.ne_missing(self.currency)
        return wrong.fill_null(False)


@dataclass(frozen=True, slots=True)
class Numbers:
    decimal: str
    settled: bool = True
    signs: Signs | None = None  # None allows any

    @property
    def what(self) -> str:
        sign = self.signs.written if self.signs else ""
        return "a percentage" if sign == "%" else f"an amount in {sign}" if sign else "a number"

    def __call__(self, cells: pl.Series) -> pl.Series:
        """Float64, null where a cell is not a number."""
        plain = cells
        if self.decimal == ",":
            # 1.234 must not pass as a plain number.
            plain = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
        values = plain.cast(pl.Float64, strict=False)
        rest = pl.Series(dtype=pl.UInt32)
        if values.null_count() > cells.null_count():
            rest = values.is_null().arg_true()
            rest = rest.filter(cells.gather(rest).str.contains(r"\d|nf"))  # mostly, they are spellings of missing
            values = values.scatter(rest, self._dressed(cells.gather(rest))) if len(rest) else values
        values = without_nan(values)
        if self.signs and (len(rest) or self.signs.percent):
            return values.set(self.signs.misfits(cells, values), None)
        if self.signs:
            self.signs.see_bare(values)
        return values

    def _dressed(self, cells: pl.Series) -> pl.Series:
        mark, group = re.escape(self.decimal), f"[{OTHER_MARK[self.decimal]} ]"
        whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+)"  # also 12,34,567
        size = rf"(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf)"
        text = pl.col("text")
        digits = text.str.replace_all(f"{group}|[()%]", "").str.strip_chars("+-").str.replace(",", ".", literal=True)
        # Moving the point in the text gives the float nearest to 0.071; dividing 7.1 by 100 does not.
        shifted = pl.when(text.str.contains("%", literal=True)).then(digits + "e-2").otherwise(digits)
        sign = pl.when(text.str.contains(r"^[-(]|-$")).then(-1.0).otherwise(1.0)
        valid = text.str.contains(rf"^(?:[-+]? *{size} *%?|\( *{size} *%? *\)|{size} *-)$")
        value = pl.when(valid).then(sign * shifted.cast(pl.Float64, strict=False))
        return undress(cells).to_frame("text").select(value).to_series()


@dataclass(frozen=True, slots=True)
class PlainCodes:
    """Codes that lose nothing as numbers, since each is spelt as its number prints: 7 and 2.5, but not 007 or 2.50."""

    with_point: bool  # whole numbers are 7.0 throughout, as pandas writes them beside missing values
    what, settled = "a plain number", True

    def __call__(self, cells: pl.Series) -> pl.Series:
        cells = cells.str.strip_chars()
        has_points = self.with_point or cells.str.contains(".", literal=True).any()
        values = cells.cast(pl.Float64 if has_points else pl.Int64, strict=False)
        printed = values.cast(pl.String)
        is_plain = (printed if self.with_point else printed.str.strip_suffix(".0")) == cells
        is_plain &= values.is_finite() & (cells != "-0")
        return values if is_plain.all() else values.set(~is_plain.fill_null(False), None)


def is_wordy(cell: str) -> bool:
    """A quick proof that a cell is no finite number."""
    return re.search(r"[^\W\deE]", re.sub(CURRENCY_WORDS, "", cell)) is not None


def undress(cells: pl.Series) -> pl.Series:
    plain = pl.first().str.replace_many(LOOKALIKES).str.replace(CURRENCY, "").str.strip_chars()
    return cells.to_frame().select(plain).to_series()


def marks_shown(cells: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers under it alone."""
    point, comma = (Numbers(mark)(cells).is_not_null() for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def mark_shown(cells: pl.Series) -> str | None:
    """The decimal mark, if some cell is a number under it alone."""
    for sample in (cells.head(500), cells) if len(cells) > 500 else (cells,):
        marked = _marked(sample)
        telling = marked.filter(~marked.str.contains(DRESSED_EITHER_MARK))
        if len(telling) and any((shown := marks_shown(telling)).values()):
            return max(shown, key=shown.__getitem__)
    return None


def _marked(cells: pl.Series) -> pl.Series:
    return cells.filter(cells.str.contains("[.,\uff0e\uff0c]"))


def decimal_mark(
    cells: pl.Series, separator: str | None, batches: Iterable[pl.Series], others: Callable[[], pl.Series]
) -> str | pl.Series | None:
    """The decimal mark, None if no cell has one, or the ambiguous cells.

    `batches` are all those of the column, and `others` gives other columns' cells. They are read only if needed.
    """
    if shown := mark_shown(cells):
        return shown
    if (marked := _marked(cells)).is_empty():
        return None
    either = marked.filter(undress(marked).str.contains(DRESSED_EITHER_MARK)).head(500)
    either = either.filter(Numbers(".")(either).is_not_null())
    if either.is_empty():
        return None
    written = "," if "," in either[0] else "."
    if written == "," and separator != ";" and re.search("[$£¥]", either[0]):
        return "."
    if shown := next(filter(None, map(mark_shown, batches)), None):
        return shown
    elsewhere = [mark for mark, count in marks_shown(others()).items() if count]
    usual = {",": ".", ";": ","}.get(separator or "")
    if len(elsewhere) == 1 and (separator in (";", "\t", "|") or elsewhere == ["."] or written == ","):
        return elsewhere[0]
    if "," not in elsewhere and (usual == "." or written == (usual or ".")):
        return usual or "."
    return either


def plain_dtype(cells: Sequence[str], decimal: str | None) -> pl.DataType:
    """What polars may parse a column as, judging by its first cells, with no chance of another reading."""
    cells = [cell.lstrip(" ") for cell in cells if cell not in ("", NA)]
    if not cells or not all(map(PLAIN_DECIMAL.fullmatch, cells)):
        return pl.String()
    if not all(cell.lstrip("+-").isdigit() for cell in cells):
        return pl.Float64() if decimal == "." or (decimal is None and any(map(shows_point, cells))) else pl.String()
    widths = set(map(len, cells))
    return pl.String() if len(widths) == 1 and widths != {1} else pl.Int64()  # one width may prove to be codes: 007


def shows_point(cell: str | None) -> bool:
    """Whether a cell is a plain fraction, and not one such as 1.234, whose point may set off thousands."""
    size = (cell or "").lstrip("+-")
    return "." in size and bool(PLAIN_DECIMAL.fullmatch(size)) and not re.fullmatch(EITHER_MARK, size)


def plain_integers(cells: pl.Series) -> pl.Series | None:
    """Exact beyond 2**53, where a float would merge IDs."""
    is_likely = any(cell and cell.lstrip("-").isdigit() for cell in cells.head(8).to_list())
    return cast_plainly(cells, pl.Int64) if is_likely else None


def cast_plainly(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    """The values, if polars by itself reads every cell that is not blank."""
    values = cells.cast(dtype, strict=False)
    if values.null_count() == cells.null_count():
        return values
    rest = cells.filter(values.is_null())
    return values if is_blank(rest.head(8)).all() and is_blank(rest).all() else None


def without_nan(values: pl.Series) -> pl.Series:
    return values.fill_nan(None) if math.isnan(values.sum()) else values


def narrowed(values: pl.Series) -> pl.Series:
    """Whole numbers as integers, so that 12.0 and 12 name the same level."""
    if values.dtype == pl.Float64 and all(value is None or value.is_integer() for value in values.head(8).to_list()):
        whole = values.cast(pl.Int64, strict=False)
        if whole.null_count() == values.null_count() and (whole == values).all():
            return whole
    return values
