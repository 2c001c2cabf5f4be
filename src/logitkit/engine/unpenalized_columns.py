"""The columns that a penalty leaves free. They can be aliased or separated, as in any maximum-likelihood fit."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.engine.likelihood import maximize_likelihood
from logitkit.engine.problem import Problem
from logitkit.engine.separation import Separation
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Tolerance
from logitkit.solvers.symmetric import SymmetricLoss


class UnpenalizedFit(NamedTuple):
    aliased: Ints
    separation: Separation | None = None
    params: Floats | None = None  # in all the caller's columns


def fit_unpenalized_columns(problem: Problem, terms: PenaltyTerms) -> UnpenalizedFit:
    """Fit them alone. Of two dependent columns, the aliased one is the one with bounds, or else the later."""
    columns = np.flatnonzero(terms.is_unpenalized & (terms.lower < terms.upper))
    columns = columns[np.argsort(~terms.is_unbounded[columns], kind="stable")]
    found = _fit_columns(problem, columns)
    if found.separation is None or terms.is_unbounded[columns].all():
        return found
    # Bounds may block the way to infinity. They do, if the columns that they leave free are not separated.
    loss = SymmetricLoss(problem.with_columns(columns).objective())
    bounds = loss.spread(terms.take(columns))
    start = np.clip(loss.from_params(loss.objective.null_params()), bounds.lower, bounds.upper)
    x = ProximalNewton(loss, loss.at(start)).minimize(bounds, Tolerance(1e-12)).params
    is_free = bounds.is_smooth_at(x) & (np.isinf(bounds.lower) | np.isinf(bounds.upper))
    return _fit_columns(problem, columns[loss.rows(is_free).any(axis=0)])


def _fit_columns(problem: Problem, columns: Ints) -> UnpenalizedFit:
    if len(columns) <= problem.intercept:
        return UnpenalizedFit(columns[:0])
    objective, solution, separation = maximize_likelihood(problem.with_columns(columns), Tolerance(1e-9), None)
    if solution is None:
        return UnpenalizedFit(columns[:0], separation)
    start = problem.widened(columns, objective.to_user(solution.params))
    return UnpenalizedFit(np.sort(columns[objective.coordinates.aliased]), None, start)
