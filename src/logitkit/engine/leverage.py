"""How uncertain each row's linear predictor is: x' (X' D X + P)^-1 x, for the rows' curvatures D and a ridge P.

Either of two inverses gives it exactly: one has a row for each column, and the other a row for each row. Where both
would be large, the rare columns are taken to be uncorrelated. Whether they are rests on figures that neither the
storage nor repeating a row in place of its weight can change. Where the common columns alone are too many, nothing is
inverted, and the leverages are shared out by the rows' lengths.

With several classes, each has its own curvatures, and what couples them is left out.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem, observation_counts
from logitkit.engine.scaling import ROUNDING, entries
from logitkit.families import ChunkLoss, Family
from logitkit.matrices import Matrix
from logitkit.matrices.narrow import narrowed
from logitkit.solvers.curvature import CentredDiagonal, Cholesky, ConjugateGradients
from logitkit.solvers.objective import Objective, own_moments
from logitkit.sources import Summable

MAX_CHEAP_INVERSE = 500  # rows; about the cost of a fit to sparse data of that size
MAX_INVERSE = 1_500  # rows; from here an inverse takes longer than products, even with strongly correlated columns
N_PROBES = 4  # random vectors, for the trace of a function of a large matrix
RARE_SHARE = 0.1  # of the weight, on a column's non-zeros
MAX_LEVERAGE = 1 - 1e-8
N_NEWTON_STEPS = 30
N_SWEEPS = 3  # between the rows and the rare columns

Score = Callable[[ChunkLoss, Floats], Floats]  # of a chunk's likelihood and its rows' variances


def is_rare_column(problem: Problem) -> Bools:
    return problem.nonzero_shares <= RARE_SHARE + ROUNDING


def variances_for(
    problem: Problem, objective: Objective, is_ridge: bool
) -> "VariancesByColumns | VariancesByRows | VariancesByLength":
    """The smaller exact way, unless an approximation would save most of its work."""
    is_used, is_common = problem.nonzero_shares > 0, ~is_rare_column(problem)
    # A lasso leaves few columns to invert. On files and clusters, the passes would cost more than the inverse.
    if is_ridge and not problem.source.is_remote and min(problem.n_observations, is_common.sum()) > MAX_INVERSE:
        return VariancesByLength(problem, objective)
    affordable = max(MAX_CHEAP_INVERSE, 2 * is_common.sum())
    if min(problem.n_observations, is_used.sum()) > affordable:
        return VariancesByColumns(problem, objective, is_common)
    if problem.n_counted_rows < is_used.sum():
        return VariancesByRows(objective)
    return VariancesByColumns(problem, objective, is_used)


def curvatures(local: ChunkLoss) -> Floats:
    return np.maximum(local.own_curvatures(), 0.0)


class VariancesByRows:
    """With K = X P^-1 X', a row's leverage is 1 less its diagonal entry of (I + D^1/2 K D^1/2)^-1."""

    def __init__(self, objective: Objective) -> None:
        from scipy.sparse import issparse, vstack

        def counted(chunk: Chunk) -> Chunk:
            return chunk.take(np.flatnonzero(chunk.weights_or_ones()))

        self.family, self.chunks = objective.family, objective.source.gather(counted)  # few rows, wherever they are
        self.chunks = [chunk for chunk in self.chunks if len(chunk.y)]
        parts = [entries(chunk.matrix) for chunk in self.chunks]
        self.X = vstack(parts, format="csr") if any(map(issparse, parts)) else np.vstack(parts)
        self._last: tuple[Floats, Floats] | None = None

    def total(self, params: Floats, alpha: float, ridge: Floats, score: Score) -> Floats:
        """See `VariancesByColumns.total`."""
        losses = [self.family.at(chunk, params) for chunk in self.chunks]
        variances = []
        for weights, strengths in zip(np.hstack([*map(curvatures, losses)]), ridge, strict=True):
            kernel = self._kernel(strengths) / alpha
            # Too small a curvature to affect any other row is raised, so that its own leverage keeps some digits.
            weights = np.maximum(weights, 1e-7 / np.maximum(kernel.diagonal(), 1e-100))
            roots = np.sqrt(weights)
            inverse = Cholesky(kernel * roots * roots[:, None] + np.eye(len(roots))).inverse()
            variances.append((1 - inverse.diagonal()) / weights)
        return _summed(score, losses, np.array(variances))

    def _kernel(self, ridge: Floats) -> Floats:
        """Without a lasso or bounds, one serves every class and every alpha."""
        if self._last is None or not np.array_equal(self._last[0], ridge):
            scaled = self.X * ridge**-0.5
            kernel = scaled @ scaled.T
            self._last = ridge, kernel if isinstance(kernel, np.ndarray) else kernel.toarray()
        return self._last[1]


class VariancesByLength:
    """Left out of a fit to very many columns, a row has a variance r that is about proportional to its squared length.

    The factor makes the leverages, d r / (1 + d r), add up to the degrees of freedom, trace(H (H + P)^-1). This is the
    idea of generalised cross-validation (Golub, Heath and Wahba 1979, Technometrics 21, 215-223). The trace is a mean
    over random vectors, and needs only products with X.
    """

    def __init__(self, problem: Problem, objective: Objective) -> None:
        sizes = problem.scales_from(problem.typical_sizes)
        means = problem.means - objective.coordinates.centre if problem.intercept else np.zeros(len(sizes))
        precisions = np.where(sizes > 0, sizes, np.inf) ** -2

        def squared_lengths(chunk: Chunk) -> Floats:
            """Of the rows, in scaled columns about their means, plus 1 for the intercept."""
            X = entries(chunk.matrix)
            return (X * X) @ precisions - 2 * (X @ (means * precisions)) + means**2 @ precisions + 1

        self.objective, self.lengths = objective, np.concatenate(objective.source.gather(squared_lengths))
        self.probes = np.random.default_rng(0).choice([-1.0, 1.0], (N_PROBES, len(sizes)))

    def total(self, params: Floats, alpha: float, ridge: Floats, score: Score) -> Floats:
        """See `VariancesByColumns.total`."""
        family = self.objective.family
        held = self.objective.source.hold(lambda chunk: family.at(chunk, params))
        squares, sums = held.total(own_moments)
        variances = []
        for k, own in enumerate(np.hstack(held.gather(curvatures))):
            freedom = self._degrees_of_freedom(held, k, alpha * ridge[k], squares[k], sums[k])
            left_out = self.lengths * _length_factor(own * self.lengths, freedom)
            variances.append(left_out / (1 + own * left_out))
        return _summed(score, held.gather(lambda local: local), np.array(variances))

    def _degrees_of_freedom(
        self, held: Summable[ChunkLoss], k: int, ridge: Floats, squares: Floats, sums: Floats
    ) -> float:
        """Of the kth row of coefficients. `squares` and `sums` are its Hessian's diagonal and first row."""

        def times(flat: Floats) -> Floats:
            steps = flat.reshape(N_PROBES, -1)

            def product(local: ChunkLoss) -> tuple[Floats]:
                matrix = local.chunk.matrix
                return (matrix.rmatvec(matrix.matvec(steps) * curvatures(local)[k]),)

            return (held.total(product)[0] + ridge * steps).ravel()

        means = np.zeros((N_PROBES, len(ridge)))
        if self.objective.intercept:
            means[:, 1:] = sums[1:] / (squares[0] + ridge[0])
        diagonal = CentredDiagonal(np.tile(squares + ridge, N_PROBES), means)
        probes = (self.probes * np.sqrt(ridge)).ravel()
        solved = ConjugateGradients(times, diagonal).solve(probes, negligible=float(len(probes)))
        return len(ridge) - float(probes @ solved) / N_PROBES


def _length_factor(odds: Floats, freedom: float) -> float:
    """The t at which sum(t * odds / (1 + t * odds)) is `freedom`. Newton's method climbs to it from 0."""
    factor = 0.0
    for _ in range(N_NEWTON_STEPS):
        rest = 1 / (1 + factor * odds)
        factor += max(freedom - float(np.sum(1 - rest)), 0.0) / max(float(odds @ rest**2), 1e-300)
    return factor


def _summed(score: Score, losses: list[ChunkLoss], variances: Floats) -> Floats:
    """`variances` has a column for each row of each chunk."""
    edges = np.cumsum([len(local.chunk.y) for local in losses])[:-1]
    return np.sum([*map(score, losses, np.hsplit(variances, edges))], axis=0)


class _PreparedChunk(NamedTuple):
    """What is kept of a chunk from one alpha to the next."""

    chunk: Chunk
    counts: Floats  # the observations that each row stands for, and at least 1
    exact_columns: Matrix
    squares: Any  # of the rare columns, scaled, as a SciPy sparse array
    fourth_powers: Any

    def at(self, family: Family, params: Floats) -> tuple[ChunkLoss, Floats]:
        """The likelihood, and the curvatures of one observation in each row."""
        local = family.at(self.chunk, params)
        return local, curvatures(local) / self.counts


class VariancesByColumns:
    """Inverts the Hessian of the `is_exact` columns. The other, rare, ones get belief propagation.

    There, a row of curvature d adds only an *effective* curvature d / (1 + d r) to a column's precision, where r is the
    variance that its other columns give it (Weiss and Freeman 2001, Neural Computation 13, 2173-2200).
    """

    def __init__(self, problem: Problem, objective: Objective, is_exact: Bools) -> None:
        exact, rare = np.flatnonzero(is_exact), np.flatnonzero(~is_exact & (problem.nonzero_shares > 0))
        scales, units, centre = problem.typical_sizes[rare], problem.unit_weights, objective.coordinates.centre

        def prepared(chunk: Chunk) -> _PreparedChunk:
            matrix, counts = chunk.matrix.centred(centre), np.maximum(observation_counts(chunk, units), 1.0)
            powers = _powers(chunk.matrix, rare, scales) if len(rare) else (None, None)
            return _PreparedChunk(chunk.with_matrix(matrix), counts, _only(matrix, exact), *powers)

        self.family, self.exact, self.rare, self.scales = objective.family, exact, rare, scales
        self.rows = problem.source.hold(prepared)

    def total(self, params: Floats, alpha: float, ridge: Floats, score: Score) -> Floats:
        """Sum `score` over the chunks. The ridge is `alpha * ridge`, with a row for each of `ChunkLoss.own_curvatures`.

        An infinite ridge holds its coefficient still.
        """
        family, moving = self.family, np.flatnonzero(np.isfinite(ridge[:, self.exact]).any(axis=0))
        rare = self._rare_variances(params, alpha * ridge[:, self.rare] / self.scales**2) if len(self.rare) else None

        def through_rare(rows: _PreparedChunk, own: Floats) -> tuple[Any, Floats]:
            """The variance that the rare columns give an observation, and its effective curvature for the rest."""
            variances = 0.0 if rare is None else _propagate(rows, own, rare)[1]
            return variances, own / (1 + own * variances)

        def information(rows: _PreparedChunk) -> tuple[Floats]:
            _, effective = through_rare(rows, rows.at(family, params)[1])
            return (_only(rows.exact_columns, moving).grams(effective * rows.counts),)

        def scored(rows: _PreparedChunk) -> tuple[Floats]:
            local, own = rows.at(family, params)
            variances, effective = through_rare(rows, own)
            forms = np.array([*map(_only(rows.exact_columns, moving).quadratic_forms, covariances)])
            without_own = variances + forms / (1 - np.minimum(effective * forms, MAX_LEVERAGE))
            return (score(local, without_own / (1 + own * without_own)),)

        covariances = [*map(_covariance, self.rows.total(information)[0], alpha * ridge[:, self.exact[moving]])]
        return self.rows.total(scored)[0]

    def _rare_variances(self, params: Floats, ridge: Floats) -> Floats:
        """Of the rare columns' coefficients."""
        family = self.family

        def swept(known: Floats | None) -> Floats:
            def information(rows: _PreparedChunk) -> tuple[Floats]:
                _, own = rows.at(family, params)
                effective = own if known is None else _propagate(rows, own, known)[0]
                return ((effective * rows.counts) @ rows.squares,)

            return 1 / (ridge + self.rows.total(information)[0])

        variances = swept(None)
        for _ in range(N_SWEEPS - 1):
            variances = swept(variances)
        return variances


def _only(matrix: Matrix, columns: Ints) -> Matrix:
    return matrix if len(columns) == matrix.n_columns else narrowed(matrix, columns)


def _covariance(gram: Floats, ridge: Floats) -> Floats:
    covariance, is_free = np.zeros_like(gram), np.isfinite(ridge)
    free = np.ix_(is_free, is_free)
    covariance[free] = Cholesky(gram[free] + np.diag(ridge[is_free])).inverse()
    return covariance


def _powers(matrix: Matrix, columns: Ints, scales: Floats) -> tuple[Any, Any]:
    from scipy.sparse import csr_array

    X = narrowed(matrix, columns).to_sparse()
    squares = np.square(X.data / scales[X.indices])
    return csr_array((squares, X.indices, X.indptr), X.shape), csr_array((squares**2, X.indices, X.indptr), X.shape)


def _propagate(rows: _PreparedChunk, own: Floats, column_variances: Floats) -> tuple[Floats, Floats]:
    """An observation's effective curvature for its rare columns, and the variance that they give it if left out."""
    sums = np.maximum((rows.squares @ column_variances.T).T, 1e-150)
    # A typical term of that sum, where each counts by its size.
    typical = (rows.fourth_powers @ np.square(column_variances).T).T / sums
    # effective = d / (1 + d r), with r = (sums - typical) / (1 - effective * typical), is a quadratic equation.
    middle = 1 + own * sums
    effective = 2 * own / (middle + np.sqrt(np.maximum(middle**2 - 4 * own * typical, 0.0)))
    return effective, sums / (1 - np.minimum(effective * typical, MAX_LEVERAGE))
