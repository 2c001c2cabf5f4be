"""Let the data choose a penalty's strength: walk downhill, in half decades of alpha, on the estimated loss of new rows.

The estimates are in criteria.py.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.criteria import MatchedRidge, criterion_for
from logitkit.engine.leverage import is_rare_column
from logitkit.engine.problem import Problem
from logitkit.penalties import PenaltyTerms
from logitkit.progress import progress

STEPS_PER_DECADE = 2
MAX_STEPS = 16  # in either direction
FIRST_VARIANCE = 10.0  # of the linear predictor, under the prior that the first alpha stands for
# The loss that a step has to gain, in observations. A weaker penalty is bolder and slower to fit, so it needs more.
GAIN_TO_STRENGTHEN, GAIN_TO_WEAKEN = 0.05, 0.5
GAIN_TO_WEAKEN_PER_OBSERVATION = 5e-5  # where that is more
GAIN_TO_UNSCALE = 1.0  # for the columns' own units to replace scaled ones
MIN_COLUMNS_TO_SHARE_UNIT = 50
SHARED_UNIT_SPREAD = 0.25, 1.0  # the standard deviation of the logarithms of their sizes


class Trial(NamedTuple):
    step: int
    params: Floats
    loss: float  # in observations
    error: float  # how far chance moves that loss: as for a chi-squared, the root of twice the degrees of freedom

    @property
    def alpha(self) -> float:
        return _alpha(self.step)


def choose_alpha(
    problem: Problem, terms: PenaltyTerms, fit_at: Callable[[float, Floats | None], Floats], near: Trial | None = None
) -> Trial:
    """The fit at the bottom of the walk, which starts `near` the choice for a similar penalty if there is one.

    `terms` are those of alpha = 1. `fit_at` takes an alpha and a start, and returns parameters in the caller's columns.
    """
    criterion, mean_weight = criterion_for(problem, terms), problem.observation_weight
    if MatchedRidge.suits(problem, terms):
        shared = MatchedRidge(problem, terms)
        fit_at, criterion = shared.fit_at, shared.criterion
    # The lasso's criterion jumps as columns enter, so one bad step does not end its walk.
    patience = 2 if terms.lasso.any() else 1
    trials: dict[int, Trial] = {}

    def trial(step: int, start: Floats | None) -> Trial:
        params = fit_at(_alpha(step), start)
        loss, optimism = (figure / mean_weight for figure in criterion(params, _alpha(step)))
        trials[step] = Trial(step, params, math.inf if math.isnan(loss) else loss, math.sqrt(2 * optimism))
        advance()
        return trials[step]

    def walk(first: Trial, direction: int, gain: float) -> Trial:
        best = last = first
        while abs(last.step - best.step) < patience and abs(last.step - first.step) < MAX_STEPS:
            last = trial(last.step + direction, last.params)
            if last.loss < best.loss - gain:
                best = last
        return best

    with progress("Choosing alpha") as advance:
        first_step = round(STEPS_PER_DECADE * math.log10(mean_weight * _first_alpha(problem, terms)))
        first = trial(first_step, None) if near is None else trial(near.step, near.params)
        if (best := walk(first, 1, GAIN_TO_STRENGTHEN)) is first:
            best = walk(first, -1, max(GAIN_TO_WEAKEN, GAIN_TO_WEAKEN_PER_OBSERVATION * problem.n_observations))
    # With a weak signal, the lowest estimate is often a lucky one, so the next alpha up wins if chance can explain it.
    return min(best, trials.get(best.step + 1, best), key=lambda trial: trial.loss + trial.error)


def shared_size(problem: Problem) -> float | None:
    """The typical size of many measurements that may share a unit, as genes or pixels do.

    Scaling would discard which of them vary most, so they are also tried as they are. Sizes that are further apart
    suggest different units, and closer ones leave nothing to choose.
    """
    sizes, is_common = problem.typical_sizes, ~is_rare_column(problem)
    is_many = np.count_nonzero(is_common) >= max(MIN_COLUMNS_TO_SHARE_UNIT, np.count_nonzero(sizes) / 2)
    if len(problem.categories) or not is_many or not len(sizes := sizes[sizes > 0]):
        return None
    least, most = SHARED_UNIT_SPREAD
    return float(np.sqrt(np.mean(sizes**2))) if least < np.log(sizes).std() < most else None


def _alpha(step: int) -> float:
    return 10.0 ** (step / STEPS_PER_DECADE)


def _first_alpha(problem: Problem, terms: PenaltyTerms) -> float:
    """More columns need a stronger ridge, so this starts the walk near its end."""
    is_ridged = terms.ridge > 0
    variance = float(np.sum(problem.standard_deviations[is_ridged] ** 2 / terms.ridge[is_ridged]))
    return max(variance / FIRST_VARIANCE, 1.0)
