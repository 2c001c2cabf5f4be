"""A design seen variable by variable, as odds ratios and margins report it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Ints
from logitkit.design import Categorical, Design, Expr, Table
from logitkit.design.bins import Binning, Groups
from logitkit.design.columns import Column
from logitkit.design.design import variables_of
from logitkit.design.expressions import column, columns_in, is_test, values_to_bin
from logitkit.design.factors import Factor, source_column
from logitkit.design.values import date_label, suggestion, unused_name
from logitkit.errors import InputError


def _is_step(factor: Factor) -> bool:
    """A factor such as I(age > 65) has no slope in its column, so it is reported as a variable in its own right."""
    if isinstance(factor, Categorical):
        return factor.expr.op != "column"
    return factor.basis is None and (is_test(factor.expr) or factor.expr.op == "bin")


def _step_name(design: Design, factor: Factor) -> str:
    return unused_name(factor.name, design.variables)


def _from_step(design: Design, factor: Factor) -> Factor:
    """The factor, reading its step's column. That of a `bin()` is a category, with a level for each bin."""
    source = column(_step_name(design, factor))
    if factor.expr.op != "bin":
        return replace(factor, expr=source)
    binning = factor.expr.value
    used = [code for code in range(len(binning.woe)) if code not in binning.empty]
    groups = Groups(tuple((binning.bins.labels[code],) for code in used), other=0)
    woe = (*(binning.woe[code] for code in used), 0.0)
    return replace(factor, expr=Expr("bin", (source,), Binning(binning.rule, groups, woe)))


def _step_column(expr: Expr, table: Table) -> Column:
    if expr.op != "bin":
        return source_column(expr, table)
    bins = expr.value.bins
    return Column("category", bins.codes(values_to_bin(expr.args[0], table)[0]), bins.labels)


def by_variable(design: Design) -> Design:
    """The same columns, read from the table that `with_steps` makes."""
    if not any(map(_is_step, design.factors)):
        return design
    factors = tuple(_from_step(design, f) if _is_step(f) else f for f in design.factors)
    variables = {name: design.variables.get(name, "boolean") for name in variables_of(factors)}
    return replace(design, factors=factors, variables=variables)


def with_steps(design: Design, table: Table) -> Table:
    """With a column for each step, and with the gaps filled in every variable that is not a category."""
    steps = {_step_name(design, factor): factor for factor in design.factors if _is_step(factor)}
    filled = table.filled(design.fills)

    def fetch(name: str) -> Any:
        if name in steps:
            return _step_column(steps[name].expr, table if steps[name].takes_missing else filled)
        return table[name] if name in design.categories else filled[name]

    return Table(dict.fromkeys([*table, *steps]), fetch, table.n_rows, table.origin)


def filled_columns(design: Design) -> dict[str, list[str]]:
    """For each variable of `by_variable`, the columns whose gaps are filled in before it reads them."""
    fills = design.fills or {}
    found = {name: [name] for name in fills if name not in design.categories}
    for factor in design.factors if fills else ():
        if _is_step(factor) and not factor.takes_missing:
            found[_step_name(design, factor)] = [name for name in columns_in(factor.expr) if name in fills]
    return found


def involving(design: Design, variable: str) -> tuple[Design, Ints]:
    """The design of only the terms that read a variable, and where its columns are in the whole."""
    terms = design.terms_reading[variable]
    place = {old: new for new, old in enumerate(sorted({index for term in terms for index in term.factors}))}
    factors = tuple(design.factors[index] for index in place)
    renumbered = tuple(
        term._replace(
            factors=tuple(place[index] for index in term.factors),
            products=tuple(tuple((place[index], reduced) for index, reduced in product) for product in term.products),
        )
        for term in terms
    )
    variables = {name: design.variables[name] for name in variables_of(factors)}
    part = Design(factors, renumbered, False, variables, fills=design.fills)
    return part, np.array([j for term in terms for j in design.term_columns[term.name]], np.intp)


def has_learnt_bins(design: Design, variable: str) -> bool:
    """Whether a term that reads the variable has a `bin()`.

    The covariance takes weights of evidence as known, so it lacks most of the error in a comparison of bins.
    """
    return any(term.name in design.binned_terms for term in design.terms_reading.get(variable, ()))


def levels_of(design: Design, variable: str) -> Sequence[Any]:
    """Of a category, or of a column of 0 and 1."""
    return design.categories[variable].levels if variable in design.categories else (0.0, 1.0)


def level_codes(design: Design, variable: str, table: Table) -> Ints:
    """Each row's position among `levels_of`."""
    factor = design.categories.get(variable)
    return table[variable].numbers.astype(np.intp) if factor is None else factor.codes(table)


def is_linear(part: Design, variable: str) -> bool:
    """Whether a step in the variable changes the linear predictor alike wherever it starts."""
    reads = [variable in columns_in(factor.expr) for factor in part.factors]
    if any(sum(reads[index] for index in term.factors) > 1 for term in part.terms):
        return False
    own = [factor for factor, is_read in zip(part.factors, reads, strict=True) if is_read]
    return all(not isinstance(f, Categorical) and f.basis is None and _degree(f.expr, variable) <= 1 for f in own)


def _degree(expr: Expr, variable: str) -> int:
    """In one variable: 0, 1, or more for anything else."""
    if not expr.args:
        return int(expr == column(variable))
    degrees = [_degree(arg, variable) for arg in expr.args]
    if expr.op in ("+", "-") or (expr.op == "/" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if expr.op == "*" else 2 * any(degrees)


def require_variables(design: Design, option: str, names: Any) -> None:
    for name in names:
        if name not in design.variables:
            hint = suggestion(str(name), design.variables, "variables")
            raise InputError(f"{option} names {name!r}, which is not a variable of the model. {hint}")


def shown(design: Design, variable: str, value: Any) -> str:
    """A level or a value of a variable, as a label."""
    if variable in design.categories or isinstance(value, str):
        return str(value)
    kind = design.variables[variable]
    if kind == "date":
        return date_label(value)
    return str(bool(value)) if kind == "boolean" else f"{value:.10g}"
