"""Fits to several imputations of the same data, as one set of estimates (Rubin 1987).

The pooled estimate is their mean. Its covariance is T = U + (1 + 1/m) B, where U is the mean of their covariances and
B is the covariance between them. The second part is called the added variance here.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Categorical
from logitkit.errors import InputError
from logitkit.inference.descriptions import Description
from logitkit.inference.estimates import Estimates, Separated, Statistics
from logitkit.inference.roots import lengths, triangle_of
from logitkit.privacy import Shareable

COUNT = re.compile(r"\b\d[\d,]*\b")
ALL_ALIKE = (
    "Every imputation gave the same estimates, so imputing adds no variance. If this model's variables had gaps, check "
    "that the imputations differ."
)
# What fits must share for their coefficients to mean the same, and their errors to be of one kind.
SHARED: dict[str, Callable[[Estimates], Any]] = {
    "model": lambda fit: fit.model.family.name,
    "link": lambda fit: fit.model.family.link.name,
    "outcome": lambda fit: (fit.model.outcome, fit.model.classes),
    "coefficients": lambda fit: fit.model.param_names,
    "levels of categories": lambda fit: [f.levels for f in fit.model.design.factors if isinstance(f, Categorical)],
    "weights, offset or sample design": lambda fit: (fit.model.roles, fit.weight_type, fit.statistics.subset),
    "covariance": lambda fit: fit.cov_type,
}


class Estimated(NamedTuple):
    """Some estimates with their standard errors, and the degrees of freedom of all or of each."""

    values: Floats
    errors: Floats
    df: Any = None
    subgroups: tuple[int, ...] = (0,)  # the codes of those that they are for


def added_root(values: Floats) -> Floats:
    """A root of (1 + 1/m) B. `values` has a row for each imputation, and the root has a column for each."""
    m = len(values)
    return (values - values.mean(axis=0)).T * math.sqrt((1 + 1 / m) / (m - 1))


def require_alike(fits: Sequence[Estimates]) -> None:
    if len(fits) < 2:
        raise InputError(f"pool needs fits to two or more imputations, not {len(fits)}. Pass a list of them.")
    for number, fit in enumerate(fits, 1):
        fit.require_root(f"Pooling fit {number}")
        fit.refuse_group_effects("Pooling")
        if fit.n_imputations:
            raise InputError(f"Fit {number} is already pooled. Pass the fits to the imputations themselves.")
        for what, of in SHARED.items():
            if of(fit) != of(fits[0]):
                raise InputError(
                    f"Fits 1 and {number} differ in their {what}, so they cannot be pooled. Fit the same formula, "
                    "with the same options, to imputations that each have every level."
                )
    if all(fit is fits[0] for fit in fits):  # as for data with no gaps; a note says that nothing varied
        return
    for number, fit in enumerate(fits, 1):
        if (first := fits.index(fit) + 1) < number:
            raise InputError(
                f"Fits {first} and {number} are the very same fit, which would understate the variance between "
                "imputations. Pass one fit to each imputation."
            )


def combined(fits: Sequence[Estimates]) -> Estimates:
    """Of fits that have one design. The root's last m columns are those of the variance that imputing adds."""
    first, m = fits[0], len(fits)
    params = np.array([fit.model.params for fit in fits])
    is_aliased = np.isnan(params)
    if len(places := np.flatnonzero(is_aliased.any(axis=0) & ~is_aliased.all(axis=0))):
        raise InputError(
            f"{first.model.param_names[places[0]]!r} is aliased in some imputations and not in others, so the "
            "coefficients cannot be pooled. Leave that term out, or merge its rare levels."
        )
    added = added_root(np.nan_to_num(params))
    within = triangle_of(np.hstack([fit.require_root("Pooling") for fit in fits]).T).T / math.sqrt(m)
    model_errors = None
    if first.model_errors is not None:
        usual = np.array([fit.model_errors for fit in fits])
        model_errors = np.sqrt(np.square(usual).mean(axis=0) + lengths(added) ** 2)
    separated = [term for fit in fits for term in fit.separated_terms]
    notes = _notes(fits)
    if 0 < (n_firth := sum(fit.method == "firth" for fit in fits)) < m:
        notes.append(Shareable(f"{n_firth:,} of the {m:,} imputations have Firth's estimate."))
    if (params == params[0])[~is_aliased].all():
        notes.append(Shareable(ALL_ALIKE))
    return Estimates(
        replace(first.model, params=params.mean(axis=0)),
        "firth" if n_firth else "mle",
        _statistics(fits),
        notes,
        separation=Separated(list(dict.fromkeys(separated))) if separated else None,
        converged=all(fit.converged for fit in fits),
        root=np.hstack([within, added]),
        cov_type=first.cov_type,
        model_errors=model_errors,
        library=first.library,
        kept_descriptions=_descriptions(fits),
        imputations=tuple(fits),
    )


def _notes(fits: Sequence[Estimates]) -> list[str]:
    """Each one once. Of those that differ only in their counts, the first imputation's."""
    notes = list(dict.fromkeys(note for fit in fits for note in fit.notes))
    firsts = {COUNT.sub("", note) for note in fits[0].notes}
    kept = [note for note in notes if note in fits[0].notes or COUNT.sub("", note) not in firsts]
    return kept if kept == notes else [*kept, Shareable("The counts in these notes are the first imputation's.")]


def _statistics(fits: Sequence[Estimates]) -> Statistics:
    """Counts are means over the imputations, rounded if they were whole. A mean of likelihoods would be none."""

    def mean(name: str) -> Any:
        values = [getattr(fit.statistics, name) for fit in fits]
        return None if values[0] is None else _mean_count(values)

    class_counts = mean("class_counts")
    return fits[0].statistics._replace(
        loglik=math.nan,
        deviance=math.nan,
        null_deviance=math.nan,
        penalized_loglik=None,
        nobs=round(mean("nobs")),
        sum_weights=mean("sum_weights"),
        class_totals=tuple(mean("class_totals")),
        class_counts=class_counts and tuple(class_counts),
        untestable=tuple(sorted({place for fit in fits for place in fit.statistics.untestable})),
        df_resid=min(map(_df_complete, fits)),
        n_imputations=len(fits),
    )


def _mean_count(counts: Any) -> Any:
    mean = np.mean(counts, axis=0)
    return (mean if np.mod(counts, 1).any() else mean.round()).tolist()


def _df_complete(fit: Estimates) -> int:
    """What the tests would have with nothing missing: the sample design's, or else the cases less the parameters."""
    if fit.df_resid is not None:
        return int(fit.df_resid)
    n_cases = sum(fit.statistics.reported_counts)
    return max(round(max(n_cases, fit.nobs)) - fit.n_params, 1)


def _descriptions(fits: Sequence[Estimates]) -> dict[str, Description]:
    """Means over the imputations. A column of 0 and 1 that some imputation fills with other values has none."""
    found = {}
    for name in fits[0].descriptions:
        counts, quartiles = zip(*(fit.descriptions.get(name, (None, None)) for fit in fits), strict=True)
        if None not in counts:
            found[name] = Description(np.mean(counts, axis=0).tolist(), None)
        elif None not in quartiles:
            found[name] = Description(None, np.mean(quartiles, axis=0).tolist())
    return found


def figures_of(estimates: Estimates, compute: Callable[[Estimates], Estimated]) -> Estimated:
    """Figures that need the rows. For pooled estimates they are computed in each imputation, and then pooled."""
    if not estimates.imputations:
        return compute(estimates)._replace(df=estimates.df_resid)
    found = [compute(each) for each in estimates.imputations]
    if len({each.subgroups for each in found}) > 1:
        raise InputError("Some subgroup has rows in only some of the imputations. Merge it with another.")
    values, errors = np.array([each.values for each in found]), np.array([each.errors for each in found])
    added = lengths(added_root(values)).T
    total = np.sqrt(np.square(errors).mean(axis=0) + added**2)
    df = estimates.pooled_df(added, total)
    return Estimated(values.mean(axis=0), total, df, found[0].subgroups)
