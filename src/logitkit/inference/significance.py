"""Critical values and p-values: normal and chi-squared, or t and F where a fit has a `df_resid`.

SciPy's special functions are imported only where they are needed, which spares the usual summary their start-up time.
"""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference.roots import lengths

DEFAULT_LEVEL = 0.95  # of the profile limits that a result keeps


class Test(NamedTuple):
    """A chi-squared test or, where the fit has a `df_resid`, an F test on `df` and those."""

    statistic: float
    df: int
    p: float


class Untestable(InputError):
    """The covariance does not reach every direction of a hypothesis."""


def critical_value(level: float, df_resid: Any = None) -> Any:
    """The two-sided quantile of t on a fit's `df_resid`, or of the normal distribution if it has none.

    Pooled estimates each have their own degrees of freedom, so those may be an array.
    """
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if df_resid is None:
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return -stdtrit(df_resid, (1 - level) / 2)


def wald_limits(values: Floats, errors: Floats, level: float, df_resid: Any) -> Floats:
    """Columns of lower limits, upper limits and two-sided p-values, from the distribution of `critical_value`."""
    half_widths = critical_value(level, df_resid) * errors
    with np.errstate(all="ignore"):
        distances = np.abs(values / errors)
    if df_resid is None:
        p: Any = [math.erfc(z) for z in (distances / math.sqrt(2)).tolist()]
    else:
        from scipy.special import stdtr

        p = 2 * stdtr(df_resid, -distances)
    return np.column_stack([values - half_widths, values + half_widths, p])


def chi_squared(statistic: float, df: int) -> Test:
    from scipy.special import chdtrc

    statistic = max(float(statistic), 0.0)
    return Test(statistic, df, float(chdtrc(df, statistic)) if df else math.nan)


def joint_test(wald: float, df: int, df_resid: float | None) -> Test:
    """Wald's statistic as chi-squared or, with a fit's `df_resid`, divided by `df` as F."""
    if df_resid is None:
        return chi_squared(wald, df)
    from scipy.special import fdtrc

    return Test(float(wald / df), df, float(fdtrc(df, df_resid, wald / df)))


def all_zero(values: Floats, loadings: Floats, rank: int, df_resid: int | None) -> Test:
    """Test that `values`, whose covariance is loadings @ loadings.T, are all zero. `rank` of them are not redundant."""
    independent = whitening(loadings, rank) @ values  # each standard normal under the hypothesis
    return joint_test(float(independent @ independent), len(independent), df_resid)


def whitening(loadings: Floats, rank: int) -> Floats:
    """The matrix that takes estimates with these loadings to independent ones of variance 1."""
    errors = lengths(loadings)
    errors = np.where(errors > 0, errors, 1.0)
    directions, sizes, _ = np.linalg.svd(loadings / errors[:, None], full_matrices=False)
    df = int(np.count_nonzero(sizes > 1e-12 * sizes[0]))
    if df < rank:
        raise Untestable("The covariance has too low a rank for this test, as with few clusters. Test fewer terms.")
    return (directions[:, :df] / sizes[:df]).T / errors
