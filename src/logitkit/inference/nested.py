"""Tests between nested models: dropping each term, comparing two fits, and freeing an ordinal model's odds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.dataset.observations import Observations
from logitkit.errors import InputError
from logitkit.inference.aliasing import estimated_places
from logitkit.inference.estimates import Estimates
from logitkit.inference.mixed_tests import DROP1, NOT_NESTED, compare_mixed, without_term
from logitkit.inference.optimum import Optimum
from logitkit.inference.profiles import Profile
from logitkit.inference.significance import Test, all_zero, chi_squared
from logitkit.inference.wald import places_test, term_test
from logitkit.matrices import Matrix, from_array
from logitkit.progress import progress
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.solution import Status

SPAN_TOLERANCE = 1e-6  # of a linear predictor's length: the most that the larger model may miss it by


def drop1(estimates: Estimates, test: str | None = None) -> dict[str, Any]:
    test = estimates.chosen_test(test)
    estimates.require_root("drop1")
    factors = {term.name: set(term.factors) for term in estimates.model.design.terms}
    interactions = [own for own in factors.values() if len(own) > 1]
    terms = [name for name, own in factors.items() if not any(own < other for other in interactions)]
    tests = _wald_tests(estimates, terms) if test == "wald" else _likelihood_ratios(estimates, terms)
    return {"term": terms} | _columns(estimates, tests, test)


def _columns(estimates: Estimates, tests: list[Test], name_of_statistic: str) -> dict[str, Any]:
    statistics, df, p = np.array(tests).reshape(-1, 3).T
    df_resid = np.array([getattr(each, "df_resid", estimates.df_resid) for each in tests])  # pooled tests differ
    denominator = {} if estimates.df_resid is None else {"df_resid": df_resid}
    return {"df": df.astype(np.int64), **denominator, name_of_statistic: statistics, "p": p}


def _wald_tests(estimates: Estimates, terms: list[str]) -> list[Test]:
    model = estimates.model
    return [term_test(estimates, estimated_places(model, model.design.term_columns[term])) for term in terms]


def _likelihood_ratios(estimates: Estimates, terms: list[str]) -> list[Test]:
    test_of: Callable[[str], Test]
    if estimates.model.groups:
        estimates.require_dataset(DROP1)
        test_of = estimates.within.without_term if estimates.within else partial(without_term, estimates)
    else:
        test_of = partial(_restricted, estimates, Profile(estimates.require_optimum(DROP1)))
    tests = []
    with progress("Dropping terms", total=len(terms)) as advance:
        for term in terms:
            tests.append(test_of(term))
            advance()
    return tests


def _restricted(estimates: Estimates, profile: Profile, term: str) -> Test:
    """The test of one term, by holding its coefficients at zero."""
    model, columns = estimates.model, estimates.model.design.term_columns[term]
    if not (places := estimated_places(model, columns)):
        return chi_squared(0, 0)
    may_change_rank = estimates.method == "mle" and estimates.n_params < len(model.params)
    test = _refitted(profile.optimum, columns, profile.lowest) if may_change_rank else None
    return test or chi_squared(profile.likelihood_ratio(places), len(places))


def _refitted(optimum: Optimum, columns: range, lowest: float) -> Test | None:
    """A column that was aliased may stand in for one that is dropped, so the rank has to be found again."""
    problem = optimum.problem
    kept = np.delete(np.arange(problem.source.n_columns), np.array(columns, np.intp) + problem.family.n_added_columns)
    if not len(kept):
        return None
    with engine.computing(problem):
        tolerance = engine.tolerance_for(problem, True)
        objective, solution, _ = engine.maximize_likelihood(problem.with_columns(kept), tolerance, None)
        if solution is None:
            return None
        if problem.family.needs_negative_eta and solution.status is not Status.CONVERGED:
            solution = engine.approach_edge(objective, tolerance)
        df = optimum.fit.objective.n_params - objective.n_params
        return chi_squared(2 * (objective.at(solution.params).value - lowest), df)


def compare(first: Estimates, second: Estimates) -> Test:
    small, large = sorted([first, second], key=lambda each: each.n_estimated)
    for each in (small, large):
        each.require_root("compare")
    _require_same_rows(small, large)
    if small.variances or large.variances:
        return compare_mixed(small, large, lambda: _has_fixed_part(large, small))
    if small.n_imputations != large.n_imputations:
        raise InputError("The fits are not pooled over the same imputations, so there is no test. Pool both alike.")
    if small.is_robust and not large.is_robust:
        raise InputError(
            "The smaller fit has robust errors and the larger has not, so a test would ignore them. Give both the "
            "same cov=, cluster= and survey design."
        )
    is_subset = _term_names(small) <= _term_names(large)
    # Columns of the same name may hold different values, so names are trusted only where the rows are not at hand.
    is_nested_by_name = is_subset and not _have_rows(small, large)
    if small.n_estimated == large.n_estimated or not (is_nested_by_name or _spans(large, small)):
        raise InputError(NOT_NESTED)
    shared = set(small.model.terms)
    places = estimated_places(large.model, [j for j, name in enumerate(large.model.terms) if name not in shared])
    if large.needs_wald:
        if is_subset and len(places) == large.n_estimated - small.n_estimated:
            return places_test(large, places)
        return _wald_outside_span(large, small)
    if small.method == large.method == "mle":
        return chi_squared(2 * (large.loglik - small.loglik), large.n_estimated - small.n_estimated)
    if not is_subset:
        raise InputError("To compare Firth fits, the larger must have all the smaller's columns. Write it that way.")
    profile = Profile(large.require_optimum("Comparing Firth fits"))
    return chi_squared(profile.likelihood_ratio(places), len(places))


def _require_same_rows(small: Estimates, large: Estimates) -> None:
    kinds = [(model.family.name, model.family.link.name, model.classes) for model in (small.model, large.model)]
    if kinds[0] != kinds[1]:
        raise InputError("The fits differ in their model, link or classes, so there is no test. Compare their aic.")
    rows = [_rows_of(small), _rows_of(large)]
    totals = small.statistics.class_totals, large.statistics.class_totals
    is_same = small.nobs == large.nobs and np.allclose(totals[0], totals[1], rtol=1e-12, atol=0)
    if is_same and rows[0] and rows[1]:
        roles = [(each.y, each.weights, each.trials, each.offset, each.strata) for each in rows if each]
        is_same = all(np.array_equal(a, b) for a, b in zip(*roles, strict=True))
    if small.nobs != large.nobs and (small.n_absorbed or large.n_absorbed):
        raise InputError(
            f"The fits kept {small.nobs:,} and {large.nobs:,} rows, since absorbing drops the groups whose outcome "
            "never varies. Fit both to the rows that the absorbed fit's predict gives a probability."
        )
    if not is_same or any(small.model.roles.get(role) != large.model.roles.get(role) for role in ("offset", "strata")):
        raise InputError(
            f"The fits, of {small.nobs:,} and {large.nobs:,} rows, differ in their rows, outcome, weights, offset or "
            "strata. Fit both to the same table, after dropping the rows that either finds incomplete."
        )


def _has_fixed_part(large: Estimates, small: Estimates) -> bool:
    return _spans(large, small) if _have_rows(small, large) else set(small.model.terms) <= set(large.model.terms)


def _term_names(estimates: Estimates) -> set[str]:
    return {*estimates.model.terms, *(f"| {group.term.name}" for group in estimates.model.groups)}


def _rows_of(estimates: Estimates) -> Observations | None:
    return None if estimates.dataset is None else estimates.dataset.rows


def _have_rows(*fits: Estimates) -> bool:
    return all(_rows_of(fit) is not None for fit in fits)


def _spans(large: Estimates, small: Estimates) -> bool:
    """Whether the larger model can make a random linear predictor of the smaller, as a spline can make a line."""
    if small.within is not None:
        target = small.within.random_predictor()
    else:
        inner, Z = _with_matrix(small)
        draws = np.random.default_rng(0).standard_normal(inner.working_root.shape[1])
        target = Z.matvec((inner.working_root @ draws)[: Z.n_columns])
    if large.within is not None:
        residual = large.within.residual(target)
    else:
        _, X = _with_matrix(large)
        _, residual = _regression(X, Cholesky(X.gram(np.ones(X.n_rows))), target)
    return bool(np.linalg.norm(residual) <= SPAN_TOLERANCE * np.linalg.norm(target))


def _wald_outside_span(large: Estimates, small: Estimates) -> Test:
    """Test that the larger fit's coefficients are some that the smaller model could make."""
    from logitkit.inference.covariance import sandwich  # which loads SciPy's sparse arrays

    large.refuse_absorbed("With robust errors, a test of anything but added columns")
    (outer, X), (_, Z) = _with_matrix(large), _with_matrix(small)
    gram = Cholesky(X.gram(np.ones(X.n_rows)))
    span = np.array([_regression(X, gram, Z.column(j))[0] * gram.scale for j in range(Z.n_columns)])
    # The columns' lengths are taken out, so that their units do not decide which directions are found.
    outside = np.linalg.qr(span.T, mode="complete")[0][:, Z.n_columns :].T * gram.scale
    family, params = outer.problem.family, outer.fit.solution.params
    contrasts = np.pad(np.kron(np.eye(family.n_outputs), outside), [(0, 0), (0, family.n_extras)])
    with engine.computing(outer.problem):
        loadings = contrasts @ sandwich(large.require_dataset("compare"), outer).root
    return all_zero(contrasts @ params, loadings, len(contrasts), large.df_resid)


def _regression(X: Matrix, gram: Cholesky, target: Floats) -> tuple[Floats, Floats]:
    """The coefficients and residuals. A second step wins back the digits that the Gram matrix loses."""
    coef, residual = np.zeros(X.n_columns), target
    for _ in range(2):
        step = gram.solve(X.rmatvec(residual))
        coef, residual = coef + step, residual - X.matvec(step)
    return coef, residual


def _with_matrix(estimates: Estimates) -> tuple[Optimum, Matrix]:
    """The optimum, and its working matrix in a form that another fit's to the same rows can be compared with."""
    purpose = "Comparing fits whose terms differ"
    estimates.require_rows(purpose)
    training = estimates.variances and estimates.variances.training
    optimum = training.plain if training else estimates.require_optimum(purpose)
    chunk = optimum.working_rows
    if chunk.strata is None:
        return optimum, chunk.matrix
    # Each conditional fit takes its strata relative to rows of its own choice. Here it is their first rows.
    X = chunk.matrix.to_dense()
    return optimum, from_array(X - X[chunk.strata.searchsorted(chunk.strata)], intercept=False)


def proportional_odds(estimates: Estimates, test: str | None = None) -> dict[str, Any]:
    """The model is the smaller one here. The larger ones give terms an odds ratio at each threshold."""
    from logitkit.inference.proportional_odds import Departures

    purpose, family = "test_proportional_odds", estimates.model.family
    if not family.is_ordered:
        raise InputError(f"{purpose} is for ordinal models, and this one is {family.name}. Fit it with ordinal().")
    test = estimates.chosen_test(test, "score")
    estimates.require_root(purpose)
    departures = Departures(estimates.require_dataset(purpose), estimates.require_optimum(purpose))
    kinds, tests = [], []
    with progress("Freeing terms", total=len(departures.hypotheses)) as advance:
        for _, columns in departures.hypotheses:
            found = departures.likelihood_ratio(columns) if test == "lr" else None
            kinds.append("score" if found is None else "lr")
            tests.append(found or departures.score_test(columns))
            advance()
    terms = [name for name, _ in departures.hypotheses]
    return {"term": terms, "test": kinds} | _columns(estimates, tests, "statistic")
