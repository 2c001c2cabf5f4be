"""With many classes, a proof that the estimate exists and is near, for far less than a Hessian.

The Hessian is a sum over pairs of classes, and the argument of `ChunkLoss.n_uncertified` holds on any part of it.
The pairs with the commonest class do not interact, so they give one small block for each class. Being only a part,
they overstate the gap, by a factor of about the number of classes.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.solvers.curvature import BlockDiagonal, Curvature, Differenced
from logitkit.solvers.objective import ROUGH_CONDITIONING, Objective, Point


class Floor(NamedTuple):
    curvature: Curvature
    is_proof: bool  # whether the optimum is near enough for `curvature` to stay under the Hessian all the way

    def gap_bound(self, gradient: Floats) -> float:
        return float(gradient.dot(self.curvature.solve(gradient)))


def pairwise_floor(objective: Objective, point: Point) -> Floor | None:
    """None if a block is too near to singular."""
    family, hub = objective.family, int(objective.class_totals.argmax())

    def grams(local: Any) -> tuple[Floats]:
        shares = local.probabilities
        return (local.chunk.matrix.grams(shares * (shares[hub] * local.weights), rough=True),)

    (blocks,) = objective.total(point, grams)
    blocks[hub] *= 1e30  # which holds that class still
    floor = Differenced(BlockDiagonal(blocks), family.n_outputs)
    if floor.conditioning < ROUGH_CONDITIONING:
        return None
    step = family.symmetric(family.coef(floor.solve(point.gradient)))
    moves = step - step[hub]
    largest = objective.source.gather(lambda chunk: np.abs(chunk.matrix.matvec(moves)).max(initial=0.0))
    return Floor(floor, bool(np.max(largest) < 0.25))
