"""Diagnostics of rows (residuals and influence) and of columns (variance inflation and the condition number).

A row of frequency k > 1 gets the figures of one of its k copies.
"""

from typing import Any

import numpy as np

from logitkit import engine, threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.observations import Observations
from logitkit.errors import InputError
from logitkit.inference.aliasing import estimated_places
from logitkit.inference.estimates import Estimates
from logitkit.inference.optimum import Optimum, leverages, unless_exact
from logitkit.inference.roots import lengths, triangle_of
from logitkit.links import Link
from logitkit.solvers.curvature import Cholesky

RESIDUALS = ("deviance", "pearson", "response")


def residuals(estimates: Estimates, kind: str) -> Floats:
    model, family = estimates.model, estimates.model.family
    if kind not in RESIDUALS:
        raise InputError(f"kind must be one of {', '.join(map(repr, RESIDUALS))}, not {kind!r}.")
    if family.is_matched:
        raise InputError(
            f"residuals is not defined for {family.name} models, whose rows have no probability of their own."
        )
    rows = estimates.require_rows("residuals")
    eta = model.linear_predictor(rows.table, rows.offset)
    if not family.has_several_classes:
        return _binomial_residuals(family.link, rows, eta)[kind]
    p = model.probabilities(eta)
    is_own = rows.y[:, None] == np.arange(p.shape[1])
    with np.errstate(all="ignore"):
        if kind == "deviance":  # it has no sign
            return np.sqrt(-2 * np.log(p[is_own]))
        return is_own - p if kind == "response" else np.where(is_own, (1 - p) / np.sqrt(p), -np.sqrt(p))


def _binomial_residuals(link: Link, rows: Observations, eta: Floats) -> dict[str, Floats]:
    """Each kind, from the logs of p and q = 1 - p, which keep their digits in the tails."""
    from scipy.special import xlogy

    n = 1.0 if rows.trials is None else rows.trials
    y = rows.y / n
    with np.errstate(all="ignore"):
        log_p, log_q = link.event(eta).log_probability, link.non_event(eta).log_probability
        response = y * np.exp(log_q) - (1 - y) * np.exp(log_p)
        root_odds = np.exp(0.5 * (log_p - log_q))
        pearson = np.where(y > 0, y / root_odds, 0.0) - np.where(y < 1, (1 - y) * root_odds, 0.0)
        excess = xlogy(y, y) + xlogy(1 - y, 1 - y) - y * log_p - (1 - y) * log_q
    deviance = np.sign(response) * np.sqrt(2 * n * np.maximum(excess, 0.0))
    return {"fitted": np.exp(log_p), "response": response, "pearson": np.sqrt(n) * pearson, "deviance": deviance}


def influence(estimates: Estimates) -> dict[str, Any]:
    model, family = estimates.model, estimates.model.family
    if not family.is_glm:
        raise InputError(f"influence is not defined for {family.name} models, whose rows have no one leverage.")
    estimates.require_root("influence")
    rows, optimum = estimates.require_rows("influence"), estimates.require_optimum("influence")
    columns = _binomial_residuals(family.link, rows, model.linear_predictor(rows.table, rows.offset))
    params, covariance = optimum.fit.solution.params, optimum.working_root @ optimum.working_root.T
    copies = rows.counted().weights
    copies = np.ones(1) if copies is None else copies
    own_weight = np.minimum(copies, 1.0) * (1.0 if rows.sampling_weights is None else rows.sampling_weights)
    with engine.computing(optimum.problem):
        by_chunk = optimum.fit.objective.source.gather(lambda chunk: leverages(family.at(chunk, params), covariance))
        hat = np.concatenate(by_chunk) / np.maximum(copies, 1.0)
        rest = unless_exact(1 - hat)
        cooks = (columns["pearson"] / rest) ** 2 * hat * own_weight / estimates.n_params
    row = np.arange(len(hat)) if rows.kept is None else rows.kept
    return {"row": row, **columns, "standardized": columns["deviance"] / np.sqrt(rest), "hat": hat, "cooks": cooks}


def vif(estimates: Estimates, kind: str) -> dict[str, Any]:
    if kind not in ("terms", "design"):
        raise InputError(f'kind must be "terms" or "design", not {kind!r}.')
    with threads.one_blas_thread():  # on a busy machine, a threaded QR takes ten times as long
        if kind == "terms":
            return _vif_of_terms(estimates)
        return {"term": estimates.model.terms, "vif": _vif_of_columns(estimates)}


def condition_number(estimates: Estimates) -> float:
    optimum, root = _design_root(estimates, "condition_number")
    return float(np.linalg.cond(root[~optimum.fit.aliased]))


def _vif_of_terms(estimates: Estimates) -> dict[str, Any]:
    """Fox and Monette's: how much larger a term's confidence region is than if the other terms were known."""
    model = estimates.model
    if model.family.has_baseline_class:
        raise InputError(f'A term\'s VIF is not defined for {model.family.name} models. Use vif("design").')
    root = estimates.require_root("vif")
    if estimates.is_robust:  # a robust covariance may be singular, and is not about collinearity
        root = (estimates.within or estimates.require_optimum("vif with a robust covariance")).public_root
    spans = model.design.term_columns
    groups = [estimated_places(model, span) for span in spans.values()]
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


def _vif_of_columns(estimates: Estimates) -> Floats:
    """1 / (1 - R2): the diagonal of the inverse of X'X, times each column's sum of squares about its mean."""
    optimum, root = _design_root(estimates, 'vif("design")')
    problem = optimum.problem

    def moments(chunk: Chunk) -> tuple[Floats, Floats]:
        return chunk.matrix.rmatvec(chunk.weights_or_ones()), chunk.matrix.gram_diagonal(chunk.weights_or_ones())

    with engine.computing(problem):
        sums, squares = problem.objective().source.total(moments)
    if problem.intercept:
        squares = squares - sums**2 / problem.class_totals.sum()
        squares[0] = np.nan
    inflation = np.where(optimum.fit.aliased, np.nan, lengths(root) ** 2 * squares)
    return inflation[problem.family.n_added_columns :]


def _design_root(estimates: Estimates, purpose: str) -> tuple[Optimum, Floats]:
    """A root of the inverse of X'X, with a row for each of the engine's columns."""
    estimates.require_root(purpose)
    optimum, family = estimates.require_optimum(purpose), estimates.model.family
    if family.is_matched:
        raise InputError(f"{purpose} is not defined for {family.name} models, which compare within strata. Use vif().")
    if not estimates.n_params:
        raise InputError(f"{purpose} is not defined, since every column is aliased.")
    objective = optimum.fit.objective
    with engine.computing(optimum.problem):
        (gram,) = objective.source.total(lambda chunk: (chunk.matrix.gram(chunk.weights_or_ones()),))
    # Each column of the root is mapped back as if it were the first row of coefficients.
    padded = np.pad(Cholesky(gram).inverse_root(), [(0, objective.n_params - len(gram)), (0, 0)])
    return optimum, objective.to_user(padded)[: optimum.problem.source.n_columns]
