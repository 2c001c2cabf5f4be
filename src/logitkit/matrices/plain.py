"""A small matrix, held whole and handled by NumPy alone."""

from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.matrices.base import Matrix, median_row


class PlainMatrix(Matrix):
    def __init__(self, columns: Floats) -> None:
        """`columns` is the transpose, so that NumPy's inner loops run along the long side."""
        self.columns = columns
        self.n_columns, self.n_rows = columns.shape
        self.entries_per_row = k = self.n_columns
        self.gram_cost = self.n_rows * k * (1 + k / 15) / (50_000 + self.n_rows * (15 + k / 2))  # each in nanoseconds

    def matvec(self, coef: Floats) -> Floats:
        return coef.dot(self.columns)

    def rmatvec(self, values: Floats) -> Floats:
        return values.dot(self.columns.T)

    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        scaled = self.columns * np.sqrt(weights)
        return scaled.dot(scaled.T)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        return weights.dot(np.square(self.columns).T), self.rmatvec(weights)

    def column_sums(self, weights: Floats | None) -> Floats:
        return np.add.reduce(self.columns, axis=1) if weights is None else self.rmatvec(weights)

    def quadratic_forms(self, symmetric: Floats) -> Floats:
        return np.einsum("ji,ji->i", symmetric @ self.columns, self.columns)

    def column(self, index: int) -> Floats:
        return self.columns[index]

    def take(self, rows: Ints, n_jobs: int | None = 1) -> Self:
        return type(self)(self.columns.take(rows, axis=1))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self.columns[:, start:stop])

    def select(self, columns: Ints) -> Self:
        return type(self)(self.columns[columns])

    def with_columns(self, columns: Ints, values: Floats) -> Self:
        replaced = self.columns.copy()
        replaced[columns] = values
        return type(self)(replaced)

    def typical_row(self, rows: Ints) -> Floats:
        return median_row(self.columns.take(rows, axis=1).T)

    def centred(self, centre: Floats) -> Self:
        return type(self)(self.columns - centre[:, None])

    def compiled(self) -> Matrix:
        from logitkit.matrices.compiled import CompiledMatrix

        return CompiledMatrix.of(self.columns.T, None, 1 + np.arange(self.n_columns))

    def row_storage(self) -> tuple[Floats, Any, Ints, int]:
        return self.compiled().row_storage()

    def to_dense(self) -> Floats:
        return self.columns.T

    def to_sparse(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array(self.columns.T)
