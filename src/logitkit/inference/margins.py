"""Average marginal effects: the mean slope of a probability in a number, or its mean change from a reference level."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.dataset.observations import Observations
from logitkit.design import Design
from logitkit.design.variables import by_variable, involving, require_variables, shown, with_steps
from logitkit.errors import InputError
from logitkit.inference.estimable import is_estimable
from logitkit.inference.training import Training
from logitkit.inference.wald import lengths, limits_and_p, places_of
from logitkit.model.curves import Curves, Slopes, by_class
from logitkit.model.model import Model
from logitkit.result import Result

ENTRIES_AT_ONCE = 1 << 17
FIRST_ROWS = 100  # nearly always enough to show that a column is not all 0 and 1


class _Variable(NamedTuple):
    name: str
    part: Design  # the terms that read it
    columns: Ints
    reference: Any  # None for a slope
    levels: list[Any]  # the others; [None] for a slope


def margins(result: Result, names: Any, level: float) -> dict[str, Any]:
    if result.is_matched:
        raise InputError("margins is not defined for conditional models, which have no baseline risk. Use odds_ratios.")
    training, design = result.require_training("margins"), by_variable(result.design)
    names = design.variables if names is None else [names] if np.isscalar(names) else list(names)
    require_variables(design, "margins", names)
    model, binary = result.bare(), _binary_columns(training, design, names)
    variables = [_variable(design, name, name in binary) for name in names]
    classes = list(map(str, result.classes or ())) if result.has_several_classes else [""]
    rows = [(variable, each, label) for variable in variables for each in variable.levels for label in classes]
    shape = (len(rows), 1 + result.n_coefs + (result.thresholds is not None))

    def sums(part: Observations) -> tuple[Floats]:
        n_batches = len(part.y) * len(classes) * model.n_outputs // ENTRIES_AT_ONCE + 1
        batches = [part] if n_batches == 1 else map(part.take, np.array_split(np.arange(len(part.y)), n_batches))
        return (sum((np.reshape(_Rows(model, batch).effects(variables), shape) for batch in batches), np.zeros(shape)),)

    with engine.computing(training.problem):
        means = training.parts.total(sums)[0] / sum(result.statistics.class_totals)
    means[~np.isfinite(means).all(axis=1)] = np.nan  # a slope can be infinite, as that of sqrt(x) is at 0
    estimates, gradients = means[:, 0].copy(), means[:, 1 : 1 + result.n_coefs]
    if result.thresholds is not None:
        bands = [by_class(np.diag(gains[:-1]), len(classes)) for gains in means[:, -1].reshape(-1, len(classes))]
        gradients = np.hstack([gradients, np.reshape(bands, (len(rows), len(result.thresholds)))])
    ends = np.cumsum([len(variable.levels) * len(classes) for variable in variables])
    is_untestable = np.zeros(len(rows), bool)
    for variable, own in zip(variables, np.split(np.arange(len(rows)), ends), strict=False):
        # An effect is unknown if the variable enters only through flat steps, or if aliasing leaves it open.
        places = places_of(result, variable.columns.tolist())
        moves = gradients[own][:, places].any(axis=1)
        is_untestable[own] = not set(result.statistics.untestable).isdisjoint(places)
        estimates[own[~(moves & is_estimable(result, variable.columns, gradients[own]))]] = np.nan
    columns: dict[str, Any] = {
        "variable": [variable.name for variable, _, _ in rows],
        "level": [None if each is None else shown(design, variable.name, each) for variable, each, _ in rows],
        **({"class": [label for _, _, label in rows]} if result.has_several_classes else {}),
        "estimate": estimates,
    }
    if result.root is None:
        return columns
    errors = np.where(is_untestable | np.isnan(estimates), np.nan, lengths(gradients @ result.root))
    lower, upper, p = limits_and_p(estimates, errors, level, result.df_resid).T
    return columns | {"se": errors, "z": estimates / errors, "p": p, "lower": lower, "upper": upper}


def _binary_columns(training: Training, design: Design, names: list[str]) -> set[str]:
    """Those of the numbers named that take the values 0 and 1, and no other."""
    numbers = [x for x in names if x not in design.categories and design.variables[x] in ("number", "integer")]

    def seen(part: Observations) -> tuple[Floats]:
        found = np.zeros((len(numbers), 3))  # whether there is a 0, a 1, and any other value
        for flags, name in zip(found, numbers, strict=True):
            values = part.table[name].numbers
            flags[2] = any(((some != 0) & (some != 1)).any() for some in (values[:FIRST_ROWS], values))
            flags[:2] = (0, 0) if flags[2] else (not values.all(), values.any())
        return (found,)

    if not numbers:
        return set()
    (found,) = training.parts.total(seen) if training.rows is None else seen(training.rows)
    return {name for name, (zero, one, other) in zip(numbers, found, strict=True) if zero and one and not other}


def _variable(design: Design, name: str, is_binary: bool) -> _Variable:
    if factor := design.categories.get(name):
        others = [level for code, level in enumerate(factor.levels) if code != factor.reference]
        return _Variable(name, *involving(design, name), factor.levels[factor.reference], others)
    if is_binary or design.variables[name] == "boolean":
        no, yes = (0.0, 1.0) if is_binary else (False, True)
        return _Variable(name, *involving(design, name), no, [yes])
    return _Variable(name, *involving(design, name), None, [None])


class _Rows:
    """Each method sums over some rows. It gives a row for each class: the effect, then its gradient in `coef`.

    An ordinal model adds one column, what each class gains from the threshold above it. The gradient in all the
    thresholds follows from that, and would take the square of the classes to write out for every batch.
    """

    def __init__(self, model: Model, rows: Observations) -> None:
        self.model, self.table, self.sizes = model, with_steps(model.design, rows.table), rows.sizes_or_ones()
        self.encoded = model.design.encode(rows.table)
        self.eta = self.encoded.linear_predictor(model.coef.T) + (0.0 if rows.offset is None else rows.offset)
        self.offset_name = model.roles.get("offset")

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.model, self.eta)

    def effects(self, variables: list[_Variable]) -> list[Floats]:
        effects = []
        for variable in variables:
            coef = self.model.coef[..., variable.columns].T
            if variable.reference is None:
                effects.append(self._slope(variable, coef))
                continue
            rest = self.eta - variable.part.encode(self.table).linear_predictor(coef)
            if variable.name == self.offset_name:
                rest -= self.table[variable.name].numbers
            reference = self._at_level(variable, variable.reference, coef, rest)
            effects += [self._at_level(variable, level, coef, rest) - reference for level in variable.levels]
        return effects

    @cached_property
    def _unit_slope(self) -> Floats:
        """Of a variable that moves the one linear predictor by 1 in every row. Any plain column's is a multiple."""
        moves, bends = self.curves.along(np.ones(len(self.sizes)))
        return self._joined(moves, self.encoded.column_sums(bends.in_eta * self.sizes), bends)

    def _slope(self, variable: _Variable, coef: Floats) -> Floats:
        in_offset = float(variable.name == self.offset_name)
        if coef.size == 1 and variable.name in variable.part.plain_columns:
            effect = self._unit_slope * (np.nan_to_num(coef.item()) + in_offset)
            effect[:, 1 + variable.columns] += self._unit_slope[:, :1]
            return effect
        curves, derivative = self.curves, variable.part.differentiate(self.table, variable.name)
        moves, bends = curves.along(derivative.linear_predictor(coef) + in_offset)
        gradient = self.encoded.column_sums(bends.in_eta * self.sizes)
        gradient[..., variable.columns] += derivative.column_sums(curves.slopes.in_eta * self.sizes)
        return self._joined(moves, gradient, bends)

    def _at_level(self, variable: _Variable, level: Any, coef: Floats, rest: Floats) -> Floats:
        changed = variable.part.encode(self.table.assign(variable.name, level))
        eta = rest + changed.linear_predictor(coef)
        curves = Curves(self.model, eta + level if variable.name == self.offset_name else eta)
        slopes = curves.slopes.in_eta * self.sizes
        gradient = self.encoded.column_sums(slopes)
        gradient[..., variable.columns] = changed.column_sums(slopes)
        return self._joined(curves.probabilities, gradient, curves.slopes)

    def _joined(self, values: Floats, in_coef: Floats, slopes: Slopes) -> Floats:
        parts = [values @ self.sizes, in_coef.reshape(len(values), -1)]
        if self.model.thresholds is not None:
            parts.append(np.append(slopes.in_thresholds @ self.sizes, 0.0))
        return np.column_stack(parts)
