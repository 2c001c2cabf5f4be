"""Newton's method for rows in files or on a cluster, where each pass is dear and so brings the Hessian with it.

Newton's step d leaves the gradient g(w + d) - g(w) - H d. A sample in memory shows that to within a few percent, so the
step can allow for it. This is Chebyshev's method, and it usually saves a pass.

The last step is not evaluated, which saves another. Two Hessians of all the rows show how the curvature changed over a
step, and the part of that change which the sample did not foresee is a share u of the Hessian. The next step is
shorter, by a factor s overall, and by about u / 2 in the direction that was foreseen worst. So over that step the
Hessian drifts from the sample's forecast by at most about

    u max(s, u),

which is the relative error in the variances, and whose square is the share of the gap that is left.
"""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.families import ChunkLoss
from logitkit.solvers.curvature import WELL_CONDITIONED, Cholesky
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Solution, Status, Tolerance

# These guard the answer, so they are not in `tuning`.
SLOWEST_RATE = 0.2  # a step that leaves more of the gap than this is not yet near a finite optimum
MAX_DRIFT = 5e-7  # of the Hessian, for a precise fit: its standard errors are to be right to 1e-6
POWER_STEPS = 10


def suits(objective: Objective) -> bool:
    has_newton_steps = objective.always_has_hessian and objective.has_exact_hessian
    return objective.source.is_remote and has_newton_steps and not objective.family.needs_negative_eta


def solve(
    objective: Objective, point: Point, tolerance: Tolerance, sample: Objective | None, certify_existence: bool
) -> Solution:
    """As `quasi_newton.minimize`, which takes over at the first step that falls short of Newton's usual progress."""
    guide = None if sample is None or sample.source.is_remote else sample  # asking a worker would cost a round
    history: list[float] = []
    last_unseen: Floats = np.zeros(0)
    last_gap, is_certified = math.inf, False
    while True:
        curvature = Cholesky(objective.hessian(point))
        newton_step = -curvature.solve(point.gradient)
        gap, target = -0.5 * float(point.gradient.dot(newton_step)), tolerance.at(point.value)
        if curvature.conditioning < WELL_CONDITIONED or not 0 < gap < SLOWEST_RATE * last_gap:
            break
        step, unseen = _guided(guide, point, curvature, newton_step)

        # A step that changes a coefficient by over half is evaluated: an outlier with no loss now may then have one.
        if is_certified and not (np.abs(step) > 0.5 * np.abs(point.params)).any():
            unforeseen = _relative_size(unseen - last_unseen, curvature)
            drift = unforeseen * max(math.sqrt(gap / last_gap), unforeseen)
            if gap * drift**2 <= target and (drift <= MAX_DRIFT or math.isinf(tolerance.absolute)):
                params = point.params + step
                hessian = unseen if guide is None else unseen + guide.hessian(params)
                end = Point(params, point.value - gap, np.zeros_like(params), hessian)
                return Solution(params, Status.CONVERGED, [*history, end.value], end, curvature)
        if gap <= target:
            break

        reached, n_uncertified = _read(objective, point.params + step, point.params, newton_step)
        if not reached.value < point.value + tolerance.relative * abs(point.value):
            break
        point, last_gap, last_unseen, is_certified = reached, gap, unseen, n_uncertified == 0
        history.append(point.value)
    solution = minimize(objective, point, tolerance, sample, certify_existence)
    return solution._replace(history=history + solution.history)


def _guided(guide: Objective | None, point: Point, curvature: Cholesky, newton_step: Floats) -> tuple[Floats, Floats]:
    """Chebyshev's step, and the Hessian of all the rows less the sample's."""
    assert point.hessian is not None
    if guide is None:
        return newton_step, point.hessian
    here, there = guide.at(point.params, with_hessian=True), guide.at(point.params + newton_step, with_hessian=False)
    left = there.gradient - here.gradient - guide.hessian(here) @ newton_step
    return newton_step - curvature.solve(left), point.hessian - guide.hessian(here)


def _read(objective: Objective, params: Floats, origin: Floats, newton_step: Floats) -> tuple[Point, int]:
    """The point at `params`. The same pass tests the Newton step from `origin`, which can prove the optimum finite."""
    family = objective.family

    def sums(local: ChunkLoss) -> tuple[Any, ...]:
        return local.loss, local.gradient, local.hessian(), family.at(local.chunk, origin).n_uncertified(newton_step)

    loss, gradient, hessian, n_uncertified = objective.total(params, sums)
    return objective.with_ridge(Point(params, loss, gradient, hessian)), n_uncertified


def _relative_size(change: Floats, curvature: Cholesky) -> float:
    """The largest eigenvalue of H^-1 change, in size, by the power method."""
    vector: Floats = np.random.default_rng(0).standard_normal(len(change)) / curvature.scale
    for _ in range(POWER_STEPS):
        product = change @ vector
        vector = curvature.solve(product)
        size = math.sqrt(abs(vector.dot(product)))
        vector /= size or 1.0
    return size
