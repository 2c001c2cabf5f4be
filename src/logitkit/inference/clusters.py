"""Cluster-robust sums where a cluster's rows may be in any chunks. Its scores are added up before they are squared."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.frames.columns import EXACT, Column
from logitkit.inference.scores import merged, square, sums_by
from logitkit.inference.training import Training

MAX_ENTRIES = 1 << 23  # of scores held at once; more clusters than that allows take further passes
SPARSE_SHARE = 0.25  # of the columns: with fewer entries per row than this, clusters' sums are held sparsely


def clustered_meat(training: Training) -> tuple[Floats, int]:
    """The sum of each cluster's squared score, with the small-sample factor, and the number of clusters."""
    source = training.fit.objective.source
    as_sparse = source.entries_per_row < SPARSE_SHARE * source.n_columns
    meat, n_clusters = (_scattered if source.is_remote else _in_memory)(training, as_sparse)
    if n_clusters < 2:
        raise InputError("Every row is in the same cluster, and clustered errors need at least two. Check cluster=.")
    return meat * (n_clusters / (n_clusters - 1)), n_clusters


def _in_memory(training: Training, as_sparse: bool) -> tuple[Floats, int]:
    objective, params, n_clusters = training.fit.objective, training.fit.solution.params, training.facts.n_clusters or 0

    def sums(chunk: Any) -> tuple[Ints, Any]:
        cluster, strata = chunk.cluster, chunk.strata
        if strata is not None and ((np.diff(cluster) != 0) & (np.diff(strata) == 0)).any():
            raise InputError("A stratum has rows in several clusters. Each cluster must hold whole strata.")
        # A table of all the clusters for each chunk would take quadratic time where clusters are small.
        is_few = n_clusters <= len(cluster)
        met, codes = (np.arange(n_clusters), cluster) if is_few else np.unique(cluster, return_inverse=True)
        return met, sums_by(codes, len(met), objective.family.at(chunk, params), as_sparse)

    met, parts = zip(*objective.source.gather(sums), strict=True)
    return square(merged(np.concatenate(met), n_clusters, parts)), n_clusters


def cluster_keys(labels: Column) -> Ints:
    """A 64-bit key for each row, the same for a label in any chunk. Text is hashed; numbers are kept apart exactly."""
    if labels.levels is None:
        if labels.values.dtype.kind != "f":
            return labels.values.astype(np.int64)
        values = labels.numbers
        is_whole = (values == np.rint(values)) & (np.abs(values) <= EXACT)
        return np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), values.view(np.int64))
    import polars as pl

    keys = pl.Series(list(map(str, labels.levels)), dtype=pl.String).hash(0).to_numpy().astype(np.int64)
    for code, level in enumerate(labels.levels if labels.kind != "text" else ()):
        if not isinstance(level, str) and abs(level) < 2**64:
            keys[code] = cluster_keys(Column("number", np.array([level])))[0]
    return keys[labels.values]


class _Scores(NamedTuple):
    """The summed scores of the clusters with the lowest keys. A key that is among the lowest of all is never cut."""

    keys: Ints
    sums: Any
    most: int

    def __add__(self, other: Any) -> "_Scores":
        keys, places = np.unique(np.append(self.keys, other.keys), return_inverse=True)
        return _Scores(keys[: self.most], merged(places, len(keys), [self.sums, other.sums])[: self.most], self.most)


def _scattered(training: Training, as_sparse: bool) -> tuple[Floats, int]:
    objective, params = training.fit.objective, training.fit.solution.params
    family, most = objective.family, max(MAX_ENTRIES // objective.n_params, 2)
    source: Any = objective.source
    meat, n_clusters, done = np.zeros((len(params), len(params))), 0, None

    while True:

        def scores(chunk: Any, done: int | None = done) -> tuple[_Scores]:
            if done is not None:
                chunk = chunk.take(np.flatnonzero(chunk.cluster > done))
            keys, codes = np.unique(chunk.cluster, return_inverse=True)
            if not len(keys):
                nothing = np.zeros((0, len(params)))
                return (_Scores(keys, csr_array(nothing) if as_sparse else nothing, most),)
            return (_Scores(keys[:most], sums_by(codes, len(keys), family.at(chunk, params), as_sparse)[:most], most),)

        ((part, n_found, done),) = source.parts.merged(scores).gather(_squared)
        meat, n_clusters = meat + part, n_clusters + n_found
        if n_found < most:
            return meat, n_clusters


def _squared(total: tuple[_Scores]) -> tuple[Floats, int, int]:
    keys, sums, _ = total[0]
    return square(sums), len(keys), int(keys.max(initial=np.iinfo(np.int64).min))
