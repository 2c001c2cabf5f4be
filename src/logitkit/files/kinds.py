"""What a column of text holds, judged by a sample that does not depend on the order of its rows."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from logitkit.files.cells import BLANKS, is_blank
from logitkit.files.dates import look_like_dates
from logitkit.files.numbers import Numbers, is_wordy

DATE_NAME = re.compile(r"date|datum|fecha|dob|birth|day|(?:^|_)dt(?:$|_)|_at$|_on$|日", re.IGNORECASE)
SAMPLE_CELLS = 1_000
TRUTHS = {"true": True, "false": False, "1": True, "0": False}
LEADING_ZERO = r"^\s*0[0-9]+\s*$"


def kind_of(cells: pl.Series) -> str:
    """One of "boolean", "date", "number", "codes" (digits that are not amounts) and "text"."""
    if cells.dtype != pl.String:
        if cells.dtype == pl.Boolean:
            return "boolean"
        if cells.dtype in (pl.Date, pl.Datetime):
            return "date"
        return "number" if cells.dtype.is_numeric() else "text"
    sample = sample_of(cells)
    words = set(sample.to_list())
    if (lowered := {word.strip().lower() for word in words}) <= TRUTHS.keys() and lowered - {"0", "1"}:
        return "boolean"
    if cells.count() and not re.search(r"\d", "".join(words)):
        return "text"
    if are_dates(sample):
        return "date"
    if words and all(map(is_wordy, words)):
        return "text"
    if _are_codes(cells, words):
        return "codes"
    return "number" if _are_numbers(sample) else "text"


def sample_of(cells: pl.Series) -> pl.Series:
    """About a thousand cells, without blanks, in their proportions."""
    present = cells.drop_nulls()
    if len(present) > SAMPLE_CELLS:
        return _expanded(_tally(present), cells.name)
    if blanks := [cell for cell in set(present.to_list()) if cell.strip().lower() in BLANKS]:
        present = present.filter(~present.is_in(blanks))
    return present.gather(present.hash().arg_sort())


def pooled_sample(batches: Iterable[pl.Series], name: str) -> pl.Series:
    """What `sample_of` would give for the batches joined, and a cell with a leading zero, which can make them codes."""
    tally, zero_led = _tally(pl.Series(dtype=pl.String)), pl.Series(name, dtype=pl.String)
    for cells in batches:
        both = pl.concat([tally, _tally(cells.drop_nulls())])
        tally = _lowest_hashes(both.group_by("cell").agg(pl.col("count").sum()))
        zero_led = zero_led if len(zero_led) else cells.filter(cells.str.contains(LEADING_ZERO)).head(1).alias(name)
    sample = _expanded(tally, name)
    return sample if sample.str.contains(LEADING_ZERO).any() else pl.concat([sample, zero_led])


def sample_of_counts(counts: Mapping[str, int], name: str) -> pl.Series:
    """The same, from how often each cell occurs."""
    tally = pl.DataFrame([list(counts), list(counts.values())], {"cell": pl.String, "count": pl.Int64}, orient="col")
    return _expanded(_lowest_hashes(tally), name)


def _tally(cells: pl.Series) -> pl.DataFrame:
    """The counts of the different cells whose hashes are lowest. Such samples of a column's parts can be pooled."""
    enough = SAMPLE_CELLS + 10 * len(BLANKS)
    if len(early := cells.head(20 * SAMPLE_CELLS).hash().unique()) > enough:  # no higher hash need be counted
        cells = cells.filter(cells.hash() <= early.sort()[enough])
    return _lowest_hashes(cells.alias("cell").value_counts().cast({"count": pl.Int64}))


def _lowest_hashes(tally: pl.DataFrame) -> pl.DataFrame:
    tally = tally.filter(~is_blank(tally["cell"]))
    return tally[tally["cell"].hash().arg_sort().head(SAMPLE_CELLS)]


def _expanded(tally: pl.DataFrame, name: str) -> pl.Series:
    """Each cell as often as its count, scaled down to the size of a sample."""
    counts = tally["count"].to_numpy()
    copies = np.rint(counts * (SAMPLE_CELLS / max(counts.sum(), SAMPLE_CELLS))).astype(np.intp)
    return tally["cell"].gather(np.repeat(np.arange(len(copies)), copies)).alias(name)


def are_dates(sample: pl.Series) -> bool:
    """20240131 is a date only under a name that says so."""
    digits_only = sample.cast(pl.Float64, strict=False).count() > len(sample) / 2
    return (not digits_only or DATE_NAME.search(sample.name) is not None) and look_like_dates(sample)


def _are_codes(cells: pl.Series, words: set[str]) -> bool:
    """Digits of one width with leading zeros, as in postcodes, or too many digits for an integer."""
    digits = {word.strip() for word in words}
    if not digits or not all(cell.isascii() and cell.isdigit() for cell in digits):
        return False
    width, *other_widths = sorted(set(map(len, digits)))
    if width > 18:
        return max(map(len, digits)) > 19 or max(map(int, digits)) >= 2**63
    return width > 1 and not other_widths and bool(cells.str.contains(rf"^\s*0[0-9]{{{width - 1}}}\s*$").any())


def as_numbers(cells: pl.Series) -> pl.Series:
    """Under either decimal mark."""
    values = Numbers(".")(cells)
    return values.fill_null(Numbers(",")(cells)) if values.has_nulls() else values


def _are_numbers(sample: pl.Series) -> bool:
    """Numbers with a few strays are numbers, and the strays are errors. The levels 0, 1, 2 and "3+" are not."""
    values = as_numbers(sample)
    strays = sample.filter(values.is_null())
    if len(strays) <= max(0.05 * len(sample), min(1, values.count() - 1)):
        return True
    n_values = values.drop_nulls().n_unique()
    measured = n_values > 10 or bool((values != values.round()).any())
    n_words = strays.str.replace(r"^\s*[<>≤≥~].*", "censored").n_unique()
    return measured and n_words <= min(max(5, n_values / 10), n_values / 2)
