"""Maximum likelihood: the estimate, or proof that there is none.

Ordinary data are settled by the first solve. Everything after it runs only when that solve saw something odd.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.engine.separation import Separation, proves_complete, separating_columns
from logitkit.objective import Objective
from logitkit.solvers import auto
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ENTRIES_TO_NAME_ALL = 500_000  # with at most 100 parameters, the linear program then takes a moment


class Outcome(NamedTuple):
    objective: Objective
    solution: Solution | None = None  # exactly one of these two is present
    separation: Separation | None = None


def maximize(problem: Problem, tolerance: Tolerance, start: Floats | None) -> Outcome:
    centred = problem.objective()
    # With many sparse columns, one that separates is the rule, and finding it is far cheaper than a solve.
    is_wide = problem.source.n_columns > 10 * problem.source.entries_per_row
    if is_wide and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    start = None if start is None else centred.basis.from_user(problem.family, start)
    solution = auto.solve(centred, tolerance, start, wary=True)
    if solution.status is Status.CONVERGED:
        return Outcome(centred, solution)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if not is_wide and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    objective = well_posed(problem, centred) if centred.is_factored else centred
    if objective is not centred:
        solution = auto.solve(objective, tolerance, wary=True)
        # Rounding in a residual column, on a heavy row, can outweigh all the light rows, and so fake the proof.
        if solution.status is Status.CONVERGED and problem.weight_ratio < 1e6:
            return Outcome(objective, solution)

    # With more columns than rows, which ones count as aliased is an accident of their order.
    is_counted = ~objective.basis.aliased | (problem.source.n_rows < problem.source.n_columns)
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
    def find_all() -> list[str]:
        with np.errstate(all="ignore"):
            objective = well_posed(problem, centred)
            found = _infinite_columns(centred, objective, auto.solve(objective, Tolerance(1e-6), wary=True))
        return _names(problem, np.union1d(columns, found))

    if not centred.is_factored:
        return Separation(_names(problem, columns))
    if centred.n_params <= 100 and centred.n_params * problem.source.n_rows <= MAX_ENTRIES_TO_NAME_ALL:
        return Separation(find_all())
    return Separation(_names(problem, columns), find_all)


def _falls_to_zero(problem: Problem, objective: Objective, solution: Solution) -> bool:
    """Follow the loss for as long as it falls quickly, to see whether every row ends up on its own side."""
    point = solution.last
    assert point is not None
    while not proves_complete(problem, point.value):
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
