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


class FTest(Test):
    """One that also knows its denominator's degrees of freedom, and still unpacks as three figures."""

    df_resid: float = math.nan

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, df_resid={self.df_resid!r})"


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

    if not df:  # nothing is tested, as when a term is wholly aliased
        return Test(0.0, 0, math.nan)
    statistic = max(float(statistic), 0.0)
    return Test(statistic, df, float(chdtrc(df, statistic)))


def joint_test(wald: float, df: int, df_resid: float | None) -> Test:
    """Wald's statistic as chi-squared or, with a fit's `df_resid`, divided by `df` as F."""
    if df_resid is None:
        return chi_squared(wald, df)
    from scipy.special import fdtrc

    test = FTest(float(wald / df), df, float(fdtrc(df, df_resid, wald / df)))
    test.df_resid = df_resid
    return test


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


# Degrees of freedom of estimates that are pooled over m imputations


def barnard_rubin(added_errors: Any, errors: Any, m: int, df_complete: float) -> Any:
    """The degrees of freedom of pooled estimates, from the roots of their added and total variances."""
    with np.errstate(all="ignore"):
        share = np.where(errors == 0, 0.0, np.square(added_errors / errors))
        return 1 / (share**2 / (m - 1) + 1 / _df_observed(share, df_complete))


def _df_observed(share: Any, df_complete: float) -> Any:
    return (1 - share) * df_complete * (df_complete + 1) / (df_complete + 3)


def joint_df(increase: float, k: int, m: int, df_complete: float) -> float:
    """The denominator's degrees of freedom in the D1 test of k parameters. `increase` is tr((1 + 1/m) B / U) / k.

    They are Reiter's (2007). His series needs several imputations and more than a few complete-data degrees of
    freedom. Without those, and for one parameter, they are Li, Raghunathan and Rubin's (1991) for few imputations,
    adjusted as Barnard and Rubin adjust them. So the test of one coefficient is that of the summary.
    """
    t = k * (m - 1)
    if k > 1 and t > 4:
        a, v = increase * t / (t - 2), _df_observed(0.0, df_complete)
        c1, c2 = v - 2 * (1 + a), v - 4 * (1 + a)
        if c2 > 0:
            series = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
            series += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
            return float(4 + 1 / (1 / c2 + a**2 * series / (t - 4)))
    share = increase / (1 + increase)
    return float(1 / (2 * share**2 / (t * (1 + 1 / k)) + 1 / _df_observed(share, df_complete)))
