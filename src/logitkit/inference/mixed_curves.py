"""A mixed model's probabilities, averaged over a normal effect, with their derivatives.

Each is a sum of curves S(eta - threshold, variance) = P(above that threshold); a model of two classes has one, with a
threshold of 0. S solves the heat equation, so a derivative in the variance is half of two more in eta.
"""

from functools import cached_property

import numpy as np

from logitkit.arrays import Floats
from logitkit.families.averaging import averaged_density
from logitkit.families.curves import by_class
from logitkit.inference.variances import variance_places
from logitkit.model.group_effects import GroupEffects
from logitkit.model.model import Model

STEP = 1e-4  # in eta, of a central difference whose relative error is about its square
GRID_STEP = 1 / 128  # in eta. Probabilities and their slopes are then within about 1e-10
MIN_ROWS_PER_POINT = 4  # of that grid, each of which costs as much as three rows


class AveragedCurves:
    def __init__(self, model: Model, eta: Floats, variance: Floats) -> None:
        self.model, self.eta, self.variance = model, eta, variance
        self._over = eta - (np.zeros(1) if model.thresholds is None else model.thresholds)[:, None]
        self.first, self.second, self.third = averaged_density(model.family.link, self._over, variance)  # [curve, row]

    @cached_property
    def fourth(self) -> Floats:
        link = self.model.family.link
        low, high = (averaged_density(link, self._over + step, self.variance)[2] for step in (-STEP, STEP))
        return (high - low) / (2 * STEP)

    @cached_property
    def probabilities(self) -> Floats:
        """[class, row]; a model of two classes reports only the event."""
        return np.atleast_2d(self.model.probabilities(self.eta, self.variance).T)

    def by_class(self, by_curve: Floats) -> Floats:
        """From derivatives of the curves, along the first axis, to those of `probabilities`."""
        return by_curve if self.model.thresholds is None else -by_class(by_curve, len(by_curve) + 1)


class _FromGrid(AveragedCurves):
    """For rows that share a variance: Taylor's series from the nearest point of a grid, which is integrated instead."""

    def __init__(self, grid: AveragedCurves, eta: Floats) -> None:
        self.model, places = grid.model, np.rint((eta - grid.eta[0]) / GRID_STEP).astype(np.intp)
        derivatives = grid.first, grid.second, grid.third, grid.fourth
        first, second, third, self.fourth = (each.take(places, axis=1) for each in derivatives)
        d = eta - grid.eta.take(places)
        rise = d * (first + d / 2 * (second + d / 3 * third))
        self.probabilities = grid.probabilities.take(places, axis=1) + self.by_class(rise)
        self.first = first + d * (second + d / 2 * (third + d / 3 * self.fourth))
        self.second, self.third = second + d * (third + d / 2 * self.fourth), third + d * self.fourth


def curves_to_average(model: Model, eta: Floats, variance: Floats) -> AveragedCurves:
    """With random intercepts alone, many rows cost little more than a few."""
    n_points = np.ptp(eta) / GRID_STEP + 2
    if not (MIN_ROWS_PER_POINT * n_points < len(eta) and np.ptp(variance) == 0):
        return AveragedCurves(model, eta, variance)
    grid = eta.min() + GRID_STEP * np.arange(int(n_points))
    return _FromGrid(AveragedCurves(model, grid, np.full(len(grid), variance[0])), eta)


def variance_gradients(group: GroupEffects, left: Floats, right: Floats) -> Floats:
    """[row, parameter]: the gradient of left' Sigma right in a term's variances and covariances."""
    rows, columns = variance_places(group)
    return (left[:, rows] * right[:, columns] + left[:, columns] * right[:, rows]) / (1 + (rows == columns))


def variance_values(model: Model) -> Floats:
    return np.concatenate([group.require_covariance()[variance_places(group)] for group in model.groups])
