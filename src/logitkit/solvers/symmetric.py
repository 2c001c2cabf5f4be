"""The loss in the coordinates that a penalty applies to.

A multinomial model's parameters are each class's difference from the first, w_k = x_k - x_0. A penalty on those would
depend on which class is first, so it applies to the x_k, where every class has a row of its own. See Friedman, Hastie
and Tibshirani (2010), Regularization paths for generalized linear models via coordinate descent, Journal of Statistical
Software 33(1), section 4.
"""

from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.families import Family
from logitkit.matrices.narrow import by_columns, narrowed, transposed_products
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.curvature import SINGLE_PRECISION_CONDITIONING, Cholesky
from logitkit.solvers.objective import Objective, Point, own_moments
from logitkit.sources import MemorySource


def symmetrizer(family: Family) -> Floats:
    """The matrix that does what `family.symmetric` does."""
    return family.symmetric(np.eye(family.n_outputs))


def penalized_rows(family: Family, terms: PenaltyTerms, params: Floats) -> Floats:
    """From a family's parameters to the rows of coefficients that `terms` apply to, with the lasso's zeros exact."""
    return terms.levelled(family.symmetric(family.coef(params)))


class SymmetricLoss:
    """A vector `x` holds a row of coefficients for each class (one row, if the family has one output), then extras."""

    def __init__(self, objective: Objective) -> None:
        """`objective` has no ridge."""
        self.objective, self.family, self.source = objective, objective.family, objective.source
        self.n_coef_rows = len(symmetrizer(self.family))
        self.differences = self.family.from_symmetric(np.eye(self.n_coef_rows))
        self.size = self.n_coef_rows * self.source.n_columns + self.family.n_extras
        self.is_sparse = self.source.entries_per_row < self.source.n_columns
        self.has_products = self.family.has_products
        is_sparse_in_memory = self.is_sparse and isinstance(self.source, MemorySource)
        self.keeps_rows = self.source.is_small or is_sparse_in_memory or self.size > objective.tuning.max_gram_size
        self.has_columns = is_sparse_in_memory and self.has_products and self.n_coef_rows == 1

    def rows(self, x: Any) -> Any:
        """A view of the coefficients in one vector, or in each of several."""
        return x[..., : self.size - self.family.n_extras].reshape(*x.shape[:-1], self.n_coef_rows, -1)

    def params(self, x: Floats) -> Floats:
        """The family's own parameters."""
        return x if self.n_coef_rows == 1 else self.family.from_symmetric(self.rows(x)).ravel()

    def from_params(self, params: Floats) -> Floats:
        return params if self.n_coef_rows == 1 else self.family.symmetric(self.family.coef(params)).ravel()

    def spread(self, terms: PenaltyTerms) -> PenaltyTerms:
        """From an entry for each column to one for each coordinate. Extras are free."""
        pairs = zip(terms, PenaltyTerms.ridge_alone(np.zeros(self.family.n_extras)), strict=True)
        return PenaltyTerms._make(np.concatenate([*repeat(field, self.n_coef_rows), free]) for field, free in pairs)

    def places(self, columns: Ints) -> Ints:
        """Where the coordinates of `restricted(columns)` are."""
        row_starts = self.source.n_columns * np.arange(self.n_coef_rows)[:, None]
        return np.concatenate([(row_starts + columns).ravel(), np.arange(self.size - self.family.n_extras, self.size)])

    def restricted(self, columns: Ints) -> "SymmetricLoss":
        """The loss with every other column's coefficients at zero."""
        n_jobs = self.source.n_jobs if isinstance(self.source, MemorySource) else 1
        source = self.source.map(lambda chunk: chunk.with_matrix(narrowed(chunk.matrix, columns, n_jobs)))
        return SymmetricLoss(replace(self.objective, source=source))

    @cached_property
    def sample(self) -> "SymmetricLoss | None":
        """The loss of enough rows for a Gram matrix, if those are far fewer than all."""
        tuning = self.objective.tuning
        by_share = min(int(tuning.ample_gram_share * self.source.n_rows), tuning.ample_rows)
        ample = max(tuning.ample_gram_rows_per_param * self.size, tuning.min_ample_gram_rows, by_share)
        n_rows = self.objective.sample_size(ample)
        objective = None if n_rows is None else self.objective.sample(n_rows)
        return None if objective is None else SymmetricLoss(objective)

    def at(self, x: Floats, keep_rows: bool = False) -> Point:
        family, params, held = self.family, self.params(x), None
        if keep_rows or self.keeps_rows:
            held = self.source.hold(lambda chunk: family.at(chunk, params))
            value, gradient = held.total(lambda local: (local.loss, local.gradient))
        else:
            value, gradient = self.source.total(lambda chunk: family.loss_and_gradient(chunk, params))
        return Point(x, value, self._pull_back(gradient), None, held)

    def widened(self, columns: Ints, narrow: Floats) -> Floats:
        """A point of `restricted(columns)` in all the coordinates."""
        x = np.zeros(self.size)
        x[self.places(columns)] = narrow
        return x

    def gradients(self, narrow: "SymmetricLoss", columns: Ints, points: list[Floats]) -> Floats:
        """The gradient in all the coefficients at several points of `narrow`, which is `restricted(columns)`."""
        if len(points) == 1 or self.is_sparse or not isinstance(self.source, MemorySource):
            return self.rows(np.array([self.at(self.widened(columns, x)).gradient for x in points]))
        family: Any = self.family
        parts = narrow.source.gather(
            lambda chunk: np.vstack([family.at(chunk, narrow.params(x)).slopes for x in points])
        )
        # The slopes ride along as y, so that they are cut into the same chunks. One read then serves all the points.
        source = self.source.map(lambda whole: whole._replace(y=np.hstack(parts).T))
        (products,) = source.total(lambda chunk: (transposed_products(chunk.matrix, chunk.y.T),))
        gradients = products.reshape(len(points), family.n_outputs, -1)
        return gradients if self.n_coef_rows == 1 else self.differences.T @ gradients

    def gram(self, point: Point, rough: bool = False) -> Floats:
        """`rough` allows single precision, if that leaves enough digits."""
        hessian = self.objective.hessian(self._own(point), rough)
        if rough and Cholesky(hessian).conditioning < SINGLE_PRECISION_CONDITIONING:
            hessian = self.objective.hessian(self._own(point))
        if self.n_coef_rows == 1:
            return hessian
        half = (self.differences.T @ hessian.reshape(self.n_coef_rows - 1, -1)).reshape(self.size, -1)
        return (self.differences.T @ half.T.reshape(self.n_coef_rows - 1, -1)).reshape(self.size, -1)

    @cached_property
    def by_columns(self) -> tuple[Any, ...]:
        assert isinstance(self.source, MemorySource)
        return by_columns(self.source.whole.matrix)

    def hessian_times(self, point: Point, step: Floats) -> Floats:
        step = self.params(step)
        return self._pull_back(self.objective.total(point, lambda local: (local.hessian_times(step),))[0])

    def hessian_diagonal(self, point: Point) -> tuple[Floats, Floats]:
        """The Hessian's diagonal, and the intercept's entries, with a row for each of `rows`."""
        return self.objective.total(self._own(point), own_moments)

    def n_uncertified(self, point: Point, step: Floats) -> int:
        return self.objective.n_uncertified(self._own(point), self.params(step))

    def _own(self, point: Point) -> Point:
        """In the family's own parameters."""
        return point._replace(params=self.params(point.params))

    def _pull_back(self, gradient: Floats) -> Floats:
        """From a gradient in the family's own parameters to one in `x`."""
        return gradient if self.n_coef_rows == 1 else (self.differences.T @ self.family.coef(gradient)).ravel()
