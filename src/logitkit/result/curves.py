"""How each reported probability depends on the linear predictors: what the delta method needs of a family.

Every model is seen as K linear predictors per row. Arrays are [class, predictor, row].
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.links import LOGIT, link_named
from logitkit.result.model import Model


class Curves:
    def __init__(self, model: Model, eta: Floats) -> None:
        """`eta` is as `Model.linear_predictor` gives it."""
        self.model, self.eta = model, eta
        self.probabilities = np.atleast_2d(model.probabilities(eta).T)
        with np.errstate(all="ignore"):
            if model.model == "multinomial":
                p = self.probabilities
                self.slopes: Floats = p[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:])
            elif model.thresholds is None:
                density, self._bends = link_named(model.link).density(eta)
                self.slopes = density[None, None]
            else:  # predictor k is eta - thresholds[k], and gives P(y > k), which class k + 1 gains and class k loses
                density, self._bends = LOGIT.density(eta - model.thresholds[:, None])
                self._signs = np.diff(np.eye(len(model.thresholds) + 1), axis=1)[:, :, None]
                self.slopes = self._signs * density

    def along(self, change: Floats) -> tuple[Floats, Floats]:
        """The derivatives of `probabilities` and of `slopes` when `eta` moves by `change`."""
        change = np.atleast_2d(change.T)
        moves = (self.slopes * change).sum(axis=1)
        if self.model.model == "multinomial":
            p = self.probabilities
            return moves, moves[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:]) - p[:, None] * moves[1:]
        bends = self._bends * change
        return moves, bends[None] if self.model.thresholds is None else self._signs * bends

    def in_coef(self, slopes: Floats) -> Floats:
        """Slopes in the predictors, as slopes in each row of coefficients times x."""
        return slopes if self.model.thresholds is None else slopes.sum(axis=1, keepdims=True)

    def in_thresholds(self, slopes: Floats) -> Floats:
        return slopes[:, :0] if self.model.thresholds is None else -slopes
