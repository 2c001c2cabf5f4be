"""Single cells: what counts as missing, as a number and as the same level."""

import datetime as dt
import difflib
import math
import numbers
from collections.abc import Container, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

Level: TypeAlias = str | int | float | bool

MISSING, UNSEEN = -1, -2  # codes of rows that have no level
NUMBER_TYPES = (numbers.Real, Decimal, np.bool_)
DATE_TYPES = (dt.date, np.datetime64)
DURATION_TYPES = (dt.timedelta, np.timedelta64)
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
DAY = np.timedelta64(1, "D")


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def in_days(times: Any) -> Any:
    """NumPy dates as days since 1970, or durations as days."""
    return (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / DAY


def as_number(value: Any, date: bool = False) -> float:
    """A cell as a float, NaN if missing. Raises ValueError for text, unless `date` and it is an ISO date."""
    if type(value) is float:
        return value
    if type(value) is int:
        return float(value) if value.bit_length() < 1024 else math.inf if value > 0 else -math.inf
    if is_missing(value):
        return math.nan
    if date and isinstance(value, str):
        value = dt.datetime.fromisoformat(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(in_days(value))
    if isinstance(value, NUMBER_TYPES):
        return float(value)
    if isinstance(value, dt.datetime):
        value = value.replace(tzinfo=value.tzinfo or dt.UTC) - EPOCH
    elif isinstance(value, dt.date):
        value = value - EPOCH.date()
    if isinstance(value, dt.timedelta):
        return value / dt.timedelta(days=1)
    raise ValueError(f"{value!r} is not a number")


def date_label(days: float) -> str:
    moment = EPOCH + dt.timedelta(milliseconds=round(days * 86_400_000))
    return moment.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")


def as_level(value: Any) -> Level:
    """A cell as the plain value that stands for it in a model file."""
    if type(value) in (str, int, float, bool):
        return value
    if isinstance(value, DATE_TYPES):
        return date_label(as_number(value))
    if isinstance(value, DURATION_TYPES):
        return as_number(value)
    if isinstance(value, np.generic):
        return as_level(value.item()) if value.dtype.kind != "f" else float(value)
    return float(value) if isinstance(value, NUMBER_TYPES) else str(value)


def spelling(level: Level) -> str:
    """The text by which 2, 2.0 and "2" are one level."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def level_index(levels: Sequence[Level]) -> dict[Level, int]:
    """Each level's code, also by its spelling and, for one such as 0.1, as it is in the other precision."""
    alike: dict[Level, int] = {spelling(x): code for code, x in enumerate(levels) if not isinstance(x, str)}
    for code, x in enumerate(levels):
        if isinstance(x, float) and abs(x) < 1e6 and not x.is_integer():
            single = np.float32(x)
            alike[float(str(single)) if float(single) == x else float(single)] = code
    return alike | {level: code for code, level in enumerate(levels)}


def find_level(index: Mapping[Level, int], value: Any) -> int:
    if is_missing(value):
        return MISSING
    level = as_level(value)
    return index.get(level, index.get(spelling(level), UNSEEN))


def in_order(levels: Iterable[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def unused_name(name: str, taken: Container[Any]) -> str:
    """The name, in as many brackets as it takes to differ from the user's own."""
    while name in taken:
        name = f"({name})"
    return name


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(wrong: str, known: Iterable[str], plural: str) -> str:
    """A sentence with the closest known name, or else with the names there are."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(wrong[:100].casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else f"The {plural} are {listed(names, 30)}."
