"""Subsamples. They only ever give a start, a centre or a preconditioner, never an answer."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk

RUN = 8  # consecutive rows drawn together: one cache line of a column
ROWS_FOR_A_CENTRE = 31
MAX_UNEVENNESS = 2.5  # no row's chance of being drawn is further below the average than this
EVEN_WEIGHTS = 4  # times their mean: up to here, weights need not guide the draw
RARE_SHARE = 0.25  # of an equal share of the rows; a class with less is drawn more often
SEED = np.random.SeedSequence(0)  # slow to make


def spread_rows(chunk: Chunk) -> Ints:
    """A few rows that count, from all over the chunk."""
    rows = np.arange(len(chunk.y)) if len(chunk.y) < 256 else np.arange(0, len(chunk.y), len(chunk.y) // 128)
    if chunk.weights is not None:
        rows = rows[chunk.weights[rows] > 0]
        rows = rows if len(rows) >= ROWS_FOR_A_CENTRE else np.flatnonzero(chunk.weights)
    return rows[:: len(rows) // ROWS_FOR_A_CENTRE + 1]


def draw(chunk: Chunk, n_rows: int, class_totals: Floats, n_jobs: int | None = 1) -> Chunk:
    """About `n_rows` rows, each weighted by the inverse of its chance of being drawn."""
    rng, n = np.random.default_rng(SEED), len(chunk.y)
    boosts = np.maximum(RARE_SHARE / len(class_totals) * class_totals.sum() / class_totals, 1.0)
    if boosts.max() == 1.0 and (chunk.weights is None or chunk.weights.max() <= EVEN_WEIGHTS * chunk.weights.mean()):
        # One run from each of many equal stretches: sorted rows are covered evenly, and no period is matched.
        n_runs = n_rows // RUN
        edges = np.arange(n_runs + 1) * n // n_runs
        starts = edges[:-1] + (rng.random(n_runs) * (edges[1:] - edges[:-1] - (RUN - 1))).astype(np.intp)
        rows = (starts[:, None] + np.arange(RUN)).ravel()
        drawn = chunk.take(rows, n_jobs)
        return drawn._replace(weights=drawn.weights_or_ones() * (n / len(rows)))
    # Otherwise, systematic sampling with chances in proportion to importance, so that rare and heavy rows are met.
    importance = boosts[(chunk.y + 0.5).astype(np.intp)]
    if chunk.weights is not None:
        importance *= np.maximum(chunk.weights, chunk.weights.mean()) * (chunk.weights > 0)
    cumulative = np.cumsum(importance)
    spacing = cumulative[-1] / n_rows
    hits = np.searchsorted(cumulative, (np.arange(n_rows) + rng.random(n_rows)) * spacing).clip(max=n - 1)
    rows = hits[np.diff(hits, prepend=-1) > 0]
    drawn = chunk.take(rows, n_jobs)
    return drawn._replace(weights=drawn.weights_or_ones() * np.maximum(spacing / importance[rows], 1.0))
