"""The two protocols of a likelihood: the family, and its value on one chunk at one point."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.chunk import Chunk


def extremes(*margins: Floats) -> tuple[float, float]:
    """The least and the greatest of all the arrays' entries. A NaN spoils both."""
    joined = np.concatenate(margins)
    return float(joined.min(initial=np.inf)), float(joined.max(initial=-np.inf))


class ChunkLoss(ABC):
    """The negative log-likelihood of one chunk at one parameter vector."""

    chunk: Chunk
    loss: float
    gradient: Floats

    @abstractmethod
    def hessian(self, rough: bool = False) -> Floats:
        """The Hessian, or a positive semi-definite stand-in where the loss is not convex."""

    @abstractmethod
    def n_uncertified(self, step: Floats) -> int:
        """Count the comparisons whose pull on the gradient `step` would change, to first order, by over a half.

        The gradient is minus a positive combination of `Family.comparisons`. If a Newton step strains none, a
        positive combination of them is zero, and by Stiemke's lemma no direction separates the data.
        """

    def certified_decrement(self) -> float:
        """No step strains any comparison if step' H step is less than this, for H the Hessian of all rows."""
        return 0.0

    def information(self) -> Floats:
        """The matrix whose inverse is the covariance of the estimate."""
        return self.hessian()

    @abstractmethod
    def hessian_times(self, step: Floats) -> Floats:
        """`hessian() @ step`, for about the cost of a pass."""

    @abstractmethod
    def own_curvatures(self) -> Floats:
        """For each row of `Family.symmetric`, the data rows' curvatures in that linear predictor alone."""

    def extras_curvatures(self) -> Floats:
        """The Hessian's diagonal in the family's extras."""
        return np.zeros(0)

    def own_grams(self) -> Floats:
        """A rough Gram matrix for each of `own_curvatures`."""
        return self.chunk.matrix.grams(self.own_curvatures(), rough=True)

    def firth_gradient(self, covariance: Floats) -> Floats:
        """The gradient of half the log-determinant of `information`, given the inverse of that over all chunks."""
        raise NotImplementedError


class Family(ABC):
    """Parameters are one flat vector: a row of coefficients for each output, and then any extras."""

    name: str
    n_classes: int = 2
    n_outputs: int = 1
    n_extras: int = 0
    row_cost: float = 1.0  # the most time that a row's part of the Hessian may take, over a binomial row's
    has_exact_hessian: bool = True
    has_products: bool = False  # whether its Hessian is made only of products X' W X with a diagonal W
    needs_negative_eta: bool = False
    supports_firth: bool = False
    supports_sgd: bool = False

    @abstractmethod
    def at(self, chunk: Chunk, params: Floats) -> ChunkLoss: ...

    @abstractmethod
    def comparisons(self, chunk: Chunk) -> Any:
        """A sparse matrix A such that d separates these rows exactly if A d >= 0 and A d is not all zero."""

    @abstractmethod
    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        """The least and the greatest entry of `comparisons(chunk) @ direction`, without writing those out."""

    @abstractmethod
    def null_intercepts(self, class_totals: Floats) -> Floats:
        """The best intercepts, followed by the extras, for a model with no columns and no offset."""

    def loss_and_gradient(self, chunk: Chunk, params: Floats) -> tuple[float, Floats]:
        local = self.at(chunk, params)
        return local.loss, local.gradient

    def class_totals(self, chunk: Chunk) -> Floats:
        return np.bincount(chunk.y.astype(np.intp, copy=False), chunk.weights, self.n_classes).astype(np.float64)

    def class_shares(self, chunk: Chunk) -> Floats:
        """Each row's weight in each class, with one row per class."""
        return (chunk.y == np.arange(self.n_classes)[:, None]) * chunk.weights_or_ones()

    def separated_by(self, meets: Bools) -> Bools:
        """Which one-signed columns separate the data, given the classes (rows) that each one is non-zero in."""
        return np.ptp(meets.astype(int), axis=0) > 0

    def symmetric(self, coef: Floats) -> Floats:
        """The coefficients that a penalty applies to. With several classes, each has a row and the rows sum to 0."""
        return coef

    def from_symmetric(self, coef: Floats) -> Floats:
        return coef

    def ridge_coupling(self, coef: Floats) -> Floats:
        """The gradient of half the squared norm of `symmetric(coef)`."""
        return coef

    def n_params(self, n_columns: int) -> int:
        return self.n_outputs * n_columns + self.n_extras

    def coef(self, params: Floats) -> Floats:
        """A view of the coefficients, with one row per output."""
        return params[: len(params) - self.n_extras].reshape(self.n_outputs, -1)
