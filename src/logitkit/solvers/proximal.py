"""Proximal Newton, for the lasso, bounds and paths. With the loss's gradient g and Hessian H at x, it repeats:

    direction   d minimises g'd + d'H d / 2 + penalty(x + d)     subproblem.py
    stop        if that promises a small gain, confirmed
    step        x <- x + t d, with t = 1 if that helps           line_search.py
    update H    correct it, or drop it to take a new one

H is a Gram matrix, from a sample of the rows while that serves, or else the data themselves. See Lee, Sun and
Saunders (2014), Proximal Newton-type methods for minimizing composite functions, SIAM Journal on Optimization 24(3).
"""

import math
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.line_search import armijo
from logitkit.solvers.objective import Point
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.sparse_subproblem import SparseColumns
from logitkit.solvers.subproblem import FactoredGram, Gram, Products, Step, Subproblem
from logitkit.solvers.symmetric import SymmetricLoss
from logitkit.tuning import PROXIMAL_OVERHEAD, ROW_FUNCTION_COST

ROUGH = Tolerance(1e-2)  # for a solution that is only a start, and is not confirmed
MAX_ITERATIONS = 300
RATE_MARGIN = 30  # an inexact Hessian can hide part of the gap, and the slower the progress, the more
MAX_EXCESS_CURVATURE = 10  # of H over the present Hessian, in any coefficient that moves
ROUNDING_GAIN = 1e-20  # of the objective: a gain this small needs no confirming
VANISHED_LOSS = 1e-30  # of the total weight: the data are separated


class HeldHessian(NamedTuple):
    subproblem: Subproblem | SparseColumns
    loss_then: float  # where it was taken
    is_exact: bool  # whether it is from all the rows, at the present point
    waste: float = 0.0  # the iterations that a new one might have saved


class ProximalNewton:
    """Keeps its point and its Hessian from one penalty to the next, so that a step along a path costs about a pass."""

    def __init__(
        self,
        loss: SymmetricLoss,
        start: Point,
        is_smooth: bool = False,
        is_path: bool = False,
        is_orthogonal: bool = False,
    ) -> None:
        """`is_smooth` says that the penalty is only a ridge, `is_orthogonal` that the columns are principal axes."""
        self.loss, self.point, self.tuning = loss, start, loss.objective.tuning
        self.has_gram = _prefers_gram(loss, is_smooth, is_path, is_orthogonal)
        self.keeps_factor = is_smooth and loss.size >= self.tuning.min_size_to_keep_factor
        self.has_columns = loss.has_columns and not is_smooth
        self.rows = (loss.sample if self.has_gram else None) or loss  # where Hessians come from
        self.hessian: HeldHessian | None = None
        self.last_sampled: Floats | None = None  # a sparse sample's Gram matrix, until it has been used again
        self.n_solved = self.n_doubts = 0
        self.keeps_rows = False  # whether every point holds its rows' terms, though no Hessian needs them
        self.rate = 1.0  # the share of the gap that the last step left

    def minimize(
        self,
        terms: PenaltyTerms,
        tolerance: Tolerance,
        guess: Floats | None = None,
        max_iterations: int = MAX_ITERATIONS,
    ) -> Solution:
        """Stop once a step promises less than `tolerance`, and take that last step without evaluating it."""
        history: list[float] = []
        if not (math.isfinite(self.point.value) and math.isfinite(np.add.reduce(self.point.gradient))):
            return Solution(self.point.params, Status.NOT_FINITE, history)
        previous_gain = 0.0
        while len(history) < max_iterations:
            # Direction.
            hessian = self.hessian = self.hessian or self._take_hessian()
            point = self.point
            value = point.value + terms.value(point.params)
            target = tolerance.at(value)
            step, guess = hessian.subproblem.minimize(point, terms, target, guess), None
            if previous_gain > 0:
                self.rate = min(step.gain / previous_gain, 1.0)

            # Stop?
            is_close = self._is_close(step, target, hessian.is_exact)
            if is_close and (tolerance is ROUGH or step.gain <= ROUNDING_GAIN * value or self._confirms(hessian, step)):
                matrix = hessian.subproblem.matrix if isinstance(hessian.subproblem, Gram) else None
                last = Point(point.params, point.value, point.gradient, matrix)
                return Solution(step.to, Status.CONVERGED, [*history, value - step.gain], last)
            if value < VANISHED_LOSS * self.loss.objective.total_weight:
                return Solution(point.params, Status.DRIFTING, history)

            # Step.
            direction = step.to - point.params
            found = armijo(self.evaluate, point, direction, step.to, float(point.gradient.dot(direction)), terms)
            self.point, length = found[:2] if found else (point, 0.0)
            history.append(self.point.value + terms.value(self.point.params))
            if not found and hessian.is_exact:
                is_close = step.gain <= tolerance.relative * value
                return Solution(point.params, Status.CONVERGED if is_close else Status.STALLED, history)

            # Update the Hessian.
            if not found or (is_close and self.n_doubts > 1):  # the sample may be at fault
                self.rows, self.hessian = self.loss, None
            elif is_close:
                self.hessian = None
            else:
                self.hessian = self._kept_hessian(hessian, point, was_cut=length < 1, was_first=not previous_gain > 0)
            previous_gain = step.gain
        return Solution(self.point.params, Status.ITERATION_LIMIT, history)

    def evaluate(self, x: Floats) -> Point:
        return self.loss.at(x, self.keeps_rows)

    def move_to(self, point: Point) -> None:
        self.point, self.hessian = point, self.hessian and self.hessian._replace(is_exact=False)

    def finish_from(self, point: Point, terms: PenaltyTerms, tolerance: Tolerance) -> Solution:
        """One step from another point than the solver's. It has CONVERGED if it is small enough to be a last step."""
        self.hessian = self.hessian or self._take_hessian()
        value = point.value + terms.value(point.params)
        step = self.hessian.subproblem.minimize(point, terms, tolerance.at(value), None)
        is_close = self._is_close(step, tolerance.at(value), is_exact=False)
        return Solution(step.to, Status.CONVERGED if is_close else Status.ITERATION_LIMIT, [value - step.gain])

    def _is_close(self, step: Step, target: float, is_exact: bool) -> bool:
        return step.is_finished and step.gain * (1.0 if is_exact else max(1.0, RATE_MARGIN * self.rate)) <= target

    def _confirms(self, hessian: HeldHessian, step: Step) -> bool:
        """Whether no outlier hides the gap, by lending curvature that it has lost since, or would lose in this step.

        Along a path, the dear part of this is done only now and then, until there has been a reason for doubt.
        """
        is_due = self.n_doubts > 0 or self.n_solved % self.tuning.solutions_per_confirmation == 0
        self.n_solved += 1
        if not (is_due or self.loss.source.is_small):
            return True
        rows, change = self.loss if self.loss.is_sparse else self.rows, step.to - self.point.params
        point = self.point if rows is self.loss and self.point.losses else rows.at(self.point.params, keep_rows=True)
        excess = np.ones(len(change))  # of the held curvature over the present one
        if is_due and isinstance(hessian.subproblem, Gram) and not hessian.is_exact:
            if not rows.has_products:  # `hessian_diagonal` is then only a stand-in
                now = rows.gram(point).diagonal()
            else:
                now = rows.objective.with_extras(point, rows.hessian_diagonal(point)[0])
            excess = np.fmax(hessian.subproblem.diagonal / now, 1.0, out=excess, where=change != 0)
        if excess.max() > MAX_EXCESS_CURVATURE or rows.n_uncertified(point, change * excess):
            self.n_doubts += 1
            return False
        return True

    def _take_hessian(self) -> HeldHessian:
        loss = self.loss
        subproblem: Subproblem | SparseColumns
        if self.has_gram:
            gram = None if self.rows is loss else self._sampled_gram()
            if gram is None:
                self.rows, gram = loss, loss.gram(self.point)
            subproblem = FactoredGram(gram) if self.keeps_factor else Gram(gram)
        else:
            self.point = self.point if self.point.losses else loss.at(self.point.params, keep_rows=True)
            subproblem = (SparseColumns if self.has_columns else Products)(loss, self.point)
        return HeldHessian(subproblem, self.point.value, is_exact=self.rows is loss)

    def _sampled_gram(self) -> Floats | None:
        """None if the sample misses a column that has to move."""
        sample, point, gram = self.rows, self.point, self.last_sampled
        if gram is None:
            gram = sample.gram(point._replace(losses=None), rough=not sample.is_sparse)
        if sample.is_sparse and sample.has_products:
            # A sample misjudges the size of a rare column, so it gives only the correlations, and those serve twice.
            self.last_sampled = gram if self.last_sampled is None else None
            diagonal = self.loss.hessian_diagonal(point)[0].ravel()
            scale = np.sqrt(np.where(gram.diagonal() > 0, diagonal / gram.diagonal(), 0.0))
            gram = gram * scale
            gram *= scale[:, None]
            np.fill_diagonal(gram, diagonal)
        return None if point.gradient[gram.diagonal() == 0].any() else gram

    def _kept_hessian(self, hessian: HeldHessian, before: Point, was_cut: bool, was_first: bool) -> HeldHessian | None:
        """Keep it until doing so has cost as much as a new one would, and likewise the sample that it came from."""
        point, tuning, gram, waste = self.point, self.tuning, hessian.subproblem, hessian.waste
        was_poor = was_cut or (not was_first and self.rate > tuning.poor_rate)
        if not was_first:  # a new Hessian might have needed no second step for this penalty
            waste += 1
        if was_poor:
            waste += tuning.poor_step_cost
        if abs(point.value - before.value) > tuning.stale_fall * point.value:
            waste += tuning.poor_step_cost
        kept = HeldHessian(gram, hessian.loss_then, False, waste)
        if not isinstance(gram, Gram):
            return None
        is_stale = abs(point.value - hessian.loss_then) > tuning.stale_fall * point.value
        cost = _gram_cost(self.loss, self.rows)
        if (is_stale or self.rows is self.loss) and (cost <= 1 or waste >= cost):
            return None
        is_poor_sample = was_poor and not is_stale and waste >= _gram_cost(self.loss, self.loss)
        if is_poor_sample or not gram.learn(point.params - before.params, point.gradient - before.gradient):
            self.rows = self.loss
            return None
        return kept


def start_from_sample(loss: SymmetricLoss, terms: PenaltyTerms, x: Floats) -> Floats:
    """The optimum for a sample of the rows, if they are enough to say anything; otherwise `x`."""
    tuning = loss.objective.tuning
    sample = None if loss.is_sparse or loss.family.needs_negative_eta else loss.sample
    if sample is None or sample.source.n_rows < tuning.rows_per_param_to_start * loss.size:
        return x
    solution = ProximalNewton(sample, sample.at(x)).minimize(terms, ROUGH, max_iterations=tuning.max_start_iterations)
    return solution.params if solution.status is Status.CONVERGED else x


def _prefers_gram(loss: SymmetricLoss, is_smooth: bool, is_path: bool, is_orthogonal: bool) -> bool:
    """Whether to hold the Hessian as a dense matrix, and not as products with the data."""
    tuning = loss.objective.tuning
    is_dense_lasso_path = is_path and not (is_smooth or loss.is_sparse)
    most = tuning.max_dense_path_gram_size if is_dense_lasso_path else tuning.max_gram_size
    # An ordinal model's thresholds do not count: they are too closely tied together for products to serve.
    if loss.size - loss.family.n_extras > most:
        return False
    if not loss.has_products:
        return True
    if is_orthogonal:
        return loss.size < tuning.max_orthogonal_gram_size
    if not is_smooth:  # a lasso's matrix is mostly swept, whereas a ridge's is factored at every step
        return True
    return loss.size < tuning.cheap_ridge_gram_size or loss.objective.hessian_cost < tuning.max_ridge_gram_cost


def _gram_cost(loss: SymmetricLoss, rows: SymmetricLoss) -> float:
    """The time of a Gram matrix of `rows`, in iterations on `loss`. Both are estimated in entries read."""
    source, n_grams = loss.source, math.comb(max(rows.n_coef_rows, 2), 2)
    entries, square = source.entries_per_row + ROW_FUNCTION_COST * rows.n_coef_rows, rows.size**2
    gram = n_grams * (2 * rows.source.n_rows * entries * source.gram_cost + PROXIMAL_OVERHEAD / 10) + 5 * square
    return gram / (source.n_rows * entries * math.sqrt(rows.n_coef_rows) + 4 * square + PROXIMAL_OVERHEAD)
