"""The average training row, against which a prediction is explained."""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.dataset.dataset import Dataset


class ColumnMeans(NamedTuple):
    values: Floats  # of the columns after any intercept
    weight: float  # of the rows
    n_rows: int = 0  # 0 where a file does not say

    def at(self, places: Ints, n_columns: int) -> "ColumnMeans":
        """Among more columns, of which the new ones have been 0 so far."""
        values = np.zeros(n_columns)
        values[places] = self.values
        return self._replace(values=values)

    def pooled(self, other: "ColumnMeans") -> "ColumnMeans":
        weight = self.weight + other.weight
        values = self.values + other.weight / weight * (other.values - self.values)
        return ColumnMeans(values, weight, self.n_rows + other.n_rows)


def column_means(dataset: Dataset) -> ColumnMeans:
    """Weighted as the rows are. Class weights steer a fit, but do not count as rows."""
    factors = None if dataset.class_factors is None else np.array([factor or 1.0 for factor in dataset.class_factors])

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        weights = chunk.weights if factors is None else chunk.weights_or_ones() / factors[chunk.y.astype(np.intp)]
        return chunk.matrix.column_sums(weights), len(chunk.y) if weights is None else np.add.reduce(weights)

    if dataset.family.is_matched:  # whose chunks hold only the informative strata
        rows, matrix = dataset.require_rows("explain"), dataset.matrix
        assert matrix is not None
        totals, weight = sums(Chunk(matrix, rows.y, rows.sizes()))
    else:
        totals, weight = dataset.source.total(sums)
    return ColumnMeans(totals[int(dataset.intercept) :] / weight, float(weight), dataset.source.n_rows)
