"""One set of predictions, judged against counts of each class in each row.

Binary, weighted and grouped outcomes are all such counts. Several classes are judged by their splits into two: each
class against the rest, or each cut of an ordered scale.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.evaluation.ranking import INDEPENDENT, Dependence, Ranking, RowOrder
from logitkit.evaluation.records import Figures
from logitkit.families import Family
from logitkit.links import LOGIT, softmax
from logitkit.model.model import Model

MIN_THREADED_ROWS = 20_000  # with fewer, a split takes less time than handing it to a thread


class Predictions:
    """The rows' order under each split, and with several classes their probabilities, `p[class, row]`."""

    def __init__(self, model: Model, eta: Floats, n_uses: int = 1) -> None:
        """`n_uses` is about how many such sets the caller will judge."""
        family = model.family
        self.model, n_rankings = model, n_uses * (family.n_classes - 1)
        self.n_jobs = 1 if len(eta) < MIN_THREADED_ROWS else None
        with np.errstate(all="ignore"):
            if family.has_baseline_class:  # each class ranks the rows by its own log-odds against the rest
                self.p, self.log_p = softmax(np.ascontiguousarray(np.vstack([np.zeros(len(eta)), eta.T])))
                self.orders = threads.each(
                    lambda log_p: RowOrder(log_p - np.log(-np.expm1(log_p)), n_rankings), list(self.log_p), self.n_jobs
                )
            elif family.is_ordered:  # every cut ranks them by eta
                self.p = model.probabilities(eta).T
                self.log_p, self.orders = np.log(self.p), [RowOrder(eta, n_rankings)]
            else:
                self.orders = [RowOrder(_logits(family, eta), n_rankings)]

    def by_split(
        self, counts: Floats, judge: Callable[[Ranking], Any], dependence: Dependence = INDEPENDENT
    ) -> list[Any]:
        """What `judge` makes of each split. With several classes a row has only one, so the differences are exact."""
        if not self.model.has_several_classes:
            return [judge(self.orders[0].count(counts[:, 0], counts[:, 1], 0.0, dependence))]
        sizes, thresholds = counts.sum(axis=1), self.model.thresholds
        columns = np.ascontiguousarray(counts.T) if thresholds is None else np.cumsum(counts.T[:-1], axis=0)

        def split(k: int) -> Any:
            if thresholds is None:
                return judge(self.orders[k].count(sizes - columns[k], columns[k], 0.0, dependence))
            return judge(self.orders[0].count(columns[k], sizes - columns[k], -thresholds[k], dependence))

        return threads.each(split, range(len(columns)), self.n_jobs)

    def figures(self, counts: Floats, splits: list[Figures] | None = None) -> Figures:
        """The figures of two classes are averaged over the `splits` in which they are defined."""
        splits = splits or self.by_split(counts, self.split_figures)
        if not self.model.has_several_classes:
            return Figures(*(x if math.isfinite(x) else math.nan for x in splits[0]))
        mean = Figures(*mean_of_known(np.array(splits)).tolist())
        sizes, met = counts.sum(axis=1), np.nonzero(counts)
        loss = -counts[met] @ self.log_p.T[met]
        squares = sizes @ (1 + np.einsum("kn,kn->n", self.p, self.p)) - 2 * counts[met] @ self.p.T[met]
        auc = self._concordance(counts) if self.model.family.is_ordered else mean.auc
        total = sizes.sum()
        return mean._replace(log_loss=float(loss / total), brier=float(squares / total), auc=auc, gini=2 * auc - 1)

    def split_figures(self, ranking: Ranking) -> Figures:
        """With several classes, the losses belong to no one split."""
        log_loss, brier = (math.nan, math.nan) if self.model.has_several_classes else ranking.log_loss_and_brier()
        return Figures(log_loss, brier, ranking.auc, 2 * ranking.auc - 1, ranking.ks(), *ranking.calibration_line())

    def _concordance(self, counts: Floats) -> float:
        """The share of pairs of unequal outcomes that are ranked in the right order."""
        lower, right, total = np.cumsum(counts, axis=1), 0.0, 0.0
        for k in range(1, counts.shape[1]):
            if lower[:, k - 1].any() and counts[:, k].any():
                pair = self.orders[0].count(lower[:, k - 1], counts[:, k])
                right, total = right + pair.auc * pair.n_no * pair.n_yes, total + pair.n_no * pair.n_yes
        return right / total if total else math.nan


def _logits(family: Family, eta: Floats) -> Floats:
    """The log-odds of the event, whatever the link."""
    link = family.link
    if link is LOGIT:
        return eta
    if family.needs_negative_eta:  # a probability over 1 counts as 1
        eta = np.minimum(eta, -1e-100)
    return np.nan_to_num(link.event(eta).log_probability - link.non_event(eta).log_probability)


def mean_of_known(table: Floats) -> Floats:
    """Of each column's finite values. Unlike nanmean, it does not warn of a column that has none."""
    is_known = np.isfinite(table)
    with np.errstate(invalid="ignore"):
        return np.where(is_known, table, 0.0).sum(axis=0) / is_known.sum(axis=0)
