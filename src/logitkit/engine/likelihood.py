"""Maximum likelihood: the estimate, or proof that there is none.

Ordinary data are settled by the first solve. Everything after it runs only when that solve saw something odd.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.engine.recession import NOT_FOUND, find_recession
from logitkit.engine.separation import CLEAR_MARGIN, Separation, interpolates, margin_range, separating_columns
from logitkit.families import Binomial
from logitkit.solvers import auto
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_QUICK_PARAMS = 100  # with more, the linear program can take many seconds
MAX_ENTRIES_TO_NAME_ALL = 500_000  # up to here, finding every separated term takes a moment
MAX_COLUMNS_TO_SET_ASIDE = 30  # each costs a pass


class Outcome(NamedTuple):
    objective: Objective
    solution: Solution | None = None  # exactly one of these two is present
    separation: Separation | None = None


def maximize(problem: Problem, tolerance: Tolerance, start: Floats | None) -> Outcome:
    centred = problem.objective()
    # A dummy that separates is common, and finding it is far cheaper than a solve. With many, it is the rule.
    source = problem.source
    has_dummies = np.count_nonzero(centred.coordinates.centre) < source.n_columns - 1 and not source.is_remote
    looks_first = has_dummies or source.n_columns > 10 * source.entries_per_row
    if looks_first and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    # With more columns than rows, which ones count as aliased is an accident of their order.
    counts_all = source.n_rows < source.n_columns
    if counts_all and interpolates(problem, centred):
        return Outcome(centred, separation=Separation(_names(problem, np.arange(source.n_columns))))

    start = None if start is None else centred.coordinates.from_user(problem.family, start)
    solution = auto.solve(centred, tolerance, start, certify_existence=True)
    # Conjugate gradients can overlook the direction of a few separated rows, so only a factored Hessian is proof.
    if solution.status is Status.CONVERGED and centred.is_factored:
        return Outcome(centred, solution)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if counts_all and margin_range(centred, solution.params)[0] > CLEAR_MARGIN:
        return Outcome(centred, separation=Separation(_names(problem, np.arange(source.n_columns))))
    if not looks_first and len(columns := separating_columns(problem)):
        return Outcome(centred, separation=_from_columns(problem, centred, columns))

    objective = well_posed(problem, centred) if centred.is_factored else centred
    if objective is not centred:
        solution = auto.solve(objective, tolerance, certify_existence=True)
        # Rounding in a residual column, on a heavy row, can outweigh all the light rows, and so fake the proof.
        if solution.status is Status.CONVERGED and problem.weight_ratio < 1e6:
            return Outcome(objective, solution)

    infinite, is_borderline = _infinite_columns(centred, objective, solution.params)
    if len(infinite):
        is_complete = counts_all and len(infinite) == objective.source.n_columns
        names = _names(problem, np.arange(source.n_columns) if is_complete else infinite)
        return Outcome(objective, separation=Separation(names, is_borderline=is_borderline))
    is_at_edge = solution.status is Status.STALLED and problem.family.needs_negative_eta
    if is_at_edge or (solution.status is Status.CONVERGED and not objective.is_factored):
        return Outcome(objective, solution)
    finished = auto.solve(objective, tolerance, solution.params)
    return Outcome(objective, finished._replace(history=solution.history + finished.history))


def _names(problem: Problem, columns: Ints) -> list[str]:
    return [problem.name(column) for column in columns.tolist()]


def _infinite_columns(centred: Objective, objective: Objective, start: Floats) -> tuple[Ints, bool]:
    """The caller's columns that have no finite estimate, and whether rounding leaves that in doubt.

    Newton's method settles most data. The rest go to a linear program, which is exact but slow with many columns.
    """
    is_narrow = objective.n_params <= MAX_QUICK_PARAMS
    # The program reads the rows far fewer times, which is what counts on files and clusters.
    found = NOT_FOUND if is_narrow and objective.source.is_remote else find_recession(objective, start)
    if found.is_proven or not objective.is_factored or (found.is_runaway and not is_narrow):
        return found.columns, not found.is_proven
    from logitkit.engine import linear_program  # SciPy's optimisers are slow to import

    try:
        return linear_program.infinite_columns(centred, objective.coordinates.kept, objective.to_user(start)), False
    except linear_program.Undecided:
        return found.columns if len(found.columns) else np.flatnonzero(~objective.coordinates.aliased), True


def _from_columns(problem: Problem, centred: Objective, columns: Ints) -> Separation:
    """`columns` are known to be separated. Others may be so too."""

    def find_all() -> list[str]:
        with np.errstate(all="ignore"), threads.one_blas_thread():
            if centred.is_factored and _rest_has_estimate(problem, columns):
                return _names(problem, columns)
            objective = well_posed(problem, centred) if centred.is_factored else centred
            found, _ = _infinite_columns(centred, objective, objective.null_params())
        return _names(problem, np.union1d(columns, found))

    entries = centred.n_params * problem.source.n_rows * problem.family.row_cost
    if centred.n_params <= MAX_QUICK_PARAMS and entries <= MAX_ENTRIES_TO_NAME_ALL:
        names = find_all()
        return Separation(names, is_columnwise=len(names) == len(columns))
    return Separation(_names(problem, columns), find_all)


def _rest_has_estimate(problem: Problem, columns: Ints) -> bool:
    """Whether the rows where `columns` are zero determine every other coefficient. Those are then all finite."""
    family, others = problem.family, np.delete(np.arange(problem.source.n_columns), columns)
    is_suited = isinstance(family, Binomial) and not family.needs_negative_eta
    is_reference = problem.intercept and columns[0] == 0  # the intercept is non-zero on every row
    if is_reference or not (is_suited and len(others) and len(columns) <= MAX_COLUMNS_TO_SET_ASIDE):
        return False

    def untouched(chunk: Chunk) -> Chunk:
        is_touched = np.any([chunk.matrix.column(column) != 0 for column in columns.tolist()], axis=0)
        return chunk._replace(matrix=chunk.matrix.select(others), weights=chunk.weights_or_ones() * ~is_touched)

    rest = replace(problem, source=problem.source.map(untouched))
    (rest.class_totals,) = rest.source.total(lambda chunk: (family.class_totals(chunk),))
    is_mixed = bool(rest.class_totals.all())
    return is_mixed and auto.solve(rest.objective(), Tolerance(1e-6), certify_existence=True).status is Status.CONVERGED
