"""The design of a table that has no formula, as the classifier takes it: every column is a main effect."""

from collections import Counter
from typing import Any

from logitkit.design.calls import Spec
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.design import Design, Term
from logitkit.design.encoding import Encoded
from logitkit.design.expressions import column
from logitkit.design.factors import Factor, Numeric
from logitkit.design.learning import check_unmixed
from logitkit.design.levels import categorical_factor
from logitkit.design.row_checks import RowChecks
from logitkit.design.summaries import DataSummary, tally
from logitkit.design.tables import Table, as_table
from logitkit.design.terms import make_terms, with_distinct_names
from logitkit.errors import InputError


def prepare_columns(
    data: Any, *, intercept: bool = True, all_levels: bool = False, n_jobs: int | None = 1
) -> tuple[Design, Encoded]:
    """Learn and encode a design with every column as a main effect. A missing value raises.

    `all_levels` gives each level of a category a column, as a penalty needs; otherwise the first is the reference.
    """
    table = as_table(data)
    if not table.n_rows or not table:
        raise InputError(f"The table has {table.n_rows:,} rows and {len(table):,} columns, so there is nothing to fit.")
    table.read_ahead(table, n_jobs)
    design = design_of_columns(summarise_columns(table), intercept, all_levels)
    return design, design.encode(table, "all")


def summarise_columns(table: Table) -> DataSummary:
    kinds, tallies = {name: values.kind for name, values in table.items()}, {}
    for name, kind in kinds.items():
        if kind not in NUMERIC_KINDS:
            RowChecks(table, "all").check_present(name)
            tallies[column(name)] = tally(table[name])
    return DataSummary(Counter(), Counter(), kinds, tallies, {})


def design_of_columns(summary: DataSummary, intercept: bool, all_levels: bool) -> Design:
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
    return with_distinct_names(Design(tuple(factors), terms, intercept, kinds))
