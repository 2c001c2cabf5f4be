"""How the rows were sampled, and what follows for their weights and for the covariance."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from logitkit.dataset.groupings import CODES, groupings
from logitkit.dataset.observations import Observations
from logitkit.dataset.roster import Roster, placed_rows, roster_of
from logitkit.dataset.settings import Settings
from logitkit.design import Table
from logitkit.design.plans import GROUPINGS, clusters_in
from logitkit.design.weights import doubt_about_frequencies
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.families import Family
from logitkit.privacy import Shareable


class Sampling(NamedTuple):
    weight_type: str | None = None  # None without weights
    weight_scale: float = 1.0  # what the caller's weights are divided by
    subset: str | None = None
    roster: Roster | None = None  # of a survey
    class_counts: tuple[float, ...] | None = None  # where there are sampling weights, the totals without them
    cov: str = "model"  # the kind of covariance that suits it: one of `settings.COVARIANCES`, or "survey"

    def weighted(self, rows: Observations) -> Observations:
        """The rows with their weights as the fit takes them."""
        if self.weight_type != "sampling" or rows.weights is None:
            return rows
        given = rows.weights if rows.sampling_weights is None else rows.sampling_weights
        return rows._replace(weights=rows.weights / self.weight_scale, sampling_weights=given / self.weight_scale)


def settle(
    settings: Settings, roles: Mapping[str, str], is_sampling: bool, mean_weight: float, subset: str | None = None
) -> Sampling:
    """Choose what the request left open, now that the weights have been seen."""
    weight_type = "sampling" if is_sampling else "frequency" if "weights" in roles else None
    if settings.penalty.shrinks:  # its objective weighs the summed loss against the penalty, so the scale stays
        return Sampling(weight_type, 1.0, subset)
    cov = settings.cov or ("survey" if is_sampling else "model")
    if is_sampling and cov == "model":
        raise InputError(
            'Model-based errors do not hold with sampling weights. Drop cov="model" or, if the weights count cases, '
            'pass weight_type="frequency".'
        )
    if len(clusters_in(roles)) == 1 and (is_sampling or subset) and not settings.kind.is_matched:
        cov = "survey"  # the same sandwich, but a cluster with no usable row still counts
    return Sampling(weight_type, mean_weight if is_sampling else 1.0, subset, cov=cov)


def question_frequencies(settings: Settings, name: str, n_rows: int, total: float) -> list[str]:
    """Warn if weights that nobody called frequencies look like a survey's. Returns the same as a note."""
    doubt = None if settings.penalty.shrinks else doubt_about_frequencies(name, n_rows, total)
    if doubt is None:
        return []
    warn(LogitkitWarning(doubt))
    return [Shareable(doubt)]


def with_groups(
    rows: Observations,
    sampling: Sampling,
    roles: Mapping[str, str],
    sampled: Table,
    family: Family,
    has_frequencies: bool,
) -> tuple[Observations, Sampling]:
    """Give rows in memory their weights and groups. `sampled` has the design's columns, for the unused rows too."""
    rows = sampling.weighted(rows)
    if rows.sampling_weights is not None:
        sampling = sampling._replace(class_counts=tuple(rows.counted().outcome_totals(family.n_classes).tolist()))
    if sampling.cov != "survey":
        used = sampled.select([roles[role] for role in GROUPINGS if role in roles], rows.kept)
        strata = CODES.of_labels(used[roles["strata"]]) if family.is_matched else None
        return rows._replace(cluster=groupings(sampling.cov, roles, used, CODES), strata=strata), sampling
    known = placed_rows(roles, sampled)
    placed = sampled.select(sampled, known)
    groups = groupings("survey", roles, placed, CODES)
    roster = roster_of(roles, placed, groups, CODES, has_frequencies)
    if groups is not None and rows.kept is not None:
        groups = groups[rows.kept if known is None else np.searchsorted(known, rows.kept)]
    return rows._replace(cluster=groups), sampling._replace(roster=roster)
