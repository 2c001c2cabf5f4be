"""Find the columns that depend on earlier ones, from left to right and on all rows.

Column j is *aliased* if its residual on the earlier columns,

    r = x_j - X_<j (X_<j' W X_<j)^-1 X_<j' W x_j,

is rounding error. X'WX squares the condition number, so it can only say which columns are suspect. Each suspect's
residual is then formed from the data. If the column is not aliased, its residual takes its place, which leaves the
model as it was and the Hessian well conditioned. Repeating that is Gram-Schmidt with reorthogonalisation, on the
suspects alone.

A *combination* is a row of coefficients that forms one new column from the given ones.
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
from logitkit.engine.problem import Problem, only_columns
from logitkit.errors import InputError
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective

SUSPECT_DISTANCE = 1e-6  # a squared distance from the earlier columns, where each has length 1
INDEPENDENT_DISTANCE = 1e-10  # likewise; beyond rounding, so that later columns can be regressed on this one
ALIASED = 1e-11  # of the column's own length: the tolerance of R's glm
ROUNDING = 1e-14  # of the summed lengths of the columns that make up the residual
EVEN_WEIGHT_RATIO = 1e4  # a ratio of weights too small to change which columns are suspect
MAX_ROUNDS = 40  # one or two are usual, but smooth curves such as spectra give up their dimensions a few at a time
RESIDUAL_ENTRIES_AT_ONCE = 1 << 21


def well_posed(problem: Problem, objective: Objective) -> Objective:
    """`objective` in a well-conditioned basis, or itself if it already has one. A ridge keeps every column."""
    if objective.ridge is not None or problem.weight_ratio <= EVEN_WEIGHT_RATIO:
        return _orthogonalized(problem, objective, Chunk.weights_or_ones, finds_aliases=True)
    # Rank depends on which rows count, and conditioning on how much they do.
    objective = _orthogonalized(problem, objective, _counted_rows, finds_aliases=True)
    return _orthogonalized(problem, objective, Chunk.weights_or_ones, finds_aliases=False)


def without_aliased(objective: Objective, kept: Ints) -> Objective:
    """`objective`, which is only centred and has no ridge, in its columns `kept`."""
    from scipy.sparse import eye_array

    centre = objective.coordinates.centre
    source = objective.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.select(kept)))
    mix = eye_array(len(centre), format="csr")[:, kept]
    return replace(objective, source=source, coordinates=Coordinates(centre, mix, kept))


def _counted_rows(chunk: Chunk) -> Floats:
    return (chunk.weights_or_ones() > 0).astype(np.float64)


def _orthogonalized(
    problem: Problem, objective: Objective, weigh: Callable[[Chunk], Floats], finds_aliases: bool
) -> Objective:
    """Each round forms its residuals from the given columns. Residuals of residuals would compound their rounding."""
    from scipy.sparse import csr_array, diags_array, eye_array

    given, present = objective.source, objective
    mix = eye_array(given.n_columns, format="csr")  # the present columns are `given @ mix`
    kept: Ints = np.arange(given.n_columns)  # which given column each stands for
    is_changed, is_zero = np.zeros((2, given.n_columns), bool)  # whose residual is in use, and whose is only rounding
    root, lengths = None if objective.ridge is None else diags_array(np.sqrt(objective.ridge)), None
    for _ in range(MAX_ROUNDS):
        (gram,) = present.source.total(lambda chunk: (chunk.matrix.gram(weigh(chunk)),))
        if not np.isfinite(gram).all():
            problem.refuse_numbers()
        if lengths is None and finds_aliases:  # of the columns as given, to within a factor of 2
            _refuse_underflow(problem, objective, gram)
            lengths = np.sqrt(gram.diagonal()) + np.abs(objective.coordinates.centre) * np.sqrt(gram[:1, :1].sum())
        if (ridge := None if root is None else present.ridge_matrix()) is not None:
            gram += ridge
        distances = _distances(gram)
        suspects = np.flatnonzero(distances < SUSPECT_DISTANCE)
        if not len(suspects):
            break
        columns = kept[suspects]
        # If a suspect serves as a regressor and then proves to be aliased, regress again on no suspects at all.
        for least in (INDEPENDENT_DISTANCE, SUSPECT_DISTANCE):
            combinations = _residual_combinations(gram, suspects, np.flatnonzero(distances >= least)) @ mix.T
            if lengths is not None:
                noise = np.maximum(ALIASED * lengths[columns], ROUNDING * (abs(combinations) @ lengths))
                is_zero[columns] = np.sqrt(given.total(partial(_squared_residuals, combinations, weigh))[0]) <= noise
            is_dropped = is_zero[columns]
            if ridge is not None:
                is_dropped &= ~(ridge.diagonal()[suspects] > 0)
            if not (distances[suspects[is_dropped]] >= least).any():
                break

        stay = np.delete(np.arange(len(kept)), suspects[is_dropped])
        mix, kept = _with_combinations(mix, suspects, combinations, stay), kept[stay]
        is_changed[columns] = ~is_dropped
        changed = np.flatnonzero(is_changed)
        combinations = csr_array(mix[:, is_changed[kept]].T).toarray()
        combinations[is_zero[changed]] = 0.0
        source = given.map(partial(_rewritten, changed, combinations, kept))
        present = replace(objective, source=source, ridge=None if root is None else mix.T @ root)
        if is_dropped.all():
            break
    if present is objective:
        return objective
    basis = objective.coordinates
    if basis.kept is not None:
        mix, kept = basis.mix @ mix, basis.kept[kept]
    return replace(present, coordinates=Coordinates(basis.centre, csr_array(mix), kept))


def _with_combinations(mix: Any, suspects: Ints, combinations: Floats, stay: Ints) -> Any:
    """The columns `stay` of `mix`, with the suspects' replaced. It is sparse while few have been."""
    from scipy.sparse import csr_array, vstack

    places = np.arange(mix.shape[1])
    places[suspects] = len(places) + np.arange(len(suspects))
    mix = vstack([csr_array(mix.T), csr_array(combinations)], format="csr")[places[stay]].T
    return mix.toarray() if mix.nnz > len(places) ** 2 / 20 else mix


def _distances(gram: Floats) -> Floats:
    """Each column's squared distance from dependence on the earlier ones, with all scaled to length 1.

    It is 1 over the squared length of a row of the inverse Cholesky factor. Unlike the pivot, that allows for the
    rounding in large coefficients of the earlier columns.
    """
    if not len(gram):
        return np.zeros(0)
    damped = gram.copy()
    damped.flat[:: len(gram) + 1] *= 1 + 1e-11
    cholesky = Cholesky(damped)
    if cholesky.conditioning > 100 * SUSPECT_DISTANCE:  # no distance is below the least eigenvalue, so none is suspect
        return np.where(gram.diagonal() > 0, cholesky.conditioning, 0.0)
    inverse = dtrtri(cholesky.factor, 1)[0]
    return np.where(gram.diagonal() > 0, 1 / np.einsum("ij,ij->i", inverse, inverse), 0.0)


def _residual_combinations(gram: Floats, suspects: Ints, regressors: Ints) -> Floats:
    """For each suspect, the coefficients of what is left of it after regressing on the earlier `regressors` columns."""
    combinations = np.zeros((len(suspects), len(gram)))
    if len(regressors):
        cholesky = Cholesky(gram[np.ix_(regressors, regressors)])
        scale = cholesky.scale[:, None]
        projections = solve_triangular(cholesky.factor, gram[np.ix_(regressors, suspects)] / scale, lower=True)
        projections[regressors[:, None] >= suspects] = 0.0
        combinations[:, regressors] = -(solve_triangular(cholesky.factor, projections, lower=True, trans="T") / scale).T
    combinations[np.arange(len(suspects)), suspects] = 1.0
    return combinations


def _squared_residuals(combinations: Floats, weigh: Callable[[Chunk], Floats], chunk: Chunk) -> tuple[Floats]:
    n_at_once = max(RESIDUAL_ENTRIES_AT_ONCE // max(len(chunk.y), 1), 32)
    batches = np.array_split(combinations, len(combinations) // n_at_once + 1)
    return (np.concatenate([np.square(chunk.matrix.matvec(batch)) @ weigh(chunk) for batch in batches]),)


def _rewritten(columns: Ints, combinations: Floats, stay: Ints, chunk: Chunk) -> Chunk:
    matrix = chunk.matrix
    if len(columns):
        matrix = matrix.with_columns(columns, matrix.matvec(combinations))
    return chunk.with_matrix(only_columns(matrix, stay))


def _refuse_underflow(problem: Problem, objective: Objective, gram: Floats) -> None:
    """A column whose squares vanish would pass for a column of zeros."""
    faint = np.flatnonzero(gram.diagonal() < 1e-290)

    def non_zeros(chunk: Chunk) -> tuple[Any]:
        return (chunk.weights_or_ones() @ (chunk.matrix.select(faint).to_sparse() != 0),)

    is_used: Bools = objective.source.total(non_zeros)[0] > 0 if len(faint) else np.zeros(0, bool)
    if is_used.any():
        name = problem.name(int(faint[is_used][0]))
        raise InputError(f"Column {name!r} varies by less than 1e-145, so its squares vanish. Rescale it.")
