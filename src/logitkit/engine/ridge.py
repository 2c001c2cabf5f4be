"""A ridge alone, which is smooth, and so is fitted by the default solver."""

from dataclasses import replace

from logitkit.arrays import Floats
from logitkit.engine.aliasing import well_posed
from logitkit.engine.fitted import Fit
from logitkit.engine.problem import Problem
from logitkit.penalties import PenaltyTerms
from logitkit.solvers import auto
from logitkit.solvers.objective import Objective
from logitkit.solvers.row_space import row_space
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import SymmetricLoss

START_ROUNDING = 1e6  # how many times more rounding error a start may have than an answer


def fit_ridge(problem: Problem, objective: Objective, tolerance: Tolerance, start: Floats | None) -> Fit:
    start = None if start is None else objective.coordinates.from_user(problem.family, start)
    warm = _in_row_space(objective, tolerance) if start is None else None
    solution = auto.solve(objective, tolerance, warm.params if warm else start, certify_existence=True)
    if warm:
        solution = solution.after(warm.history[:-1])
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if solution.status is Status.CONVERGED:
        return Fit(objective, solution, "penalized")
    # A ridge has an optimum, so the solver may finish without a certificate, in better columns if it needs them.
    if solution.status is Status.ILL_CONDITIONED and (rebased := well_posed(problem, objective)) is not objective:
        return Fit(rebased, auto.solve(rebased, tolerance), "penalized")
    return Fit(objective, auto.solve(objective, tolerance, solution.params).after(solution.history), "penalized")


def _in_row_space(objective: Objective, tolerance: Tolerance) -> Solution | None:
    """The optimum for very wide data, from a problem with one column for each row. It is still only a start."""
    n_rows, n_columns, ridge = objective.source.n_rows, objective.source.n_columns, objective.ridge
    # The cost of finding the rows' principal axes, against the passes that it saves, in nanoseconds for each row.
    cost, saving = n_rows * (n_columns / 40 + 0.3 * n_rows), 20 * n_columns * objective.family.n_outputs**0.5
    if ridge is None or ridge.ndim > 1 or objective.always_has_hessian or cost > saving or n_columns < 2 * n_rows:
        return None
    loss = SymmetricLoss(replace(objective, ridge=None))
    space = row_space(loss, loss.spread(PenaltyTerms.ridge_alone(ridge)), START_ROUNDING)
    if space is None:
        return None
    narrow = replace(space.loss.objective, ridge=space.loss.rows(space.terms.ridge)[0])
    solution = auto.solve(narrow, Tolerance(tolerance.relative / 10, tolerance.absolute / 10))
    return solution.recoded(loss.params(space.widened(space.loss.from_params(solution.params))))
