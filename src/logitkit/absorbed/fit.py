"""Fit a binomial model with absorbed effects: prune, find aliases, minimise, and check for separation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.absorbed import pruning, separation
from logitkit.absorbed.factors import Factors
from logitkit.absorbed.hessian import EXACT_PROJECTION, Hessian, Pattern
from logitkit.absorbed.identification import Dependencies, FixedEffects, identify
from logitkit.absorbed.newton import Minimum, minimize, with_effects
from logitkit.absorbed.projection import WorkingColumns
from logitkit.arrays import Bools, Floats, Ints
from logitkit.chunk import Chunk
from logitkit.errors import InputError
from logitkit.families import Family


@dataclass(frozen=True, eq=False)
class AbsorbedFit:
    """`chunk` and `params` are an ordinary model with this one's eta, slopes and information for the coefficients.

    So a covariance V of `params`, robust or not, is found as for any other fit. That of `coef` is mix V mix'.
    """

    coef: Floats  # NaN where aliased
    effects: FixedEffects
    dependencies: Dependencies
    loglik: float  # without the binomial coefficients of trials
    rows: Ints  # those kept, in order
    n_constant_levels: tuple[int, ...]  # for each factor, the levels dropped because their outcome never varies
    n_constant_rows: tuple[int, ...]  # and their rows
    n_separated_rows: int  # dropped because several factors' effects together fit them perfectly
    chunk: Chunk  # the kept rows: their columns with the effects projected out, and the effects in the offset
    params: Floats  # the coefficients of those columns
    mix: Floats  # coef = mix @ params, with a row of zeros for an aliased column
    information: Floats  # expected, of `params`, with the effects eliminated
    loadings: Floats  # each of those columns' regression on the effects
    hessian: Hessian  # the expected information of the effects alone
    converged: bool

    @property
    def is_aliased(self) -> Bools:
        return np.isnan(self.coef)

    @property
    def factors(self) -> Factors:
        return self.hessian.pattern.factors

    def solve_effects(self, by_level: Floats) -> Floats:
        """The effects' inverse information times some columns, each a sum over the rows within levels."""
        return self.hessian.solve(by_level, EXACT_PROJECTION)

    def less_effects(self, values: Floats) -> Floats:
        """What is left of a column after a weighted regression on the effects."""
        sums = self.factors.rmatvec(self.hessian.curvatures * values)
        return values - self.factors.matvec(self.solve_effects(sums[:, None])[:, 0])


def fit_absorbed(
    family: Family, chunk: Chunk, codes: Sequence[Ints], names: Sequence[str], n_jobs: int | None = None
) -> AbsorbedFit:
    """`codes` has an array of non-negative integers for each factor, and `names` a name for each column.

    The matrix needs no intercept. Rows of zero weight count for nothing. Raises `SeparationError`.
    """
    _refuse_link(family)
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


def _fit_pruned(family: Family, given: Chunk, pruned: pruning.Pruned, names: Sequence[str]) -> AbsorbedFit | Bools:
    """The fit, or else the further rows that it shows the effects to separate."""
    rows, pattern = pruned.rows, Pattern(pruned.factors)
    columns = WorkingColumns(given.matrix, rows, pattern, names)
    relations = columns.drop_aliased(np.ones(len(rows)))
    chunk = Chunk._make([columns.matrix(), *(None if values is None else values[rows] for values in given[1:])])
    minimum = minimize(family, chunk, columns)

    local: Any = family.at(*_at_minimum(chunk, columns, minimum))
    if (is_separated := separation.separated_by_effects(pattern, local, minimum)).any():
        return is_separated
    if len(columns.kept) and (is_perfect := separation.perfectly_fitted(local)).any():
        separation.refuse_separating_columns(given.matrix, rows, columns, minimum.coef, is_perfect, names)

    hessian = Hessian(pattern, local.expected_curvatures())
    information = columns.project(hessian, EXACT_PROJECTION)
    chunk, params = _at_minimum(chunk, columns, minimum)
    coef = np.full(len(minimum.coef), np.nan)
    coef[columns.kept] = minimum.coef[columns.kept]
    identified, dependencies = identify(pruned, pattern, minimum.effects, relations, len(coef))
    return AbsorbedFit(
        coef=coef,
        effects=identified,
        dependencies=dependencies,
        loglik=-local.loss,
        rows=rows,
        n_constant_levels=tuple(pruned.n_constant_levels),
        n_constant_rows=tuple(pruned.n_constant_rows),
        n_separated_rows=pruned.n_separated_rows,
        chunk=chunk,
        params=params,
        mix=columns.mix,
        information=information,
        loadings=columns.loadings,
        hessian=hessian,
        converged=minimum.converged,
    )


def _at_minimum(chunk: Chunk, columns: WorkingColumns, minimum: Minimum) -> tuple[Chunk, Floats]:
    """The rows with the working columns as they now are and the effects in the offset, and those columns' estimates."""
    effects, params = np.split(columns.from_given(minimum.effects, minimum.coef), [len(minimum.effects)])
    return with_effects(chunk.with_matrix(columns.matrix()), columns.factors, effects), params


def _refuse_link(family: Family) -> None:
    if family.needs_negative_eta or not family.has_exact_hessian:
        raise InputError(
            f"Effects cannot be absorbed with the {family.link.name} link, under which a small group's effect often "
            "has no single interior estimate. Use the logit, probit or cloglog link."
        )
