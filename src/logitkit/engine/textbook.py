"""Run a textbook solver as written, and then measure how far from the optimum it ended."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.fitted import Fit
from logitkit.engine.penalized import fit_penalized
from logitkit.engine.problem import Problem
from logitkit.errors import InputError
from logitkit.penalties import Penalty
from logitkit.solvers import auto
from logitkit.solvers.descent import GradientDescent
from logitkit.solvers.irls import IRLS
from logitkit.solvers.objective import Objective
from logitkit.solvers.sgd import SGD
from logitkit.solvers.solution import Solution, Tolerance

Textbook = GradientDescent | SGD | IRLS
SOLVERS: dict[str, Textbook | None] = {"auto": None, "gd": GradientDescent(), "sgd": SGD(), "irls": IRLS()}
MAX_RELATIVE_GAP = {GradientDescent: 1e-4, SGD: 1e-4, IRLS: 1e-8}  # more is worth a warning


def solver_named(solver: Any) -> Textbook | None:
    """None is the default solver."""
    if isinstance(solver, Textbook):
        return solver
    if isinstance(solver, str) and solver in SOLVERS:
        return SOLVERS[solver]
    raise InputError(
        f"solver must be one of {', '.join(map(repr, SOLVERS))}, or a GradientDescent, SGD or IRLS, not {solver!r}."
    )


def continue_sgd(solver: SGD, problem: Problem, penalty: Penalty, start: Floats, t: int, random_state: Any) -> Fit:
    """One epoch over a further batch, which may lack some classes. `t` rows came before, and share the penalty."""
    share = problem.source.n_rows / (t + problem.source.n_rows)
    penalty = replace(penalty, alpha=penalty.alpha * share)
    objective, lasso = _with_penalty(solver, problem, problem.objective(penalty, centred=False), penalty)
    solution = replace(solver, n_iters=1).run(objective, start, random_state, t, lasso)
    if not np.isfinite(solution.params).all():
        problem.refuse_numbers()
    return Fit(objective, solution, penalty.method)


def run_textbook(
    solver: Textbook,
    problem: Problem,
    objective: Objective,
    penalty: Penalty,
    start: Floats | None,
    random_state: Any,
) -> tuple[Solution, str]:
    """The solution, and advice if it is short of the optimum."""
    family, (objective, lasso) = problem.family, _with_penalty(solver, problem, objective, penalty)
    if start is not None and objective.coordinates.mix is None:
        start = objective.coordinates.from_user(family, start)
    elif family.n_extras or family.needs_negative_eta:
        start = objective.null_params()  # zero is outside these models
    else:
        start = np.zeros(objective.n_params)
    if isinstance(solver, SGD):
        solution = solver.run(objective, start, random_state, 0, lasso)
    else:
        solution = solver.run(objective, start)

    reached = objective.at(solution.params, with_hessian=False)
    if not (np.isfinite(reached.value) and np.isfinite(reached.gradient).all()):
        problem.refuse_numbers()
    # The default solver says what is reachable.
    tolerance = Tolerance(MAX_RELATIVE_GAP[type(solver)] / 10)
    if lasso is not None:
        value, better = solution.history[-1], fit_penalized(problem, penalty, tolerance, None).solution
    else:
        centred = objective if isinstance(solver, IRLS) else replace(problem.objective(), ridge=objective.ridge)
        value, better = reached.value, auto.solve(centred, tolerance, certify_existence=True)
    best = min(better.history, default=value)
    if value - best <= MAX_RELATIVE_GAP[type(solver)] * value:
        return solution, ""
    digits = max(2, 1 - math.floor(math.log10(1 - best / value)))  # enough to tell the two apart
    return solution, (
        f"{solver} ended short of the optimum after {len(solution.history):,} iterations: the mean loss is "
        f"{value / objective.total_weight:.{digits}g}, where {best / objective.total_weight:.{digits}g} is reachable. "
        f'{solver.advice}, or use solver="auto".'
    )


def _with_penalty(
    solver: Textbook, problem: Problem, objective: Objective, penalty: Penalty
) -> tuple[Objective, Floats | None]:
    """The objective with the penalty's ridge, and any lasso strengths, if the solver can handle them."""
    if penalty.is_plain_ridge:
        return objective, None
    name = type(solver).__name__
    if penalty.has_bounds:
        raise InputError(f'{name} cannot keep coefficients within bounds. Use fit with solver="auto".')
    if penalty.l1_ratio and not isinstance(solver, SGD):
        raise InputError(f'{name} needs a smooth objective, and the lasso is not. Use solver="auto", or l1_ratio=0.')
    terms = problem.penalty_terms(penalty)
    if not terms.is_unbounded.all():
        raise InputError(f'{name} cannot apply an infinite penalty factor. Drop the column, or use solver="auto".')
    if isinstance(solver, IRLS):  # its objective is the default solver's
        return objective, None
    return replace(objective, ridge=terms.ridge), terms.lasso if penalty.l1_ratio else None
