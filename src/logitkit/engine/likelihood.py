"""Maximum likelihood: the estimate, or proof that there is none.

Ordinary data are settled by the first solve. Everything after it runs only when that solve saw something odd.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.engine.separation import Separation, interpolates, proves_complete, separating_columns
from logitkit.families import Binomial
from logitkit.objective import Objective
from logitkit.solvers import auto
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ENTRIES_TO_NAME_ALL = 500_000  # with at most 100 parameters, the linear program then takes a moment
MAX_COLUMNS_TO_SET_ASIDE = 30  # each costs a pass


class Outcome(NamedTuple):
    objective: Objective
    solution: Solution | None = None  # exactly one of these two is present
    separation: Separation | None = None


def maximize(problem: Problem, tolerance: Tolerance, start: Floats | None) -> Outcome:
    centred = problem.objective()
    # A dummy that separates is common, and finding it is far cheaper than a solve. With many, it is the rule.
    source = problem.source
    has_dummies = np.count_nonzero(centred.basis.centre) < source.n_columns - 1 and not source.is_remote
    looks_first = has_dummies or source.n_columns > 10 * source.entries_per_row
    if looks_first and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    # With more columns than rows, which ones count as aliased is an accident of their order.
    counts_all = source.n_rows < source.n_columns
    if counts_all and interpolates(problem, centred):
        return Outcome(centred, separation=Separation(_names(problem, np.arange(source.n_columns))))

    start = None if start is None else centred.basis.from_user(problem.family, start)
    solution = auto.solve(centred, tolerance, start, wary=True)
    if solution.status is Status.CONVERGED:
        return Outcome(centred, solution)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if counts_all and proves_complete(problem, centred, solution.params):
        return Outcome(centred, separation=Separation(_names(problem, np.arange(source.n_columns))))
    if not looks_first and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    objective = well_posed(problem, centred) if centred.is_factored else centred
    if objective is not centred:
        solution = auto.solve(objective, tolerance, wary=True)
        # Rounding in a residual column, on a heavy row, can outweigh all the light rows, and so fake the proof.
        if solution.status is Status.CONVERGED and problem.weight_ratio < 1e6:
            return Outcome(objective, solution)

    is_counted = ~objective.basis.aliased | counts_all
    if _falls_to_zero(problem, objective, solution):
        return Outcome(objective, separation=Separation(_names(problem, np.flatnonzero(is_counted))))
    if objective.is_factored:
        infinite = _infinite_columns(centred, objective, solution)
    else:
        infinite = _drifting_columns(objective, solution)
    if len(infinite):
        return Outcome(objective, separation=Separation(_names(problem, infinite)))
    if solution.status is Status.STALLED and problem.family.needs_negative_eta:
        return Outcome(objective, solution)
    finished = auto.solve(objective, tolerance, solution.params)
    return Outcome(objective, finished._replace(history=solution.history + finished.history))


def _names(problem: Problem, columns: Ints) -> list[str]:
    return [problem.name(column) for column in columns.tolist()]


def _infinite_columns(centred: Objective, objective: Objective, solution: Solution) -> Ints:
    from logitkit.engine.linear_program import infinite_columns  # SciPy's optimisers are slow to import

    return infinite_columns(centred, objective.basis.kept, objective.to_user(solution.params))


def _from_columns(problem: Problem, centred: Objective, columns: Ints) -> Separation:
    """`columns` each separate the data alone. Others may do so together."""

    def find_all() -> list[str]:
        with np.errstate(all="ignore"):
            if _rest_has_estimate(problem, columns):
                return _names(problem, columns)
            objective = well_posed(problem, centred)
            found = _infinite_columns(centred, objective, auto.solve(objective, Tolerance(1e-6), wary=True))
        return _names(problem, np.union1d(columns, found))

    if not centred.is_factored:
        return Separation(_names(problem, columns))
    if centred.n_params <= 100 and centred.n_params * problem.source.n_rows <= MAX_ENTRIES_TO_NAME_ALL:
        names = find_all()
        return Separation(names, is_columnwise=len(names) == len(columns))
    return Separation(_names(problem, columns), find_all)


def _rest_has_estimate(problem: Problem, columns: Ints) -> bool:
    """Whether the rows where `columns` are zero determine every other coefficient. Those are then all finite."""
    family, others = problem.family, np.delete(np.arange(problem.source.n_columns), columns)
    is_suited = isinstance(family, Binomial) and not family.needs_negative_eta
    if not (is_suited and len(others) and len(columns) <= MAX_COLUMNS_TO_SET_ASIDE):
        return False

    def untouched(chunk: Chunk) -> Chunk:
        is_touched = np.any([chunk.matrix.column(column) != 0 for column in columns.tolist()], axis=0)
        return chunk._replace(matrix=chunk.matrix.select(others), weights=chunk.weights_or_ones() * ~is_touched)

    rest = replace(problem, source=problem.source.map(untouched))
    (rest.class_totals,) = rest.source.total(lambda chunk: (family.class_totals(chunk),))
    is_mixed = bool(rest.class_totals.all())
    return is_mixed and auto.solve(rest.objective(), Tolerance(1e-6), wary=True).status is Status.CONVERGED


def _falls_to_zero(problem: Problem, objective: Objective, solution: Solution) -> bool:
    """Follow the loss for as long as it falls quickly, to see whether every row ends up on its own side."""
    point = solution.last
    assert point is not None
    while not proves_complete(problem, objective, point.params):
        step = -objective.curvature(point).solve(point.gradient)
        found = backtrack(objective, point, step)
        if found is None or not found[0].value < 0.9 * point.value or point.value < 1e-100:
            return False
        point = extend(objective, found[0], step)
    return True


def _drifting_columns(objective: Objective, solution: Solution) -> Ints:
    """With too many columns for a linear program, those that Newton's method still moves a row with."""
    point = solution.last
    assert point is not None
    if solution.status is not Status.DRIFTING:
        return np.arange(0)
    (squares,) = objective.source.total(
        lambda chunk: (chunk.matrix.gram_diagonal(1.0 * (chunk.weights_or_ones() > 0)),)
    )
    moves = np.abs(objective.family.coef(objective.curvature(point).solve(point.gradient))).max(axis=0)
    return np.flatnonzero(moves * np.sqrt(squares) > 0.25)
