"""Sandwich covariances: B M B, where the bread B is the inverse information and the meat M the scores' variance.

Every meat is a sum of squared scores of independent units. A row of frequency k is k rows, each with its own score, in
one cluster. A sampling weight multiplies the score of one row. A new covariance is a function in `MEATS`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import diags_array

from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.groupings import crossings
from logitkit.dataset.roster import Strata
from logitkit.design.plans import clusters_in
from logitkit.errors import InputError
from logitkit.inference.aliasing import estimated_places
from logitkit.inference.optimum import Optimum, leverages, unless_exact
from logitkit.inference.roots import lengths
from logitkit.inference.scores import Scores, merged, square, squared_rows, sums_by
from logitkit.model.model import Model

FEW_DF = 9  # with fewer, as from under ten clusters, a sandwich is too small on average and very noisy
NO_EFFECT = 1e-10  # a design effect under this is what the solver's last digits leave of zero
MAX_UNSEEN_SHARE = 0.8  # of a coefficient's model-based variance that may lie in directions of no design effect
MAX_FIRTH_EFFECT = 0.2  # about the most that Firth's half a case can give a direction that has no other variance
NAMES_SHOWN = 3


class Meat(NamedTuple):
    matrix: Floats  # in working coordinates
    units: str  # what was taken to be independent, in words
    rank_limit: float  # the most that its rank can be: the units, less the constraints on the sums of their scores
    df_resid: int | None = None
    n_clusters: int | None = None
    n_strata: int | None = None


class Sandwich(NamedTuple):
    root: Floats  # R such that R R' is the covariance, in working coordinates
    meat: Meat
    untestable: tuple[int, ...]
    cautions: list[str]


def _independent(scores: Scores, dataset: Dataset, covariance: Floats | None = None) -> tuple[Meat, float]:
    """White's, and the number of units. With the model's `covariance`, a score is divided by 1 less its leverage."""

    def sums(local: Any) -> tuple[Floats, float]:
        chunk = local.chunk
        if chunk.strata is not None:  # a matched set is the independent unit
            table = sums_by(chunk.strata, int(chunk.strata[-1]) + 1, local, as_sparse=False)
            return square(table), table.shape[0]
        copies = chunk.copies_or_ones()
        scale = 1 / np.sqrt(copies)
        if covariance is not None:
            scale /= unless_exact(1 - leverages(local, covariance) / np.maximum(copies, 1.0))
        return squared_rows(local, scale), float(copies.sum())

    matrix, n_units = scores.over_chunks(sums)
    if dataset.family.is_matched:
        return Meat(matrix, f"the {n_units:,} informative strata", n_units - 1), n_units
    n_rows = max(n_units, dataset.totals.n_rows)  # frequencies may be under 1
    return Meat(matrix, f"the {n_rows:,.0f} rows", n_rows - 1), n_units


def _hc0(scores: Scores, dataset: Dataset, bread: Floats) -> Meat:
    return _independent(scores, dataset)[0]


def _hc1(scores: Scores, dataset: Dataset, bread: Floats) -> Meat:
    (meat, n_units), n_params = _independent(scores, dataset), len(scores.params) + scores.n_others
    if n_units <= n_params:
        raise InputError(f"HC1 needs more rows than coefficients, and the weights count {n_units:g} rows. Use HC0.")
    return meat._replace(matrix=meat.matrix * (n_units / (n_units - n_params)))


def _hc3(scores: Scores, dataset: Dataset, bread: Floats) -> Meat:
    meat, _ = _independent(scores, dataset, bread @ bread.T)
    if np.isnan(meat.matrix).any():
        raise InputError("HC3 is undefined, since a row has a leverage of 1 (such as a level's only row). Use HC1.")
    return meat


def _clustered(scores: Scores, dataset: Dataset, bread: Floats) -> Meat:
    """Cameron, Gelbach and Miller's: add each way of clustering, and take out what their intersections count twice.

    Each part has the factor G / (G - 1), for its own G clusters. Tests follow the way that has the fewest.
    """
    names = clusters_in(dataset.roles)
    parts, counts = [], []
    for grouping, ways in enumerate(crossings(len(names))):
        matrix, count = scores.squared_groups(grouping)
        if count < 2:
            raise InputError(
                f"Every row is in the same cluster of {names[ways[0]]!r}, and clustered errors need at least two. "
                "Check cluster=."
            )
        parts.append((-1) ** (len(ways) + 1) * count / (count - 1) * matrix)
        counts.append(count)
    fewest = min(counts)
    units = f"the {fewest:,} clusters of {names[counts.index(fewest)]}"
    return Meat(np.sum(parts, axis=0), units, rank_limit=fewest - 1, df_resid=fewest - 1, n_clusters=fewest)


def _linearised(scores: Scores, dataset: Dataset, bread: Floats) -> Meat:
    """Binder's, for a stratified sample of PSUs: the sum over strata of c (sum of s s' - S S' / n).

    A stratum has n PSUs, with scores s that total S, and c is its `variance_factors`. A PSU with no row in the fit
    has a score of 0, and still counts in n.
    """
    roster, roles = dataset.sampling.roster, dataset.roles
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
        return (squared_rows(local, np.sqrt(own / local.chunk.copies_or_ones())),)

    if has_clusters or "strata" in roles:  # without clusters, the groups are the strata
        matrix, totals, n_used = scores.over_groups(0, by_stratum)
    else:
        n_used = np.ones(1)
    if not has_clusters:  # each row is a PSU
        (matrix,) = scores.over_chunks(of_rows)
    if "strata" in roles:  # otherwise S is the whole score, which is 0 at the estimate
        matrix = matrix - square(_scaled(totals, np.sqrt(factors / strata.n_psus)))
    is_used = n_used > 0
    strata.refuse_single_psus(is_used)
    if not factors[is_used].any():
        raise InputError("By fpc=, the sample is the whole population, so there is no sampling error. Drop fpc=.")
    # A stratum that the fit does not reach adds nothing to the variance, and so no degrees of freedom.
    n_psus, n_strata = round(strata.n_psus[is_used].sum()), int(is_used.sum())
    units = f"the {n_psus:,} clusters of {roles['cluster']}" if has_clusters else f"the {n_psus:,} rows"
    df = n_psus - n_strata
    if "strata" in roles:
        units += f" in {n_strata:,} strata"
    n_reached = int(n_used.sum()) if has_clusters else n_psus
    if n_reached <= df:  # a subpopulation may lie in a few of the PSUs
        units = f"the {n_reached:,} clusters of {roles['cluster']} that have rows in the fit"
    counts = n_psus if has_clusters else None, n_strata if "strata" in roles else None
    return Meat(matrix, units, min(df, n_reached - 1), df, *counts)


def _scaled(sums: Any, factors: Floats) -> Any:
    return sums * factors[:, None] if isinstance(sums, np.ndarray) else diags_array(factors) @ sums


# By `cov_type`. Each takes the scores, the dataset they come from, and a root of the bread.
MEATS: dict[str, Callable[[Scores, Dataset, Floats], Meat]] = {
    "HC0": _hc0,
    "HC1": _hc1,
    "HC3": _hc3,
    "cluster": _clustered,
    "survey": _linearised,
}


def sandwich(dataset: Dataset, optimum: Optimum) -> Sandwich:
    """The covariance that the dataset's sampling calls for.

    The work is done in coordinates in which the bread is the identity. There the meat's eigenvalues are design effects:
    near 1 for independent rows, whatever the columns' units, and 0 in a direction where the sample shows no variance.
    A parameter that lies mostly in such directions is untestable.
    """
    model, objective, bread = optimum.model, optimum.fit.objective, optimum.working_root
    scores = Scores(objective.source, objective.family, optimum.fit.solution.params, optimum.n_absorbed)
    meat, cautions = MEATS[dataset.sampling.cov](scores, dataset, bread), _unweighted_strata(dataset)
    public, is_aliased = optimum.public_root, np.isnan(model.params)
    axes = public / np.where(is_aliased, 1.0, lengths(public))[:, None]  # each parameter's direction
    whitened: Floats = bread.T @ meat.matrix @ bread
    if separated := optimum.separated_places:
        whitened = _at_least_model_based(whitened, orth(axes[separated].T))
        cautions.append(
            "A sandwich finds almost no variance in rows that are fitted perfectly, so the separated terms' standard "
            "errors are held at no less than the model-based ones."
        )

    effects, directions = np.linalg.eigh(whitened)
    mean_weight = dataset.totals.weight / dataset.totals.n_rows
    negligible = max(NO_EFFECT * min(mean_weight, 1.0), 1e-14 * effects.max(initial=0))
    if (effects < -negligible).any():  # Cameron, Gelbach and Miller's remedy
        cautions.append(
            "The multi-way covariance gave some combinations of coefficients a negative variance, which was raised "
            "to 0. Joint tests of those are not available."
        )
    root = bread @ directions * np.sqrt(np.where(effects <= negligible, 0.0, effects))

    estimated = np.flatnonzero(~is_aliased)
    shares = np.square(axes[estimated] @ directions)  # of each parameter's model-based variance, by direction
    is_unseen = effects <= max(negligible, _effect_of_firth(scores, bread) if optimum.fit.method == "firth" else 0.0)
    is_untestable = (shares[:, is_unseen].sum(axis=1) > MAX_UNSEEN_SHARE) | (shares @ effects <= 0)
    untestable = estimated[is_untestable].tolist()
    cautions += _check_rank(model, meat, bool((np.abs(effects) <= negligible).any()), untestable)
    return Sandwich(root, meat, tuple(untestable), cautions)


def _unweighted_strata(dataset: Dataset) -> list[str]:
    """A caution if fpc= shows that the rows need weights, which R's survey package would make from it."""
    if dataset.sampling.roster is None or "fpc" not in dataset.roles or "weights" in dataset.roles:
        return []
    rates = Strata(dataset.sampling.roster, dataset.roles).fractions
    if np.allclose(rates, rates[0]):
        return []
    return [
        f"By fpc=, the strata were sampled at rates from {rates.min():.3g} to {rates.max():.3g}. With no weights, "
        "the fit describes the sample and not the population. Give weights= a column of each stratum's inverse rate."
    ]


def _effect_of_firth(scores: Scores, bread: Floats) -> float:
    """At Firth's estimate the scores do not sum to zero. This bounds the design effect that their sum alone makes."""
    (total,) = scores.over_chunks(lambda local: (local.gradient,))
    return min(2 * float(lengths(total @ bread)) ** 2, MAX_FIRTH_EFFECT)


def _at_least_model_based(whitened: Floats, span: Floats) -> Floats:
    """Raise the design effects to 1 within the span of some orthonormal columns."""
    effects, directions = np.linalg.eigh(span.T @ whitened @ span)
    lift = span @ directions * np.sqrt(np.maximum(1 - effects, 0.0))
    return whitened + lift @ lift.T


def _check_rank(model: Model, meat: Meat, is_singular: bool, untestable: list[int]) -> list[str]:
    """Refuse a covariance that is degenerate, and caution against one that is weak."""
    is_few = meat.rank_limit < FEW_DF
    n_params = np.count_nonzero(~np.isnan(model.params))
    slopes = set(estimated_places(model, range(int(model.design.intercept), model.design.n_columns)))
    is_exhausted = is_few and (is_singular or meat.rank_limit < n_params)
    if is_exhausted or (untestable and slopes.issubset(untestable)):
        raise InputError(
            f"Robust errors come from how the fit's misses vary between {meat.units}. With "
            f"{n_params:,} coefficients that leaves a covariance of too low a rank, in which some errors are "
            "0 whatever the data. It happens with too few clusters or rows, or where a term gives each its own "
            "coefficient. Use fewer terms, cluster at a finer level, or drop cluster= and cov=."
        )
    cautions = []
    if untestable:
        names = ", ".join(model.param_names[place] for place in untestable[:NAMES_SHOWN])
        others = f" and {len(untestable) - NAMES_SHOWN:,} more" if len(untestable) > NAMES_SHOWN else ""
        cautions.append(
            f"There is no robust standard error for {names}{others}: {meat.units} show no variance in them, "
            "as when a term rests on only one or two. The other terms have theirs."
        )
    if is_few:
        cautions.append(
            f"Robust errors from only {meat.units} tend to be too small, even with t tests. Under about ten clusters "
            "or degrees of freedom, treat the limits and p-values as rough."
        )
    return cautions
