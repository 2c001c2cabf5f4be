"""The plain parts of a result."""

from typing import NamedTuple


class Statistics(NamedTuple):
    """A frequency weight of k counts as k rows in all of these but `nobs`.

    Without a penalty, sampling weights are scaled to a mean of 1 in all but `sum_weights`.
    """

    loglik: float  # with no penalty; with trials, it includes the binomial coefficients
    deviance: float
    null_deviance: float
    nobs: int
    sum_weights: float
    class_totals: tuple[float, ...]  # with trials, the failures and the successes
    penalized_loglik: float | None = None  # Firth's
    n_clusters: int | None = None
    n_strata: int | None = None
    n_informative_strata: int | None = None  # of a conditional model
    df_resid: int | None = None  # of the t distribution; None where tests are normal
    weight_type: str | None = None  # "frequency" or "sampling"; None without weights
    class_counts: tuple[float, ...] | None = None  # with sampling weights, `class_totals` without them
    subset: str | None = None  # the condition that chose the rows
    untestable: tuple[int, ...] = ()  # the parameters whose variance a sandwich cannot estimate


class Separated(NamedTuple):
    """What a result without its training data knows of separation."""

    terms: list[str]


class Description(NamedTuple):
    """One variable in the training rows. A category or a 0/1 column has `counts`, and any other has `quartiles`."""

    counts: list[list[float]] | None  # for each level, the total of each class
    quartiles: list[float] | None  # five numbers, from the least value to the greatest

    @property
    def spread(self) -> float:
        """The distance between the outer quartiles or, if they are equal, the range. 0 without quartiles."""
        least, first, _, third, most = self.quartiles or [0.0] * 5
        return third - first or most - least


class Test(NamedTuple):
    """A chi-squared test or, where the fit has a `df_resid`, an F test on `df` and those."""

    statistic: float
    df: int
    p: float


class WaldTest(NamedTuple):
    """Each linear combination's estimate and standard error, and the joint test of them all."""

    estimate: list[float]
    se: list[float]
    statistic: float
    df: int
    p: float
