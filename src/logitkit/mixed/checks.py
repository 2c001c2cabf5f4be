"""Random terms whose variances the data cannot estimate are refused before any fitting."""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError, SeparationError
from logitkit.mixed.nesting import is_nested
from logitkit.mixed.terms import CovarianceFactor, RandomTerm

MIN_EIGENVALUE = 1e-10  # of a matrix with a unit diagonal; less is rounding error


def check_groups(term: RandomTerm, n_rows: int) -> None:
    """Kernels trust these shapes and codes."""
    if term.codes.shape != (n_rows,) or term.columns.ndim != 2 or term.columns.shape[1:] != (n_rows,):
        raise InputError(f"The random term {term.name} must have a group and a value of each column for every row.")
    if not 0 <= term.codes.min() <= term.codes.max() < term.n_groups:
        raise InputError(f"The groups of {term.name} must be numbered from 0 to {term.n_groups - 1}.")


def check_variation(term: RandomTerm, y: Floats, weights: Floats) -> None:
    """`y` has shares of events, or classes."""
    if not weights.all():
        counted = np.flatnonzero(weights)
        term, y, weights = term.take(counted), y[counted], weights[counted]
    totals = np.bincount(term.codes, weights)
    if np.count_nonzero(totals) < 2:
        raise InputError(f"{term.name} has only one group, so its variance cannot be estimated. Remove the term.")
    one_outcome = np.zeros(term.n_groups)
    one_outcome[term.codes] = np.floor(y)  # so a row with both outcomes differs even from itself
    if (one_outcome[term.codes] != y).any():
        return
    if totals.max() <= 1:
        raise InputError(
            f"Every group of {term.name} has a single trial, which says nothing about the variance between groups. "
            "Remove the term."
        )
    if any(column.min() == column.max() for column in term.columns):
        raise SeparationError(
            f"The outcome never varies within a group of {term.name}, so the variance between groups has no finite "
            "estimate. Fit one row for each group, or remove the term and use clustered errors."
        )


def check_identified(terms: Sequence[RandomTerm]) -> None:
    """The covariance of the rows' random parts is linear in a factor's variances, and must determine them."""
    for k, first in enumerate(terms):
        same_groups = [term for term in terms[k:] if is_nested(first, term) and is_nested(term, first)]
        if sum(len(term.columns) for term in same_groups) > 1 and not _is_identified(same_groups):
            raise InputError(
                f"The data cannot tell apart the variances and correlations of "
                f"{' and '.join(term.name for term in same_groups)}: an effect is repeated, or a slope's column does "
                "not vary within groups. Remove that effect."
            )


def _is_identified(terms: Sequence[RandomTerm]) -> bool:
    """With M = Z'Z for a group, two covariance patterns E and F have the inner product sum(trace(E M F M))."""
    columns, factor = np.concatenate([term.columns for term in terms]), CovarianceFactor(terms)
    grams = np.array([[np.bincount(terms[0].codes, left * right) for left in columns] for right in columns])
    flat = grams.reshape(factor.size**2, -1)
    products = (flat @ flat.T).reshape((factor.size,) * 4)
    a, b, c, d = factor.rows[:, None], factor.columns[:, None], factor.rows, factor.columns
    inner = products[a, c, b, d] + products[a, d, b, c]
    scales = np.sqrt(inner.diagonal())
    is_seen = scales.min() > np.sqrt(MIN_EIGENVALUE) * scales.max()
    return bool(is_seen and np.linalg.eigvalsh(inner / np.outer(scales, scales))[0] > MIN_EIGENVALUE)
