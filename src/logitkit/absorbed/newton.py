"""Newton's method on the effects and the coefficients together.

With each row's slope s and curvature w in eta, a step solves

    [D Z]' W [D Z] step = -[D Z]' s,

and a line search decides how much of it to take. The fit ends when the decrement, -gradient' step, shows every
parameter to be within 3e-7 standard errors of the optimum.

One line search serves all groups, so it would not notice a few small ones overshooting. While the curvatures are still
changing, w is therefore held at no less than |s| / 8, which bounds each row's working residual s / w. That floor
vanishes as they settle or the decrement falls under 1, so convergence stays quadratic.

Nocedal and Wright (2006), Numerical Optimization, section 7.1; Stammann (2018), Fast and Feasible Estimation of
Generalized Linear Models with High-Dimensional k-way Fixed Effects.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.absorbed.factors import Factors
from logitkit.absorbed.hessian import ROUGH_PROJECTION, Hessian
from logitkit.absorbed.projection import WorkingColumns
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families import Family
from logitkit.solvers.line_search import backtrack
from logitkit.solvers.objective import Point

# A decrement is the squared distance from the optimum, in standard errors.
CONVERGED_DECREMENT = 1e-13  # every parameter is then within 3e-7 standard errors
LAST_STEP_DECREMENT = 1e-10  # in quadratic convergence, one more step cuts it by 1,000 or more
LIMIT_DECREMENT = 1e-8  # where effects run to infinity, the coefficients' error is about this, not its root
LINEAR_RATE = 0.05  # a decrement that keeps this share of the last one is not falling quadratically
STEP_TOLERANCE = 1e-4  # of the linear solve for one step
MAX_WORKING_RESIDUAL = 8.0  # in eta; with more, the effect of a group of two rows can swing to and fro
STALE_DRIFT = 0.02  # relative change in any row's curvature, under which the last Hessian is used again
STEPS_PER_PROJECTION = 10  # most fits need fewer; a curvature changes by about e in a step
MAX_STEPS = 200


class Minimum(NamedTuple):
    effects: Floats
    coef: Floats  # of the given columns, with 0 for an aliased one
    last_step: Floats  # in the effects
    converged: bool


def with_effects(chunk: Chunk, factors: Factors, effects: Floats) -> Chunk:
    """`chunk` with each row's effects added to its offset."""
    sums = factors.matvec(effects)
    return chunk._replace(offset=sums if chunk.offset is None else sums + chunk.offset)


class Loss:
    """The negative log-likelihood, as a function of the effects followed by the working columns' coefficients.

    The rows' terms are written to the same arrays at every point, so they are those of the last one.
    """

    def __init__(self, family: Family, chunk: Chunk, columns: WorkingColumns) -> None:
        self.family, self.chunk, self.columns, self.factors = family, chunk, columns, columns.factors
        self.slopes, self.curvatures, self.accepted_curvatures = np.ones((3, self.factors.n_rows))

    def at(self, params: Floats) -> Point:
        effects, coef = np.split(params, [sum(self.factors.sizes)])
        chunk, self.last_params = self.chunk.with_matrix(self.columns.matrix()), params

        def of_tile(rows: slice) -> tuple[float, Floats]:
            part = with_effects(chunk.part(rows.start, rows.stop), self.factors.part(rows), effects)
            local: Any = self.family.at(part, coef)
            self.slopes[rows], self.curvatures[rows] = local.slopes, local.curvatures
            return local.loss, local.gradient

        losses, gradients = zip(*self.factors.by_tiles(of_tile), strict=True)
        return Point(params, sum(losses), np.append(self.factors.rmatvec(self.slopes), np.sum(gradients, axis=0)))

    def accept(self, point: Point) -> float:
        """Hold the rows' terms at `point`. Returns the largest relative change in a curvature since the last such."""
        if point.params is not self.last_params:
            self.at(point.params)

        def of_tile(rows: slice) -> float:
            ratios = self.curvatures[rows] / self.accepted_curvatures[rows]
            self.accepted_curvatures[rows] = self.curvatures[rows]
            return float(np.fmax(np.fmax.reduce(ratios) - 1, 1 / np.fmin.reduce(ratios) - 1))

        with np.errstate(all="ignore"):
            return max(self.factors.by_tiles(of_tile))

    def write_floored_curvatures(self, floor: float, out: Floats) -> None:
        """Each is at least `floor` times the size of its row's slope."""
        self.factors.by_tiles(lambda r: np.maximum(self.curvatures[r], floor * np.abs(self.slopes[r]), out=out[r]))

    def null_value(self) -> float:
        """No less than the loss of a model with an intercept alone. The line search takes it as the loss's scale."""
        return float(self.chunk.weights_or_ones().sum() * np.log(2))


def weight_unit(chunk: Chunk) -> float:
    """Tiny weights would make any point pass for converged, so tolerances shrink with them."""
    return 1.0 if chunk.weights is None else min(float(chunk.weights.mean()), 1.0)


def minimize(family: Family, chunk: Chunk, columns: WorkingColumns) -> Minimum:
    """`chunk` gives the outcomes, weights and offsets of the rows in `columns`."""
    loss: Any = Loss(family, chunk, columns)
    point, unit, n_levels = loss.at(_start(family, chunk, columns)), weight_unit(chunk), len(columns.loadings)
    drift, previous, is_slow, converged = 1.0, np.inf, False, False
    curvatures = np.empty(columns.factors.n_rows)  # of the Hessian in use
    loss.accept(point)
    for n_steps in range(1, MAX_STEPS + 1):
        if drift > STALE_DRIFT or is_slow:
            loss.write_floored_curvatures(min(min(drift, 1.0) ** 2, previous) / MAX_WORKING_RESIDUAL, curvatures)
            hessian, drift = Hessian(columns.pattern, curvatures, columns.sums(curvatures)), 0.0
        step = hessian.solve(-point.gradient[:, None], STEP_TOLERANCE)[:, 0]
        decrement, last_step = -float(point.gradient @ step) / unit, columns.to_given(step)[0]
        coef_decrement = float(step[n_levels:] @ hessian.gram @ step[n_levels:]) / unit
        is_slow = decrement > LINEAR_RATE * previous
        converged = abs(decrement) < _allowed_decrement(is_slow, coef_decrement)
        if converged:
            point = point._replace(params=point.params + step)
            break
        if (found := backtrack(loss, point, step)) is None:
            break
        point, drift, previous = found[0], drift + loss.accept(found[0]), decrement
        if n_steps % STEPS_PER_PROJECTION == 0 and drift > STALE_DRIFT:
            # Under very different weights, the columns may have come close to the effects or to each other.
            given = columns.to_given(point.params)
            columns.project(Hessian(columns.pattern, loss.curvatures), ROUGH_PROJECTION)
            point = loss.at(columns.from_given(*given))
    return Minimum(*columns.to_given(point.params), last_step, converged)


def _allowed_decrement(is_slow: bool, coef_decrement: float) -> float:
    if not is_slow:
        return LAST_STEP_DECREMENT
    only_effects_move = coef_decrement < CONVERGED_DECREMENT
    return LIMIT_DECREMENT if only_effects_move else CONVERGED_DECREMENT


def _start(family: Family, chunk: Chunk, columns: WorkingColumns) -> Floats:
    """The largest factor's effects fit its levels' shares of events, shrunk a little towards the overall share."""
    factors, levels = columns.factors, columns.pattern.eliminated
    codes, weights = factors.codes[factors.spans.index(levels)], chunk.weights_or_ones()
    totals, events, prior = np.bincount(codes, weights), np.bincount(codes, weights * chunk.y), weights.mean()
    params = np.zeros(len(columns.loadings) + len(columns.kept))
    params[levels] = family.link.quantile((events + prior * events.sum() / totals.sum()) / (totals + prior))
    if chunk.offset is not None:
        params[levels] -= np.bincount(codes, weights * chunk.offset) / totals
    return params
