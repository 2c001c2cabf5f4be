"""Minimise at each of some falling alphas, on the few columns that matter, and check every answer on all of them."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import nullcontext

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.hessians import MIN_SIZE_TO_SWEEP
from logitkit.solvers.objective import Point
from logitkit.solvers.proximal import ROUGH, ProximalNewton
from logitkit.solvers.row_space import row_space
from logitkit.solvers.solution import Solution, Tolerance
from logitkit.solvers.symmetric import MAX_GRAM_SIZE, SymmetricLoss
from logitkit.threads import one_blas_thread

ALPHAS_PER_CHECK = 12  # one matrix product checks them all, for little more than the cost of reading the data
SCREENING_COST = 100  # its copies and checks, in columns read
MIN_ALPHAS_TO_ROTATE = 5
SPARE = 50  # newcomers beyond those that seem needed
NEAR = 0.6  # a column joins the working set once its gradient is this share of what would move it


def follow(
    loss: SymmetricLoss, terms: PenaltyTerms, alphas: Sequence[float], start: Floats, tolerance: Tolerance
) -> Iterator[Solution]:
    """Yield a solution for each alpha. `terms` are those of alpha = 1, and `start` is within their bounds."""
    x, point, n_done = start, loss.at(start), 0
    is_finite = np.isfinite(point.value + point.gradient).all()  # if not, the solver reports it
    if is_finite and len(alphas) >= MIN_ALPHAS_TO_ROTATE and (space := row_space(loss, terms, alphas[-1])):
        first = space.loss.at(space.narrowed(start))
        for solution in _follow_plainly(space.loss, space.terms, alphas, first, tolerance, is_orthogonal=True):
            yield solution._replace(params=space.widened(solution.params))
        return
    if is_finite and _pays_to_screen(loss, int(np.count_nonzero(~_is_resting(loss, terms, x)))):
        n_done, x = yield from _follow_screened(loss, terms, alphas, point, tolerance)
    if n_done < len(alphas):
        yield from _follow_plainly(loss, terms, alphas[n_done:], point if x is start else loss.at(x), tolerance)


def _follow_plainly(
    loss: SymmetricLoss,
    terms: PenaltyTerms,
    alphas: Sequence[float],
    start: Point,
    tolerance: Tolerance,
    is_orthogonal: bool = False,
) -> Iterator[Solution]:
    solver, x, guess = ProximalNewton(loss, start, terms.is_smooth, is_orthogonal), start.params, None
    for k, alpha in enumerate(alphas):
        # Even tiny data can have a Gram matrix large enough for BLAS to start threads, which stall on a busy machine.
        with one_blas_thread() if loss.size >= MIN_SIZE_TO_SWEEP else nullcontext():
            solution = solver.minimize(terms.times(alpha), tolerance, guess)
        yield solution
        ahead = 2 * solution.params - x if k else solution.params
        x = solution.params
        guess = np.clip(ahead * (ahead * x > 0), terms.lower, terms.upper)


def _follow_screened(
    loss: SymmetricLoss, terms: PenaltyTerms, alphas: Sequence[float], start: Point, tolerance: Tolerance
) -> Generator[Solution, None, tuple[int, Floats]]:
    """Ends early if most columns turn out to matter. Returns the number of alphas done, and the point reached."""
    x, pressure = start.params, entry_alphas(loss, terms, loss.rows(start.gradient)) / alphas[:ALPHAS_PER_CHECK][-1]
    n_done = n_failures = 0
    columns: Ints = np.arange(0)
    history: list[float] = []
    while n_done < len(alphas):
        kept = ~_is_resting(loss, terms, x)
        kept[columns] |= n_failures > 3  # a set that only grows cannot cycle
        columns, shortage = _working_set(loss, kept, pressure)
        if not _pays_to_screen(loss, len(columns)):
            break
        is_rough = shortage > 1 and n_done + 1 == len(alphas)  # more rounds will follow, so accuracy would be wasted
        end = min(n_done + (ALPHAS_PER_CHECK // 3 if shortage > 2 else ALPHAS_PER_CHECK), len(alphas))
        batch, narrow, places = alphas[n_done:end], loss.restricted(columns), loss.places(columns)
        accuracy = ROUGH if is_rough else tolerance
        solutions = list(_follow_plainly(narrow, terms.take(places), batch, narrow.at(x[places]), accuracy))
        pressures = entry_alphas(loss, terms, loss.gradients(narrow, columns, [s.params for s in solutions]))
        del narrow  # so that two copies are never held
        pressures /= np.array(batch)[:, None]
        pressures[:, columns] = np.minimum(pressures[:, columns], 1.0)
        for solution, pressure in zip(solutions, pressures, strict=True):
            x, history, n_failures = loss.widened(columns, solution.params), history + solution.history, n_failures + 1
            if is_rough or pressure.max() > 1:
                break
            yield solution._replace(params=x, history=history)
            n_done, n_failures, history = n_done + 1, 0, []
        # Carry each column's trend over the next batch.
        trend = np.fmax(pressures[-1] - pressures[-2:][0], 0.0)
        n_ahead = min(n_done + ALPHAS_PER_CHECK, len(alphas)) - end
        pressure = np.fmax(pressure, pressures[-1] + n_ahead * trend)
    return n_done, x


def _working_set(loss: SymmetricLoss, kept: Bools, pressure: Floats) -> tuple[Ints, float]:
    """`kept`, and the columns under most pressure: a gradient over what it would take to move the column.

    Also returns the number of columns that would move, over the room there is for them.
    """
    source, n_kept, pressure = loss.source, int(kept.sum()), np.where(kept, 0.0, pressure)
    # A Gram matrix of this many newcomers costs no more than another check. With no Gram matrix, they cost little.
    affordable = math.sqrt(source.n_rows * source.entries_per_row) / 2
    most = min(source.n_rows / 2, affordable if affordable < MAX_GRAM_SIZE else math.inf)
    room = max(n_kept, int(max(most, 2 * SPARE) / loss.n_coef_rows), 2)
    n_moving, likely = np.count_nonzero(pressure > 1), np.flatnonzero(pressure > NEAR)
    chosen, n_newcomers = kept.copy(), min(int(1.5 * n_moving) + SPARE // loss.n_coef_rows + 1, room)
    chosen[likely[np.argsort(-pressure[likely], kind="stable")[:n_newcomers]]] = True
    return np.flatnonzero(chosen) if chosen.any() else np.arange(1), int(n_moving) / room


def _pays_to_screen(loss: SymmetricLoss, n_columns: int) -> bool:
    return 2 * n_columns + SCREENING_COST / loss.n_coef_rows < loss.source.n_columns


def _is_resting(loss: SymmetricLoss, terms: PenaltyTerms, x: Floats) -> Bools:
    """Whether each column is all zeros, and held there by the lasso or a bound."""
    return loss.rows((x == 0) & ~terms.is_smooth_at(x)).all(axis=0)


def entry_alphas(loss: SymmetricLoss, terms: PenaltyTerms, gradient: Floats) -> Floats:
    """For each column, the alpha below which this gradient would move it from zero."""
    lasso, lower, upper = (loss.rows(field)[0] for field in (terms.lasso, terms.lower, terms.upper))
    pull = np.abs(gradient)
    if not (lower < 0).all() or not (upper > 0).all():
        pull *= np.where(gradient > 0, lower < 0, upper > 0)
    return (pull[..., 0, :] if loss.n_coef_rows == 1 else pull.max(axis=-2)) / np.maximum(lasso, 1e-200)
