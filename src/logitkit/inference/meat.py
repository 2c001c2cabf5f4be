"""Estimators of the variance of the total score, which is the meat of a sandwich covariance.

Each is a sum of squared scores of independent units. A row of frequency k is k rows, each with its own score, in one
cluster. A sampling weight multiplies the score of one row.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import diags_array

from logitkit.arrays import Floats, Ints
from logitkit.dataset.groupings import crossings
from logitkit.dataset.roster import Strata
from logitkit.design.plans import clusters_in
from logitkit.errors import InputError
from logitkit.families.ordinal import OrdinalLoss, matrix_products
from logitkit.inference.clusters import over_groups
from logitkit.inference.scores import merged, square, sums_by
from logitkit.inference.training import Training


class Meat(NamedTuple):
    matrix: Floats  # in working coordinates
    units: str  # what was taken to be independent, in words
    rank_limit: float  # the units, less the sums that their scores must meet
    df_resid: int | None = None
    n_clusters: int | None = None
    n_strata: int | None = None


def _independent(training: Training, covariance: Floats | None = None) -> tuple[Meat, float]:
    """White's, and the number of units. With the model's `covariance`, a score is divided by 1 less its leverage."""

    def sums(local: Any) -> tuple[Floats, float]:
        chunk = local.chunk
        if chunk.strata is not None:  # a matched set is the independent unit
            scores = sums_by(chunk.strata, int(chunk.strata[-1]) + 1, local, as_sparse=False)
            return square(scores), scores.shape[0]
        copies = chunk.copies_or_ones()
        scale = 1 / np.sqrt(copies)
        if covariance is not None:
            rest = 1 - chunk.matrix.quadratic_forms(covariance) * local.expected_curvatures() / np.maximum(copies, 1.0)
            scale /= np.where(rest > 1e-10, rest, np.nan)
        return _outer_products(local, scale), float(copies.sum())

    matrix, n_units = training.fit.objective.total(training.fit.solution.params, sums)
    if training.facts.n_strata is not None:
        return Meat(matrix, f"the {n_units:,} informative strata", n_units - 1), n_units
    n_rows = max(n_units, training.facts.totals[0])  # frequencies may be under 1
    return Meat(matrix, f"the {n_rows:,.0f} rows", n_rows - 1), n_units


def _hc0(training: Training) -> Meat:
    return _independent(training)[0]


def _hc1(training: Training) -> Meat:
    (meat, n_units), n_params = _independent(training), training.fit.objective.n_params
    if n_units <= n_params:
        raise InputError(f"HC1 needs more rows than coefficients, and the weights count {n_units:g} rows. Use HC0.")
    return meat._replace(matrix=meat.matrix * (n_units / (n_units - n_params)))


def _hc3(training: Training) -> Meat:
    meat, _ = _independent(training, training.working_root @ training.working_root.T)
    if np.isnan(meat.matrix).any():
        raise InputError("HC3 is undefined, since a row has a leverage of 1 (such as a level's only row). Use HC1.")
    return meat


def _clustered(training: Training) -> Meat:
    """Cameron, Gelbach and Miller's: add each way of clustering, and take out what their intersections count twice.

    Each part has the factor G / (G - 1), for its own G clusters. Tests follow the way that has the fewest.
    """
    names = clusters_in(training.facts.roles)
    parts, counts = [], []
    for grouping, ways in enumerate(crossings(len(names))):
        matrix, count = over_groups(training, grouping, _squared_and_counted)
        if count < 2:
            raise InputError(
                f"Every row is in the same cluster of {names[ways[0]]!r}, and clustered errors need at least two. "
                "Check cluster=."
            )
        parts.append((-1) ** (len(ways) + 1) * count / (count - 1) * matrix)
        counts.append(count)
    fewest = min(counts)
    units = f"the {fewest:,} clusters of {names[counts.index(fewest)]}"
    return Meat(np.sum(parts, axis=0), units, fewest - 1, fewest - 1, fewest)


def _squared_and_counted(groups: Ints, sums: Any) -> tuple[Floats, int]:
    return square(sums), len(groups)


def _linearised(training: Training) -> Meat:
    """Binder's, for a stratified sample of PSUs: the sum over strata of c (sum of s s' - S S' / n).

    A stratum has n PSUs, with scores s that total S, and c is its `variance_factors`. A PSU with no row in the fit
    has a score of 0, and still counts in n.
    """
    roster, roles = training.facts.sampling.roster, training.facts.roles
    assert roster is not None
    strata, has_clusters = Strata(roster, roles), "cluster" in roles
    numbers, stratum_of, factors = roster.groups, strata.of_group, strata.variance_factors()

    def by_stratum(groups: Ints, sums: Any) -> tuple[Any, ...]:
        places = stratum_of[numbers.searchsorted(groups)]
        squares = square(_scaled(sums, np.sqrt(factors[places]))) if has_clusters else 0.0
        return squares, merged(places, len(factors), [sums]), np.bincount(places, minlength=len(factors))

    def of_rows(local: Any) -> tuple[Floats]:
        groups = local.chunk.cluster
        own = factors if groups is None else factors[numbers.searchsorted(groups[:, 0])]
        return (_outer_products(local, np.sqrt(own / local.chunk.copies_or_ones())),)

    matrix, totals, n_used = over_groups(training, 0, by_stratum) if has_clusters or "strata" in roles else (0, None, 1)
    if not has_clusters:
        (matrix,) = training.fit.objective.total(training.fit.solution.params, of_rows)
    if "strata" in roles:  # otherwise S is the whole score, which is 0 at the estimate
        matrix = matrix - square(_scaled(totals, np.sqrt(factors / strata.n_psus)))
    is_used = np.atleast_1d(n_used) > 0
    strata.refuse_single_psus(is_used)
    if not factors[is_used].any():
        raise InputError("By fpc=, the sample is the whole population, so there is no sampling error. Drop fpc=.")
    # A stratum that the fit does not reach adds nothing to the variance, and so no degrees of freedom.
    n_psus, n_strata = round(strata.n_psus[is_used].sum()), int(is_used.sum())
    units = f"the {n_psus:,} clusters of {roles['cluster']}" if has_clusters else f"the {n_psus:,} rows"
    df = n_psus - n_strata
    if "strata" not in roles:
        return Meat(matrix, units, df, df, n_psus if has_clusters else None)
    return Meat(matrix, f"{units} in {n_strata:,} strata", df, df, n_psus if has_clusters else None, n_strata)


def _scaled(sums: Any, factors: Floats) -> Any:
    return diags_array(factors) @ sums


ESTIMATORS: dict[str, Callable[[Training], Meat]] = {
    "HC0": _hc0,
    "HC1": _hc1,
    "HC3": _hc3,
    "cluster": _clustered,
    "survey": _linearised,
}


def _outer_products(local: Any, scale: Floats) -> Floats:
    """The sum of the rows' squared scores, each score times its `scale`."""
    matrix, slopes = local.chunk.matrix, np.atleast_2d(local.slopes) * scale
    blocks: list[list[Any]] = [[None] * len(slopes) for _ in slopes]
    for a, b in combinations_with_replacement(range(len(slopes)), 2):
        product = slopes[a] * slopes[b]
        gram = matrix.gram(np.maximum(product, 0.0))
        blocks[a][b] = blocks[b][a] = gram if a == b else gram - matrix.gram(np.maximum(-product, 0.0))
    if not isinstance(local, OrdinalLoss):
        return np.block(blocks)
    cuts = local.cut_slopes().multiply(scale).tocsr()
    cross = matrix_products(cuts.multiply(slopes), matrix)
    return np.block([[blocks[0][0], cross.T], [cross, square(cuts.T)]])
