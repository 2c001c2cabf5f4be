"""Firth's estimate."""

from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.objective import MAX_DENSE_PARAMS, FirthObjective, Objective
from logitkit.penalties import SEPARATION_RIDGE
from logitkit.solvers import auto
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Tolerance

MAX_WORK_FOR_A_SECOND_START = 1e8  # rows times coefficients squared


def is_defined(problem: Problem) -> bool:
    family = problem.family
    is_small_enough = family.n_params(problem.source.n_columns) <= MAX_DENSE_PARAMS
    return family.supports_firth and not family.needs_negative_eta and is_small_enough


def estimate(
    problem: Problem, plain: Objective, mle: Solution | None, tolerance: Tolerance
) -> tuple[Objective, Solution]:
    """`mle` minimises `plain`, or is None if the data are separated."""
    if mle is not None:
        objective = FirthObjective.of(plain)
        return objective, minimize(objective, mle.params, tolerance)
    objective = FirthObjective.of(well_posed(problem, plain) if plain.basis.kept is None else plain)
    first = minimize(objective, objective.null_params(), tolerance)
    if problem.source.n_rows * objective.n_params**2 > MAX_WORK_FOR_A_SECOND_START:
        return objective, first
    # Under separation the penalised likelihood can have several peaks, and the nearest to zero may not be the highest.
    ridge = Problem(objective.source, problem.family, problem.intercept, problem.name).objective(SEPARATION_RIDGE)
    second = minimize(objective, ridge.to_user(auto.solve(ridge, Tolerance(1e-4)).params), tolerance)
    is_higher = second.history and second.history[-1] < min(first.history, default=1e300) - 1e-6
    return objective, second if is_higher else first
