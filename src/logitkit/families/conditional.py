"""Exact conditional logistic regression: given a stratum's number of cases, which of its rows are they?"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families.base import ChunkLoss, Family, extremes
from logitkit.families.draws import OneCase, SeveralCases, strata_of_like_size
from logitkit.links import Link
from logitkit.matrices import Matrix, from_array
from logitkit.matrices.base import median_row
from logitkit.matrices.plain import PlainMatrix
from logitkit.tuning import MAX_DENSE_MATCHED_ENTRIES

MAX_STRATUM_STATES = 10_000_000  # rows times cases (or controls, if fewer): the size of one stratum's recursion
CASE_PREFERENCE = 1e3  # a case is its stratum's origin unless it is this many times more extreme than a control
NEGLIGIBLE = 1e-100  # a chance: the smallest that `SeveralCases` reports is about 1e-130


@dataclass(frozen=True)
class Conditional(Family):
    """Takes a chunk made by `matched`, which has no intercept and no weights."""

    name = "conditional"
    title = "Conditional logistic regression"
    refused_options = ("link", "trials", "order", "firth", "fpc")
    is_matched = absorbs_intercept = True
    row_cost = 50.0  # a stratum's recursion visits each row once for each case

    @classmethod
    def of(cls, n_classes: int, link: Link) -> Self:
        return cls()

    def prepared(self, chunk: Chunk) -> tuple[Chunk, Ints]:
        return matched(chunk)

    def at(self, chunk: Chunk, params: Floats) -> "ConditionalLoss":
        return ConditionalLoss(chunk, params)

    def comparisons(self, chunk: Chunk) -> Any:
        """Each case against each control of its stratum."""
        from scipy.sparse import csr_array

        members: Any = csr_array((np.ones(len(chunk.y)), (np.arange(len(chunk.y)), chunk.strata)))
        cases, controls = (members.multiply(chunk.y[:, None]) @ members.multiply(1 - chunk.y[:, None]).T).nonzero()
        X = chunk.matrix.to_sparse()
        return X[cases] - X[controls]

    def margin_range(self, chunk: Chunk, direction: Floats) -> tuple[float, float]:
        eta = chunk.matrix.matvec(direction)
        runs = np.flatnonzero(np.diff(chunk.y, prepend=0.0))  # each stratum's cases, and then its controls
        least, most = np.minimum.reduceat(eta, runs), np.maximum.reduceat(eta, runs)
        return extremes(least[::2] - most[1::2], most[::2] - least[1::2])

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.zeros(1)


def matched(chunk: Chunk) -> tuple[Chunk, Ints]:
    """Keep the strata that have both outcomes, each taken relative to one of its rows.

    That leaves the likelihood as it was, and turns any combination of columns that is constant within strata into
    zeros. A weight repeats its row. The strata with one case come first, and in each stratum the cases do. Also returns
    which of the given rows each new row is.
    """
    assert chunk.strata is not None
    weights, strata = chunk.weights_or_ones(), chunk.strata
    if chunk.weights is not None and (weights % 1).any():
        raise InputError("A conditional model counts rows, so its weights must be whole numbers. Round or drop them.")
    cases, controls = np.bincount(strata, weights * chunk.y), np.bincount(strata, weights * (1 - chunk.y))
    fewer = np.minimum(cases, controls)
    if not fewer.any():
        raise InputError("No stratum has both a case and a control, so there is nothing to compare. Check the strata.")
    largest = np.argmax(fewer * (cases + controls))
    if fewer[largest] * (cases + controls)[largest] > MAX_STRATUM_STATES:
        raise InputError(
            f"A stratum has {cases[largest]:,.0f} cases and {controls[largest]:,.0f} controls, too many for the exact "
            f"likelihood (rows times the smaller count may be {MAX_STRATUM_STATES:,}). With strata this large, "
            "an ordinary logistic model with the stratum as a category gives the same answer."
        )
    places = np.arange(len(cases)) + len(cases) * (cases > 1)
    order = np.argsort(2 * places[strata] + (chunk.y == 0), kind="stable")
    rows = np.repeat(order, (weights * (fewer[strata] > 0))[order].astype(np.intp))
    codes, y = np.cumsum(np.diff(strata[rows], prepend=-1) != 0) - 1, chunk.y[rows]
    offset = None if chunk.offset is None else chunk.offset[rows]
    return Chunk(_relative_rows(chunk.matrix, rows, codes, y), y, None, offset, codes), rows


def _stays_sparse(matrix: Matrix) -> bool:
    return (
        matrix.n_rows * matrix.n_columns > MAX_DENSE_MATCHED_ENTRIES and 8 * matrix.entries_per_row < matrix.n_columns
    )


def _relative_rows(matrix: Matrix, rows: Ints, codes: Ints, y: Floats) -> Matrix:
    """Each of `rows` less its stratum's origin."""
    if _stays_sparse(matrix):
        X = matrix.to_sparse()[rows]
        return from_array(X - X[_origins(abs(X), codes, y)], intercept=False, compiled=True)
    columns = matrix.to_dense().T.take(rows, axis=1)
    columns -= columns.take(_origins(np.abs(columns).T, codes, y), axis=1)
    return PlainMatrix(columns)


def _origins(sizes: Any, codes: Ints, y: Floats) -> Ints:
    """For each row, the least extreme of its stratum: subtracting an outlier would wipe out the other rows' digits.

    Cases are preferred, so that a level with no cases stays a column that is zero in all of them.
    """
    some, firsts = sizes[:: len(codes) // 100 + 1], np.flatnonzero(np.diff(codes, prepend=-1))
    usual = median_row(some if isinstance(some, np.ndarray) else some.toarray())
    distances = (1 + sizes @ np.reciprocal(np.where(usual > 0, usual, 1.0))) * np.where(y > 0, 1.0, CASE_PREFERENCE)
    is_worse = distances > np.minimum.reduceat(distances, firsts)[codes]
    return np.maximum.reduceat(np.where(is_worse, -1, np.arange(len(codes))), firsts)[codes]


class ConditionalLoss(ChunkLoss):
    def __init__(self, chunk: Chunk, params: Floats) -> None:
        assert chunk.strata is not None
        self.chunk, self.slopes = chunk, np.empty(len(chunk.y))
        eta = chunk.matrix.matvec(params) + (0.0 if chunk.offset is None else chunk.offset)
        sizes, cases = np.bincount(chunk.strata), np.bincount(chunk.strata, chunk.y).astype(np.intp)
        n_single = np.count_nonzero(cases == 1)
        self.batches: list[OneCase | SeveralCases] = [OneCase(sizes[:n_single], eta)] if n_single else []
        if n_single < len(sizes):
            self.batches += [SeveralCases(rows, eta, chunk.y) for rows in strata_of_like_size(sizes, cases)]
        for batch in self.batches:
            batch.write_slopes(self.slopes)
        self.loss = sum(batch.loss for batch in self.batches)
        self.gradient = chunk.matrix.rmatvec(self.slopes)

    def hessian(self, rough: bool = False) -> Floats:
        matrix = self.chunk.matrix
        X = matrix.to_sparse() if _stays_sparse(matrix) else matrix.to_dense()
        return sum((batch.variance(X) for batch in self.batches), np.zeros((X.shape[1], X.shape[1])))

    def hessian_times(self, step: Floats) -> Floats:
        change, covariances = self.chunk.matrix.matvec(step), np.empty(len(self.slopes))
        for batch in self.batches:
            batch.write_covariances(change, covariances)
        return self.chunk.matrix.rmatvec(covariances)

    def own_curvatures(self) -> Floats:
        misses = np.abs(self.slopes)
        return (misses * np.maximum(1 - misses, 0.0))[None]

    def n_uncertified(self, step: Floats) -> int:
        # A pull changes, relatively, by at most the range of the step's eta over the stratum.
        change = np.abs(self.chunk.matrix.matvec(step))
        return int(np.count_nonzero((change > 0.25) & (np.abs(self.slopes) > NEGLIGIBLE)))
