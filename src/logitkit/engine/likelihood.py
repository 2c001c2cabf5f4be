"""Maximum likelihood: the b at which the loss's gradient is zero, or proof that there is none.

A unique one exists if no column is aliased (aliasing.py) and the data are not separated (separation.py). The solver
certifies both as it converges, so ordinary data take one solve. Only if that fails do the dearer checks run, in order:

    1. a column, or a reference level, that separates the data alone (first of all, if there are dummies)
    2. aliased and nearly aliased columns, and then a second solve
    3. a search for a separating direction, by Newton's method and then by a linear program
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.aliasing import well_posed
from logitkit.engine.problem import Problem
from logitkit.engine.recession import NOT_FOUND, find_recession
from logitkit.engine.separation import Separation, separates_completely, separating_columns
from logitkit.solvers import auto
from logitkit.solvers.objective import Objective
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

# With weights further apart, rounding in a residual column on a heavy row can outweigh the light rows, and so fake the
# solver's certificate.
MAX_WEIGHT_RATIO_TO_CERTIFY = 1e6
MAX_COLUMNS_TO_SET_ASIDE = 30  # each costs a pass
BARRIER_SHARES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-11)


class Maximum(NamedTuple):
    objective: Objective
    solution: Solution | None = None  # exactly one of these two is present
    separation: Separation | None = None


def maximize_likelihood(problem: Problem, tolerance: Tolerance, start: Floats | None) -> Maximum:
    """`start` is in the caller's columns."""
    problem.require_every_class()
    centred, source = problem.objective(), problem.source
    checks_columns_first = _may_have_empty_cells(centred)
    if checks_columns_first and (separation := _separation_by_columns(problem, centred)):
        return Maximum(centred, separation=separation)

    start = None if start is None else centred.coordinates.from_user(problem.family, start)
    solution = auto.solve(centred, tolerance, start, certify_existence=True)
    # Conjugate gradients can overlook the direction of a few separated rows, so only a factored Hessian is proof.
    if solution.status is Status.CONVERGED and centred.is_factored:
        return Maximum(centred, solution)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    # With more columns than rows, which are aliased is an accident of their order, so complete separation names all.
    is_wide = source.n_rows < source.n_columns
    if is_wide and separates_completely(centred, solution.params):
        return Maximum(centred, separation=Separation(problem.names(range(source.n_columns))))
    if not checks_columns_first and (separation := _separation_by_columns(problem, centred)):
        return Maximum(centred, separation=separation)

    objective = well_posed(problem, centred) if centred.is_factored else centred
    if objective is not centred:
        solution = auto.solve(objective, tolerance, certify_existence=True)
        if solution.status is Status.CONVERGED and problem.weight_ratio < MAX_WEIGHT_RATIO_TO_CERTIFY:
            return Maximum(objective, solution)

    infinite, is_borderline = _infinite_columns(centred, objective, solution.params)
    if len(infinite):
        names_all = is_wide and len(infinite) == objective.source.n_columns
        names = problem.names(range(source.n_columns) if names_all else infinite)
        return Maximum(objective, separation=Separation(names, is_borderline=is_borderline))

    # The estimate exists, so the solver may finish without a certificate.
    is_at_edge = solution.status is Status.STALLED and problem.family.needs_negative_eta
    if is_at_edge or (solution.status is Status.CONVERGED and not objective.is_factored):
        return Maximum(objective, solution)
    return Maximum(objective, auto.solve(objective, tolerance, solution.params).after(solution.history))


def _may_have_empty_cells(centred: Objective) -> bool:
    """Whether a separating dummy is likely enough to repay a pass. On files and clusters, that takes many dummies."""
    source = centred.source
    if source.is_remote:
        return source.n_columns > 10 * source.entries_per_row
    return int(np.count_nonzero(centred.coordinates.centre)) < source.n_columns - 1  # a dummy's centre is usually 0


def _infinite_columns(centred: Objective, objective: Objective, start: Floats) -> tuple[Ints, bool]:
    """The caller's columns that have no finite estimate, and whether rounding leaves that in doubt.

    Newton's method settles most data. The rest go to a linear program, which is exact but slow with many columns.
    """
    is_narrow = objective.n_params <= objective.tuning.max_params_for_linear_program
    # The program reads the rows far fewer times, which is what counts on files and clusters.
    found = NOT_FOUND if is_narrow and objective.source.is_remote else find_recession(objective, start)
    if found.is_proven or not objective.is_factored or (found.is_runaway and not is_narrow):
        return found.columns, not found.is_proven
    from logitkit.engine import linear_program  # SciPy's optimisers are slow to import

    try:
        return linear_program.infinite_columns(centred, objective.coordinates.kept, objective.to_user(start)), False
    except linear_program.Undecided:
        return found.columns if len(found.columns) else np.flatnonzero(~objective.coordinates.aliased), True


def _separation_by_columns(problem: Problem, centred: Objective) -> Separation | None:
    """Once some columns separate the data alone, large data name any other infinite ones only on request."""
    columns, tuning = separating_columns(problem), problem.tuning
    if not len(columns):
        return None

    def find_all() -> list[str]:
        with np.errstate(all="ignore"), threads.one_blas_thread():
            if centred.is_factored and _rest_has_estimate(problem, columns):
                return problem.names(columns)
            objective = well_posed(problem, centred) if centred.is_factored else centred
            found, _ = _infinite_columns(centred, objective, objective.null_params())
        return problem.names(np.union1d(columns, found))

    entries = centred.n_params * problem.source.n_rows * problem.family.row_cost
    if centred.n_params <= tuning.max_params_for_linear_program and entries <= tuning.max_entries_to_name_all:
        names = find_all()
        return Separation(names, is_columnwise=len(names) == len(columns))
    return Separation(problem.names(columns), find_all)


def _rest_has_estimate(problem: Problem, columns: Ints) -> bool:
    """Whether the rows where `columns` are zero determine every other coefficient. Those are then all finite."""
    family, others = problem.family, np.delete(np.arange(problem.source.n_columns), columns)
    is_suited = family.is_glm and not family.needs_negative_eta
    is_reference = problem.intercept and columns[0] == 0  # the intercept is non-zero on every row
    if is_reference or not (is_suited and len(others) and len(columns) <= MAX_COLUMNS_TO_SET_ASIDE):
        return False

    def untouched(chunk: Chunk) -> Chunk:
        is_touched = np.any([chunk.matrix.column(column) != 0 for column in columns.tolist()], axis=0)
        return chunk._replace(
            matrix=chunk.matrix.select(others), weights=np.where(is_touched, 0.0, chunk.weights_or_ones())
        )

    rest = replace(problem, source=problem.source.map(untouched))
    if not rest.class_totals.all():
        return False
    return auto.solve(rest.objective(), Tolerance(1e-6), certify_existence=True).status is Status.CONVERGED


def approach_edge(objective: Objective, tolerance: Tolerance) -> Solution:
    """The log link's optimum may lie on the edge of the model, where some row's probability is 1.

    This follows the optimum as a barrier at the edge is lowered, as an interior-point method does.
    """
    params, status = objective.null_params(), Status.ON_EDGE
    history: list[float] = []
    for share in BARRIER_SHARES:
        solution = minimize(with_barrier(objective, share), params, Tolerance(tolerance.relative / 100))
        assert solution.last is not None
        params, history = solution.last.params, history + solution.history  # an unevaluated step may cross the edge
        if solution.status is not Status.CONVERGED:
            status = solution.status
    inside = minimize(objective, params, tolerance, certify_existence=True)
    return inside if inside.status is Status.CONVERGED else Solution(params, status, history)


def with_barrier(objective: Objective, share: float) -> Objective:
    """Count `share` of each event as a non-event. Its term -log(1 - p) is then a barrier at the edge."""
    return replace(objective, source=objective.source.map(lambda chunk: chunk._replace(y=chunk.y * (1 - share))))
