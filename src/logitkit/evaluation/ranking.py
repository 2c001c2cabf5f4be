"""Two outcomes, counted at each distinct prediction. Every figure of discrimination and calibration follows."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.evaluation.recalibration import Recalibration
from logitkit.inference.significance import critical_value
from logitkit.links import LOGIT, logit_terms

ROC_POINTS = 1000
N_GROUPS = 10
MAX_PLAIN_ROWS = 10_000  # up to here, NumPy recalibrates as fast as a kernel
MAX_PLAIN_WORK = 500_000  # rows in all the recalibrations: up to here, they take less time than loading Numba
ROWS_IN_CACHE = 1 << 14


class Dependence(NamedTuple):
    """How the judged rows differ from independent cases of equal weight."""

    sampling_weights: Floats | None = None  # each row's factor in its counts that is not a frequency
    clusters: tuple[Ints, ...] = ()  # each row's code from 0, for each way of clustering
    df_resid: int | None = None


INDEPENDENT = Dependence()


class ClusteredRows(NamedTuple):
    """The rows behind a ranking, for errors that allow for clusters (Obuchowski, 1997).

    With several ways of clustering, a variance is the largest of theirs.
    """

    places: Ints  # among the ranking's distinct predictions
    no: Floats
    yes: Floats
    clusters: tuple[Ints, ...]

    def variances(self, of_no: Floats, of_yes: Floats, parts: Ints | None = None) -> Floats:
        """Of a sum to which each case adds the value at its prediction, and whose total is 0.

        `parts` gives each prediction one of several such sums, from 0.
        """
        scores = self.no * of_no[self.places] + self.yes * of_yes[self.places]
        n_parts, own = (1, 0) if parts is None else (int(parts.max()) + 1, parts[self.places])
        found = []
        for codes in self.clusters:
            n_clusters = int(codes.max()) + 1
            sums = np.bincount(codes * n_parts + own, scores, n_clusters * n_parts).reshape(n_clusters, n_parts)
            found.append(np.square(sums).sum(axis=0) * (n_clusters / (n_clusters - 1)))
        return np.max(found, axis=0)


class RowOrder:
    """Rows in the order of their predictions, which serves any weighting of them."""

    def __init__(self, logits: Floats, n_uses: int = 1) -> None:
        """`n_uses` is about how many rankings of this size the caller will judge."""
        self.order = np.argsort(logits)
        rising = logits[self.order]
        is_tied = rising[1:] == rising[:-1]
        self.starts = np.flatnonzero(np.append(True, ~is_tied)) if is_tied.any() else None
        self.logits = rising if self.starts is None else rising[self.starts]
        self.compiled = len(self.logits) > max(MAX_PLAIN_ROWS, MAX_PLAIN_WORK / n_uses)

    def count(self, no: Floats, yes: Floats, shift: float = 0.0, dependence: Dependence = INDEPENDENT) -> "Ranking":
        """From each row's weight of non-events and of events. `shift` is added to every prediction."""
        sampling_weights = dependence.sampling_weights
        columns = [no, yes] if sampling_weights is None else [no, yes, no * sampling_weights, yes * sampling_weights]
        columns = [column.take(self.order) for column in columns]
        if self.starts is not None:
            columns = [np.add.reduceat(column, self.starts) for column in columns]
        is_used = np.logical_or(columns[0], columns[1])
        used = slice(None) if is_used.all() else np.flatnonzero(is_used)
        logits = self.logits + shift if shift else self.logits
        ranking = Ranking(logits[used], [column[used] for column in columns], self.compiled)
        if dependence.clusters:
            n_tied = 1 if self.starts is None else np.diff(self.starts, append=len(no))
            places = np.empty(len(no), np.intp)
            places[self.order] = np.repeat(np.cumsum(is_used) - 1, n_tied)
            ranking.clustered = ClusteredRows(places, no, yes, dependence.clusters)
        return ranking


class Ranking:
    clustered: ClusteredRows | None = None

    def __init__(self, logits: Floats, columns: list[Floats], compiled: bool) -> None:
        """The distinct predictions, rising, and as `columns` the weight of the non-events and of the events at each.

        Two more columns may sum the squares of the cases' weights. With frequencies, each case's weight is 1.
        """
        (no, yes), (self.no_squares, self.yes_squares) = columns[:2], columns[-2:]
        self.logits, self.no, self.yes, self.sizes = logits, no, yes, no + yes
        self.shares, self.compiled = yes / self.sizes, compiled
        self.no_so_far, self.yes_so_far = np.cumsum(no), np.cumsum(yes)
        self.n_no, self.n_yes = float(self.no_so_far[-1]), float(self.yes_so_far[-1])
        self.has_both = self.n_no > 0 and self.n_yes > 0

    def log_loss_and_brier(self) -> tuple[float, float]:
        log_loss = squares = 0.0
        for start in range(0, len(self.logits), ROWS_IN_CACHE):
            part = slice(start, start + ROWS_IN_CACHE)
            sizes, shares = self.sizes[part], self.shares[part]
            losses, misses, _ = logit_terms(self.logits[part], shares)
            log_loss += float(sizes @ losses)
            squares += float(sizes @ (misses**2 + shares * (1 - shares)))
        return log_loss / (self.n_no + self.n_yes), squares / (self.n_no + self.n_yes)

    @cached_property
    def auc(self) -> float:
        """The chance that an event is ranked above a non-event, with ties as a half."""
        wins = self.yes @ self.no_so_far - self.yes @ self.no / 2
        return float(wins / self.n_no / self.n_yes) if self.has_both else math.nan

    def auc_error(self) -> float:
        """DeLong's: from the variance of each row's share of the other class that it outranks."""
        if not self.has_both:
            return math.nan
        if self.clustered:
            of_no = (1 - (self.yes_so_far - self.yes / 2) / self.n_yes - self.auc) / self.n_no
            of_yes = ((self.no_so_far - self.no / 2) / self.n_no - self.auc) / self.n_yes
            return math.sqrt(self.clustered.variances(of_no, of_yes)[0])
        of_events = _variance(self.yes_squares, self.n_yes, self.no, self.no_so_far, self.auc)
        return math.sqrt(of_events + _variance(self.no_squares, self.n_no, self.yes, self.yes_so_far, 1 - self.auc))

    def ks(self) -> float:
        if not self.has_both:
            return math.nan
        gaps = self.no_so_far * (self.n_yes / self.n_no) - self.yes_so_far
        return float(max(gaps.max(), -gaps.min()) / self.n_yes)

    def roc(self) -> Floats:
        """Rows of false and true positive rates. A long curve keeps points evenly spaced along it."""
        if not self.has_both:
            return np.empty((2, 0))
        along = self.no_so_far * (self.n_yes / self.n_no) + self.yes_so_far
        reached = np.searchsorted(along, np.linspace(0, along[-1], ROC_POINTS + 1))
        kept = np.union1d(reached, np.maximum(reached - 1, 0))[::-1]  # a long step keeps both its ends
        below = np.array([self.no_so_far[kept] / self.n_no, self.yes_so_far[kept] / self.n_yes])
        return np.column_stack([1 - below, [1.0, 1.0]])

    def calibration_line(self) -> list[float]:
        """The intercept and slope of the outcome's logistic regression on the predicted log-odds."""
        (first_no, last_no), (first_yes, last_yes) = (
            (is_met.argmax(), len(is_met) - 1 - is_met[::-1].argmax()) for is_met in (self.no > 0, self.yes > 0)
        )
        is_separated = last_no <= first_yes or last_yes <= first_no
        return [math.nan] * 2 if is_separated or not self.has_both else self._recalibration.line()

    def calibration_in_the_large(self) -> float:
        """The intercept when the slope is held at 1."""
        return self._recalibration.shift() if self.has_both else math.nan

    @cached_property
    def _recalibration(self) -> Recalibration:
        return Recalibration(self.logits, self.shares, self.sizes, self.compiled)

    def calibration_groups(self, level: float) -> Floats:
        """Rows of the mean prediction, the observed share and its Wilson limits, in groups of about equal weight."""
        middles, z = self.no_so_far + self.yes_so_far - self.sizes / 2, critical_value(level)
        starts = np.searchsorted(middles, np.arange(N_GROUPS) * (self.n_no + self.n_yes) / N_GROUPS)
        starts = np.unique(starts[starts < len(middles)])
        expected = self.sizes * LOGIT.probability(self.logits)
        n, predicted, seen = (np.add.reduceat(x, starts) for x in (self.sizes, expected, self.yes))
        # Unequal sampling weights are worth fewer cases than they sum to (Kish).
        worth = n / np.add.reduceat(self.no_squares + self.yes_squares, starts)
        if self.clustered:  # likewise for clusters, but never more (Korn and Graubard)
            parts = np.searchsorted(starts, np.arange(len(middles)), "right") - 1
            variances = self.clustered.variances(-(seen / n)[parts], 1 - (seen / n)[parts], parts)
            with np.errstate(all="ignore"):
                worth = np.where(variances > 0, np.minimum(worth, seen * (1 - seen / n) / variances), worth)
        n, predicted, seen = n * worth, predicted * worth, seen * worth
        middle, reach = seen + z**2 / 2, z * np.sqrt(seen * (1 - seen / n) + z**2 / 4)
        return np.array([predicted / n, seen / n, (middle - reach) / (n + z**2), (middle + reach) / (n + z**2)])


def _variance(squares: Floats, n_own: float, other: Floats, other_so_far: Floats, mean: float) -> float:
    """Of the mean, over one class, of the share of the other class that is ranked lower.

    The class weighs `n_own` in all, and `squares` are its summed squared weights at each prediction.
    """
    n_other, pairs = other_so_far[-1], n_own**2 - squares.sum()  # with frequencies, n (n - 1)
    if pairs <= 1e-12 * n_own**2:
        return math.nan
    deviations = other * -0.5 + other_so_far - mean * n_other
    return float(squares @ np.square(deviations, out=deviations) / n_other**2 / pairs)
