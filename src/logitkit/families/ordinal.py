"""Ordered classes with proportional odds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.chunk import Chunk
from logitkit.families.base import Family, Local
from logitkit.links import logit_terms


@dataclass(frozen=True)
class Ordinal(Family):
    """logit P(y > j) = x'coef - cut[j]. The matrix has an intercept, so cut[0] is 0; the other cuts are the extras.

    The usual thresholds are therefore `cut - intercept`.
    """

    n_classes: int
    name = "ordinal"

    @property
    def n_extras(self) -> int:  # type: ignore[override]
        return self.n_classes - 2

    def at(self, chunk: Chunk, params: Floats) -> "OrdinalLocal":
        return OrdinalLocal(self, chunk, params)

    def cuts(self, params: Floats) -> Floats:
        return np.concatenate([[0.0], params[len(params) - self.n_extras :]])

    def comparisons(self, chunk: Chunk) -> Any:
        """Each row against the cut below its class and the cut above."""
        from scipy.sparse import eye_array, hstack, vstack

        X, counts, y = chunk.matrix.to_sparse(), chunk.weights_or_ones() > 0, chunk.y
        cuts = eye_array(self.n_classes - 1, format="csr")[:, 1:]
        above, below = counts & (y > 0), counts & (y < self.n_classes - 1)
        return vstack([hstack([X[above], -cuts[y[above] - 1]]), hstack([-X[below], cuts[y[below]]])], format="csr")

    def separated_by(self, meets: Bools) -> Bools:
        return (meets.sum(axis=0) == 1) & (meets[0] | meets[-1])

    def null_intercepts(self, class_totals: Floats) -> Floats:
        thresholds = np.log(np.cumsum(class_totals)[:-1] / np.cumsum(class_totals[::-1])[-2::-1])
        return np.concatenate([-thresholds[:1], thresholds[1:] - thresholds[0]])


class OrdinalLocal(Local):
    """P(y) = P(above the lower cut) * P(below the upper cut) * (1 - exp(-width)), where width is between the cuts.

    So the loss is two logistic losses and a term in the cuts alone, and no probabilities are subtracted.
    """

    def __init__(self, family: Ordinal, chunk: Chunk, params: Floats) -> None:
        self.family, self.chunk = family, chunk
        self.y = chunk.y
        weights = chunk.weights_or_ones()
        over_lower, over_upper = self._distances(params, chunk.offset)
        has_lower, has_upper = weights * (self.y > 0), weights * (self.y < family.n_classes - 1)
        lower_loss, self.lower_slopes, self.lower_curvatures = (has_lower * x for x in logit_terms(over_lower, 1.0))
        upper_loss, self.upper_slopes, self.upper_curvatures = (has_upper * x for x in logit_terms(over_upper, 0.0))
        self.slopes = self.lower_slopes + self.upper_slopes

        widths, counts = np.diff(family.cuts(params)), family.class_totals(chunk)[1:-1]
        self.width_pulls = 1 / np.expm1(widths)
        self.width_curvatures = counts * self.width_pulls * (1 + self.width_pulls)
        self.loss = float(lower_loss.sum() + upper_loss.sum() - counts @ np.log(-np.expm1(-widths)))
        self.widths_of_cuts = np.diff(np.eye(family.n_classes - 1), axis=0)[:, 1:]
        cut_gradient = (
            -self._by_cut(self.lower_slopes, self.upper_slopes) - counts * self.width_pulls @ self.widths_of_cuts
        )
        self.gradient = np.concatenate([chunk.matrix.rmatvec(self.slopes), cut_gradient])

    def _distances(self, params: Floats, offset: Floats | None = None) -> tuple[Floats, Floats]:
        """How far each row's eta lies over the cuts on either side of its class."""
        eta = self.chunk.matrix.matvec(self.family.coef(params)[0]) + (0.0 if offset is None else offset)
        cuts = np.concatenate([[0.0], self.family.cuts(params), [0.0]])  # the ends have no weight
        return eta - cuts[self.y], eta - cuts[self.y + 1]

    def _by_cut(self, lower: Floats, upper: Floats) -> Any:
        k = self.family.n_classes
        return np.bincount(self.y, lower, k)[2:] + np.bincount(self.y, upper, k)[1:-1]

    def hessian(self, rough: bool = False) -> Floats:
        matrix, lower, upper = self.chunk.matrix, self.lower_curvatures, self.upper_curvatures
        cuts = np.arange(1, self.family.n_classes - 1)[:, None]
        cross = -matrix.rmatvec(lower * (self.y == cuts + 1) + upper * (self.y == cuts))
        among_cuts = (
            np.diag(self._by_cut(lower, upper)) + self.widths_of_cuts.T * self.width_curvatures @ self.widths_of_cuts
        )
        return np.block([[matrix.gram(lower + upper, rough), cross.T], [cross, among_cuts]])

    def n_strained(self, step: Floats) -> int:
        over_lower, over_upper = self._distances(step)
        return int(
            np.count_nonzero(2 * self.lower_curvatures * np.abs(over_lower) > -self.lower_slopes)
            + np.count_nonzero(2 * self.upper_curvatures * np.abs(over_upper) > self.upper_slopes)
            + np.count_nonzero(2 * (1 + self.width_pulls) * np.abs(np.diff(self.family.cuts(step))) > 1)
        )
