"""Firth's penalised likelihood: the loss minus half the log-determinant of the information."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.eliminated import Eliminated, Partition, SplitRows, partition
from logitkit.solvers.objective import Objective, Point

MIN_FACTORING_COST_TO_ELIMINATE = 50  # in passes
ELIMINATED_COST = 25  # in passes


@dataclass
class FirthObjective(Objective):
    """A point's `curvature` leaves most of the penalty's own curvature to the solver's memory.

    Values include the constant `shift`, which keeps them above the loss in any units. The solver's tolerances are
    shares of the value, and would mean nothing near zero.
    """

    shift: float = 0.0
    columns: Partition | None = None  # present where one category's levels are most of the coefficients

    @classmethod
    def of(cls, plain: Objective) -> "FirthObjective":
        source, family = plain.source.for_work(3), plain.family
        # By Hadamard's inequality, and since no link gives a row more information than its weight.
        (squares,) = source.total(lambda chunk: (chunk.matrix.gram_diagonal(chunk.weights_or_ones()),))
        shift = 0.5 * family.n_outputs * float(np.log(squares).sum())
        is_dear = family.n_outputs == 1 and plain.factoring_cost > MIN_FACTORING_COST_TO_ELIMINATE
        columns = partition(source) if is_dear and source.entries_per_row < source.n_columns else None
        return cls(source, family, plain.coordinates, plain.class_totals, plain.intercept, None, shift, columns)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.has_exact_hessian, self.always_has_hessian = False, True
        if self.columns is not None:
            self.hessian_cost = ELIMINATED_COST + self.hessian_cost * len(self.columns.rest) / self.n_params

    def at(self, params: Floats, with_hessian: bool | None = None) -> Point:
        if self.columns is not None:
            return self._by_elimination(params, self.columns)
        family = self.family
        held = self.source.hold(lambda chunk: family.at(chunk, params))
        loss, gradient, information = held.total(lambda local: (local.loss, local.gradient, local.information()))
        factor = Cholesky(information)
        if factor.conditioning == 0:
            return Point(params, np.inf, gradient, information)
        covariance = factor.inverse()
        (push,) = held.total(lambda local: (local.firth_gradient(covariance),))
        value = loss - 0.5 * factor.log_determinant() + self.shift
        return Point(params, value, gradient - push, information, curvature=factor)

    def _by_elimination(self, params: Floats, columns: Partition) -> Point:
        """A rare level's penalty curves as much as its loss, so steps count each row 1 + its leverage times."""
        family = self.family

        def first_sums(part: Any) -> tuple[Any, ...]:
            local, rows = part
            return local.loss, local.gradient, *rows.blocks(local.expected_curvatures())

        def second_sums(part: Any) -> tuple[Any, ...]:
            local, rows = part
            variances, curvatures = rows.variances(inverse), local.expected_curvatures()
            added = np.square(curvatures) * variances / np.maximum(local.chunk.weights_or_ones(), 1e-300)
            return local.firth_gradient_from(variances), *rows.blocks(curvatures + np.maximum(added, 0.0))

        held = self.source.hold(lambda chunk: (family.at(chunk, params), SplitRows(chunk.matrix, columns)))
        loss, gradient, *blocks = held.total(first_sums)
        factor = Eliminated(columns, *blocks)
        if factor.conditioning == 0:
            return Point(params, np.inf, gradient, curvature=factor)
        inverse = factor.inverse()
        push, *blocks = held.total(second_sums)
        value = loss - 0.5 * factor.log_determinant() + self.shift
        return Point(params, value, gradient - push, curvature=Eliminated(columns, *blocks))

    def n_uncertified(self, at: Point | Floats, step: Floats) -> int:
        return 0  # the estimate always exists
