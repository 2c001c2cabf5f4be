"""What a summary says of random effects."""

import math
from collections.abc import Iterator

from logitkit.inference.estimates import Estimates
from logitkit.inference.variances import (
    TermErrors,
    Variances,
    boundary_test,
    correlations_of,
    intraclass_correlations,
    median_odds_ratio,
    n_variance_params,
    sds_of,
)
from logitkit.model.group_effects import GroupEffects
from logitkit.model.model import Model
from logitkit.render import Relabelling, format_number, format_p, p_clause


def integration(variances: Variances) -> str:
    n_points = variances.quadrature
    return "by Laplace's approximation" if n_points == 1 else f"by adaptive quadrature with {n_points:,} points"


def group_facts(model: Model, labels: Relabelling) -> tuple[str, str]:
    sizes = {group.term.grouping.name: group.term.grouping.n_groups for group in model.groups}
    counted = ", ".join(f"{size:,} of {labels.column(name)}" for name, size in sizes.items())
    return "Groups", f"{counted}. Coefficients and their ratios compare rows whose groups have the same effects."


def random_terms(estimates: Estimates, labels: Relabelling) -> Iterator[tuple[str, str]]:
    model, variances = estimates.model, estimates.variances
    if variances is None:
        return
    # With several terms, two rows' intraclass correlation is the sum of the shares of those whose group they share.
    share_name = "intraclass correlation" if len(model.groups) == 1 else "share of the variance"
    for group, errors, share in zip(model.groups, variances.errors, intraclass_correlations(model), strict=True):
        figures = {share_name: share, "median odds ratio": median_odds_ratio(model, group)}
        parts = [*_spreads(group, errors, labels)]
        parts += [f"{name} {format_number(value, 3)}" for name, value in figures.items() if not math.isnan(value)]
        yield "Random", f"{labels.column(group.term.grouping.name)}: {', '.join(parts)}"


def variances_test(estimates: Estimates, variances: Variances) -> tuple[str, str]:
    test = boundary_test(2 * (estimates.loglik - variances.plain_loglik), n_variance_params(estimates.model))
    p = p_clause(format_p(test.p))
    return "Variances", f"likelihood ratio {test.statistic:,.2f} against none, {p} (mixture of chi-squared)"


def _spreads(group: GroupEffects, errors: TermErrors, labels: Relabelling) -> Iterator[str]:
    names, correlations = list(map(labels.column, group.term.design.column_names)), correlations_of(group, errors.rank)
    for name, sd, error in zip(names, sds_of(group), errors.sds, strict=True):
        yield f"sd of {name} {_with_error(sd, error)}"
    for j, name in enumerate(names):
        for k in range(j):
            if not math.isnan(correlations[j, k]):
                figure = _with_error(correlations[j, k], errors.correlations[j, k])
                yield f"correlation of {names[k]} and {name} {figure}"


def _with_error(value: float, error: float) -> str:
    return f"{value:.4g}" if math.isnan(error) else f"{format_number(value)} (se {format_number(error, 3)})"
