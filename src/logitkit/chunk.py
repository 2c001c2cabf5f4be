"""Some rows of a data set: the unit that every sum is taken over."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.arrays import Floats, Ints
from logitkit.matrices import Matrix


class Chunk(NamedTuple):
    matrix: Matrix
    y: NDArray[Any]  # the share of events (float64), or class codes from 0
    weights: Floats | None = None  # frequencies, sampling weights and trials, multiplied
    offset: Floats | None = None
    strata: Ints | None = None  # sorted codes; rows that share one are never parted
    # These two are for robust covariances alone.
    copies: Floats | None = None  # the frequencies: how many independent rows each stands for
    cluster: Ints | None = None  # each row's group, with a column for each grouping

    def copies_or_ones(self) -> Floats:
        return np.ones(len(self.y)) if self.copies is None else self.copies

    def weights_or_ones(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def with_matrix(self, matrix: Matrix) -> "Chunk":
        return Chunk(matrix, *self[1:])

    def take(self, rows: Ints, n_jobs: int | None = 1) -> "Chunk":
        return self._cut(self.matrix.take(rows, n_jobs), rows)

    def part(self, start: int, stop: int) -> "Chunk":
        return self._cut(self.matrix.part(start, stop), slice(start, stop))

    def _cut(self, matrix: Matrix, rows: Ints | slice) -> "Chunk":
        return Chunk._make([matrix, *(None if values is None else values[rows] for values in self[1:])])
