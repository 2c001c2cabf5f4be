"""The first pass over a table in parts: what the design is learnt from and, from files, a sample of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.design import Learnt, Plan, Rows, Summary, Table, learn, select_rows, summarise
from logitkit.design.distributions import MAX_POINTS, Distribution
from logitkit.design.expressions import Expr, evaluate
from logitkit.design.factors import source_column
from logitkit.design.quantiles import Scattered
from logitkit.design.summaries import basis_key, is_learnt
from logitkit.errors import InputError
from logitkit.partitions import naming
from logitkit.sources.parts import Parts
from logitkit.sources.remote import SAMPLE_SHARE, draw_share

SAMPLE_CELLS = 1 << 23  # the larger the sample, the nearer its start, which can save a pass
MAX_LEVELS = 1_000_000


class Piece(NamedTuple):
    name: str  # of its file or partition, for messages
    rows: Rows


def piece_of(plan: Plan, name: str, table: Any) -> Piece:
    with naming(name):
        return Piece(name, select_rows(plan, table))


class Sample(NamedTuple):
    """Rows from every piece, halved whenever they grow too many, so the pieces' order and number do not matter."""

    drawn: list[tuple[Table, Floats]]  # with the number of rows that each stands for
    n_halvings: int = 0

    def __add__(self, other: Any) -> "Sample":
        n_halvings = max(self.n_halvings, other.n_halvings)
        both = Sample(self.halved(n_halvings).drawn + other.halved(n_halvings).drawn, n_halvings)
        n_cells = sum(table.n_rows * len(table) for table, _ in both.drawn)
        return both.halved(n_halvings + (n_cells > SAMPLE_CELLS))

    def halved(self, n_halvings: int) -> "Sample":
        if n_halvings == self.n_halvings:
            return self
        rng, drawn = np.random.default_rng(n_halvings), []
        for table, counts in self.drawn:
            n_kept = max(table.n_rows >> (n_halvings - self.n_halvings), 1)
            rows = np.sort(rng.choice(table.n_rows, n_kept, replace=False))
            drawn.append((table.select(table, rows), counts[rows] * (table.n_rows / n_kept)))
        return Sample(drawn, n_halvings)


class _Summaries(NamedTuple):
    summary: Summary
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


def survey(plan: Plan, pieces: Parts[Piece], max_levels: int, draws: bool) -> tuple[Learnt, Sample]:
    """The sample is empty unless `draws`."""
    samples: list[Sample] = []

    def summarise_all(plan: Plan) -> Summary:
        is_drawing = draws and not samples

        def look(piece: Piece) -> tuple[_Summaries, Sample]:
            with naming(piece.name):
                summaries = _Summaries(summarise(plan, piece.rows).compact(), max_levels)
            return summaries, Sample([_drawn(plan, piece.rows)] if is_drawing and piece.rows.table.n_rows else [])

        if not (found := pieces.total(look)):
            raise InputError("There are no rows to fit.")
        samples.append(found[1])
        return _with_exact_knots(plan, found[0].summary, pieces)

    return learn(plan, summarise_all), samples[0]


def _drawn(plan: Plan, rows: Rows) -> tuple[Table, Floats]:
    """Rare classes and heavy rows are drawn more often."""
    table, outcome = rows.table, plan.formula.outcome.expr
    codes: Any = np.zeros(table.n_rows, np.intp)
    if "trials" not in plan.roles and is_learnt(outcome):
        codes = source_column(outcome, table).coded[0].astype(np.intp, copy=False)
    sizes = rows.roles.get("weights", rows.roles.get("trials"))
    totals = np.bincount(codes, sizes)
    numbers: Any = np.arange(table.n_rows)  # in place of a matrix, to learn which rows were drawn
    drawn: Any = draw_share(Chunk(numbers, codes, sizes), SAMPLE_SHARE, np.where(totals > 0, totals, totals.mean()))
    return table.select(table, drawn.matrix), drawn.weights / (1.0 if sizes is None else sizes[drawn.matrix])


def _with_exact_knots(plan: Plan, summary: Summary, pieces: Parts[Piece]) -> Summary:
    distributions: dict[Any, Any] = dict(summary.distributions)
    for spec in plan.formula.factors:
        rough = summary.distributions.get(basis_key(spec)) if spec.function not in (None, "C") else None
        if rough is not None and rough.slack:
            options = {name for name, value in spec.options if value is not None}
            if "constraints" in options or (spec.function == "cr" and "df" in options):
                raise InputError(
                    f"{spec.name} needs all its distinct values at once, and streamed or distributed data may have "
                    f"only {MAX_POINTS:,} of them. Use ns(), which is also a natural spline, or give only knots=."
                )
            distributions[basis_key(spec)] = Scattered(
                rough.values, rough.weights, rough.slack, _over(pieces, spec.expr)
            )
    return replace(summary, distributions=distributions)


def _over(pieces: Parts[Piece], expr: Expr) -> Callable[..., tuple[Any, ...]]:
    def values(piece: Piece) -> Distribution | None:
        table, weights = piece.rows.table, piece.rows.roles.get("weights")
        weights = np.ones(table.n_rows) if weights is None else weights
        return Distribution(evaluate(expr, table), weights, None) if table.n_rows else None

    return pieces.map(values).total
