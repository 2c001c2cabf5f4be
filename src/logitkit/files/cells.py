"""The text of single cells: stray spaces, and the spellings of missing."""

import re
import unicodedata

import polars as pl

NA = "NA"
SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"]
MISSING = ["", "na", "n/a", "n.a.", "n.a", "nan", "nat", "<na>", "null", "\\n", "?", ".", "-", *SPREADSHEET_ERRORS]
# Among numbers or dates these are missing too. Among labels they are labels.
BLANKS = frozenset(
    [*MISSING, "none", "nil", "missing", "unknown", "not available", "not applicable", "--", "---", "..", "...", "-nan"]
) | frozenset("\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}")
INVISIBLE = re.compile(r"[\0\u200b\ufeff]")


def tidy(text: str) -> str:
    """Without padding or invisible characters, with plain single spaces, and with accents composed."""
    return " ".join(INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def is_blank(cells: pl.Series) -> pl.Series:
    """Which cells of a column of numbers, dates or booleans stand for a missing value."""
    return cells.to_frame().select(pl.first().str.strip_chars().str.to_lowercase().is_in(BLANKS).fill_null(True))[:, 0]
