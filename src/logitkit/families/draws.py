"""The chances of which rows of a stratum are its cases, for many strata at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.tuning import STATES_PER_BATCH, STATES_PER_STEP, STRATA_ENTRIES_AT_ONCE

CERTAIN = 300.0  # a row this far from the last one likely to be drawn is as good as certain, and no odds overflow
PADDING = -690.0  # the log-odds of a row that is not there


class OneCase:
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

    def write_covariances(self, values: Floats, out: Floats) -> None:
        """The covariance of each row's being drawn with the drawn rows' summed `values`."""
        values = values[: len(self.chances)]
        means = np.add.reduceat(self.chances * values, self.firsts)
        out[: len(values)] = self.chances * (values - means.repeat(self.sizes))

    def variance(self, X: Any) -> Floats:
        """Of the drawn row of X, which is an array or a CSR array."""
        if not isinstance(X, np.ndarray):  # centring would fill it in
            n = len(self.chances)
            means = type(X)((self.chances, np.arange(n), np.append(self.firsts, n))) @ X[:n]
            return (X[:n].T @ X[:n].multiply(self.chances[:, None]) - means.T @ means).toarray()
        total, n_strata = np.zeros((X.shape[1], X.shape[1])), len(self.sizes)
        at_once = max(STRATA_ENTRIES_AT_ONCE // (X.shape[1] + 1), 1000) * n_strata // len(self.chances) + 1
        for start in range(0, n_strata, at_once):
            firsts, sizes = self.firsts[start : start + at_once], self.sizes[start : start + at_once]
            rows = slice(firsts[0], firsts[-1] + sizes[-1])
            columns, chances = X.T[:, rows], self.chances[rows]
            spread = np.add.reduceat(columns * chances, firsts - firsts[0], axis=1).repeat(sizes, axis=1)
            spread -= columns
            spread *= np.sqrt(chances)
            total += spread @ spread.T
        return total


def strata_of_like_size(sizes: Ints, cases: Ints) -> Iterator[Ints]:
    """For the strata with several cases, row numbers with one column per stratum, padded with -1."""
    firsts, fewer = np.cumsum(sizes) - sizes, np.minimum(cases, sizes - cases)
    kinds = np.where(cases > 1, 64 * np.frexp(sizes - 1)[1] + np.frexp(fewer - 1)[1], 0)
    for kind in np.flatnonzero(np.bincount(kinds)[1:]) + 1:
        strata = np.flatnonzero(kinds == kind)
        place = np.arange(sizes[strata].max())[:, None]
        at_once = max(int(min(STATES_PER_STEP, STATES_PER_BATCH / len(place)) / fewer[strata].max()), 1)
        for start in range(0, len(strata), at_once):
            some = strata[start : start + at_once]
            yield np.where(place < sizes[some], firsts[some] + place, -1)


class SeveralCases:
    """Draws each stratum's rarer outcome row by row, in the state "k still to draw". Arrays are [row, k, stratum]."""

    def __init__(self, rows: Ints, eta: Floats, y: Floats) -> None:
        self.rows, self.real, y = rows, rows >= 0, y[rows]
        flipped = 2 * (y * self.real).sum(axis=0) > self.real.sum(axis=0)
        sign, drawn = np.where(flipped, -1.0, 1.0), self.real & (y != flipped)
        eta, n_drawn, beyond = sign * eta[rows] * self.real, drawn.sum(axis=0), 0.0
        strata = np.arange(rows.shape[1])
        if np.abs(eta).max() > CERTAIN:  # its digits would swamp those of the other rows
            eta = eta - np.sort(np.where(self.real, eta, -np.inf), axis=0)[-n_drawn, strata]
            near = eta.clip(-CERTAIN, CERTAIN)
            beyond = float(np.abs(eta - near)[self.real & (drawn != (eta > 0))].sum())
            eta = near

        # The summed odds of drawing k from the later rows, over those of drawing k - 1. Ratios stay in range.
        ratios, odds = np.zeros((n_drawn.max(), len(strata))), np.exp(np.where(self.real, eta, PADDING))
        self.draw, self.skip = np.empty((2, len(rows), *ratios.shape))
        for row_odds, draw, skip in zip(odds[::-1], self.draw[::-1], self.skip[::-1], strict=True):
            both = ratios + row_odds
            np.divide(row_odds, both, out=draw)
            np.divide(ratios, both, out=skip)
            ratios = both
            ratios[1:] *= skip[:-1]
        is_needed = np.arange(len(ratios))[:, None] < n_drawn
        self.loss = float(np.log(ratios[is_needed]).sum() - eta[drawn].sum()) + beyond

        states = np.zeros((len(rows), len(ratios) + 1, len(strata)))  # the chance of meeting each row in each state
        states[0, n_drawn, strata] = 1.0
        for state, following, draw, skip in zip(states, states[1:], self.draw, self.skip, strict=False):
            following[0] = state[0]
            np.multiply(state[1:], skip, out=following[1:])
            following[:-1] += state[1:] * draw
        self.reach = states[:, 1:]
        taken, passed = (np.einsum("iks,iks->is", self.reach, chances) for chances in (self.draw, self.skip))
        self.slopes = sign * np.where(drawn, -states[:, 0] - passed, taken)

    def write_slopes(self, slopes: Floats) -> None:
        slopes[self.rows[self.real]] = self.slopes[self.real]

    def write_covariances(self, values: Floats, out: Floats) -> None:
        """As for `OneCase`. `variance` is R' W R, for R what the draws reveal; this applies R, W and then R'."""
        values, revealed = values[self.rows], np.empty_like(self.draw)
        expected = np.zeros((self.draw.shape[1] + 1, self.draw.shape[2]))
        for i in reversed(range(len(values))):
            if_drawn = values[i] + expected[:-1]
            revealed[i] = if_drawn - expected[1:]
            expected[1:] = self.skip[i] * expected[1:] + self.draw[i] * if_drawn
        revealed *= self.reach * self.draw * self.skip
        carried, covariances = np.zeros_like(expected), np.empty_like(values)
        for i in range(len(values)):
            if_drawn = self.draw[i] * carried[1:] + revealed[i]
            covariances[i] = if_drawn.sum(axis=0)
            carried[1:] = self.skip[i] * carried[1:] - revealed[i]
            carried[:-1] += if_drawn
        out[self.rows[self.real]] = covariances[self.real]

    def variance(self, X: Any) -> Floats:
        """The variance of the drawn rows' summed x, as a sum over the draws of what each one reveals."""
        (_, n_states, n_strata), p = self.draw.shape, X.shape[1]
        total, doubts = np.zeros((p, p)), np.sqrt(self.reach * self.draw * self.skip)
        expected = np.zeros((p, n_states + 1, n_strata))  # the summed x of k drawn from the later rows
        if_drawn, revealed = np.empty((2, p, n_states, n_strata))
        flat = revealed.reshape(p, n_states * n_strata)
        for i in reversed(range(len(self.rows))):
            x = X.T.take(self.rows[i], axis=1) if isinstance(X, np.ndarray) else X[self.rows[i]].toarray().T
            np.add(x[:, None], expected[:, :-1], out=if_drawn)
            np.subtract(if_drawn, expected[:, 1:], out=revealed)
            revealed *= doubts[i]
            total += flat @ flat.T
            if_drawn *= self.draw[i]
            expected[:, 1:] *= self.skip[i]
            expected[:, 1:] += if_drawn
        return total
