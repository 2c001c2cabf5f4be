"""Minimise at each of some falling alphas, on the few columns that matter, and check every answer on all of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.objective.symmetric import SymmetricLoss
from logitkit.penalties import Terms
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Solution, Status, Tolerance

ALPHAS_PER_CHECK = 10  # one matrix product checks them all, for little more than the cost of reading the data
MIN_COLUMNS_TO_SCREEN = 32
MIN_NEWCOMERS = 50


def follow(
    loss: SymmetricLoss, terms: Terms, alphas: Sequence[float], start: Floats, tolerance: Tolerance
) -> Iterator[Solution]:
    """Yield a solution for each alpha. `terms` are those of alpha = 1."""
    x = np.clip(start, terms.lower, terms.upper)
    n_done, n_columns = 0, loss.source.n_columns
    if n_columns >= MIN_COLUMNS_TO_SCREEN and 2 * np.count_nonzero(_is_resting(loss, terms, x)) > n_columns:
        for solution in _follow_screened(loss, terms, alphas, x, tolerance):
            x, n_done = solution.params, n_done + 1
            yield solution
    if n_done < len(alphas):
        yield from _follow_plainly(loss, terms, alphas[n_done:], x, tolerance)


def _follow_plainly(
    loss: SymmetricLoss, terms: Terms, alphas: Sequence[float], x: Floats, tolerance: Tolerance
) -> Iterator[Solution]:
    solver, guess = ProximalNewton(loss, x), None
    for k, alpha in enumerate(alphas):
        solution = solver.minimize(terms.times(alpha), tolerance, guess)
        yield solution
        ahead = 2 * solution.params - x if k else solution.params
        x = solution.params
        guess = np.clip(ahead * (ahead * x > 0), terms.lower, terms.upper)


def _follow_screened(
    loss: SymmetricLoss, terms: Terms, alphas: Sequence[float], x: Floats, tolerance: Tolerance
) -> Iterator[Solution]:
    """Ends early if most columns turn out to matter."""
    entry = entry_alphas(loss, terms, loss.rows(loss.at(x).gradient))
    if np.isnan(entry).any():  # the solver will report it
        return
    n_columns, n_rows = loss.source.n_columns, loss.source.n_rows
    columns, reached, history = np.arange(0), min(float(entry.max()), alphas[0] / 0.9), []
    while len(alphas):
        batch = alphas[:ALPHAS_PER_CHECK]
        kept = np.union1d(np.flatnonzero(~_is_resting(loss, terms, x)), columns)
        # The strong rule, but for at most so many newcomers: it lets in far too many on wide data.
        entry[kept] = 0.0
        likely = np.flatnonzero(entry > max(2 * batch[-1] - reached, 0.6 * batch[-1]))
        room = max(MIN_NEWCOMERS, len(kept) // (1 if len(alphas) == 1 else 2), n_rows // 8)
        columns = np.union1d(kept, likely[np.argsort(-entry[likely], kind="stable")[:room]])
        if 2 * len(columns) > n_columns:
            return
        columns = columns if len(columns) else np.arange(1)
        places = loss.places(columns)
        solutions = list(_follow_plainly(loss.restricted(columns), terms.take(places), batch, x[places], tolerance))
        entries = entry_alphas(loss, terms, loss.gradients(columns, [solution.params for solution in solutions]))
        for alpha, solution, entry in zip(batch, solutions, entries, strict=True):
            x, reached, history = np.zeros(loss.size), alpha, history + solution.history
            x[places] = solution.params
            if (np.delete(entry, columns) > alpha * (1 + 1e-12)).any() and solution.status is not Status.NOT_FINITE:
                break
            yield solution._replace(params=x, history=history)
            alphas, history = alphas[1:], []
        else:
            columns = columns[:0]


def _is_resting(loss: SymmetricLoss, terms: Terms, x: Floats) -> Bools:
    """Whether each column is all zeros, and held there by the lasso or a bound."""
    return loss.rows((x == 0) & ~terms.is_smooth_at(x)).all(axis=0)


def entry_alphas(loss: SymmetricLoss, terms: Terms, gradient: Floats) -> Floats:
    """For each column, the alpha below which this gradient would move it from zero."""
    lasso, lower, upper = (loss.rows(field)[0] for field in (terms.lasso, terms.lower, terms.upper))
    pull = np.maximum(gradient.max(axis=-2) * (lower < 0), -gradient.min(axis=-2) * (upper > 0))
    return np.where(pull <= 0, 0.0, pull / lasso)
