"""Sandwich covariances. A row of weight k is k rows, each with its own score, in one cluster."""

from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.families.ordinal import OrdinalLocal, matrix_products
from logitkit.inference.clusters import clustered_meat
from logitkit.inference.scores import square, sums_by
from logitkit.inference.training import Training


def robust_root(training: Training) -> tuple[Floats, int | None]:
    """R such that R R' is the covariance asked for, in working coordinates, and the number of any clusters."""
    bread, cov = training.working_root, training.settings.cov
    meat, n_clusters = clustered_meat(training) if cov == "cluster" else (_independent(training, cov), None)
    sizes, directions = np.linalg.eigh(bread.T @ meat @ bread)  # near the identity, whatever the columns' units
    return bread @ directions * np.sqrt(np.where(sizes > 1e-14 * sizes.max(initial=0), sizes, 0.0)), n_clusters


def _copies(chunk: Any) -> Floats:
    """Each row's frequency weight."""
    return chunk.weights_or_ones() if chunk.trials is None else chunk.weights / chunk.trials


def _independent(training: Training, cov: str) -> Floats:
    objective, params = training.fit.objective, training.fit.solution.params
    covariance = training.working_root @ training.working_root.T if cov == "HC3" else None
    factors = training.settings.class_factors

    def sums(local: Any) -> tuple[Floats, float]:
        chunk = local.chunk
        if chunk.strata is not None:  # a stratum is the independent unit
            scores = sums_by(chunk.strata, int(chunk.strata[-1]) + 1, local, as_sparse=False)
            return square(scores), scores.shape[0]
        n = _copies(chunk) if factors is None else _copies(chunk) / np.take(factors, chunk.y.astype(np.intp))
        scale = 1 / np.sqrt(n)
        if covariance is not None:
            rest = 1 - chunk.matrix.quadratic_forms(covariance) * local.expected_curvatures() / np.maximum(n, 1.0)
            scale /= np.where(rest > 1e-10, rest, np.nan)
        return _outer_products(local, scale), float(n.sum())

    meat, n_units = objective.total(params, sums)
    if np.isnan(meat).any():
        raise InputError("HC3 is undefined, since a row has a leverage of 1 (such as a level's only row). Use HC1.")
    if cov != "HC1":
        return meat
    if n_units <= len(params):
        raise InputError(f"HC1 needs more rows than coefficients, and the weights count {n_units:g} rows. Use HC0.")
    return meat * (n_units / (n_units - len(params)))


def _outer_products(local: Any, scale: Floats) -> Floats:
    """The sum of the rows' squared scores, each score times its `scale`."""
    matrix, slopes = local.chunk.matrix, np.atleast_2d(local.slopes) * scale
    blocks: list[list[Any]] = [[None] * len(slopes) for _ in slopes]
    for a, b in combinations_with_replacement(range(len(slopes)), 2):
        product = slopes[a] * slopes[b]
        gram = matrix.gram(np.maximum(product, 0.0))
        blocks[a][b] = blocks[b][a] = gram if a == b else gram - matrix.gram(np.maximum(-product, 0.0))
    if not isinstance(local, OrdinalLocal):
        return np.block(blocks)
    cuts = local.cut_slopes().multiply(scale).tocsr()
    cross = matrix_products(cuts.multiply(slopes), matrix)
    return np.block([[blocks[0][0], cross.T], [cross, square(cuts.T)]])
