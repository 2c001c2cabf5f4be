"""How far to go along a direction d. Every solver that searches takes the first length t, from 1 down, with

    f(w + t d) - f(w) <= 1e-4 t g'd

This is Armijo's condition. With a lasso or bounds, g'd also includes the penalty's change over the whole step.
"""

import math
from collections.abc import Callable

from logitkit.arrays import Floats
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.objective import Objective, Point

SUFFICIENT_DECREASE = 1e-4
ROUNDING = 1e-12  # of the objective's value: smaller differences are judged by the slope instead
ABSURD = 100  # times the objective's value: a change of more shows that the step is out of all scale
STEEP = 0.6  # of the first slope: a cut step that leaves more has been cut too short
MAX_TRIALS = 60
MAX_BISECTIONS = 16
MAX_DOUBLINGS = 4


def armijo(
    evaluate: Callable[[Floats], Point],
    point: Point,
    direction: Floats,
    end: Floats,
    slope: float,
    penalty: PenaltyTerms | None = None,
    length: float = 1.0,
) -> tuple[Point, float, float] | None:
    """The first point that meets the condition, its length, and the last length refused (or 1). None if none does.

    `slope` is g'd. `end` is where the whole step leads. It is given apart, since a sum could miss a bound by rounding.
    """
    promise, size, too_long = slope, abs(point.value), 1.0
    if penalty is not None:
        promise, size = slope + penalty.change(point.params, end), size + penalty.value(point.params)
    if not promise < 0:
        return None
    for _ in range(MAX_TRIALS):
        trial = evaluate(end if length == 1 else point.params + length * direction)
        rise = trial.value - point.value
        if abs(rise) <= ROUNDING * size:  # the trapezoid rule keeps the digits that the subtraction lost
            rise = 0.5 * length * (slope + float(trial.gradient.dot(direction)))
        if penalty is not None:
            rise += penalty.change(point.params, trial.params)
        if rise <= SUFFICIENT_DECREASE * length * promise:
            return trial, length, too_long
        too_long, length = length, length * _shrinkage(rise, length * promise, size)
    return None


def _shrinkage(rise: float, promise: float, size: float) -> float:
    """What to multiply a refused length by: usually, enough to reach the minimum of the parabola that fits."""
    if not math.isfinite(rise):
        return 0.25
    if rise > ABSURD * max(size, -promise):
        return 0.01
    return min(max(0.5 * promise / (promise - rise), 0.1), 0.5)


def backtrack(objective: Objective, point: Point, direction: Floats) -> tuple[Point, float] | None:
    """`armijo` for a smooth objective, guarded against steps far too long or cut far too short."""
    slope, size, length = float(point.gradient.dot(direction)), abs(point.value), 1.0
    if -slope > ABSURD * size:  # no loss can fall that far, so some curvature has vanished
        length = min(ABSURD * max(size, objective.null_value()) / -slope, 1.0)
    found = armijo(objective.at, point, direction, point.params + direction, slope, length=length)
    if found is None:
        return None
    trial, length, too_long = found
    is_long_enough = length == 1 or (length > 0.01 and trial.gradient.dot(direction) > STEEP * slope)
    if is_long_enough or objective.family.needs_negative_eta:  # the log link's steps are cut by the model's edge
        return trial, length
    return _bisect(objective, point, direction, trial, length, too_long)


def _bisect(
    objective: Objective, point: Point, direction: Floats, trial: Point, length: float, too_long: float
) -> tuple[Point, float]:
    """Far from the optimum the loss is a V, and a step from one arm to the other learns nothing. Find its corner."""
    best, too_short, steep = (trial, length), 0.0, STEEP * abs(float(point.gradient.dot(direction)))
    too_long = min(too_long, 100 * length)
    for _ in range(MAX_BISECTIONS):
        slope = float(trial.gradient.dot(direction)) if math.isfinite(trial.value) else math.inf
        if abs(slope) <= steep:
            break
        too_short, too_long = (length, too_long) if slope < 0 else (too_short, length)
        length = (too_short + too_long) / 2
        trial = objective.at(point.params + length * direction)
        best = (trial, length) if trial.value < best[0].value else best
    return best


def extend(objective: Objective, point: Point, direction: Floats) -> Point:
    """Keep doubling the step while the objective falls or is level.

    Newton's method gains only one unit of eta per step on a row whose loss is in its exponential tail.
    """
    for _ in range(MAX_DOUBLINGS):
        trial = objective.at(point.params + direction)
        rise, noise = trial.value - point.value, ROUNDING * abs(point.value)
        if not (abs(rise) <= noise or (rise < 0 and trial.gradient.dot(direction) < 0)):
            break
        point, direction = trial, 2 * direction
    return point


def extrapolate(objective: Objective, point: Point, reached: Point) -> Point:
    """Try once to go further if the slope is still steep at `reached`, as it is while the curvature keeps falling."""
    step, tuning = reached.params - point.params, objective.tuning
    slope_left = float(reached.gradient.dot(step) / point.gradient.dot(step))
    if not slope_left > tuning.min_slope_to_extrapolate:
        return reached
    trial = objective.at(reached.params + min(tuning.extrapolation * slope_left, tuning.max_extrapolation) * step)
    return trial if trial.value < reached.value else reached
