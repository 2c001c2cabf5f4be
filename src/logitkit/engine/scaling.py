"""The size of each column, so that one penalty can suit them all whatever their units.

A standard deviation suits a measurement. For a rare level or word it is tiny, and dividing by it would take away the
shrinkage from the very coefficients that need it most. Those columns are measured by their non-zeros instead.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.matrices import Matrix
from logitkit.matrices.narrow import narrowed, nonzero_weights
from logitkit.sources import Source

MOSTLY_ZERO = 0.5  # the most that such a column's non-zeros may have of the total weight
FIRST_ROWS = 32  # enough to show that most columns have a third value
ROUNDING = 1e-9  # relative; so that the order of a sum cannot move a column from one kind to the other


def entries(matrix: Matrix) -> Any:
    """An array, or a SciPy sparse one where that is smaller."""
    return matrix.to_sparse() if matrix.entries_per_row < matrix.n_columns else matrix.to_dense()


def nonzero_shares(source: Source) -> Floats:
    """The share of the weight that is on each column's non-zeros."""

    def sums(chunk: Chunk) -> tuple[Floats, float]:
        weights = chunk.weights_or_ones()
        return nonzero_weights(chunk.matrix, weights), weights.sum()

    nonzero, total = source.total(sums)
    return nonzero / total


def is_mostly_zero(shares: Floats) -> Any:
    return shares <= MOSTLY_ZERO + ROUNDING


def typical_sizes(source: Source, shares: Floats, means: Floats, deviations: Floats) -> Floats:
    """The root mean square of a mostly-zero column's non-zeros, the gap between a two-valued column's values, and any
    other column's standard deviation. A constant column has 0.
    """
    sizes = deviations.copy()
    rare = np.flatnonzero(is_mostly_zero(shares) & (shares > 0))
    sizes[rare] = np.hypot(means[rare], deviations[rare]) / np.sqrt(shares[rare])
    full = np.flatnonzero(~is_mostly_zero(shares) & (deviations > 0))
    if len(full):
        sizes[full] = np.where((gaps := _gaps_if_two_valued(source, full)) > 0, gaps, deviations[full])
    return sizes


def _gaps_if_two_valued(source: Source, columns: Ints) -> Floats:
    """0 for a column with more values."""

    def extremes(chunk: Chunk) -> Floats:
        """Three of each column's values, which all differ if it has that many."""
        rows = np.flatnonzero(chunk.weights_or_ones())
        if not len(rows):
            return np.empty((0, len(columns)))
        found = _three_values(narrowed(chunk.matrix.take(rows[:FIRST_ROWS]), columns).to_dense())
        if (is_open := found[1] == found[2]).any():
            found[:, is_open] = _three_values(narrowed(chunk.matrix, columns[is_open]).to_dense()[rows])
        return found

    least, middle, greatest = _three_values(np.vstack(source.gather(extremes)))
    return np.where(middle == greatest, greatest - least, 0.0)


def _three_values(values: Floats) -> Floats:
    """Each column's least value, its second least, and its greatest. A constant column's are all the same."""
    least, greatest = values.min(axis=0), values.max(axis=0)
    return np.array([least, np.where(values > least, values, greatest).min(axis=0), greatest])
