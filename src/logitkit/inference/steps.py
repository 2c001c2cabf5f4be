"""Which values of a variable a ratio compares, and at which values of the others."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.design import Design
from logitkit.design.factors import find_level, level_index
from logitkit.design.values import as_number, suggestion
from logitkit.design.variables import is_linear, levels_of, shown
from logitkit.errors import InputError
from logitkit.result.result import Result

REFERENCE = " (reference)"


class Step(NamedTuple):
    """One comparison of a variable's values."""

    label: str
    start: Any
    end: Any
    is_level: bool = False  # whether it speaks of the rows whose value is `end`, and not of all


def steps_of(fit: Result, part: Design, name: str, unit: Any, ends: Any) -> Iterator[Step]:
    """`part` has the terms that read the variable. `unit` and `ends` are what per= and between= say of it."""
    if ends is not None:
        if unit is not None or np.asarray(ends, object).ndim != 1 or len(ends) < 2:
            raise InputError(
                f"between= needs two or more values for {name!r}, as in (30, 50), and it cannot also be in per=."
            )
        start, *others = (_value(part, name, value) for value in ends)
        yield from (_between(part, name, start, end) for end in others)
    elif unit is not None:
        if not is_linear(part, name):
            raise InputError(
                f"The effect of {name!r} is not the same for every step, so per= cannot apply. Use between=."
            )
        if not (isinstance(unit, Real) and math.isfinite(unit) and unit):
            raise InputError(f"per= needs a number other than 0 for {name!r}, not {unit!r}.")
        yield _per(part, name, float(unit))
    elif name not in fit.descriptions:  # text that the formula only compares, or a column of a huge sparse matrix
        yield from [_per(part, name, 1.0)] * is_linear(part, name)
    elif (quartiles := _rounded_quartiles(fit, name)) is None:
        reference, *others = reference_first(part, name)
        yield Step(shown(part, name, reference) + REFERENCE, reference, reference, True)
        yield from (Step(shown(part, name, level), reference, level, True) for level in others)
    elif is_linear(part, name):
        yield _per(part, name, 1.0)
    else:
        least, first, _, third, most = quartiles
        yield _between(part, name, *((first, third) if first < third else (least, most)))


def settings_of(fit: Result, design: Design, name: str, at: Mapping[str, Any]) -> list[Any]:
    """The values of a variable at which those it interacts with are reported."""
    if name in at:
        return [_value(design, name, x) for x in (at[name] if np.ndim(at[name]) else [at[name]])]
    if name not in fit.descriptions:
        raise InputError(f"This result holds no typical value of {name!r} to report the ratios at. Give one by at=.")
    quartiles = _rounded_quartiles(fit, name)
    return list(levels_of(design, name)) if quartiles is None else quartiles[2:3]


def reference_first(design: Design, name: str) -> list[Any]:
    levels = list(levels_of(design, name))
    return [levels.pop(design.categories[name].reference if name in design.categories else 0), *levels]


def _rounded_quartiles(fit: Result, name: str) -> list[float] | None:
    if (quartiles := fit.descriptions[name].quartiles) is None:
        return None
    spread = fit.descriptions[name].spread
    return [quartiles[0], *(_rounded(value, spread) for value in quartiles[1:4]), quartiles[4]]


def _rounded(value: float, spread: float) -> float:
    """To three digits of the spread, or of the value if that is smaller: a figure that a paper can print."""
    size = min(abs(value), spread)
    return round(value, 2 - math.floor(math.log10(size))) if size else value


def _value(design: Design, name: str, value: Any) -> Any:
    if name in design.categories:
        levels = design.categories[name].levels
        if (code := find_level(level_index(levels), value)) < 0:
            raise InputError(f"{name!r} has no level {value!r}. {suggestion(str(value), map(str, levels), 'levels')}")
        return levels[code]
    if design.variables[name] in ("text", "category"):
        return value
    try:
        number = as_number(value, design.variables[name] == "date")
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name!r} is a number or a date, so it cannot be {value!r}.")
    return number


def _per(design: Design, name: str, unit: float) -> Step:
    days = (" day" if unit == 1 else " days") if design.variables[name] == "date" else ""
    return Step(f"per {unit:g}{days}", 0.0, unit)


def _between(design: Design, name: str, start: Any, end: Any) -> Step:
    return Step(f"{shown(design, name, end)} vs {shown(design, name, start)}", start, end)
