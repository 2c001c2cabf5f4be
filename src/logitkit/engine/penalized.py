"""Fits with a penalty, for which an optimum always exists."""

from logitkit.arrays import Floats
from logitkit.engine.estimate import Fit
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.penalties import Penalty
from logitkit.solvers import auto
from logitkit.solvers.solution import Status, Tolerance


def minimize(problem: Problem, penalty: Penalty, tolerance: Tolerance, start: Floats | None) -> Fit:
    objective = problem.objective(penalty)
    start = None if start is None else objective.basis.from_user(problem.family, start)
    solution = auto.solve(objective, tolerance, start, wary=True)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if solution.status is not Status.CONVERGED:
        rebased = well_posed(problem, objective) if solution.status is Status.ILL_CONDITIONED else objective
        earlier = solution.history if rebased is objective else []
        solution = auto.solve(rebased, tolerance, solution.params if rebased is objective else None)
        objective, solution = rebased, solution._replace(history=earlier + solution.history)
    return Fit(objective, solution, "penalized")
