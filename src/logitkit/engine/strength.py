"""Let the data choose a penalty's strength, on a grid of half decades."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.leave_one_out import criterion_for
from logitkit.engine.problem import Problem
from logitkit.penalties import Terms
from logitkit.progress import progress

STEPS_PER_DECADE = 2
MAX_STEPS = 16  # in either direction
FIRST_VARIANCE = 10.0  # of the linear predictor, under the prior that the first alpha stands for
# The loss that a step has to gain, in observations. A weaker penalty is bolder and slower to fit, so it needs more.
GAIN_TO_STRENGTHEN, GAIN_TO_WEAKEN = 0.05, 0.5
GAIN_TO_WEAKEN_PER_OBSERVATION = 5e-5  # where that is more; it saves a third of the `separated` lane


class Trial(NamedTuple):
    step: int
    params: Floats
    loss: float  # in observations
    error: float  # how far chance moves that loss: as for a chi-squared, the root of twice the degrees of freedom

    @property
    def alpha(self) -> float:
        return _alpha(self.step)


def choose_alpha(problem: Problem, terms: Terms, fit_at: Callable[[float, Floats | None], Floats]) -> Trial:
    """Walk downhill on the estimated loss of new rows, and return the fit at the bottom.

    `terms` are those of alpha = 1. `fit_at` takes an alpha and a start, and returns parameters in the caller's columns.
    """
    criterion, mean_weight = criterion_for(problem, terms), problem.observation_weight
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
        best = before = last = first
        while abs(last.step - best.step) < patience and abs(last.step - first.step) < MAX_STEPS:
            ahead = 2 * last.params - before.params if terms.is_smooth else last.params
            before, last = last, trial(last.step + direction, ahead)
            if last.loss < best.loss - gain:
                best = last
        return best

    with progress("Choosing alpha") as advance:
        first = trial(round(STEPS_PER_DECADE * math.log10(mean_weight * _first_alpha(problem, terms))), None)
        if (best := walk(first, 1, GAIN_TO_STRENGTHEN)) is first:
            best = walk(first, -1, max(GAIN_TO_WEAKEN, GAIN_TO_WEAKEN_PER_OBSERVATION * problem.n_observations))
    # With a weak signal, the lowest estimate is often a lucky one, so the next alpha up wins if chance can explain it.
    return min(best, trials.get(best.step + 1, best), key=lambda trial: trial.loss + trial.error)


def _alpha(step: int) -> float:
    return 10.0 ** (step / STEPS_PER_DECADE)


def _first_alpha(problem: Problem, terms: Terms) -> float:
    """More columns need a stronger ridge, so this starts the walk near its end."""
    is_ridged = terms.ridge > 0
    variance = float(np.sum(problem.standard_deviations[is_ridged] ** 2 / terms.ridge[is_ridged]))
    return max(variance / FIRST_VARIANCE, 1.0)
