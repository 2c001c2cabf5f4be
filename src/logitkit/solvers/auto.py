"""The default solver: a sample of the rows gives the start and the first Hessian, and all the rows give the answer.

The optimum for m of n rows, weighted to stand for them all, leaves the whole objective about

    (p / 2) (n / m)

above its minimum, for p coefficients, since twice a likelihood ratio is about chi-squared. So the sample is fitted only
that closely, from the fit of a sample of its own. `quasi_newton` does each fit. Wide rows are first fitted in
single precision (rounded.py), and rows in files or on a cluster go to few_reads.py.
"""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.solvers import few_reads, rounded
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance


def solve(
    objective: Objective, tolerance: Tolerance, start: Floats | None = None, certify_existence: bool = False
) -> Solution:
    """If `certify_existence`, a solution is CONVERGED only with proof that the optimum is finite and unique."""
    if start is None and (copy := rounded.rounded_copy(objective, tolerance)):
        of_copy = _solve(copy, Tolerance(rounded.COPY_SHARE * tolerance.relative), None, certify_existence=True)
        if solution := rounded.confirmed(objective, of_copy, tolerance):
            return solution
        start = of_copy.params
    return _solve(objective, tolerance, start, certify_existence)


def _solve(objective: Objective, tolerance: Tolerance, start: Floats | None, certify_existence: bool) -> Solution:
    sample = _sample(objective)
    begin: Floats | Point | None = None if start is None else _worth_starting_at(objective, start)
    if begin is None:
        begin, sample = _start(objective, sample)
    if few_reads.suits(objective):
        point = begin if isinstance(begin, Point) else objective.at(begin)
        return few_reads.solve(objective, point, tolerance, sample, certify_existence)
    return minimize(objective, begin, tolerance, sample, certify_existence)


def _worth_starting_at(objective: Objective, start: Floats) -> Point | None:
    """A start from other data, or from a sample that lacks an outlier, can be far worse than none."""
    point = objective.at(start)
    is_fair = point.value <= objective.null_value() or point.value <= objective.at(objective.null_params()).value
    return point if is_fair else None


def _sample(objective: Objective) -> Objective | None:
    tuning, n_params = objective.tuning, objective.n_params
    n_rows = objective.sample_size(max(tuning.ample_rows_per_param * n_params, tuning.ample_rows))
    if n_rows is None or not objective.is_factored:
        return None
    gives_start = n_rows >= tuning.rows_per_param_to_start * n_params
    return (
        objective.sample(n_rows) if gives_start or objective.hessian_cost >= tuning.min_cost_for_small_sample else None
    )


def _start(objective: Objective, sample: Objective | None) -> tuple[Floats | Point, Objective | None]:
    """A start, and the sample again unless it has turned out to be singular or misleading."""
    null = objective.null_params()
    if sample is None or sample.source.n_rows < objective.tuning.rows_per_param_to_start * objective.n_params:
        return null, sample
    if objective.source.is_remote:
        found, is_sound = sample.visit(_rough_optimum_or_ridge)
    else:
        found, is_sound = _rough_optimum(sample), True
    point = None if found is None else _worth_starting_at(objective, found)
    return (null, None) if point is None else (point, sample if is_sound else None)


def _rough_optimum_or_ridge(sample: Objective) -> tuple[Floats | None, bool]:
    """A start, and whether the sample gave it unaided. If not, it is tried with a ridge worth one row."""
    if (found := _rough_optimum(sample)) is not None:
        return found, True
    if sample.ridge is not None:
        return None, False

    def sums(chunk: Chunk) -> tuple[Floats, Floats]:
        weights = chunk.weights_or_ones()
        return chunk.matrix.gram_diagonal(weights), weights @ (chunk.matrix.to_sparse() != 0)

    # The row is one where the column is not zero. With less, a rare level of one outcome would start far out.
    squares, nonzero_weights = sample.source.total(sums)
    ridge = sample.mean_weight / 4 * np.divide(squares, nonzero_weights, out=np.ones(len(squares)), where=squares > 0)
    return _rough_optimum(replace(sample, ridge=ridge)), False


def _rough_optimum(sample: Objective) -> Floats | None:
    sampling_error = 0.5 * sample.n_params * sample.mean_weight
    start, smaller = _start(sample, _sample(sample))
    tolerance = Tolerance(0.1, sampling_error)
    solution = minimize(sample, start, tolerance, smaller, certify_existence=True, trust_decrement=True)
    # A sample that is separated still points the right way, and all the rows then judge how far.
    return solution.params if solution.status in (Status.CONVERGED, Status.DRIFTING) else None
