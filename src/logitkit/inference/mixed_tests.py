"""Likelihood-ratio tests of mixed fits."""

import math
from collections.abc import Callable
from dataclasses import replace

from logitkit.errors import InputError, collecting_warnings
from logitkit.inference.estimates import Estimates
from logitkit.inference.fitting import estimate
from logitkit.inference.refitting import refitted, with_terms
from logitkit.inference.significance import Test, chi_squared
from logitkit.inference.variances import boundary_test, variance_places
from logitkit.model.model import Model

DROP1 = 'drop1 (unlike test="wald")'
NOT_NESTED = "Neither model is a smaller case of the other, so there is no test. Compare their aic or bic."


def compare_mixed(small: Estimates, large: Estimates, has_fixed_part: Callable[[], bool]) -> Test:
    """Of fits to the same rows. `has_fixed_part` says whether the larger's fixed terms span the smaller's."""
    if any(each.method != "mle" or each.needs_wald or each.model.has_absorbed_effects for each in (small, large)):
        raise InputError(
            "A mixed fit can be tested only against another, or against a maximum-likelihood fit with model-based "
            "errors and no absorbed effects. Fit the other model that way."
        )
    inner, outer = _variance_params(small.model), _variance_params(large.model)
    if small.n_estimated == large.n_estimated or inner - outer or not has_fixed_part():
        raise InputError(NOT_NESTED)
    statistic, df = 2 * (large.loglik - _loglik_by_rule_of(large, small)), large.n_estimated - small.n_estimated
    adds_variance = any(len(effects) == 1 for _, _, effects in outer - inner)
    return boundary_test(statistic, df) if adds_variance else chi_squared(statistic, df)


def _variance_params(model: Model) -> set[tuple[frozenset[str], int, frozenset[str]]]:
    """For each, the columns that make the groups, their number, and the one effect or the two that it is about."""
    found = set()
    for group in model.groups:
        grouping, names = group.term.grouping, group.term.design.column_names
        for j, k in zip(*variance_places(group), strict=True):
            found.add((frozenset(grouping.labels), grouping.n_groups, frozenset({names[j], names[k]})))
    return found


def _loglik_by_rule_of(large: Estimates, small: Estimates) -> float:
    """Two rules of quadrature give two different approximations, whose difference would pass for evidence."""
    n_points = large.require_variances("compare").quadrature
    if small.variances is None or small.variances.quadrature == n_points:
        return small.loglik
    if small.dataset is None and min(small.variances.quadrature, n_points) > 1:
        return small.loglik
    purpose = "Comparing a fit by Laplace's method with one by quadrature"
    with collecting_warnings():
        settings = replace(small.require_settings(purpose), quadrature=n_points)
        return estimate(small.require_dataset(purpose), settings).loglik


def without_term(estimates: Estimates, name: str) -> Test:
    """The test of one fixed term, by a fit without it."""
    design = estimates.model.design
    smaller = with_terms(estimates.model, design.factors, [term.factors for term in design.terms if term.name != name])
    if not smaller.n_columns + estimates.model.family.n_thresholds:  # nothing would be left to fit
        return Test(math.nan, len(design.term_columns[name]), math.nan)
    with collecting_warnings():
        small = refitted(estimates, smaller, DROP1)
    return chi_squared(2 * (estimates.loglik - small.loglik), estimates.n_estimated - small.n_estimated)
