"""Each row's part of the gradient, summed within groups. The sums are a dense or a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack, issparse, vstack

from logitkit.arrays import Floats, Ints
from logitkit.families.ordinal import OrdinalLocal


def sums_by(groups: Ints, n_groups: int, local: Any, as_sparse: bool) -> Any:
    matrix = local.chunk.matrix
    X = matrix.to_sparse() if as_sparse else matrix.to_dense()
    sums = [_adder(groups, n_groups, slopes) @ X for slopes in np.atleast_2d(local.slopes)]
    if isinstance(local, OrdinalLocal):
        cuts = _adder(groups, n_groups) @ local.cut_slopes().T
        sums.append(cuts if as_sparse else cuts.toarray())
    return hstack(list(map(csr_array, sums)), format="csr") if as_sparse else np.hstack(sums)


def merged(groups: Ints, n_groups: int, sums: Sequence[Any]) -> Any:
    """Add up the rows of several tables of sums. `groups` has the group of each of their rows."""
    return _adder(groups, n_groups) @ (vstack(sums, format="csr") if issparse(sums[0]) else np.vstack(sums))


def _adder(groups: Ints, n_groups: int, factors: Floats | None = None) -> Any:
    factors = np.ones(len(groups)) if factors is None else factors
    return csc_array((factors, groups, np.arange(len(groups) + 1)), shape=(n_groups, len(groups)))


def square(sums: Any) -> Floats:
    product = sums.T @ sums
    return product if isinstance(product, np.ndarray) else product.toarray()
