"""Exact conditional logistic regression: given a stratum's number of cases, which of its rows are they?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families.base import Family, Local
from logitkit.matrices.base import median_row
from logitkit.matrices.plain import PlainMatrix

MAX_STRATUM_STATES = 10_000_000  # rows times cases (or controls, if fewer): the size of one stratum's recursion
_STATES_PER_BATCH = 1_000_000
_ENTRIES_AT_ONCE = 1 << 16  # keeps the temporaries in the cache
CERTAIN = 800.0  # a row this far from the last one likely to be drawn has a chance of exactly 0 or 1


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
        sizes, cases = np.bincount(chunk.strata), np.bincount(chunk.strata, chunk.y)
        n_single = np.count_nonzero(cases == 1)
        self.batches: list[_OneCase | _Batch] = [_OneCase(sizes[:n_single], eta)] if n_single else []
        if n_single < len(sizes):
            self.batches += [_Batch(rows, eta, chunk.y) for rows in _strata_of_like_size(sizes, cases)]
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
        return int(np.count_nonzero((change > 0.25) & (self.slopes != 0)))


class _OneCase:
    """The leading strata, whose one case is their first row. Which row that is follows a softmax."""

    def __init__(self, sizes: Ints, eta: Floats) -> None:
        ends = np.cumsum(sizes)
        self.sizes, self.firsts, eta = sizes, ends - sizes, eta[: ends[-1]]
        eta = eta - np.maximum.reduceat(eta, self.firsts).repeat(sizes)
        odds = np.exp(eta)
        own, odds[self.firsts] = odds[self.firsts], 0.0  # kept out of the sum, so that its complement keeps its digits
        others, odds[self.firsts] = np.add.reduceat(odds, self.firsts), own
        self.loss = float(np.add.reduce(np.log1p(others + (own - 1)) - eta[self.firsts]))
        self.chances, self.misses = odds / (own + others).repeat(sizes), others / (own + others)

    def write_slopes(self, slopes: Floats) -> None:
        slopes[: len(self.chances)] = self.chances
        slopes[self.firsts] = -self.misses

    def variance(self, X: Floats) -> Floats:
        total, n_strata = np.zeros((X.shape[1], X.shape[1])), len(self.sizes)
        at_once = max(_ENTRIES_AT_ONCE // (X.shape[1] + 1), 1000) * n_strata // len(self.chances) + 1
        for start in range(0, n_strata, at_once):
            firsts, sizes = self.firsts[start : start + at_once], self.sizes[start : start + at_once]
            rows = slice(firsts[0], firsts[-1] + sizes[-1])
            columns, chances = X.T[:, rows], self.chances[rows]
            spread = np.add.reduceat(columns * chances, firsts - firsts[0], axis=1).repeat(sizes, axis=1)
            spread -= columns
            spread *= np.sqrt(chances)
            total += spread @ spread.T
        return total


def _strata_of_like_size(sizes: Ints, cases: Floats) -> Iterator[Ints]:
    """For the strata with several cases, row numbers with one column per stratum, padded with -1."""
    firsts, fewer = np.cumsum(sizes) - sizes, np.minimum(cases, sizes - cases)
    kinds = 64 * np.frexp(sizes - 1)[1] + np.frexp(fewer - 1)[1]
    for kind in np.unique(kinds[cases > 1]):
        strata = np.flatnonzero((kinds == kind) & (cases > 1))
        place = np.arange(sizes[strata].max())[:, None]
        n_batches = len(strata) * len(place) * (fewer[strata].max() + 1) // _STATES_PER_BATCH + 1
        for some in np.array_split(strata, min(int(n_batches), len(strata))):
            yield np.where(place < sizes[some], firsts[some] + place, -1)


class _Batch:
    """Draws each stratum's rarer outcome row by row, in the state "k still to draw". Arrays are [row, k, stratum]."""

    def __init__(self, rows: Ints, eta: Floats, y: Any) -> None:
        self.rows, self.real = rows, rows >= 0
        flipped = 2 * (y[rows] * self.real).sum(axis=0) > self.real.sum(axis=0)
        sign, drawn = np.where(flipped, -1.0, 1.0), self.real & (y[rows] != flipped)
        eta = np.where(self.real, sign * eta[rows], -np.inf)
        n_drawn, strata = drawn.sum(axis=0), np.arange(rows.shape[1])
        shape, beyond = (len(rows), n_drawn.max(), rows.shape[1]), 0.0
        if np.abs(eta).max(where=self.real, initial=0.0) > CERTAIN:  # its digits would swamp those of the other rows
            eta = eta - np.sort(eta, axis=0)[-n_drawn, strata]
            near = np.where(self.real, eta.clip(-CERTAIN, CERTAIN), -np.inf)
            beyond = float(np.abs(eta - near)[self.real & (drawn != (eta > 0))].sum())
            eta = near

        log_draw, log_skip = np.empty(shape), np.empty(shape)
        ways = np.full((shape[1] + 1, shape[2]), -np.inf)  # log of the summed odds of drawing k from the later rows
        ways[0] = 0.0
        for i in reversed(range(len(rows))):
            log_draw[i], log_skip[i] = eta[i] + ways[:-1], ways[1:]
            ways[1:] = np.logaddexp(log_draw[i], log_skip[i])
            log_draw[i] -= ways[1:]
            log_skip[i] -= ways[1:]
        self.loss = float(ways[n_drawn, strata].sum() - eta[drawn].sum()) + beyond
        self.draw, self.skip = np.nan_to_num(np.exp(log_draw)), np.nan_to_num(np.exp(log_skip))  # NaN: unreachable

        self.reach, self.slopes = np.empty(shape), np.empty(rows.shape)
        state = np.zeros_like(ways)
        state[n_drawn, strata] = 1.0
        for i in range(len(rows)):
            self.reach[i] = state[1:]
            drawing, skipping = state[1:] * self.draw[i], state[1:] * self.skip[i]
            self.slopes[i] = sign * np.where(drawn[i], -state[0] - skipping.sum(axis=0), drawing.sum(axis=0))
            state[1:] = skipping
            state[:-1] += drawing

    def write_slopes(self, slopes: Floats) -> None:
        slopes[self.rows[self.real]] = self.slopes[self.real]

    def variance(self, X: Floats) -> Floats:
        """The variance of the drawn rows' summed x, as a sum over the draws of what each one reveals."""
        total = np.zeros((X.shape[1], X.shape[1]))
        expected = np.zeros((self.draw.shape[1] + 1, self.draw.shape[2], X.shape[1]))  # of k drawn from later rows
        for i in reversed(range(len(self.rows))):
            draw, skip = self.draw[i, :, :, None], self.skip[i, :, :, None]
            if_drawn = X[self.rows[i]] + expected[:-1]
            revealed = np.sqrt(self.reach[i, :, :, None] * draw * skip) * (if_drawn - expected[1:])
            revealed = revealed.reshape(draw.size, X.shape[1])
            total += revealed.T @ revealed
            expected[1:] = draw * if_drawn + skip * expected[1:]
        return total
