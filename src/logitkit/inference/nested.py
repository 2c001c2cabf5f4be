"""Tests of a model against a smaller one."""

from typing import Any

import numpy as np

from logitkit import engine
from logitkit.engine import boundary, likelihood
from logitkit.engine.fit import tolerance_for
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.inference.assemble import with_columns
from logitkit.inference.training import Training
from logitkit.matrices import Matrix, from_array
from logitkit.objective import Cholesky
from logitkit.progress import progress
from logitkit.result import Result
from logitkit.result.records import Test
from logitkit.result.wald import chi_squared, places_of
from logitkit.solvers.solution import Status


def drop1(result: Result, test: str) -> dict[str, Any]:
    if test not in ("lr", "wald"):
        raise InputError(f'test must be "lr" or "wald", not {test!r}.')
    result.require_root("drop1")
    design = result.design
    interactions = [set(term.factors) for term in design.terms if len(term.factors) > 1]
    terms = [term.name for term in design.terms if not any(map(set(term.factors).__lt__, interactions))]
    if test == "wald":
        tests = [
            Test(*result.wald_test(term)[2:]) if _estimated(result, design.term_columns[term]) else chi_squared(0, 0)
            for term in terms
        ]
    else:
        tests = _likelihood_ratios(result, terms)
    statistics, df, p = np.array(tests).reshape(-1, 3).T
    return {"term": terms, "df": df.astype(np.int64), test: statistics, "p": p}


def _estimated(result: Result, columns: Any) -> list[int]:
    return [place for place in places_of(result, columns) if not np.isnan(result.params[place])]


def _likelihood_ratios(result: Result, terms: list[str]) -> list[Test]:
    training = result.require_training('drop1 (unlike test="wald")')
    _warn_of_clusters(result)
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


def _warn_of_clusters(result: Result) -> None:
    if result.cov_type == "cluster":
        warn(LogitkitWarning('A likelihood-ratio test ignores the clusters. Use drop1(test="wald") or wald_test().'))


def compare(first: Result, second: Result) -> Test:
    if not isinstance(second, Result):
        raise InputError(f"compare takes another fit, not {type(second).__name__}.")
    small, large = sorted([first, second], key=lambda result: result.n_params)
    for result in (small, large):
        result.require_root("compare")
    _require_same_rows(small, large)
    _warn_of_clusters(large)
    is_subset = set(small.terms) <= set(large.terms)
    # Columns of the same name may hold different values, so names are trusted only where the rows are not at hand.
    has_rows = all(result.training and result.training.rows for result in (small, large))
    if small.n_params == large.n_params or not ((is_subset and not has_rows) or _spans(large, small)):
        raise InputError("Neither model is a smaller case of the other, so there is no test. Compare their aic or bic.")
    if small.method == large.method == "mle":
        return chi_squared(2 * (large.loglik - small.loglik), large.n_params - small.n_params)
    if not is_subset:
        raise InputError("To compare Firth fits, the larger must have all the smaller's columns. Write it that way.")
    places = _estimated(large, [j for j, name in enumerate(large.terms) if name not in set(small.terms)])
    profile = large.require_training("Comparing Firth fits").profile(large)
    return chi_squared(profile.likelihood_ratio(places), len(places))


def _require_same_rows(small: Result, large: Result) -> None:
    if (small.model, small.link, small.classes) != (large.model, large.link, large.classes):
        raise InputError("The fits differ in their model, link or classes, so there is no test. Compare their aic.")
    rows = [result.training.rows if result.training else None for result in (small, large)]
    totals = small.statistics.class_totals, large.statistics.class_totals
    is_same = small.nobs == large.nobs and np.allclose(totals[0], totals[1], rtol=1e-12, atol=0)
    if is_same and rows[0] and rows[1]:
        sides = [(each.y, each.weights, each.trials, each.offset, each.strata) for each in rows if each]
        is_same = all(np.array_equal(a, b) for a, b in zip(*sides, strict=True))
    if not is_same or any(small.sides.get(role) != large.sides.get(role) for role in ("offset", "strata")):
        raise InputError(
            f"The fits, of {small.nobs:,} and {large.nobs:,} rows, differ in their rows, outcome, weights, offset or "
            "strata. Fit both to the same table, after dropping the rows that either finds incomplete."
        )


def _spans(large: Result, small: Result) -> bool:
    """Whether the larger model can make a random linear predictor of the smaller, as a spline can make a line."""
    purpose = "Comparing fits whose terms differ"
    outer, inner = large.require_training(purpose), small.require_training(purpose)
    outer.require_rows(purpose), inner.require_rows(purpose)
    X, Z = _comparable_matrix(outer), _comparable_matrix(inner)
    draws = np.random.default_rng(0).standard_normal(inner.working_root.shape[1])
    residual = target = Z.matvec((inner.working_root @ draws)[: Z.n_columns])
    gram = Cholesky(X.gram(np.ones(X.n_rows)))
    for _ in range(2):
        residual = residual - X.matvec(gram.solve(X.rmatvec(residual)))
    return bool(np.linalg.norm(residual) <= 1e-6 * np.linalg.norm(target))


def _comparable_matrix(training: Training) -> Matrix:
    """Each conditional fit takes its strata relative to rows of its own choice. Here it is their first rows."""
    chunk = training.fit.objective.source.whole  # type: ignore[attr-defined]
    if chunk.strata is None:
        return chunk.matrix
    X = chunk.matrix.to_dense()
    return from_array(X - X[chunk.strata.searchsorted(chunk.strata)], intercept=False)
