"""What a mixed fit knows beyond its model, and its two tables: the variance components and each group's effects."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.inference.significance import DEFAULT_LEVEL, Test, chi_squared, critical_value
from logitkit.links import LOGIT
from logitkit.model.group_effects import GroupEffects
from logitkit.model.model import Model

if TYPE_CHECKING:  # loading a saved result has no use for the engine
    from logitkit.dataset.settings import Settings
    from logitkit.inference.optimum import Optimum

NO_GAIN = 1e-6  # a likelihood ratio this small is the two fits' rounding: the added variances are zero
MEDIAN_GAP = math.sqrt(2) * 0.6744897501960817  # the median distance between two standard normal draws
MAX_UNASKED_ROWS = 50_000  # past it, saving and the report do not wait for the refits that profile limits take


class Training(Protocol):
    """What only a fit with its rows can do: see `mixed_fitting.MixedTraining`."""

    @property
    def settings(self) -> "Settings": ...

    @property
    def plain(self) -> "Optimum": ...

    def sd_limits(self, level: float) -> list[Floats]: ...

    def mode_uncertainty(self, codes: Ints, columns: Floats) -> tuple[Floats, Floats]: ...


class TermErrors(NamedTuple):
    """An error is NaN where its estimate is on the boundary."""

    rank: int  # of the term's covariance. Under its size, the estimate is on the boundary
    sds: Floats
    correlations: Floats
    effects: Floats  # [group, effect], given the data and the estimated parameters


@dataclass(frozen=True, eq=False)
class Variances:
    """The parameters are those of `variance_places`, term by term. Their estimates are in the model's `groups`."""

    errors: tuple[TermErrors, ...]
    root: Floats | None  # their rows of the root of all parameters' covariance; None if a file left that out
    quadrature: int  # points for each effect; 1 is Laplace's method
    plain_loglik: float  # of the same model with no random effects
    profiles: dict[float, list[Floats]] = field(default_factory=dict)  # the sds' limits so far, by level and term
    training: Training | None = None  # not saved or pickled

    def profile_limits(self, level: float) -> list[Floats] | None:
        if level not in self.profiles and self.training is not None:
            self.profiles[level] = self.training.sd_limits(level)
        return self.profiles.get(level)

    def unasked_method(self, n_rows: int, level: float) -> str | None:
        """The `method` of limits for a caller who should not be kept waiting."""
        return None if n_rows <= MAX_UNASKED_ROWS or level in self.profiles else "wald"

    def detached(self, n_rows: int) -> "Variances":
        if self.unasked_method(n_rows, DEFAULT_LEVEL) is None:
            self.profile_limits(DEFAULT_LEVEL)
        kept = {level: limits for level, limits in self.profiles.items() if level == DEFAULT_LEVEL}
        return replace(self, profiles=kept, training=None)


def variance_places(group: GroupEffects) -> tuple[Any, Any]:
    """The rows and columns of the entries of a term's covariance that are estimated."""
    size = group.term.design.n_columns
    rows, columns = np.nonzero(np.tri(size) if group.term.correlated else np.eye(size))
    return rows, columns


def n_variance_params(model: Model) -> int:
    return sum(len(variance_places(group)[0]) for group in model.groups) if model.has_random_effects else 0


def sds_of(group: GroupEffects) -> Floats:
    return np.sqrt(group.require_covariance().diagonal())


def correlations_of(group: GroupEffects, rank: int) -> Floats:
    """NaN beside a variance of zero, and where the term estimates none. Exactly 1 or -1 at a rank of 1."""
    sds = np.where(group.term.correlated & (sds_of(group) > 0), sds_of(group), np.nan)
    correlations = group.require_covariance() / np.outer(sds, sds)
    return np.sign(correlations) if rank == 1 else correlations.clip(-1, 1)


def intraclass_correlations(model: Model) -> Floats:
    """Each term's share of the latent outcome's variance. NaN with a random slope, which makes it differ by row."""
    if any(group.term.design.terms for group in model.groups):
        return np.full(len(model.groups), np.nan)
    variances = np.array([group.require_covariance().item() for group in model.groups])
    return variances / (variances.sum() + model.family.link.require_latent().variance)


def median_odds_ratio(model: Model, group: GroupEffects) -> float:
    """Between like rows of two groups drawn at random, the higher over the lower. NaN unless it is one number."""
    of_grouping = (each for each in model.groups if each.term.grouping.name == group.term.grouping.name)
    if model.family.link is not LOGIT or any(each.term.design.terms for each in of_grouping):
        return math.nan
    return math.exp(MEDIAN_GAP * sds_of(group)[0])


def boundary_test(statistic: float, df: int) -> Test:
    """The likelihood-ratio test of `df` parameters, among which is a variance: zero is on the edge of its range.

    With one variance, the statistic is an equal mixture of chi-squared on df and on df - 1 (Stram and Lee 1994). With
    several, the mixture's weights depend on the data, and this p is an upper bound.
    """
    if statistic < NO_GAIN:
        return Test(0.0, df, 1.0)
    return Test(statistic, df, (chi_squared(statistic, df).p + (chi_squared(statistic, df - 1).p if df > 1 else 0)) / 2)


def variance_components(model: Model, variances: Variances, level: float, method: str | None) -> dict[str, Any]:
    """A row for each effect of each term."""
    critical = critical_value(level)
    if method not in (None, "profile", "wald"):
        raise InputError(f'method must be "profile" or "wald", not {method!r}.')
    profiles = None if method == "wald" else variances.profile_limits(level)
    if profiles is None and method == "profile":
        raise InputError('Those profile limits need the training rows. Fit the model again, or use method="wald".')
    groups, sizes = model.groups, [group.term.design.n_columns for group in model.groups]
    sds, errors = np.concatenate(list(map(sds_of, groups))), np.concatenate([each.sds for each in variances.errors])
    with np.errstate(all="ignore"):
        wald = sds[:, None] * np.exp(np.outer(errors / sds, [-critical, critical]))
    lower, upper = (wald if profiles is None else np.concatenate(profiles)).T
    return {
        "group": [group.term.grouping.name for group in groups for _ in group.term.design.column_names],
        "term": [name for group in groups for name in group.term.design.column_names],
        "sd": sds,
        "se": errors,
        "lower": lower,
        "upper": upper,
        "method": ["wald" if profiles is None else "profile"] * len(sds),
        **dict(_correlation_columns(model, variances, critical)),
        "icc": intraclass_correlations(model).repeat(sizes),
        "median_odds_ratio": np.repeat([median_odds_ratio(model, group) for group in groups], sizes),
        "n_groups": np.repeat([group.term.grouping.n_groups for group in groups], sizes),
    }


def _correlation_columns(model: Model, variances: Variances, critical: float) -> Iterator[tuple[str, Floats]]:
    """Of each effect with its term's first, then with its second, and so on. The limits are by Fisher's z."""
    widest = max(group.term.design.n_columns if group.term.correlated else 1 for group in model.groups)
    for k in range(max(widest - 1, 1)):
        parts = []
        for group, errors in zip(model.groups, variances.errors, strict=True):
            part = np.full((2, len(errors.sds)), np.nan)
            if k < len(errors.sds) and group.term.correlated:
                part[:, k + 1 :] = correlations_of(group, errors.rank)[k, k + 1 :], errors.correlations[k, k + 1 :]
            parts.append(part)
        (correlation, error), name = np.hstack(parts), f"correlation_{k + 1}" if k else "correlation"
        with np.errstate(all="ignore"):
            middle, margin = np.arctanh(correlation), critical * error / (1 - correlation**2)
            lower, upper = np.tanh(middle - margin), np.tanh(middle + margin)
        yield from {name: correlation, f"{name}_lower": lower, f"{name}_upper": upper}.items()


def random_effects(model: Model, variances: Variances, level: float) -> dict[str, Any]:
    """A row for each group, effect by effect and term by term."""
    columns: dict[str, Any] = {"group": [], "level": [], "term": []}
    for group in model.groups:
        names = group.term.grouping.group_names()
        for effect in group.term.design.column_names:
            columns["group"] += [group.term.grouping.name] * len(names)
            columns["level"] += names
            columns["term"] += [effect] * len(names)
    estimates = np.concatenate([group.effects.T.ravel() for group in model.groups])
    errors = np.concatenate([each.effects.T.ravel() for each in variances.errors])
    margins = critical_value(level) * errors
    return columns | {"estimate": estimates, "se": errors, "lower": estimates - margins, "upper": estimates + margins}
