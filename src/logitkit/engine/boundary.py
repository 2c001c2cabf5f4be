"""The log link's optimum may lie on the edge of the model, where some row's probability is 1."""

from dataclasses import replace

from logitkit.solvers.objective import Objective
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

SHARES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-11)


def softened(objective: Objective, share: float) -> Objective:
    """Count `share` of each event as a non-event. That is a barrier at the edge, with no new loss."""
    return replace(objective, source=objective.source.map(lambda chunk: chunk._replace(y=chunk.y * (1 - share))))


def approach_edge(objective: Objective, tolerance: Tolerance) -> Solution:
    """Follow the optimum as the barrier is lowered."""
    params, status = objective.null_params(), Status.ON_EDGE
    history: list[float] = []
    for share in SHARES:
        solution = minimize(softened(objective, share), params, Tolerance(tolerance.relative / 100))
        assert solution.last is not None
        params, history = solution.last.params, history + solution.history  # an unevaluated step may cross the edge
        if solution.status is not Status.CONVERGED:
            status = solution.status
    inside = minimize(objective, params, tolerance, certify_existence=True)
    return inside if inside.status is Status.CONVERGED else Solution(params, status, history)
