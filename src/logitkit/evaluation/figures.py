"""One set of predictions, judged against counts of each class in each row.

Binary, weighted and grouped outcomes are all such counts. Several classes are judged by their splits into two: each
class against the rest, or each cut of an ordered scale.
"""

import math
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.evaluation.ranking import Ranked, Ranking
from logitkit.inference.observations import Observations
from logitkit.links import link_named, softmax
from logitkit.result import Model


class Figures(NamedTuple):
    log_loss: float
    brier: float
    auc: float
    gini: float
    ks: float
    calibration_intercept: float
    calibration_slope: float


def class_counts(model: Model, rows: Observations) -> Floats:
    """For each row, the weight of each class."""
    return rows.class_totals(np.arange(len(rows.y)), len(rows.y), len(model.classes or (0, 1)))


def split_names(model: Model) -> list[str]:
    outcome, classes = model.design.outcome.name if model.design.outcome else "y", model.classes
    if classes is None:
        return [outcome]
    if model.model == "ordinal":
        return [f"{outcome} > {label}" for label in classes[:-1]]
    return [f"{outcome} = {label}" for label in (classes if model.has_several_classes else classes[1:])]


class Predictions:
    def __init__(self, model: Model, eta: Floats) -> None:
        self.kind = model.model
        with np.errstate(all="ignore"):
            if self.kind == "multinomial":
                self.p, self.log_p = (x.T for x in softmax(np.vstack([np.zeros(len(eta)), eta.T])))
                self.events = np.eye(self.p.shape[1])  # a row for each split, marking the classes on its upper side
                self.ranked = list(map(Ranked, (self.log_p - np.log(-np.expm1(self.log_p))).T))
            elif model.thresholds is not None:
                self.p = model.probabilities(eta)
                self.log_p, self.events = np.log(self.p), np.triu(np.ones((self.p.shape[1],) * 2))[1:]
                self.ranked = [Ranked(eta - threshold) for threshold in model.thresholds]
            else:
                link = link_named(model.link)
                eta = np.minimum(eta, -1e-100) if link.name == "log" else eta  # a probability over 1 counts as 1
                self.log_p = np.column_stack([link.non_event(eta).log_probability, link.event(eta).log_probability])
                self.p, self.events = np.column_stack(link.probabilities(eta)), np.array([[0.0, 1.0]])
                self.ranked = [Ranked(eta if link.name == "logit" else self.log_p[:, 1] - self.log_p[:, 0])]

    def rankings(self, counts: Floats) -> list[Ranking]:
        sides = zip(self.ranked, (1 - self.events) @ counts.T, self.events @ counts.T, strict=True)
        return [ranked.count(no, yes) for ranked, no, yes in sides]

    def figures(self, counts: Floats, splits: list[list[float]] | None = None) -> Figures:
        """With several classes, the figures of two are averaged over the `splits` in which they are defined."""
        splits = splits or [split_figures(ranking) for ranking in self.rankings(counts)]
        auc, ks, intercept, slope = mean_of_known(np.array(splits)).tolist()
        auc = self._concordance(counts) if self.kind == "ordinal" else auc
        sizes, met = counts.sum(axis=1), counts > 0
        if self.kind == "binomial":
            squares = np.sum(counts * self.p[:, ::-1] ** 2)
        else:
            squares = sizes @ (1 + np.sum(self.p**2, axis=1)) - 2 * np.sum(counts * self.p)
        log_loss, brier = (float(total / sizes.sum()) for total in (-counts[met] @ self.log_p[met], squares))
        return Figures(log_loss, brier, auc, 2 * auc - 1, ks, intercept, slope)

    def _concordance(self, counts: Floats) -> float:
        """The share of pairs of unequal outcomes that are ranked in the right order."""
        lower = np.cumsum(counts, axis=1)
        pairs = [self.ranked[0].count(lower[:, k - 1], counts[:, k]) for k in range(1, counts.shape[1])]
        sizes = {k: pair.no.sum() * pair.yes.sum() for k, pair in enumerate(pairs) if pair.has_both}
        return float(sum(pairs[k].auc() * n for k, n in sizes.items()) / sum(sizes.values())) if sizes else math.nan


def split_figures(ranking: Ranking) -> list[float]:
    return [ranking.auc(), ranking.ks(), *ranking.calibration_line()]


def mean_of_known(table: Floats) -> Floats:
    """Of each column's finite values. Unlike nanmean, it does not warn of a column that has none."""
    is_known = np.isfinite(table)
    with np.errstate(invalid="ignore"):
        return np.where(is_known, table, 0.0).sum(axis=0) / is_known.sum(axis=0)
