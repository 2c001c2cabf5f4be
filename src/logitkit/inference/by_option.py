"""What by= names, as categories of the training rows.

It may be a variable of the model, a step such as I(age > 65), a condition such as "age >= 65", or a column of the
caller's table that the model does not use. A fit keeps no copy of those, so they are read from that table again.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np

from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.dataset.redesigning import with_columns, without_gaps
from logitkit.design import Categorical, Table, as_table
from logitkit.design.calls import Spec
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.expressions import column, columns_in, numbers_in
from logitkit.design.factors import source_column
from logitkit.design.levels import categorical_factor
from logitkit.design.plans import read_subset
from logitkit.design.row_checks import RowChecks
from logitkit.design.summaries import Tally, compared_labels, tally, unmet_labels
from logitkit.design.values import suggestion
from logitkit.design.variables import by_variable
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.inference.estimates import Estimates
from logitkit.model.model import Model

MAX_NUMBERS = 20  # a number with more values than this is a measurement, and not a set of codes
AS_DATA = "as data= (a list, for pooled fits), or add the column to the formula"


def names_in(by: Any) -> list[str]:
    names = [] if by is None else list(by) if isinstance(by, Sequence) and not isinstance(by, str) else [by]
    if not all(isinstance(name, str) for name in names):
        raise InputError('by= must be a name or a list of names, as in by=["sex", "site"], and not the values.')
    return list(dict.fromkeys(names))


def subgrouped(estimates: Estimates, names: list[str], data: Any, purpose: str) -> tuple[Estimates, list[Categorical]]:
    """A category for each name, and the estimates with rows that have the columns which those read."""
    if not names:
        return estimates, []
    has_one_each = estimates.imputations and isinstance(data, list | tuple) and len(data) == len(estimates.imputations)
    pairs = zip(estimates.members, data if has_one_each else repeat(data), strict=False)
    members = [_without_gaps(_with_needed_columns(each, names, own, purpose), names, purpose) for each, own in pairs]
    datasets = [each.require_dataset(purpose) for each in members]
    factors = [_category(estimates.model, datasets, name) for name in names]
    return replace(estimates, imputations=tuple(members)) if estimates.imputations else members[0], factors


def _own_factor(model: Model, name: str) -> Any:
    """The category or the step that the model knows by this name, if any."""
    design = model.design
    if name in design.variables:
        return design.categories.get(name)
    renamed = zip(design.factors, by_variable(design).factors, strict=True)
    return next((factor for factor, seen in renamed if columns_in(seen.expr) == (name,)), None)


def _spec(model: Model, name: str, known: Any) -> Spec:
    """`known` are the names of the columns that are at hand. Any other text is a condition, if it reads as one."""
    if (own := _own_factor(model, name)) is not None:
        if own.expr.op == "bin":
            raise InputError(f"by= cannot use {name}, whose bins follow the outcome. Give the column, or use cut().")
        if own.expr.op == "missing":
            raise InputError(f"by= cannot use {name}. Give a true/false column that marks the gaps.")
        return Spec(own.name, own.expr)
    try:
        return read_subset(name, known)
    except InputError:
        return Spec(name, column(name))


def _with_needed_columns(estimates: Estimates, names: list[str], data: Any, purpose: str) -> Estimates:
    model, dataset = estimates.model, estimates.require_dataset(purpose)

    def lacking(known: Any) -> list[str]:
        read = (each for name in names for each in columns_in(_spec(model, name, known).expr))
        return [name for name in dict.fromkeys(read) if name not in model.design.variables]

    if not (wanted := lacking(model.design.variables)):
        return estimates
    if data is None and dataset.reread is not None:
        data = dataset.reread(wanted)
    if data is None or dataset.rows is None:
        hint = suggestion(wanted[0], model.design.variables, "variables")
        way_out = "Add it to the formula" if dataset.rows is None else f"The fitted table is gone, so pass it {AS_DATA}"
        raise InputError(f"by= names {wanted[0]!r}, which is not a variable of the model. {hint} {way_out}.")
    table = as_table(data)
    wanted = lacking([*model.design.variables, *table])
    used = _rows_used(model, dataset.rows, table, wanted)
    return _with_some_rows(estimates, with_columns(dataset, used, wanted), wanted)


def _without_gaps(estimates: Estimates, names: list[str], purpose: str) -> Estimates:
    """A model may keep a row that lacks a value, but that row is in no subgroup unless gaps have a level."""
    model, dataset = estimates.model, estimates.require_dataset(purpose)
    known = model.design.variables if dataset.rows is None else dataset.rows.table
    specs = [_spec(model, name, known) for name in names if not _has_level_for_gaps(model, name)]
    read = list(dict.fromkeys(each for spec in specs for each in columns_in(spec.expr)))
    if dataset.rows is None:  # looking takes a pass, and a category has gaps only if it has a level for them
        doubtful = [name for name in read if name not in model.design.categories or _has_level_for_gaps(model, name)]
        return _with_some_rows(estimates, without_gaps(dataset, doubtful), doubtful) if doubtful else estimates
    incomplete = [name for name in read if dataset.rows.table[name].missing().any()]
    if not incomplete:
        return estimates
    return _with_some_rows(estimates, with_columns(dataset, dataset.rows.table, incomplete), incomplete)


def _has_level_for_gaps(model: Model, name: str) -> bool:
    return isinstance(own := _own_factor(model, name), Categorical) and own.takes_missing


def _with_some_rows(estimates: Estimates, dataset: Dataset | None, wanted: list[str]) -> Estimates:
    """`dataset` has only the rows with a value in each of the `wanted` columns."""
    if dataset is None or not dataset.totals.n_rows:
        raise InputError(f"No row of the fit has a value of {' and '.join(map(repr, wanted))}. Check by=.")
    return replace(estimates, dataset=dataset)


def _rows_used(model: Model, rows: Observations, table: Table, wanted: list[str]) -> Table:
    """The fit's rows of the caller's table, which may have been sorted or edited since. Imputed cells may be blank."""
    design = model.design
    is_same = table.n_rows == len(rows.y) if rows.kept is None else table.n_rows > rows.kept.max()
    if is_same:
        outcome = columns_in(design.outcome.expr) if design.outcome else ()
        used = table.select([*wanted, *design.variables, *outcome], rows.kept)
        mixture = np.random.default_rng(0).standard_normal(design.n_columns)  # equal sums then mean equal columns
        given, fitted = (design.encode(each, "none").linear_predictor(mixture) for each in (used, rows.table))
        pairs = [(given, fitted), (design.encode_outcome(used), rows.y)] if outcome else [(given, fitted)]
        is_same = all((np.isclose(new, old, rtol=1e-9) | np.isnan(new)).all() for new, old in pairs)
    if not is_same:
        raise InputError(
            f"by= needs the column {wanted[0]!r}, and the table's rows are not those that were fitted. Pass the "
            f"fitted table in its order {AS_DATA}."
        )
    return used


def _category(model: Model, datasets: list[Dataset], name: str) -> Categorical:
    if isinstance(own := _own_factor(model, name), Categorical):
        return own
    rows = datasets[0].rows
    spec = _spec(model, name, model.design.variables if rows is None else rows.table)
    for sentence in unmet_labels(compared_labels(spec.expr, rows.table)) if rows is not None else ():
        warn(LogitkitWarning(f"Check by=. {sentence}"))
    too_many = InputError(
        f"by= names {name!r}, which takes more than {MAX_NUMBERS} values. Give a condition, as in "
        'by="age >= 65", or a column of labels.'
    )

    def values_met(part: Observations) -> Tally:
        checks = RowChecks(part.table, "all")
        for each in columns_in(spec.expr):
            checks.check_present(each)
        for each in numbers_in(spec.expr) if spec.expr.args else ():
            checks.check_numbers(each)
        values = source_column(spec.expr, part.table)
        if values.kind in NUMERIC_KINDS and len(values.coded[1]) > MAX_NUMBERS:
            raise too_many
        return tally(values)

    tallies = (found for dataset in datasets for found in dataset.parts.gather(values_met))
    return categorical_factor(spec, reduce(Tally.merge, tallies))


def name_of(factor: Categorical) -> str:
    """As a variable: that of its column, or of the step that it is."""
    return str(factor.name if factor.expr.args else factor.expr.value)
