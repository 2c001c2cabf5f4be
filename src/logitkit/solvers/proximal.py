"""Proximal Newton: minimise a quadratic model of the loss plus the exact penalty, step there, and repeat.

The model's Hessian is a Gram matrix, from a sample of the rows while that serves, or else a product with the data.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.hessians import MIN_SIZE_TO_KEEP_FACTOR, FactoredGram, Gram, Products, SparseGram
from logitkit.solvers.line_search import MAX_TRIALS, ROUNDING, SUFFICIENT_DECREASE
from logitkit.solvers.objective import Point
from logitkit.solvers.quadratic import Hessian, Step
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import MAX_GRAM_SIZE, SymmetricLoss

ROUGH = Tolerance(1e-2)  # for a solution that is only a start
SOLUTIONS_PER_CONFIRMATION = 8
MAX_FACTORING_COST = 100  # in passes
SLOW = 0.1  # a step that leaves more of the gap than this had a poor model
MIN_ENTRIES_TO_SAMPLE = 1_000_000
ROWS_PER_PARAM = 60  # a Hessian from this many gains nearly two digits of the gap per pass
MIN_SAMPLE_ROWS = 4_000
CALL_COST = 500_000  # an iteration's overhead, in entries read


class ProximalNewton:
    """Keeps its point and its Hessian from one penalty to the next, so that a step along a path costs about a pass."""

    def __init__(self, loss: SymmetricLoss, start: Point, is_smooth: bool = False, is_orthogonal: bool = False) -> None:
        self.loss, self.point = loss, start
        # A smooth model is factored at every step, whereas a lasso's is mostly swept.
        is_cheap = loss.size < 500 or not is_smooth or loss.objective.hessian_cost < MAX_FACTORING_COST
        is_cheap = loss.size < 100 if is_orthogonal else is_cheap  # the diagonal is then a good preconditioner
        n_coefs = loss.size - loss.family.n_extras  # thresholds are too closely tied together for products to serve
        self.has_gram = n_coefs <= MAX_GRAM_SIZE and (is_cheap or not loss.has_products)
        self.keeps_factor = is_smooth and loss.size >= MIN_SIZE_TO_KEEP_FACTOR
        self.has_sparse_gram = loss.has_sparse_gram and not self.has_gram
        self.rows = (_sample(loss) if self.has_gram else None) or loss  # where Hessians come from
        self.hessian: Hessian | None = None
        self.formed_value, self.is_exact = start.value, False  # exact: from all the rows, at this point
        self.n_solved = self.n_doubts = 0
        self.ratio = 1.0  # how much of the gap the last step left
        self.waste = 0.0  # the iterations that a fresh Hessian might have saved

    def minimize(
        self, terms: PenaltyTerms, tolerance: Tolerance, guess: Floats | None = None, max_iterations: int = 300
    ) -> Solution:
        """Stop once the model promises less than `tolerance`, and take that last step without evaluating it."""
        history: list[float] = []
        if not (math.isfinite(self.point.value) and math.isfinite(np.add.reduce(self.point.gradient))):
            return Solution(self.point.params, Status.NOT_FINITE, history)
        if guess is not None and not self.has_gram:  # a pass here costs less than a solve from the last point
            trial = self.loss.at(guess, keep_rows=True)
            if trial.value + terms.change(self.point.params, guess) < self.point.value:
                self.point, self.is_exact = trial, False
                self.hessian = self.hessian if self.has_sparse_gram else None
        previous_gain, floor = 0.0, 1e-30 * self.loss.objective.total_weight
        while len(history) < max_iterations:
            hessian, point = self.hessian or self._form_hessian(), self.point
            value = point.value + terms.value(point.params)
            target = tolerance.at(value)
            step, guess = hessian.minimize(point, terms, target, guess), None
            ratio = self.ratio = min(step.gain / previous_gain, 1.0) if previous_gain > 0 else self.ratio

            # An inexact Hessian can hide part of the gap, and the slower the progress, the more.
            is_close = step.is_finished and step.gain * (1.0 if self.is_exact else max(1.0, 30 * ratio)) <= target
            if is_close and (tolerance is ROUGH or step.gain <= 1e-20 * value or self._confirms(step)):
                return Solution(step.to, Status.CONVERGED, [*history, value - step.gain])
            if value < floor:
                return Solution(point.params, Status.DRIFTING, history)

            self.point, length = self._search(step, terms, value)
            history.append(self.point.value + terms.value(self.point.params))
            if not length and self.is_exact:
                is_close = step.gain <= tolerance.relative * value
                return Solution(point.params, Status.CONVERGED if is_close else Status.STALLED, history)
            if is_close or not length:
                self.rows, self.hessian = self.rows if length and self.n_doubts < 2 else self.loss, None
            else:
                self._keep_hessian(point, length < 1 or (previous_gain > 0 and ratio > SLOW), previous_gain > 0)
            previous_gain = step.gain
        return Solution(self.point.params, Status.ITERATION_LIMIT, history)

    def _confirms(self, step: Step) -> bool:
        """Whether no outlier hides the gap, by lending curvature that it has lost since, or would lose in this step.

        Along a path, what is dear in this is done only now and then, until there has been a reason for doubt.
        """
        self.n_solved += 1
        is_due = self.n_doubts > 0 or self.n_solved % SOLUTIONS_PER_CONFIRMATION == 1
        if not (is_due or self.loss.source.is_small):
            return True
        rows, change = self.loss if self.loss.is_sparse else self.rows, step.to - self.point.params
        point = self.point if rows is self.loss and self.point.losses else rows.at(self.point.params, keep_rows=True)
        excess = np.ones(len(change))  # of the model's curvature over the present one
        if is_due and self.hessian and not self.is_exact:
            if self.has_gram and not rows.has_products:  # `hessian_diagonal` is then only a stand-in
                now = rows.gram(point).diagonal()
            else:
                now = rows.objective.with_extras(point, rows.hessian_diagonal(point)[0])
            excess = np.fmax(self.hessian.diagonal / now, 1.0, out=excess, where=change != 0)
        is_doubtful = bool(excess.max() > 10 or rows.n_uncertified(point, change * excess))
        self.n_doubts += is_doubtful
        return not is_doubtful

    def _form_hessian(self) -> Hessian:
        rows, point = self.rows, self.point
        self.formed_value, self.waste, is_sampled = point.value, 0.0, rows is not self.loss
        self.is_exact = not is_sampled
        if not self.has_gram:
            self.point = point if point.losses else rows.at(point.params, keep_rows=True)
            self.hessian = (SparseGram if self.has_sparse_gram else Products)(rows, self.point)
            if isinstance(self.hessian, SparseGram):  # it pays only if many rows share each pair of columns
                self.has_sparse_gram = 2 * self.hessian.matrix.nnz < rows.source.n_rows * rows.source.entries_per_row
            return self.hessian
        gram = rows.gram(point._replace(losses=None) if is_sampled else point, rough=is_sampled and not rows.is_sparse)
        if is_sampled and rows.is_sparse and rows.has_products:  # a sample misjudges the size of a rare column
            diagonal = self.loss.hessian_diagonal(point)[0].ravel()
            scale = np.sqrt(np.where(gram.diagonal() > 0, diagonal / gram.diagonal(), 0.0))
            gram *= np.outer(scale, scale)
            np.fill_diagonal(gram, diagonal)
        if is_sampled and point.gradient[gram.diagonal() == 0].any():  # or misses it
            self.rows = self.loss
            return self._form_hessian()
        self.hessian = FactoredGram(gram) if self.keeps_factor else Gram(gram)
        return self.hessian

    def _keep_hessian(self, before: Point, was_poor: bool, was_repeated: bool) -> None:
        """Keep it until doing so has cost as much as a new one would, and likewise the sample that it came from."""
        point, hessian, self.is_exact = self.point, self.hessian, False
        has_moved = abs(point.value - self.formed_value) > 0.1 * point.value
        self.waste += was_repeated + 3 * was_poor + 3 * (abs(point.value - before.value) > 0.1 * point.value)
        is_worn = was_poor and not has_moved and self.waste >= self._cost(self.loss)
        is_due = has_moved or self.rows is self.loss
        cost = self._cost(self.rows)
        if self.has_sparse_gram:
            self.hessian = None if self.waste >= 2 * self.loss.source.gram_cost else hessian
        elif not isinstance(hessian, Gram) or (is_due and (cost <= 1 or self.waste >= cost)):
            self.hessian = None
        elif is_worn or not hessian.learn(point.params - before.params, point.gradient - before.gradient):
            self.rows, self.hessian = self.loss, None

    def _cost(self, rows: SymmetricLoss) -> float:
        """The time of a Gram matrix of these rows, in iterations."""
        source, n_grams = self.loss.source, math.comb(max(rows.n_coef_rows, 2), 2)
        entries, square = source.entries_per_row + 8 * rows.n_coef_rows, rows.size**2
        gram = n_grams * (2 * rows.source.n_rows * entries * source.gram_cost + CALL_COST / 10) + 5 * square
        return gram / (source.n_rows * entries * math.sqrt(rows.n_coef_rows) + 4 * square + CALL_COST)

    def _search(self, step: Step, terms: PenaltyTerms, value: float) -> tuple[Point, float]:
        """Back off until the objective falls enough. Returns the present point if it never does."""
        point, length = self.point, 1.0
        direction = step.to - point.params
        slope = float(point.gradient.dot(direction))
        promise = slope + terms.change(point.params, step.to)
        for _ in range(MAX_TRIALS if promise < 0 else 0):
            trial = self.loss.at(step.to if length == 1 else point.params + length * direction)
            rise = trial.value - point.value
            if abs(rise) <= ROUNDING * value:
                rise = 0.5 * length * (slope + float(trial.gradient.dot(direction)))
            rise += terms.change(point.params, trial.params)
            if rise <= SUFFICIENT_DECREASE * length * promise:
                return trial, length
            length *= 0.5 if rise < value else 0.1
        return point, 0.0


def start_from_sample(loss: SymmetricLoss, terms: PenaltyTerms, x: Floats) -> Floats:
    """The optimum for a sample of the rows, if they are enough to say anything; otherwise `x`."""
    sample = None if loss.is_sparse or loss.family.needs_negative_eta else _sample(loss)
    if sample is None or sample.source.n_rows < ROWS_PER_PARAM / 2 * loss.size:
        return x
    solver = ProximalNewton(sample, sample.at(x))
    solution = solver.minimize(terms, ROUGH, max_iterations=6)
    return solution.params if solution.status is Status.CONVERGED else x


def _sample(loss: SymmetricLoss) -> SymmetricLoss | None:
    source = loss.source
    n_rows = max(ROWS_PER_PARAM * loss.size, MIN_SAMPLE_ROWS, min(source.n_rows // 32, 10 * MIN_SAMPLE_ROWS))
    n_rows = min(n_rows, max(source.n_rows // 8, n_rows // 6))
    is_worthwhile = source.n_rows * source.entries_per_row >= MIN_ENTRIES_TO_SAMPLE and 3 * n_rows <= source.n_rows
    return loss.sample(n_rows) if is_worthwhile else None
