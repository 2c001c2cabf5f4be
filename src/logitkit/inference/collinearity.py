"""Variance inflation and the condition number."""

from typing import Any

import numpy as np

from logitkit import engine, threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.inference.training import Training, inverse_root, to_public
from logitkit.inference.wald import lengths, places_of, triangle_of
from logitkit.result import Result
from logitkit.solvers.curvature import Cholesky


def vif(result: Result, kind: str) -> dict[str, Any]:
    if kind not in ("terms", "design"):
        raise InputError(f'kind must be "terms" or "design", not {kind!r}.')
    with threads.one_blas_thread():  # on a busy machine, a threaded QR takes ten times as long
        return _of_terms(result) if kind == "terms" else {"term": result.terms, "vif": _of_columns(result)}


def _of_terms(result: Result) -> dict[str, Any]:
    """Fox and Monette's: how much larger a term's confidence region is than if the other terms were known."""
    if result.model == "multinomial":
        raise InputError('A term\'s VIF is not defined for multinomial models. Use vif("design").')
    root = result.require_root("vif")
    if result.cov_type != "model":  # a robust covariance may be singular, and is not about collinearity
        training = result.require_training("vif with a robust covariance")
        root = to_public(training.fit.objective, training.working_root)
    spans = result.design.term_columns
    groups = [[j for j in places_of(result, span) if not np.isnan(result.params[j])] for span in spans.values()]
    rows = root[[j for group in groups for j in group]]
    triangle = triangle_of((rows / lengths(rows)[:, None]).T)  # its square is the correlation matrix
    inverse, df = np.linalg.inv(triangle), np.array(list(map(len, groups)), np.int64)
    gvif = np.full(len(df), np.nan)
    for k, stop in enumerate(df.cumsum()):
        if df[k]:
            own = slice(stop - df[k], stop)
            gvif[k] = np.exp(_log_volume(triangle[:, own]) + _log_volume(inverse[own].T))
    return {"term": list(spans), "gvif": gvif, "df": df, "adjusted": gvif ** (0.5 / np.maximum(df, 1))}


def _log_volume(columns: Floats) -> float:
    """The log-determinant of their Gram matrix."""
    return 2 * float(np.log(np.abs(triangle_of(columns).diagonal())).sum())


def _design_root(result: Result, purpose: str) -> tuple[Training, Floats]:
    """R such that R R' is the inverse of X'X, with a row for each of the engine's columns."""
    result.require_root(purpose)
    training = result.require_training(purpose)
    if result.model == "conditional":
        raise InputError(f"{purpose} is not defined for conditional models, which compare within strata. Use vif().")
    if not result.n_params:
        raise InputError(f"{purpose} is not defined, since every column is aliased.")
    objective = training.fit.objective
    with engine.computing(training.problem):
        (gram,) = objective.source.total(lambda chunk: (chunk.matrix.gram(chunk.weights_or_ones()),))
    root, n_columns = inverse_root(Cholesky(gram)), training.problem.source.n_columns
    padded = np.pad(root, [(0, objective.n_params - len(root)), (0, 0)])
    return training, np.array([objective.to_user(column)[:n_columns] for column in padded.T]).T


def _of_columns(result: Result) -> Floats:
    training, root = _design_root(result, 'vif("design")')
    problem = training.problem

    def moments(chunk: Chunk) -> tuple[Floats, Floats]:
        return chunk.matrix.rmatvec(chunk.weights_or_ones()), chunk.matrix.gram_diagonal(chunk.weights_or_ones())

    with engine.computing(problem):
        sums, squares = problem.objective().source.total(moments)
    inflation = lengths(root) ** 2 * (squares - problem.intercept * sums**2 / problem.class_totals.sum())
    inflation[training.fit.aliased] = np.nan
    inflation[: int(problem.intercept)] = np.nan
    return inflation[int(result.model == "ordinal") :]


def condition_number(result: Result) -> float:
    training, root = _design_root(result, "condition_number")
    return float(np.linalg.cond(root[~training.fit.aliased]))
