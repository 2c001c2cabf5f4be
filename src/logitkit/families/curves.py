"""How each reported probability depends on the linear predictors: what the delta method needs of a family."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.links import Link

EDGE = 1e-6  # a fit on the log link's edge leaves rows this near a linear predictor of 0, on either side


class Slopes(NamedTuple):
    """The derivatives of a figure that each class has in each row."""

    in_eta: Floats  # [class, linear predictor, row]
    # [threshold, row]. Threshold k touches two classes only: class k gains this much, and class k + 1 loses it.
    in_thresholds: Floats


def by_class(gains: Floats, n_classes: int) -> Floats:
    """From what each threshold gives the class below it, along the first axis, to each class's net gain."""
    net = np.zeros_like(gains, shape=(n_classes, *gains.shape[1:]))
    net[:-1] += gains
    net[1:] -= gains
    return net


class Curves(ABC):
    """The probabilities at some rows' linear predictors, with their first and second derivatives."""

    probabilities: Floats  # [class, row]; a model of two classes reports only the event
    slopes: Slopes

    def along(self, change: Floats) -> tuple[Floats, Slopes]:
        """The derivative of `probabilities` when eta moves by `change`, and that derivative's own slopes."""
        moves = (self.slopes.in_eta * np.atleast_2d(change.T)).sum(axis=1)
        return moves, self._slopes_of(moves, change)

    @abstractmethod
    def _slopes_of(self, moves: Floats, change: Floats) -> Slopes: ...


class LinkCurves(Curves):
    """p = F(eta), whose slope is the link's density."""

    def __init__(self, link: Link, eta: Floats) -> None:
        with np.errstate(all="ignore"):
            self.probabilities = link.probability(eta)[None]
            density, self._bends = link.density(eta)
            if link.name == "log":  # the probability stops at 1
                density, self._bends = np.where(eta > EDGE, 0.0, [density, self._bends])
        self.slopes = Slopes(density[None, None], self.probabilities[:0])

    def _slopes_of(self, moves: Floats, change: Floats) -> Slopes:
        return Slopes((self._bends * change)[None, None], self.probabilities[:0])


class SoftmaxCurves(Curves):
    """The slope of p[k] in eta[j] is p[k] * ((k == j) - p[j])."""

    def __init__(self, probabilities: Floats) -> None:
        self.probabilities = p = probabilities
        self.slopes = Slopes(p[:, None] * self._log_slopes(), p[:0])

    def _log_slopes(self) -> Floats:
        return np.eye(len(self.probabilities))[:, 1:, None] - self.probabilities[1:]

    def _slopes_of(self, moves: Floats, change: Floats) -> Slopes:
        p = self.probabilities
        return Slopes(moves[:, None] * self._log_slopes() - p[:, None] * moves[1:], p[:0])


class CumulativeCurves(Curves):
    """Each threshold has a logistic curve of its own, and raising eta is lowering every threshold."""

    def __init__(self, probabilities: Floats, below: Floats, above: Floats) -> None:
        """`below` and `above` are the chances on each side of each threshold."""
        self.probabilities = probabilities
        self.slopes = self._from_thresholds(below * above)
        self._bends = self.slopes.in_thresholds * (below - above)

    def _slopes_of(self, moves: Floats, change: Floats) -> Slopes:
        return self._from_thresholds(self._bends * change)

    @staticmethod
    def _from_thresholds(slopes: Floats) -> Slopes:
        return Slopes(-by_class(slopes, len(slopes) + 1)[:, None], slopes)
