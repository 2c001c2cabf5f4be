"""How each reported probability depends on the linear predictors: what the delta method needs of a family."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.links import link_named
from logitkit.model.model import Model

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


class Curves:
    """`probabilities` is [class, row]. A model of two classes reports only the event."""

    def __init__(self, model: Model, eta: Floats) -> None:
        """`eta` is as `Model.linear_predictor` gives it."""
        self.model, self.eta = model, eta
        self.probabilities = p = np.atleast_2d(model.probabilities(eta).T)
        with np.errstate(all="ignore"):
            if model.model == "multinomial":
                self.slopes = Slopes(p[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:]), p[:0])
            elif model.thresholds is None:
                density, self._bends = link_named(model.link).density(eta)
                if model.link == "log":  # the probability stops at 1
                    density, self._bends = np.where(eta > EDGE, 0.0, [density, self._bends])
                self.slopes = self._of_links(density)
            else:
                # The chances on each side of each threshold. Both are sums, so both keep their digits.
                below, above = np.cumsum(p[:-1], axis=0), np.cumsum(p[:0:-1], axis=0)[::-1]
                self.slopes = self._of_links(below * above)
                self._bends = self.slopes.in_thresholds * (below - above)

    def along(self, change: Floats) -> tuple[Floats, Slopes]:
        """The derivative of `probabilities` when `eta` moves by `change`, and that derivative's own slopes."""
        by_predictor = np.atleast_2d(change.T)
        moves = (self.slopes.in_eta * by_predictor).sum(axis=1)
        if self.model.model != "multinomial":
            return moves, self._of_links(self._bends * change)
        p = self.probabilities
        return moves, Slopes(moves[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:]) - p[:, None] * moves[1:], p[:0])

    def _of_links(self, slopes: Floats) -> Slopes:
        """From the slopes of the one link, or of each threshold's. Raising eta is lowering every threshold."""
        if self.model.thresholds is None:
            return Slopes(slopes[None, None], self.probabilities[:0])
        return Slopes(-by_class(slopes, len(slopes) + 1)[:, None], slopes)
