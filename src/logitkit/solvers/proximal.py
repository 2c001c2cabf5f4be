"""Proximal Newton: minimise a quadratic model of the loss plus the exact penalty, step there, and repeat.

The model's Hessian is a Gram matrix, from a sample of the rows while that serves, or else a product with the data.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective import Point
from logitkit.objective.symmetric import SymmetricLoss
from logitkit.penalties import Terms
from logitkit.solvers.line_search import MAX_TRIALS, ROUNDING, SUFFICIENT_DECREASE
from logitkit.solvers.quadratic import Gram, Products, Step
from logitkit.solvers.solution import Solution, Status, Tolerance

MAX_ITERATIONS = 300
SLOW = 0.1  # a step that leaves more of the gap than this had a poor model
MIN_ENTRIES_TO_SAMPLE = 1_000_000
ROWS_PER_PARAM = 60  # a Hessian from this many gains nearly two digits of the gap per pass
MIN_SAMPLE_ROWS = 4_000


class ProximalNewton:
    """Keeps its point and its Hessian from one penalty to the next, so that a step along a path costs about a pass."""

    def __init__(self, loss: SymmetricLoss, start: Floats) -> None:
        self.loss, self.point = loss, loss.at(start)
        self.sample = _sample(loss)
        self.hessian: Gram | Products | None = None
        self.formed_at, self.waste = self.point, 0.0  # waste: the passes that a fresh Hessian might have saved

    def minimize(self, terms: Terms, tolerance: Tolerance, guess: Floats | None = None) -> Solution:
        """Stop once the model promises less than `tolerance`, and take that last step without evaluating it."""
        history: list[float] = []
        if not (math.isfinite(self.point.value) and math.isfinite(np.add.reduce(self.point.gradient))):
            return Solution(self.point.params, Status.NOT_FINITE, history)
        previous_gain, floor = 0.0, 1e-30 * self.loss.objective.total_weight
        while len(history) < MAX_ITERATIONS:
            point, hessian = self.point, self.hessian or self._form_hessian()
            value = point.value + terms.value(point.params)
            target = tolerance.at(value)
            step = hessian.minimize(point, terms, target, point.params if guess is None else guess)
            is_exact = self.sample is None and self.formed_at is point
            ratio = min(step.gain / previous_gain, 1.0) if previous_gain > 0 else 1.0
            guess = None

            # An inexact Hessian can hide part of the gap, and the slower the progress, the more.
            if step.is_finished and step.gain * (1.0 if is_exact else max(1.0, 30 * ratio)) <= target:
                # A row deep in its tail lends curvature that a step or two will take away.
                is_settled = ratio < SLOW or not self.loss.n_strained(point, step.to - point.params)
                if is_settled or step.gain <= 1e-20 * value:
                    return Solution(step.to, Status.CONVERGED, [*history, value - step.gain])
            if value < floor:
                return Solution(point.params, Status.DRIFTING, history)

            reached, length = self._search(step, terms, value)
            if reached is point and is_exact:
                is_close = step.gain <= tolerance.relative * value
                return Solution(point.params, Status.CONVERGED if is_close else Status.STALLED, [*history, value])
            history.append(reached.value + terms.value(reached.params))
            self._move(reached, length < 1 or (previous_gain > 0 and ratio > SLOW), previous_gain > 0)
            previous_gain = step.gain
        return Solution(self.point.params, Status.ITERATION_LIMIT, history)

    def _form_hessian(self) -> Gram | Products:
        loss, point = self.loss, self.point
        if not loss.has_gram:
            self.hessian = Products(loss, point)
        elif self.sample is None:
            self.hessian = Gram(loss.gram(point))
        else:
            self.hessian = Gram(self.sample.gram(point._replace(locals=None)))
            if (self.hessian.matrix.diagonal()[point.gradient != 0] == 0).any():  # it missed a rare column
                self.sample = None
                return self._form_hessian()
        self.formed_at, self.waste = point, 0.0
        return self.hessian

    def _move(self, reached: Point, was_poor: bool, was_repeated: bool) -> None:
        """Go to `reached`, and keep the Hessian until doing so has cost as many passes as a new one would."""
        point, self.point = self.point, reached
        cost = full_cost = self.loss.source.gram_cost * self.loss.n_rows / 2 * (1 + (self.loss.n_rows == 1))
        if self.sample is not None:
            cost *= self.sample.source.n_rows / self.loss.source.n_rows
        has_moved = abs(reached.value - self.formed_at.value) > 0.1 * reached.value
        self.waste += 3 * was_poor + was_repeated + 3 * has_moved
        if reached is point or (self.sample is not None and was_poor and not has_moved and self.waste >= full_cost):
            self.sample = self.hessian = None
        elif isinstance(self.hessian, Products) or (cost <= 1 and self.sample is None) or (self.waste >= cost and (self.sample is None or has_moved)):
            self.hessian = None
        elif isinstance(self.hessian, Gram):
            self.hessian.learn(reached.params - point.params, reached.gradient - point.gradient)

    def _search(self, step: Step, terms: Terms, value: float) -> tuple[Point, float]:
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


def _sample(loss: SymmetricLoss) -> SymmetricLoss | None:
    source = loss.source
    n_rows = max(ROWS_PER_PARAM * loss.size, MIN_SAMPLE_ROWS)
    n_rows = min(n_rows, max(source.n_rows // 8, n_rows // 6))
    is_worthwhile = source.n_rows * source.entries_per_row >= MIN_ENTRIES_TO_SAMPLE and 3 * n_rows <= source.n_rows
    return loss.sample(n_rows) if loss.has_gram and is_worthwhile else None
