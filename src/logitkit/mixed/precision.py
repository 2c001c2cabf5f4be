"""The precision matrix H = I + A' W A of the random effects given the data, and its Cholesky factor.

Effects are eliminated from the innermost nested term outwards. That fills in nothing but the corner of the crossed
terms, which is dense. So nested terms cost linear time, and crossed ones the cube of their number of effects.

Bates, Maechler, Bolker and Walker (2015), "Fitting linear mixed-effects models using lme4", has the same matrix. The
entries of its inverse come from the recurrence of Takahashi, Fagan and Chin (1973).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Floats, Ints
from logitkit.kernels import cholesky
from logitkit.kernels.effects import add_precision


class Pattern:
    """Where the entries of H are stored, as `kernels.cholesky` and `kernels.effects` describe.

    `codes[k]` has the rows' groups for random column k, from 0 to `sizes[k]`. The first `n_nested` are the chain's.
    """

    def __init__(self, codes: Sequence[Ints], sizes: Sequence[int], n_nested: int) -> None:
        self.bounds = np.cumsum([0, *sizes])  # of each column's effects
        self.n_effects, self.n_sparse = int(self.bounds[-1]), int(self.bounds[n_nested])
        self.n_dense = self.n_effects - self.n_sparse
        effects = np.array(codes, np.intp) + self.bounds[:-1, None]

        # A sparse column holds its own effect, those that enclose it, and then the crossed ones that it meets.
        n_enclosing = np.repeat(n_nested - np.arange(n_nested), sizes[:n_nested])
        n_crossed, ranks = self._meetings(effects[:n_nested], effects[n_nested:])
        self.starts = np.concatenate([[0], np.cumsum(n_enclosing + n_crossed)])
        self.corner = int(self.starts[-1])
        self.rows = np.empty(self.corner, np.uint32)
        self.places = np.empty((len(codes) * (len(codes) + 1) // 2, effects.shape[1]), np.uint32)
        for column in range(len(codes)):
            for row in range(column, len(codes)):
                if column >= n_nested:
                    places = self._dense_places(effects[row], effects[column])
                else:
                    depth = row - column if row < n_nested else n_nested - column + ranks[column, row - n_nested]
                    places = self.starts[effects[column]] + depth
                    self.rows[places] = effects[row]
                self.places[row * (row + 1) // 2 + column] = places
        dense = np.arange(self.n_sparse, self.n_effects)
        self.diagonal = np.concatenate([self.starts[:-1], self._dense_places(dense, dense)]).astype(np.uint32)
        self.effects = effects.astype(np.uint32)

    def _meetings(self, nested: Ints, crossed: Ints) -> tuple[Ints, Ints]:
        """How many crossed effects each nested one shares a row with, and each meeting's rank among them."""
        if not len(crossed):
            return np.zeros(self.n_sparse, np.intp), crossed
        keys = nested[:, None] * self.n_effects + crossed
        pairs, ranks = np.unique(keys, return_inverse=True)
        counts = np.bincount(pairs // self.n_effects, minlength=self.n_sparse)
        return counts, ranks.reshape(keys.shape) - (np.cumsum(counts) - counts)[nested][:, None]

    def _dense_places(self, rows: Ints, columns: Ints) -> Ints:
        return self.corner + (columns - self.n_sparse) * self.n_dense + rows - self.n_sparse

    def new_values(self) -> Floats:
        return np.zeros(self.corner + self.n_dense**2)

    def dense_corner(self, values: Floats) -> Floats:
        """A view in Fortran's order, which LAPACK overwrites in place."""
        return values[self.corner :].reshape(self.n_dense, self.n_dense).T

    def square_places(self, span: slice, rows: Ints) -> Ints:
        """`places` of some rows, for every pair of the random columns in `span`."""
        columns = np.arange(span.start, span.stop)
        later, earlier = np.maximum.outer(columns, columns), np.minimum.outer(columns, columns)
        return self.places[(later * (later + 1) // 2 + earlier)[:, :, None], rows]


class Precision:
    """H = L L'. If the curvatures overflow, the results are NaN."""

    def __init__(self, pattern: Pattern, loadings: Floats, curvatures: Floats) -> None:
        self.pattern, self.values = pattern, pattern.new_values()
        add_precision(pattern.places, pattern.diagonal, loadings, curvatures, self.values)
        cholesky.eliminate(pattern.starts, pattern.rows, pattern.n_dense, self.values)
        if pattern.n_dense:
            self.dense = pattern.dense_corner(self.values)
            if lapack.dpotrf(self.dense, lower=True, clean=False, overwrite_a=True)[1]:
                self.values[:] = np.nan

    def half_log_determinant(self) -> float:
        return float(np.add.reduce(np.log(self.values.take(self.pattern.diagonal))))

    def solve(self, vectors: Floats) -> Floats:
        """inverse(H) times a vector, or times each row of an array."""
        pattern, solved = self.pattern, np.array(vectors, order="C", ndmin=2)
        cholesky.substitute_forward(pattern.starts, pattern.rows, self.values, solved)
        if pattern.n_dense:
            solved[:, pattern.n_sparse :] = lapack.dpotrs(self.dense, solved[:, pattern.n_sparse :].T, lower=True)[0].T
        cholesky.substitute_back(pattern.starts, pattern.rows, self.values, solved)
        return solved if vectors.ndim == 2 else solved[0]

    def inverse(self) -> Floats:
        """The entries of inverse(H) that the pattern has room for."""
        pattern, inverse = self.pattern, self.pattern.new_values()
        if pattern.n_dense:
            inverse[pattern.corner :] = self.values[pattern.corner :]
            lapack.dpotri(pattern.dense_corner(inverse), lower=True, overwrite_c=True)
        cholesky.invert_in_pattern(pattern.starts, pattern.rows, pattern.n_dense, self.values, inverse)
        return inverse

    def scales(self) -> Floats:
        """For one grouping factor: `scales[b, a, g]` is entry (a, b) of group g's R = inverse(L)'."""
        pattern, size = self.pattern, len(self.pattern.effects)
        scales = np.repeat(np.eye(size), pattern.n_effects // size, axis=1)
        cholesky.substitute_back(pattern.starts, pattern.rows, self.values, scales)
        return scales.reshape(size, size, -1)
