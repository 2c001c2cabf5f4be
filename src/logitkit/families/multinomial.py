"""One of several unordered classes. The first is the reference, and has no coefficients."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families.base import ChunkLoss, Family, extremes
from logitkit.families.curves import SoftmaxCurves
from logitkit.links import Link, softmax


@dataclass(frozen=True)
class Multinomial(Family):
    n_classes: int
    name = "multinomial"
    title = "Multinomial logistic regression"
    refused_options = ("link", "trials", "offset", "event", "order")
    has_several_classes = has_baseline_class = supports_firth = supports_sgd = has_products = True

    @classmethod
    def of(cls, n_classes: int, link: Link) -> Self:
        return cls(n_classes)

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return self.n_classes - 1

    def at(self, chunk: Chunk, params: Floats) -> "MultinomialLoss":
        return MultinomialLoss(self, chunk, params)

    def loss_and_gradient(self, chunk: Chunk, params: Floats) -> tuple[float, Floats]:
        sweep = chunk.matrix.softmax_sweep(self.coef(params), chunk.y, chunk.weights_or_ones(), keep_rows=False)
        return sweep.loss, sweep.gradient.ravel()

    def comparisons(self, chunk: Chunk) -> Any:
        """Each row's own class against each other class."""
        from scipy.sparse import kron, vstack

        X, counts = chunk.matrix.to_sparse(), chunk.weights_or_ones() > 0
        outputs, parts = np.eye(self.n_classes)[:, 1:], []
        for own in range(self.n_classes):
            parts.append(kron(outputs[own] - np.delete(outputs, own, axis=0), X[counts & (chunk.y == own)], "csr"))
        return vstack(parts, format="csr")

    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        eta = np.vstack([np.zeros(len(chunk.y)), chunk.matrix.matvec(self.coef(direction))])
        margins = eta[chunk.y, np.arange(len(chunk.y))] - eta
        return extremes(margins[(chunk.y != np.arange(self.n_classes)[:, None]) & (chunk.weights_or_ones() > 0)])

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(class_totals[1:] / class_totals[0])

    def symmetric(self, coef: Floats) -> Floats:
        return np.vstack([np.zeros(coef.shape[1]), coef]) - coef.sum(axis=0) / self.n_classes

    def from_symmetric(self, coef: Floats) -> Floats:
        return coef[1:] - coef[0]

    def ridge_coupling(self, coef: Floats) -> Floats:
        return coef - np.add.reduce(coef) / self.n_classes

    def param_names(self, terms: list[str], classes: Sequence[Any]) -> list[str]:
        return [f"{label}: {term}" for label in classes[1:] for term in terms]

    def probabilities(self, eta: Floats, thresholds: Floats | None) -> Floats:
        """`eta` has a column for each class, or for each after the baseline."""
        by_class = eta.T if eta.shape[1] == self.n_classes else np.vstack([np.zeros(len(eta)), eta.T])
        with np.errstate(all="ignore"):
            return softmax(by_class)[0].T

    def scalar_probabilities(self, thresholds: Floats | None) -> Callable[[Any], Any]:
        return self._scalar_softmax

    def _scalar_softmax(self, eta: list[float]) -> Floats:
        by_class = eta if len(eta) == self.n_classes else [0.0, *eta]
        top = max(by_class)
        odds = [math.exp(x - top) for x in by_class]
        return np.array(odds) / sum(odds)

    def curves(self, eta: Floats, thresholds: Floats | None) -> SoftmaxCurves:
        return SoftmaxCurves(self.probabilities(eta, thresholds).T)

    def outcome_note(self, outcome: str, classes: Sequence[Any]) -> str:
        return f"The baseline class is {outcome} = {classes[0]!r}."

    def event_names(self, outcome: str, classes: Sequence[Any]) -> list[str]:
        return [f"{outcome} = {label}" for label in classes]


@cache
def _pairs(n_classes: int) -> tuple[Ints, ...]:
    return np.triu_indices(n_classes, 1)


class MultinomialLoss(ChunkLoss):
    def __init__(self, family: Multinomial, chunk: Chunk, params: Floats) -> None:
        self.family, self.chunk, self.weights = family, chunk, chunk.weights_or_ones()
        self.loss, gradient, self.probabilities = chunk.matrix.softmax_sweep(family.coef(params), chunk.y, self.weights)
        self.gradient = gradient.ravel()

    @property
    def slopes(self) -> Floats:  # type: ignore[override]
        return (self.probabilities[1:] - (self.chunk.y == np.arange(1, self.family.n_classes)[:, None])) * self.weights

    def hessian(self, rough: bool = False) -> Floats:
        """A sum over pairs of classes, which has no subtraction to lose a rare class's digits."""
        matrix, k, p = self.chunk.matrix, self.family.n_classes, self.probabilities
        a, b = _pairs(k)
        if self._has_equal_rows():
            grams = (p[a, 0] * p[b, 0])[:, None, None] * matrix.gram(self.weights, rough)
        else:
            grams = matrix.pair_grams(p if self.chunk.weights is None else p * np.sqrt(self.weights), rough)
        hessian = np.zeros((k, matrix.n_columns, k, matrix.n_columns))
        blocks = hessian.swapaxes(1, 2)
        blocks[a, b] = blocks[b, a] = -grams
        blocks[range(k), range(k)] = -np.add.reduce(blocks)
        return hessian[1:, :, 1:].reshape(len(self.gradient), -1)

    def own_grams(self) -> Floats:
        if self._has_equal_rows():
            p = self.probabilities[:, 0, None, None]
            return p * (1 - p) * self.chunk.matrix.gram(self.weights, rough=True)
        return super().own_grams()

    def _has_equal_rows(self) -> bool:
        """At the start, every row has the same probabilities, so one Gram matrix serves all the classes."""
        p = self.probabilities
        return p.size > 0 and p[0, 0] == p[0, -1] and not np.ptp(p, axis=1).any()

    def n_uncertified(self, step: Floats) -> int:
        change = np.vstack([np.zeros(len(self.weights)), self.chunk.matrix.matvec(self.family.coef(step))])
        rows = np.flatnonzero((np.ptp(change, axis=0) > 0.5) & (self.weights > 0))
        change, p = change[:, rows], self.probabilities[:, rows]
        strained = (np.abs(change - np.einsum("ki,ki->i", p, change)) > 0.5) & (p > 0)
        strained[self.chunk.y[rows], np.arange(len(rows))] = False
        return int(np.count_nonzero(strained))

    def hessian_times(self, step: Floats) -> Floats:
        return self.chunk.matrix.softmax_times(self.probabilities, self.weights, self.family.coef(step)).ravel()

    def own_curvatures(self) -> Floats:
        return self.weights * self.probabilities * (1 - self.probabilities)

    def firth_gradient(self, covariance: Floats) -> Floats:
        matrix, k, p = self.chunk.matrix, self.family.n_outputs, self.probabilities[1:]
        blocks = covariance.reshape(k, matrix.n_columns, k, matrix.n_columns)
        variances, mixed = np.zeros_like(p), np.zeros_like(p)  # diag(V) and V p, for V the covariance of a row's eta
        for a, b in combinations_with_replacement(range(k), 2):
            form = matrix.quadratic_forms(0.5 * (blocks[a, :, b] + blocks[b, :, a]))
            mixed[a] += form * p[b]
            if a == b:
                variances[a] = form
            else:
                mixed[b] += form * p[a]
        effect = variances - 2 * mixed
        return matrix.rmatvec(0.5 * self.weights * p * (effect - np.einsum("ki,ki->i", p, effect))).ravel()
