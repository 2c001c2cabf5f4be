"""Minimise a quadratic model of the loss plus the penalty.

On a face, where no coefficient changes sign or meets a bound, that is a linear system. Steps are projected onto the
face, which shrinks until its minimum is inside it; only then are new coefficients let in. So the result is exact
however the columns are scaled or correlated, where coordinate descent alone would crawl.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.objective import Point

DAMPING = 0.03
MAX_FACES = 1_000
MAX_PROMISE = 1e12  # in objectives; a column whose rows are all fitted with certainty would promise infinity


class Step(NamedTuple):
    to: Floats
    gain: float  # by how much the model falls
    is_finished: bool = True  # false if the model could fall much further


class Hessian(ABC):
    diagonal: Floats
    slack: float  # a gain that is not negligible will do once a Newton step promises no more than this share of it

    @abstractmethod
    def times(self, step: Floats) -> Floats: ...

    @abstractmethod
    def solve(self, free: Bools, ridge: Floats, slopes: Floats, negligible: float) -> Floats:
        """(H + ridge)^-1 slopes in the free coordinates, and 0 in the others."""

    def damping(self, slopes: Floats, value: float, negligible: float) -> float:
        """A face may be singular, and damping keeps its steps in scale. Near the end it would hide part of the gap."""
        size = float(np.sum(slopes**2 / self.diagonal, where=self.diagonal > 0))
        return (
            DAMPING * math.sqrt(size / value if size < value else 1.0) if size > 2 * len(slopes) * negligible else 0.0
        )

    def approach(
        self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None
    ) -> tuple[Step, Floats]:
        """A cheap step that finds about the right face, and the model's gradient after it."""
        return Step(point.params, 0.0, False), point.gradient

    def minimize(self, point: Point, terms: PenaltyTerms, negligible: float, guess: Floats | None) -> Step:
        """The minimum of the model at `point`. Only a gain near `negligible` is accurate."""
        if terms.is_smooth:
            slopes: Floats = point.gradient + terms.ridge * point.params
            direction = -self.solve(np.ones(len(slopes), bool), terms.ridge, slopes, negligible)
            return Step(point.params + direction, -0.5 * float(slopes.dot(direction)))
        (x, gain, is_finished), gradient = self.approach(point, terms, negligible, guess)
        if is_finished:
            return Step(x, gain)
        free, gain_before, caution = None, gain, 1.0
        most = MAX_PROMISE * max(point.value + terms.value(point.params), 1e-300)
        for _ in range(MAX_FACES):
            slopes = terms.slopes(x, gradient)
            free = terms.is_smooth_at(x) | (slopes != 0) if free is None else free
            pulls = slopes * free
            damping = caution * self.damping(pulls, point.value, negligible) * self.diagonal
            added = terms.ridge + damping + pulls / most * pulls
            direction = -self.solve(free, added, pulls, negligible - gain) if free.any() else 0 * x
            step, change, is_stopped = self._project(x, slopes, direction, terms)
            x, gradient, gain, promise = step.to, gradient + change, gain + step.gain, -0.5 * slopes.dot(direction)
            if step.gain > 0 and not is_stopped.any() and direction.dot(damping * direction) > promise:
                caution *= 0.01  # the damping held the step back more than the curvature did
            elif gain > negligible and step.gain > 0 and promise <= self.slack * gain:
                return Step(x, gain)
            elif is_stopped.any():
                free = free & ~is_stopped
            elif gain <= negligible and step.gain > 1e-3 * negligible and damping.any():
                continue  # from a poor guess, a damped step may only have won back what the guess lost
            elif gain - gain_before <= 1e-3 * negligible or not terms.slopes(x, gradient)[~free].any():
                return Step(x, gain)
            else:
                free, gain_before = None, gain
        return Step(x, gain, False)

    def _project(self, x: Floats, slopes: Floats, direction: Floats, terms: PenaltyTerms) -> tuple[Step, Any, Bools]:
        """Go along `direction`, with each coordinate stopping at the face's edge, as far as is worthwhile.

        Also returns the change in the gradient, and which coordinates were stopped.
        """
        side = np.where(x == 0, -slopes, x) * terms.lasso
        edge = np.where(direction > 0, terms.upper, terms.lower)
        edge[(side * direction < 0) & (side * edge < 0)] = 0.0
        reach = np.where(direction != 0, (edge - x) / direction, np.inf)
        stops = np.sort(reach[(reach > 0) & (reach < 1)])
        for length in [1.0, *(stops[(len(stops) >> k) - 1] for k in range(1, len(stops).bit_length())), *stops[:1]]:
            new = np.where(reach <= length, edge, x + length * direction)
            step = new - x
            change, expected = self.times(step), -float(slopes.dot(step))
            gain = expected - 0.5 * float(step.dot(change + terms.ridge * step))
            if gain > 0.1 * expected > 0:
                return Step(new, gain), change, reach <= length
        return Step(x, 0.0), 0.0, reach <= 0
