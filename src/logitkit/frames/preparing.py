"""The two ways in for a table in memory: with a formula, or with every column as a predictor."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.frames.calls import Spec
from logitkit.frames.columns import NUMERIC_KINDS, Column
from logitkit.frames.design import Design, Term
from logitkit.frames.encoding import Encoded
from logitkit.frames.expressions import column
from logitkit.frames.factors import Factor, Numeric
from logitkit.frames.learning import check_unmixed, learn, make_terms
from logitkit.frames.levels import categorical_factor
from logitkit.frames.plans import make_plan, select_rows
from logitkit.frames.problems import Problems
from logitkit.frames.summaries import Summary, summarise, tally
from logitkit.frames.tables import Table, as_table
from logitkit.frames.values import Level
from logitkit.matrices.blocks import Block


@dataclass(frozen=True, eq=False)
class Prepared:
    """Everything a fit needs, for the rows used. Arrays may be views of the caller's data: never write to them."""

    design: Design
    blocks: list[Block]
    n_rows: int
    y: Floats  # the position in design.classes (so 0 or 1 if binary), or the count of successes
    weights: Floats | None
    trials: Floats | None
    offset: Floats | None
    cluster: Ints | None  # codes from 0, without gaps
    strata: Ints | None
    sides: dict[str, str]  # the name of each of those five that is in use
    table: Table  # the columns used, in the rows used
    kept: Ints | None  # those rows' positions in the caller's table; None if all were used
    missing: dict[str, int]  # by column
    notes: list[str]
    level_counts: dict[str, dict[Level, float]]


def prepare(formula: str, data: Any, n_jobs: int | None = 1, **options: Any) -> Prepared:
    """Learn a design from a table and encode its usable rows. `options` are the keywords of `make_plan`."""
    table = as_table(data)
    plan = make_plan(formula, table, **options)
    table.read_ahead(plan.columns, n_jobs)
    rows = select_rows(plan, table)
    design, notes, level_counts, _ = learn(plan, lambda plan: summarise(plan, rows))
    groups = {role: group_codes(rows.table[name]) for role, name in plan.sides.items() if role not in rows.sides}
    return Prepared(
        design=design,
        blocks=design.encode(rows.table, "all").blocks,
        n_rows=rows.table.n_rows,
        y=design.encode_outcome(rows.table),
        weights=rows.sides.get("weights"),
        trials=rows.sides.get("trials"),
        offset=rows.sides.get("offset"),
        cluster=groups.get("cluster"),
        strata=groups.get("strata"),
        sides=plan.sides,
        table=rows.table,
        kept=rows.kept,
        missing=rows.missing,
        notes=notes,
        level_counts=level_counts,
    )


def group_codes(groups: Column) -> Ints:
    codes = groups.coded[0].astype(np.intp, copy=False)
    return (np.cumsum(np.bincount(codes) > 0) - 1).take(codes)


def prepare_columns(data: Any, *, intercept: bool = True, all_levels: bool = False) -> tuple[Design, Encoded]:
    """Learn and encode a design with every column as a main effect. A missing value raises.

    `all_levels` gives each level of a category a column, as a penalty needs; otherwise the first is the reference.
    """
    table = as_table(data)
    if not table.n_rows or not table:
        raise InputError(f"The table has {table.n_rows:,} rows and {len(table):,} columns, so there is nothing to fit.")
    design = design_of_columns(summarise_columns(table), intercept, all_levels)
    return design, design.encode(table, "all")


def summarise_columns(table: Table) -> Summary:
    kinds, tallies = {name: values.kind for name, values in table.items()}, {}
    for name, kind in kinds.items():
        if kind not in NUMERIC_KINDS:
            Problems(table, "all").check_present(name)
            tallies[column(name)] = tally(table[name])
    return Summary(Counter(), Counter(), kinds, tallies, {})


def design_of_columns(summary: Summary, intercept: bool, all_levels: bool) -> Design:
    kinds = summary.kinds
    factors: list[Factor] = []
    for name, kind in kinds.items():
        if kind in NUMERIC_KINDS:
            factors.append(Numeric(name, column(name)))
        else:
            spec, levels = Spec(name, column(name)), summary.tallies[column(name)]
            check_unmixed(spec, kinds, levels.counts)
            factors.append(categorical_factor(spec, levels))
    if all_levels:
        terms = tuple(Term(factor.name, (index,), (((index, False),),)) for index, factor in enumerate(factors))
    else:
        terms = make_terms(factors, tuple((index,) for index in range(len(factors))), intercept)
    return Design(tuple(factors), terms, intercept, kinds)
