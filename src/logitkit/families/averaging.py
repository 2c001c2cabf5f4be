"""The population-averaged probability P = E[F(eta + e)], where F is a link's probability and e is N(0, variance).

It is the prediction for a new group, and what margins average. Nothing here is compiled.

The integrands are smooth, so the trapezoid rule converges geometrically in 1 / step (Trefethen and Weideman 2014, "The
exponentially convergent trapezoidal rule"). For a small variance it runs over e. For a large one F is nearly a step,
so it runs over F's own variable t instead, in P = E[Phi((eta - t) / sd)].
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.links import LINKS, Link

NORMAL_STEP = 0.7  # the normal density's own `trapezoid_step`
NORMAL_RANGE = 7.2  # where it has fallen to 1e-11
MAX_NARROW_SD = 6.0  # above it, the rule over t has fewer points
T_RANGE = 60.0  # every link's density is under 1e-26 beyond it
BATCH_ENTRIES = 1 << 15


def normal_rule(link: Link, sd: float) -> tuple[Floats, Floats]:
    """Nodes z and weights w with E[F(eta + s z)] = sum(w F(eta + s z)) for any eta, and any s up to `sd`."""
    if sd == 0:
        return np.zeros(1), np.ones(1)
    step = 1 / np.hypot(1 / NORMAL_STEP, sd / link.require_latent().trapezoid_step)
    n_each_side = int((NORMAL_RANGE + min(sd, MAX_NARROW_SD)) / step)  # in F's tails, the integrand peaks at z = sd
    nodes = step * np.arange(-n_each_side, n_each_side + 1)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


def averaged_probabilities(link: Link, eta: Floats, variance: Floats | float) -> tuple[Floats, Floats]:
    """1 - P and P, for one variance or one for each eta."""
    eta, sds = np.broadcast_arrays(eta, np.sqrt(variance))
    sides = np.full((2, eta.size), np.nan)
    for rows, averaged, at, weights, _ in _batches(link, eta.ravel(), sds.ravel()):
        sides[:, rows] = [side @ weights for side in averaged.probabilities(at)]
    return sides[0].reshape(eta.shape), sides[1].reshape(eta.shape)


def averaged_in_python(link: Link, probability: Callable[[float], Any], eta: float, variance: float) -> Any:
    """The average of a `Family.scalar_probabilities`. Raises ValueError for a variance that needs the other rule."""
    sd = math.sqrt(variance)
    if not sd <= MAX_NARROW_SD:
        raise ValueError
    return sum(weight * probability(eta + sd * node) for node, weight in _listed_rule(link, math.ceil(2 * sd) / 2))


@lru_cache
def _listed_rule(link: Link, sd: float) -> list[list[float]]:
    return np.column_stack(normal_rule(link, sd)).tolist()


def averaged_density(link: Link, eta: Floats, variance: Floats | float) -> tuple[Floats, Floats, Floats]:
    """The first three derivatives of P in eta. Any derivative in the variance is half of two more in eta."""
    eta, sds = np.broadcast_arrays(eta, np.sqrt(variance))
    derivatives = np.full((3, eta.size), np.nan)
    for rows, averaged, at, weights, rate in _batches(link, eta.ravel(), sds.ravel()):
        density, slope = averaged.density(at)
        bend = slope * (slope / np.where(density > 0, density, 1.0))
        bend += density * averaged.require_latent().log_density_curvature(at)
        derivatives[:, rows] = density @ weights * rate, slope @ weights * rate**2, bend @ weights * rate**3
    return derivatives[0].reshape(eta.shape), derivatives[1].reshape(eta.shape), derivatives[2].reshape(eta.shape)


def _batches(link: Link, eta: Floats, sds: Floats) -> Iterator[tuple[Ints, Link, Floats, Floats, Floats | float]]:
    """Some rows, the link to average, its argument at each node, the weights, and that argument's slope in eta."""
    ceilings = np.where(sds > MAX_NARROW_SD, np.inf, np.ceil(2 * sds) / 2)  # rows with like variances share a rule
    for ceiling in np.unique(ceilings[~np.isnan(ceilings)]):
        if ceiling < np.inf:
            nodes, weights = normal_rule(link, ceiling)
        else:
            nodes = np.arange(-T_RANGE, T_RANGE, link.require_latent().trapezoid_step)
            weights = link.density(nodes)[0]
            nodes, weights = nodes[weights > 0], weights[weights > 0] / weights.sum()
        sharing, size = np.flatnonzero(ceilings == ceiling), BATCH_ENTRIES // len(nodes)
        for first in range(0, len(sharing), size):
            rows = sharing[first : first + size]
            if ceiling < np.inf:
                yield rows, link, eta[rows, None] + sds[rows, None] * nodes, weights, 1.0
            else:
                yield rows, LINKS["probit"], (eta[rows, None] - nodes) / sds[rows, None], weights, 1 / sds[rows]
