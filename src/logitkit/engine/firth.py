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
    starts = [objective.null_params()]
    # Under separation the penalised likelihood can have several peaks, and the nearest to zero may not be the highest.
    if problem.source.n_rows * objective.n_params**2 <= MAX_WORK_FOR_A_SECOND_START:
        working = Problem(objective.source, problem.family, problem.intercept, problem.name)
        ridge = working.objective(SEPARATION_RIDGE)
        starts.append(ridge.to_user(auto.solve(ridge, Tolerance(1e-4)).params))
    first, *others = (minimize(objective, start, tolerance) for start in starts)
    higher = [
        other for other in others if other.history and other.history[-1] < min(first.history, default=1e300) - 1e-6
    ]
    return objective, higher[0] if higher else first
