"""Exact conditional logistic regression: given a stratum's number of cases, which of its rows are they?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families.base import Family, Local
from logitkit.matrices import from_array

MAX_STRATUM_STATES = 10_000_000  # rows times cases (or controls, if fewer): the size of one stratum's recursion
_STATES_PER_BATCH = 1_000_000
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
        return np.zeros(meets.shape[1], bool)  # every stratum has a zero in each column, whatever that row's outcome

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return np.zeros(1)


def matched(chunk: Chunk) -> tuple[Chunk, Ints]:
    """Keep the strata that have both outcomes, sorted, with each column taken relative to one of its values there.

    That leaves the likelihood as it was, and turns a column that is constant within strata into zeros. A weight
    repeats its row. Also returns which of the given rows each new row is.
    """
    assert chunk.strata is not None
    weights, strata = chunk.weights_or_ones(), chunk.strata
    if (weights % 1).any():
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
    order = np.argsort(strata, kind="stable")
    rows = np.repeat(order, (weights * (fewer[strata] > 0))[order].astype(np.intp))
    kept = chunk.take(rows)
    _, firsts, codes = np.unique(strata[rows], return_index=True, return_inverse=True)
    X = kept.matrix.to_dense()
    # Each column's value nearest to zero, since subtracting an outlier would wipe out the other rows' digits.
    least = np.minimum.reduceat(np.abs(X), firsts)[codes]
    anchors = np.maximum.reduceat(np.where(np.abs(X) == least, X, -np.inf), firsts)
    return Chunk(from_array(X - anchors[codes], intercept=False), kept.y, None, kept.offset, codes), rows


class ConditionalLocal(Local):
    def __init__(self, chunk: Chunk, params: Floats) -> None:
        self.chunk = chunk
        eta = chunk.matrix.matvec(params) + (0.0 if chunk.offset is None else chunk.offset)
        self.batches = [_Batch(rows, eta, chunk.y) for rows in _strata_of_like_size(chunk)]
        self.slopes = np.zeros(len(eta))
        for batch in self.batches:
            self.slopes[batch.rows[batch.real]] = batch.slopes[batch.real]
        self.loss = sum(batch.loss for batch in self.batches)
        self.gradient = chunk.matrix.rmatvec(self.slopes)

    def hessian(self, rough: bool = False) -> Floats:
        X = self.chunk.matrix.to_dense()
        return sum((batch.variance(X) for batch in self.batches), np.zeros((X.shape[1], X.shape[1])))

    def n_strained(self, step: Floats) -> int:
        # A pull changes, relatively, by at most the range of the step's eta over the stratum.
        change = np.abs(self.chunk.matrix.matvec(step))
        return int(np.count_nonzero((change > 0.25) & (self.slopes != 0)))


def _strata_of_like_size(chunk: Chunk) -> Iterator[Ints]:
    """Row numbers with one column per stratum, padded with -1, so that the recursion runs on many strata at once."""
    assert chunk.strata is not None
    sizes, cases = np.bincount(chunk.strata), np.bincount(chunk.strata, chunk.y)
    firsts, fewer = np.cumsum(sizes) - sizes, np.minimum(cases, sizes - cases)
    kinds = 64 * np.frexp(sizes - 1)[1] + np.frexp(fewer - 1)[1]
    for kind in np.unique(kinds):
        strata = np.flatnonzero(kinds == kind)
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
