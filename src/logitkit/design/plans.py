"""What a fit asks of a table, and which of its rows can be used."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design.calls import Spec
from logitkit.design.design import variables_of
from logitkit.design.expressions import columns_in
from logitkit.design.parsing import Formula, columns_named, parse_formula
from logitkit.design.row_checks import RowChecks
from logitkit.design.subsets import is_in_subset, read_subset
from logitkit.design.tables import Table, as_table, names_in_play, no_such_column
from logitkit.design.weights import check_weight_type
from logitkit.errors import InputError
from logitkit.families import FAMILIES, Family

CLUSTERS = ("cluster", "cluster2", "cluster3")  # the roles of the columns that cluster= lists
GROUPINGS = (*CLUSTERS, "strata")  # these hold labels, and the other roles hold numbers
SAMPLE_DESIGN = (*GROUPINGS, "fpc")
ROLE_OPTIONS = ("weights", "trials", "offset", "cluster", "strata", "fpc")  # the options that name columns


class Plan(NamedTuple):
    """`roles` names the column for each role in use: see `roles_named`."""

    formula: Formula
    model: str  # the name of the family
    roles: dict[str, str]
    event: Any
    order: Sequence[Any] | None
    reference: Mapping[str, Any]
    weight_type: str | None = None
    subset: Spec | None = None

    @property
    def family(self) -> type[Family]:
        return FAMILIES[self.model]

    @property
    def model_columns(self) -> list[str]:
        """Those that a row needs in order to be used."""
        return list(dict.fromkeys([*variables_of([self.formula.outcome, *self.formula.factors]), *self.roles.values()]))

    @property
    def columns(self) -> list[str]:
        """Those of the table that it reads."""
        return list(dict.fromkeys([*self.model_columns, *(columns_in(self.subset.expr) if self.subset else ())]))


def roles_named(options: Mapping[str, Any]) -> dict[str, str]:
    """The column for each role that the options fill. A list of clusters fills those of `CLUSTERS` in turn."""
    named = {role: options[role] for role in ROLE_OPTIONS if options.get(role) is not None}
    if isinstance(clusters := named.get("cluster"), list | tuple):
        if not 0 < len(set(map(str, clusters))) == len(clusters) <= len(CLUSTERS):
            raise InputError("cluster= must be the name of a column, or a list of two or three different names.")
        named |= dict(zip(CLUSTERS, clusters, strict=False))
    for role, name in named.items():
        if not isinstance(name, str | int):
            option = "cluster" if role in CLUSTERS else role
            raise InputError(f"{option}= must be the name of a column. Add the values to the table and name them.")
    return {role: str(name) for role, name in named.items()}


def clusters_in(roles: Mapping[str, str]) -> list[str]:
    return [roles[role] for role in CLUSTERS if role in roles]


def options_naming(roles: Mapping[str, str]) -> dict[str, Any]:
    """The inverse of `roles_named`."""
    return {
        role: clusters_in(roles) if role == "cluster" else name for role, name in roles.items() if role in ROLE_OPTIONS
    }


def subset_columns(options: Mapping[str, Any], names: Sequence[str]) -> tuple[str, ...]:
    """The columns that the options' subset reads, in a table with those `names`."""
    return () if options.get("subset") is None else columns_in(read_subset(options["subset"], names).expr)


def make_plan(
    formula: str,
    names: Iterable[str],
    *,
    model: str = "binomial",
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    cluster: str | Sequence[str] | None = None,
    strata: str | None = None,
    fpc: str | None = None,
    weight_type: str | None = None,
    subset: str | None = None,
    event: Any = None,
    order: Sequence[Any] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> Plan:
    """Check a request against a table's column names. No row is read."""
    if not isinstance(reference, Mapping | None):
        raise InputError("reference= must map columns to levels, as in reference={'rank': 4}.")
    if isinstance(order, str):
        raise InputError("order= must be a list of the outcome's levels, lowest first.")
    if event is not None and (trials is not None or FAMILIES[model].has_several_classes):
        raise InputError("event= applies only to an outcome with two labels, not to counts or to several classes.")
    names = names if isinstance(names, Collection) else tuple(names)
    roles = roles_named(dict(zip(ROLE_OPTIONS, (weights, trials, offset, cluster, strata, fpc), strict=True)))
    condition = None if subset is None else read_subset(subset, names)
    for name in [*roles.values(), *(columns_in(condition.expr) if condition else ())]:
        if name not in names:
            raise no_such_column(name, names)
    check_weight_type(weight_type, "weights" in roles)
    if FAMILIES[model].is_matched:
        weight_type = "frequency"  # its likelihood counts rows
    elif "strata" in roles or "fpc" in roles:
        weight_type = weight_type or "sampling"
    reserved = tuple(roles.values())  # which `.` does not stand for
    if condition and condition.expr.op == "column":
        reserved += (condition.expr.value,)
    parsed = parse_formula(formula, names_in_play(formula, names, columns_named(formula)), reserved)
    return Plan(parsed, model, roles, event, order, reference or {}, weight_type, condition)


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows of one chunk, and counts of the rest."""

    table: Table
    kept: Ints | None  # their positions in the chunk; None if all were kept
    roles: dict[str, Floats]  # weights, trials, offset and fpc, where in use
    n_empty: int  # rows of zero weight or zero trials
    n_incomplete: int
    missing: dict[str, int]
    n_outside: int  # of the subset
    sampled: Table  # the weights and the sample design in every row, since unusable rows stay in a survey's design


def select_rows(plan: Plan, data: Any) -> Rows:
    """Drop rows that are outside the subset, count for nothing or are incomplete. Check the others' side columns."""
    table = as_table(data).select(plan.columns)
    sampled = table.select(name for role, name in plan.roles.items() if role in (*SAMPLE_DESIGN, "weights"))
    outside = np.zeros(table.n_rows, bool) if plan.subset is None else ~is_in_subset(plan.subset, table)
    ignored = outside
    for role in plan.roles.keys() & {"weights", "trials"}:
        ignored = ignored | (table[plan.roles[role]].numbers == 0)
    dropped, missing = ignored, {}
    for name in plan.model_columns:
        if not table[name].complete and (absent := table[name].missing() & ~ignored).any():
            missing[name] = int(np.count_nonzero(absent))
            dropped = dropped | absent
    n_outside, n_ignored, n_dropped = (int(np.count_nonzero(rows)) for rows in (outside, ignored, dropped))
    kept = np.flatnonzero(~dropped) if n_dropped else None
    if kept is not None:
        table = table.select(table, kept)
    roles = {role: _side(table, role, name) for role, name in plan.roles.items() if role not in GROUPINGS}
    return Rows(table, kept, roles, n_ignored - n_outside, n_dropped - n_ignored, missing, n_outside, sampled)


def _side(table: Table, role: str, name: str) -> Floats:
    problems = RowChecks(table, "all")
    problems.check_numbers(name)
    values = table[name].numbers
    if role != "offset":
        problems.report(
            values < 0, lambda row: f"column {name!r} is negative ({values[row]:g})", f"The {role} must be 0 or more."
        )
    if role == "trials":
        problems.report(
            fractional(values), lambda row: f"column {name!r} is {values[row]:g}", "Trials must be whole numbers."
        )
    return values


def fractional(counts: Floats) -> Bools:
    """Allows for the rounding in a count that was computed as a share times a total."""
    return np.abs(counts - np.rint(counts)) > 1e-7 * np.maximum(1, np.abs(counts))


sides_named = roles_named
