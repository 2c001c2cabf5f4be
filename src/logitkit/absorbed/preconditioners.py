"""Approximate inverses of the effects' Hessian, for designs that are too badly connected for its diagonal to do.

With the sign of one factor's effects reversed, the Hessian D' W D of two factors is the Laplacian of a graph whose
nodes are levels and whose edges are rows. `kernels.laplacian` factors that at a cost near its number of edges, however
it is connected. For more factors, the pairs' inverses are added: M^-1 = sum over pairs of (D_ab' W D_ab)^-1.

Toselli and Widlund (2005), Domain Decomposition Methods, chapter 2, on such additive Schwarz preconditioners.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csc_array, diags_array, eye_array
from scipy.sparse.linalg import splu

from logitkit import threads
from logitkit.absorbed.factors import Factors
from logitkit.arrays import Floats, Ints
from logitkit.tuning import FEW_LEVELS

FACTORING_RIDGE = 1e-11  # of the diagonal: more than the Hessian's own, since an inverse magnifies rounding

Operator = Callable[[Floats], Floats]  # on the columns of a 2-D array


def reciprocal(values: Floats) -> Floats:
    """Zero where a curvature has underflowed, so that nothing moves in that direction."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 1e-290)


def exact_inverse(matrix: Any, diagonal: Floats) -> Operator:
    """For a small positive semi-definite matrix, whose rounding errors are in proportion to `diagonal`."""
    scale = diags_array(np.sqrt(reciprocal(diagonal)))
    scaled = csc_array(scale @ matrix @ scale + FACTORING_RIDGE * eye_array(len(diagonal)))
    factor = splu(scaled, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    return lambda values: scale @ factor.solve(scale @ values)


def pairwise_inverse(factors: Factors, curvatures: Floats, diagonal: Floats) -> Operator:
    """For vectors over all levels."""
    codes, sizes, spans = factors.codes, factors.sizes, factors.spans
    large = [k for k, size in enumerate(sizes) if size > FEW_LEVELS]
    pairs = list(combinations(large, 2))
    unpaired = [span for k, span in enumerate(spans) if k not in large or not pairs]

    def factored(pair: tuple[int, int]) -> _PairInverse:
        a, b = pair
        table = coo_array((curvatures, (codes[a], codes[b])), shape=(sizes[a], sizes[b])).tocsr()
        table.eliminate_zeros()
        return _PairInverse(table.tocoo(), np.r_[spans[a], spans[b]], diagonal)

    inverses = threads.each(factored, pairs, factors.n_jobs) if pairs else []

    def apply(values: Floats) -> Floats:
        total = np.zeros_like(values)
        for span in unpaired:
            total[span] = values[span] * reciprocal(diagonal[span])[:, None]
        for inverse in inverses:
            total[inverse.levels] += inverse(values)
        return total

    return apply


class _PairInverse:
    def __init__(self, table: Any, levels: Ints, diagonal: Floats) -> None:
        """`table` is two factors' weighted cross-table, and `levels` their places in a vector over all levels."""
        from logitkit.kernels import laplacian

        n_nodes, ends = len(levels), (table.row, table.col + table.shape[0])
        # Nodes of few edges go first. Ties are shuffled, or a chain of groups would be swept into one growing node.
        degrees = np.bincount(np.concatenate(ends), minlength=n_nodes)
        order = np.argsort(degrees + np.random.default_rng(0).random(n_nodes))
        rank = np.empty(n_nodes, np.intp)
        rank[order] = np.arange(n_nodes)
        pivots, room, has_room = np.empty(n_nodes), 4 * table.nnz + 1, False
        while not has_room:
            lists = np.full(n_nodes, -1), np.empty(table.nnz, np.intp), rank[ends[1]], table.data.copy()
            self.factor = np.zeros(n_nodes + 1, np.intp), np.empty(room, np.intp), np.empty(room)
            scratch = np.full(n_nodes, -1), np.empty(n_nodes)
            has_room, room = laplacian.eliminate(rank[ends[0]], lists, self.factor, pivots, *scratch), 2 * room
        self.levels, self.signs = levels[order], np.where(order < table.shape[0], 1.0, -1.0)[:, None]
        # The last node of each component has a pivot of zero, which holds its effect still.
        self.inverse_pivots = reciprocal(pivots + (pivots > 0) * FACTORING_RIDGE * diagonal[self.levels])
        self.solve = laplacian.solve

    def __call__(self, values: Floats) -> Floats:
        """The solution at `self.levels`, for right-hand sides over all levels."""
        own = values.take(self.levels, axis=0) * self.signs
        self.solve(self.factor, self.inverse_pivots, own)
        return own * self.signs
