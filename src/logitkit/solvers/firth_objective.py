"""Firth's penalised likelihood. With I(w) = X' W X the information, the objective is

    f(w) = loss(w) - log det I(w) / 2.

See Firth (1993), Bias reduction of maximum likelihood estimates, Biometrika 80(1).

Often most columns never share a row, as the dummies of one category do.
With Z those columns and R the rest, Z' W Z is a diagonal D. Eliminating it leaves the small Schur complement

    S = R' W R - M' D M,    where M = D^-1 Z' W R holds each level's means of the other columns,

so a solve, the determinant and the rows' variances all cost time in proportion to the levels, not to their cube.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.matrices.narrow import narrowed
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective, Point
from logitkit.sources import Source, Summable

MAX_LEVEL_STEP = 2.0  # in eta: far from its optimum a level has almost no curvature, and Newton would overshoot


class ColumnSplit(NamedTuple):
    disjoint: Ints
    rest: Ints


def split_columns(source: Source, min_share: float) -> ColumnSplit | None:
    """The longest run of columns that never share a row, if it is at least `min_share` of them."""

    def gram(chunk: Chunk) -> tuple[Floats]:  # random weights keep products that are not zero from cancelling
        return (chunk.matrix.gram(np.random.default_rng(0).uniform(1, 2, len(chunk.y))),)

    overlaps, p = np.tril(source.total(gram)[0] != 0, -1), source.n_columns
    after_last_overlap = np.where(overlaps.any(axis=1), p - overlaps[:, ::-1].argmax(axis=1), 0)
    starts = np.maximum.accumulate(after_last_overlap)  # of the longest run that ends at each column
    end = int((np.arange(p) - starts).argmax())
    disjoint = np.arange(starts[end], end + 1)
    return ColumnSplit(disjoint, np.delete(np.arange(p), disjoint)) if min_share * p <= len(disjoint) < p else None


class SplitRows:
    """One chunk's matrix, as R and each row's one entry in Z: its level and its value."""

    def __init__(self, chunk: Chunk, columns: ColumnSplit) -> None:
        Z = chunk.matrix.select(columns.disjoint).to_sparse()
        self.chunk, self.n_levels = chunk, len(columns.disjoint)
        self.levels, self.values = (Z != 0) @ np.arange(self.n_levels), Z.sum(axis=1)
        self.rest = narrowed(chunk.matrix, columns.rest)
        self.R = self.rest.to_sparse().tocoo()

    def blocks(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """D, Z' W R and R' W R."""
        weighted = weights * self.values
        diagonal: Any = np.bincount(self.levels, weighted * self.values, self.n_levels)
        return diagonal, self.rest.sums_by_group(self.levels, self.n_levels, weighted), self.rest.gram(weights)

    def variances(self, inverse: "Inverse") -> Floats:
        """x' (X' W X)^-1 x for each row x."""
        R, levels, values = self.R, self.levels, self.values
        cross = np.bincount(R.row, R.data * inverse.cross[levels[R.row], R.col], len(levels))
        return self.rest.quadratic_forms(inverse.rest) + values * (2 * cross + values * inverse.diagonal[levels])


class Inverse(NamedTuple):
    """The parts of the inverse that some row meets."""

    diagonal: Floats
    cross: Floats
    rest: Floats


class Eliminated:
    """A `Curvature`, from the summed `SplitRows.blocks`."""

    def __init__(self, columns: ColumnSplit, diagonal: Floats, cross: Floats, rest: Floats) -> None:
        self.columns, self.diagonal, self.means = columns, diagonal, cross / diagonal[:, None]
        self.schur = Cholesky(rest - cross.T @ self.means)
        kept = np.min(np.square(self.schur.scale) / rest.diagonal())  # the share of digits that the subtraction left
        self.conditioning = float(self.schur.conditioning * kept) if diagonal.all() and kept > 1e-15 else 0.0

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        (disjoint, rest), step = self.columns, np.empty_like(gradient)
        step[rest] = self.schur.solve(gradient[rest] - gradient[disjoint] @ self.means)
        step[disjoint] = gradient[disjoint] / self.diagonal - self.means @ step[rest]
        return step

    def inverse(self) -> Inverse:
        rest = self.schur.inverse()
        cross = -self.means @ rest
        return Inverse(1 / self.diagonal - np.vecdot(cross, self.means), cross, rest)

    def log_determinant(self) -> float:
        return float(np.log(self.diagonal).sum()) + self.schur.log_determinant()


@dataclass
class FirthObjective(Objective):
    """A point's `curvature` is the information, which stands in for the Hessian. L-BFGS learns the difference.

    Values include the constant `shift`, which keeps them above the loss in any units. The solver's tolerances are
    shares of the value, and would mean nothing near zero.
    """

    shift: float = 0.0
    columns: ColumnSplit | None = None  # present where one category's levels are most of the coefficients

    @classmethod
    def of(cls, plain: Objective) -> "FirthObjective":
        source, family, tuning = plain.source.for_work(3), plain.family, plain.tuning
        # By Hadamard's inequality, and since no link gives a row more information than its weight.
        (squares,) = source.total(lambda chunk: (chunk.matrix.gram_diagonal(chunk.weights_or_ones()),))
        shift = 0.5 * family.n_outputs * float(np.log(squares).sum())
        is_dear = family.n_outputs == 1 and plain.factoring_cost > tuning.min_factoring_cost_to_eliminate
        is_sparse = source.entries_per_row < source.n_columns
        columns = split_columns(source, tuning.min_share_to_eliminate) if is_dear and is_sparse else None
        return cls(
            source, family, plain.coordinates, plain.class_totals, plain.intercept, None, shift, columns, tuning=tuning
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.has_exact_hessian, self.always_has_hessian = False, True
        if self.columns is not None:
            cost_of_rest = self.hessian_cost * len(self.columns.rest) / self.n_params
            self.hessian_cost = self.tuning.elimination_cost + cost_of_rest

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
        (penalty_gradient,) = held.total(lambda local: (local.firth_gradient(covariance),))
        value = loss - 0.5 * factor.log_determinant() + self.shift
        return Point(params, value, gradient - penalty_gradient, information, curvature=factor)

    def _by_elimination(self, params: Floats, columns: ColumnSplit) -> Point:
        """A rare level's penalty curves as much as its loss, so steps count each row 1 + its leverage times."""
        family = self.family

        def first_sums(rows: SplitRows) -> tuple[Any, ...]:
            local: Any = family.at(rows.chunk, params)
            return local.loss, local.gradient, *rows.blocks(local.expected_curvatures())

        def second_sums(rows: SplitRows) -> tuple[Any, ...]:
            local: Any = family.at(rows.chunk, params)
            variances, curvatures = rows.variances(inverse), local.expected_curvatures()
            added = np.square(curvatures) * variances / np.maximum(local.chunk.weights_or_ones(), 1e-300)
            return local.firth_gradient_from(variances), *rows.blocks(curvatures + np.maximum(added, 0.0))

        loss, gradient, *blocks = self._split_rows.total(first_sums)
        factor = Eliminated(columns, *blocks)
        if factor.conditioning == 0:
            return Point(params, np.inf, gradient, curvature=factor)
        inverse = factor.inverse()
        penalty_gradient, diagonal, cross, rest = self._split_rows.total(second_sums)
        value, gradient = loss - 0.5 * factor.log_determinant() + self.shift, gradient - penalty_gradient
        diagonal = np.maximum(diagonal, np.abs(gradient[columns.disjoint]) * self._level_sizes / MAX_LEVEL_STEP)
        return Point(params, value, gradient, curvature=Eliminated(columns, diagonal, cross, rest))

    @cached_property
    def _split_rows(self) -> Summable[SplitRows]:
        columns = self.columns
        assert columns is not None
        return self.source.hold(lambda chunk: SplitRows(chunk, columns))

    @cached_property
    def _level_sizes(self) -> Floats:
        """The mean size of each level's non-zeros, which is 1 for a dummy."""

        def sums(rows: SplitRows) -> tuple[Any, ...]:
            return tuple(np.bincount(rows.levels, x, rows.n_levels) for x in (np.abs(rows.values), rows.values != 0))

        total, count = self._split_rows.total(sums)
        return total / count

    def n_uncertified(self, at: Point | Floats, step: Floats) -> int:
        return 0  # the estimate always exists
