"""How uncertain each row's linear predictor is: x' (X' D X + P)^-1 x, for the rows' curvatures D and a ridge P.

There are three ways to it. The first two are exact: invert a matrix with a row for each column, or one with a row for
each row. Where both would be large, the columns are taken to be uncorrelated. The choice rests on figures that neither
the storage nor repeating a row in place of its weight can change.

With several classes, each has its own curvatures, and what couples them is left out.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem, observation_counts
from logitkit.engine.scaling import entries, is_mostly_zero
from logitkit.families import Local
from logitkit.matrices.narrow import narrowed
from logitkit.objective import Cholesky, Objective

# The largest matrix to invert. Sparse columns are quick to fit and nearly uncorrelated, so they give way sooner.
MAX_EXACT_DENSE, MAX_EXACT_SPARSE = 4_000, 500
DENSE_SHARE = 0.1  # of the entries that are not zero
MAX_LEVERAGE = 1 - 1e-8
N_SWEEPS = 3  # of the uncorrelated approximation; the chosen alphas are the same with more


class Variances(Protocol):
    def total(self, params: Floats, alpha: float, ridge: Floats, score: "Score") -> Floats:
        """Sum `score` over the chunks. The ridge is `alpha * ridge`, with a row for each of `Local.own_curvatures`.

        An infinite ridge holds its coefficient still.
        """


Score = Callable[[Local, Floats], Floats]  # of a chunk's likelihood and its rows' variances


def variances_for(problem: Problem, objective: Objective) -> Variances:
    shares, n_used = problem.nonzero_shares, np.count_nonzero(problem.nonzero_shares)
    limit = MAX_EXACT_DENSE if shares.sum() > DENSE_SHARE * n_used else MAX_EXACT_SPARSE
    if min(problem.n_observations, n_used) > limit:
        return Uncorrelated(problem, objective)
    return ByRows(objective) if problem.n_counted_rows < n_used else ByColumns(objective, shares > 0)


def curvatures(local: Local) -> Floats:
    return np.maximum(local.own_curvatures(), 0.0)


class ByColumns:
    def __init__(self, objective: Objective, is_used: Any) -> None:
        self.objective, self.is_used = objective, is_used

    def total(self, params: Floats, alpha: float, ridge: Floats, score: Score) -> Floats:
        columns = np.flatnonzero(np.isfinite(ridge).any(axis=0) & self.is_used)
        family, source, ridge = self.objective.family, self.objective.source, ridge[:, columns]
        is_whole = len(columns) == source.n_columns

        def with_columns(chunk: Chunk) -> tuple[Local, Any]:
            return family.at(chunk, params), chunk.matrix if is_whole else narrowed(chunk.matrix, columns)

        held = source.hold(with_columns)
        (grams,) = held.total(lambda pair: (pair[1].grams(curvatures(pair[0])),))
        covariances = np.zeros_like(grams)
        for covariance, gram, strengths in zip(covariances, grams, ridge, strict=True):
            is_free = np.isfinite(strengths)
            free = np.ix_(is_free, is_free)
            covariance[free] = Cholesky(gram[free] + np.diag(alpha * strengths[is_free])).inverse()
        return held.total(lambda pair: (score(pair[0], np.array([*map(pair[1].quadratic_forms, covariances)])),))[0]


class ByRows:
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
        locals_ = [self.family.at(chunk, params) for chunk in self.chunks]
        variances = []
        for weights, strengths in zip(np.hstack([*map(curvatures, locals_)]), ridge, strict=True):
            kernel = self._kernel(strengths) / alpha
            # Too small a curvature to affect any other row is raised, so that its own leverage keeps some digits.
            weights = np.maximum(weights, 1e-7 / np.maximum(kernel.diagonal(), 1e-100))
            roots = np.sqrt(weights)
            inverse = Cholesky(kernel * roots * roots[:, None] + np.eye(len(roots))).inverse()
            variances.append((1 - inverse.diagonal()) / weights)
        edges = np.cumsum([len(chunk.y) for chunk in self.chunks])[:-1]
        return np.sum([*map(score, locals_, np.hsplit(np.array(variances), edges))], axis=0)

    def _kernel(self, ridge: Floats) -> Floats:
        """Without a lasso or bounds, one serves every class and every alpha."""
        if self._last is None or not np.array_equal(self._last[0], ridge):
            scaled = self.X * ridge**-0.5
            kernel = scaled @ scaled.T
            self._last = ridge, kernel if isinstance(kernel, np.ndarray) else kernel.toarray()
        return self._last[1]


class Uncorrelated:
    """Belief propagation between rows and columns, as in Obuchi and Kabashima's approximate cross-validation.

    A row tells a column less than its curvature d, since its other columns can explain it too: it tells d / (1 + d r),
    where r is the variance that those others give it. This is exact for one category, and for words that occur once.
    """

    def __init__(self, problem: Problem, objective: Objective) -> None:
        self.family, scales = objective.family, np.where(problem.typical_sizes > 0, problem.typical_sizes, 1.0)
        is_full = ~is_mostly_zero(problem.nonzero_shares)
        is_full[: int(problem.intercept)] = False
        means = problem.means * is_full * problem.intercept
        centre, self.square_scales = objective.basis.centre, scales**2
        units = problem.unit_weights

        def prepared(chunk: Chunk) -> tuple[Any, ...]:
            return chunk, np.maximum(observation_counts(chunk, units), 1.0), *_powers(chunk, centre, means, scales)

        self.held = objective.source.hold(prepared)

    def total(self, params: Floats, alpha: float, ridge: Floats, score: Score) -> Floats:
        family, ridge = self.family, alpha * ridge / self.square_scales

        def told(held: Any, column_variances: Floats | None) -> tuple[Floats]:
            chunk, counts, squares, fourths = held
            weights = curvatures(family.at(chunk, params))
            if column_variances is not None:
                weights = _messages(counts, weights, squares, fourths, column_variances)[0]
            return (weights @ squares,)

        def scored(held: Any) -> tuple[Floats]:
            chunk, counts, squares, fourths = held
            local = family.at(chunk, params)
            return (score(local, _messages(counts, curvatures(local), squares, fourths, columns)[1]),)

        columns: Any = None
        for _ in range(N_SWEEPS):
            columns = 1 / (ridge + self.held.total(lambda held, known=columns: told(held, known))[0])  # type: ignore[misc]
        return self.held.total(scored)[0]


def _powers(chunk: Chunk, centre: Floats, means: Floats, scales: Floats) -> tuple[Any, Any]:
    """The squares and fourth powers of the scaled columns, centred on `means` in place of the working `centre`."""
    from scipy.sparse import csr_array

    X, shifts = chunk.matrix.to_sparse(), centre - means
    if shifts.any():
        X = X + csr_array(np.ones((X.shape[0], 1))) @ csr_array(shifts[None])
    squares = np.square(X.data / scales[X.indices])
    return tuple(csr_array((values, X.indices, X.indptr), shape=X.shape) for values in (squares, squares**2))


def _messages(counts: Floats, weights: Floats, squares: Any, fourths: Any, columns: Floats) -> tuple[Floats, Floats]:
    """What each row tells its columns, and its variance, given its curvatures and the columns' variances."""
    sums = np.maximum((squares @ columns.T).T, 1e-150)
    largest = (fourths @ np.square(columns).T).T / sums  # the typical term of that sum, each counted by its size
    own = weights / counts  # of one of the observations that the row stands for
    # told = own / (1 + own * rest), with rest = (sums - largest) / (1 - told * largest), is a quadratic equation.
    middle = 1 + own * sums
    told = 2 * own / (middle + np.sqrt(np.maximum(middle**2 - 4 * own * largest, 0.0)))
    without_row = sums / (1 - np.minimum(told * largest, MAX_LEVERAGE))
    return told * counts, without_row / (1 + own * without_row)
