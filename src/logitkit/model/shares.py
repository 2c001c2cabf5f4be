"""A conditional model's predictions: each row's share of its stratum, which is its chance of being the one case."""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints


class Strata(NamedTuple):
    """The rows that have both a stratum and a linear predictor. As in a fit, the others take no share."""

    rows: Ints
    codes: Ints  # of those rows

    @classmethod
    def of(cls, codes: Ints, eta: Floats) -> "Strata":
        rows = np.flatnonzero((codes >= 0) & np.isfinite(eta))
        return cls(rows, codes[rows].astype(np.intp, copy=False))

    def largest(self, values: Floats) -> Floats:
        """For each of `rows`, the largest of the values in its stratum."""
        found = np.full(self.codes.max(initial=-1) + 1, -np.inf)
        np.maximum.at(found, self.codes, values)
        return found[self.codes]


def shares_within(codes: Ints, eta: Floats, departures: Floats) -> Floats:
    """The softmax of `eta` in each stratum. `departures` are as `Design.departures` gives them.

    What all of a stratum's rows have in common cancels, so only a departure that differs among them makes it unknown.
    """
    strata, shares = Strata.of(codes, eta), np.full(len(eta), np.nan)
    usable = eta[strata.rows]
    odds = np.exp(usable - strata.largest(usable))
    for departure in departures[strata.rows].T:
        odds[strata.largest(departure) - departure > 1] = np.nan
    shares[strata.rows] = odds / np.bincount(strata.codes, odds)[strata.codes]
    return shares


def from_stratum_means(codes: Ints, shares: Floats, values: Floats) -> Floats:
    """Each row of `values` less the mean of its stratum's, weighted by the shares. NaN for a row with no share."""
    from scipy.sparse import csr_array

    rows, own = Strata.of(codes, shares)
    weights: Any = csr_array((shares[rows], (own, rows)), shape=(own.max(initial=0) + 1, len(shares)))
    differences = np.full(values.shape, np.nan)
    differences[rows] = values[rows] - (weights @ values)[own]
    return differences
