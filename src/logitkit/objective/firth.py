"""Firth's penalised likelihood: the loss minus half the log-determinant of the information."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.objective.curvature import Cholesky
from logitkit.objective.smooth import Objective, Point


class FirthObjective(Objective):
    """A point's `hessian` is the information, which leaves the penalty's own curvature to the solver's memory."""

    @classmethod
    def of(cls, plain: Objective) -> "FirthObjective":
        return cls(plain.source.for_work(3), plain.family, plain.basis, plain.class_totals, plain.intercept)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.has_exact_hessian, self.always_has_hessian = False, True

    def at(self, params: Floats, with_hessian: bool | None = None) -> Point:
        family = self.family
        held = self.source.hold(lambda chunk: family.at(chunk, params))
        loss, gradient, information = held.total(lambda local: (local.loss, local.gradient, local.information()))
        factor = Cholesky(information)
        if factor.conditioning == 0:
            return Point(params, np.inf, gradient, information)
        covariance = factor.inverse()
        (push,) = held.total(lambda local: (local.firth_gradient(covariance),))
        return Point(params, loss - 0.5 * factor.log_determinant(), gradient - push, information)

    def n_strained(self, at: Point | Floats, step: Floats) -> int:
        return 0  # the estimate always exists
