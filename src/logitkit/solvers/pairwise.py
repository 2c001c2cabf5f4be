"""With many classes, a proof that the estimate exists and is near, for far less than a Hessian.

The multinomial Hessian is a sum over rows i and pairs of classes a < b:

    H = sum p_ia p_ib (e_a - e_b)(e_a - e_b)' (x) x_i x_i'

Keeping only the pairs with the commonest class leaves a matrix B <= H, with one small block for each other class.
If the step B^-1 g changes no log-odds by much, H stays above B / 2 all the way to the optimum, and so

    gap <= g' B^-1 g

That overstates the gap by about the number of classes. The argument of `ChunkLoss.n_uncertified` holds on any part of
the sum, so the same step rules out separation.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.curvature import SINGLE_PRECISION_CONDITIONING, BlockDiagonal, Curvature, Differenced
from logitkit.solvers.objective import Objective, Point

MAX_BLOCK_ENTRIES = 1 << 27  # of all the blocks: 1 GiB
MAX_MOVE = 0.25  # in log-odds against the commonest class


class PairwiseBound(NamedTuple):
    curvature: Curvature  # B
    is_proof: bool  # whether the step was small enough for the bound to hold

    def gap_bound(self, gradient: Floats) -> float:
        return float(gradient.dot(self.curvature.solve(gradient)))


def pairwise_bound(objective: Objective, point: Point) -> PairwiseBound | None:
    """None if a block is too near to singular."""
    family, commonest = objective.family, int(objective.class_totals.argmax())

    def grams(local: Any) -> tuple[Floats]:
        shares = local.probabilities
        return (local.chunk.matrix.grams(shares * (shares[commonest] * local.weights), rough=True),)

    (blocks,) = objective.total(point, grams)
    blocks[commonest] *= 1e30  # which holds that class still
    curvature = Differenced(BlockDiagonal(blocks), family.n_outputs)
    if curvature.conditioning < SINGLE_PRECISION_CONDITIONING:
        return None
    step = family.symmetric(family.coef(curvature.solve(point.gradient)))
    moves = step - step[commonest]
    largest = objective.source.gather(lambda chunk: np.abs(chunk.matrix.matvec(moves)).max(initial=0.0))
    return PairwiseBound(curvature, bool(np.max(largest) < MAX_MOVE))
