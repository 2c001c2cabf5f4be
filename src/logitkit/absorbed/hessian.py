"""Solve with the Hessian [D Z]' W [D Z] of the effects and of some columns Z, which may be none.

The largest factor's block A is diagonal, so it is eliminated exactly:

    [A   C] [u]   [a]
    [C'  B] [v] = [b]    gives    (B - C' A^-1 C) v = b - C' A^-1 a    and    u = A^-1 (a - C v).

Conjugate gradients solve for v, with products that read each row once. The system is singular, as a constant can move
from one factor to another, but it is consistent, and any solution gives the same eta.

Saad (2003), Iterative Methods for Sparse Linear Systems, algorithm 9.1 and section 14.2.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from operator import iadd
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from logitkit.absorbed.factors import Factors, kernels_for
from logitkit.absorbed.preconditioners import Operator, exact_inverse, pairwise_inverse, reciprocal
from logitkit.arrays import Floats, Ints
from logitkit.tuning import MAX_DIAGONAL_ITERATIONS, MAX_EXACT_LEVELS

RIDGE = 1e-14  # of the diagonal: just over rounding, which could make a singular Hessian indefinite
MAX_ITERATIONS = 2_000
ROUGH_PROJECTION = 1e-10  # of `solve`: the squared length of its error over that of the solution
EXACT_PROJECTION = 1e-15  # the same, for the covariance
PROBES_AT_ONCE = 4  # random vectors that are given to `null_part` together
MAX_PROBES = 32
NULL_ENTRY = 1e-4  # random null vectors have entries near 1; the solves leave errors far under this


class Pattern:
    """Where the rows fall in the Hessian, whatever their weights, and what solves have shown of its conditioning."""

    def __init__(self, factors: Factors) -> None:
        self.factors, self.is_badly_connected = factors, False
        largest = int(np.argmax(factors.sizes))
        others = [k for k in range(len(factors.sizes)) if k != largest]
        self.eliminated = factors.spans[largest]
        self.rest = np.delete(np.arange(sum(factors.sizes)), self.eliminated)
        starts = np.cumsum([0, *(factors.sizes[k] for k in others)])
        places = [(factors.codes[k] + start).astype(np.int32) for k, start in zip(others, starts, strict=False)]
        eliminated = factors.codes[largest].astype(np.int32)
        self.cross, self.among_rest = [(eliminated, own) for own in places], list(combinations(places, 2))


class _CrossTable:
    """A weighted cross-table of levels, in a part for each thread.

    Rows that share a cell are left as separate entries, since merging them costs as much as twenty products.
    """

    def __init__(self, factors: Factors, cells: Sequence[tuple[Ints, Ints]], weights: Floats, shape: tuple[int, int]):
        self.shape, self.factors = shape, factors
        self.parts = [coo_array((weights[r], (i[r], j[r])), shape=shape) for i, j in cells for r in factors.shares]
        self.transposes = [part.T for part in self.parts]

    def merge(self) -> Any:
        """Add up the rows of each cell, for a solve that will take many products. Returns the table."""
        table = sum((part.tocsr() for part in self.parts), csr_array(self.shape))
        self.parts, self.transposes = [table], [table.T]
        return table

    def times(self, columns: Floats) -> Floats:
        return self._product(self.parts, columns, self.shape[0])

    def transposed_times(self, columns: Floats) -> Floats:
        return self._product(self.transposes, columns, self.shape[1])

    def _product(self, parts: list[Any], columns: Floats, length: int) -> Floats:
        shape, columns = (length, columns.shape[1]), np.ascontiguousarray(columns)

        def of_part(part: Any) -> Floats:
            # With several columns, SciPy's product waits on memory for each entry, and takes up to twice as long.
            if part.format == "coo" and shape[1] > 1 and (kernels := kernels_for(part.nnz * shape[1])):
                product = np.zeros(shape)
                kernels.add_between_levels(part.row, part.data, part.col, columns, product)
                return product
            return np.reshape(part @ columns, shape)  # SciPy's COO product drops the axes of a result with one entry

        return reduce(iadd, self.factors.on_threads(of_part, parts)) if parts else np.zeros(shape)


class Hessian:
    """Vectors hold the levels and then the columns."""

    def __init__(self, pattern: Pattern, curvatures: Floats, border: tuple[Floats, Floats] | None = None) -> None:
        """`border` is D' W Z and Z' W Z."""
        self.pattern, self.curvatures, self.diagonal = pattern, curvatures, pattern.factors.rmatvec(curvatures)
        n_levels, n_rest = len(self.diagonal), len(pattern.rest)
        sums: Floats = border[0] if border else np.zeros((n_levels, 0))
        self.gram: Floats = border[1] if border else np.zeros((0, 0))
        self.eliminated_sums, self.rest_sums = sums[pattern.eliminated], sums[pattern.rest]
        self.unknowns = np.append(pattern.rest, n_levels + np.arange(len(self.gram)))
        self.inverse = reciprocal(self.diagonal[pattern.eliminated])[:, None]
        self.rest_diagonal = self.diagonal[pattern.rest]
        self.cross = _CrossTable(pattern.factors, pattern.cross, curvatures, (n_levels - n_rest, n_rest))
        self.among_rest = _CrossTable(pattern.factors, pattern.among_rest, curvatures, (n_rest, n_rest))
        scale = np.sqrt(reciprocal(self.gram.diagonal()))
        self.inverse_gram = scale * np.linalg.pinv(scale * self.gram * scale[:, None], hermitian=True) * scale[:, None]
        inverse_diagonal = reciprocal(self.rest_diagonal)[:, None]
        self.rest_inverse: Operator = lambda values: inverse_diagonal * values
        self.is_factored = False

    def solve(self, targets: Floats, tolerance: float, squared_norms: Floats | None = None) -> Floats:
        """Solve for each column of `targets`, until its squared error is about `tolerance` of its `squared_norms`.

        Both are in the Hessian's norm. By default, `squared_norms` are the solutions' own.
        """
        pattern = self.pattern
        if pattern.is_badly_connected and not self.is_factored:
            self._factor()
        eliminated = self.inverse * targets[pattern.eliminated]
        residuals = targets[self.unknowns] - self._from_eliminated(eliminated)
        if squared_norms is None:
            squared_norms = _dots(eliminated, targets[pattern.eliminated])
            squared_norms += _dots(residuals, self._precondition(residuals))
        unknowns, bounds = np.zeros_like(residuals), tolerance * squared_norms
        if not self.is_factored and not self._iterate(unknowns, residuals, bounds, MAX_DIAGONAL_ITERATIONS):
            self._factor()
        if self.is_factored:
            self._iterate(unknowns, residuals, bounds, MAX_ITERATIONS)
        solution = np.empty_like(targets)
        solution[self.unknowns] = unknowns
        solution[pattern.eliminated] = eliminated - self.inverse * self._to_eliminated(unknowns)
        return solution

    def null_part(self, effects: Floats) -> Floats:
        """Each column less its regression on D, so that its sum is 0 on every row that has weight."""
        factors = self.pattern.factors
        for _ in range(2):  # the second solve removes the first one's error
            sums = np.column_stack([factors.rmatvec(self.curvatures * factors.matvec(own)) for own in effects.T])
            effects = effects - self.solve(sums, ROUGH_PROJECTION)
        return effects

    def _iterate(self, unknowns: Floats, residuals: Floats, bounds: Floats, max_iterations: int) -> bool:
        """Conjugate gradients on all columns at once, in place. Returns whether they converged."""
        directions = self._precondition(residuals)
        errors = _dots(residuals, directions)
        for _ in range(max_iterations):
            is_open = errors > bounds
            if not is_open.any():
                return True
            images = self._reduced_times(directions)
            lengths = is_open * errors * reciprocal(_dots(directions, images))
            unknowns += lengths * directions
            residuals -= lengths * images
            preconditioned, previous = self._precondition(residuals), errors
            errors = _dots(residuals, preconditioned) * (lengths > 0)
            directions = preconditioned + errors * reciprocal(previous) * directions
        return False

    def _factor(self) -> None:
        """Replace the diagonal preconditioner, here and in this fit's later Hessians."""
        pattern, self.is_factored = self.pattern, True
        if not len(pattern.rest):
            return
        pattern.is_badly_connected = True
        cross, among_rest = self.cross.merge(), self.among_rest.merge()
        if len(pattern.rest) <= MAX_EXACT_LEVELS:
            own = diags_array(self.rest_diagonal) + among_rest + among_rest.T
            reduced = own - cross.T @ (diags_array(self.inverse[:, 0]) @ cross)
            self.rest_inverse = exact_inverse(reduced, self.rest_diagonal)
            return
        inverse, n_levels = pairwise_inverse(pattern.factors, self.curvatures, self.diagonal), len(self.diagonal)

        def rest_inverse(values: Floats) -> Floats:
            """The inverse of a Schur complement is a block of the whole inverse."""
            padded = np.zeros((n_levels, values.shape[1]))
            padded[pattern.rest] = values
            return inverse(padded)[pattern.rest]

        self.rest_inverse = rest_inverse

    def _split(self, unknowns: Floats) -> tuple[Floats, Floats]:
        return unknowns[: len(self.rest_diagonal)], unknowns[len(self.rest_diagonal) :]

    def _precondition(self, residuals: Floats) -> Floats:
        effects, coef = self._split(residuals)
        return np.vstack([self.rest_inverse(effects), self.inverse_gram @ coef])

    def _to_eliminated(self, unknowns: Floats) -> Floats:
        """C v."""
        effects, coef = self._split(unknowns)
        product = self.cross.times(effects)
        return product + self.eliminated_sums @ coef if len(coef) else product

    def _from_eliminated(self, values: Floats) -> Floats:
        """C' u."""
        return np.vstack([self.cross.transposed_times(values), self.eliminated_sums.T @ values])

    def _reduced_times(self, unknowns: Floats) -> Floats:
        """(B - C' A^-1 C) v."""
        effects, coef = self._split(unknowns)
        of_effects = (1 + RIDGE) * self.rest_diagonal[:, None] * effects + self.rest_sums @ coef
        if self.pattern.among_rest:
            of_effects += self.among_rest.times(effects) + self.among_rest.transposed_times(effects)
        own = np.vstack([of_effects, self.rest_sums.T @ effects + self.gram @ coef])
        return own - self._from_eliminated(self.inverse * self._to_eliminated(unknowns))


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ik,ik->k", a, b)
