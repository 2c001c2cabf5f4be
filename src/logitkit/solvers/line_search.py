"""The one rule for how far to go along a direction."""

import math

from logitkit.arrays import Floats
from logitkit.objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4
ROUNDING = 1e-12  # of the objective's value: smaller differences are judged by the slope instead
MAX_TRIALS = 60


def backtrack(objective: Objective, point: Point, direction: Floats) -> tuple[Point, float] | None:
    """The first acceptable point, trying the whole step first, and the share of the step taken."""
    slope, length = float(point.gradient.dot(direction)), 1.0
    for _ in range(MAX_TRIALS):
        trial = objective.at(point.params + (direction if length == 1 else length * direction))
        rise = trial.value - point.value
        if abs(rise) <= ROUNDING * abs(point.value):
            rise = 0.5 * length * (slope + float(trial.gradient.dot(direction)))
        if rise <= SUFFICIENT_DECREASE * length * slope:
            return trial, length
        if not math.isfinite(rise):
            length *= 0.25
        elif rise > 100 * max(abs(point.value), -length * slope):
            length *= 0.01
        else:  # to the minimum of the parabola through what is known
            length *= min(max(0.5 * length * slope / (length * slope - rise), 0.1), 0.5)
    return None


def extend(objective: Objective, point: Point, direction: Floats) -> Point:
    """Keep doubling the step while the ground falls or is level.

    Newton's method gains only one unit of eta per step on a row whose loss is in its exponential tail.
    """
    for _ in range(4):
        trial = objective.at(point.params + direction)
        rise, noise = trial.value - point.value, ROUNDING * abs(point.value)
        if not (abs(rise) <= noise or (rise < 0 and trial.gradient.dot(direction) < 0)):
            break
        point, direction = trial, 2 * direction
    return point


def stretch(objective: Objective, point: Point, reached: Point) -> Point:
    """Try once to go further if the slope is still steep at `reached`, as it is while the curvature keeps falling."""
    step = reached.params - point.params
    slope_left = float(reached.gradient.dot(step) / point.gradient.dot(step))
    if not slope_left > 0.15:
        return reached
    trial = objective.at(reached.params + min(3 * slope_left, 1.5) * step)
    return trial if trial.value < reached.value else reached
