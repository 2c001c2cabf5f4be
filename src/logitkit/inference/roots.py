"""A covariance is held as a root: a matrix R such that the covariance is R R'.

For a raw cubic or a timestamp, the variance x'RR'x would cancel to noise where the length of x'R keeps its digits.
The entries of x'R are the loadings of x on independent errors of variance 1.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats


def lengths(rows: Floats) -> Floats:
    """The Euclidean length along the last axis. That of a contrast's loadings is its standard error."""
    return np.sqrt(np.einsum("...j,...j->...", rows, rows))


def loadings_of(contrasts: Floats, root: Floats) -> Floats:
    """contrasts @ root, from only the parameters in play."""
    used = np.flatnonzero(contrasts.any(axis=0))
    return contrasts[:, used] @ root[used]


def triangle_of(columns: Floats) -> Any:
    """T such that T'T is their Gram matrix, found without squaring the condition number."""
    return np.linalg.qr(columns, mode="r")
