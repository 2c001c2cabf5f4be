"""The text of single cells: stray spaces, and the spellings of missing."""

import polars as pl

SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv", "#wert!"]
MISSING = ["", "na", "n/a", "n.a.", "n.a", "nan", "nat", "<na>", "null", "\\n", "?", ".", "-", *SPREADSHEET_ERRORS]
# Among numbers or dates these are missing too. Among labels they are labels.
BLANKS = frozenset(
    [*MISSING, "none", "nil", "missing", "unknown", "not available", "not applicable", "--", "---", "..", "...", "-nan"]
) | frozenset("\N{EN DASH}\N{EM DASH}\N{MINUS SIGN}")


def tidy(cells: pl.Series) -> pl.Series:
    """Without padding or invisible characters, with plain single spaces, and with accents composed."""
    spaced = pl.first().str.replace_all(r"[\x00\u200b\ufeff]", "").str.replace_all(r"\s{2,}|[^\S ]", " ")
    return cells.to_frame().select(spaced.str.strip_chars().str.normalize("NFC")).to_series()


def is_blank(cells: pl.Series) -> pl.Series:
    """Which cells of a column of numbers, dates or booleans stand for a missing value."""
    return tidy(cells).str.to_lowercase().is_in(list(BLANKS)).fill_null(True)
