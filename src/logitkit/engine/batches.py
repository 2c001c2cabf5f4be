"""Fit one more batch: minimise its loss, plus a quadratic that stands for all earlier rows, plus the penalty.

The batch's own expansion at the new optimum then joins the quadratic. This is the recursive Laplace approximation
(Spiegelhalter and Lauritzen 1990, Networks 20, 579-605), and would be exact for least squares. The penalty stays out of
the memory, so it is counted once, and may change: see batch_penalty.py.

A model from an old file or a textbook solver has no quadratic. Its next batches are *stand-ins* for the earlier rows.
Batches that are sorted by label need another quadratic: see sorted_batches.py.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Bools, Floats, Ints
from logitkit.engine.accuracy import RELATIVE_GAP
from logitkit.engine.batch_memory import ColumnMoments, Memory, balancing_gradient
from logitkit.engine.batch_penalty import TunedPenalty, scales_so_far, strength_as_in_fit
from logitkit.engine.problem import Problem, params_in_columns
from logitkit.engine.sorted_batches import PooledRows, is_sorted
from logitkit.errors import ConvergenceWarning, warn
from logitkit.penalties import Penalty, PenaltyTerms
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.objective import Objective
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.quadratic_memory import MAX_WHOLE_PARAMS, LossWithMemory, Quadratic, picked
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import penalized_rows

# Columns that are mostly zero seldom overlap, so a diagonal serves: on hashed flights it is within 0.2% of one fit.
MAX_WHOLE_SPARSE_PARAMS, SPARSE_SHARE = 500, 0.1
SAME_STRENGTH = 1.25  # a change by less than this factor is not worth another solve
MAX_SOLVES = 4  # of one batch; the next goes on adjusting the strength
STAND_INS_PER_PARAM = 10  # how many rows should share the weight of earlier ones that left no sums


class Update(NamedTuple):
    rows: Floats  # the coefficients, as from `family.symmetric`
    history: list[float]  # the objective for all the rows so far, over their weight
    memory: Memory
    alpha: float
    method: str


@threads.one_blas_thread()  # however small the batch, the memory may be large
def update(problem: Problem, penalty: Penalty, memory: Memory, params: Floats) -> Update:
    """`problem` is the batch, which may lack some classes. `params` are the present ones, in the caller's columns."""
    family = problem.family
    is_like_a_fit = not (memory.class_totals.any() or memory.has_stand_ins) and bool(problem.class_totals.all())
    columns = _columns_in_play(problem, memory, params)
    batch = problem if len(columns) == problem.source.n_columns else problem.with_columns(columns)
    objective, memory = _in_common_columns(batch, memory, columns)
    anchor = objective.coordinates.from_user(family, params_in_columns(family, params, columns))
    pooled = PooledRows.of(objective, memory, anchor) if is_sorted(batch, memory) else None
    moments = _moments(batch, memory).without_counts(batch.categories, penalty.standardize)
    memory = memory._replace(moments=moments, class_totals=memory.class_totals + batch.class_totals)
    was_pooled, memory = memory.is_pooled, memory._replace(is_pooled=pooled is not None)
    if pooled is not None:  # the quadratic then stands for this batch too, so its rows get no weight of their own
        memory = memory._replace(loss=pooled.discriminant(anchor, batch.observation_weight))
        weightless = objective.source.map(lambda chunk: chunk._replace(weights=np.zeros(len(chunk.y))))
        objective = replace(objective, source=weightless)
    tuned = TunedPenalty(problem, batch, penalty, memory)

    if was_pooled and pooled is None:
        memory = memory._replace(loss=_unpooled(objective, memory, anchor, tuned))

    pace = 0.0  # the share of the way, in logs, that the strength moves towards MacKay's
    if memory.has_stand_ins:
        first_strength = float(penalty.chooses_alpha)
        memory = _with_stand_ins(batch, objective, memory, anchor, tuned.at(first_strength))
    elif is_like_a_fit:  # the first rows, with every class
        first_strength = strength_as_in_fit(problem, penalty)
    elif memory.is_pooled:  # no earlier fit is built on, so the strength need not be steady
        first_strength, pace = max(memory.strength, tuned.unit), 1.0
    elif memory.strength:
        first_strength, pace = memory.strength, min(2 * objective.total_weight / memory.class_totals.sum(), 1.0)
    else:
        first_strength, pace = tuned.strength_needed(memory.loss), 1.0

    start, next_strength = anchor, first_strength
    history: list[float] = []
    for _ in range(MAX_SOLVES):
        strength = next_strength
        terms = tuned.at(strength)
        earlier = _balanced(memory.loss, terms, anchor, memory.loss.is_flat)
        solution = _solve(problem, LossWithMemory(objective, earlier, anchor), terms, start)
        start, history = solution.params, history + solution.history
        loss = earlier.after(start - anchor).plus(Quadratic.of(objective, start, earlier.is_whole))
        if pace and strength:
            next_strength = first_strength ** (1 - pace) * tuned.better_strength(strength, loss, start) ** pace
        if next_strength / SAME_STRENGTH <= strength <= next_strength * SAME_STRENGTH:
            break
    if pooled is not None:
        start = pooled.with_intercepts(start, tuned.unit)
        loss = pooled.expansion(start)

    coef = np.zeros((family.n_outputs, problem.source.n_columns))
    coef[:, columns] = family.coef(objective.to_user(start))
    rows = np.clip(tuned.given.levelled(family.symmetric(coef)), tuned.given.lower, tuned.given.upper)
    alpha = strength if penalty.chooses_alpha or not penalty.shrinks else penalty.alpha
    method = "penalized" if strength or penalty.is_active else "mle"
    mean_history = [value / memory.class_totals.sum() for value in history]
    return Update(rows, mean_history, memory._replace(loss=loss, strength=next_strength), float(alpha), method)


def _columns_in_play(problem: Problem, memory: Memory, params: Floats) -> Ints:
    """Those that some row has had a value in. With hashed features, they are a small share."""
    (squares,) = problem.source.total(lambda chunk: (chunk.matrix.gram_diagonal(chunk.weights_or_ones()),))
    if not np.isfinite(squares).all():
        problem.refuse_numbers()
    in_play = (squares > 0) | problem.family.coef(params).any(axis=0)
    in_play[memory.columns] |= ~memory.loss.is_flat | (memory.centre != 0)
    in_play[0] = True
    return np.flatnonzero(in_play)


def _in_common_columns(batch: Problem, memory: Memory, columns: Ints) -> tuple[Objective, Memory]:
    """The batch's loss and the memory, over the same columns with the same centre."""
    found = np.searchsorted(memory.columns, columns).clip(max=len(memory.columns) - 1)
    places = np.where(memory.columns[found] == columns, found, -1)
    objective, before = batch.objective(), picked(memory.centre, places)
    own = objective.coordinates.centre
    # The first batch sets the centre. It gives way only to 0, which is all that a sparse column can have.
    centre = np.where(own != 0, before, 0.0) if memory.class_totals.any() else own
    source = batch.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.centred(centre)))
    most = MAX_WHOLE_SPARSE_PARAMS if batch.nonzero_shares.mean() < SPARSE_SHARE else MAX_WHOLE_PARAMS
    loss = memory.loss.rearranged(places, centre - before, whole=objective.n_params <= most)
    moments = memory.moments and memory.moments.picked(places)
    memory = memory._replace(columns=columns, centre=centre, loss=loss, moments=moments)
    return replace(objective, source=source, coordinates=Coordinates(centre)), memory


def _with_stand_ins(
    batch: Problem, objective: Objective, memory: Memory, anchor: Floats, terms: PenaltyTerms
) -> Memory:
    """Take earlier rows that left no sums to have been like this batch, or like the next few if it is small.

    A batch may say next to nothing of a column, so each also gets, once, a curvature of 1 on its own scale. That
    takes the place of the ridge, which would pull the coefficients that those rows gave towards 0.
    """
    loss, n_rows, n_unsummed = memory.loss, batch.source.n_rows, memory.n_unsummed or 0.0
    prior = np.where(loss.is_flat, batch.observation_weight * scales_so_far(batch, memory.moments, "auto") ** 2, 0.0)
    loss = loss._replace(hessian=loss.hessian.with_ridge(prior))
    if not n_unsummed:
        return memory._replace(loss=loss)
    copies = n_unsummed / max(n_rows, min(STAND_INS_PER_PARAM * objective.n_params, n_unsummed / STAND_INS_PER_PARAM))
    loss = loss.plus(Quadratic.of(objective, anchor, loss.is_whole).scaled(copies))
    return memory._replace(
        loss=_balanced(loss, terms, anchor),
        class_totals=memory.class_totals + copies * batch.class_totals,
        n_unsummed=float(round(n_unsummed - copies * n_rows)),
    )


def _unpooled(objective: Objective, memory: Memory, anchor: Floats, tuned: TunedPenalty) -> Quadratic:
    """Once batches are no longer sorted, the pooled rows should hold the coefficients where they left them.

    Their curvature is that of the fit with no columns. It falls about as the loss does, which this batch shows.
    """
    mean_loss = objective.total(anchor, lambda local: (local.loss,))[0] / objective.total_weight
    value = mean_loss * (memory.class_totals.sum() - objective.total_weight)
    loss = memory.loss.scaled(tuned.unexplained_share(mean_loss * memory.class_totals.sum()))._replace(value=value)
    return _balanced(loss, tuned.at(memory.strength), anchor)


def _balanced(loss: Quadratic, terms: PenaltyTerms, anchor: Floats, is_unknown: Bools | bool = True) -> Quadratic:
    """In the columns where the earlier rows' pull is unknown, assume that it would leave the coefficients be."""
    if not np.any(is_unknown):
        return loss
    family = loss.hessian.family
    balance = balancing_gradient(family, terms, penalized_rows(family, terms, anchor))
    return loss._replace(gradient=np.where(is_unknown, balance, loss.gradient))


def _moments(batch: Problem, memory: Memory) -> ColumnMoments:
    """Of the earlier rows and the batch together. If a fit took none, those that its Hessian implies will do."""
    own, earlier = ColumnMoments.of(batch), memory.moments
    weight = float(memory.class_totals.sum())
    if earlier is None and weight:
        hessian = memory.loss.hessian.diagonal()
        total = hessian.squares[:, 0].sum() if batch.intercept else weight / 4  # a row's greatest curvature
        means, variances = memory.centre + hessian.means.mean(axis=0), hessian.centred.sum(axis=0) / max(total, 1e-300)
        variances[: int(batch.intercept)] = 0.0
        is_indicator = np.isclose(variances, means * (1 - means), rtol=0.01, atol=0.0)
        earlier = ColumnMoments(weight, means, variances, np.where(is_indicator, means, 1.0))
    return own if earlier is None else earlier.pooled(own)


def _solve(problem: Problem, loss: LossWithMemory, terms: PenaltyTerms, start: Floats) -> Solution:
    """The solution's `params` are the family's, in working columns."""
    x = loss.from_params(start).copy()
    loss.rows(x)[:] = np.clip(terms.levelled(loss.rows(x)), terms.lower, terms.upper)
    point = loss.at(x)
    if not np.isfinite(point.value) and problem.intercept:  # a new row is outside the model, as a link may allow
        fresh = replace(loss.objective, class_totals=loss.objective.class_totals + 1).null_params()
        x = loss.from_params(fresh)
        loss.rows(x)[:] = np.clip(loss.rows(x), terms.lower, terms.upper)
        point = loss.at(x)
    solution = ProximalNewton(loss, point, terms.is_smooth).minimize(loss.spread(terms), Tolerance(RELATIVE_GAP))
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if solution.status is Status.ITERATION_LIMIT:
        warn(ConvergenceWarning(f"The solver {solution.status.value} on this batch. Look for extreme values in it."))
    return solution._replace(params=loss.params(solution.params))
