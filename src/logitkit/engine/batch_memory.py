"""What a model keeps of the rows that it has seen, so that batches.py can go on with more. It holds no row.

Their loss is kept as its expansion about the present coefficients b0, with the gradient g and the Hessian H there:

    loss(b) ~ loss(b0) + g'(b - b0) + (b - b0)' H (b - b0) / 2.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.engine.alpha import shared_size
from logitkit.engine.fitted import Fit
from logitkit.engine.problem import Problem
from logitkit.families import Family
from logitkit.penalties import Penalty, PenaltyTerms
from logitkit.privacy import MIN_ROWS
from logitkit.solvers.curvature import CentredDiagonal, Cholesky
from logitkit.solvers.objective import Objective
from logitkit.solvers.quadratic_memory import DiagonalHessian, Quadratic, WholeHessian, picked, ridge_hessian
from logitkit.solvers.symmetric import penalized_rows, symmetrizer

# A Hessian that the solver did not leave behind is taken from this share of the rows, and at least so many. That is a
# few percent of a fit at most. Sparse data need more, or rare columns are missed.
DENSE_SAMPLE, SPARSE_SAMPLE = (1 / 64, 1_000), (1 / 8, 12_000)
MAX_WHOLE_AFTER_FIT = 700  # parameters: 4 MB in every pickle, though most models never see another batch
ROUNDING = 1e-12  # of a ridge, once it has been added and taken away
ROWS_PER_PARAM_FOR_WHOLE = 10  # from fewer, only the diagonal is worth having


class ColumnMoments(NamedTuple):
    """Of all the rows so far, for a penalty on scaled columns."""

    weight: float
    means: Floats
    variances: Floats
    nonzero_shares: Floats

    @classmethod
    def of(cls, problem: Problem) -> "ColumnMoments":
        weight = float(problem.class_totals.sum())
        return cls(weight, problem.means, problem.standard_deviations**2, problem.nonzero_shares)

    def pooled(self, other: "ColumnMoments") -> "ColumnMoments":
        weight, gaps = self.weight + other.weight, other.means - self.means
        share = other.weight / weight
        variances = self.variances + share * (other.variances - self.variances + (1 - share) * gaps**2)
        nonzero_shares = self.nonzero_shares + share * (other.nonzero_shares - self.nonzero_shares)
        return ColumnMoments(weight, self.means + share * gaps, variances, nonzero_shares)

    def without_counts(self, categories: Sequence[int], standardize: bool | str) -> "ColumnMoments":
        """A level's moments would tell a reader of the model how many rows it has, so they are 0 where its scale is 1
        in any case: for a category, and for a rare indicator unless the penalty is on standard deviations.
        """
        shares = self.nonzero_shares
        is_blank = (shares * self.weight < MIN_ROWS) & (shares < 0.5) & np.isclose(self.means, shares, atol=0.0)
        is_blank &= standardize in (False, "auto")
        is_blank[list(categories)] = True
        return ColumnMoments(self.weight, *(np.where(is_blank, 0.0, values) for values in self[1:]))

    def picked(self, places: Ints) -> "ColumnMoments":
        return ColumnMoments(self.weight, *(picked(values, places) for values in self[1:]))


class Memory(NamedTuple):
    columns: Ints  # in order, those that the other fields cover. The rest have been 0 in every row
    centre: Floats
    loss: Quadratic  # without any penalty, about the model's coefficients
    class_totals: Floats
    moments: ColumnMoments | None = None
    strength: float = 0.0  # the alpha that the data chose, as a remedy or for alpha="auto"
    n_unsummed: float | None = None  # where earlier rows left no sums, those that no batch has yet stood in for
    is_pooled: bool = False  # whether `loss` is the expansion at the fit with no columns: see sorted_batches.py

    @property
    def has_stand_ins(self) -> bool:
        return self.n_unsummed is not None

    @classmethod
    def blank(cls, family: Family, intercept: bool, n_unsummed: float | None = None) -> "Memory":
        """For a new model, or one that was fitted to `n_unsummed` rows and kept nothing of them."""
        loss, totals = Quadratic.zero(family, intercept, 1), np.zeros(family.n_classes)
        return cls(np.zeros(1, np.intp), np.zeros(1), loss, totals, n_unsummed=n_unsummed)

    def decayed(self, decay: float) -> "Memory":
        return self._replace(
            loss=self.loss.scaled(decay),
            class_totals=decay * self.class_totals,
            moments=self.moments and self.moments._replace(weight=decay * self.moments.weight),
            n_unsummed=self.n_unsummed and decay * self.n_unsummed,
        )


def remember(problem: Problem, fit: Fit, asked: Penalty) -> Memory:
    """The memory of a fit that reached its optimum. `asked` is the caller's penalty, before any choice.

    This must not slow the fit. The gradient is known, since it balances the penalty, and the Hessian need only be
    roughly right, since it scales nothing but the small moves that later rows will ask for.
    """
    objective, family, penalty, n_columns = fit.objective, problem.family, fit.penalty, problem.source.n_columns
    value = fit.solution.history[-1] if fit.solution.history else 0.0
    gradient: Floats = np.zeros((family.n_outputs, n_columns))
    is_only_centred = objective.coordinates.mix is None and objective.coordinates.kept is None
    if is_only_centred and not penalty.l1_ratio:
        if objective.ridge is not None:
            gradient = -family.coef(objective.ridge_times(fit.solution.params))
            value += float(gradient.ravel().dot(fit.solution.params)) / 2
    elif penalty.shrinks:
        terms = problem.penalty_terms(penalty)
        rows = penalized_rows(family, terms, fit.params)
        value, gradient = value - sum(map(terms.value, rows)), balancing_gradient(family, terms, rows)

    if not is_only_centred or (hessian := _solvers_hessian(fit)) is None:
        objective = replace(objective, ridge=None) if is_only_centred else problem.objective()
        hessian = _rough_expansion(objective, fit.params).hessian
    loss = Quadratic(value, gradient, hessian)
    strength = float(penalty.alpha) if asked.chooses_alpha or not asked.shrinks else 0.0
    standardize, moments = penalty.standardize, None
    if strength and not standardize:  # the data chose their own units, but batches go on in scaled columns
        standardize, strength = "auto", strength / (shared_size(problem) or 1.0) ** 2
    if standardize:  # the fit has then taken the moments
        shares = problem.nonzero_shares if standardize == "auto" else np.ones(n_columns)
        moments = ColumnMoments(objective.total_weight, problem.means, problem.standard_deviations**2, shares)
        moments = moments.without_counts(problem.categories, standardize)
    return Memory(np.arange(n_columns), objective.coordinates.centre, loss, problem.class_totals, moments, strength)


def balancing_gradient(family: Family, terms: PenaltyTerms, rows: Floats) -> Floats:
    """A gradient of the loss with which `rows`, as from `family.symmetric`, are the optimum under a penalty."""
    gradient = -terms.ridge * rows - terms.lasso * np.sign(rows)
    if len(rows) > 1:  # the classes' gradients sum to 0, and those that the penalty holds still can make that up
        is_held = ~terms.is_smooth_at(rows)
        gradient -= is_held * gradient.sum(axis=0) / np.maximum(is_held.sum(axis=0), 1)
    return symmetrizer(family).T @ gradient


def _solvers_hessian(fit: Fit) -> WholeHessian | DiagonalHessian | None:
    """The one that the solver ended with, less the ridge, if it has a form that can be kept."""
    objective, last, curvature = fit.objective, fit.solution.last, fit.solution.curvature
    family, intercept, ridge = objective.family, objective.intercept, objective.ridge
    if isinstance(curvature, CentredDiagonal) and objective.n_params > MAX_WHOLE_AFTER_FIT:
        centred = np.divide(1.0, curvature.inverse, out=np.zeros(objective.n_params), where=curvature.inverse > 0)
        centred = centred if ridge is None else np.where(centred > (1 + ROUNDING) * ridge, centred - ridge, 0.0)
        sums = centred[0] * curvature.means
        sums[:, 0] = centred[0]
        return DiagonalHessian(family, intercept, centred + curvature.means * sums, sums)
    if objective.n_params > MAX_WHOLE_AFTER_FIT:
        return None
    if not isinstance(curvature, Cholesky):  # proximal Newton leaves none, and its points are of the loss alone
        gram = last.hessian if last and not curvature else None
        return None if gram is None else WholeHessian(family, intercept, gram)
    if last is not None and last.hessian is not None:
        matrix = last.hessian
    else:
        root = curvature.factor * curvature.scale[:, None]
        matrix = root @ root.T
    return WholeHessian(family, intercept, matrix if ridge is None else matrix - ridge_hessian(family, ridge))


def _rough_expansion(objective: Objective, params: Floats) -> Quadratic:
    source, params = objective.source, objective.coordinates.from_user(objective.family, params)
    is_sparse = source.entries_per_row < source.n_columns
    share, least = SPARSE_SAMPLE if is_sparse else DENSE_SAMPLE
    n_rows = max(int(share * source.n_rows), least)
    sample = objective.sample(n_rows)
    is_whole = not is_sparse and objective.n_params <= min(MAX_WHOLE_AFTER_FIT, n_rows / ROWS_PER_PARAM_FOR_WHOLE)
    return Quadratic.of(sample or objective, params, is_whole)
