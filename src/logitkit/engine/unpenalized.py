"""Columns that a penalty leaves free can be aliased or separated, like those of any maximum-likelihood fit."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.engine import likelihood
from logitkit.engine.problem import Problem
from logitkit.engine.separation import Separation
from logitkit.penalties import Terms
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Tolerance
from logitkit.solvers.symmetric import SymmetricLoss


class Findings(NamedTuple):
    aliased: Ints
    separation: Separation | None = None
    start: Floats | None = None  # the fit to these columns alone, in all the caller's columns


def examine(problem: Problem, terms: Terms) -> Findings:
    """Of two dependent columns, the aliased one is the one with bounds, or else the later."""
    columns = np.flatnonzero(terms.is_unpenalized & (terms.lower < terms.upper))
    columns = columns[np.argsort(~terms.is_unbounded[columns], kind="stable")]
    findings = _maximize(problem, columns)
    if findings.separation is None or terms.is_unbounded[columns].all():
        return findings
    # Bounds may block the way to infinity. They do, if the columns that they leave free are not separated.
    loss = SymmetricLoss(problem.restricted(columns).objective())
    bounds = loss.spread(terms.take(columns))
    start = np.clip(loss.from_params(loss.objective.null_params()), bounds.lower, bounds.upper)
    x = ProximalNewton(loss, loss.at(start)).minimize(bounds, Tolerance(1e-12)).params
    is_loose = bounds.is_smooth_at(x) & (np.isinf(bounds.lower) | np.isinf(bounds.upper))
    return _maximize(problem, columns[loss.rows(is_loose).any(axis=0)])


def _maximize(problem: Problem, columns: Ints) -> Findings:
    if len(columns) <= problem.intercept:
        return Findings(columns[:0])
    objective, solution, separation = likelihood.maximize(problem.restricted(columns), Tolerance(1e-9), None)
    if solution is None:
        return Findings(columns[:0], separation)
    start = problem.widened(columns, objective.to_user(solution.params))
    return Findings(np.sort(columns[objective.coordinates.aliased]), None, start)
