"""Exact conditional logistic regression: given a stratum's number of cases, which of its rows are they?"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families.base import Family, Local
from logitkit.families.draws import OneCase, SeveralCases, strata_of_like_size
from logitkit.matrices.base import median_row
from logitkit.matrices.plain import PlainMatrix

MAX_STRATUM_STATES = 10_000_000  # rows times cases (or controls, if fewer): the size of one stratum's recursion
NEGLIGIBLE = 1e-100  # a chance: the smallest that `SeveralCases` reports is about 1e-130


@dataclass(frozen=True)
class Conditional(Family):
    """Takes a chunk made by `matched`, which has no intercept and no weights."""

    name = "conditional"

    def at(self, chunk: Chunk, params: Floats) -> "ConditionalLocal":
        return ConditionalLocal(chunk, params)

    def comparisons(self, chunk: Chunk) -> Any:
        """Each case against each control of its stratum."""
        from scipy.sparse import csr_array

        members: Any = csr_array((np.ones(len(chunk.y)), (np.arange(len(chunk.y)), chunk.strata)))
        cases, controls = (members.multiply(chunk.y[:, None]) @ members.multiply(1 - chunk.y[:, None]).T).nonzero()
        X = chunk.matrix.to_sparse()
        return X[cases] - X[controls]

    def separated_by(self, meets: Bools) -> Bools:
        return np.zeros(meets.shape[1], bool)  # every stratum has a row of zeros, whatever that row's outcome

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
    is_first = np.diff(strata[rows], prepend=-1) != 0
    codes, columns = np.cumsum(is_first) - 1, chunk.matrix.to_dense().T.take(rows, axis=1)
    columns -= columns.take(_least_extreme(columns, np.flatnonzero(is_first), codes)[codes], axis=1)
    offset = None if chunk.offset is None else chunk.offset[rows]
    return Chunk(PlainMatrix(columns), chunk.y[rows], None, offset, codes), rows


def _least_extreme(columns: Floats, firsts: Ints, codes: Ints) -> Ints:
    """A row of each stratum. Subtracting an outlier would wipe out the other rows' digits."""
    sizes = np.abs(columns)
    usual = median_row(sizes[:, :: len(codes) // 100 + 1].T)
    extremes = np.reciprocal(np.where(usual > 0, usual, 1.0)) @ sizes
    is_worse = extremes > np.minimum.reduceat(extremes, firsts)[codes]
    return np.maximum.reduceat(np.where(is_worse, -1, np.arange(len(codes))), firsts)


class ConditionalLocal(Local):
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
        X = self.chunk.matrix.to_dense()
        return sum((batch.variance(X) for batch in self.batches), np.zeros((X.shape[1], X.shape[1])))

    def n_strained(self, step: Floats) -> int:
        # A pull changes, relatively, by at most the range of the step's eta over the stratum.
        change = np.abs(self.chunk.matrix.matvec(step))
        return int(np.count_nonzero((change > 0.25) & (np.abs(self.slopes) > NEGLIGIBLE)))
