"""What the layers above may ask of a design matrix, whatever its storage."""

from abc import ABC, abstractmethod
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.links import Link


class Sweep(NamedTuple):
    """A binomial loss at one point. Slopes and curvatures are per row and include the weights."""

    loss: float
    gradient: Floats
    slopes: Floats
    curvatures: Floats


class SoftmaxSweep(NamedTuple):
    """A multinomial loss at one point."""

    loss: float
    gradient: Floats  # a row for each class after the first
    probabilities: Floats  # a row for each class


class Matrix(ABC):
    """An immutable matrix. An intercept is simply its first column. Results are float64.

    Products take one vector, or several as the rows of a 2-D array, and answer in kind.
    """

    n_rows: int
    n_columns: int
    entries_per_row: float  # numbers read per row in one product
    gram_cost: float  # the time of `gram`, in passes

    @abstractmethod
    def matvec(self, coef: Floats) -> Floats:
        """X coef."""

    @abstractmethod
    def rmatvec(self, values: Floats) -> Floats:
        """X' values."""

    @abstractmethod
    def gram(self, weights: Floats, rough: bool = False) -> Floats:
        """X' diag(weights) X, for non-negative weights. `rough` allows single precision."""

    @abstractmethod
    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each column's weighted sum of squares, and its weighted sum."""

    @abstractmethod
    def column_sums(self, weights: Floats | None) -> Floats:
        """X' weights, where None stands for ones."""

    @abstractmethod
    def quadratic_forms(self, symmetric: Floats) -> Floats:
        """x' C x for each row x."""

    @abstractmethod
    def take(self, rows: Ints, n_jobs: int | None = 1) -> Self:
        """A copy of some rows."""

    @abstractmethod
    def part(self, start: int, stop: int) -> Self:
        """A view of consecutive rows."""

    @abstractmethod
    def select(self, columns: Ints) -> Self:
        """Some columns, in the order given."""

    @abstractmethod
    def with_columns(self, columns: Ints, values: Floats) -> Self:
        """The matrix with `columns` replaced by the rows of `values`."""

    @abstractmethod
    def typical_row(self, rows: Ints) -> Floats:
        """The median of `rows`, in the columns that this storage can centre, and zero in the others."""

    @abstractmethod
    def centred(self, centre: Floats) -> Self:
        """The matrix minus `centre`, which is a typical row with a zero for the intercept."""

    @abstractmethod
    def to_dense(self) -> Floats:
        """The entries as an array, not to be written to."""

    @abstractmethod
    def to_sparse(self) -> Any:
        """The entries as a SciPy CSR array."""

    @abstractmethod
    def row_storage(self) -> tuple[Floats, Any, Ints, int]:
        """An uncentred matrix for a kernel that visits single rows.

        Returns C-ordered dense columns, sparse ones, each column's place in [1, dense, sparse], and that width.
        """

    def compiled(self) -> "Matrix":
        """The same entries, read by kernels."""
        return self

    def rounded(self, n_jobs: int | None) -> "Matrix | None":
        """A copy in single precision, or None if that would be read no faster."""
        return None

    def gram_diagonal(self, weights: Floats) -> Floats:
        return self.moments(weights)[0]

    def noting_sums(self) -> Self:
        """The same entries. If that saves a read, the first `sweep` of them also finds `column_sums`."""
        return self

    def rmatvec_sparse(self, values: Any) -> Floats:
        """`rmatvec` of the rows of a SciPy sparse array."""
        is_sparse = 2 * self.entries_per_row < self.n_columns
        return (values @ self.to_sparse()).toarray() if is_sparse else values @ self.to_dense()

    def column(self, index: int) -> Floats:
        """One column, not to be written to."""
        return self.matvec(np.eye(1, self.n_columns, index)[0])

    def sums_by_group(self, groups: Ints, n_groups: int, values: Floats) -> Floats:
        """A row for each group: the sum of its rows, each times its value."""
        return group_adder(groups, n_groups, values) @ self.to_dense()

    def write_probabilities(self, link: Link, coef: Floats, offset: Floats | None, out: Floats) -> bool:
        """Fill `out` with each row's 1 - p and p. Returns whether every eta was finite."""
        eta = self.matvec(coef) + (0.0 if offset is None else offset)
        out[:, 0], out[:, 1] = link.probabilities(eta)
        return bool(np.isfinite(eta).all())

    def gram_times(self, weights: Floats, coef: Floats) -> Floats:
        """X' diag(weights) X coef."""
        return self.rmatvec(weights * self.matvec(coef))

    def sweep(
        self, link: Link, coef: Floats, y: Floats, weights: Floats | None, offset: Floats | None, keep_rows: bool = True
    ) -> Sweep:
        """One pass for a binomial loss. Without `keep_rows`, the slopes and curvatures may come back empty."""
        eta = self.matvec(coef)
        if offset is not None:
            eta += offset
        losses, slopes, curvatures = link.terms(eta, y)
        if weights is not None:
            if link.name != "logit":  # the others can be infinite on a row that does not count
                losses, slopes, curvatures = (np.where(weights > 0, x, 0.0) for x in (losses, slopes, curvatures))
            losses, slopes, curvatures = losses * weights, slopes * weights, curvatures * weights
        return Sweep(float(np.add.reduce(losses)), self.rmatvec(slopes), slopes, curvatures)

    def softmax_sweep(self, coef: Floats, y: Ints, weights: Floats, keep_rows: bool = True) -> SoftmaxSweep:
        """`coef` has a row for each class after the first."""
        odds = np.empty((len(coef) + 1, len(y)))
        odds[0], odds[1:] = 0.0, self.matvec(coef)
        odds -= np.maximum.reduce(odds)
        own, flat = y * len(y) + np.arange(len(y)), odds.reshape(-1)
        own_eta = flat[own]
        np.exp(odds, out=odds)
        # A row's own class is kept out of the sum, so that the digits of a small loss and slope survive.
        own_odds, flat[own] = flat[own], 0.0
        others = np.add.reduce(odds)
        loss, scale = float(weights.dot(np.log1p(others + (own_odds - 1)) - own_eta)), 1 / (others + own_odds)
        flat[own] = -others
        gradient = self.rmatvec(odds[1:] * (scale * weights))
        flat[own] = own_odds
        return SoftmaxSweep(loss, gradient, np.multiply(odds, scale, out=odds))

    def softmax_times(self, probabilities: Floats, weights: Floats, step: Floats) -> Floats:
        """The multinomial Hessian times `step`."""
        change, p = self.matvec(step), probabilities[1:]
        return self.rmatvec((change - np.einsum("ki,ki->i", p, change)) * p * weights)

    def grams(self, weights: Floats, rough: bool = False) -> Floats:
        """`gram` for each row of `weights`."""
        return np.array([self.gram(row, rough) for row in weights])

    def pair_grams(self, factors: Floats, rough: bool = False) -> Floats:
        """`gram(factors[a] * factors[b])` for every a < b."""
        return np.array([self.gram(a * b, rough) for a, b in combinations(factors, 2)])


def group_adder(groups: Ints, n_groups: int, values: Floats) -> Any:
    """The sparse matrix whose product with another adds up its rows, each times its value, within groups."""
    from scipy.sparse import csc_array

    return csc_array((values, groups, np.arange(len(groups) + 1)), shape=(n_groups, len(groups)))


def median_row(rows: Floats) -> Floats:
    """Column medians that are actual entries, so a constant or a dummy column is centred exactly."""
    return np.sort(rows, axis=0)[(len(rows) - 1) // 2].astype(np.float64)
