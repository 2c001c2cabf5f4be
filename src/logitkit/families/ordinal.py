"""Ordered classes with proportional odds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families.averaging import averaged_probabilities
from logitkit.families.base import ChunkLoss, Family, expit, extremes
from logitkit.families.curves import CumulativeCurves
from logitkit.links import LOGIT, Link, logit_terms
from logitkit.matrices import for_fitting
from logitkit.tuning import MAX_DENSE_CUTS


@dataclass(frozen=True)
class Ordinal(Family):
    """logit P(y > j) = x'coef - cut[j]. The matrix has an intercept, so cut[0] is 0; the other cuts are the extras.

    The usual thresholds are therefore `cut - intercept`.
    """

    n_classes: int
    name = "ordinal"
    title = "Ordinal logistic regression (proportional odds)"
    refused_options = ("link", "trials", "event", "firth")
    has_several_classes = is_ordered = absorbs_intercept = supports_random_effects = True
    n_added_columns = 1

    @classmethod
    def of(cls, n_classes: int, link: Link) -> Self:
        return cls(n_classes)

    @property
    def n_extras(self) -> int:  # type: ignore[override]
        return self.n_classes - 2

    def at(self, chunk: Chunk, params: Floats) -> "OrdinalLoss":
        return OrdinalLoss(self, chunk, params)

    def cuts(self, params: Floats) -> Floats:
        return np.concatenate([[0.0], params[len(params) - self.n_extras :]])

    def comparisons(self, chunk: Chunk) -> Any:
        """Each row against the cut below its class and the cut above."""
        from scipy.sparse import eye_array, hstack, vstack

        X, counts, y = chunk.matrix.to_sparse(), chunk.weights_or_ones() > 0, chunk.y
        cuts = eye_array(self.n_classes - 1, format="csr")[:, 1:]
        above, below = counts & (y > 0), counts & (y < self.n_classes - 1)
        return vstack([hstack([X[above], -cuts[y[above] - 1]]), hstack([-X[below], cuts[y[below]]])], format="csr")

    def as_binomial(self, chunk: Chunk) -> tuple[Chunk, Ints | None]:
        """A row is an event at the cut below its class, and a non-event at the cut above, as in `comparisons`."""
        from scipy.sparse import diags_array

        weights = chunk.weights_or_ones()
        events, others = (np.flatnonzero((weights > 0) & (chunk.y != end)) for end in (0, self.n_classes - 1))
        sources, y = np.concatenate([events, others]), np.repeat([1.0, 0.0], [len(events), len(others)])
        columns = diags_array(2 * y - 1) @ self.comparisons(chunk)
        # A sparse matrix is stored best when its column of ones is left implicit.
        has_ones = bool((chunk.matrix.column(0) == 1).all())
        matrix = for_fitting(columns[:, int(has_ones) :], has_ones, None)
        return Chunk(matrix, y, weights[sources], None if chunk.offset is None else chunk.offset[sources]), sources

    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        (over_lower, over_upper), counts = self.distances(chunk, direction), chunk.weights_or_ones() > 0
        return extremes(over_lower[counts & (chunk.y > 0)], -over_upper[counts & (chunk.y < self.n_classes - 1)])

    def distances(self, chunk: Chunk, params: Floats, offset: Floats | None = None) -> tuple[Floats, Floats]:
        """How far each row's eta lies over the cuts on either side of its class."""
        eta = chunk.matrix.matvec(self.coef(params)[0]) + (0.0 if offset is None else offset)
        cuts = np.concatenate([[0.0], self.cuts(params), [0.0]])  # the ends have no weight
        return eta - cuts[chunk.y], eta - cuts[1:][chunk.y]

    def separated_by(self, meets: Bools) -> Bools:
        return (meets.sum(axis=0) == 1) & (meets[0] | meets[-1])

    def null_intercepts(self, class_totals: Floats) -> Floats:
        thresholds = np.log(np.cumsum(class_totals)[:-1] / np.cumsum(class_totals[::-1])[-2::-1])
        return np.concatenate([-thresholds[:1], thresholds[1:] - thresholds[0]])

    def to_public(self, params: Floats) -> Floats:
        first_extra = len(params) - self.n_extras
        return np.concatenate([params[1:first_extra], -params[:1], params[first_extra:] - params[0]])

    @property
    def n_thresholds(self) -> int:
        return self.n_classes - 1

    def param_names(self, terms: list[str], classes: Sequence[Any]) -> list[str]:
        return terms + [f"{lower}|{upper}" for lower, upper in pairwise(classes)]

    def probabilities(self, eta: Floats, thresholds: Any) -> Floats:
        return _class_probabilities(*LOGIT.probabilities(eta - thresholds[:, None]), thresholds).T

    def averaged_probabilities(self, eta: Floats, thresholds: Any, variance: Floats) -> Floats:
        """Each class is a difference of two tails, taken on the side where they are small and keep their digits."""
        below, above = averaged_probabilities(LOGIT, eta[:, None] - thresholds, variance[:, None])
        from_below = np.diff(below, prepend=0.0, append=1.0)
        from_above = -np.diff(above, prepend=1.0, append=0.0)
        return np.where(np.pad(below, [(0, 0), (0, 1)], constant_values=1.0) < 0.5, from_below, from_above)

    def scalar_probabilities(self, thresholds: Any) -> Callable[[Any], Any]:
        cuts = pairwise([-math.inf, *thresholds.tolist(), math.inf])
        bands = [(low, high, -math.expm1(low - high)) for low, high in cuts]
        return lambda eta: np.array([expit(eta - low) * expit(high - eta) * share for low, high, share in bands])

    def curves(self, eta: Floats, thresholds: Any) -> CumulativeCurves:
        below, above = LOGIT.probabilities(eta - thresholds[:, None])
        return CumulativeCurves(_class_probabilities(below, above, thresholds), below, above)

    def outcome_note(self, outcome: str, classes: Sequence[Any]) -> str:
        return f"The order of {outcome} is {' < '.join(map(str, classes))}."

    def event_names(self, outcome: str, classes: Sequence[Any]) -> list[str]:
        return [f"{outcome} > {label}" for label in classes[:-1]]


def _class_probabilities(below: Floats, above: Floats, thresholds: Floats) -> Floats:
    """[class, row], from the chances on each side of each threshold, by the product in `OrdinalLoss`.

    The usual difference of cumulative probabilities would lose a rare class.
    """
    inner = above[:-1] * below[1:] * -np.expm1(-np.diff(thresholds))[:, None]
    return np.concatenate([below[:1], inner, above[-1:]])


def width_terms(widths: Floats, totals: Floats) -> tuple[float, Floats, Floats]:
    """The loss that is in the inner classes' widths alone, given their totals, with its slope and curvature in each."""
    pulls = 1 / np.expm1(widths)
    return -float(totals @ np.log(-np.expm1(-widths))), -totals * pulls, totals * pulls * (1 + pulls)


class OrdinalLoss(ChunkLoss):
    """P(y) = P(above the lower cut) * P(below the upper cut) * (1 - exp(-width)), where width is between the cuts.

    So the loss is two logistic losses and a term in the cuts alone, and no probabilities are subtracted.
    """

    def __init__(self, family: Ordinal, chunk: Chunk, params: Floats) -> None:
        self.family, self.chunk, self.y = family, chunk, chunk.y
        weights, widths = chunk.weights_or_ones(), np.diff(family.cuts(params))
        over_lower, over_upper = family.distances(chunk, params, chunk.offset)
        has_lower, has_upper = weights * (self.y > 0), weights * (self.y < family.n_classes - 1)
        lower_loss, self.lower_slopes, self.lower_curvatures = logit_terms(over_lower, 1.0)
        upper_loss, self.upper_slopes, self.upper_curvatures = logit_terms(over_upper, 0.0)
        self.lower_slopes *= has_lower
        self.lower_curvatures *= has_lower
        self.upper_slopes *= has_upper
        self.upper_curvatures *= has_upper
        self.slopes = self.lower_slopes + self.upper_slopes

        self.width_pulls = 1 / np.expm1(widths)
        width_loss, width_slopes, self.width_curvatures = width_terms(widths, family.class_totals(chunk)[1:-1])
        self.loss = float(lower_loss @ has_lower + upper_loss @ has_upper) + width_loss
        self.gradient = self._pull_back(self.lower_slopes, self.upper_slopes, width_slopes)

    def _pull_back(self, lower: Floats, upper: Floats, widths: Floats) -> Floats:
        """Turn derivatives in the rows' distances over their cuts, and in the widths, into those in the parameters."""
        cuts = widths - self._totals_by_cut(lower, upper)
        cuts[:-1] -= widths[1:]  # a cut ends one width and starts the next
        return np.concatenate([self.chunk.matrix.rmatvec(lower + upper), cuts])

    def _totals_by_cut(self, lower: Floats, upper: Floats) -> Any:
        k = self.family.n_classes
        return np.bincount(self.y, lower, k)[2:] + np.bincount(self.y, upper, k)[1:-1]

    def _by_cut(self, lower: Floats, upper: Floats) -> Any:
        """A sparse row for each free cut, which holds the values of the data rows that have it on that side."""
        from scipy.sparse import csc_array

        values, cuts, n = np.column_stack([lower, upper]).ravel(), (self.y[:, None] + [0, 1]).ravel(), len(self.y)
        return csc_array((values, cuts, np.arange(0, 2 * n + 1, 2)), shape=(self.family.n_classes + 1, n))[2:-1]

    def extras_slopes(self) -> Any:
        widening = np.pad(self.width_pulls, 1)[self.y] * self.chunk.weights_or_ones()
        return self._by_cut(widening - self.lower_slopes, -widening - self.upper_slopes)

    def hessian(self, rough: bool = False) -> Floats:
        matrix, lower, upper = self.chunk.matrix, self.lower_curvatures, self.upper_curvatures
        p, cuts = matrix.n_columns, np.arange(self.family.n_extras)
        if len(cuts) <= MAX_DENSE_CUTS:
            cross = matrix.rmatvec(lower * (self.y == cuts[:, None] + 2) + upper * (self.y == cuts[:, None] + 1))
        else:
            cross = matrix.rmatvec_sparse(self._by_cut(lower, upper))
        hessian, cuts, widths = np.zeros((len(self.gradient),) * 2), p + cuts, self.width_curvatures
        hessian[:p, :p], hessian[p:, :p], hessian[:p, p:] = matrix.gram(lower + upper, rough), -cross, -cross.T
        hessian[cuts, cuts] = self.extras_curvatures()
        hessian[cuts[1:], cuts[:-1]] = hessian[cuts[:-1], cuts[1:]] = -widths[1:]
        return hessian

    def hessian_times(self, step: Floats) -> Floats:
        over_lower, over_upper = self.family.distances(self.chunk, step)
        widening = self.width_curvatures * np.diff(self.family.cuts(step))
        return self._pull_back(self.lower_curvatures * over_lower, self.upper_curvatures * over_upper, widening)

    def own_curvatures(self) -> Floats:
        return (self.lower_curvatures + self.upper_curvatures)[None]

    def extras_curvatures(self) -> Floats:
        diagonal = self._totals_by_cut(self.lower_curvatures, self.upper_curvatures) + self.width_curvatures
        diagonal[:-1] += self.width_curvatures[1:]
        return diagonal

    def n_uncertified(self, step: Floats) -> int:
        over_lower, over_upper = self.family.distances(self.chunk, step)
        return int(
            np.count_nonzero(2 * self.lower_curvatures * np.abs(over_lower) > -self.lower_slopes)
            + np.count_nonzero(2 * self.upper_curvatures * np.abs(over_upper) > self.upper_slopes)
            + np.count_nonzero(2 * (1 + self.width_pulls) * np.abs(np.diff(self.family.cuts(step))) > 1)
        )
