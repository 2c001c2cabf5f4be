"""The default solver: a subsample gives the start and the preconditioner, and all the rows give the answer."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

# Tuned on the dense lanes of the benchmark.
SHRINK = 8
MIN_ENTRIES_TO_SAMPLE = 300_000
ROWS_PER_PARAM_FOR_HESSIAN = 8
ROWS_PER_PARAM_FOR_START = 30
ROWS_PER_PARAM_AT_MOST = 1_000  # a Hessian from this many gains three digits of the gap per pass
MAX_SAMPLE_ENTRIES = 1 << 24


def solve(
    objective: Objective, tolerance: Tolerance, start: Floats | None = None, certify_existence: bool = False
) -> Solution:
    """If `certify_existence`, a solution is CONVERGED only with proof that the optimum is finite and unique."""
    sample = _sample(objective)
    begin: Floats | Point | None = None if start is None else _worth_starting_at(objective, start)
    if begin is None:
        begin, sample = _start(objective, sample)
    return minimize(objective, begin, tolerance, sample, certify_existence)


def _worth_starting_at(objective: Objective, start: Floats) -> Point | None:
    """A start from other data, or from a sample that lacks an outlier, can be far worse than none."""
    point = objective.at(start)
    is_fair = point.value <= objective.null_value() or point.value <= objective.at(objective.null_params()).value
    return point if is_fair else None


def _sample(objective: Objective) -> Objective | None:
    source, n_params = objective.source, objective.n_params
    if not objective.is_factored or source.n_rows * (source.entries_per_row + 16) < MIN_ENTRIES_TO_SAMPLE:
        return None
    enough = min(max(ROWS_PER_PARAM_AT_MOST * n_params, 30_000), MAX_SAMPLE_ENTRIES / source.entries_per_row)
    n_rows = max(min(source.n_rows / SHRINK, enough), ROWS_PER_PARAM_FOR_HESSIAN * n_params, 500)
    if n_rows < ROWS_PER_PARAM_FOR_START * n_params and objective.hessian_cost < 5:
        return None  # too few for a start, and not needed for a Hessian
    return objective.sample(int(n_rows)) if 3 * n_rows <= source.n_rows else None


def _start(objective: Objective, sample: Objective | None) -> tuple[Floats | Point, Objective | None]:
    """A start, and the sample again unless it has turned out to be singular or misleading."""
    null = objective.null_params()
    if sample is None or sample.source.n_rows < ROWS_PER_PARAM_FOR_START * objective.n_params:
        return null, sample
    if objective.source.is_remote:
        found, is_sound = sample.visit(_start_at_any_price)
    else:
        found, is_sound = _rough_optimum(sample), True
    point = None if found is None else _worth_starting_at(objective, found)
    return (null, None) if point is None else (point, sample if is_sound else None)


def _start_at_any_price(sample: Objective) -> tuple[Floats | None, bool]:
    """Where passes are dear, even a singular or separated sample gives a start, with a ridge worth a few rows."""
    if (found := _rough_optimum(sample)) is not None:
        return found, True
    (squares,) = sample.source.total(lambda chunk: (chunk.matrix.gram_diagonal(chunk.weights_or_ones()),))
    ridge = np.where(squares > 0, squares, 1.0) / sample.source.n_rows
    return _rough_optimum(replace(sample, ridge=ridge)) if sample.ridge is None else None, False


def _rough_optimum(sample: Objective) -> Floats | None:
    # The sample's optimum is about n_params / 2 of its own rows' weights from the true one, so closer is wasted.
    noise = 0.5 * sample.n_params * sample.total_weight / sample.source.n_rows
    start, smaller = _start(sample, _sample(sample))
    solution = minimize(sample, start, Tolerance(0.1, noise), smaller, certify_existence=True, trust_decrement=True)
    # A sample that is separated still points the right way, and all the rows then judge how far.
    return solution.params if solution.status in (Status.CONVERGED, Status.DRIFTING) else None
