"""The figures behind a table of fits: a column of ratios for each fit, keyed so that their rows line up."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from logitkit.design.values import suggestion
from logitkit.design.variables import by_variable, involving, is_linear
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.ratios import REFERENCE, is_ratio_of_ratios, odds_ratios, ratio_name, readable_units
from logitkit.inference.variable_values import curve_ends, require_dict, rounded_quartiles
from logitkit.render import rows_of


class Comparisons(NamedTuple):
    """Which values of each variable its ratios compare: the options of `odds_ratios`."""

    per: Mapping[str, Any]
    between: Mapping[str, Any]
    at: Mapping[str, Any]


class Key(NamedTuple):
    """A row of the table."""

    variable: str
    at: str  # the values of the variables that it interacts with
    step: str  # a level, or a change such as "per 10"


class Ratio(NamedTuple):
    estimate: float
    lower: float
    upper: float
    p: float
    events: float | None
    n: float
    is_reference: bool


def variables_in(estimates: Estimates) -> Mapping[str, str]:
    return by_variable(estimates.model.design).variables


class RatioColumns:
    """Left to themselves, fits to different rows would choose different units and quartiles, and so share no row.

    Here every fit follows the first one that has the variable.
    """

    def __init__(self, fits: Sequence[Estimates], shown: Sequence[str] | None, asked: Comparisons, level: float):
        known = list(dict.fromkeys(name for fit in fits for name in variables_in(fit)))
        for option, names in asked._asdict().items():
            require_dict(f"{option}=", names)
            _require_known(option, names, known)
        _require_known("variables", shown or (), known)
        self.variables, self.asked, self.level = list(dict.fromkeys(shown or known)), asked, level
        self.units: dict[str, float] = {}
        self.ends: dict[str, tuple[float, float]] = {}
        self.medians: dict[str, float] = {}
        self.ratios_of_ratios: set[tuple[str, str]] = set()  # the `variable` and `at` of such rows, as they are met
        for fit in reversed(fits):
            self.units |= readable_units(fit)
            for name in fit.descriptions:
                if quartiles := rounded_quartiles(fit, name):
                    self.ends[name], self.medians[name] = curve_ends(quartiles), quartiles[2]

    def of(self, fit: Estimates, only: str | None = None) -> list[dict[Key, Ratio]]:
        """One column, or one for each class after the baseline."""
        names = [name for name in self.variables if name in variables_in(fit) and only in (None, name)]
        table, kind = odds_ratios(fit, *self._comparisons(fit), self.level, None, names), ratio_name(fit)
        n_rows = len(table[kind]) // fit.model.n_outputs
        columns: list[dict[Key, Ratio]] = [{} for _ in range(fit.model.n_outputs)]
        for place, row in enumerate(rows_of(table)):
            estimate, lower, upper, p = (float(row.get(name, math.nan)) for name in (kind, "lower", "upper", "p"))
            is_reference = row["level"].endswith(REFERENCE) and row[kind] == 1
            step = row["level"].removesuffix(REFERENCE) if is_reference else row["level"]
            ratio = Ratio(estimate, lower, upper, p, row.get("events"), row["n"], is_reference)
            columns[place // n_rows][Key(row["variable"], row.get("at") or "", step)] = ratio
            if is_ratio_of_ratios(row.get("note")):
                self.ratios_of_ratios.add((row["variable"], row["at"]))
        return columns

    def _comparisons(self, fit: Estimates) -> Comparisons:
        design = by_variable(fit.model.design)
        per, between, at = ({name: x for name, x in each.items() if name in design.variables} for each in self.asked)
        for name in self.ends.keys() & fit.descriptions.keys():
            if fit.descriptions[name].quartiles is None:
                continue
            at.setdefault(name, self.medians[name])
            if name in per or name in between:
                continue
            if is_linear(involving(design, name)[0], name):
                per[name] = self.units.get(name, 1.0)
            else:
                between[name] = self.ends[name]
        return Comparisons(per, between, at)


def _require_known(option: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{option}= names {name!r}, which no fit has. {suggestion(str(name), known, 'variables')}")
