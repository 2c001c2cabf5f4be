"""Rubin's rules, for estimates from m imputations of the same data (Rubin 1987).

The pooled estimate is their mean. Its covariance is T = U + (1 + 1/m) B, where U is the mean of their covariances and
B is the covariance between them. The second part is called the added variance here.
"""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats


def added_root(values: Floats) -> Floats:
    """A root of (1 + 1/m) B. `values` has a row for each imputation, and the root has a column for each."""
    m = len(values)
    return (values - values.mean(axis=0)).T * math.sqrt((1 + 1 / m) / (m - 1))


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
