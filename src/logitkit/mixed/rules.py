"""Quadrature rules for the standard normal distribution.

Up to `MAX_HERMITE_POINTS` a rule is Gauss-Hermite, as in other programs. More points are needed only for a huge
variance, where a group whose outcome never varies has a sharp edge on one side and a long tail on the other. Hermite's
nodes close in only as 1 / sqrt(points), so a larger rule is the trapezoid rule in t, with z = c sinh(t / c)
(Trefethen and Weideman 2014, "The exponentially convergent trapezoidal rule").
"""

from functools import lru_cache

import numpy as np

from logitkit.arrays import Floats

MAX_HERMITE_POINTS = 100
EVEN_RANGE = 3.0  # c: the nodes are about evenly spaced within it


@lru_cache(maxsize=32)
def product_rule(n_points: int, n_effects: int) -> tuple[Floats, Floats]:
    """Nodes z, one to a row, and their weights times exp(|z|^2 / 2)."""
    if n_points <= MAX_HERMITE_POINTS:
        points, weights = np.polynomial.hermite_e.hermegauss(n_points)
        weights = weights * np.exp(points**2 / 2)
    else:
        end = np.arcsinh(n_points / 4 / EVEN_RANGE)  # the tail grows with the variance, and so with the points
        angles, step = np.linspace(-end, end, n_points, retstep=True)
        points, weights = EVEN_RANGE * np.sinh(angles), EVEN_RANGE * step * np.cosh(angles)
    grid = np.indices((n_points,) * n_effects).reshape(n_effects, -1).T
    return np.ascontiguousarray(points[grid]), (weights[grid] / np.sqrt(2 * np.pi)).prod(axis=1)
