"""Firth's estimate."""

from collections.abc import Callable
from dataclasses import replace

from logitkit.engine.likelihood import Outcome
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.penalties import Penalty
from logitkit.progress import progress
from logitkit.solvers import auto
from logitkit.solvers.curvature import MAX_DENSE_PARAMS
from logitkit.solvers.firth_objective import FirthObjective
from logitkit.solvers.objective import Objective
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

START_RIDGE = Penalty(1.0, standardize=True)
MAX_WORK_FOR_A_SECOND_START = 1e8  # rows times coefficients squared


def is_defined(problem: Problem) -> bool:
    family = problem.family
    is_small_enough = family.n_params(problem.source.n_columns) <= MAX_DENSE_PARAMS
    return family.supports_firth and not family.needs_negative_eta and is_small_enough


def estimate(problem: Problem, outcome: Outcome, tolerance: Tolerance) -> tuple[Objective, Solution]:
    with progress("Firth's method") as advance:
        objective, solution = _highest_peak(problem, outcome, tolerance, advance)
    return objective, solution._replace(history=[value - objective.shift for value in solution.history])


def _highest_peak(
    problem: Problem, outcome: Outcome, tolerance: Tolerance, advance: Callable[[], None]
) -> tuple[FirthObjective, Solution]:
    plain, mle, separation = outcome
    if mle is not None:
        objective = FirthObjective.of(plain)
        return objective, minimize(objective, mle.params, tolerance, on_step=advance)
    objective = FirthObjective.of(well_posed(problem, plain) if plain.coordinates.kept is None else plain)
    working = replace(problem, source=objective.source).objective(START_RIDGE)
    start = working.to_user(auto.solve(working, Tolerance(1e-5)).params)
    first = minimize(objective, start, tolerance, on_step=advance)
    # Under separation the penalised likelihood can have several peaks, though empty cells alone seldom make them.
    work = problem.source.n_rows * objective.n_params**2 * (100 if separation and separation.is_columnwise else 1)
    if work > MAX_WORK_FOR_A_SECOND_START and first.status is Status.CONVERGED:
        return objective, first
    second = minimize(objective, objective.null_params(), tolerance, on_step=advance)
    is_first_higher = first.history and first.history[-1] < min(second.history, default=1e300) - 1e-6
    return objective, first if is_first_higher else second
