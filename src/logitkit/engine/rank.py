"""Find the columns that depend on earlier ones, from left to right and on all rows.

X'X squares the condition number, so it can only say which columns are suspect. Each suspect's residual is then formed
from the data. If that is rounding error the column is aliased; if not, the residual takes the column's place.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtrtri

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.errors import InputError
from logitkit.matrices.narrow import narrowed
from logitkit.objective import Basis, Cholesky, Objective

SUSPECT = 1e-6  # a squared distance from the earlier columns, where each has length 1
ALIASED = 1e-11  # of the column's own length: the tolerance of R's glm
ROUNDING = 1e-14  # of the summed lengths of the columns that make up the residual
EVEN = 1e4  # a ratio of weights too small to change which columns are suspect
MAX_ROUNDS = 6
RESIDUALS_AT_ONCE = 32


def well_posed(problem: Problem, objective: Objective) -> Objective:
    """`objective` in a well-conditioned basis, or itself if it already has one. A ridge keeps every column."""
    if objective.ridge is not None or problem.weight_ratio <= EVEN:
        return _rebased(problem, objective, Chunk.weights_or_ones, finds_aliases=True)
    # Rank depends on which rows count, and conditioning on how much they do.
    objective = _rebased(problem, objective, lambda chunk: 1.0 * (chunk.weights_or_ones() > 0), finds_aliases=True)
    return _rebased(problem, objective, Chunk.weights_or_ones, finds_aliases=False)


def _rebased(
    problem: Problem, objective: Objective, weigh: Callable[[Chunk], Floats], finds_aliases: bool
) -> Objective:
    from scipy.sparse import csr_array, eye_array

    source, ridge, basis = objective.source, objective.ridge, objective.basis
    mix = eye_array(source.n_columns, format="csr") if basis.mix is None else basis.mix
    kept = np.arange(source.n_columns) if basis.kept is None else basis.kept
    lengths = None
    for _ in range(MAX_ROUNDS):
        (gram,) = source.total(lambda chunk: (chunk.matrix.gram(weigh(chunk)),))
        if not np.isfinite(gram).all():
            problem.refuse_numbers()
        if lengths is None and finds_aliases:  # of the columns as given, to within a factor of 2
            _refuse_underflow(problem, objective, gram)
            lengths = np.sqrt(gram.diagonal()) + np.abs(basis.centre) * np.sqrt(gram[:1, :1].sum())
        if ridge is not None:
            ridge = np.diag(ridge) if ridge.ndim == 1 else ridge
            gram += ridge
        suspects = _suspects(gram)
        if not len(suspects):
            break
        recipes, is_null = _residual_recipes(gram, suspects), np.zeros(len(suspects), bool)
        if lengths is not None:
            noise = np.maximum(ALIASED * lengths[kept[suspects]], ROUNDING * (abs(recipes @ mix.T) @ lengths))
            is_null = np.sqrt(source.total(partial(_squared_residuals, recipes, weigh))[0]) <= noise
        is_dropped = is_null if ridge is None else is_null & ~(ridge.diagonal()[suspects] > 0)

        stay = np.setdiff1d(np.arange(len(kept)), suspects[is_dropped])
        changed, recipes, is_null = suspects[~is_dropped], recipes[~is_dropped], is_null[~is_dropped]
        source = source.map(partial(_rewritten, changed, recipes * ~is_null[:, None], stay))
        change = eye_array(len(kept), format="lil")
        change[changed] = recipes
        change = csr_array(change)[stay].T
        mix, kept = mix @ change, kept[stay]
        ridge = None if ridge is None else change.T @ ridge @ change
        if not len(changed):
            break
    if source is objective.source:
        return objective
    return replace(objective, source=source, basis=Basis(basis.centre, mix, kept), ridge=ridge)


def _suspects(gram: Floats) -> Ints:
    """A row of the inverse factor is long if its column is near the earlier ones, however they are combined."""
    if not len(gram):
        return np.arange(0)
    damped = gram.copy()
    damped.flat[:: len(gram) + 1] *= 1 + 1e-11
    inverse = np.tril(dtrtri(Cholesky(damped).factor, 1)[0])
    return np.flatnonzero((np.einsum("ij,ij->i", inverse, inverse) * SUSPECT > 1) | (gram.diagonal() == 0))


def _residual_recipes(gram: Floats, suspects: Ints) -> Floats:
    """For each suspect, the coefficients of what is left of it after regressing on the earlier sound columns."""
    sound = np.setdiff1d(np.arange(len(gram)), suspects)
    recipes = np.zeros((len(suspects), len(gram)))
    recipes[np.arange(len(suspects)), suspects] = 1.0
    if len(sound):
        cholesky = Cholesky(gram[np.ix_(sound, sound)])
        scale = cholesky.scale[:, None]
        projections = solve_triangular(cholesky.factor, gram[np.ix_(sound, suspects)] / scale, lower=True)
        projections *= sound[:, None] < suspects
        recipes[:, sound] = -(solve_triangular(cholesky.factor, projections, lower=True, trans="T") / scale).T
    return recipes


def _squared_residuals(recipes: Floats, weigh: Callable[[Chunk], Floats], chunk: Chunk) -> tuple[Floats]:
    batches = np.array_split(recipes, len(recipes) // RESIDUALS_AT_ONCE + 1)
    return (np.concatenate([np.square(chunk.matrix.matvec(batch)) @ weigh(chunk) for batch in batches]),)


def _rewritten(columns: Ints, recipes: Floats, stay: Ints, chunk: Chunk) -> Chunk:
    matrix = chunk.matrix
    if len(columns):
        matrix = matrix.with_columns(columns, matrix.matvec(recipes))
    return chunk.with_matrix(narrowed(matrix, stay) if 2 * len(stay) < matrix.n_columns else matrix.select(stay))


def _refuse_underflow(problem: Problem, objective: Objective, gram: Floats) -> None:
    """A column whose squares vanish would pass for a column of zeros."""
    faint = np.flatnonzero(gram.diagonal() < 1e-290)

    def non_zeros(chunk: Chunk) -> tuple[Any]:
        return (chunk.weights_or_ones() @ (chunk.matrix.select(faint).to_sparse() != 0),)

    is_used: Bools = objective.source.total(non_zeros)[0] > 0 if len(faint) else np.zeros(0, bool)
    if is_used.any():
        name = problem.name(int(faint[is_used][0]))
        raise InputError(f"Column {name!r} varies by less than 1e-145, so its squares vanish. Rescale it.")
