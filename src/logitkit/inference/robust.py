"""Sandwich covariances. A row of weight k is k rows, each with its own score, in one cluster."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.inference.training import Training
from logitkit.matrices import Matrix

SPARSE_SHARE = 0.25  # of the columns: with fewer entries per row than this, clusters' sums are held sparsely


def robust_root(training: Training) -> tuple[Floats, int | None]:
    """R such that R R' is the covariance asked for, in working coordinates, and the number of any clusters."""
    bread, cov = training.working_root, training.settings.cov
    meat, n_clusters = _clustered(training) if cov == "cluster" else (_independent(training, cov), None)
    sizes, directions = np.linalg.eigh(bread.T @ meat @ bread)  # near the identity, whatever the columns' units
    return bread @ directions * np.sqrt(np.where(sizes > 1e-14 * sizes.max(initial=0), sizes, 0.0)), n_clusters


def _copies(chunk: Any) -> Floats:
    """Each row's frequency weight."""
    return chunk.weights_or_ones() if chunk.trials is None else chunk.weights / chunk.trials


def _slopes(local: Any) -> tuple[Floats, Floats]:
    """Each row's weighted slope in every linear predictor, and in every extra parameter."""
    slopes = np.atleast_2d(local.slopes)
    if not hasattr(local, "lower_slopes"):
        return slopes, slopes[:0]
    y, cuts = local.chunk.y, np.arange(1, local.family.n_classes - 1)[:, None]
    widening = np.pad(local.width_pulls, 1)[y] * local.chunk.weights_or_ones()
    return slopes, (y == cuts + 1) * (widening - local.lower_slopes) - (y == cuts) * (widening + local.upper_slopes)


def _independent(training: Training, cov: str) -> Floats:
    objective, params = training.fit.objective, training.fit.solution.params
    covariance = training.working_root @ training.working_root.T if cov == "HC3" else None
    factors = training.settings.class_factors

    def sums(local: Any) -> tuple[Floats, float]:
        chunk = local.chunk
        if chunk.strata is not None:  # a stratum is the independent unit
            scores = sums_by(chunk.strata, int(chunk.strata.max()) + 1, local)
            return square(scores), scores.shape[0]
        n = _copies(chunk) if factors is None else _copies(chunk) / np.take(factors, chunk.y.astype(np.intp))
        scale = 1 / np.sqrt(n)
        if covariance is not None:
            rest = 1 - chunk.matrix.quadratic_forms(covariance) * local.expected_curvatures() / np.maximum(n, 1.0)
            scale /= np.where(rest > 1e-10, rest, np.nan)
        return _outer_products(chunk.matrix, *(scale * slopes for slopes in _slopes(local))), float(n.sum())

    meat, n_units = objective.total(params, sums)
    if np.isnan(meat).any():
        raise InputError("HC3 is undefined, since a row has a leverage of 1 (such as a level's only row). Use HC1.")
    if cov != "HC1":
        return meat
    if n_units <= len(params):
        raise InputError(f"HC1 needs more rows than coefficients, and the weights count {n_units:g} rows. Use HC0.")
    return meat * (n_units / (n_units - len(params)))


def _outer_products(matrix: Matrix, slopes: Floats, extras: Floats) -> Floats:
    blocks: list[list[Any]] = [[None] * len(slopes) for _ in slopes]
    for a, b in combinations_with_replacement(range(len(slopes)), 2):
        product = slopes[a] * slopes[b]
        gram = matrix.gram(np.maximum(product, 0.0))
        blocks[a][b] = blocks[b][a] = gram if a == b else gram - matrix.gram(np.maximum(-product, 0.0))
    if not len(extras):
        return np.block(blocks)
    cross = np.hstack([matrix.rmatvec(extras * row) for row in slopes])
    return np.block([[np.block(blocks), cross.T], [cross, extras @ extras.T]])


def _clustered(training: Training) -> tuple[Floats, int]:
    from logitkit.inference.clusters import scattered_meat

    meat, n_clusters = (scattered_meat if training.problem.source.is_remote else _meat_in_memory)(training)
    if n_clusters < 2:
        raise InputError("Every row is in the same cluster, and clustered errors need at least two. Check cluster=.")
    return meat * (n_clusters / (n_clusters - 1)), n_clusters


def _meat_in_memory(training: Training) -> tuple[Floats, int]:
    n_clusters = training.facts.n_clusters or 0

    def sums(local: Any) -> tuple[Any]:
        cluster, strata = local.chunk.cluster, local.chunk.strata
        if strata is not None and ((np.diff(cluster) != 0) & (np.diff(strata) == 0)).any():
            raise InputError("A stratum has rows in several clusters. Each cluster must hold whole strata.")
        return (sums_by(cluster, n_clusters, local),)

    (scores,) = training.fit.objective.total(training.fit.solution.params, sums)
    return square(scores), n_clusters


def sums_by(groups: Ints, n_groups: int, local: Any, is_sparse: bool | None = None) -> Any:
    """Each group's summed score, as a dense or a sparse matrix: by default, whichever suits the chunk."""
    from scipy.sparse import csc_array, csr_array, hstack

    matrix, (slopes, extras) = local.chunk.matrix, _slopes(local)
    if is_sparse is None:
        is_sparse = matrix.entries_per_row < SPARSE_SHARE * matrix.n_columns
    X, starts = matrix.to_sparse() if is_sparse else matrix.to_dense(), np.arange(len(groups) + 1)
    sums: list[Any] = [csc_array((row, groups, starts), shape=(n_groups, len(groups))) @ X for row in slopes]
    sums += [np.bincount(groups, row, n_groups)[:, None] for row in extras]
    return hstack(list(map(csr_array, sums)), format="csr") if is_sparse else np.hstack(sums)


def square(scores: Any) -> Floats:
    product = scores.T @ scores
    return product if isinstance(product, np.ndarray) else product.toarray()
