"""Firth's estimate of a screened column, with its profile limits and test, on the loop's own copy of the rows.

One fit in thirty of a genetic screen may be a rare variant with an empty cell, and the engine takes a hundred times as
long over it as the loop does over any other. Here each pass over the rows moves the column's coefficient and the
covariates' together (Venzon and Moolgavkar 1988, Applied Statistics 37, 87-94). There is no line search: a search that
does not settle is left to the engine.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import newton

CRITICAL = NormalDist().inv_cdf(0.975)
MAX_PASSES = 40  # of one search; about five are usual
MAX_MOVE = 3.0  # in eta, by one step of the screened coefficient
ESTIMATE_STEP = 1e-7  # in standard errors: a step this short ends the search for the estimate
PROFILE_STEP = 1e-4  # and this one a search along the profile, whose error is then about the step's square
MIN_EVENTS_PER_PARAM = 3  # of the rarer class


class _Point(NamedTuple):
    """The profile at the last coefficient's value, from a quadratic model in the other coefficients."""

    value: float
    slope: float
    curvature: float
    correction: Floats  # takes the others to their optimum
    tangent: Floats  # how that optimum moves with the last coefficient
    distance: float  # the length of `correction`, in standard errors


def has_one_peak(values: Floats, work: newton.Workspace) -> bool:
    """Whether a fit with an empty cell is safe from one start. Where there may be more peaks, the engine tries two.

    They come from columns whose values are far apart, unlike a genotype's, or from too few events for the covariates.
    """
    levels = np.unique(values[work.weights > 0])
    if not np.isfinite(levels).all():
        return False
    events = work.weights @ work.y
    rarer = min(events, work.weights.sum() - events)
    return bool(np.ptp(levels) <= 2 * np.diff(levels).min() and rarer >= MIN_EVENTS_PER_PARAM * len(work.coef))


class FirthSearch:
    """Starts from the fit that is loaded in `work`."""

    def __init__(self, sides: newton.Sides, work: newton.Workspace) -> None:
        self.sides, self.work, self.max_step = sides, work, MAX_MOVE / work.reach[-1]

    def last_coefficient(self) -> tuple[float, float, list[float]] | None:
        """Its estimate and standard error, and then its 95% limits and its likelihood-ratio statistic."""
        coef = self.work.coef
        best = self._search(lambda at: -at.slope / at.curvature, ESTIMATE_STEP)
        if best is None:
            return None
        estimate, error = coef.copy(), float(self.work.inverse[len(coef) - 1, len(coef) - 1])

        def towards_limit(at: _Point) -> float:
            """Newton's step for sqrt(2 rise), which is nearly linear in the coefficient."""
            root = math.sqrt(2 * max(at.value - best.value, 0.0))
            return (CRITICAL - root) * root / at.slope if root * at.slope else math.nan

        figures = []
        for sign in (-1, 1):
            coef[:] = estimate + sign * CRITICAL * error * np.append(best.tangent, 1.0)
            if self._search(towards_limit, PROFILE_STEP) is None or sign * (coef[-1] - estimate[-1]) <= 0:
                return None
            figures.append(float(coef[-1]))
        coef[:] = estimate - estimate[-1] * np.append(best.tangent, 1.0)
        null = self._search(lambda at: 0.0, PROFILE_STEP)
        if null is None or null.value < best.value - PROFILE_STEP**2:
            return None
        return float(estimate[-1]), error, [*figures, 2 * (null.value - best.value)]

    def _search(self, step_at: Callable[[_Point], float], tolerance: float) -> _Point | None:
        """Move the last coefficient by `step_at`, and the others to their optimum, until neither has far to go."""
        for _ in range(MAX_PASSES):
            if (at := self._look()) is None or math.isnan(step := step_at(at)):
                break
            step = min(max(step, -self.max_step), self.max_step)
            self.work.coef[:-1] += at.correction + step * at.tangent
            self.work.coef[-1] += step
            if max(abs(step) * math.sqrt(at.curvature), at.distance) < tolerance:
                return at
        return None

    def _look(self) -> _Point | None:
        value, gradient = newton.firth_pass(self.sides, self.work), self.work.gradient
        if not math.isfinite(value):
            return None
        last, lower = len(gradient) - 1, self.work.hessian
        others, cross = np.tril(lower[:last, :last], -1), lower[last, :last]
        others = others + others.T + np.diag(lower.diagonal()[:last])
        correction, tangent = -np.linalg.solve(others, np.column_stack([gradient[:last], cross])).T
        gain, curvature = -float(gradient[:last] @ correction), float(lower[last, last] + cross @ tangent)
        slope = float(gradient[last] + cross @ correction)
        return _Point(value - gain / 2, slope, curvature, correction, tangent, math.sqrt(abs(gain)))
