"""Run a textbook solver as written, and then measure how far from the optimum it ended."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.estimate import Fit
from logitkit.engine.problem import Problem
from logitkit.errors import InputError
from logitkit.objective import Objective
from logitkit.penalties import Penalty
from logitkit.solvers import auto
from logitkit.solvers.descent import GradientDescent
from logitkit.solvers.irls import IRLS
from logitkit.solvers.sgd import SGD
from logitkit.solvers.solution import Solution, Tolerance

Textbook = GradientDescent | SGD | IRLS
SOLVERS: dict[str, Textbook | None] = {"auto": None, "gd": GradientDescent(), "sgd": SGD(), "irls": IRLS()}
SHORT = {GradientDescent: 1e-4, SGD: 1e-4, IRLS: 1e-8}  # a relative excess of loss that is worth a warning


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
    source, family = problem.source, problem.family
    (totals,) = source.total(lambda chunk: (family.class_totals(chunk),))
    problem.class_totals = totals
    share = source.n_rows / (t + source.n_rows)
    objective = problem.objective(replace(penalty, alpha=penalty.alpha * share), centred=False)
    solution = replace(solver, n_iters=1).run(objective, start, random_state, t)
    if not np.isfinite(solution.params).all():
        problem.refuse_numbers()
    return Fit(objective, solution, penalty.method)


def run(
    solver: Textbook,
    problem: Problem,
    objective: Objective,
    start: Floats | None,
    random_state: Any,
    penalty: Penalty = Penalty(),
) -> tuple[Solution, str]:
    """The solution, and advice if it is short of the optimum."""
    family = problem.family
    if start is not None and objective.basis.mix is None:
        start = objective.basis.from_user(family, start)
    elif family.n_extras or family.needs_negative_eta:
        start = objective.null_params()  # zero is outside these models
    else:
        start = np.zeros(objective.n_params)
    if isinstance(solver, SGD):
        solution = solver.run(objective, start, random_state)
    else:
        solution = solver.run(objective, start)

    reached = objective.at(solution.params, with_hessian=False)
    if not (np.isfinite(reached.value) and np.isfinite(reached.gradient).all()):
        problem.refuse_numbers()
    if not isinstance(solver, IRLS):
        objective = replace(problem.objective(), ridge=objective.ridge)
    best = min(auto.solve(objective, Tolerance(SHORT[type(solver)] / 10), wary=True).history, default=reached.value)
    excess = 1 - best / reached.value if reached.value > 0 else 0.0
    if excess <= SHORT[type(solver)]:
        return solution, ""
    return solution, (
        f"{solver} ended short of the optimum after {len(solution.history):,} iterations: the loss could be at least "
        f'{100 * excess:.2g}% lower. {solver.advice}, or use solver="auto".'
    )
