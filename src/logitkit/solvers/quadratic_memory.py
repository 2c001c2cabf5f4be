"""The loss of rows that are gone, as a quadratic about the present coefficients.

    loss(params + step) ~ value + gradient' step + step' H step / 2

It is in a family's parameters, for columns less a centre. H is whole where it is small. Otherwise it is the diagonal
that it has once each column is centred at its mean, so that no column is confused with the intercept.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.families import Family
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective, Point, own_moments
from logitkit.solvers.symmetric import SymmetricLoss, symmetrizer

MAX_WHOLE_PARAMS = 1_100  # enough for embeddings, whose correlated columns lose 5% of held-out log-loss to a diagonal


def picked(values: Floats, places: Ints, axis: int = -1) -> Floats:
    """`values.take(places)`, with zeros where a place is -1."""
    zeros = np.zeros_like(values, shape=(*values.shape[:axis], 1, *values.shape[axis:][1:]))
    return np.concatenate([values, zeros], axis).take(places, axis)


def ridge_hessian(family: Family, ridge: Floats) -> Floats:
    if family.n_outputs == 1:  # `kron` would be a tenth of a small fit
        return np.diag(ridge)
    return np.kron(family.ridge_coupling(np.eye(family.n_outputs)), np.diag(ridge))


@dataclass(frozen=True)
class WholeHessian:
    family: Family
    intercept: bool
    matrix: Floats

    def __eq__(self, other: object) -> bool:
        """The matrix is symmetric only to rounding, and a model file keeps its lower half."""
        return isinstance(other, WholeHessian) and np.array_equal(np.tril(self.matrix), np.tril(other.matrix))

    @property
    def _blocks(self) -> Floats:
        """Indexed by output, column, output and column."""
        outputs = self.family.n_outputs
        return self.matrix.reshape(outputs, len(self.matrix) // outputs, outputs, len(self.matrix) // outputs)

    def _with_blocks(self, blocks: Floats) -> Self:
        return replace(self, matrix=blocks.reshape(blocks.shape[0] * blocks.shape[1], -1))

    def times(self, step: Floats) -> Floats:
        return self.matrix @ step

    def whole(self) -> Self:
        return self

    def diagonal(self) -> "DiagonalHessian":
        differences = self.family.from_symmetric(np.eye(len(symmetrizer(self.family))))
        squares = np.einsum("ak,bk,ajbj->kj", differences, differences, self._blocks)
        sums = np.einsum("ak,bk,ajb->kj", differences, differences, self._blocks[..., 0])
        return DiagonalHessian(self.family, self.intercept, squares, sums)

    def scaled(self, factor: float) -> Self:
        return replace(self, matrix=factor * self.matrix)

    def plus(self, other: Self) -> Self:
        return replace(self, matrix=self.matrix + other.matrix)

    def with_ridge(self, ridge: Floats) -> Self:
        return replace(self, matrix=self.matrix + ridge_hessian(self.family, ridge))

    def picked(self, places: Ints) -> Self:
        return self._with_blocks(picked(picked(self._blocks, places, 1), places, 3))

    def shifted(self, shift: Floats) -> Self:
        """For columns that are less by `shift`."""
        blocks = self._blocks - self._blocks[..., :1] * shift
        return self._with_blocks(blocks - blocks[:, :1] * shift[:, None, None])

    def variances(self, ridge: Floats) -> Floats:
        """Of each column's coefficients under a ridge, summed over the rows of `family.symmetric`."""
        inverse = Cholesky(self.with_ridge(ridge).matrix).inverse().reshape(self._blocks.shape)
        rows = symmetrizer(self.family)
        return np.einsum("ab,ajbj->j", rows.T @ rows, inverse)


@dataclass(frozen=True)
class DiagonalHessian:
    """Its methods are those of `WholeHessian`."""

    family: Family
    intercept: bool
    squares: Floats  # these two are what `own_moments` gives
    sums: Floats

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DiagonalHessian) and np.array_equal(
            [self.squares, self.sums], [other.squares, other.sums]
        )

    @cached_property
    def means(self) -> Floats:
        """Of the columns, weighted by curvature. They are 0 for the intercept, or without one."""
        means = np.zeros_like(self.sums)
        if self.intercept:
            np.divide(self.sums[:, 1:], self.squares[:, :1], out=means[:, 1:], where=self.squares[:, :1] > 0)
        return means

    @cached_property
    def centred(self) -> Floats:
        return np.maximum(self.squares - self.means * self.sums, 0.0)

    def times(self, step: Floats) -> Floats:
        """`step` may hold several steps, as its rows."""
        rows, weights = symmetrizer(self.family), self.centred
        moves = rows @ step.reshape(*step.shape[:-1], self.family.n_outputs, -1)
        moves[..., 0] += (moves * self.means).sum(axis=-1)
        if len(weights) > 1:  # a move of all classes together is none; the factor restores the diagonal
            moves -= (weights * moves).sum(axis=-2, keepdims=True) / np.maximum(weights.sum(axis=0), 1e-300)
            moves *= len(weights) / (len(weights) - 1)
        pulls = weights * moves
        return (rows.T @ (pulls + pulls[..., :1] * self.means)).reshape(step.shape)

    def whole(self) -> WholeHessian:
        identity = np.eye(self.family.n_params(self.squares.shape[1]))
        return WholeHessian(self.family, self.intercept, self.times(identity))

    def diagonal(self) -> Self:
        return self

    def scaled(self, factor: float) -> Self:
        return replace(self, squares=factor * self.squares, sums=factor * self.sums)

    def plus(self, other: Self) -> Self:
        return replace(self, squares=self.squares + other.squares, sums=self.sums + other.sums)

    def with_ridge(self, ridge: Floats) -> Self:
        return replace(self, squares=self.squares + ridge)

    def picked(self, places: Ints) -> Self:
        return replace(self, squares=picked(self.squares, places), sums=picked(self.sums, places))

    def shifted(self, shift: Floats) -> Self:
        sums = self.sums - shift * self.squares[:, :1]
        return replace(self, squares=self.squares - shift * (self.sums + sums), sums=sums)

    def variances(self, ridge: Floats) -> Floats:
        return self.family.n_outputs * (1 / np.maximum(self.centred + ridge, 1e-300)).mean(axis=0)


class Quadratic(NamedTuple):
    value: float
    gradient: Floats  # a row for each output
    hessian: WholeHessian | DiagonalHessian

    @classmethod
    def of(cls, objective: Objective, params: Floats, whole: bool) -> "Quadratic":
        """The expansion of an objective that has no ridge."""
        family, intercept = objective.family, objective.intercept
        value, gradient, *curvature = objective.total(
            params, lambda at: (at.loss, at.gradient, *((at.hessian(),) if whole else own_moments(at)))
        )
        hessian = (WholeHessian if whole else DiagonalHessian)(family, intercept, *curvature)
        return cls(value, family.coef(gradient), hessian)

    @classmethod
    def zero(cls, family: Family, intercept: bool, n_columns: int) -> "Quadratic":
        zeros = np.zeros((len(symmetrizer(family)), n_columns))
        return cls(0.0, np.zeros((family.n_outputs, n_columns)), DiagonalHessian(family, intercept, zeros, zeros))

    @property
    def is_whole(self) -> bool:
        return isinstance(self.hessian, WholeHessian)

    @property
    def is_flat(self) -> Bools:
        """Which columns have no curvature."""
        return np.asarray(~self.hessian.diagonal().squares.any(axis=0))

    def after(self, step: Floats) -> "Quadratic":
        """The same function, about the point that `step` leads to."""
        change = self.hessian.times(step)
        value = self.value + float(step.dot(self.gradient.ravel() + change / 2))
        return Quadratic(value, self.gradient + change.reshape(self.gradient.shape), self.hessian)

    def scaled(self, factor: float) -> "Quadratic":
        return Quadratic(factor * self.value, factor * self.gradient, self.hessian.scaled(factor))

    def plus(self, other: "Quadratic") -> "Quadratic":
        hessian = self.hessian.plus(other.hessian)  # type: ignore[arg-type]
        return Quadratic(self.value + other.value, self.gradient + other.gradient, hessian)

    def rearranged(self, places: Ints, shift: Floats, whole: bool) -> "Quadratic":
        """For the columns at `places`, less `shift`. A place of -1 is a column that was 0 in all these rows."""
        hessian = (self.hessian if whole else self.hessian.diagonal()).picked(places).shifted(shift)
        gradient = picked(self.gradient, places)
        return Quadratic(self.value, gradient - gradient[:, :1] * shift, hessian.whole() if whole else hessian)


class LossWithMemory(SymmetricLoss):
    """The loss of some rows, plus a quadratic about `anchor` that stands for earlier ones."""

    def __init__(self, objective: Objective, memory: Quadratic, anchor: Floats) -> None:
        super().__init__(objective)
        self.memory, self.anchor = memory, anchor
        self.sample, self.has_columns = None, False  # neither would know of the memory

    def at(self, x: Floats, keep_rows: bool = False) -> Point:
        point, earlier = super().at(x, keep_rows), self.memory.after(self.params(x) - self.anchor)
        gradient = point.gradient + self._pull_back(earlier.gradient.ravel())
        return point._replace(value=point.value + earlier.value, gradient=gradient)

    def gram(self, point: Point, rough: bool = False) -> Floats:
        return super().gram(point) + self._earlier_gram

    def hessian_times(self, point: Point, step: Floats) -> Floats:
        return super().hessian_times(point, step) + self._pull_back(self.memory.hessian.times(self.params(step)))

    def hessian_diagonal(self, point: Point) -> tuple[Floats, Floats]:
        (squares, sums), earlier = super().hessian_diagonal(point), self.memory.hessian.diagonal()
        return squares + earlier.squares, sums + earlier.sums

    @cached_property
    def _earlier_gram(self) -> Floats:
        matrix = self.memory.hessian.whole().matrix
        if self.n_coef_rows == 1:
            return matrix
        differences = np.kron(self.differences, np.eye(self.source.n_columns))
        return differences.T @ matrix @ differences
