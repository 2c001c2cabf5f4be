"""X' W X where most columns never share a row, as the dummies of one category do.

With Z those columns and R the rest, Z' W Z is a diagonal D. Eliminating it leaves the small Schur complement

    S = R' W R - M' D M,    where M = D^-1 Z' W R holds each level's means of the other columns,

so a solve, the determinant and the rows' variances all cost time in proportion to the levels, not to their cube.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.matrices import Matrix
from logitkit.matrices.narrow import narrowed
from logitkit.solvers.curvature import Cholesky
from logitkit.sources import Source

MIN_SHARE = 2 / 3  # of the columns: with fewer eliminated, one dense factorisation is as quick


class Partition(NamedTuple):
    disjoint: Ints
    rest: Ints


def partition(source: Source) -> Partition | None:
    """The longest run of columns that never share a row, if it is most of them."""

    def gram(chunk: Any) -> tuple[Floats]:  # with random weights, products that are not zero do not add up to it
        return (chunk.matrix.gram(np.random.default_rng(0).uniform(1, 2, len(chunk.y))),)

    overlaps, p = np.tril(source.total(gram)[0] != 0, -1), source.n_columns
    after_last_overlap = np.where(overlaps.any(axis=1), p - overlaps[:, ::-1].argmax(axis=1), 0)
    starts = np.maximum.accumulate(after_last_overlap)  # of the longest run that ends at each column
    end = int((np.arange(p) - starts).argmax())
    disjoint = np.arange(starts[end], end + 1)
    return Partition(disjoint, np.delete(np.arange(p), disjoint)) if MIN_SHARE * p <= len(disjoint) < p else None


class SplitRows:
    """One chunk's matrix, as Z and R."""

    def __init__(self, matrix: Matrix, columns: Partition) -> None:
        self.rest = narrowed(matrix, columns.rest)
        self.Z, self.R = matrix.select(columns.disjoint).to_sparse(), self.rest.to_sparse()

    def blocks(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """D, Z' W R and R' W R."""
        weighted = self.Z.multiply(weights[:, None]).T.tocsr()
        return weights @ self.Z.power(2), (weighted @ self.R).toarray(), self.rest.gram(weights)

    def variances(self, inverse: "Inverse") -> Floats:
        """x' (X' W X)^-1 x for each row x."""
        Z, R, n = self.Z, self.R, self.R.shape[0]
        levels, values = (Z != 0) @ np.arange(Z.shape[1]), Z.sum(axis=1)
        rows = np.repeat(np.arange(n), np.diff(R.indptr))
        cross = np.bincount(rows, R.data * inverse.cross[levels[rows], R.indices], n)
        return self.rest.quadratic_forms(inverse.rest) + values * (2 * cross + values * inverse.diagonal[levels])


class Inverse(NamedTuple):
    """The parts of the inverse that some row meets."""

    diagonal: Floats
    cross: Floats
    rest: Floats


class Eliminated:
    """A `Curvature`, from the summed `SplitRows.blocks`."""

    def __init__(self, columns: Partition, diagonal: Floats, cross: Floats, rest: Floats) -> None:
        self.columns, self.diagonal, self.means = columns, diagonal, cross / diagonal[:, None]
        self.schur = Cholesky(rest - cross.T @ self.means)
        kept = np.min(np.square(self.schur.scale) / rest.diagonal())  # the share of digits that the subtraction left
        self.conditioning = float(self.schur.conditioning * kept) if diagonal.all() and kept > 1e-15 else 0.0

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        (disjoint, rest), step = self.columns, np.empty_like(gradient)
        step[rest] = self.schur.solve(gradient[rest] - gradient[disjoint] @ self.means)
        step[disjoint] = gradient[disjoint] / self.diagonal - self.means @ step[rest]
        return step

    def inverse(self) -> Inverse:
        rest = self.schur.inverse()
        cross = -self.means @ rest
        return Inverse(1 / self.diagonal - np.vecdot(cross, self.means), cross, rest)

    def log_determinant(self) -> float:
        return float(np.log(self.diagonal).sum()) + self.schur.log_determinant()
