"""Tests of a model against a smaller one."""

from typing import Any

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.engine import boundary, likelihood
from logitkit.engine.fit import tolerance_for
from logitkit.errors import InputError
from logitkit.inference.assemble import with_columns
from logitkit.inference.records import Test
from logitkit.inference.training import Training
from logitkit.inference.wald import Untestable, chi_squared, places_of, test_of_spread
from logitkit.matrices import Matrix, from_array
from logitkit.progress import progress
from logitkit.result import Result
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.solution import Status


def drop1(result: Result, test: str) -> dict[str, Any]:
    if test not in ("lr", "wald"):
        raise InputError(f'test must be "lr" or "wald", not {test!r}.')
    result.require_root("drop1")
    design = result.design
    interactions = [set(term.factors) for term in design.terms if len(term.factors) > 1]
    terms = [term.name for term in design.terms if not any(map(set(term.factors).__lt__, interactions))]
    tests = [_wald_of_term(result, term) for term in terms] if test == "wald" else _likelihood_ratios(result, terms)
    statistics, df, p = np.array(tests).reshape(-1, 3).T
    denominator = {} if result.df_resid is None else {"df_resid": np.full(len(terms), result.df_resid)}
    return {"term": terms, "df": df.astype(np.int64), **denominator, test: statistics, "p": p}


def _wald_of_term(result: Result, term: str) -> Test:
    places = _estimated(result, result.design.term_columns[term])
    try:
        return Test(*result.wald_test(term)[2:]) if places else chi_squared(0, 0)
    except Untestable:  # the other terms still have their tests
        return Test(np.nan, len(places), np.nan)


def _estimated(result: Result, columns: Any) -> list[int]:
    return [place for place in places_of(result, columns) if not np.isnan(result.params[place])]


def _likelihood_ratios(result: Result, terms: list[str]) -> list[Test]:
    training = result.require_training('drop1 (unlike test="wald")')
    profile, tests = training.profile(result), []
    with progress("Dropping terms", total=len(terms)) as advance:
        for term in terms:
            columns = result.design.term_columns[term]
            places, test = _estimated(result, columns), None
            if places and result.method == "mle" and result.n_params < len(result.params):
                test = _refitted(training, columns, profile.restrictions.lowest)
            tests.append(test or chi_squared(profile.likelihood_ratio(places) if places else 0, len(places)))
            advance()
    return tests


def _refitted(training: Training, columns: range, lowest: float) -> Test | None:
    """A column that was aliased may stand in for one that is dropped, so the rank has to be found again."""
    problem, first = training.problem, int(training.settings.model == "ordinal")
    kept = np.delete(np.arange(problem.source.n_columns), np.array(columns, np.intp) + first)
    if not len(kept):
        return None
    with engine.computing(problem):
        objective, solution, _ = likelihood.maximize(with_columns(problem, kept), tolerance_for(problem, True), None)
        if solution is None:
            return None
        if problem.family.needs_negative_eta and solution.status is not Status.CONVERGED:
            solution = boundary.approach_edge(objective, tolerance_for(problem, True))
        df = training.fit.objective.n_params - objective.n_params
        return chi_squared(2 * (objective.at(solution.params).value - lowest) if df else 0, df)


def compare(first: Result, second: Result) -> Test:
    if not isinstance(second, Result):
        raise InputError(f"compare takes another fit, not {type(second).__name__}.")
    small, large = sorted([first, second], key=lambda result: result.n_params)
    for result in (small, large):
        result.require_root("compare")
    _require_same_rows(small, large)
    if small.is_robust and not large.is_robust:
        raise InputError(
            "The smaller fit has robust errors and the larger has not, so a test would ignore them. Give both the "
            "same cov=, cluster= and survey design."
        )
    is_subset = set(small.terms) <= set(large.terms)
    # Columns of the same name may hold different values, so names are trusted only where the rows are not at hand.
    has_rows = all(result.training and result.training.rows for result in (small, large))
    if small.n_params == large.n_params or not ((is_subset and not has_rows) or _spans(large, small)):
        raise InputError("Neither model is a smaller case of the other, so there is no test. Compare their aic or bic.")
    places = _estimated(large, [j for j, name in enumerate(large.terms) if name not in set(small.terms)])
    if large.is_robust:
        if is_subset and len(places) == large.n_params - small.n_params:
            return Test(*large.wald_test([{large.param_names[place]: 1.0} for place in places])[2:])
        return _wald_outside_span(large, small)
    if small.method == large.method == "mle":
        return chi_squared(2 * (large.loglik - small.loglik), large.n_params - small.n_params)
    if not is_subset:
        raise InputError("To compare Firth fits, the larger must have all the smaller's columns. Write it that way.")
    profile = large.require_training("Comparing Firth fits").profile(large)
    return chi_squared(profile.likelihood_ratio(places), len(places))


def _require_same_rows(small: Result, large: Result) -> None:
    if (small.model, small.link, small.classes) != (large.model, large.link, large.classes):
        raise InputError("The fits differ in their model, link or classes, so there is no test. Compare their aic.")
    rows = [result.training.rows if result.training else None for result in (small, large)]
    totals = small.statistics.class_totals, large.statistics.class_totals
    is_same = small.nobs == large.nobs and np.allclose(totals[0], totals[1], rtol=1e-12, atol=0)
    if is_same and rows[0] and rows[1]:
        roles = [(each.y, each.weights, each.trials, each.offset, each.strata) for each in rows if each]
        is_same = all(np.array_equal(a, b) for a, b in zip(*roles, strict=True))
    if not is_same or any(small.roles.get(role) != large.roles.get(role) for role in ("offset", "strata")):
        raise InputError(
            f"The fits, of {small.nobs:,} and {large.nobs:,} rows, differ in their rows, outcome, weights, offset or "
            "strata. Fit both to the same table, after dropping the rows that either finds incomplete."
        )


def _spans(large: Result, small: Result) -> bool:
    """Whether the larger model can make a random linear predictor of the smaller, as a spline can make a line."""
    (_, X), (inner, Z) = _with_matrix(large), _with_matrix(small)
    draws = np.random.default_rng(0).standard_normal(inner.working_root.shape[1])
    target = Z.matvec((inner.working_root @ draws)[: Z.n_columns])
    _, residual = _regression(X, Cholesky(X.gram(np.ones(X.n_rows))), target)
    return bool(np.linalg.norm(residual) <= 1e-6 * np.linalg.norm(target))


def _wald_outside_span(large: Result, small: Result) -> Test:
    """Test that the larger fit's coefficients are some that the smaller model could make."""
    from logitkit.inference.robust import sandwich  # which loads SciPy's sparse arrays

    (outer, X), (_, Z) = _with_matrix(large), _with_matrix(small)
    gram = Cholesky(X.gram(np.ones(X.n_rows)))
    span = np.array([_regression(X, gram, Z.column(j))[0] * gram.scale for j in range(Z.n_columns)])
    # The columns' lengths are taken out, so that their units do not decide which directions are found.
    outside = np.linalg.qr(span.T, mode="complete")[0][:, Z.n_columns :].T * gram.scale
    family, params = outer.problem.family, outer.fit.solution.params
    contrasts = np.pad(np.kron(np.eye(family.n_outputs), outside), [(0, 0), (0, family.n_extras)])
    with engine.computing(outer.problem):
        spread = contrasts @ sandwich(outer, large).root
    return test_of_spread(contrasts @ params, spread, len(contrasts), large.df_resid)


def _regression(X: Matrix, gram: Cholesky, target: Floats) -> tuple[Floats, Floats]:
    """The coefficients and residuals. A second step wins back the digits that the Gram matrix loses."""
    coef, residual = np.zeros(X.n_columns), target
    for _ in range(2):
        step = gram.solve(X.rmatvec(residual))
        coef, residual = coef + step, residual - X.matvec(step)
    return coef, residual


def _with_matrix(result: Result) -> tuple[Training, Matrix]:
    purpose = "Comparing fits whose terms differ"
    training = result.require_training(purpose)
    training.require_rows(purpose)
    return training, _comparable_matrix(training)


def _comparable_matrix(training: Training) -> Matrix:
    """Each conditional fit takes its strata relative to rows of its own choice. Here it is their first rows."""
    chunk = training.fit.objective.source.whole  # type: ignore[attr-defined]
    if chunk.strata is None:
        return chunk.matrix
    X = chunk.matrix.to_dense()
    return from_array(X - X[chunk.strata.searchsorted(chunk.strata)], intercept=False)
