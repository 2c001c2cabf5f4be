"""Averages of a model's probabilities that a paper reports, with delta-method errors.

A marginal effect is the mean slope of a probability in a number, or its mean change from a reference level. A
standardised risk is the mean probability when every row is given one value of a variable, and keeps its other values.
"""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.design import Design
from logitkit.design.values import suggestion
from logitkit.design.variables import by_variable, has_learnt_bins, involving, require_variables, shown
from logitkit.errors import InputError
from logitkit.inference.aliasing import is_estimable, places_of
from logitkit.inference.averages import (
    Averages,
    RowSums,
    Scenarios,
    Variable,
    averages,
    reported_classes,
    scenarios_of,
    settable_design,
)
from logitkit.inference.by_option import names_in, subgrouped
from logitkit.inference.estimates import Estimates
from logitkit.inference.mixed_sums import MixedSums
from logitkit.inference.pooling import Estimated, figures_of
from logitkit.inference.roots import lengths
from logitkit.inference.significance import critical_value, wald_limits
from logitkit.inference.variable_values import curve_ends, reference_first, rounded_quartiles, values_of
from logitkit.model.group_effects import refuse_by_random_groups

FIRST_ROWS = 100  # nearly always enough to show that a column is not all 0 and 1


class _Effect(NamedTuple):
    variable: Variable
    reference: Any  # None for a slope
    levels: list[Any]  # the others; [None] for a slope


def margins(
    estimates: Estimates,
    names: Any,
    level: float,
    at: Any = None,
    by: Any = None,
    data: Any = None,
    population: bool = False,
) -> dict[str, Any]:
    model, design = estimates.model, by_variable(estimates.model.design)
    classes = reported_classes(model, "margins")
    datasets = [each.require_dataset("margins") for each in estimates.members]
    if names is None:
        names = design.variables
    names = [names] if np.isscalar(names) else list(names)
    require_variables(design, "margins", names)
    binary = set.intersection(*(_binary_columns(dataset, design, names) for dataset in datasets))
    effects = [_effect(design, name, name in binary) for name in names]
    refuse_by_random_groups(model.groups, names_in(by), "margins")
    estimates, subgroups = subgrouped(estimates, names_in(by), data, "margins")
    scenarios = scenarios_of(model, subgroups, at)
    rows = [(effect.variable.name, each, label) for effect in effects for each in effect.levels for label in classes]
    n_figures = len(rows) // len(classes)
    with_levels = [effect for effect in effects if effect.reference is not None]

    def sums(part: RowSums) -> list[Floats]:
        at_levels = part.at_all_levels([(each.variable, [each.reference, *each.levels]) for each in with_levels])
        found = []
        for variable, reference, levels in effects:
            if reference is None:
                found.append(part.slope(variable))
            else:
                at_reference, *others = islice(at_levels, 1 + len(levels))
                found += [each - at_reference for each in others]
        return found

    def compute(fit: Estimates) -> Estimated:
        (subgroups, values, gradients, _), loadings = _averages(fit, "margins", scenarios, n_figures, sums, population)
        errors, start = _errors(fit, loadings), 0
        for variable, _, levels in effects:
            own, places = slice(start, start + len(levels)), places_of(model, variable.columns.tolist())
            # An effect is unknown if the variable enters only through flat steps, or if aliasing leaves it open.
            width = len(model.params) if fit.within is None else gradients.shape[-1]
            flat = gradients[:, own, :, :width].reshape(-1, width)
            is_known = flat[:, places].any(axis=1) & is_estimable(fit.model, variable.columns, flat)
            is_known &= variable.name not in fit.absorbed_variables
            values[:, own][~is_known.reshape(values[:, own].shape)] = np.nan
            if not set(fit.statistics.untestable).isdisjoint(places) or has_learnt_bins(design, variable.name):
                errors[:, own] = np.nan
            start = own.stop
        return Estimated(values.ravel(), np.where(np.isnan(values), np.nan, errors).ravel(), subgroups=subgroups)

    values, errors, df, used = figures_of(estimates, compute)
    rows *= len(used) * scenarios.n_values
    columns: dict[str, Any] = {
        "variable": [name for name, _, _ in rows],
        "level": [None if each is None else shown(design, name, each) for name, each, _ in rows],
    }
    if model.has_several_classes:
        columns["class"] = [label for _, _, label in rows]
    columns["estimate"] = values
    if estimates.root is not None:
        lower, upper, p = wald_limits(values, errors, level, df).T
        columns |= {"se": errors, "z": values / errors, "p": p, "lower": lower, "upper": upper}
    return scenarios.labelled(columns, used)


def _averages(
    estimates: Estimates, purpose: str, scenarios: Scenarios, n_figures: int, figures: Any, population: bool
) -> tuple[Averages, Floats]:
    """With their loadings (see `roots`), for `_errors`. With absorbed effects the gradients stand in for those."""
    kind = MixedSums if estimates.model.has_random_effects else RowSums
    found = averages(estimates, purpose, scenarios, n_figures, figures, kind)
    if population:
        from logitkit.inference.unconditional import unconditional_loadings  # which loads SciPy's sparse arrays

        return found, unconditional_loadings(estimates, scenarios, figures, found)
    if estimates.within is not None:
        return found, found.gradients
    if estimates.root is None:
        return found, np.full((*found.values.shape, 1), np.nan)
    with threads.one_blas_thread():  # on a busy machine, waking its threads takes longer than the product
        return found, np.tensordot(found.gradients, estimates.require_joint_root("A standard error"), axes=1)


def _errors(estimates: Estimates, loadings: Floats) -> Floats:
    return lengths(loadings) if estimates.within is None else estimates.within.errors_of(loadings)


def _binary_columns(dataset: Dataset, design: Design, names: list[str]) -> set[str]:
    """Those of the numbers named that take the values 0 and 1, and no other."""
    numbers = [x for x in names if x not in design.categories and design.variables[x] in ("number", "integer")]

    def seen(part: Observations) -> tuple[Floats]:
        found = np.zeros((len(numbers), 3))  # whether there is a 0, a 1, and any other value
        for flags, name in zip(found, numbers, strict=True):
            values = part.table[name].numbers
            if design.fills and name in design.fills:
                values = np.where(np.isnan(values), design.fills[name], values)
            has_other = any(((some != 0) & (some != 1)).any() for some in (values[:FIRST_ROWS], values))
            flags[:] = (False, False, True) if has_other else (not values.all(), values.any(), False)
        return (found,)

    if not numbers:
        return set()
    (found,) = dataset.parts.total(seen) if dataset.rows is None else seen(dataset.rows)
    return {name for name, (zero, one, other) in zip(numbers, found, strict=True) if zero and one and not other}


def _effect(design: Design, name: str, is_binary: bool) -> _Effect:
    variable = Variable(name, *involving(design, name))
    if name in design.categories:
        reference, *others = reference_first(design, name)
        return _Effect(variable, reference, others)
    if is_binary or design.variables[name] == "boolean":
        no, yes = (0.0, 1.0) if is_binary else (False, True)
        return _Effect(variable, no, [yes])
    return _Effect(variable, None, [None])


def risks(
    estimates: Estimates, name: Any, by: Any, at: Any, level: float, data: Any, population: bool
) -> dict[str, Any]:
    """Each difference and ratio is against the first level. A ratio's limits are found on the log scale."""
    model, design = estimates.model, settable_design(estimates.model)
    classes = reported_classes(model, "risks")
    if not isinstance(name, str):
        raise InputError(f'risks takes the name of one variable, as in risks("treated"), not {name!r}.')
    require_variables(design, "risks", [name])
    critical_value(level)
    at = {} if at is None else dict(at) if isinstance(at, Mapping) else {name: at}
    levels = values_of(design, name, at.pop(name)) if name in at else _usual_levels(estimates, design, name)
    refuse_by_random_groups(model.groups, names_in(by), "risks")
    estimates, subgroups = subgrouped(estimates, names_in(by), data, "risks")
    scenarios = scenarios_of(model, subgroups, at)
    with_levels = scenarios._replace(at=scenarios.at | {name: levels})
    own_places = places_of(model, _columns_reading(model.design, name))
    is_binned = has_learnt_bins(_design_reading(model.design, name), name)

    def compute(fit: Estimates) -> Estimated:
        """Three rows: the risks, their differences, and the logarithms of their ratios."""
        (subgroups, values, gradients, _), of_risk = _averages(fit, "risks", with_levels, 1, _probabilities, population)
        risk = values.reshape(-1, len(levels), len(classes))
        gradients, of_risk = gradients.reshape(*risk.shape, -1), of_risk.reshape(*risk.shape, -1)
        with np.errstate(all="ignore"):
            log_risk, of_log = np.log(risk), of_risk / risk[..., None]
            found = np.array([risk, risk - risk[:, :1], log_risk - log_risk[:, :1]])
            errors = np.array([_errors(fit, x) for x in (of_risk, of_risk - of_risk[:, :1], of_log - of_log[:, :1])])
        errors[1:, :, 0] = np.nan  # the first level against itself
        # A risk needs every coefficient's error. A comparison, like a marginal effect, needs those of its variable.
        untestable = list(fit.statistics.untestable)
        errors[0][gradients[..., untestable].any(axis=-1)] = np.nan
        if fit.n_absorbed and fit.n_clusters:  # a group's own effect shows no variance between clusters
            errors[0] = np.nan
        if not set(untestable).isdisjoint(own_places):
            errors[1:] = np.nan
        if is_binned:
            errors[:] = np.nan
        return Estimated(found.reshape(3, -1), errors.reshape(3, -1), subgroups=subgroups)

    values, errors, df, used = figures_of(estimates, compute)
    n_scenarios = len(used) * scenarios.n_values
    columns: dict[str, Any] = {
        "variable": [name] * values.shape[1],
        "level": [shown(design, name, each) for each in levels for _ in classes] * n_scenarios,
    }
    if model.has_several_classes:
        columns["class"] = classes * (len(levels) * n_scenarios)
    lower, upper, p = wald_limits(values.ravel(), errors.ravel(), level, np.ravel(df) if np.ndim(df) else df).T
    risk, difference, log_ratio = np.stack([values, errors, lower.reshape(3, -1), upper.reshape(3, -1)], axis=1)
    risk[2:], difference[2:] = risk[2:].clip(0, 1), difference[2:].clip(-1, 1)
    with np.errstate(all="ignore"):
        ratio = np.exp(log_ratio)
        ratio[1] = ratio[0] * log_ratio[1]
    suffixes = [""] if estimates.root is None else ["", "_se", "_lower", "_upper"]
    for kind, figures in {"risk": risk, "difference": difference, "ratio": ratio}.items():
        columns |= {kind + suffix: each for suffix, each in zip(suffixes, figures, strict=False)}
    if estimates.root is not None:
        columns["p"] = p.reshape(3, -1)[1]
    if note := " ".join(_cautions_on_risks(estimates, population)):
        columns["note"] = [note] * values.shape[1]
    return scenarios.labelled(columns, used)


def _cautions_on_risks(estimates: Estimates, population: bool) -> Iterator[str]:
    if estimates.has_dropped_groups:
        yield f"The means are over the {estimates.nobs:,} rows kept, in the groups whose outcome varies."
    if estimates.n_absorbed and estimates.n_clusters:
        yield "A single risk has no limits, since the groups' own effects show no variance between clusters."
    if estimates.cov_type in ("survey", "cluster") and not (population or estimates.n_absorbed):
        yield "The limits are for the mean over these rows. For the population's, use population=True."


def _probabilities(rows: RowSums) -> list[Floats]:
    return [rows.probabilities()]


def _usual_levels(estimates: Estimates, design: Design, name: str) -> list[Any]:
    """A category's levels, with its reference first, or a number's quartiles."""
    if name not in estimates.descriptions:
        hint = suggestion(name, estimates.descriptions, "variables that it describes")
        raise InputError(f"This result holds no typical values of {name!r}. Give some by at=, or name a step. {hint}")
    if (quartiles := rounded_quartiles(estimates, name)) is None:
        return reference_first(design, name)
    low, high = curve_ends(quartiles)
    return sorted({low, quartiles[2], high})


def _design_reading(design: Design, name: str) -> Design:
    return design if name in design.variables else by_variable(design)


def _columns_reading(design: Design, name: str) -> list[int]:
    """Those that a variable moves, through any steps that read it too."""
    design = _design_reading(design, name)
    return [j for term in design.terms_reading.get(name, ()) for j in design.term_columns[term.name]]
