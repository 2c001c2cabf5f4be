"""One limit of a profile likelihood: the distance from the estimate at which sqrt(2 rise) is the critical value.

That root is nearly linear in the distance, so Newton's method needs two or three restricted fits. Distances are in
standard errors, and count outwards on the limit's own side.

Venzon and Moolgavkar (1988), "A method for computing profile-likelihood-based confidence intervals".
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

LAST_STEP = 2e-3  # a Newton step that is this short is taken without looking again
MAX_STEPS = 100


class ProfilePoint(NamedTuple):
    distance: float
    rise: float  # of the least loss at that distance, over the estimate's
    slope: float  # of `rise`, in `distance`
    fit: Any  # the restricted fit, from which the next one starts


def profile_limit(
    move: Callable[[Any, float], ProfilePoint | None], start: Any, critical: float, first: float, end: float
) -> tuple[float, Any]:
    """The limit's distance, and a fit near it. It is `end` if the profile is still too low there, or NaN on failure.

    `move(fit, distance)` goes from one restricted fit to the next, and may stop short. The first is at `first`.
    """
    inside, outside, last_inside, distance = 0.0, math.inf, start, first  # the limit is between inside and outside
    for _ in range(MAX_STEPS):
        if (reached := move(start, min(distance, end))) is None:
            break
        distance, root = reached.distance, math.sqrt(2 * max(reached.rise, 0.0))
        if root < critical:
            inside, last_inside = distance, reached.fit
        else:
            outside = distance
        start = reached.fit if root < 2 * critical else last_inside  # a fit far outside is a poor start
        step = (critical - root) * root / reached.slope if reached.slope > 0 and root > 0 else math.inf
        if abs(step) < LAST_STEP:
            return min(distance + step, end), start
        if inside >= end or outside - inside < 1e-8 * max(distance, 1.0):
            return distance, start
        distance, farthest = distance + step, 4 * inside or math.inf
        if not inside < distance < min(outside, farthest):
            distance = min(0.5 * (inside + outside), farthest)
    return math.nan, start
