"""Fit a binomial model with absorbed effects: prune, find aliases, minimise, and check for separation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from logitkit import threads
from logitkit.absorbed import pruning, separation, tuning
from logitkit.absorbed.hessian import Pattern
from logitkit.absorbed.identification import FixedEffects, identify
from logitkit.absorbed.newton import minimize, with_effects
from logitkit.absorbed.projection import WorkingColumns
from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families import Binomial


@dataclass(frozen=True, eq=False)
class AbsorbedFit:
    """`chunk` and `params` are an ordinary model with this one's eta, slopes and information for the coefficients.

    So a covariance V of `params`, robust or not, is found as for any other fit. That of `coef` is mix V mix'.
    """

    coef: Floats  # NaN where aliased
    effects: FixedEffects
    loglik: float  # without the binomial coefficients of trials
    rows: Ints  # those kept, in order
    n_constant_levels: tuple[int, ...]  # for each factor, the levels dropped because their outcome never varies
    n_constant_rows: tuple[int, ...]  # and their rows
    n_separated_rows: int  # dropped because several factors' effects together fit them perfectly
    chunk: Chunk  # the kept rows: their columns with the effects projected out, and the effects in the offset
    params: Floats  # the coefficients of those columns
    mix: Floats  # coef = mix @ params, with a row of zeros for an aliased column
    information: Floats  # expected, of `params`, with the effects eliminated
    slopes: Floats  # of each kept row's loss in its eta, weight included
    n_steps: int
    converged: bool

    @property
    def is_aliased(self) -> Bools:
        return np.isnan(self.coef)

    def covariance_root(self) -> Floats:
        """R such that R R' is the model-based covariance of `params`."""
        if not len(self.params):
            return self.information
        return solve_triangular(np.linalg.cholesky(self.information).T, np.eye(len(self.params)))


def fit_absorbed(
    family: Binomial, chunk: Chunk, codes: Sequence[Ints], names: Sequence[str], n_jobs: int | None = None
) -> AbsorbedFit:
    """`codes` has an array of non-negative integers for each factor, and `names` a name for each column.

    The matrix needs no intercept. Rows of zero weight count for nothing. Raises `SeparatedColumns`.
    """
    _refuse_unfit(family, chunk, codes)
    rows = np.arange(len(chunk.y)) if chunk.weights is None else np.flatnonzero(chunk.weights > 0)
    if not len(rows):
        raise InputError("There is no row of positive weight to fit.")
    pruned = pruning.start_from(list(codes), rows, n_jobs)
    with threads.one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        while True:
            pruned = pruning.prune(pruned, chunk.y)
            found = _fit_pruned(family, chunk, pruned, names)
            if isinstance(found, AbsorbedFit):
                return found
            pruned = pruning.without_separated(pruned, found)


def _fit_pruned(family: Binomial, given: Chunk, pruned: pruning.Pruned, names: Sequence[str]) -> AbsorbedFit | Bools:
    """The fit, or else the further rows that it shows the effects to separate."""
    rows, factors, pattern = pruned.rows, pruned.factors, Pattern(pruned.factors)
    columns = WorkingColumns(given.matrix, rows, pattern, names)
    columns.drop_aliased(np.ones(len(rows)))
    chunk = Chunk._make([columns.matrix(), *(None if values is None else values[rows] for values in given[1:])])
    optimum = minimize(family, chunk, columns)

    effects, params = np.split(columns.from_given(optimum.effects, optimum.coef), [len(optimum.effects)])
    local = family.at(with_effects(chunk.with_matrix(columns.matrix()), factors, effects), params)
    if (is_separated := separation.separated_by_effects(pattern, local, optimum)).any():
        return is_separated
    if len(columns.kept) and (is_perfect := separation.perfectly_fitted(local, tuning.PERFECT_SLOPE)).any():
        separation.refuse_separating_columns(given.matrix, rows, columns, optimum.coef, is_perfect, names)

    information = columns.project(local.expected_curvatures(), tuning.EXACT_PROJECTION)
    effects, params = np.split(columns.from_given(optimum.effects, optimum.coef), [len(optimum.effects)])
    coef = np.full(len(optimum.coef), np.nan)
    coef[columns.kept] = optimum.coef[columns.kept]
    return AbsorbedFit(
        coef=coef,
        effects=identify(pruned, pattern, optimum.effects),
        loglik=-local.loss,
        rows=rows,
        n_constant_levels=tuple(pruned.n_constant_levels),
        n_constant_rows=tuple(pruned.n_constant_rows),
        n_separated_rows=pruned.n_separated_rows,
        chunk=with_effects(chunk.with_matrix(columns.matrix()), factors, effects),
        params=params,
        mix=columns.mix,
        information=information,
        slopes=local.slopes,
        n_steps=optimum.n_steps,
        converged=optimum.converged,
    )


def _refuse_unfit(family: Binomial, chunk: Chunk, codes: Sequence[Ints]) -> None:
    if family.needs_negative_eta or not family.has_exact_hessian:
        raise InputError(
            f"Effects cannot be absorbed with the {family.link.name} link, under which a small group's effect often "
            "has no single interior estimate. Use the logit, probit or cloglog link."
        )
    if not len(codes):
        raise InputError("Give at least one factor to absorb.")
    for k, own in enumerate(codes):
        if own.shape != chunk.y.shape or own.dtype.kind not in "iu" or own.min(initial=0) < 0:
            raise InputError(f"Absorbed factor {k + 1} needs one non-negative integer code for each row.")
