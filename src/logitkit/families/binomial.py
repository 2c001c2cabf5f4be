"""Events out of trials, through any link."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.chunk import Chunk
from logitkit.families.base import ChunkLoss, Family, extremes
from logitkit.links import LOGIT, Link


@dataclass(frozen=True)
class Binomial(Family):
    """`y` is each row's share of events, and its weight counts its trials."""

    link: Link = LOGIT
    name = "binomial"
    title = "Logistic regression"
    refused_options = ("order",)
    is_glm = supports_firth = supports_random_effects = has_products = True

    @classmethod
    def of(cls, n_classes: int, link: Link) -> Self:
        return cls(link)

    @property
    def has_exact_hessian(self) -> bool:  # type: ignore[override]
        return self.link.convex

    @property
    def needs_negative_eta(self) -> bool:  # type: ignore[override]
        return self.link.name == "log"

    @property
    def supports_sgd(self) -> bool:  # type: ignore[override]
        return self.link.name == "logit"

    def at(self, chunk: Chunk, params: Floats) -> "BinomialLoss":
        return BinomialLoss(self.link, chunk, params)

    def loss_and_gradient(self, chunk: Chunk, params: Floats) -> tuple[float, Floats]:
        return chunk.matrix.sweep(self.link, params, chunk.y, chunk.weights, chunk.offset, keep_rows=False)[:2]

    def n_uncertified(self, chunk: Chunk, params: Floats, step: Floats) -> int:
        # A logistic row's curvature is less than its residual, so a short step strains none, wherever it starts.
        if self.link.name == "logit":
            change = chunk.matrix.matvec(step)
            if change.min(initial=0.0) >= -0.5 and change.max(initial=0.0) <= 0.5:
                return 0
        return super().n_uncertified(chunk, params, step)

    def comparisons(self, chunk: Chunk) -> Any:
        from scipy.sparse import vstack

        X, (rising, falling) = chunk.matrix.to_sparse(), self._compared_rows(chunk)
        return vstack([X[rising], -X[falling]], format="csr")

    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        eta, (rising, falling) = chunk.matrix.matvec(direction), self._compared_rows(chunk)
        return extremes(eta[rising], -eta[falling])

    def _compared_rows(self, chunk: Chunk) -> tuple[Bools, Bools]:
        """The rows whose eta a separating direction may not lower, and those whose eta it may not raise."""
        counts = chunk.weights_or_ones() > 0
        return counts & (chunk.y > 0), counts & ((chunk.y < 1) | self.needs_negative_eta)

    def null_intercepts(self, class_totals: Floats) -> Floats:
        share = class_totals[1:] / (class_totals[0] + class_totals[1])
        return self.link.quantile(np.minimum(share, 1 - 1e-15))

    def class_totals(self, chunk: Chunk) -> Floats:
        if chunk.weights is None:
            events = np.add.reduce(chunk.y)
            return np.array([len(chunk.y) - events, events])
        return np.array([chunk.weights @ (1 - chunk.y), chunk.weights @ chunk.y])

    def separated_by(self, meets: Bools) -> Bools:
        return meets[0] & ~meets[1] if self.needs_negative_eta else super().separated_by(meets)

    def class_shares(self, chunk: Chunk) -> Floats:
        return np.stack([1 - chunk.y, chunk.y]) * chunk.weights_or_ones()


class BinomialLoss(ChunkLoss):
    def __init__(self, link: Link, chunk: Chunk, params: Floats) -> None:
        self.link, self.chunk, self.params = link, chunk, params
        sweep = chunk.matrix.sweep(link, params, chunk.y, chunk.weights, chunk.offset)
        self.loss, self.gradient, self.slopes, self.curvatures = sweep

    def eta(self) -> Floats:
        eta = self.chunk.matrix.matvec(self.params)
        return eta if self.chunk.offset is None else eta + self.chunk.offset

    def hessian(self, rough: bool = False) -> Floats:
        return self.chunk.matrix.gram(self.curvatures, rough)

    def n_uncertified(self, step: Floats) -> int:
        change = np.abs(self.chunk.matrix.matvec(step))
        change *= self.curvatures
        strained = self.chunk.y[change + change > np.abs(self.slopes)]
        # A row with both outcomes pulls both ways, so it cannot be separated.
        return int(np.count_nonzero(strained * (1 - strained) == 0)) if len(strained) else 0

    def expected_curvatures(self) -> Floats:
        if self.link.name == "logit":
            return self.curvatures
        return self.link.information(self.eta())[0] * self.chunk.weights_or_ones()

    def information(self) -> Floats:
        return self.chunk.matrix.gram(self.expected_curvatures())

    def hessian_times(self, step: Floats) -> Floats:
        return self.chunk.matrix.gram_times(self.curvatures, step)

    def own_curvatures(self) -> Floats:
        return self.curvatures[None]

    def firth_gradient(self, covariance: Floats) -> Floats:
        return self.firth_gradient_from(self.chunk.matrix.quadratic_forms(covariance))

    def firth_gradient_from(self, variances: Floats) -> Floats:
        """`firth_gradient`, given the variance of each row's eta."""
        if self.link.name == "logit":
            y, weights = self.chunk.y, self.chunk.weights
            misses = self.slopes if weights is None else self.slopes / np.where(weights > 0, weights, 1.0)
            growth = self.curvatures * (1 - 2 * (y + misses))  # p (1 - p) (1 - 2 p)
        else:
            growth = self.link.information(self.eta())[1] * self.chunk.weights_or_ones()
        return self.chunk.matrix.rmatvec(0.5 * growth * variances)
