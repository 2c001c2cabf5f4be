"""Two outcomes, counted at each distinct prediction. Every figure of discrimination and calibration follows."""

import math
from typing import NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.fit import tolerance_for
from logitkit.engine.likelihood import maximize
from logitkit.families import Binomial
from logitkit.links import LOGIT
from logitkit.matrices.plain import PlainMatrix
from logitkit.result.wald import critical_value
from logitkit.sources import MemorySource

ROC_POINTS = 1000
MAX_LOGIT = 1e100  # its square is still finite


class Ranking(NamedTuple):
    logits: Floats  # the distinct predictions, rising
    no: Floats  # the weight of the non-events at each
    yes: Floats

    @property
    def has_both(self) -> bool:
        return bool(self.no.any() and self.yes.any())

    def auc(self) -> float:
        """The chance that an event is ranked above a non-event, with ties as a half."""
        return float(self.yes @ _shares_below(self.no) / self.yes.sum()) if self.has_both else math.nan

    def auc_error(self) -> float:
        """DeLong's: from the variance of each row's share of the other class that it outranks."""
        n_no, n_yes, auc = self.no.sum(), self.yes.sum(), self.auc()
        if min(n_no, n_yes) <= 1:
            return math.nan
        of_events = self.yes @ (_shares_below(self.no) - auc) ** 2 / (n_yes * (n_yes - 1))
        return math.sqrt(of_events + self.no @ (1 - _shares_below(self.yes) - auc) ** 2 / (n_no * (n_no - 1)))

    def ks(self) -> float:
        return float(np.abs(np.subtract(*self._rates())).max()) if self.has_both else math.nan

    def roc(self) -> Floats:
        """Rows of false and true positive rates. A long curve keeps points evenly spaced along it."""
        if not self.has_both:
            return np.empty((2, 0))
        rates = self._rates()
        return rates[:, np.unique(np.ceil(rates.sum(axis=0) * ROC_POINTS / 2), return_index=True)[1]]

    def _rates(self) -> Floats:
        totals = np.cumsum([np.append(0.0, self.no[::-1]), np.append(0.0, self.yes[::-1])], axis=1)
        return totals / totals[:, -1:]

    def calibration_line(self) -> tuple[float, float]:
        """The intercept and slope of the outcome's logistic regression on the predicted log-odds."""
        intercept, slope = self._recalibrate(np.array([np.ones_like(self.logits), self.logits]), None)
        return intercept, slope

    def calibration_in_the_large(self) -> float:
        """The intercept when the slope is held at 1."""
        return self._recalibrate(np.ones((1, len(self.logits))), self.logits)[0]

    def _recalibrate(self, columns: Floats, offset: Floats | None) -> list[float]:
        """NaN where there is no finite, unique answer, as when the predictions separate the outcome."""
        no, yes = np.flatnonzero(self.no), np.flatnonzero(self.yes)
        is_defined = self.has_both and (offset is not None or (no[-1] > yes[0] and yes[-1] > no[0]))
        if is_defined and np.abs(self.logits).max() < MAX_LOGIT:
            sizes = self.no + self.yes
            source = MemorySource(Chunk(PlainMatrix(columns), self.yes / sizes, sizes, offset))
            problem = engine.Problem(source, Binomial(LOGIT), True, str)
            ideal = np.arange(len(columns), dtype=np.float64)  # an intercept of 0, and any slope 1
            with engine.computing(problem):
                objective, solution, _ = maximize(problem, tolerance_for(problem, True), ideal)
            if solution is not None and not objective.basis.aliased.any():
                return objective.to_user(solution.params).tolist()
        return [math.nan] * len(columns)

    def calibration_groups(self, level: float, n_groups: int = 10) -> Floats:
        """Rows of the mean prediction, the observed share and its Wilson limits, in groups of about equal weight."""
        sizes, z = self.no + self.yes, critical_value(level)
        groups = np.unique((n_groups * _shares_below(sizes)).astype(np.intp), return_inverse=True)[1]
        n = np.bincount(groups, sizes)
        predicted, seen = (np.bincount(groups, x) / n for x in (sizes * LOGIT.probability(self.logits), self.yes))
        middle, reach = seen * n + z**2 / 2, z * np.sqrt(n * seen * (1 - seen) + z**2 / 4)
        return np.array([predicted, seen, (middle - reach) / (n + z**2), (middle + reach) / (n + z**2)])


class Ranked:
    """Rows in the order of their predictions, which serves any weighting of them."""

    def __init__(self, logits: Floats) -> None:
        self.logits, self.places = np.unique(logits, return_inverse=True)

    def count(self, no: Floats, yes: Floats) -> Ranking:
        totals = np.array([np.bincount(self.places, no), np.bincount(self.places, yes)], np.float64)
        used = np.flatnonzero(totals[0] + totals[1])
        return Ranking(self.logits[used], *totals.take(used, axis=1))


def _shares_below(weights: Floats) -> Floats:
    return (np.cumsum(weights) - weights / 2) / weights.sum()
