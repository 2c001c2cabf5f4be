"""The first pass over a table in parts: what the design is learnt from and, from files, a sample of the rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.observations import Observations
from logitkit.dataset.selection import summarise
from logitkit.design import Learnt, Plan, Table, learn
from logitkit.design.distributions import MAX_POINTS, Distribution, Scattered
from logitkit.design.expressions import Expr, evaluate
from logitkit.design.factors import source_column
from logitkit.design.histograms import MAX_LEVELS
from logitkit.design.summaries import DataSummary, basis_key, is_learnt
from logitkit.errors import InputError
from logitkit.matrices.plain import PlainMatrix
from logitkit.partitions import naming
from logitkit.sources.base import Item
from logitkit.sources.parts import Parts
from logitkit.sources.remote import draw_share
from logitkit.tuning import SAMPLE_CELLS, SAMPLE_SHARE


class Reservoir(NamedTuple):
    """A sample from every part, halved whenever it grows too large, so the parts' order and number do not matter."""

    drawn: list[tuple[Table, Floats]]  # with the number of rows that each stands for
    n_halvings: int = 0

    def __add__(self, other: Any) -> "Reservoir":
        n_halvings = max(self.n_halvings, other.n_halvings)
        both = Reservoir(self.halved(n_halvings).drawn + other.halved(n_halvings).drawn, n_halvings)
        n_cells = sum(table.n_rows * len(table) for table, _ in both.drawn)
        return both.halved(n_halvings + 1) if n_cells > SAMPLE_CELLS else both

    def halved(self, n_halvings: int) -> "Reservoir":
        if n_halvings == self.n_halvings:
            return self
        rng, drawn = np.random.default_rng(n_halvings), []
        for table, counts in self.drawn:
            n_kept = max(table.n_rows >> (n_halvings - self.n_halvings), 1)
            rows = np.sort(rng.choice(table.n_rows, n_kept, replace=False))
            drawn.append((table.select(table, rows), counts[rows] * (table.n_rows / n_kept)))
        return Reservoir(drawn, n_halvings)


class _Summaries(NamedTuple):
    """Summaries that add up, and stop the pass as soon as a category is too large to fit."""

    summary: DataSummary
    max_levels: int

    def __add__(self, other: Any) -> "_Summaries":
        summary = self.summary.merge(other.summary)
        for expr, tally in summary.tallies.items():
            if len(tally.counts) > self.max_levels:
                raise InputError(
                    f"{repr(expr.value) if expr.op == 'column' else 'A category'} has over {self.max_levels:,} "
                    "different values, too many for an outcome or a category. If it is an ID, leave it out or give "
                    f"it as cluster=. With a penalty, a category may have {MAX_LEVELS:,} levels."
                )
        return _Summaries(summary, self.max_levels)


def learn_from_parts(plan: Plan, parts: Parts[Observations], max_levels: int, draws: bool) -> tuple[Learnt, Reservoir]:
    """The sample is empty unless `draws`."""
    samples: list[Reservoir] = []

    def summarise_all(plan: Plan) -> DataSummary:
        is_drawing = draws and not samples

        def summarise_part(rows: Observations) -> tuple[_Summaries, Reservoir]:
            with naming(rows.part):
                summaries = _Summaries(summarise(plan, rows).compact(), max_levels)
            return summaries, Reservoir([_drawn(plan, rows)] if is_drawing and rows.table.n_rows else [])

        if not (found := parts.total(summarise_part)):
            raise InputError("There are no rows to fit.")
        samples.append(found[1])
        _refuse_inexact_splines(plan, found[0].summary)
        return with_exact_quantiles(found[0].summary, parts, partial(_values, plan))

    return learn(plan, summarise_all), samples[0]


def _drawn(plan: Plan, rows: Observations) -> tuple[Table, Floats]:
    """Rare classes and heavy rows are drawn more often."""
    table, outcome = rows.table, plan.formula.outcome.expr
    codes: Any = np.zeros(table.n_rows, np.intp)
    if "trials" not in plan.roles and is_learnt(outcome):
        codes = source_column(outcome, table).coded[0].astype(np.intp, copy=False)
    sizes = rows.trials if rows.weights is None else rows.weights
    totals = np.bincount(codes, sizes)
    numbers = PlainMatrix(np.arange(table.n_rows, dtype=np.float64)[None])  # its one column says which rows were drawn
    drawn = draw_share(Chunk(numbers, codes, sizes), SAMPLE_SHARE, np.where(totals > 0, totals, totals.mean()))
    kept = drawn.matrix.column(0).astype(np.intp)
    return table.select(table, kept), drawn.weights_or_ones() / (1.0 if sizes is None else sizes[kept])


def _refuse_inexact_splines(plan: Plan, summary: DataSummary) -> None:
    for spec in plan.formula.factors:
        rough = summary.distributions.get(basis_key(spec)) if spec.function not in (None, "C") else None
        if rough is not None and rough.slack:
            options = {name for name, value in spec.options if value is not None}
            if "constraints" in options or (spec.function == "cr" and "df" in options):
                raise InputError(
                    f"{spec.name} needs all its distinct values at once, and streamed or distributed data may have "
                    f"only {MAX_POINTS:,} of them. Use ns(), which is also a natural spline, or give only knots=."
                )


def with_exact_quantiles(
    summary: DataSummary, parts: Parts[Item], values: Callable[[Expr, Item], Distribution | None]
) -> DataSummary:
    """A merged distribution is only a sketch. This lets a spline or a median go back to the parts to be exact."""
    exact: dict[Any, Any] = {
        key: Scattered(rough.values, rough.weights, rough.slack, parts.map(partial(values, key[0])).total)
        for key, rough in summary.distributions.items()
        if rough.slack
    }
    return replace(summary, distributions=summary.distributions | exact)


def _values(plan: Plan, expr: Expr, rows: Observations) -> Distribution | None:
    table, weights = rows.table.filled(plan.fills), rows.sizes() if plan.needs_fills else rows.weights
    weights = np.ones(table.n_rows) if weights is None else weights
    return Distribution(evaluate(expr, table), weights, None) if table.n_rows else None
