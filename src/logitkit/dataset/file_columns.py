"""The columns of a file that a request needs, and what the fit keeps of how they were written."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from logitkit.dataset.request import Request
from logitkit.design import Plan, Table, as_table, make_plan
from logitkit.design.columns import Column
from logitkit.design.expressions import numbers_in
from logitkit.design.libraries import to_column
from logitkit.design.parsing import check_backticks, columns_named
from logitkit.design.plans import GROUPINGS, sides_named, subset_columns
from logitkit.files import Table as FileTable
from logitkit.files import TableFile
from logitkit.result import Result

PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # a column in Parquet, but none in the frame that wrote it


def columns_needed(request: Request, file: TableFile) -> tuple[list[str], dict[str, Any]]:
    """Their names, spelt as the request spells them, and their roles (see `files.typed.Roles`)."""
    written = columns_named(request.formula)
    asked = [*written, *sides_named(request.plan).values(), *subset_columns(request.plan, file.header)]
    for name in file.find_header(asked):
        check_backticks(request.formula, name, file.header)
    spelt = {column: name for name, column in file.match(asked).items()}
    header = [spelt.get(column, column) for column in file.header if column in spelt or not PANDAS_INDEX.match(column)]
    plan = make_plan(request.formula, header, **request.plan)
    # In the file's order, which `.` follows. A name that only follows a minus sign must exist, but may hold anything.
    used = set(plan.columns)
    unused = set(spelt.values()) - used
    return [name for name in header if name in used or name in unused], _roles(plan, unused)


def _roles(plan: Plan, unused: set[str]) -> dict[str, Any]:
    outcome = plan.formula.outcome
    whole, coded, computed = set[str](), set[str](), set[str]()  # used as they are, inside C(), and in arithmetic
    for spec in outcome, *plan.formula.factors:
        if spec.expr.op == "column" and spec.function == "C":
            coded.add(spec.expr.value)
        elif spec.expr.op == "column" and not spec.name.startswith("I("):
            whole.add(spec.expr.value)
        else:
            computed.update(numbers_in(spec.expr))
    computed.update(numbers_in(plan.subset.expr) if plan.subset else ())
    computed.update(name for role, name in plan.roles.items() if role not in GROUPINGS)
    groups = {name for role, name in plan.roles.items() if role in GROUPINGS}
    ordered = {outcome.expr.value} if plan.order is not None else set()
    return {
        "exact": coded | groups,
        "measured": whole | computed,
        "categorical": ordered | unused,
        "arithmetic": computed - whole - coded,
    }


def rows_of(frame: pl.DataFrame, categories: Mapping[str, bool], origin: Any = None) -> Table:
    """A frame from the reader as a table to fit. `categories` are those of `files.Table`."""

    def fetch(name: str) -> Any:
        if name not in categories:
            return frame[name]
        return Column("category", *to_column(frame[name]).coded, is_ordered=categories[name])

    table = Table(frame.columns, fetch, frame.height) if categories else as_table(frame)
    table.origin = origin
    return table


def rows_in(read: FileTable) -> Table:
    return rows_of(read.frame, read.categories, read.origin)


def with_signs(result: Result, signs: Mapping[str, str]) -> Result:
    """The result, remembering the percent and currency signs of the columns that it reads."""
    if not (kept := {name: sign for name, sign in signs.items() if name in result.design.variables}):
        return result
    return replace(result, design=replace(result.design, signs=kept))
