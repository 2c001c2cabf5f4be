"""The log link's optimum may lie on the edge of the model, where some row's probability is 1."""

from dataclasses import replace

from logitkit.objective import Objective
from logitkit.solvers import auto
from logitkit.solvers.solution import Solution, Status, Tolerance

SHARES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-11)


def approach_edge(objective: Objective, tolerance: Tolerance) -> Solution:
    """Count an ever smaller share of each event as a non-event. That is a barrier method, with no new loss."""
    params, status = objective.null_params(), Status.ON_EDGE
    history: list[float] = []
    for share in SHARES:
        softened = objective.source.map(lambda chunk, share=share: chunk._replace(y=chunk.y * (1 - share)))  # type: ignore[misc]
        solution = auto.minimize(replace(objective, source=softened), params, Tolerance(tolerance.relative / 100))
        assert solution.last is not None
        params, history = solution.last.params, history + solution.history  # an unevaluated step may cross the edge
        if solution.status is not Status.CONVERGED:
            status = solution.status
    inside = auto.minimize(objective, params, tolerance, wary=True)
    return inside if inside.status is Status.CONVERGED else Solution(params, status, history)
