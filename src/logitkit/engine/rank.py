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
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective

SUSPECT = 1e-6  # a squared distance from the earlier columns, where each has length 1
INDEPENDENT = 1e-10  # such a distance that is beyond rounding, so that later columns can be regressed on this one
ALIASED = 1e-11  # of the column's own length: the tolerance of R's glm
ROUNDING = 1e-14  # of the summed lengths of the columns that make up the residual
EVEN = 1e4  # a ratio of weights too small to change which columns are suspect
MAX_ROUNDS = 40  # one or two are usual, but smooth curves such as spectra give up their dimensions a few at a time
RESIDUAL_ENTRIES_AT_ONCE = 1 << 21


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
    """Each round forms its residuals from the given columns. Residuals of residuals would compound their rounding."""
    from scipy.sparse import csr_array, eye_array

    given = source = objective.source
    mix = eye_array(given.n_columns, format="csr")
    kept: Ints = np.arange(given.n_columns)
    is_changed, is_zero = np.zeros((2, given.n_columns), bool)
    ridge, lengths = objective.ridge, None
    ridge = own_ridge = np.diag(ridge) if ridge is not None and ridge.ndim == 1 else ridge
    for _ in range(MAX_ROUNDS):
        (gram,) = source.total(lambda chunk: (chunk.matrix.gram(weigh(chunk)),))
        if not np.isfinite(gram).all():
            problem.refuse_numbers()
        if lengths is None and finds_aliases:  # of the columns as given, to within a factor of 2
            _refuse_underflow(problem, objective, gram)
            lengths = np.sqrt(gram.diagonal()) + np.abs(objective.coordinates.centre) * np.sqrt(gram[:1, :1].sum())
        if ridge is not None:
            gram += ridge
        distances = _distances(gram)
        suspects = np.flatnonzero(distances < SUSPECT)
        if not len(suspects):
            break
        columns = kept[suspects]
        for least in (INDEPENDENT, SUSPECT):  # the second, if a recipe may have used a column that is to be dropped
            recipes = _residual_recipes(gram, suspects, np.flatnonzero(distances >= least)) @ mix.T
            if lengths is not None:
                noise = np.maximum(ALIASED * lengths[columns], ROUNDING * (abs(recipes) @ lengths))
                is_zero[columns] = np.sqrt(given.total(partial(_squared_residuals, recipes, weigh))[0]) <= noise
            is_dropped = is_zero[columns] & (True if ridge is None else ~(ridge.diagonal()[suspects] > 0))
            if not (distances[suspects[is_dropped]] >= least).any():
                break

        stay = np.delete(np.arange(len(kept)), suspects[is_dropped])
        mix, kept = _with_recipes(mix, suspects, recipes, stay), kept[stay]
        is_changed[columns] = ~is_dropped
        changed = np.flatnonzero(is_changed)
        recipes = csr_array(mix[:, is_changed[kept]].T).toarray() * ~is_zero[changed, None]
        source = given.map(partial(_rewritten, changed, recipes, kept))
        ridge = None if own_ridge is None else mix.T @ own_ridge @ mix
        if is_dropped.all():
            break
    if source is given:
        return objective
    basis = objective.coordinates
    if basis.kept is not None:
        mix, kept = basis.mix @ mix, basis.kept[kept]
    return replace(objective, source=source, coordinates=Coordinates(basis.centre, csr_array(mix), kept), ridge=ridge)


def _with_recipes(mix: Any, suspects: Ints, recipes: Floats, stay: Ints) -> Any:
    """The columns `stay` of `mix`, with the suspects' replaced. It is sparse while few have been."""
    from scipy.sparse import csr_array, vstack

    places = np.arange(mix.shape[1])
    places[suspects] = len(places) + np.arange(len(suspects))
    mix = vstack([csr_array(mix.T), csr_array(recipes)], format="csr")[places[stay]].T
    return mix.toarray() if mix.nnz > len(places) ** 2 / 20 else mix


def _distances(gram: Floats) -> Floats:
    """A row of the inverse factor is long if its column is near the earlier ones, however they are combined."""
    if not len(gram):
        return np.zeros(0)
    damped = gram.copy()
    damped.flat[:: len(gram) + 1] *= 1 + 1e-11
    inverse = np.tril(dtrtri(Cholesky(damped).factor, 1)[0])
    return (gram.diagonal() > 0) / np.einsum("ij,ij->i", inverse, inverse)


def _residual_recipes(gram: Floats, suspects: Ints, sound: Ints) -> Floats:
    """For each suspect, the coefficients of what is left of it after regressing on the earlier `sound` columns."""
    recipes = np.zeros((len(suspects), len(gram)))
    if len(sound):
        cholesky = Cholesky(gram[np.ix_(sound, sound)])
        scale = cholesky.scale[:, None]
        projections = solve_triangular(cholesky.factor, gram[np.ix_(sound, suspects)] / scale, lower=True)
        projections *= sound[:, None] < suspects
        recipes[:, sound] = -(solve_triangular(cholesky.factor, projections, lower=True, trans="T") / scale).T
    recipes[np.arange(len(suspects)), suspects] = 1.0
    return recipes


def _squared_residuals(recipes: Floats, weigh: Callable[[Chunk], Floats], chunk: Chunk) -> tuple[Floats]:
    n_at_once = max(RESIDUAL_ENTRIES_AT_ONCE // max(len(chunk.y), 1), 32)
    batches = np.array_split(recipes, len(recipes) // n_at_once + 1)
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
