"""Two models' AUCs on the same rows, by the paired test of DeLong, DeLong and Clarke-Pearson (1988).

An AUC is the mean over the events of each one's placement, the share of non-events that it outranks, and likewise
over the non-events. So the difference of two AUCs is a mean of the differences of their placements.
"""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from logitkit import render, threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.evaluation.judging import are_training_rows, scored_rows
from logitkit.evaluation.predictions import MIN_THREADED_ROWS, Predictions
from logitkit.evaluation.ranking import ClusteredRows, Dependence, variance_of_mean
from logitkit.evaluation.records import Printed
from logitkit.evaluation.rows import ScoredRows
from logitkit.inference.estimates import Estimates
from logitkit.inference.significance import critical_value, wald_limits
from logitkit.model.model import Model
from logitkit.render import Grid

UNPAIRED = (
    "The models differ in their rows, outcome, event or weights, so their AUCs cannot be paired. Give a table to "
    "judge both on, with outcome= and weights= if those differ."
)


@dataclass(frozen=True, repr=False, eq=False)
class AucComparison(Printed):
    """Print it, or read the fields. The difference is the first model's AUC less the second's."""

    auc_a: float
    auc_b: float
    difference: float
    se: float
    lower: float
    upper: float
    statistic: float  # the difference over its error: z, or t on `df_resid`
    p: float
    df_resid: int | None
    level: float
    nobs: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data."""
        return dict(vars(self))

    @property
    def title(self) -> str:
        return f"DeLong's paired test of two AUCs, on {self.nobs:,} rows"

    def grids(self) -> dict[str, Grid]:
        difference = render.format_interval(self.difference, self.lower, self.upper, 4)
        cells = {
            "first": f"{self.auc_a:.4f}",
            "second": f"{self.auc_b:.4f}",
            f"difference ({100 * self.level:g}% CI)": difference,
            "z" if self.df_resid is None else "t": f"{self.statistic:.2f}",
            "p": render.format_p(self.p),
        }
        return {"": Grid(list(cells), [[cell] for cell in cells.values()], [False] * len(cells))}


def compare_auc(
    a: Any,
    b: Any,
    data: Any = None,
    *,
    level: float = 0.95,
    weights: str | None = None,
    outcome: str | None = None,
    **reading: Any,
) -> AucComparison:
    """Test whether two models rank a table's or a file's rows equally well, on the rows that both can score.

    Without `data`, the rows are those of the table that both were fitted to. The options are as in `Result.evaluate`.
    A classifier must have been fitted to a frame, and needs `outcome=`.
    """
    critical_value(level)
    if isinstance(data, str | os.PathLike) and (data == "-" or Path(data).expanduser().is_fifo()):
        raise InputError("Each model reads the rows for itself, which a pipe does not allow. Save them to a file.")
    fits = [_fitted(a), _fitted(b)]
    models = [fit.model if isinstance(fit, Estimates) else fit for fit in fits]
    if any(model.has_several_classes for model in models):
        raise InputError("compare_auc compares models of two classes. For more, see the `splits` of each evaluate().")
    first, second = (scored_rows(fit, "compare_auc", data, weights, outcome, reading) for fit in fits)
    own, other = _shared(first, second)
    counts, notes = first.counts.take(own, axis=0), list(dict.fromkeys([*first.notes, *second.notes]))
    _require_same_cases(counts, second.counts.take(other, axis=0))
    if not counts.sum(axis=0).all():
        raise InputError("The rows that both models can score have only one outcome, so there is no AUC.")
    if len(own) < max(len(first.counts), len(second.counts)):
        notes.append(f"Only the {len(own):,} rows that both models can score are compared.")
    if any(map(_are_training_rows, fits, (first, second))):
        notes.append(
            "These are training rows, on which the larger model is flattered. Between nested models the test is not "
            "valid there: use fit.compare(other), or held-out rows."
        )
    elif any("cluster" in model.roles for model in models):
        notes.append("The test treats these rows as independent, not as clustered.")

    scored = [(models[0], first.eta[own]), (models[1], second.eta[other])]
    with threads.one_blas_thread():
        n_jobs = 1 if len(own) < MIN_THREADED_ROWS else None
        (auc_a, of_a), (auc_b, of_b) = threads.each(lambda each: _placements(*each, counts), scored, n_jobs)
    # Where only one of the fits knows of clusters, they are still there.
    dependence = second.dependence.take(other) if second.dependence.clusters else first.dependence.take(own)
    difference, error = auc_a - auc_b, math.sqrt(_variance(of_a - of_b, counts, dependence))
    lower, upper, p = wald_limits(np.array([difference]), np.array([error]), level, dependence.df_resid)[0].tolist()
    if error == 0:  # the models rank the rows alike, or one is perfect and the other constant
        statistic, p = (math.copysign(math.inf, difference), 0.0) if difference else (0.0, 1.0)
    else:
        statistic = difference / error
    figures = auc_a, auc_b, difference, error, lower, upper, statistic, p
    return AucComparison(*figures, dependence.df_resid, level, len(own), notes)


def _fitted(fit: Any) -> Estimates | Model:
    if isinstance(held := getattr(fit, "estimates", fit), Estimates | Model):
        return held
    if not hasattr(fit, "_model"):
        raise InputError(f"compare_auc takes two results or fitted classifiers, not a {type(fit).__name__}.")
    view = fit._model()  # of its attributes, to which no outcome's column can be added
    return Model(view.design, view.family, view.classes, view.params, view.roles)


def _are_training_rows(fit: Estimates | Model, rows: ScoredRows) -> bool:
    if rows.in_sample or not isinstance(fit, Estimates) or fit.nobs != len(rows.counts):
        return rows.in_sample
    link = fit.model.family.link
    with np.errstate(all="ignore"):
        logs = np.column_stack([side(rows.eta).log_probability for side in (link.non_event, link.event)])
    return are_training_rows(fit, rows, -float(np.sum(rows.counts * logs, where=rows.counts > 0) / rows.counts.sum()))


def _shared(first: ScoredRows, second: ScoredRows) -> tuple[Ints, Ints]:
    """The places among each one's rows of those that both have."""
    if first.positions is None and second.positions is None:
        if len(first.counts) != len(second.counts):
            raise InputError(UNPAIRED)
        every = np.arange(len(first.counts))
        return every, every
    own, other = (np.arange(len(rows.counts)) if rows.positions is None else rows.positions for rows in (first, second))
    # Both are in the table's order.
    return np.flatnonzero(np.isin(own, other)), np.flatnonzero(np.isin(other, own))


def _require_same_cases(first: Floats, second: Floats) -> None:
    """Sampling weights are scaled to their own rows' mean, so the two may differ by a factor."""
    if not len(first):
        raise InputError("There is no row that both models can score. Give a table with the columns of both.")
    is_equal = np.array_equal(first, second)  # the usual case, and far quicker to see
    if not (is_equal or np.allclose(first / first.sum(), second / second.sum(), rtol=1e-9, atol=0)):
        raise InputError(UNPAIRED)


def _placements(model: Model, eta: Floats, counts: Floats) -> tuple[float, Floats]:
    """The AUC, and each row's placement less the AUC, as a non-event and as an event."""
    (order,) = Predictions(model, eta).orders
    ranking = order.count(counts[:, 0], counts[:, 1])
    return ranking.auc, np.take(ranking.placements(), order.places(), axis=1)


def _variance(deviations: Floats, counts: Floats, dependence: Dependence) -> float:
    (no, yes), totals = counts.T, counts.sum(axis=0)
    if dependence.clusters:
        rows = ClusteredRows(np.arange(len(counts)), no, yes, dependence.clusters)
        return float(rows.variances(*deviations / totals[:, None])[0])
    squares = counts.T if dependence.sampling_weights is None else counts.T * dependence.sampling_weights
    return sum(map(variance_of_mean, deviations, squares, totals))
