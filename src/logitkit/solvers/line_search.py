"""The one rule for how far to go along a direction."""

import math

from logitkit.arrays import Floats
from logitkit.solvers.objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4
ROUNDING = 1e-12  # of the objective's value: smaller differences are judged by the slope instead
STEEP = 0.6  # of the first slope: a cut step that leaves more has been cut too short
MAX_TRIALS = 60
MAX_BISECTIONS = 16


def backtrack(objective: Objective, point: Point, direction: Floats) -> tuple[Point, float] | None:
    """The first acceptable point, trying the whole step first, and the share of the step taken."""
    slope, size = float(point.gradient.dot(direction)), abs(point.value)
    if not slope < 0:
        return None
    length = too_long = 1.0
    if -slope > 100 * size:  # no loss can fall that far, so a curvature has vanished and the step is absurd
        length = min(100 * max(size, objective.null_value()) / -slope, 1.0)
    for _ in range(MAX_TRIALS):
        trial = objective.at(point.params + (direction if length == 1 else length * direction))
        rise = trial.value - point.value
        if abs(rise) <= ROUNDING * size:
            rise = 0.5 * length * (slope + float(trial.gradient.dot(direction)))
        if rise <= SUFFICIENT_DECREASE * length * slope:
            is_near = length == 1 or (length > 0.01 and trial.gradient.dot(direction) > STEEP * slope)
            if is_near or objective.family.needs_negative_eta:  # that link is cut by a wall, not a V
                return trial, length
            return _bisect(objective, point, direction, trial, length, too_long)
        too_long = length
        if not math.isfinite(rise):
            length *= 0.25
        elif rise > 100 * max(size, -length * slope):
            length *= 0.01
        else:  # to the minimum of the parabola through what is known
            length *= min(max(0.5 * length * slope / (length * slope - rise), 0.1), 0.5)
    return None


def _bisect(
    objective: Objective, point: Point, direction: Floats, trial: Point, length: float, too_long: float
) -> tuple[Point, float]:
    """Far from the optimum the loss is a V, and a step from one arm to the other learns nothing. Find its corner."""
    best, short, steep = (trial, length), 0.0, STEEP * abs(float(point.gradient.dot(direction)))
    too_long = min(too_long, 100 * length)
    for _ in range(MAX_BISECTIONS):
        slope = float(trial.gradient.dot(direction)) if math.isfinite(trial.value) else math.inf
        if abs(slope) <= steep:
            break
        short, too_long = (length, too_long) if slope < 0 else (short, length)
        length = (short + too_long) / 2
        trial = objective.at(point.params + length * direction)
        best = (trial, length) if trial.value < best[0].value else best
    return best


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
