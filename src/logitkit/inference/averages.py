"""Averages over the training rows, each with its gradient in the parameters, which gives its delta-method error.

A scenario is a crossing of the values in at=, to which every row is set, and of the subgroups in by=, whose rows alone
are averaged. The rows count by their weights, and are taken as fixed. All that is asked of the model is its `curves`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations, Slices
from logitkit.design import Categorical, Design, Encoded
from logitkit.design.variables import by_variable, require_variables, shown, with_steps
from logitkit.errors import InputError
from logitkit.families.curves import Curves, Slopes, by_class
from logitkit.inference.by_option import name_of
from logitkit.inference.estimates import Estimates
from logitkit.inference.ratios import MAX_ENTRIES
from logitkit.inference.variable_values import require_dict, values_of
from logitkit.model.group_effects import absorbed_variables
from logitkit.model.model import Model
from logitkit.sources import Summable

ENTRIES_AT_ONCE = 1 << 17
COLUMNS_PER_CASE = 8  # several cases share a read of many columns, but with few they only fill the cache


class Scenarios(NamedTuple):
    """The subgroups vary slowest, and the last of `at` fastest."""

    design: Design  # which has every variable that can be set
    by: list[Categorical]
    at: dict[str, list[Any]]

    @property
    def n_subgroups(self) -> int:
        return math.prod(len(factor.levels) for factor in self.by)

    @property
    def n_values(self) -> int:
        return math.prod(map(len, self.at.values()))

    def crossings(self) -> Iterator[dict[str, Any]]:
        """Of the values in `at`."""
        return (dict(zip(self.at, values, strict=True)) for values in product(*self.at.values()))

    def labelled(self, table: dict[str, Any], subgroups: Sequence[int]) -> dict[str, Any]:
        """Put a column for each variable before a table that has equally many rows for each scenario."""
        groups = list(product(*(map(str, factor.levels) for factor in self.by)))
        values = list(product(*([shown(self.design, name, x) for x in xs] for name, xs in self.at.items())))
        n_repeats = len(table["level"]) // (len(subgroups) * len(values))
        rows = [groups[subgroup] + each for subgroup in subgroups for each in values for _ in range(n_repeats)]
        columns: dict[str, list[str]] = {}
        for k, (option, name) in enumerate([*(("by", name_of(f)) for f in self.by), *(("at", x) for x in self.at)]):
            columns[f"{option} {name}" if name in table or name in columns else name] = [row[k] for row in rows]
        return columns | table


def settable_design(model: Model) -> Design:
    """The design by variable, with the columns that only its steps read and the offset's among its variables."""
    design, offset = by_variable(model.design), model.roles.get("offset")
    kinds = ({} if offset is None else {offset: "number"}) | model.design.variables | design.variables
    return replace(design, variables=kinds)


def scenarios_of(model: Model, by: list[Categorical], at: Any) -> Scenarios:
    at = {} if at is None else at
    require_dict("at=", at, "at={'age': [40, 60]}")
    design = settable_design(model)
    require_variables(design, "at=", at)
    return Scenarios(design, by, {name: values_of(design, name, given) for name, given in at.items()})


def reported_classes(model: Model, purpose: str) -> list[str]:
    """A label for each probability that is averaged: of every class, or of the event alone."""
    if model.is_matched:
        raise InputError(
            f"{purpose} is not defined for {model.family.name} models, which have no baseline risk. Use odds_ratios."
        )
    return model.class_labels if model.has_several_classes else [""]


class Averages(NamedTuple):
    subgroups: tuple[int, ...]  # those that have rows
    values: Floats  # [scenario, figure, class]
    gradients: Floats  # [scenario, figure, class, parameter]
    sizes: Floats  # the total weight of each subgroup


def averages(
    estimates: Estimates,
    purpose: str,
    scenarios: Scenarios,
    n_figures: int,
    figures: Callable[["RowSums"], list[Floats]],
    kind: type["RowSums"],
) -> Averages:
    """Of the `n_figures` sums that `figures` takes from that `kind` of `RowSums`, in one pass over the rows."""
    model, dataset = estimates.model, estimates.require_dataset(purpose)
    n_reported = len(reported_classes(model, purpose))
    shape = (scenarios.n_subgroups, scenarios.n_values, n_figures, n_reported, kind.width(model))
    if (scenarios.by or scenarios.at) and math.prod(shape) > MAX_ENTRIES:
        raise InputError(f"{purpose} would have {math.prod(shape[:-1]):,} rows. Give fewer values in by= and at=.")

    def sums(part: Observations) -> tuple[Floats, Floats]:
        total, sizes = np.zeros(shape), np.zeros(shape[0])
        for subgroup, batch in _batches(part, scenarios.by, n_reported * model.n_outputs):
            sizes[subgroup] += batch.sizes_or_ones().sum()
            for k, fixed in enumerate(scenarios.crossings()):
                total[subgroup, k] += np.reshape(figures(kind(model, batch, fixed)), shape[2:])
        return total, sizes

    with engine.computing(dataset.problem()):
        total, sizes = _in_order_of(scenarios.by, dataset).total(sums)
    subgroups = np.flatnonzero(sizes)
    means = (total[subgroups] / sizes[subgroups].reshape(-1, 1, 1, 1, 1)).reshape(len(subgroups) * shape[1], *shape[2:])
    means[~np.isfinite(means).all(axis=-1)] = np.nan  # a slope can be infinite, as that of sqrt(x) is at 0
    return Averages(tuple(subgroups.tolist()), means[..., 0].copy(), kind.gradients(model, means), sizes[subgroups])


def subgroup_codes(by: list[Categorical], rows: Observations) -> Ints:
    codes = np.zeros(len(rows.y), np.intp)
    for factor in by:
        codes = codes * len(factor.levels) + factor.codes(rows.table)
    return codes


def _in_order_of(by: list[Categorical], dataset: Dataset) -> Summable[Observations]:
    """The dataset's parts. Rows in memory are sorted first, so that a subgroup is not spread over all of them."""
    if not by or dataset.rows is None:
        return dataset.parts
    return Slices(dataset.rows.take(np.argsort(subgroup_codes(by, dataset.rows), kind="stable")), dataset.n_jobs)


def _batches(part: Observations, by: list[Categorical], entries_per_row: int) -> Iterator[tuple[int, Observations]]:
    """The rows in batches that fit the cache, each from one subgroup."""
    if not by and len(part.y) * entries_per_row < ENTRIES_AT_ONCE:
        yield 0, part
        return
    codes = subgroup_codes(by, part)
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        for batch in np.array_split(rows, min(len(rows) * entries_per_row // ENTRIES_AT_ONCE + 1, len(rows))):
            yield int(codes[rows[0]]), part.take(batch)


class Variable(NamedTuple):
    name: str
    part: Design  # the terms that read it
    columns: Ints


class RowSums:
    """Each method sums over some rows. It gives a row for each class: the figure, then its gradient in `coef`.

    An ordinal model adds one column, what each class gains from the threshold above it. The gradient in all the
    thresholds follows from that, and would take the square of the classes to write out for every batch.
    """

    def __init__(self, model: Model, rows: Observations, fixed: Mapping[str, Any]) -> None:
        """Every row is given the values in `fixed`. A step such as I(age > 65) follows its column unless it has one."""
        self.model, self.sizes, self.offset_name = model, rows.sizes_or_ones(), model.roles.get("offset")
        table = rows.table
        for name in fixed.keys() & model.design.variables.keys():
            table = table.assign(name, fixed[name])
        self.table = with_steps(model.design, table)
        for name in fixed.keys() - model.design.variables.keys():
            self.table = self.table.assign(name, fixed[name])
        self.encoded = by_variable(model.design).encode(self.table)
        offset = fixed.get(self.offset_name, rows.offset)  # type: ignore[arg-type]
        # Rows that were set to other values may be ones of which the data say nothing.
        self.absorbed = list(zip(model.groups, rows.groups.T, strict=True)) if model.has_absorbed_effects else []  # type: ignore[union-attr]
        departures = sum(group.departures[codes] for group, codes in self.absorbed if group.departures is not None)
        eta = model.linear_part(self.encoded, departures) if fixed else self.encoded.linear_predictor(model.coef.T)
        for group, codes in self.absorbed:
            eta += group.effects[:, 0].take(codes)
        if not fixed.keys().isdisjoint(absorbed_variables(model.groups)):
            eta[:] = np.nan
        self.eta = eta if offset is None else eta + offset

    @staticmethod
    def width(model: Model) -> int:
        n_groups = sum(len(group.effects) for group in model.groups) if model.has_absorbed_effects else 0
        return 1 + model.n_coefs + int(model.thresholds is not None) + n_groups

    @staticmethod
    def gradients(model: Model, sums: Floats) -> Floats:
        """In `params` and then any absorbed effects, from sums whose last two axes are those of a method's result."""
        if model.thresholds is None:
            return sums[..., 1:]
        in_coef = sums[..., 1 : 1 + model.n_coefs]
        gains, n_classes = sums[..., None, :-1, -1], sums.shape[-2]
        return np.concatenate([in_coef, gains * by_class(np.eye(n_classes - 1), n_classes)], axis=-1)

    @cached_property
    def curves(self) -> Curves:
        return self.model.curves(self.eta)

    def probabilities(self) -> Floats:
        slopes = self.curves.slopes
        return self._joined(self.curves.probabilities, self.encoded.column_sums(slopes.in_eta * self.sizes), slopes)

    def at_all_levels(self, wanted: list[tuple[Variable, list[Any]]]) -> Iterator[Floats]:
        """`probabilities` with each variable at each of its levels in turn. Several share one read of the columns."""
        cases = (case for variable, levels in wanted for case in self._cases(variable, levels))
        while some := list(islice(cases, 1 + len(self.encoded.blocks) // COLUMNS_PER_CASE)):
            slopes = np.array([curves.slopes.in_eta for _, _, curves in some])
            slopes *= self.sizes
            gradients = self.encoded.column_sums(slopes)
            for (columns, changed, curves), own, gradient in zip(some, slopes, gradients, strict=True):
                gradient[..., columns] = changed.column_sums(own.sum(-1, keepdims=True) if changed.n_rows == 1 else own)
                yield self._joined(curves.probabilities, gradient, curves.slopes)

    def _cases(self, variable: Variable, levels: list[Any]) -> Iterator[tuple[Ints, Encoded, Curves]]:
        """Only the variable's own columns are encoded again. Outside an interaction, one row stands for all."""
        name, part, columns = variable
        coef, is_offset = self.model.coef[..., columns].T, name == self.offset_name
        rest = self.eta - part.encode(self.table).linear_predictor(coef)
        if is_offset:
            rest -= self.table[name].numbers
        for level in levels:
            changed = part.encode({name: [level]} if len(part.variables) == 1 else self.table.assign(name, level))
            shift = changed.linear_predictor(coef) + (level if is_offset else 0.0)
            yield columns, changed, self.model.curves(rest + shift)

    def slope(self, variable: Variable) -> Floats:
        """The derivative of the probabilities in a number."""
        coef, in_offset = self.model.coef[..., variable.columns].T, float(variable.name == self.offset_name)
        if coef.size == 1 and variable.name in variable.part.plain_columns:
            effect = self._unit_slope * (np.nan_to_num(coef.item()) + in_offset)
            effect[:, 1 + variable.columns] += self._unit_slope[:, :1]
            return effect
        curves, derivative = self.curves, variable.part.differentiate(self.table, variable.name)
        moves, bends = curves.along(self.change_in_eta(variable, derivative))
        gradient = self.encoded.column_sums(bends.in_eta * self.sizes)
        gradient[..., variable.columns] += derivative.column_sums(curves.slopes.in_eta * self.sizes)
        return self._joined(moves, gradient, bends)

    def change_in_eta(self, variable: Variable, derivative: Encoded) -> Floats:
        """From the derivative of the variable's own columns."""
        in_offset = float(variable.name == self.offset_name)
        return derivative.linear_predictor(self.model.coef[..., variable.columns].T) + in_offset

    @cached_property
    def _unit_slope(self) -> Floats:
        """Of a variable that moves the one linear predictor by 1 in every row. Any plain column's is a multiple."""
        moves, bends = self.curves.along(np.ones(len(self.sizes)))
        return self._joined(moves, self.encoded.column_sums(bends.in_eta * self.sizes), bends)

    def _joined(self, values: Floats, in_coef: Floats, slopes: Slopes) -> Floats:
        parts: list[Any] = [values @ self.sizes, in_coef.reshape(len(values), -1)]
        if self.model.thresholds is not None:
            parts.append(np.append(slopes.in_thresholds @ self.sizes, 0.0))
        for group, codes in self.absorbed:
            parts.append(np.bincount(codes, slopes.in_eta[0, 0] * self.sizes, len(group.effects))[None])
        return np.column_stack(parts)
