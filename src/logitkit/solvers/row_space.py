"""Fit a ridge on wide data in as many columns as there are rows.

At the optimum, alpha w = -X' slopes, so w lies in the span of the rows. With X = U D V', the same fit therefore comes
from the columns U D, and w = V times its coefficients. See Hastie, Tibshirani and Friedman, The Elements of Statistical
Learning, second edition, section 18.3.5.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.matrices.plain import PlainMatrix
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.symmetric import SymmetricLoss
from logitkit.sources import MemorySource

# An axis that is lost to rounding widens the relative gap by up to its variance over alpha.
ROUNDING, NEGLIGIBLE = 1e-15, 1e-7


class RowSpace(NamedTuple):
    whole: SymmetricLoss
    loss: SymmetricLoss  # on the free columns, and then the axes
    terms: PenaltyTerms
    free: Ints  # the columns whose penalty does not follow alpha
    duals: Floats  # each axis as a combination of the scaled rows
    scaled: Floats  # the rows, in columns whose ridge is 1
    scales: Floats

    def narrowed(self, x: Floats) -> Floats:
        """The point with the same free coefficients, and no others."""
        return np.pad(self.whole.rows(x)[:, self.free], ((0, 0), (0, len(self.duals)))).ravel()

    def widened(self, x: Floats) -> Floats:
        free, along = np.hsplit(self.loss.rows(x), [len(self.free)])
        rows = along @ self.duals @ self.scaled * self.scales
        rows[:, self.free] = free
        return rows.ravel()


def row_space(loss: SymmetricLoss, terms: PenaltyTerms, least_alpha: float) -> RowSpace | None:
    """None unless the penalty is a ridge, the data are wide and dense, and their units leave enough digits."""
    source, p, tuning = loss.source, loss.source.n_columns, loss.objective.tuning
    if not (terms.is_smooth and loss.has_products and isinstance(source, MemorySource)) or loss.is_sparse:
        return None
    rows, ridge = np.flatnonzero(source.whole.weights_or_ones()), (terms.ridge - terms.remedy)[:p]
    is_wide = np.count_nonzero(ridge) >= tuning.columns_per_row_to_rotate * len(rows)
    if not is_wide or len(rows) > min(tuning.max_rows_to_rotate, tuning.max_entries_to_rotate / p):
        return None
    chunk = source.whole if len(rows) == source.n_rows else source.whole.take(rows)
    X, roots, free = chunk.matrix.to_dense(), np.sqrt(chunk.weights_or_ones()), np.flatnonzero(ridge == 0)
    scales = np.where(ridge > 0, ridge, np.inf) ** -0.5
    scaled = X * scales
    variances, axes = np.linalg.eigh(np.nan_to_num(scaled @ scaled.T * roots * roots[:, None]).clip(-1e200, 1e200))
    if not 0 < ROUNDING * variances[-1] <= NEGLIGIBLE * min(least_alpha, 1e100):
        return None
    is_real = variances > ROUNDING * variances[-1]
    duals = axes.T[is_real] / np.sqrt(variances[is_real, None])
    matrix = PlainMatrix(np.vstack([X.T[free], duals * variances[is_real, None] / roots]))
    narrow = SymmetricLoss(replace(loss.objective, source=source.map(lambda _: chunk.with_matrix(matrix))))
    own = terms.take(np.append(free, np.full(len(duals), ridge.argmax())))
    own.ridge[len(free) :] = 1.0
    return RowSpace(loss, narrow, narrow.spread(own), free, duals * roots, scaled, scales)
