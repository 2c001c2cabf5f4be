"""Minimise at each of some falling alphas, on the few columns that matter, and check every answer on all of them.

A coefficient at zero is optimal while its gradient is within the lasso's reach. This is the KKT condition:

    kkt_ratio_j = |g_j| / (alpha lasso_j) <= 1

The working set holds the columns that are not zero, and those whose ratio is expected to pass 1 soon. See Tibshirani
and others (2012), Strong rules for discarding predictors in lasso-type problems, Journal of the Royal Statistical
Society B 74(2).
"""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.objective import Point
from logitkit.solvers.path import follow_path
from logitkit.solvers.proximal import ROUGH, ProximalNewton
from logitkit.solvers.row_space import row_space
from logitkit.solvers.solution import Solution, Tolerance
from logitkit.solvers.symmetric import SymmetricLoss

MAX_FAILED_CHECKS = 3  # at one alpha: after more, no column leaves the working set, so that it cannot cycle


def follow(
    loss: SymmetricLoss, terms: PenaltyTerms, alphas: Sequence[float], start: Floats, tolerance: Tolerance
) -> Iterator[Solution]:
    """Yield a solution for each alpha. `terms` are those of alpha = 1, and `start` is within their bounds."""
    x, point, n_done = start, loss.at(start), 0
    is_finite = np.isfinite(point.value + point.gradient).all()  # if not, the solver reports it
    may_rotate = is_finite and len(alphas) >= loss.objective.tuning.min_alphas_to_rotate
    if may_rotate and (space := row_space(loss, terms, alphas[-1])):
        first = space.loss.at(space.narrowed(start))
        solver = ProximalNewton(space.loss, first, is_smooth=True, is_orthogonal=True)
        for solution in follow_path(solver, space.terms, alphas, tolerance):
            yield solution.recoded(space.widened(solution.params))
        return
    n_kept = int(np.count_nonzero(~_is_held_at_zero(loss, terms, x)))
    if is_finite and _pays_to_screen(loss, n_kept) and not _suits_all_columns(loss, terms, alphas, point):
        n_done, x = yield from _follow_on_working_sets(loss, terms, alphas, point, tolerance)
    if n_done < len(alphas):
        solver = ProximalNewton(loss, point if x is start else loss.at(x), terms.is_smooth, is_path=len(alphas) > 1)
        yield from follow_path(solver, terms, alphas[n_done:], tolerance)


def _follow_on_working_sets(
    loss: SymmetricLoss, terms: PenaltyTerms, alphas: Sequence[float], start: Point, tolerance: Tolerance
) -> Generator[Solution, None, tuple[int, Floats]]:
    """Ends early if most columns turn out to matter. Returns the number of alphas done, and the point reached."""
    tuning, x = loss.objective.tuning, start.params
    kkt_ratios = entry_alphas(loss, terms, loss.rows(start.gradient)) / alphas[: tuning.alphas_per_check][-1]
    n_done = n_failures = 0
    columns: Ints = np.arange(0)
    history: list[float] = []
    while n_done < len(alphas):
        kept = ~_is_held_at_zero(loss, terms, x)
        if n_failures > MAX_FAILED_CHECKS:
            kept[columns] = True
        columns, crowding = _working_set(loss, kept, kkt_ratios)
        if not _pays_to_screen(loss, len(columns)):
            break
        is_rough = crowding > 1 and n_done + 1 == len(alphas)  # more rounds will follow, so accuracy would be wasted
        end = min(n_done + (tuning.alphas_per_crowded_check if crowding > 2 else tuning.alphas_per_check), len(alphas))
        batch, narrow, places = alphas[n_done:end], loss.restricted(columns), loss.places(columns)
        own = terms.take(places)
        solver = ProximalNewton(narrow, narrow.at(x[places]), own.is_smooth, is_path=len(alphas) > 1)
        solutions = list(follow_path(solver, own, batch, ROUGH if is_rough else tolerance))
        batch_ratios = entry_alphas(loss, terms, loss.gradients(narrow, columns, [s.params for s in solutions]))
        del narrow, solver  # so that two copies are never held
        batch_ratios /= np.array(batch)[:, None]
        batch_ratios[:, columns] = np.minimum(batch_ratios[:, columns], 1.0)
        for solution, kkt_ratios in zip(solutions, batch_ratios, strict=True):
            x, history, n_failures = loss.widened(columns, solution.params), history + solution.history, n_failures + 1
            if is_rough or kkt_ratios.max() > 1:
                break
            yield Solution(x, solution.status, history)
            n_done, n_failures, history = n_done + 1, 0, []
        # Carry each column's trend over the next batch.
        trend = np.fmax(batch_ratios[-1] - batch_ratios[-2:][0], 0.0)
        n_ahead = min(n_done + tuning.alphas_per_check, len(alphas)) - end
        kkt_ratios = np.fmax(kkt_ratios, batch_ratios[-1] + n_ahead * trend)
    return n_done, x


def _working_set(loss: SymmetricLoss, kept: Bools, kkt_ratios: Floats) -> tuple[Ints, float]:
    """`kept`, and the columns with the highest KKT ratios.

    Also returns the crowding: the number of columns that would move, over the room there is for them.
    """
    tuning = loss.objective.tuning
    source, n_kept, kkt_ratios = loss.source, int(kept.sum()), np.where(kept, 0.0, kkt_ratios)
    # A Gram matrix of this many newcomers costs no more than another check. With no Gram matrix, they cost little.
    affordable = math.sqrt(source.n_rows * source.entries_per_row) / 2
    most = min(source.n_rows / 2, affordable if affordable < tuning.max_gram_size else math.inf)
    room = max(n_kept, int(max(most, 2 * tuning.spare_columns) / loss.n_coef_rows), 2)
    n_moving, likely = np.count_nonzero(kkt_ratios > 1), np.flatnonzero(kkt_ratios > tuning.min_kkt_ratio_to_enter)
    n_newcomers = min(int(tuning.entry_margin * n_moving) + tuning.spare_columns // loss.n_coef_rows + 1, room)
    chosen = kept.copy()
    chosen[likely[np.argsort(-kkt_ratios[likely], kind="stable")[:n_newcomers]]] = True
    return np.flatnonzero(chosen) if chosen.any() else np.arange(1), int(n_moving) / room


def _pays_to_screen(loss: SymmetricLoss, n_columns: int) -> bool:
    return 2 * n_columns + loss.objective.tuning.screening_cost / loss.n_coef_rows < loss.source.n_columns


def _suits_all_columns(loss: SymmetricLoss, terms: PenaltyTerms, alphas: Sequence[float], start: Point) -> bool:
    """Whether sparse_subproblem.py, which picks its columns afresh at every step, is quicker than working sets."""
    entries, tuning = loss.source.n_rows * loss.source.entries_per_row, loss.objective.tuning
    is_long = entries > tuning.min_entries_per_column_to_sweep * loss.size
    if not (loss.has_columns and len(alphas) == 1 and is_long and loss.size > tuning.max_gram_size):
        return False
    n_moving = np.count_nonzero(terms.times(alphas[0]).slopes(start.params, start.gradient))
    return bool(n_moving**2 > tuning.max_gram_share * entries)


def _is_held_at_zero(loss: SymmetricLoss, terms: PenaltyTerms, x: Floats) -> Bools:
    """Whether each column is all zeros, and held there by the lasso or a bound."""
    return loss.rows((x == 0) & ~terms.is_smooth_at(x)).all(axis=0)


def entry_alphas(loss: SymmetricLoss, terms: PenaltyTerms, gradient: Floats) -> Floats:
    """For each column, the alpha below which this gradient would move it from zero."""
    lasso, lower, upper = (loss.rows(field)[0] for field in (terms.lasso, terms.lower, terms.upper))
    pull = np.abs(gradient)
    if not (lower < 0).all() or not (upper > 0).all():
        pull *= np.where(gradient > 0, lower < 0, upper > 0)
    pull = pull[..., 0, :] if loss.n_coef_rows == 1 else pull.max(axis=-2)
    return np.divide(pull, np.maximum(lasso, 1e-200), out=pull)
