"""Each row's part of the gradient, summed within groups. The sums are a dense or a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack, issparse, vstack

from logitkit.arrays import Floats, Ints
from logitkit.families.ordinal import OrdinalLoss
from logitkit.matrices.base import group_adder


def sums_by(groups: Ints, n_groups: int, local: Any, as_sparse: bool) -> Any:
    matrix, outputs = local.chunk.matrix, np.atleast_2d(local.slopes)
    if as_sparse:
        X = matrix.to_sparse()
        sums = [group_adder(groups, n_groups, slopes) @ X for slopes in outputs]
    else:
        sums = [matrix.sums_by_group(groups, n_groups, slopes) for slopes in outputs]
    if isinstance(local, OrdinalLoss):
        cuts = merged(groups, n_groups, [local.cut_slopes().T.tocsr()])
        sums.append(cuts if as_sparse else cuts.toarray())
    return hstack(list(map(csr_array, sums)), format="csr") if as_sparse else np.hstack(sums)


def merged(groups: Ints, n_groups: int, sums: Sequence[Any]) -> Any:
    """Add up the rows of several tables of sums. `groups` has the group of each of their rows."""
    stacked = vstack(sums, format="csr") if issparse(sums[0]) else np.vstack(sums)
    return group_adder(groups, n_groups, np.ones(len(groups))) @ stacked


def square(sums: Any) -> Floats:
    product = sums.T @ sums
    return product if isinstance(product, np.ndarray) else product.toarray()
