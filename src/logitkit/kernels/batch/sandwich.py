"""The variance of a certified fit's total score, for a robust covariance."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.batch.newton import write_row_terms
from logitkit.kernels.batch.workspace import BY_CLUSTER, BY_LEVERAGE, TILE_ROWS, Sides, Workspace, clear
from logitkit.kernels.compile import step
from logitkit.kernels.products import add_scaled_columns, index
from logitkit.kernels.tiles import add_products

MAX_LEVERAGE = 1 - 1e-4  # HC3 divides by what is left, which would magnify the Hessian's error


@step
def design_effects(n_rows: int, n_columns: int, sides: Sides, work: Workspace, effects: Floats) -> float:
    """Write the sum of the units' squared scores, where the Hessian is the identity. Returns the number of units.

    A row of frequency k is k rows, each with its own score, in one cluster.
    """
    scores, slopes, total, n_units = work.scaled, work.terms[1], work.hessian, 0.0
    clear(total)
    for first in range(0, n_rows, TILE_ROWS):
        tile, size = work.tiles[first // TILE_ROWS], min(TILE_ROWS, n_rows - first)
        weights, copies = work.weights[first:], sides.copies[first:]
        write_row_terms(first, size, n_columns, sides.offset, work)
        whiten(tile, size, n_columns, work)
        if sides.sandwich == BY_CLUSTER:
            _add_to_clusters(size, n_columns, weights, sides.cluster[first:], work)
            continue
        if sides.sandwich == BY_LEVERAGE:
            _divide_by_leverage(size, n_columns, copies, work)
        for i in range(size):
            slopes[i] = slopes[i] / np.sqrt(copies[i]) if weights[i] > 0 else 0.0
            n_units += copies[i] if weights[i] > 0 else 0.0
        for a in range(n_columns):
            for i in range(size):
                scores[a, i] *= slopes[i]
        add_products(scores, n_columns, scores, n_columns, size, True, total)
    if sides.sandwich == BY_CLUSTER:
        n_units = _square_clusters(n_columns, sides.cluster, work, total)
    for a in range(n_columns):
        for b in range(a + 1):
            effects[a, b] = effects[b, a] = total[a, b]
    return n_units


@step
def whiten(tile: Floats, size: int, n_columns: int, work: Workspace) -> None:
    """Write a tile's rows to `work.scaled`, in coordinates where the Hessian is the identity."""
    clear(work.scaled[:n_columns])
    for a in range(n_columns):
        add_scaled_columns(tile[: a + 1], work.zeros, 0, size, work.inverse[a], work.scaled[a])


@step
def write_row_variances(size: int, n_columns: int, work: Workspace) -> None:
    """Write x' H^-1 x for each whitened row, in place of its loss."""
    variances, rows = work.terms[0], work.scaled
    clear(work.terms[:1])
    for a in range(n_columns):
        for i in range(size):
            variances[i] += rows[a, i] ** 2


@step
def _divide_by_leverage(size: int, n_columns: int, copies: Floats, work: Workspace) -> None:
    """Divide each whitened row's slope by 1 less its leverage."""
    variances, slopes, curvatures = work.terms[0], work.terms[1], work.terms[2]
    write_row_variances(size, n_columns, work)
    for i in range(size):
        leverage = variances[i] * curvatures[i] / max(copies[i], 1.0)
        slopes[i] /= 1 - leverage if leverage < MAX_LEVERAGE else np.nan


@step
def _add_to_clusters(size: int, n_columns: int, weights: Floats, cluster: Ints, work: Workspace) -> None:
    slopes, rows, sums = work.terms[1], work.scaled, work.cluster_scores
    for i in range(size):
        if weights[i] > 0:
            code = index(cluster[i])
            sums[code, -1] += 1
            for a in range(n_columns):
                sums[code, a] += slopes[i] * rows[a, i]


@step
def _square_clusters(n_columns: int, cluster: Ints, work: Workspace, total: Floats) -> float:
    """Add up, count and clear the clusters' scores. They are found by their rows, since a segment may have few."""
    sums, n_clusters = work.cluster_scores, 0.0
    for code in cluster:
        if sums[code, -1] > 0:
            for a in range(n_columns):
                for b in range(a + 1):
                    total[a, b] += sums[code, a] * sums[code, b]
            clear(sums[code : code + 1])
            n_clusters += 1
    return n_clusters
