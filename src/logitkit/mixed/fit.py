"""Fit a model with random effects, with as many quadrature points as its estimates need.

"auto" climbs a ladder of rules. Between two rules the estimates move by inverse(Hessian) times the difference of their
gradients, so the move costs one evaluation and no fit. The climb ends at the first rule that moves no combination of
the estimates by `QUADRATURE_TOLERANCE` standard errors from the rule before.
"""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Integral
from typing import Literal

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.errors import InputError, SeparationError
from logitkit.families import Family
from logitkit.mixed import checks
from logitkit.mixed.components import describe
from logitkit.mixed.estimate import MixedFit
from logitkit.mixed.hessians import rough_root
from logitkit.mixed.likelihood import MarginalLikelihood, Point
from logitkit.mixed.minimize import MAX_THETA, TOLERANCE, Search, descend, first_search, is_unbounded, minimize
from logitkit.mixed.nesting import find_nesting
from logitkit.mixed.responses import binomial_rows
from logitkit.mixed.rules import MAX_HERMITE_POINTS
from logitkit.mixed.terms import RandomTerm

QUADRATURE_TOLERANCE = 1e-3  # standard errors
NOTABLE_LAPLACE_ERROR = 0.25  # a bias of this many standard errors leaves a 95% interval with 94.3%
MAX_CHECKED_EFFECTS = 5  # of the term that measures that bias, at a cost of 3 ** effects nodes
MIN_PLATEAU_THETA = 10.0  # a smaller one with a huge error is at a flat minimum near zero
NEAR = 0.3  # standard errors from an optimum that is only a start
LADDER = (1, 3, 5, 7, 11, 15, 23, 31, 47, 63, 101, 151, 227, 341, 511, 1023, 2047, 4095)
MAX_POINTS = {1: 4095, 2: 511}  # for each effect, by the number of effects
MAX_AUTO_WORK = 1 << 28  # rows times nodes, or about a second for each evaluation. Hermite's rules are always allowed


def fit_mixed(
    chunk: Chunk,
    family: Family,
    terms: Sequence[RandomTerm],
    start: Floats,
    quadrature: int | Literal["auto"] = "auto",
    n_jobs: int | None = None,
) -> MixedFit:
    """Maximise the marginal likelihood.

    `start` is the family's estimate without random effects. That it exists shows that the columns are neither aliased
    nor separating. A column whose mean dwarfs its spread should have been centred.

    With "auto", the fit's `quadrature_error` is how far the last rise in points moved the estimates. It is over
    `QUADRATURE_TOLERANCE` only if the largest rule was too small. Where only Laplace's method can be used, it is a
    rough measure of that method's bias, which matters from `NOTABLE_LAPLACE_ERROR`.
    """
    with threads.one_blas_thread(), np.errstate(all="ignore"):
        likelihood = marginal_likelihood(chunk, family, terms, n_jobs)
        most_points = MAX_POINTS.get(likelihood.factor.size, 1) if likelihood.nesting.is_one_factor else 1
        _check_quadrature(quadrature, most_points)
        error: float | None = None
        if quadrature == "auto" and most_points > 1:
            search, error = _climb_ladder(likelihood, start, most_points)
        else:
            n_points = 1 if quadrature == "auto" else int(quadrature)
            search = minimize(likelihood, _start_by_laplace(likelihood, start, n_points))
        _check_bounded(likelihood, search)
        if quadrature == "auto" and most_points == 1:
            error = _laplace_error(likelihood, search)
        return describe(likelihood, search, error)


def marginal_likelihood(
    chunk: Chunk, family: Family, terms: Sequence[RandomTerm], n_jobs: int | None = None
) -> MarginalLikelihood:
    data = binomial_rows(chunk, family)
    for term in terms:
        checks.check_groups(term, len(chunk.y))
        checks.check_variation(term, chunk.y, chunk.weights_or_ones())
    if data.sources is not None:
        terms = [term.take(data.sources) for term in terms]
    likelihood = MarginalLikelihood(data, terms, find_nesting(terms), n_jobs)
    checks.check_identified(likelihood.terms)
    return likelihood


def _check_quadrature(quadrature: int | str, most_points: int) -> None:
    if quadrature == "auto":
        return
    if isinstance(quadrature, bool) or not isinstance(quadrature, Integral) or int(quadrature) < 1:
        raise InputError(f'quadrature must be "auto" or a number of points from 1 (Laplace), not {quadrature!r}.')
    if most_points == 1 < int(quadrature):
        raise InputError(
            "Quadrature needs one grouping factor with one or two effects. For these terms, use quadrature=1, which "
            "is Laplace's method."
        )
    if int(quadrature) > most_points:
        raise InputError(f'quadrature can be at most {most_points} for these terms. Use fewer points, or "auto".')


def _check_bounded(likelihood: MarginalLikelihood, search: Search) -> None:
    """An effect that few rows have can stop short of `MAX_THETA`, on a plateau where its error is past that."""
    factor, theta = likelihood.factor, np.abs(search.point.params[likelihood.n_coef :])
    is_on_plateau = (theta > MIN_PLATEAU_THETA) & (np.linalg.norm(search.root[likelihood.n_coef :], axis=1) > MAX_THETA)
    if is_unbounded(likelihood, search.point) or is_on_plateau.any():
        column = factor.rows[theta.argmax()]
        name = next(term.name for term, span in zip(likelihood.terms, factor.spans, strict=True) if column < span.stop)
        raise SeparationError(
            f"Within the groups of {name}, the outcome is predicted almost perfectly, so the variance between them has "
            "no finite estimate. Drop an effect or a predictor, or remove the term and use clustered errors."
        )


def _start_by_laplace(likelihood: MarginalLikelihood, start: Floats, n_points: int) -> Search:
    """Laplace's method is the cheapest way to get near."""
    search = first_search(likelihood, start, 1)
    if n_points == 1:
        return search
    search = descend(likelihood, search, NEAR)
    if is_unbounded(likelihood, search.point):
        return first_search(likelihood, start, n_points)
    return Search(_with_rule(likelihood, search, n_points)[0], rough_root(likelihood, search.point))


def _climb_ladder(likelihood: MarginalLikelihood, start: Floats, most_points: int) -> tuple[Search, float]:
    """The optimum under the first rule that is fine enough, and how far that rule moved it from the one before."""
    affordable = max((MAX_AUTO_WORK / likelihood.n_rows) ** (1 / likelihood.factor.size), MAX_HERMITE_POINTS)
    ladder = [n_points for n_points in LADDER if n_points <= min(most_points, affordable)]
    search, move = first_search(likelihood, start, 1), np.inf
    for coarse, fine in pairwise(ladder):
        search = descend(likelihood, search, min(max(move / 100, TOLERANCE), NEAR))
        if is_unbounded(likelihood, search.point):
            # A coarse rule can run off where the likelihood does not, so believe only a fresh start with a large one.
            if move == np.inf and coarse > MAX_HERMITE_POINTS:
                break
            search, move = first_search(likelihood, start, fine), np.inf
        else:
            finer, move = _with_rule(likelihood, search, fine)
            search = Search(finer, rough_root(likelihood, search.point) if coarse == 1 else search.root)
        if move < QUADRATURE_TOLERANCE or fine == ladder[-1]:
            search = minimize(likelihood, search)
            move = _with_rule(likelihood, search, coarse)[1]
            if move < QUADRATURE_TOLERANCE and search.converged:
                break
    return search, move


def _with_rule(likelihood: MarginalLikelihood, search: Search, n_points: int) -> tuple[Point, float]:
    """The same parameters under another rule, and how many standard errors that would move the estimates."""
    point = likelihood.at(search.point.params, n_points, search.point)
    return point, float(np.linalg.norm((point.gradient - search.point.gradient) @ search.root))


def _laplace_error(likelihood: MarginalLikelihood, search: Search) -> float | None:
    """How far the estimates would move if the innermost term were integrated with 3 points, given the others' modes.

    That term has the most groups, and so the smallest, which is where Laplace's method errs.
    """
    point, n_coef, span = search.point, likelihood.n_coef, likelihood.factor.spans[0]
    if span.stop > MAX_CHECKED_EFFECTS:
        return None
    chunk = likelihood.data.chunk
    offset = np.zeros(len(chunk.y)) if chunk.offset is None else chunk.offset.copy()
    outer = likelihood.split(point.params)[1][:, span.stop :]
    for rows, block, mode in zip(likelihood.rows, likelihood.blocks, point.modes, strict=True):
        offset[rows] += (outer.T @ block.columns * mode.u[block.pattern.effects[span.stop :]]).sum(axis=0)
    data, terms = likelihood.data._replace(chunk=chunk._replace(offset=offset)), likelihood.terms[:1]
    inner = MarginalLikelihood(data, terms, find_nesting(terms), likelihood.n_jobs)
    n_params = n_coef + len(inner.factor.rows)
    by_laplace = inner.at(point.params[:n_params], 1)
    return _with_rule(inner, Search(by_laplace, search.root[:n_params]), 3)[1]
