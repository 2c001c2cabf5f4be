"""Checks on a setting that must be positive, or a count."""

import math
from numbers import Real

from logitkit.errors import InputError


def require_positive(name: str, value: float, or_zero: bool = False) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        raise InputError(f"{name} must be a finite number {'of 0 or more' if or_zero else 'above 0'}, not {value!r}.")


def require_count(name: str, value: float) -> None:
    require_positive(name, value)
    if value % 1:
        raise InputError(f"{name} must be a whole number, such as 100 or 1e4, not {value!r}.")
