"""Find the columns that depend on earlier ones, from left to right and on all rows.

X'X squares the condition number, so it can only say which columns are suspect. Each suspect's residual is then formed
from the data. If that is rounding error the column is aliased; if not, the residual takes the column's place.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtrtri

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.errors import InputError
from logitkit.objective import Basis, Cholesky, Objective

SUSPECT = 1e-6  # a squared distance from the earlier columns, where each has length 1
ALIASED = 1e-11  # of the column's own length: the tolerance of R's glm
ROUNDING = 1e-14  # of the summed lengths of the columns that make up the residual
MAX_ROUNDS = 6
RESIDUALS_AT_ONCE = 32


def well_posed(problem: Problem, objective: Objective) -> Objective:
    """`objective` in a well-conditioned basis, or itself if it already has one. A ridge keeps every column."""
    from scipy.sparse import csr_array, eye_array

    p = objective.source.n_columns
    source, ridge = objective.source, objective.ridge
    mix, kept, replaced = eye_array(p, format="csr"), np.arange(p), np.zeros(p, bool)
    lengths = None
    for _ in range(MAX_ROUNDS):
        (gram,) = source.total(lambda chunk: (chunk.matrix.gram(chunk.weights_or_ones()),))
        if not np.isfinite(gram).all():
            problem.refuse_numbers()
        if lengths is None:  # of the columns as given, to within a factor of 2
            _refuse_underflow(problem, objective, gram)
            lengths = np.sqrt(gram.diagonal()) + np.abs(objective.basis.centre) * np.sqrt(objective.total_weight)
        if ridge is not None:
            ridge = np.diag(ridge) if ridge.ndim == 1 else ridge
            gram += ridge
        suspects = _suspects(gram)
        if not len(suspects):
            break
        recipes = _residual_recipes(gram, suspects)
        noise = np.maximum(ALIASED * lengths[kept[suspects]], ROUNDING * (abs(recipes @ mix.T) @ lengths))
        is_null = np.sqrt(source.total(lambda chunk, r=recipes: (_squared_residuals(chunk, r),))[0]) <= noise  # type: ignore[misc]
        is_dropped = is_null if ridge is None else is_null & ~(ridge.diagonal()[suspects] > 0)

        stay = np.setdiff1d(np.arange(len(kept)), suspects[is_dropped])
        changed, recipes, is_null = suspects[~is_dropped], recipes[~is_dropped], is_null[~is_dropped]
        source = source.map(_Rewrite(changed, recipes * ~is_null[:, None], stay))
        change = eye_array(len(kept), format="lil")
        change[changed] = recipes
        change = csr_array(change)[stay].T
        replaced[changed] = True
        mix, kept, replaced = mix @ change, kept[stay], replaced[stay]
        ridge = None if ridge is None else change.T @ ridge @ change
        if not len(changed):
            break
    if source is objective.source:
        return objective
    return replace(objective, source=source, basis=Basis(objective.basis.centre, mix, kept, replaced), ridge=ridge)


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


def _squared_residuals(chunk: Chunk, recipes: Floats) -> Floats:
    batches = np.array_split(recipes, len(recipes) // RESIDUALS_AT_ONCE + 1)
    return np.concatenate([np.square(chunk.matrix.matvec(batch)) @ chunk.weights_or_ones() for batch in batches])


class _Rewrite:
    def __init__(self, columns: Ints, recipes: Floats, stay: Ints) -> None:
        self.columns, self.recipes, self.stay = columns, recipes, stay

    def __call__(self, chunk: Chunk) -> Chunk:
        matrix = chunk.matrix
        if len(self.columns):
            matrix = matrix.with_columns(self.columns, matrix.matvec(self.recipes))
        return chunk.with_matrix(matrix.select(self.stay))


def _refuse_underflow(problem: Problem, objective: Objective, gram: Floats) -> None:
    """A column whose squares vanish would pass for a column of zeros."""
    faint = np.flatnonzero(gram.diagonal() < 1e-290)

    def non_zeros(chunk: Chunk) -> tuple[Any]:
        return (chunk.weights_or_ones() @ (chunk.matrix.select(faint).to_sparse() != 0),)

    is_used: Bools = objective.source.total(non_zeros)[0] > 0 if len(faint) else np.zeros(0, bool)
    if is_used.any():
        name = problem.name(int(faint[is_used][0]))
        raise InputError(f"Column {name!r} varies by less than 1e-145, so its squares vanish. Rescale it.")
