"""Two outcomes, counted at each distinct prediction. Every figure of discrimination and calibration follows."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.evaluation.recalibration import Recalibration
from logitkit.inference.significance import critical_value
from logitkit.links import LOGIT, logit_terms

ROC_POINTS = 1000
N_GROUPS = 10
N_FINE_GROUPS = 400  # that a smooth calibration curve is drawn from
N_BARS = 50
BULK = 0.99  # of the rows; the predictions beyond are too few to show the calibration there
# At which a decision curve is known: every thousandth, and for rare events two digits of anything down to 0.00001.
THRESHOLDS = np.concatenate(
    [np.arange(10, 100) / 1e6, np.arange(10, 100) / 1e5, np.arange(10, 100) / 1e4, np.arange(10, 1000) / 1e3]
)
MAX_PLAIN_ROWS = 10_000  # up to here, NumPy recalibrates as fast as a kernel
MAX_PLAIN_WORK = 500_000  # rows in all the recalibrations: up to here, they take less time than loading Numba
NEGLIGIBLE_ERROR = 1e-4  # a sandwich's, as a share of the model's own
ROWS_IN_CACHE = 1 << 14


class Dependence(NamedTuple):
    """How the judged rows differ from independent cases of equal weight."""

    sampling_weights: Floats | None = None  # each row's factor in its counts that is not a frequency
    clusters: tuple[Ints, ...] = ()  # each row's code from 0, for each way of clustering
    df_resid: int | None = None

    def take(self, rows: Ints) -> "Dependence":
        """Clusters with no row left still count, as those outside a subset do."""
        weights = None if self.sampling_weights is None else self.sampling_weights[rows]
        return Dependence(weights, tuple(codes[rows] for codes in self.clusters), self.df_resid)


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
            places = (np.cumsum(is_used) - 1)[self.places()]
            ranking.clustered = ClusteredRows(places, no, yes, dependence.clusters)
        return ranking

    def places(self) -> Ints:
        """Each row's position among the distinct predictions."""
        n_tied = 1 if self.starts is None else np.diff(self.starts, append=len(self.order))
        places = np.empty(len(self.order), np.intp)
        places[self.order] = np.repeat(np.arange(len(self.logits)), n_tied)
        return places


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

    def placements(self) -> tuple[Floats, Floats]:
        """For a non-event and an event at each prediction: the share of its pairs ranked rightly, less the AUC."""
        of_no = (self.yes / 2 - self.yes_so_far) / self.n_yes + (1 - self.auc)
        return of_no, (self.no_so_far - self.no / 2) / self.n_no - self.auc

    def auc_error(self) -> float:
        """DeLong's: from the variance of the placements."""
        if not self.has_both:
            return math.nan
        of_no, of_yes = self.placements()
        if self.clustered:
            return math.sqrt(self.clustered.variances(of_no / self.n_no, of_yes / self.n_yes)[0])
        of_events = variance_of_mean(of_yes, self.yes_squares, self.n_yes)
        return math.sqrt(of_events + variance_of_mean(of_no, self.no_squares, self.n_no))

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

    def lift(self) -> dict[str, list[float]]:
        """Ten groups of about equal weight, the likeliest first. Rows that tie across a boundary are shared evenly."""
        if not self.has_both:
            return {}
        total, shares = self.n_no + self.n_yes, np.linspace(0, 1, N_GROUPS + 1)
        if total.is_integer() and total >= N_GROUPS:  # whole rows
            shares = np.rint(total * shares) / total
        sizes = np.diff(total * shares).round(9)
        reached = np.append(0.0, self.no_so_far + self.yes_so_far)
        found = self.n_yes - np.interp((total * (1 - shares)).round(9), reached, np.append(0.0, self.yes_so_far))
        events, gains = np.maximum(np.diff(found), 0.0), found[1:] / self.n_yes
        return {
            "decile": list(range(1, N_GROUPS + 1)),
            "count": sizes.tolist(),
            "events": events.tolist(),
            "event_rate": (events / sizes).tolist(),
            "lift": (events / sizes * total / self.n_yes).tolist(),
            "share_of_events": gains.tolist(),
            "cumulative_lift": (gains / shares[1:]).tolist(),
        }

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

    @np.errstate(all="ignore")  # extreme predictions may have no curvature, and so no error
    def calibration_errors(self, line: Sequence[float], n_free: int) -> list[float]:
        """Of the first `n_free` of a fitted intercept and slope. Sampling weights and clusters get a sandwich."""
        if math.isnan(line[0]):
            return [math.nan] * n_free
        usual = np.sqrt(self._recalibration.variances(line, n_free))
        if self.no_squares is self.no and not self.clustered:
            return usual.tolist()
        fitted, errors = LOGIT.probability(line[0] + line[1] * self.logits), []
        for influence in self._recalibration.influences(line, n_free):
            of_no, of_yes = -fitted * influence, (1 - fitted) * influence
            if self.clustered:
                errors.append(math.sqrt(self.clustered.variances(of_no, of_yes)[0]))
            else:
                errors.append(math.sqrt(self.no_squares @ of_no**2 + self.yes_squares @ of_yes**2))
        # Residuals sum to 0 in clusters whose effects were absorbed, so those say nothing of an intercept's error.
        return np.where(errors > NEGLIGIBLE_ERROR * usual, errors, np.nan).tolist()

    @cached_property
    def _recalibration(self) -> Recalibration:
        return Recalibration(self.logits, self.shares, self.sizes, self.compiled)

    @cached_property
    def _probabilities(self) -> Floats:
        return LOGIT.probability(self.logits)

    @cached_property
    def _middles(self) -> Floats:
        """The weight that is ranked below the middle of each prediction's own."""
        return self.no_so_far + self.yes_so_far - self.sizes / 2

    def _grouped(self, n_groups: int) -> tuple[Ints, Floats]:
        """Where groups of about equal weight start, and rows of their weight, expected events and events."""
        starts = np.searchsorted(self._middles, np.arange(n_groups) * (self.n_no + self.n_yes) / n_groups)
        starts = np.unique(starts[starts < len(self.logits)])
        columns = self.sizes, self.sizes * self._probabilities, self.yes
        return starts, np.array([np.add.reduceat(column, starts) for column in columns])

    def _below(self, probabilities: Floats) -> Floats:
        """Rows of the weight of the non-events and of the events whose predictions are less than each of these."""
        n_below = np.searchsorted(self._probabilities, probabilities)
        return np.where(n_below > 0, [self.no_so_far[n_below - 1], self.yes_so_far[n_below - 1]], 0.0)

    def fine_groups(self) -> Floats:
        """Rows of the mean prediction, the observed share and the weight, in many small groups."""
        n, predicted, seen = self._grouped(N_FINE_GROUPS)[1]
        return np.array([predicted / n, seen / n, n])

    def histogram(self) -> Floats:
        """Rows of each bar's upper edge, and of its weight of non-events and of events.

        The first starts at 0. The last takes in any far outliers, which would leave a rare event only a few bars.
        """
        bulk = self._probabilities[np.searchsorted(self._middles[:-1], BULK * (self.n_no + self.n_yes))]
        edges = np.linspace(0, min(self._probabilities[-1], 2 * bulk), N_BARS + 1)
        return np.vstack([edges[1:], np.diff(self._below(np.append(edges[:-1], np.inf)))])

    def net_benefits(self) -> Floats:
        """Rows of `THRESHOLDS`, and the net benefit of treating the rows predicted at each or more, and all rows.

        That is the true positives less the false ones times the threshold's odds, per row (Vickers and Elkin, 2006).
        """
        (no_below, yes_below), odds = self._below(THRESHOLDS), THRESHOLDS / (1 - THRESHOLDS)
        benefits = [self.n_yes - yes_below - odds * (self.n_no - no_below), self.n_yes - odds * self.n_no]
        return np.vstack([THRESHOLDS, np.array(benefits) / (self.n_no + self.n_yes)])

    def calibration_groups(self, level: float) -> Floats:
        """Rows of the mean prediction, the observed share and its Wilson limits, in groups of about equal weight."""
        (starts, (n, predicted, seen)), z = self._grouped(N_GROUPS), critical_value(level)
        # With unequal sampling weights, the effective sample size is this share of their sum (Kish).
        efficiency = n / np.add.reduceat(self.no_squares + self.yes_squares, starts)
        if self.clustered:  # likewise for clusters, but never more (Korn and Graubard)
            parts = np.searchsorted(starts, np.arange(len(self.logits)), "right") - 1
            variances = self.clustered.variances(-(seen / n)[parts], 1 - (seen / n)[parts], parts)
            with np.errstate(all="ignore"):
                of_clusters = np.where(variances > 0, seen * (1 - seen / n) / variances, np.inf)
            efficiency = np.minimum(efficiency, of_clusters)
        n, predicted, seen = n * efficiency, predicted * efficiency, seen * efficiency
        middle, half_width = seen + z**2 / 2, z * np.sqrt(seen * (1 - seen / n) + z**2 / 4)
        lower, upper = (middle - half_width) / (n + z**2), (middle + half_width) / (n + z**2)
        return np.array([predicted / n, seen / n, lower, upper])


def variance_of_mean(deviations: Floats, squares: Floats, total: float) -> float:
    """Over cases that weigh `total` in all. `squares` sums the squared weights of those that have each deviation."""
    pairs = total**2 - squares.sum()  # with frequencies, n (n - 1)
    return float(squares @ np.square(deviations) / pairs) if pairs > 1e-12 * total**2 else math.nan
