"""The working columns Z = X mix - D loadings: what is left of X after a weighted regression on the effects.

Then D' W Z = 0, and Z' W Z is the information with the effects eliminated (Frisch, Waugh and Lovell). `mix` is the
identity, except that a column which is nearly a combination of earlier ones is replaced by its residual on them.
A column that loses most of its length in either way is treated again, until it keeps its length or is only rounding
error. In the second case it is aliased.

Gaure (2013), OLS with multiple high dimensional category variables.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from logitkit.absorbed.hessian import ROUGH_PROJECTION, Hessian, Pattern
from logitkit.arrays import Bools, Floats, Ints
from logitkit.engine.aliasing import ALIASED, MAX_ROUNDS, ROUNDING, SUSPECT_DISTANCE
from logitkit.errors import InputError
from logitkit.matrices import Matrix, from_array

CANCELLED = 1e-4  # a column that keeps less of its sum of squares has lost digits, and is projected again
NEGLIGIBLE_TERM = 1e4  # times what counts as zero: a smaller term of a relation is the regression's rounding


class Relation(NamedTuple):
    """X in_columns + D in_levels = 0 on every row, which is why `column` is aliased."""

    column: int
    in_columns: Floats  # 1 for `column`, and exactly 0 for one that plays no part
    in_levels: Floats
    size: float  # of a typical entry of `column`, or of the terms that cancel in it


class WorkingColumns:
    """Owns the one dense copy of the columns, and changes it in place."""

    def __init__(self, matrix: Matrix, rows: Ints, pattern: Pattern, names: Sequence[str]) -> None:
        self.pattern, self.factors, self.names = pattern, pattern.factors, names
        self.values = np.empty((len(rows), matrix.n_columns))
        self.kept, self.mix = np.arange(matrix.n_columns), np.eye(matrix.n_columns)
        # A large mean is taken out first, which is exact, so that it costs the later sums no digits.
        self.centre = np.median(matrix.take(rows[:: len(rows) // 256 + 1]).to_dense(), axis=0)
        self.loadings = np.zeros((sum(self.factors.sizes), matrix.n_columns))
        self.loadings[self.factors.spans[0]] = self.centre

        def copy(tile: slice) -> None:
            np.subtract(matrix.take(rows[tile]).to_dense(), self.centre, self.values[tile])

        self.factors.by_tiles(copy, 8 * matrix.n_columns)

    def matrix(self) -> Matrix:
        return from_array(self.values, intercept=False)

    def sums(self, curvatures: Floats) -> tuple[Floats, Floats]:
        """D' W Z and Z' W Z."""
        return self.factors.weighted_sums(curvatures, self.values), self.gram(curvatures)

    def gram(self, curvatures: Floats) -> Floats:
        matrix = self.matrix()
        return reduce(iadd, self.factors.by_tiles(lambda r: matrix.part(r.start, r.stop).gram(curvatures[r])))

    def drop_aliased(self, weights: Floats) -> list[Relation]:
        """Project and drop each column that the effects and the earlier columns determine, on rows of weight 1."""
        hessian, relations = Hessian(self.pattern, weights), []
        sums, gram = self.sums(weights)
        self._refuse_extremes(gram, weights)
        lengths = np.sqrt(gram.diagonal()) + np.abs(self.centre) * np.sqrt(weights.sum())
        for _ in range(MAX_ROUNDS):
            gram, is_cancelled = self._subtract_effects(hessian, sums, gram, ROUGH_PROJECTION)
            sizes = np.abs(self.mix) * lengths[:, None]
            noise = np.maximum(ALIASED * lengths[self.kept], ROUNDING * sizes.sum(axis=0))
            stays = np.sqrt(gram.diagonal()) > noise
            for j in np.flatnonzero(~stays).tolist():
                relations.append(self._relation(j, sizes[:, j], noise[j], weights))
            if not stays.all():
                self.values, self.loadings = self.values.compress(stays, axis=1), self.loadings[:, stays]
                self.kept, self.mix, gram = self.kept[stays], self.mix[:, stays], gram[np.ix_(stays, stays)]
            if not is_cancelled[stays].any() and not self._replace_suspects(gram):
                break
            sums, gram = self.sums(weights)
        return relations

    def project(self, hessian: Hessian, tolerance: float) -> Floats:
        """Project again, under the weights of the effects' `hessian`. Returns Z' W Z."""
        for _ in range(MAX_ROUNDS):
            gram, is_cancelled = self._subtract_effects(hessian, *self.sums(hessian.curvatures), tolerance)
            if not is_cancelled.any() and not self._replace_suspects(gram):
                break
        return gram

    def to_given(self, params: Floats) -> tuple[Floats, Floats]:
        """The effects and coefficients of X that give the same eta as `params`, which are those of Z."""
        effects, coef = np.split(params, [len(self.loadings)])
        return effects - self.loadings @ coef, self.mix @ coef

    def from_given(self, effects: Floats, coef: Floats) -> Floats:
        working = solve_triangular(self.mix[self.kept], coef[self.kept]) if len(self.kept) else np.zeros(0)
        return np.append(effects + self.loadings @ working, working)

    def _relation(self, j: int, sizes: Floats, noise: float, weights: Floats) -> Relation:
        """Of the working column `j`, which is under `noise` in length. `sizes` are the lengths of its terms."""
        column, in_columns = int(self.kept[j]), np.where(sizes > NEGLIGIBLE_TERM * noise, self.mix[:, j], 0.0)
        in_columns[column] = 1.0
        return Relation(column, in_columns, -self.loadings[:, j], noise / ALIASED / np.sqrt(weights.sum()))

    def _subtract_effects(self, hessian: Hessian, sums: Floats, gram: Floats, tolerance: float) -> tuple[Floats, Bools]:
        """Returns the new Z' W Z, and which columns lost most of their length."""
        if not len(gram):
            return gram, np.zeros(0, bool)
        fitted = hessian.solve(sums, tolerance, gram.diagonal())
        self.loadings += fitted
        self.factors.subtract(fitted, self.values)
        left = self.gram(hessian.curvatures)
        return left, left.diagonal() < CANCELLED * gram.diagonal()

    def _replace_suspects(self, gram: Floats) -> bool:
        """Replace each column that is close to the earlier ones by its residual on them. Returns whether any was."""
        left, combinations, suspects = gram.copy(), np.eye(len(gram)), []
        for j in np.flatnonzero(gram.diagonal() > 0):
            if left[j, j] < SUSPECT_DISTANCE * gram[j, j]:
                suspects.append(j)
                continue
            slopes = left[j, j + 1 :] / left[j, j]
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], slopes)
            combinations[: j + 1, j + 1 :] -= np.outer(combinations[: j + 1, j], slopes)
        if suspects:
            for array in (self.values, self.loadings, self.mix):
                array[:, suspects] = array @ combinations[:, suspects]
        return bool(suspects)

    def _refuse_extremes(self, gram: Floats, weights: Floats) -> None:
        if not (is_finite := np.isfinite(gram.diagonal())).all():
            name = self.names[int(is_finite.argmin())]
            raise InputError(f"Column {name!r} has a missing, infinite or huge value. Drop or rescale it.")
        for j in np.flatnonzero(gram.diagonal() < 1e-290).tolist():
            if (weights * self.values[:, j]).any():
                raise InputError(f"Column {self.names[j]!r} varies by less than 1e-145. Rescale it.")
