"""Wide data take many passes, each at the speed of memory. A copy in single precision halves their time.

The copy's optimum is checked by one pass over the real rows. With e the difference between the two gradients, the
real gap is at most

    (sqrt(the copy's gap) + sqrt(e' H^-1 e / 2))^2,

so the fit stands if the second term is small. If not, it is only a start.
"""

import math
from dataclasses import replace

from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.sources import MemorySource

COPY_SHARE, ROUNDING_SHARE = 0.8, 0.01  # of the target, for the two terms: their roots add up to less than 1


def rounded_copy(objective: Objective, tolerance: Tolerance) -> Objective | None:
    """None unless a copy would repay its time and be precise enough."""
    source, tuning = objective.source, objective.tuning
    if source.entries_per_row < tuning.min_entries_per_row_to_round or math.isfinite(tolerance.absolute):
        return None
    if not (isinstance(source, MemorySource) and objective.family.is_glm and objective.has_exact_hessian):
        return None
    if not tuning.min_entries_to_round <= source.n_rows * source.entries_per_row <= tuning.max_entries_to_round:
        return None
    # The check needs a ridge, or the factored Hessian that a sample gives.
    has_sample = tuning.max_sample_share * source.n_rows >= tuning.min_rows_per_param * objective.n_params
    if objective.ridge is None and not has_sample:
        return None
    matrix = source.whole.matrix.rounded(source.n_jobs)
    return None if matrix is None else replace(objective, source=source.map(lambda whole: whole.with_matrix(matrix)))


def confirmed(objective: Objective, of_copy: Solution, tolerance: Tolerance) -> Solution | None:
    """The copy's solution as one of `objective`, or None if it is not."""
    if of_copy.status is not Status.CONVERGED or of_copy.last is None:
        return None
    point, curvature = objective.at(of_copy.last.params), of_copy.curvature
    error = point.gradient - of_copy.last.gradient
    gap = 0.5 * error.dot(curvature.solve(error)) if isinstance(curvature, Cholesky) else objective.gap_bound(error)
    if not gap <= ROUNDING_SHARE * tolerance.at(point.value):
        return None
    shift = point.value - of_copy.last.value
    return of_copy._replace(history=[value + shift for value in of_copy.history], last=point)
