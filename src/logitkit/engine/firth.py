"""Firth's estimate, which is finite even under separation. For the Fisher information I, it minimises

    loss(b) - log det I(b) / 2

(Firth 1993, Biometrika 80, 27-38; Heinze and Schemper 2002, Statistics in Medicine 21, 2409-2419). That need not be
convex, so the start matters.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.aliasing import well_posed
from logitkit.engine.fitted import Fit
from logitkit.engine.likelihood import Maximum
from logitkit.engine.problem import Problem
from logitkit.engine.scaling import is_mostly_zero
from logitkit.progress import progress
from logitkit.solvers import auto
from logitkit.solvers.curvature import MAX_DENSE_PARAMS
from logitkit.solvers.firth_objective import FirthObjective
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

# On a rare level's coefficient b, of about 5 in size. It then pulls as Firth's penalty does: by half a row.
RARE_COLUMN_RIDGE = 0.1


def is_firth_defined(problem: Problem) -> bool:
    family = problem.family
    is_small_enough = family.n_params(problem.source.n_columns) <= MAX_DENSE_PARAMS
    return family.supports_firth and not family.needs_negative_eta and is_small_enough


def fit_firth(problem: Problem, maximum: Maximum, tolerance: Tolerance) -> Fit:
    with progress("Firth's method") as advance:
        objective, solution = _lowest_minimum(problem, maximum, tolerance, advance)
    history = [value - objective.shift for value in solution.history]
    return Fit(objective, solution._replace(history=history), "firth", maximum.separation)


def _lowest_minimum(
    problem: Problem, maximum: Maximum, tolerance: Tolerance, advance: Callable[[], None]
) -> tuple[FirthObjective, Solution]:
    """Start from the maximum-likelihood estimate. If there is none, start from a ridge, and perhaps again from 0."""
    plain, mle, separation = maximum
    if mle is not None:
        objective = FirthObjective.of(plain)
        return objective, minimize(objective, mle.params, tolerance, on_step=advance)
    objective = FirthObjective.of(well_posed(problem, plain) if plain.coordinates.kept is None else plain)
    start = _ridge_estimate(replace(problem, source=objective.source).with_class_totals(problem.class_totals))
    first = minimize(objective, start, tolerance, on_step=advance)
    # Under separation there can be several local minima, though empty cells alone seldom make them.
    work = problem.source.n_rows * objective.n_params**2
    if separation and separation.is_columnwise:
        work *= 100
    if work > problem.tuning.max_work_for_second_start and first.status is Status.CONVERGED:
        return objective, first
    second = minimize(objective, objective.null_params(), tolerance, on_step=advance)
    is_first_lower = first.history and first.history[-1] < min(second.history, default=1e300) - 1e-6
    return objective, first if is_first_lower else second


def _ridge_estimate(problem: Problem) -> Floats:
    """With a ridge of 1 on each standardised column, but at least RARE_COLUMN_RIDGE on a column's non-zeros."""
    variances, shares = problem.standard_deviations**2, problem.nonzero_shares
    nonzero_squares = np.where(is_mostly_zero(shares), (variances + problem.means**2) / shares, 0.0)
    sizes = np.sqrt(np.fmax(variances, RARE_COLUMN_RIDGE * nonzero_squares))
    objective = replace(problem.objective(), ridge=replace(problem, categories=()).scales_from(sizes) ** 2)
    return objective.to_user(auto.solve(objective, Tolerance(1e-5)).params)
