"""Sandwich covariances: B M B, where the bread B is the inverse information and the meat M the scores' variance.

The work is done in coordinates in which B is the identity. There the meat's eigenvalues are design effects, near 1
for independent rows whatever the columns' units, and one of 0 is a direction in which the sample shows no variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference.meat import ESTIMATORS, Meat
from logitkit.inference.training import Training, to_public
from logitkit.inference.wald import lengths, places_of, separated_places
from logitkit.result import Result

FEW_DF = 9  # with fewer, as from under ten clusters, a sandwich is too small on average and very noisy
NO_EFFECT = 1e-10  # a design effect under this is what the solver's last digits leave of zero
MAX_UNSEEN_SHARE = 0.8  # of a coefficient's model-based variance that may lie in directions of no design effect
MAX_FIRTH_EFFECT = 0.2  # about the most that Firth's half a case can give a direction that has no other variance
NAMES_SHOWN = 3


class Sandwich(NamedTuple):
    root: Floats  # R such that R R' is the covariance, in working coordinates
    meat: Meat
    untestable: tuple[int, ...]
    cautions: list[str]


def sandwich(training: Training, result: Result) -> Sandwich:
    """The covariance that `training.settings` names. `result` gives only the parameters' names."""
    bread, meat, cautions = training.working_root, ESTIMATORS[str(training.settings.cov)](training), []
    public = to_public(training.fit.objective, bread)
    estimated = np.flatnonzero(~np.isnan(result.params))
    axes = public / np.where(np.isnan(result.params), 1.0, lengths(public))[:, None]  # each parameter's direction
    effects: Floats = bread.T @ meat.matrix @ bread
    if separated := separated_places(result):
        effects = _at_least_model_based(effects, orth(axes[separated].T))
        cautions.append(
            "A sandwich finds almost no variance in rows that are fitted perfectly, so the separated terms' standard "
            "errors are held at no less than the model-based ones."
        )
    sizes, directions = np.linalg.eigh(effects)
    mean_weight = training.facts.totals[1] / training.facts.totals[0]
    negligible = max(NO_EFFECT * min(mean_weight, 1.0), 1e-14 * sizes.max(initial=0))
    is_unseen, loadings = sizes <= negligible, np.square(axes[estimated] @ directions)
    unseen_shares = loadings[:, sizes <= max(negligible, _effect_of_firth(training))].sum(axis=1)
    is_untestable = (unseen_shares > MAX_UNSEEN_SHARE) | (loadings @ sizes <= 0)
    if (sizes < -negligible).any():  # Cameron, Gelbach and Miller's remedy
        cautions.append(
            "The multi-way covariance gave some combinations of coefficients a negative variance, which was raised "
            "to 0. Joint tests of those are not available."
        )
    untestable = estimated[is_untestable].tolist()
    cautions += _judge_support(result, meat, bool((np.abs(sizes) <= negligible).any()), untestable)
    return Sandwich(bread @ directions * np.sqrt(np.where(is_unseen, 0.0, sizes)), meat, tuple(untestable), cautions)


def _effect_of_firth(training: Training) -> float:
    """At Firth's estimate the scores do not sum to zero. This bounds the design effect that their sum alone makes."""
    if training.fit.method != "firth":
        return 0.0
    (score,) = training.fit.objective.total(training.fit.solution.params, lambda local: (local.gradient,))
    return min(2 * float(lengths(score @ training.working_root)) ** 2, MAX_FIRTH_EFFECT)


def _at_least_model_based(effects: Floats, span: Floats) -> Floats:
    """Raise the design effects to 1 within the span of some orthonormal columns."""
    sizes, directions = np.linalg.eigh(span.T @ effects @ span)
    lift = span @ directions * np.sqrt(np.maximum(1 - sizes, 0.0))
    return effects + lift @ lift.T


def _judge_support(result: Result, meat: Meat, is_singular: bool, untestable: list[int]) -> list[str]:
    """Refuse a covariance that is degenerate, and caution against one that is weak."""
    is_few = meat.rank_limit < FEW_DF
    columns = range(int(result.design.intercept), result.design.n_columns)
    slopes = {place for place in places_of(result, columns) if not np.isnan(result.params[place])}
    is_exhausted = is_few and (is_singular or meat.rank_limit < result.n_params)
    if is_exhausted or (untestable and slopes.issubset(untestable)):
        raise InputError(
            f"Robust errors come from how the fit's misses vary between {meat.units}. With "
            f"{result.n_params:,} coefficients that leaves a covariance of too low a rank, in which some errors are "
            "0 whatever the data. It happens with too few clusters or rows, or where a term gives each its own "
            "coefficient. Use fewer terms, cluster at a finer level, or drop cluster= and cov=."
        )
    cautions = []
    if untestable:
        names = ", ".join(result.param_names[place] for place in untestable[:NAMES_SHOWN])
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
