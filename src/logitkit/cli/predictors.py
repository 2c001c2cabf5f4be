"""Which columns `--outcome` leaves out, because they cannot be predictors."""

import re

import polars as pl

from logitkit.files.dates import Dates
from logitkit.files.kinds import are_dates, sample_of

ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|guid|key|mrn|ssn|#)(?:$|[\W_])|(?:^|[\W_])(?:no|nr|num|number|code)\.?$)"
    r"|[a-z](?:Id|ID|No|Nr|Number)$|(?i:^(?:user|customer|cust|client|patient|subject|row|order|record|case|member)id$)"
    r"|编号|番号|序号|ID$"
)
ROW_NAME = re.compile(
    r"(?:column_1|unnamed: ?\d+|_*index(?:_level_\d+_*)?|idx|row\W?(?:names?|num|number)?|obs|record|x|#"
    r"|subject|patient|participant|respondent|case|customer|account|serial)",
    re.IGNORECASE,
)
TIME_NAME = re.compile(
    r"(?i:(?<![a-z])(?:date|datum|fecha|dob|ts|joined|created|updated|signup|born)(?![a-z])"
    r"|(?:birth|start|end)date|timestamp|epoch|_at$|_on$)|Date|日[付期]"
)
# Dates that lack a year or a day, and times of day: not readable as days, but no categories either.
PARTIAL_DATE = (
    r"(?i)^(?:[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})? ?(?:[ap]m)?"
    r"|(?:[0-9]{1,2}[- ])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- '][0-9]{1,2}"
    r"|[0-9]{1,2}[- ](?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|(?:mon|tue|wed|thu|fri|sat|sun) .* [0-9]{4})$"
)
MEASURE_NAME = re.compile(r"(?i)(?<![a-z])(?:x|age|year|day|week|month|time|dose|score|rank|temp\w*)s?(?![a-z])")
POSTCODE_NAME = re.compile(
    r"(?i)(?:^|[\W_])(?:zip[\W_]?(?:code|[35])?|post(?:al)?[\W_]?code|plz|postleitzahl)$|邮编|郵便番号"
)
EMPTY, CONSTANT = "it is empty", "it is constant"
MIN_ROWS = 10  # fewer distinct values than this show nothing


def why_unusable(column: pl.Series) -> str | None:
    """A reason that completes "left out 'name': ...", or None."""
    values = column.drop_nulls() if column.has_nulls() else column
    if values.is_empty():
        return EMPTY
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        return "it holds neither numbers nor labels"
    if len(set(values.head(8).to_list())) == 1 and values.n_unique() == 1:
        return CONSTANT
    if values.dtype.is_temporal():
        return None if values.dtype == pl.Duration else "it holds dates or times"
    if values.dtype.is_numeric() and not POSTCODE_NAME.search(values.name):
        return _numeric_reason(values)
    return None if values.dtype == pl.Boolean else _text_reason(values.cast(pl.String))


def _numeric_reason(values: pl.Series) -> str | None:
    """Distinct values alone prove nothing: incomes are distinct too. It takes a name, or counting up."""
    name, size = values.name, len(values)
    low, high = float(values.min()), float(values.max())  # type: ignore[arg-type]
    spans = [(20_000, 60_000), (19e6, 21e6), (3e8, 4e9), (3e11, 4e12)]  # spreadsheet days, 20240131, Unix s and ms
    if TIME_NAME.search(name) and any(start <= low and high <= stop for start, stop in spans):
        return "it holds dates or times"
    if any(value % 1 for value in values.head(100).to_list()):
        return None
    compact = 19e6 <= low <= high <= 21e6 and size >= MIN_ROWS and not ID_NAME.search(name)  # perhaps 20240131
    if compact and Dates(None)(values.head(1_000).cast(pl.Int64).cast(pl.String)).null_count() == 0:
        return "it holds dates or times"
    named = ID_NAME.search(name) is not None
    if not named and high - low + 1 < size:
        return None
    n_distinct = values.n_unique()
    if named and (n_distinct == size or n_distinct > max(0.9 * size, MIN_ROWS)):
        return "it identifies rows"
    if re.search(r"(?i:(?:^|[\W_])id$)|[a-z]I[dD]$", name) and n_distinct > 2 * MIN_ROWS:
        return "it is an ID"
    counts_up = n_distinct == size and high - low + 1 == size
    if counts_up and name != "x" and ROW_NAME.fullmatch(name):
        return "it numbers the rows"
    if counts_up and size >= 2 * MIN_ROWS and values.is_sorted() and not MEASURE_NAME.search(name):
        return "it numbers the rows"
    if n_distinct == size >= MIN_ROWS and name.lower() != "x" and ROW_NAME.fullmatch(name):
        return "it identifies rows"
    return None


def _text_reason(values: pl.Series) -> str | None:
    sample = sample_of(values)
    if are_dates(sample) or 3 * sample.str.contains(PARTIAL_DATE).sum() > 2 * len(sample):
        return "it holds dates or times"
    size, n_distinct = len(values), values.n_unique()
    wordy = 2 * (sample.str.count_matches(r"\s+") >= 3).sum() > len(sample)
    if n_distinct == size >= 5:
        return "it is free text" if wordy else "it identifies rows"
    if n_distinct >= MIN_ROWS and n_distinct > size / (5 if wordy else 2):
        return "it is free text" if wordy else f"it has {n_distinct:,} different values in {size:,} rows"
    if n_distinct > 2 * MIN_ROWS and n_distinct > size / 10 and ID_NAME.search(values.name):
        return "it is an ID"
    return None
