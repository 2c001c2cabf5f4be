"""Matrices for scoring, in which identical rows get identical scores.

BLAS rounds a row differently according to its place among the others. That is harmless in a fit, but in scores it
breaks ties, and so changes ranks and the AUC.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.matrices.base import Matrix
from logitkit.matrices.plain import PlainMatrix


class _RowByRow(PlainMatrix):
    def matvec(self, coef: Floats) -> Floats:
        return np.einsum("...j,ji->...i", coef, self.columns)


def for_scoring(matrix: Matrix, n_outputs: int) -> Matrix:
    if isinstance(matrix, PlainMatrix):
        return _RowByRow(matrix.columns)
    if n_outputs == 1:  # the compiled product of one vector uses no BLAS
        return matrix
    from logitkit.matrices.scoring_tiles import TiledScores

    return TiledScores.like(matrix)
