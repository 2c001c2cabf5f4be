"""The values of a variable at which effects are reported: typical ones, or those that a user wrote."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.design import Design
from logitkit.design.values import as_number, find_level, level_index, suggestion
from logitkit.design.variables import levels_of
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates


def curve_ends(quartiles: list[float]) -> tuple[float, float]:
    """The values between which a curve's ratio is reported, unless others are asked for."""
    least, first, _, third, most = quartiles
    return (first, third) if first < third else (least, most)


def reference_first(design: Design, name: str) -> list[Any]:
    levels = list(levels_of(design, name))
    return [levels.pop(design.categories[name].reference if name in design.categories else 0), *levels]


def rounded_quartiles(estimates: Estimates, name: str) -> list[float] | None:
    description = estimates.descriptions[name]
    if description.quartiles is None:
        return None
    least, *inner, most = description.quartiles
    return [least, *(_rounded(value, description.spread) for value in inner), most]


def _rounded(value: float, spread: float) -> float:
    """To three digits of the spread, or of the value if that is smaller: a figure that a paper can print."""
    size = min(abs(value), spread)
    return round(value, 2 - math.floor(math.log10(size))) if size else value


def value_of(design: Design, name: str, value: Any) -> Any:
    """From what a user wrote: one of a category's levels, or a finite number."""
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


def values_of(design: Design, name: str, given: Any) -> list[Any]:
    """From one value or several, as the user wrote them."""
    values = [value_of(design, name, value) for value in (given if np.ndim(given) else [given])]
    if not values:
        raise InputError(f"at= gives no value for {name!r}. Give one or more, or leave it out.")
    return values


def require_dict(option: str, given: Any, example: str = "per={'age': 10}") -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{option} must be a dict keyed by variable, as in {example}, not {given!r}.")
