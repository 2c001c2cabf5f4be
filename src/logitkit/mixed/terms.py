"""Random terms, and the parameters of their covariance.

A group's effects are b = T Lambda u, where u is standard normal. T makes the term's columns orthonormal (or, if the
effects are uncorrelated, scales them), so that units change nothing. Lambda is the lower-triangular covariance factor,
and its entries `theta` are unconstrained. The likelihood is even in each column of Lambda, so a variance of zero or a
correlation of one is an ordinary, smooth minimum at which a column is zero.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError

MIN_RESIDUAL_SHARE = 1e-11  # of a column's norm; less is the rounding error of a combination of earlier columns


class RandomTerm(NamedTuple):
    """`(columns | groups)`, or `(columns || groups)` if the effects are not correlated."""

    name: str  # for messages
    codes: Ints  # each row's group, from 0
    n_groups: int
    columns: Floats  # one row for each effect; an intercept is a row of ones
    correlated: bool = True

    def take(self, rows: Ints) -> "RandomTerm":
        return self._replace(codes=self.codes[rows], columns=self.columns.take(rows, axis=1))


def standardized(term: RandomTerm, weights: Floats) -> tuple[RandomTerm, Floats]:
    """The term with columns T' columns, and the upper-triangular T, by Gram-Schmidt."""
    columns, transform = np.array(term.columns, np.float64, order="C"), np.eye(len(term.columns))
    shares = weights / weights.sum()
    for k, column in enumerate(columns):
        norm = size = np.sqrt(np.square(column) @ shares)
        if term.correlated and k:
            for _ in range(2):  # the second round removes the first one's rounding error
                overlaps = columns[:k] @ (column * shares)
                column -= overlaps @ columns[:k]
                transform[:, k] -= transform[:, :k] @ overlaps
            norm = np.sqrt(np.square(column) @ shares)
        if not norm > MIN_RESIDUAL_SHARE * size:
            raise InputError(
                f"Column {k + 1} of the random term {term.name} is zero, not finite, or a combination of the columns "
                "before it, so its variance cannot be estimated. Remove it from the term."
            )
        column /= norm
        transform[:, k] /= norm
    return term._replace(columns=columns), transform


class CovarianceFactor:
    """Where `theta` goes in Lambda, which has a diagonal block for each term."""

    def __init__(self, terms: Sequence[RandomTerm]) -> None:
        ends = np.cumsum([len(term.columns) for term in terms]).tolist()
        self.size = ends[-1]
        self.spans = [slice(end - len(term.columns), end) for term, end in zip(terms, ends, strict=True)]
        entries = [
            (row, column)
            for term, span in zip(terms, self.spans, strict=True)
            for row in range(span.start, span.stop)
            for column in range(span.start if term.correlated else row, row + 1)
        ]
        self.rows, self.columns = np.array(entries).T
        self.diagonal = np.flatnonzero(self.rows == self.columns)  # as places in theta

    def matrix(self, theta: Floats) -> Floats:
        factor = np.zeros((self.size, self.size))
        factor[self.rows, self.columns] = theta
        return factor

    def entries(self, matrix: Floats) -> Floats:
        return matrix[self.rows, self.columns]

    def without_pivot(self, theta: Floats, k: int) -> Floats:
        """The nearest `theta` whose column k is zero. Rotations pass what was under the pivot to later columns."""
        factor = self.matrix(theta)
        factor[k, k] = 0.0
        for j in range(k + 1, self.size):
            if factor[j, k]:
                cosine, sine = factor[j, [j, k]] / np.hypot(factor[j, j], factor[j, k])
                factor[:, [j, k]] = factor[:, [j, k]] @ [[cosine, -sine], [sine, cosine]]
                factor[j, k] = 0.0
        return self.entries(factor)
