"""Let the data choose a penalty's strength, on a grid of half decades."""

import math
from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.leave_one_out import criterion_for
from logitkit.engine.problem import Problem
from logitkit.penalties import Terms
from logitkit.progress import progress

STEPS_PER_DECADE = 2
MAX_STEPS = 16  # in either direction
FIRST_VARIANCE = 10.0  # of the linear predictor, under the prior that the first alpha stands for
# A weaker penalty is bolder, so it has to gain this much loss, in observations. A stronger one has only to gain at all.
WORTHWHILE, NEGLIGIBLE = 0.5, 1e-3


def choose_alpha(
    problem: Problem, terms: Terms, fit_at: Callable[[float, Floats | None], Floats]
) -> tuple[float, Floats]:
    """Walk downhill on the estimated loss of new rows. Returns the alpha at the bottom, and its parameters.

    `terms` are those of alpha = 1. `fit_at` takes an alpha and a start, and returns parameters in the caller's columns.
    """
    criterion, unit = criterion_for(problem, terms), float(problem.class_totals.sum()) / problem.n_observations
    # The lasso's criterion jumps as columns enter, so one bad step does not end its walk.
    patience = 2 if terms.lasso.any() else 1
    with progress("Choosing alpha", None) as advance:

        def trial(step: int, start: Floats | None) -> tuple[float, int, Floats]:
            params = fit_at(_alpha(step), start)
            loss = criterion(params, _alpha(step))
            advance()
            return math.inf if math.isnan(loss) else loss, step, params

        best = first = trial(round(STEPS_PER_DECADE * math.log10(unit * _first_alpha(problem, terms))), None)
        for direction, needed in ((1, NEGLIGIBLE), (-1, WORTHWHILE)):
            last = first
            while abs(last[1] - best[1]) < patience and abs(last[1] - first[1]) < MAX_STEPS:
                last = trial(last[1] + direction, last[2])
                if last[0] < best[0] - needed * unit:
                    best = last
            if best is not first:
                break
    return _alpha(best[1]), best[2]


def _alpha(step: int) -> float:
    return 10.0 ** (step / STEPS_PER_DECADE)


def _first_alpha(problem: Problem, terms: Terms) -> float:
    """More columns need a stronger ridge, so this starts the walk near its end."""
    is_ridged = terms.ridge > 0
    variance = float(np.sum(problem.standard_deviations[is_ridged] ** 2 / terms.ridge[is_ridged]))
    return max(variance / FIRST_VARIANCE, 1.0)
