"""Find separation by following Newton's method until the separated rows have left the Hessian.

A separating direction, or direction of recession (Geyer 2009, Electronic Journal of Statistics 3, 259-289), wins some
comparisons and ties the rest: see separation.py. As a fit runs on, the won comparisons lose their curvature and the
tied ones settle at a finite optimum. The Hessian H is then flat exactly along the separating directions, and the flat
part of the parameters is one of them. With a faint ridge R,

    d <- d - (H + R)^-1 H d

keeps the flat part of d and removes the rest. That needs only products with H, so it serves any family and any number
of columns. The result is only a candidate: it is proven by computing its margins on all rows.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.engine.separation import margin_range, separates_completely
from logitkit.families import ChunkLoss
from logitkit.solvers.curvature import Curvature
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.objective import Objective, Point

FAINT_RIDGE = 1e-10  # as a share of each column's sum of squares: a direction with less curvature is flat
TIED = 1e-11  # of the terms that make up a margin: less is rounding
NEARLY_TIED = 1e-7  # likewise, for a direction that is not proof, but leaves no estimate worth having
NOISE = 1e-9  # of a direction's largest entry, in columns of length 1: smaller entries are rounding
TILT = 1e-3  # in eta: a move that is small beside any won margin, and large beside rounding
OVERSHOOT = 8  # times the flat part: going this much further along it takes the last of the won rows' curvature
RUNAWAY = 1e3  # in eta: the size of the terms on rows that are still uncertain
MAX_STEPS = 50
MAX_ATTEMPTS = 3
MAX_PROJECTIONS = 6


class Recession(NamedTuple):
    columns: Ints  # the caller's columns that are non-zero in some separating direction
    is_proven: bool  # if not, `columns` separate the data nearly at best, and may be empty
    is_runaway: bool = False  # whether Newton's method was still gaining, with huge coefficients that nearly cancel


NOT_FOUND = Recession(np.arange(0), False)


def find_recession(objective: Objective, start: Floats) -> Recession:
    """`objective` has no ridge."""
    (squares,) = objective.source.total(lambda chunk: (chunk.matrix.gram_diagonal(chunk.weights_or_ones()),))
    squares[squares == 0] = 1.0
    damped = replace(objective, ridge=FAINT_RIDGE * squares)
    sizes = _for_params(objective, np.sqrt(squares / objective.total_weight))
    point, found, n_attempts = objective.at(start, with_hessian=False), NOT_FOUND, 0
    for _ in range(MAX_STEPS):
        if separates_completely(objective, point.params):
            return Recession(np.flatnonzero(~objective.coordinates.aliased), True)
        curvature = damped.curvature(point._replace(hessian=None), conditioning=0.0)
        step = -curvature.solve(point.gradient, math.inf)
        reached = backtrack(objective, point, step)
        if reached and reached[1] < 0.1 and objective.family.needs_negative_eta:
            reached = None  # the step met the edge of the model
        # The step is damped along flat directions. Once it barely moves any row, the rest are near their optimum.
        if reached is None or not objective.n_uncertified(point, step):
            found, n_attempts = _FlatDirections(objective, point, curvature, sizes).search(), n_attempts + 1
            is_at_rest = reached is None or not objective.n_uncertified(point, step / TILT)
            if found.is_proven or is_at_rest or n_attempts == MAX_ATTEMPTS:
                return found
        assert reached is not None
        point = extend(objective, reached[0], step) if reached[1] == 1 else reached[0]
    if _FlatDirections(objective, point, curvature, sizes).tied_terms(point.params) > RUNAWAY:
        return Recession(np.flatnonzero(~objective.coordinates.aliased), False, is_runaway=True)
    return found


def _for_params(objective: Objective, sizes: Floats) -> Floats:
    """From a size for each column to one for each parameter."""
    return np.concatenate([np.tile(sizes, objective.family.n_outputs), np.ones(objective.family.n_extras)])


@dataclass
class _FlatDirections:
    """The directions in which the loss has no curvature left at `point`."""

    objective: Objective
    point: Point
    curvature: Curvature  # H + R, here or nearby
    sizes: Floats  # of each parameter's column

    def search(self) -> Recession:
        """If the flat part of the parameters wins anything, move further along it, and try for a proof there."""
        objective, params = self.objective, self.point.params
        rough = self.project(params, n_times=2)
        if not margin_range(objective, rough)[1] > 1:
            return NOT_FOUND
        return replace(self, point=objective.at(params + OVERSHOOT * rough, with_hessian=False)).prove()

    def prove(self) -> Recession:
        objective, direction = self.objective, self.project(self.point.params)
        least, most = margin_range(objective, direction)
        if not (most > 1 and least >= -NEARLY_TIED * self.tied_terms(direction)):
            return NOT_FOUND
        # A random flat direction moves every column that any does. It is a separating one if it breaks no tie.
        probe = self.project(np.random.default_rng(0).uniform(1, 2, len(direction)) / self.sizes)
        tilted = (direction + sign * TILT * probe for sign in (0, 1, -1))
        is_proven = all(margin_range(objective, d)[0] >= -TIED * self.tied_terms(d) for d in tilted)
        return Recession(self._columns(probe if is_proven else direction), is_proven)

    def project(self, direction: Floats, n_times: int = MAX_PROJECTIONS) -> Floats:
        """The flat part of `direction`, with exact zeros in the columns that take no part."""
        first = np.abs(direction * self.sizes).max()
        for _ in range(n_times):
            change = self.curvature.solve(self._hessian_times(direction), math.inf)
            direction = direction - change
            largest = np.abs(direction * self.sizes).max()
            if largest < NOISE * first:
                return np.zeros_like(direction)
            if np.abs(change * self.sizes).max() < TIED * largest:
                break
        return np.where(np.abs(direction * self.sizes) > NOISE * largest, direction, 0.0)

    def _hessian_times(self, direction: Floats) -> Floats:
        return self.objective.total(self.point, lambda local: (local.hessian_times(direction),))[0]

    def tied_terms(self, direction: Floats) -> float:
        """The size of the terms that cancel in a tied margin. Rows count by their curvature, so won outliers do not."""
        return float(np.abs(direction) @ self._tied_sizes)

    @cached_property
    def _tied_sizes(self) -> Floats:
        def moments(local: ChunkLoss) -> tuple[Floats, float]:
            weights = local.own_curvatures().sum(axis=0)
            return local.chunk.matrix.gram_diagonal(weights), weights.sum()

        squares, total = self.objective.total(self.point, moments)
        return _for_params(self.objective, np.sqrt(squares / total))

    def _columns(self, direction: Floats) -> Ints:
        family = self.objective.family
        to_user = self.objective.coordinates.jacobian(family)
        is_used = np.abs(to_user @ direction) > NOISE * (abs(to_user) @ np.abs(direction))
        return np.flatnonzero(family.coef(is_used).any(axis=0))
