"""What a batch of fits returns, and the way there from the kernel's centred coordinates."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.batched.shared_rows import SharedRows
from logitkit.kernels.batch.workspace import Output, Status

MIN_EFFECT = 1e-8  # a design effect under this may be 0 but for rounding, which the engine must judge


class LoopFits(NamedTuple):
    """A row for each fit. The counts are always known, and the rest only where the status is CERTIFIED or FIRTH."""

    status: Ints  # see `Status`
    n_rows: Ints
    events: Floats  # without sampling weights
    n_units: Floats  # the independent rows or the clusters of a robust covariance, and otherwise 0
    coef: Floats
    se: Floats
    wald: Floats  # the statistic for all of a screened category's coefficients being 0
    profile: Floats  # of a Firth fit: the lower limit, the upper limit and the likelihood-ratio statistic

    @property
    def is_certified(self) -> Bools:
        return self.status == Status.CERTIFIED


def new_fits(n_fits: int, n_terms: int) -> LoopFits:
    (status, n_rows), (events, n_units, wald) = np.empty((2, n_fits), np.intp), np.empty((3, n_fits))
    coef, se = np.empty((2, n_fits, n_terms))
    return LoopFits(status, n_rows, events, n_units, coef, se, wald, np.empty((n_fits, 3)))


def finish(out: Output, rows: SharedRows, n_terms: int) -> LoopFits:
    """Report the last `n_terms` columns."""
    status, coef, root, (n_fits, n_columns) = out.status, out.coef, out.root, out.coef.shape
    is_estimated = np.asarray(root.any(axis=2))
    if rows.intercept and n_terms == n_columns:
        coef[:, 0] -= np.einsum("fa,fa->f", out.centre, coef)
        root[:, 0] -= np.einsum("fa,fab->fb", out.centre, root)
    terms = slice(n_columns - n_terms, None)
    left = right = root[:, terms]  # the covariance is left @ right.T
    if rows.is_robust:
        n_params = is_estimated.sum(axis=1)
        is_degenerate = (status == Status.CERTIFIED) & _is_degenerate(out, rows, n_params)
        status[is_degenerate], is_estimated[is_degenerate] = Status.SINGULAR_SANDWICH, False
        df = out.n_units - {"HC1": n_params, "cluster": 1}.get(rows.cov, 0)
        left = left @ out.effects * (out.n_units / np.where(df > 0, df, np.nan))[:, None, None]
    is_shown, wald = is_estimated[:, terms], np.full(n_fits, np.nan)
    coef = np.where(is_shown, coef[:, terms], np.nan)
    se = np.sqrt(np.where(is_shown, np.vecdot(left, right), np.nan))
    if n_columns > rows.n_columns + 1:
        known = status == Status.CERTIFIED
        wald[known] = np.vecdot(coef[known], np.linalg.solve((left @ right.mT)[known], coef[known, :, None])[..., 0])
    return LoopFits(status, out.n_rows, out.events, out.n_units, coef, se, wald, np.full((n_fits, 3), np.nan))


def _is_degenerate(out: Output, rows: SharedRows, n_params: Ints) -> Bools:
    """Whether some direction shows no variance, or HC3 has met a leverage of 1."""
    out.effects[~np.isfinite(out.effects).all(axis=(1, 2))] = 0.0
    sizes = np.linalg.eigvalsh(out.effects)
    least = sizes[np.arange(len(sizes)), -n_params]  # each column that a segment lacks puts a 0 before it
    usual = out.weight / np.maximum(out.n_rows, 1) if rows.has_sampling_weights else 1.0
    return (least <= MIN_EFFECT * np.maximum(usual, sizes[:, -1])) | (out.n_units <= n_params)
