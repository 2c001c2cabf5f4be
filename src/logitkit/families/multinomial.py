"""One of several unordered classes. The first is the reference, and has no coefficients."""

from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families.base import Family, Local
from logitkit.links import softmax


@dataclass(frozen=True)
class Multinomial(Family):
    n_classes: int
    name = "multinomial"
    supports_firth = supports_sgd = True

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return self.n_classes - 1

    def at(self, chunk: Chunk, params: Floats) -> "MultinomialLocal":
        return MultinomialLocal(self, chunk, params)

    def comparisons(self, chunk: Chunk) -> Any:
        """Each row's own class against each other class."""
        from scipy.sparse import kron, vstack

        X, counts = chunk.matrix.to_sparse(), chunk.weights_or_ones() > 0
        outputs, parts = np.eye(self.n_classes)[:, 1:], []
        for own in range(self.n_classes):
            parts.append(kron(outputs[own] - np.delete(outputs, own, axis=0), X[counts & (chunk.y == own)], "csr"))
        return vstack(parts, format="csr")

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.log(class_totals[1:] / class_totals[0])

    def symmetric(self, coef: Floats) -> Floats:
        return np.vstack([np.zeros(coef.shape[1]), coef]) - coef.sum(axis=0) / self.n_classes

    def from_symmetric(self, coef: Floats) -> Floats:
        return coef[1:] - coef[0]


class MultinomialLocal(Local):
    def __init__(self, family: Multinomial, chunk: Chunk, params: Floats) -> None:
        self.family, self.chunk, self.weights = family, chunk, chunk.weights_or_ones()
        self.own = (chunk.y, np.arange(len(chunk.y)))
        self.probabilities, log_probabilities = softmax(self._eta(params))
        log_own = log_probabilities[self.own]
        slopes = self.probabilities.copy()
        slopes[self.own] = np.expm1(log_own)
        self.slopes = slopes[1:] * self.weights
        self.loss = -float(self.weights @ log_own)
        self.gradient = chunk.matrix.rmatvec(self.slopes).ravel()

    def _eta(self, params: Floats) -> Floats:
        return np.vstack([np.zeros(len(self.weights)), self.chunk.matrix.matvec(self.family.coef(params))])

    def _relative_change(self, step: Floats) -> Floats:
        change = self._eta(step)
        return change - np.einsum("ki,ki->i", self.probabilities, change)

    def hessian(self, rough: bool = False) -> Floats:
        """A sum over pairs of classes, which has no subtraction to lose a rare class's digits."""
        matrix, k, p = self.chunk.matrix, self.family.n_classes, self.probabilities
        blocks = np.zeros((k, matrix.n_columns, k, matrix.n_columns))
        for a, b in combinations(range(k), 2):
            gram = matrix.gram(self.weights * p[a] * p[b], rough)
            blocks[a, :, a] += gram
            blocks[b, :, b] += gram
            blocks[a, :, b] = blocks[b, :, a] = -gram
        return blocks[1:, :, 1:].reshape(len(self.gradient), -1)

    def n_strained(self, step: Floats) -> int:
        strained = (np.abs(self._relative_change(step)) > 0.5) & (self.probabilities * self.weights > 0)
        strained[self.own] = False
        return int(np.count_nonzero(strained))

    def hessian_times(self, step: Floats) -> Floats:
        change = self._relative_change(step) * self.probabilities * self.weights
        return self.chunk.matrix.rmatvec(change[1:]).ravel()

    def hessian_diagonal(self) -> tuple[Floats, Floats]:
        matrix, p = self.chunk.matrix, self.probabilities[1:]
        curvatures = self.weights * p * (1 - p)
        return np.stack([matrix.gram_diagonal(row) for row in curvatures]), matrix.rmatvec(curvatures)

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
