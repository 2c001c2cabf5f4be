"""How the training rows fall in bins, for each factor and for the score. Scorecards and stability start from it."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Categorical, Design, Expr, Table
from logitkit.design.binning import edges_of, quantile_codes
from logitkit.design.bins import Bins, Groups, Intervals
from logitkit.design.columns import Column
from logitkit.design.expressions import BINNED, numbers_in, values_to_bin
from logitkit.design.factors import Factor, source_column
from logitkit.design.histograms import Histogram, histogram_of_numbers
from logitkit.design.row_checks import RowChecks
from logitkit.model.model import Model
from logitkit.sources.base import add_up

if TYPE_CHECKING:  # a saved result may have a population, and loading one imports no engine
    from logitkit.dataset.dataset import Dataset
    from logitkit.dataset.observations import Observations

N_QUANTILES = 10


class Tabulation(NamedTuple):
    bins: Bins
    counts: Floats  # [bin, class]. From a model file, NaN for the levels that it hides


class Population(NamedTuple):
    factors: list[Tabulation]  # in the order of the design's
    scores: list[Tabulation]  # one for each linear predictor


def has_bins(design: Design) -> bool:
    return any(factor.expr.op in BINNED for factor in design.factors)


def tabulated(factor: Factor) -> Expr:
    """The values that a factor's bins divide."""
    return factor.expr.args[0] if factor.expr.op in BINNED else factor.expr


def own_bins(factor: Factor) -> Bins | None:
    """A category has one for each level or pool of levels, and one for levels never seen. A plain number has none."""
    if factor.expr.op in BINNED:
        return factor.expr.value.bins if factor.expr.op == "bin" else factor.expr.value
    if isinstance(factor, Categorical):
        kept = [(level,) for level in factor.values[: len(factor.values) - len(factor.pooled)]]
        members = [*kept, factor.pooled] if factor.pooled else kept
        return Groups((*members, ()), other=len(members))
    return None


def variable_names(design: Design) -> list[str]:
    """For each factor, its column's name or, where that is not enough, its own."""
    sources = list(map(tabulated, design.factors))
    uses = Counter(sources)
    return [
        source.value if source.op == "column" and uses[source] == 1 else factor.name
        for factor, source in zip(design.factors, sources, strict=True)
    ]


def tabulated_columns(design: Design, table: Table) -> list[Column]:
    """One for each factor."""
    checks = RowChecks(table, "unseen")
    for name in dict.fromkeys(name for factor in design.factors for name in numbers_in(factor.expr)):
        if name not in design.categories:
            checks.check_numbers(name, design.variables[name])  # which also turns ISO text into dates
    return [
        values_to_bin(tabulated(factor), checks.table)[0]
        if factor.expr.op in BINNED
        else source_column(factor.expr, checks.table)
        for factor in design.factors
    ]


def score_columns(eta: Floats) -> list[Column]:
    return [Column("number", each) for each in np.atleast_2d(eta.T)]


def tabulate(model: Model, datasets: Sequence["Dataset"]) -> Population:
    """In two passes: one finds the deciles of the scores and of any plain numbers, and the other counts.

    Several datasets are imputations of the same rows, and the counts are their means.
    """
    n_classes, n_factors = model.family.n_classes, len(model.design.factors)
    given = [*map(own_bins, model.design.factors), *([None] * model.n_outputs)]

    def columns(part: "Observations") -> list[Column]:  # these may be sent to a worker, so they hold only the model
        eta = model.linear_predictor(part.table, part.offset)
        return [*tabulated_columns(model.design, part.table), *score_columns(eta)]

    def histograms(part: "Observations") -> tuple[Any, ...]:
        plain = [column for column, bins in zip(columns(part), given, strict=True) if bins is None]
        return tuple(histogram_of_numbers(column.numbers, part.sizes_or_ones(), ()) for column in plain)

    def counts(part: "Observations") -> tuple[Floats, ...]:
        pairs = zip(all_bins, columns(part), strict=True)
        return tuple(part.class_totals(bins.codes(column), bins.missing + 1, n_classes) for bins, column in pairs)

    found = iter(add_up(each.parts.total(histograms) for each in datasets))
    all_bins = [bins or _deciles(next(found)) for bins in given]
    totals = add_up(each.parts.total(counts) for each in datasets)
    tabulations = [Tabulation(bins, total / len(datasets)) for bins, total in zip(all_bins, totals, strict=True)]
    return Population(tabulations[:n_factors], tabulations[n_factors:])


def _deciles(histogram: Histogram) -> Intervals:
    cells = histogram.cells
    return Intervals(edges_of(cells, quantile_codes(cells.weights, N_QUANTILES), is_computed=True))


def with_hidden_pooled(counts: Floats, totals: Floats) -> Floats:
    """The known rows of `counts`, and then one for all the rest, which is what they leave of `totals`."""
    known = counts[~np.isnan(counts).any(axis=1)]
    return known if len(known) == len(counts) else np.vstack([known, np.maximum(totals - known.sum(axis=0), 0.0)])
