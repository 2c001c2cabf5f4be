"""Average marginal effects: the mean slope of a probability in a number, or its mean change from a reference level."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.frames import Design
from logitkit.inference.estimable import is_estimable
from logitkit.inference.observations import Observations
from logitkit.result import Model, Result
from logitkit.result.curves import Curves
from logitkit.result.variables import by_variable, involving, require_variables, shown, with_steps
from logitkit.result.wald import lengths, normal, places_of

ENTRIES_AT_ONCE = 1 << 21


class _Variable(NamedTuple):
    name: str
    part: Design  # the terms that read it
    columns: Ints
    reference: Any  # None for a slope
    levels: list[Any]  # the others; [None] for a slope


def margins(result: Result, names: Any, level: float) -> dict[str, Any]:
    if result.model == "conditional":
        raise InputError("margins is not defined for conditional models, which have no baseline risk. Use odds_ratios.")
    training, design = result.require_training("margins"), by_variable(result.design)
    names = design.variables if names is None else [names] if np.isscalar(names) else list(names)
    require_variables(design, "margins", names)
    variables = [_variable(design, name) for name in names]
    model = Model(result.design, result.model, result.link, result.classes, result.params, result.sides)
    classes = list(map(str, result.classes or ())) if result.has_several_classes else [""]
    rows = [(variable, each, label) for variable in variables for each in variable.levels for label in classes]
    shape = (len(rows), 1 + len(result.params))

    def sums(part: Observations) -> tuple[Floats]:
        n_batches = len(part.y) * len(classes) ** 2 // ENTRIES_AT_ONCE + 1
        batches = [part] if n_batches == 1 else map(part.take, np.array_split(np.arange(len(part.y)), n_batches))
        return (sum((np.reshape(_Rows(model, batch).effects(variables), shape) for batch in batches), np.zeros(shape)),)

    with engine.computing(training.problem):
        means = training.parts.total(sums)[0] / sum(result.statistics.class_totals)
    means[~np.isfinite(means).all(axis=1)] = np.nan  # a slope can be infinite, as that of sqrt(x) is at 0
    estimates, gradients = means[:, 0].copy(), means[:, 1:]
    ends = np.cumsum([len(variable.levels) * len(classes) for variable in variables])
    for variable, own in zip(variables, np.split(np.arange(len(rows)), ends), strict=False):
        # An effect is unknown if the variable enters only through flat steps, or if aliasing leaves it open.
        moves = gradients[own][:, places_of(result, variable.columns.tolist())].any(axis=1)
        estimates[own[~(moves & is_estimable(result, variable.columns, gradients[own]))]] = np.nan
    columns: dict[str, Any] = {
        "variable": [variable.name for variable, _, _ in rows],
        "level": [None if each is None else shown(design, variable.name, each) for variable, each, _ in rows],
        **({"class": [label for _, _, label in rows]} if result.has_several_classes else {}),
        "estimate": estimates,
    }
    if result.root is None:
        return columns
    errors = lengths(gradients @ result.root) + 0 * estimates
    lower, upper, p = normal(estimates, errors, level).T
    return columns | {"se": errors, "z": estimates / errors, "p": p, "lower": lower, "upper": upper}


def _variable(design: Design, name: str) -> _Variable:
    if factor := design.categories.get(name):
        others = [level for code, level in enumerate(factor.levels) if code != factor.reference]
        return _Variable(name, *involving(design, name), factor.levels[factor.reference], others)
    is_boolean = design.variables[name] == "boolean"
    return _Variable(name, *involving(design, name), False if is_boolean else None, [True if is_boolean else None])


class _Rows:
    """Each method sums over some rows. It gives a row for each class: the effect, then its gradient in `params`."""

    def __init__(self, model: Model, rows: Observations) -> None:
        self.model, self.table, self.sizes = model, with_steps(model.design, rows.table), rows.sizes_or_ones()
        self.encoded = model.design.encode(rows.table)
        self.eta = self.encoded.linear_predictor(model.coef.T) + (0.0 if rows.offset is None else rows.offset)
        self.curves = Curves(model, self.eta)

    def effects(self, variables: list[_Variable]) -> list[Floats]:
        effects = []
        for variable in variables:
            coef = self.model.coef[..., variable.columns].T
            if variable.reference is None:
                effects.append(self._slope(variable, coef))
                continue
            rest = self.eta - variable.part.encode(self.table).linear_predictor(coef)
            reference = self._at_level(variable, variable.reference, coef, rest)
            effects += [self._at_level(variable, level, coef, rest) - reference for level in variable.levels]
        return effects

    @cached_property
    def _unit_slope(self) -> Floats:
        """Of a variable that moves the one linear predictor by 1 in every row. Any plain column's is a multiple."""
        moves, bends = self.curves.along(np.ones(len(self.sizes)))
        gradient = self.encoded.column_sums(self.curves.in_coef(bends) * self.sizes)
        return self._joined(moves, gradient, self.curves.in_thresholds(bends))

    def _slope(self, variable: _Variable, coef: Floats) -> Floats:
        if coef.size == 1 and variable.name in variable.part.plain_columns:
            effect = self._unit_slope * np.nan_to_num(coef.item())
            effect[:, 1 + variable.columns] += self._unit_slope[:, :1]
            return effect
        curves, derivative = self.curves, variable.part.differentiate(self.table, variable.name)
        moves, bends = curves.along(derivative.linear_predictor(coef))
        gradient = self.encoded.column_sums(curves.in_coef(bends) * self.sizes)
        gradient[..., variable.columns] += derivative.column_sums(curves.in_coef(curves.slopes) * self.sizes)
        return self._joined(moves, gradient, curves.in_thresholds(bends))

    def _at_level(self, variable: _Variable, level: Any, coef: Floats, rest: Floats) -> Floats:
        changed = variable.part.encode(self.table.assign(variable.name, level))
        curves = Curves(self.model, rest + changed.linear_predictor(coef))
        slopes = curves.in_coef(curves.slopes) * self.sizes
        gradient = self.encoded.column_sums(slopes)
        gradient[..., variable.columns] = changed.column_sums(slopes)
        return self._joined(curves.probabilities, gradient, curves.in_thresholds(curves.slopes))

    def _joined(self, values: Floats, gradient: Floats, in_thresholds: Floats) -> Floats:
        return np.column_stack([values @ self.sizes, gradient.reshape(len(values), -1), in_thresholds @ self.sizes])
