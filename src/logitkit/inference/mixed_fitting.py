"""From a dataset with random terms to estimates.

The model without them is fitted first. That names any separation or aliasing, and gives centred columns and a start.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.settings import Settings
from logitkit.design.values import listed
from logitkit.engine.fitting import REMEDIES
from logitkit.errors import ConvergenceWarning, LogitkitWarning, SeparationError, warn
from logitkit.inference.estimates import Estimates
from logitkit.inference.optimum import Optimum
from logitkit.inference.variances import TermErrors, Variances
from logitkit.mixed.estimate import MixedFit, TermEstimate
from logitkit.mixed.fit import NOTABLE_LAPLACE_ERROR, QUADRATURE_TOLERANCE, fit_mixed
from logitkit.mixed.terms import RandomTerm
from logitkit.model.group_effects import GroupEffects
from logitkit.privacy import Shareable

SEPARATION_ADVICE = "Random effects do not cure that, and allow no Firth fit or penalty. Merge or drop the terms."


@dataclass(frozen=True, eq=False)
class MixedTraining:
    settings: Settings
    plain: Optimum  # of the model with no random effects
    terms: list[RandomTerm]
    fit: MixedFit

    def sd_limits(self, level: float) -> list[Floats]:
        from logitkit.mixed.limits import sd_limits  # which loads SciPy's root finders

        family = self.plain.model.family
        return sd_limits(self.plain.working_rows, family, self.terms, self.fit, level, self.settings.n_jobs)

    def mode_uncertainty(self, codes: Ints, columns: Floats) -> tuple[Floats, Floats]:
        from logitkit.mixed.predicting import mode_uncertainty

        family = self.plain.model.family
        return mode_uncertainty(self.plain.working_rows, family, self.terms, self.fit, codes, columns)


def estimate_mixed(
    dataset: Dataset, settings: Settings, estimate_plain: Callable[[Dataset, Settings], Estimates]
) -> Estimates:
    try:
        plain = estimate_plain(dataset, replace(settings, group_effects=None, quadrature="auto", on_separation="raise"))
    except SeparationError as error:
        raise SeparationError(str(error).replace(REMEDIES["raise"], SEPARATION_ADVICE)) from None
    optimum, terms = plain.require_optimum("A mixed fit"), _random_terms(dataset)
    start = optimum.fit.solution.params
    fit = fit_mixed(optimum.working_rows, dataset.family, terms, start, settings.quadrature, settings.n_jobs)

    groups = tuple(
        GroupEffects(term, found.modes, found.covariance)
        for term, found in zip(dataset.group_terms, fit.terms, strict=True)
    )
    params = np.where(np.isnan(plain.model.params), np.nan, optimum.to_public(fit.coef))
    cautions = list(_cautions(fit))
    for caution in cautions:
        warn(caution)
    notes = [*(x for pair in zip(groups, fit.terms, strict=True) for x in _boundary_notes(*pair)), *map(str, cautions)]
    totals = dataset.totals
    return Estimates(
        replace(plain.model, params=params, groups=groups),
        "mle",
        plain.statistics._replace(
            loglik=float(totals.log_binomial + fit.log_likelihood),
            deviance=max(-2 * float(fit.log_likelihood + totals.saturated_loss), 0.0),
            null_deviance=np.nan,  # a null model may or may not keep the random effects, so `compare` is for that
        ),
        [*plain.notes, *map(Shareable, notes)],
        converged=fit.converged,
        root=optimum.to_public(fit.root[: fit.n_coef]),
        library=dataset.library,
        variances=Variances(
            tuple(TermErrors(x.rank, x.sd_errors, x.correlation_errors, x.mode_errors) for x in fit.terms),
            np.ascontiguousarray(fit.root[fit.n_coef :]),
            fit.quadrature,
            plain.loglik,
            training=MixedTraining(settings, optimum, terms, fit),
        ),
        dataset=dataset,
    )


def _random_terms(dataset: Dataset) -> list[RandomTerm]:
    rows = dataset.require_rows("A mixed fit")
    assert rows.groups is not None
    return [
        RandomTerm(term.name, codes.copy(), term.grouping.n_groups, term.columns(rows.table), term.correlated)
        for term, codes in zip(dataset.group_terms, rows.groups.T, strict=True)
    ]


def _cautions(fit: MixedFit) -> Iterator[LogitkitWarning]:
    error = fit.quadrature_error or 0.0
    if not fit.converged:
        yield ConvergenceWarning("The mixed fit stopped short of the optimum. Use fewer random effects.")
    if fit.quadrature > 1 and error >= QUADRATURE_TOLERANCE:
        yield ConvergenceWarning(
            f"The quadrature had not settled at {fit.quadrature:,} points for each effect: the last rise in points "
            f"moved the estimates by {error:.2g} standard errors. The groups differ very widely. Use fewer random "
            "effects, or clustered errors."
        )
    if fit.quadrature == 1 and error >= NOTABLE_LAPLACE_ERROR:
        yield LogitkitWarning(
            "Only Laplace's method is available for these random terms, and the groups are so small that it biases "
            f"the estimates, by roughly {error:.1f} standard errors. The variances suffer most. One grouping factor "
            "with one or two effects would be integrated exactly."
        )


def _boundary_notes(group: GroupEffects, found: TermEstimate) -> Iterator[str]:
    names, grouping = np.array(group.term.design.column_names), group.term.grouping.name
    for name in names[found.has_zero_variance].tolist():
        yield (
            f"The variance of {name} between the groups of {grouping} is estimated as exactly 0: beyond what the "
            "other terms explain, they differ in it no more than chance would make them."
        )
    varying = np.flatnonzero(~found.has_zero_variance)
    if found.rank == 1 and len(varying) == 2:
        yield (
            f"The correlation of {' and '.join(names[varying])} between the groups of {grouping} is estimated as "
            f"exactly {found.correlations[varying[0], varying[1]]:g}: the groups differ along one line only."
        )
    elif found.rank < len(varying):
        yield (
            f"The effects {listed(names[varying].tolist())} of {grouping} are estimated as exactly collinear: their "
            f"covariance has a rank of {found.rank}."
        )
