"""The design of a table that has no formula, as the classifier takes it: every column is a main effect."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.calls import Spec
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.design import Design, Term
from logitkit.design.encoding import Encoded
from logitkit.design.expressions import column
from logitkit.design.factors import Categorical, Factor, Numeric
from logitkit.design.learning import check_unmixed
from logitkit.design.levels import categorical_factor
from logitkit.design.row_checks import RowChecks
from logitkit.design.summaries import DataSummary, tally
from logitkit.design.tables import Table, as_table
from logitkit.design.terms import make_terms, with_distinct_names
from logitkit.design.treatment import (
    UNTREATED,
    Treatment,
    learn_fills,
    missing_weight,
    summarise_gaps,
    treated,
    with_indicators,
    with_levels,
)
from logitkit.design.values import MISSING, in_order
from logitkit.errors import InputError

NEGLIGIBLE_WEIGHT = 1e-300  # a row of weight 0 is still encoded, so its level must be met


def prepare_columns(
    data: Any,
    *,
    intercept: bool = True,
    all_levels: bool = False,
    n_jobs: int | None = 1,
    treatment: Treatment = UNTREATED,
    weights: Floats | None = None,
) -> tuple[Design, Encoded]:
    """Learn and encode a design with every column as a main effect. A missing value raises, unless it is to be kept.

    `all_levels` gives each level of a category a column, as a penalty needs; otherwise the first is the reference.
    """
    table = as_table(data)
    if not table.n_rows or not table:
        raise InputError(f"The table has {table.n_rows:,} rows and {len(table):,} columns, so there is nothing to fit.")
    table.read_ahead(table, n_jobs)
    summary = summarise_columns(table, treatment, weights)
    design = design_of_columns(summary, intercept, all_levels, treatment, list(table))
    return design, design.encode(table, "all")


def summarise_columns(table: Table, treatment: Treatment, weights: Floats | None) -> DataSummary:
    weights = np.maximum(weights, NEGLIGIBLE_WEIGHT) if weights is not None and treatment.adds_levels else None
    if treatment.keeps_missing:
        summary = summarise_gaps(table, table, weights)
    else:
        summary = DataSummary(kinds={name: values.kind for name, values in table.items()})
    summary.totals["rows"] = table.n_rows if weights is None else int(np.count_nonzero(weights > NEGLIGIBLE_WEIGHT))
    summary.totals["weight"] = table.n_rows if weights is None else weights.sum()
    for name, kind in summary.kinds.items():
        if kind not in NUMERIC_KINDS:
            if not treatment.keeps_missing:
                RowChecks(table, "all").check_present(name)
            summary.tallies[column(name)] = tally(table[name], weights)
    return summary


def design_of_columns(
    summary: DataSummary, intercept: bool, all_levels: bool, treatment: Treatment, names: Sequence[str]
) -> Design:
    kinds = {name: summary.kinds.get(name, "number") for name in names}  # a column with no values has no kind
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
    design = with_distinct_names(Design(tuple(factors), terms, intercept, kinds, unseen=treatment.unseen))
    if not treatment.adds_levels:  # the classifier gives the categories their shares once it is fitted
        return design
    fills = None
    if treatment.keeps_missing:
        fills = learn_fills([Spec(name, column(name)) for name in kinds], replace(summary, kinds=kinds))
    return treated(design, treatment, summary, fills)


def widened(design: Design, table: Table, treatment: Treatment, weights: Floats | None) -> tuple[Design, Ints]:
    """With any levels and gaps that a later batch brings, and where each of the old design's columns now is.

    Reference levels, medians and pooled levels stay, and sorted levels stay sorted.
    """
    treatment = replace(treatment, keeps_missing=design.fills is not None)
    present = [name for name in design.categories if name in table]  # encoding names any that is absent
    summary = summarise_columns(table.select(present), treatment, weights)
    factors = list(design.factors)
    is_old = [True] if design.intercept else []
    for ((index, reduced),) in design.products:
        factor = factors[index]
        if isinstance(factor, Categorical) and factor.expr.value in present:
            factors[index] = wider = _with_new_levels(factor, table, treatment, summary)
            old = set(factor.levels)
            is_old += wider.by_column([level in old for level in wider.levels], reduced).tolist()
        else:
            is_old += [True] * factor.width(reduced)
    wider_design = design if all(is_old) and tuple(factors) == design.factors else replace(design, factors=(*factors,))
    if gaps := [name for name in design.fills or () if name in table and table[name].missing().any()]:
        wider_design = with_indicators(wider_design, gaps)
    return wider_design, np.flatnonzero(is_old)


def _with_new_levels(factor: Categorical, table: Table, treatment: Treatment, summary: DataSummary) -> Categorical:
    name = factor.expr.value
    counts = (summary.tallies.get(factor.expr) or tally(table[name])).counts  # labels may arrive as numbers
    new = {level: count for level, count in counts.items() if factor.code(level) == factor.unseen_code}
    had_missing = factor.missing_code != MISSING
    if not new and (had_missing or not missing_weight(summary, name)):
        return factor
    rare = set(treatment.rare_levels(new, summary.totals["weight"], summary.unit_weight))
    pooled = set(factor.pooled)
    old, added = [level for level in factor.values if level not in pooled], [x for x in new if x not in rare]
    kept = in_order(old + added) if old == in_order(old) else old + in_order(added)
    return with_levels(factor, kept, in_order(pooled | rare), had_missing or missing_weight(summary, name) > 0)


def with_shares(design: Design, means: Floats, is_zero: bool) -> Design:
    """Give each category the shares that the `means` of the columns after the intercept show, or else zeros."""
    factors = list(design.factors)
    for ((index, reduced),), span in design.product_columns():
        if isinstance(factor := factors[index], Categorical):
            shares = means[span].tolist()
            if reduced:
                shares.insert(factor.reference, max(1 - sum(shares), 0.0))
            elif is_zero:
                shares = [0.0] * len(shares)
            factors[index] = replace(factor, shares=tuple(shares))
    return replace(design, factors=tuple(factors))
