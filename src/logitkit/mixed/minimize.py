"""Minimise the marginal loss: BFGS from a good first Hessian, and then Newton's method with the full one.

The inverse Hessian is kept as D D', where D is called `root`. Its columns are steps of one standard error that are
conjugate to each other, so the Newton step is -D D' g, and |D' g| is its length in standard errors, whatever the units.

The search ends when the full Hessian has no direction of descent and the Newton step is under `TOLERANCE`. A zero
variance is always a stationary point, so it is the Hessian that tells a minimum on the boundary from a saddle.

Nocedal and Wright (2006), Numerical Optimization, sections 3.4, 6.1 and 8.1.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.errors import InputError
from logitkit.mixed.hessians import MIN_CURVATURE, hessian_along, rough_root, updated_root
from logitkit.mixed.likelihood import MarginalLikelihood, Point
from logitkit.solvers.line_search import ROUNDING, armijo

TOLERANCE = 1e-4  # standard errors, before a last Newton step that about squares it
NEGLIGIBLE_LOSS = 1e-8  # a variance that gains less log-likelihood than this is zero
MAX_THETA = 200.0  # on the link's scale, where every probability is 0 or 1: the variance is running off to infinity
FIRST_THETA = 0.7
MAX_SCALINGS = 5
MAX_SCALING_FACTOR = 3.0
SETTLED_SCALING = 0.15  # a smaller relative change in `theta` is left to BFGS
MAX_BFGS_STEPS = 20  # between Hessians
MAX_HESSIANS = 30


class Search(NamedTuple):
    point: Point
    root: Floats
    converged: bool = False


def first_search(likelihood: MarginalLikelihood, coef: Floats, n_points: int) -> Search:
    """The loss is far from quadratic in `theta`, so find its scale by MacKay's (1992) fixed-point update first."""
    params = np.concatenate([coef, likelihood.factor.entries(FIRST_THETA * np.eye(likelihood.factor.size))])
    point, pivots = likelihood.at(params, n_points), likelihood.pivots
    if point.value == np.inf:
        raise InputError("The likelihood overflows at the start of the fit. Check the offset, and the weights' scale.")
    for _ in range(MAX_SCALINGS):
        squares, theta = likelihood.squared_modes(point), point.params[pivots]
        least = squares / MAX_SCALING_FACTOR**2 + 1e-300
        ratios = np.sqrt(squares / np.maximum(squares + theta * point.gradient[pivots], least))
        if np.abs(ratios - 1).max() < SETTLED_SCALING:
            break
        params = point.params.copy()
        params[pivots] *= np.maximum(ratios, 1 / MAX_SCALING_FACTOR)
        scaled = likelihood.at(params, n_points, point)
        if not scaled.value < point.value:
            break
        point = scaled
    return Search(point, rough_root(likelihood, point))


def descend(likelihood: MarginalLikelihood, search: Search, tolerance: float) -> Search:
    """BFGS steps, until the next one is under `tolerance` standard errors."""
    point, root = search.point, search.root
    for _ in range(MAX_BFGS_STEPS):
        direction = -point.gradient @ root
        if direction @ direction < tolerance**2 or is_unbounded(likelihood, point):
            break
        reached, length = _line_search(likelihood, point, root @ direction, -float(direction @ direction))
        if not length:
            break
        step, change = length * direction, (reached.gradient - point.gradient) @ root
        if step @ change < 0.2 * (step @ step):  # Powell's damping: too little curvature was found to trust
            share = 0.8 * (step @ step) / (step @ step - step @ change)
            change = share * change + (1 - share) * step
        curvature = step @ change
        correction = (np.sqrt(curvature / (step @ step)) * step - change) / curvature
        point, root = reached, root + np.outer(root @ step, correction)  # the BFGS update, in product form
    return Search(point, root)


def minimize(likelihood: MarginalLikelihood, search: Search) -> Search:
    """If the result has converged, its root comes from the full Hessian, and gives the covariance."""
    for _ in range(MAX_HESSIANS):
        point, root, _ = descend(likelihood, search, TOLERANCE)
        if is_unbounded(likelihood, point):
            return Search(point, root)
        point = _onto_boundary(likelihood, point, root)
        is_free = _is_free(likelihood, point)
        if not is_free.all():
            root = _block_diagonal(root, is_free)
        hessian = hessian_along(likelihood, point, root)
        hessian = np.where(is_free[:, None] == is_free, hessian, 0.0)
        search = Search(_off_saddle(likelihood, point, root, hessian), updated_root(root, hessian))
        if search.point is not point:
            continue
        direction = -point.gradient @ search.root
        if direction @ direction < (3 * TOLERANCE) ** 2:  # with room for the error of BFGS's own measure
            step = np.where(is_free, search.root @ direction, 0.0)
            reached, _ = _line_search(likelihood, point, step, float(point.gradient @ step))
            return Search(reached, search.root, converged=True)
    return search


def is_unbounded(likelihood: MarginalLikelihood, point: Point) -> bool:
    return bool(np.abs(point.params[likelihood.n_coef :]).max() > MAX_THETA)


def _line_search(likelihood: MarginalLikelihood, point: Point, step: Floats, slope: float) -> tuple[Point, float]:
    """The point reached and the share of `step`, which is 0 on failure. A step may at most double `theta`."""
    theta, move = np.abs(point.params[likelihood.n_coef :]).max(), np.abs(step[likelihood.n_coef :]).max()
    length = min(1.0, max(theta, 1.0) / move) if move else 1.0
    evaluate: Any = partial(likelihood.at, n_points=point.n_points, near=point)
    found: Any = armijo(evaluate, point, step, point.params + step, slope, length=length)  # type: ignore[arg-type]
    return (point, 0.0) if found is None else found[:2]


def _is_free(likelihood: MarginalLikelihood, point: Point) -> Bools:
    """False for the entries of Lambda's zero columns."""
    is_used = np.count_nonzero(likelihood.split(point.params)[1], axis=0) > 0
    return np.concatenate([np.ones(likelihood.n_coef, bool), is_used[likelihood.factor.columns]])


def _block_diagonal(root: Floats, is_free: Bools) -> Floats:
    """A root in which no column moves both free parameters and others. By symmetry, the Hessian does not join them."""
    separated = np.zeros_like(root)
    for part in (is_free, ~is_free):
        separated[np.ix_(part, part)] = np.linalg.qr(root[part].T).R.T
    return separated


def _onto_boundary(likelihood: MarginalLikelihood, point: Point, root: Floats) -> Point:
    """Set to exactly zero each column of Lambda that adds nothing to the likelihood."""
    n_coef, factor = likelihood.n_coef, likelihood.factor
    errors = np.linalg.norm(root[likelihood.pivots], axis=1)
    for k, place in enumerate(likelihood.pivots):
        if 0 < abs(point.params[place]) < 0.1 * errors[k]:
            params = np.concatenate([point.params[:n_coef], factor.without_pivot(point.params[n_coef:], k)])
            reached = likelihood.at(params, point.n_points, point)
            if reached.value <= point.value * (1 + ROUNDING) + NEGLIGIBLE_LOSS:
                point = reached
    return point


def _off_saddle(likelihood: MarginalLikelihood, point: Point, root: Floats, hessian: Floats) -> Point:
    """A lower point along the direction of most negative curvature, or else `point` itself."""
    curvatures, axes = np.linalg.eigh(hessian)
    if curvatures[0] > -MIN_CURVATURE:
        return point
    step = root @ axes[:, 0] / np.sqrt(-curvatures[0])
    slope = step @ point.gradient  # which is 0 at a saddle, where the step promises a fall of 1 / 2
    reached = _line_search(likelihood, point, -step if slope > 0 else step, -abs(slope) - 0.5)[0]
    return reached if reached.value < point.value * (1 - ROUNDING) - 2 * NEGLIGIBLE_LOSS else point
