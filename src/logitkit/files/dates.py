"""Dates in their usual spellings, with no guess between day and month."""

import re
from dataclasses import dataclass
from datetime import date

import polars as pl

MONTHS = [
    "jan(?:uary|uar|vier|v)?|ene(?:ro)?",
    "feb(?:ruary|ruar|rero)?|févr(?:ier)?",
    "mar(?:ch|s|zo)?|märz?|mrz",
    "apr(?:il)?|avr(?:il)?|abr(?:il)?",
    "mayo?|mai",
    "jun(?:e|i|io)?|juin",
    "jul(?:y|i|io)?|juil(?:let)?",
    "aug(?:ust)?|août|ago(?:sto)?",
    "sep(?:tember|tembre|tiembre|t)?",
    "o[ck]t(?:ober|obre|ubre)?",
    "nov(?:ember|embre|iembre)?",
    "de[cz](?:ember)?|déc(?:embre)?|dic(?:iembre)?",
]
MONTH = f"(?P<m>{'|'.join(MONTHS)})"
GAP = r"(?: de |[-/., ]*)"
DAY, YEAR = r"(?<d>[0-9]{1,2})(?:st|nd|rd|th|er)?", r"(?<y>[0-9]{4}|[0-9]{2})"
TIME = (
    r"(?:(?:t|,? |:| at )(?<h>[0-9]{1,2}):(?<min>[0-5][0-9])(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?<sign>[-+])(?<zh>[0-9]{2}):?(?<zm>[0-9]{2})?)?)?"
)
ORDERS = {
    "dmy": rf"{DAY}[-/.] ?(?<m>[0-9]{{1,2}})[-/.] ?{YEAR}",
    "mdy": rf"(?<m>[0-9]{{1,2}})[-/.] ?{DAY}[-/.] ?{YEAR}",
    "ymd": rf"(?<y>[0-9]{{2}})[-/.](?<m>[0-9]{{2}})[-/.]{DAY}",
}
PLAIN_FORMS = [
    rf"(?<y>[0-9]{{4}})[-/.年년] ?(?<m>[0-9]{{1,2}})[-/.月월] ?{DAY}[日일.]?",
    rf"{DAY}(?: of)?{GAP}{MONTH}{GAP}{YEAR}",
    rf"{MONTH}[-/. ]+{DAY}[-/, ]+{YEAR}",
    rf"(?<y>[0-9]{{4}})[-/ ]{MONTH}[-/ ]{DAY}",
    r"(?<y>(?:19|20)[0-9]{2})(?<m>[0-9]{2})(?<d>[0-9]{2})",
    r"(?<y>(?:19|20)[0-9]{2})[-/年](?<m>[0-9]{2}|[0-9]{1,2}月)",
    rf"{MONTH}{GAP}(?<y>[0-9]{{4}})",
    r"(?<m>[0-9]{1,2})/(?<y>(?:19|20)[0-9]{2})",
]
ISO_DAY, ISO_TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}", r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
ISO_FORMATS = {  # polars reads these at speed
    ISO_DAY: "%Y-%m-%d",
    f"{ISO_DAY} {ISO_TIME}": "%Y-%m-%d %H:%M:%S%.f",
    f"{ISO_DAY}T{ISO_TIME}": "%Y-%m-%dT%H:%M:%S%.f",
}
# A cheap screen: every form above has a year and one more part.
LIKELY = (
    r"[0-9][-/.年년] ?[0-9].*[0-9月]|^\s*[0-9]{4}[-/][0-9]|^\s*[0-9]{8}|(?i:" + f"{MONTH})" + r"[^a-z]*(?:de )?[0-9]{2}"
)
YEAR_SPAN = re.compile(r"\s*([0-9]{4})[-/]([0-9]{2})\s*")
LATEST = date(2039, 12, 31)  # '39 is 2039 and '40 is 1940
BIRTH_NAME = re.compile(r"(?i)birth|(?<![a-z])(?:born|dob|bday)(?![a-z])|geb(?:urt|oren|oorte)|naiss|nacim|nasc|生")


@dataclass(frozen=True, slots=True)
class Dates:
    order: str | None  # None where no cell depends on it
    latest: date = LATEST  # with two digits for its year, a date is in the hundred years up to this one
    what = "a date"

    @property
    def settled(self) -> bool:
        return self.order is not None

    def __call__(self, cells: pl.Series) -> pl.Series:
        """Datetime, null where a cell is not a date. A time with a zone is moved to UTC."""
        first = cells.head(100).drop_nulls().first()
        for shape, form in ISO_FORMATS.items():
            if re.fullmatch(shape, str(first)) and cells.str.contains(f"^{shape}$").all():
                return cells.str.to_datetime(form, time_unit="us", strict=False)
        distinct = cells.drop_nulls().unique()
        text = distinct.str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
        text = text.str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", "")
        values = pl.Series([None], dtype=pl.Datetime("us")).new_from_index(0, len(text))
        for form in [ORDERS[self.order or "dmy"], *PLAIN_FORMS]:
            if not values.has_nulls():
                break
            pattern = f"^{form}{TIME}$"
            if len(found := text.str.contains(pattern).arg_true()):
                values = values.scatter(found, _assemble(text.gather(found).str.extract_groups(pattern), self.latest))
        return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def _assemble(groups: pl.Series, latest: date) -> pl.Series:
    parts = groups.struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    month = parts["m"].str.strip_chars("月")
    for place, names in enumerate(MONTHS if month.str.contains("[a-z]").any() else [], 1):
        month = month.str.replace(f"^(?:{names})$", str(place))
    day_of_month = number("d") if "d" in parts else pl.lit(1)
    is_later = 10_000 * number("y") + 100 * number("m") + day_of_month > int(f"{latest:%y%m%d}")
    century = pl.when(number("y") > 99).then(0).otherwise(100 * (latest.year // 100 - is_later.cast(pl.Int64)))
    day = pl.format("{}-{}-{}", number("y") + century, "m", day_of_month)
    hour = pl.when(pl.col("half").is_null()).then(number("h")).otherwise(number("h") % 12)
    zone = (60 * number("zh") + number("zm")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    minutes = 60 * hour + 720 * pl.col("half").eq_missing("pm").cast(pl.Int64) + number("min") - zone
    micros = 60_000_000 * minutes + (1e6 * pl.col("s").cast(pl.Float64)).round().cast(pl.Int64).fill_null(0)
    moment = day.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us")) + micros.cast(pl.Duration("us"))
    return parts.with_columns(m=month).select(pl.when(number("h") <= 24).then(moment)).to_series()


def look_like_dates(cells: pl.Series) -> bool:
    """Whether most of these cells, a sample without blanks, are dates, in any order of day and month."""
    if cells.is_empty() or 2 * sum(1 for cell in cells.head(40) if re.search(LIKELY, cell)) <= min(len(cells), 40):
        return False
    if _are_fiscal_years(cells):
        return False
    unread = cells
    for order in ORDERS:
        unread = unread.filter(Dates(order)(unread).is_null())
        if 3 * len(unread) <= len(cells):
            return True
    return False


def _are_fiscal_years(cells: pl.Series) -> bool:
    """2010-11 alone may be November, but not where every such cell ends in the year after its first."""
    spans = [found for cell in cells if (found := YEAR_SPAN.fullmatch(cell))]
    return 2 * len(spans) > len(cells) and all((int(span[1]) + 1) % 100 == int(span[2]) for span in spans)


def date_order(cells: pl.Series) -> str | pl.Series | None:
    """The one order under which most cells are dates, None if it makes no difference, or the cells it would change."""
    numeric = cells.filter(cells.str.contains(r"^[A-Za-z.,\s]*[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]"))
    if numeric.is_empty():
        return None
    distinct = numeric.unique(maintain_order=True)
    if len(distinct) > 2_000:  # timestamps: one of each day will do
        distinct = distinct.filter(distinct.str.extract(r"[0-9]+[-/. ]+[0-9]+[-/. ]+[0-9]+", 0).is_first_distinct())
    readings = {order: Dates(order)(distinct) for order in ORDERS}
    if readings["dmy"].equals(readings["mdy"]) and readings["dmy"].count() >= readings["ymd"].count():
        return None
    most = max(values.count() for values in readings.values())
    readings = {order: values for order, values in readings.items() if values.count() == most}
    # Most of 31/01/24 and its like can also be read year first, but then their years scatter.
    years = {order: values.dt.year().n_unique() for order, values in readings.items()}
    if "ymd" in years and len(years) > 1 and years["ymd"] >= min(years[order] for order in years if order != "ymd"):
        del readings["ymd"]
    (order, values), *rivals = readings.items()
    differing = [distinct.filter(values.ne_missing(other)) for _, other in rivals]
    return next((found for found in differing if len(found)), order)


def without_midnight(values: pl.Series) -> pl.Series:
    days = values.cast(pl.Date)
    return days if (days.cast(values.dtype) == values).all() else values
