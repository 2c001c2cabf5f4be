"""Odds ratios as a paper reports them: contrasts between values of a variable, never one per basis column."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.frames import Design
from logitkit.frames.values import as_number
from logitkit.result.records import Description
from logitkit.result.result import Result
from logitkit.result.variables import by_variable, involving, is_linear, require_variables, shown
from logitkit.result.wald import estimates_of, inference

RATIOS = {"logit": "odds_ratio", "log": "risk_ratio", "cloglog": "hazard_ratio"}
MAX_ENTRIES = 50_000_000  # rows of the table times the parameters; a plain category is always within it


class _Step(NamedTuple):
    """One comparison of a variable's values."""

    level: str
    start: Any
    end: Any
    counts: list[float] | None  # of each class


def odds_ratios(
    fit: Result, per: Mapping[str, Any], between: Mapping[str, Any], at: Mapping[str, Any], level: float, method: Any
) -> dict[str, Any]:
    if fit.link not in RATIOS:
        raise InputError(
            f"A {fit.link} coefficient is not the log of a ratio, so there are no odds ratios. Use margins."
        )
    design = by_variable(fit.design)
    for option, names in {"per=": per, "between=": between, "at=": at}.items():
        if not isinstance(names, Mapping):
            raise InputError(f"{option} must be a dict keyed by variable, as in per={{'age': 10}}, not {names!r}.")
        require_variables(design, option, names)
    rows: list[tuple[str, _Step, str | None]] = []
    changes: list[tuple[Any, Floats]] = []
    for name in design.variables:
        part, columns = involving(design, name)
        steps = list(_steps(fit, part, name, per.get(name), between.get(name)))
        if not steps:
            continue
        others = {other: _settings(fit, design, other, at) for other in part.variables if other != name}
        if len(steps) * math.prod(map(len, others.values())) * len(columns) > MAX_ENTRIES:
            raise InputError(f"{name!r} would have too many ratios. Fix the variables it interacts with by at=.")
        for values in product(*others.values()):
            fixed = dict(zip(others, values, strict=True))
            where = ", ".join(f"{other} = {shown(design, other, value)}" for other, value in fixed.items())
            ends, starts = (
                part.encode([fixed | {name: value} for value in values], "all").dense()
                for values in ([step.end for step in steps], [step.start for step in steps])
            )
            rows += [(name, step, where or None) for step in steps]
            changes.append((columns, ends - starts))
    tables = [_estimates(fit, k, columns, x, level, method) for k in range(fit.n_outputs) for columns, x in changes]
    ratio, lower, upper, p = np.concatenate([np.empty((0, 4)), *tables]).T
    limits = {} if fit.root is None else {"lower": lower, "upper": upper, "p": p}
    return _labels(fit, rows) | {RATIOS[fit.link]: ratio} | limits


def _labels(fit: Result, rows: list[tuple[str, _Step, str | None]]) -> dict[str, Any]:
    copies, total = fit.n_outputs, fit.statistics.class_totals
    labels: dict[str, Any] = {}
    if fit.model == "multinomial":
        labels["class"] = [str(label) for label in (fit.classes or ())[1:] for _ in rows]
    labels |= {"variable": [row[0] for row in rows] * copies, "level": [row[1].level for row in rows] * copies}
    if any(where for _, _, where in rows):
        labels["at"] = [where for _, _, where in rows] * copies
    # A level's counts are over all rows, so they would mislead beside a ratio that holds in only some.
    counts = np.array([np.full(len(total), np.nan) if where else step.counts or total for _, step, where in rows])
    counts = counts.reshape(len(rows), len(total))
    labels["n"] = np.tile(counts.sum(axis=1), copies)
    return labels if fit.model == "ordinal" else labels | {"events": counts[:, 1:].T.ravel()}


def _estimates(fit: Result, output: int, columns: Any, changes: Floats, level: float, method: Any) -> Floats:
    """The ratio, its limits and its p-value. A reference row has only the ratio."""
    table, places = np.full((len(changes), 4), np.nan), output * fit.design.n_columns + columns
    if fit.root is None:
        table[:, 0] = changes @ fit.params[places]
    else:
        contrasts, moves = np.zeros((len(changes), len(fit.params))), changes.any(axis=1)
        contrasts[:, places] = changes
        if np.isnan(fit.params[places]).any():
            from logitkit.inference.estimable import is_estimable

            is_known = is_estimable(fit, columns, contrasts)
            contrasts[:, places[np.isnan(fit.params[places])]] = ~is_known[:, None]  # a NaN in play marks the unknown
        table[:, 0] = estimates_of(fit, contrasts)
        table[moves, 1:] = inference(fit, level, method, contrasts[moves])
    with np.errstate(over="ignore"):
        table[:, :3] = np.exp(table[:, :3])
    return table


def _described(fit: Result, name: str) -> Description:
    if name not in fit.descriptions:
        raise InputError(f"{name!r} has no typical value, since the formula only compares it. Give one by at=.")
    counts, quartiles = fit.descriptions[name]
    if quartiles is None:
        return Description(counts, None)
    least, first, _, third, most = quartiles
    spread = third - first or most - least
    return Description(None, [least, *(_rounded(value, spread) for value in quartiles[1:4]), most])


def _rounded(value: float, spread: float) -> float:
    """To three digits of the spread, or of the value if that is smaller: a figure that a paper can print."""
    size = min(abs(value), spread)
    return round(value, 2 - math.floor(math.log10(size))) if size else value


def _levels(design: Design, name: str) -> list[Any]:
    return list(design.categories[name].levels) if name in design.categories else [0.0, 1.0]


def _settings(fit: Result, design: Design, name: str, at: Mapping[str, Any]) -> list[Any]:
    """The values of a variable at which those it interacts with are reported."""
    if name in at:
        return [_value(design, name, x) for x in (at[name] if np.ndim(at[name]) else [at[name]])]
    quartiles = _described(fit, name).quartiles
    return _levels(design, name) if quartiles is None else quartiles[2:3]


def _value(design: Design, name: str, value: Any) -> Any:
    if name in design.categories or design.variables[name] in ("text", "category"):
        return value
    try:
        number = as_number(value, design.variables[name] == "date")
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name!r} is a number or a date, so it cannot be {value!r}.")
    return number


def _steps(fit: Result, part: Design, name: str, unit: Any, ends: Any) -> Iterator[_Step]:
    if ends is not None:
        if unit is not None or np.shape(ends) != (2,):
            raise InputError(f"between= needs two values for {name!r}, as in (30, 50), and it cannot also be in per=.")
        yield _between(part, name, *(_value(part, name, value) for value in ends))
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
    elif (description := _described(fit, name)).quartiles is None:
        levels = _levels(part, name)
        reference = part.categories[name].reference if name in part.categories else 0
        for code in sorted(range(len(levels)), key=reference.__ne__):
            label = shown(part, name, levels[code]) + " (reference)" * (code == reference)
            yield _Step(label, levels[reference], levels[code], (description.counts or [])[code])
    elif is_linear(part, name):
        yield _per(part, name, 1.0)
    else:
        least, first, _, third, most = description.quartiles
        yield _between(part, name, *((first, third) if first < third else (least, most)))


def _per(design: Design, name: str, unit: float) -> _Step:
    days = (" day" if unit == 1 else " days") if design.variables[name] == "date" else ""
    return _Step(f"per {unit:g}{days}", 0.0, unit, None)


def _between(design: Design, name: str, start: Any, end: Any) -> _Step:
    return _Step(f"{shown(design, name, end)} vs {shown(design, name, start)}", start, end, None)
