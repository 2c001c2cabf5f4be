"""The limits of a fit that the engine made. Profiles are most of a small Firth fit's time, so the loop finds those."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.batched import firth_profiles
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import limits
from logitkit.inference.significance import DEFAULT_LEVEL, chi_squared
from logitkit.links import LOGIT

MAX_WORK = 5e6  # rows times coefficients squared. A much larger fit's own summary profiles only some coefficients


def limits_and_tests(estimates: Estimates, level: float) -> tuple[Floats, bool]:
    """Columns of lower limits, upper limits and p-values, and whether they are from the profile likelihood."""
    if level == DEFAULT_LEVEL and _suits_loop(estimates):
        optimum, is_estimated = estimates.require_optimum("A profile"), ~np.isnan(estimates.model.params)
        rows = optimum.fit.objective.source.whole  # type: ignore[attr-defined]
        if (found := firth_profiles(rows, optimum.fit.solution.params, optimum.jacobian[is_estimated])) is not None:
            table = np.full((len(is_estimated), 3), np.nan)
            table[is_estimated] = [(lower, upper, chi_squared(statistic, 1).p) for lower, upper, statistic in found]
            return table, True
    return limits(estimates, level), estimates.profiles is not None


def _suits_loop(estimates: Estimates) -> bool:
    """Where columns separate the outcome only together, a profile often has several branches to choose among."""
    return (
        estimates.method == "firth"
        and estimates.model.family.link is LOGIT
        and not estimates.is_robust
        and (estimates.separation is None or estimates.separation.is_columnwise)
        and estimates.nobs * len(estimates.model.params) ** 2 <= MAX_WORK
    )
