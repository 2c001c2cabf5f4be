"""Average marginal effects: the mean slope of a probability in a number, or its mean change from a reference level.

Standard errors are by the delta method, so each effect is summed over the rows together with its gradient.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.design import Design
from logitkit.design.variables import by_variable, involving, require_variables, shown, with_steps
from logitkit.errors import InputError
from logitkit.families.curves import Curves, Slopes, by_class
from logitkit.inference.aliasing import is_estimable, places_of
from logitkit.inference.estimates import Estimates
from logitkit.inference.roots import lengths
from logitkit.inference.significance import wald_limits
from logitkit.model.model import Model

ENTRIES_AT_ONCE = 1 << 17
FIRST_ROWS = 100  # nearly always enough to show that a column is not all 0 and 1


class _Variable(NamedTuple):
    name: str
    part: Design  # the terms that read it
    columns: Ints
    reference: Any  # None for a slope
    levels: list[Any]  # the others; [None] for a slope


def margins(estimates: Estimates, names: Any, level: float) -> dict[str, Any]:
    model, family = estimates.model, estimates.model.family
    if family.is_matched:
        raise InputError(
            f"margins is not defined for {family.name} models, which have no baseline risk. Use odds_ratios."
        )
    dataset, design = estimates.require_dataset("margins"), by_variable(model.design)
    if names is None:
        names = design.variables
    names = [names] if np.isscalar(names) else list(names)
    require_variables(design, "margins", names)
    binary = _binary_columns(dataset, design, names)
    variables = [_variable(design, name, name in binary) for name in names]
    classes = list(map(str, model.classes or ())) if family.has_several_classes else [""]
    rows = [(variable, each, label) for variable in variables for each in variable.levels for label in classes]

    effects, gradients = _mean_effects(model, dataset, variables, len(classes))
    is_untestable, start = np.zeros(len(rows), bool), 0
    for variable in variables:
        own = np.arange(start, start + len(variable.levels) * len(classes))
        places, start = places_of(model, variable.columns.tolist()), start + len(own)
        # An effect is unknown if the variable enters only through flat steps, or if aliasing leaves it open.
        moves = gradients[own][:, places].any(axis=1)
        effects[own[~(moves & is_estimable(model, variable.columns, gradients[own]))]] = np.nan
        is_untestable[own] = not set(estimates.statistics.untestable).isdisjoint(places)

    columns: dict[str, Any] = {
        "variable": [variable.name for variable, _, _ in rows],
        "level": [None if each is None else shown(design, variable.name, each) for variable, each, _ in rows],
    }
    if family.has_several_classes:
        columns["class"] = [label for _, _, label in rows]
    columns["estimate"] = effects
    if estimates.root is None:
        return columns
    errors = np.where(is_untestable | np.isnan(effects), np.nan, lengths(gradients @ estimates.root))
    lower, upper, p = wald_limits(effects, errors, level, estimates.df_resid).T
    return columns | {"se": errors, "z": effects / errors, "p": p, "lower": lower, "upper": upper}


def _mean_effects(model: Model, dataset: Dataset, variables: list[_Variable], n_reported: int) -> tuple[Floats, Floats]:
    """The effect of each level of each variable on each of the `n_reported` classes, and its gradient in `params`."""
    n_effects = n_reported * sum(len(variable.levels) for variable in variables)
    shape = (n_effects, 1 + model.n_coefs + int(model.thresholds is not None))

    def sums(part: Observations) -> tuple[Floats]:
        n_batches = len(part.y) * n_reported * model.n_outputs // ENTRIES_AT_ONCE + 1
        batches = [part] if n_batches == 1 else map(part.take, np.array_split(np.arange(len(part.y)), n_batches))
        total = np.zeros(shape)
        for batch in batches:
            total += np.reshape(_EffectSums(model, batch).effects(variables), shape)
        return (total,)

    with engine.computing(dataset.problem()):
        means = dataset.parts.total(sums)[0] / sum(dataset.class_totals.tolist())
    means[~np.isfinite(means).all(axis=1)] = np.nan  # a slope can be infinite, as that of sqrt(x) is at 0
    gradients = means[:, 1 : 1 + model.n_coefs]
    if model.thresholds is not None:
        in_thresholds = [by_class(np.diag(gains[:-1]), n_reported) for gains in means[:, -1].reshape(-1, n_reported)]
        gradients = np.hstack([gradients, np.reshape(in_thresholds, (n_effects, len(model.thresholds)))])
    return means[:, 0].copy(), gradients


def _binary_columns(dataset: Dataset, design: Design, names: list[str]) -> set[str]:
    """Those of the numbers named that take the values 0 and 1, and no other."""
    numbers = [x for x in names if x not in design.categories and design.variables[x] in ("number", "integer")]

    def seen(part: Observations) -> tuple[Floats]:
        found = np.zeros((len(numbers), 3))  # whether there is a 0, a 1, and any other value
        for flags, name in zip(found, numbers, strict=True):
            values = part.table[name].numbers
            has_other = any(((some != 0) & (some != 1)).any() for some in (values[:FIRST_ROWS], values))
            flags[:] = (False, False, True) if has_other else (not values.all(), values.any(), False)
        return (found,)

    if not numbers:
        return set()
    (found,) = dataset.parts.total(seen) if dataset.rows is None else seen(dataset.rows)
    return {name for name, (zero, one, other) in zip(numbers, found, strict=True) if zero and one and not other}


def _variable(design: Design, name: str, is_binary: bool) -> _Variable:
    if factor := design.categories.get(name):
        others = [level for code, level in enumerate(factor.levels) if code != factor.reference]
        return _Variable(name, *involving(design, name), factor.levels[factor.reference], others)
    if is_binary or design.variables[name] == "boolean":
        no, yes = (0.0, 1.0) if is_binary else (False, True)
        return _Variable(name, *involving(design, name), no, [yes])
    return _Variable(name, *involving(design, name), None, [None])


class _EffectSums:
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
        return self.model.curves(self.eta)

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
        if variable.name == self.offset_name:
            eta = eta + level
        curves = self.model.curves(eta)
        slopes = curves.slopes.in_eta * self.sizes
        gradient = self.encoded.column_sums(slopes)
        gradient[..., variable.columns] = changed.column_sums(slopes)
        return self._joined(curves.probabilities, gradient, curves.slopes)

    def _joined(self, values: Floats, in_coef: Floats, slopes: Slopes) -> Floats:
        parts = [values @ self.sizes, in_coef.reshape(len(values), -1)]
        if self.model.thresholds is not None:
            parts.append(np.append(slopes.in_thresholds @ self.sizes, 0.0))
        return np.column_stack(parts)
