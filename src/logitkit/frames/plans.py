"""What a fit asks of a table, and which of its rows can be used."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.errors import InputError
from logitkit.frames.design import variables_of
from logitkit.frames.parsing import Formula, parse_formula
from logitkit.frames.problems import Problems
from logitkit.frames.tables import Table, as_table, no_such_column

Model: TypeAlias = Literal["binomial", "multinomial", "ordinal", "conditional"]
SIDES = ("weights", "trials", "offset", "cluster", "strata")


class Plan(NamedTuple):
    """`sides` names the column for each role in use: weights, trials, offset, cluster or strata."""

    formula: Formula
    model: Model
    sides: dict[str, str]
    event: Any
    order: Sequence[Any] | None
    reference: Mapping[str, Any]

    @property
    def columns(self) -> list[str]:
        """Those of the table that it reads."""
        return list(dict.fromkeys([*variables_of([self.formula.outcome, *self.formula.factors]), *self.sides.values()]))


def make_plan(
    formula: str,
    names: Iterable[str],
    *,
    model: Model = "binomial",
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    event: Any = None,
    order: Sequence[Any] | None = None,
    reference: Mapping[str, Any] | None = None,
) -> Plan:
    """Check a request against a table's column names. No row is read."""
    if not isinstance(reference, Mapping | None):
        raise InputError("reference= must map columns to levels, as in reference={'rank': 4}.")
    if isinstance(order, str):
        raise InputError("order= must be a list of the outcome's levels, lowest first.")
    if event is not None and (trials is not None or model in ("multinomial", "ordinal")):
        raise InputError("event= applies only to an outcome with two labels, not to counts or to several classes.")
    names = tuple(names)
    sides = {}
    for role, name in zip(SIDES, (weights, trials, offset, cluster, strata), strict=True):
        if not isinstance(name, str | int | None):
            raise InputError(f"{role}= must be the name of a column. Add the values to the table and name them.")
        if name is not None:
            sides[role] = str(name)
            if sides[role] not in names:
                raise no_such_column(sides[role], names)
    return Plan(parse_formula(formula, names, tuple(sides.values())), model, sides, event, order, reference or {})


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows of one chunk, and counts of the rest."""

    table: Table
    kept: Ints | None  # their positions in the chunk; None if all were kept
    sides: dict[str, Floats]  # weights, trials and offset, where in use
    n_empty: int  # rows of zero weight or zero trials
    n_incomplete: int
    missing: dict[str, int]


def select_rows(plan: Plan, data: Any) -> Rows:
    """Drop rows that count for nothing or are incomplete, and check the side columns of the others."""
    table = as_table(data).select(plan.columns)
    empty = np.zeros(table.n_rows, bool)
    for role in plan.sides.keys() & {"weights", "trials"}:
        empty |= table[plan.sides[role]].numbers == 0
    dropped, missing = empty, {}
    for name, column in table.items():
        if not column.complete and (absent := column.missing() & ~empty).any():
            missing[name] = int(np.count_nonzero(absent))
            dropped = dropped | absent
    n_empty, n_dropped = int(np.count_nonzero(empty)), int(np.count_nonzero(dropped))
    kept = np.flatnonzero(~dropped) if n_dropped else None
    if kept is not None:
        table = table.select(table, kept)
    sides = {role: _side(table, role, name) for role, name in plan.sides.items() if role not in ("cluster", "strata")}
    return Rows(table, kept, sides, n_empty, n_dropped - n_empty, missing)


def _side(table: Table, role: str, name: str) -> Floats:
    problems = Problems(table, "all")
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
