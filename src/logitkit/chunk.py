"""Some rows of a data set: the unit that every sum is taken over."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.matrices import Matrix


class Chunk(NamedTuple):
    matrix: Matrix
    y: Floats | Ints  # the share of events (float64), or class codes from 0
    weights: Floats | None = None  # frequency weights times trials
    offset: Floats | None = None
    strata: Ints | None = None  # sorted codes; rows that share one are never parted

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def with_matrix(self, matrix: Matrix) -> "Chunk":
        return Chunk(matrix, *self[1:])

    def take(self, rows: Ints) -> "Chunk":
        return self._cut(self.matrix.take(rows), rows)

    def part(self, start: int, stop: int) -> "Chunk":
        return self._cut(self.matrix.part(start, stop), slice(start, stop))

    def _cut(self, matrix: Matrix, rows: Ints | slice) -> "Chunk":
        weights, offset, strata = self.weights, self.offset, self.strata
        return Chunk(
            matrix,
            self.y[rows],
            None if weights is None else weights[rows],
            None if offset is None else offset[rows],
            None if strata is None else strata[rows],
        )
