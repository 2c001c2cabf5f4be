"""The penalty on one more batch, and the strength that the data choose for it.

While the rows so far leave an unpenalised coefficient undetermined, those get a ridge on scaled columns, which is
dropped once it makes no difference. Its strength starts as `fit` chooses it. With no rows to leave out, it then moves,
as fast as rows are added, towards the one with the best marginal likelihood, which solves MacKay's equation
(1992, Neural Computation 4, 415-447):

    strength = (degrees of freedom + 1) / (sum of squared scaled coefficients + 1).

The ones are a weak prior. On nearly separable data, such as text, that is ten times the strength that predicts best,
so it is multiplied by an empirical factor, sqrt(loss / null loss).
"""

from dataclasses import replace

import numpy as np
from scipy.special import entr

from logitkit.arrays import Floats
from logitkit.engine import scaling
from logitkit.engine.batch_memory import ColumnMoments, Memory
from logitkit.engine.penalized import remedy_for, with_alpha_chosen
from logitkit.engine.problem import Problem
from logitkit.engine.unpenalized_columns import fit_unpenalized_columns
from logitkit.penalties import Penalty, PenaltyTerms
from logitkit.solvers.quadratic_memory import Quadratic

UNDETERMINED_ERROR = 5.0  # a standard error beyond this, on a scaled column, calls for the ridge
NEGLIGIBLE_SHRINKAGE = 0.01  # the ridge is dropped once it takes no more than this share from any coefficient
MACKAY_STEPS = 20
MIN_UNEXPLAINED = 0.01  # of the null loss; separable rows would otherwise take the strength down to 0
UNSEEN_CLASS_RIDGE = 0.1  # on the intercepts; it gives a class with no rows about as much chance as half a row would
UNSEEN_SHARE = 1e-9  # of the weight, down to which a class may decay before it counts as unseen


class TunedPenalty:
    """The caller's penalty, and the part of it, or the remedy beside it, whose strength the data choose.

    `given` is on the caller's columns and `terms` on the memory's. `unit_ridge` is what a strength of 1 adds.
    """

    def __init__(self, problem: Problem, batch: Problem, penalty: Penalty, memory: Memory) -> None:
        self.family, self.is_auto, totals = problem.family, penalty.chooses_alpha, memory.class_totals
        self.unit = batch.observation_weight
        self.null_loss = float(entr(totals / totals.sum()).sum() * totals.sum())
        if self.is_auto:
            penalty = penalty.at_unit_alpha()
        scales = np.ones(problem.source.n_columns)
        scales[memory.columns] = scales_so_far(batch, memory.moments, penalty.standardize)
        self.given = penalty.terms(scales, problem.intercept, problem.name)
        self.terms = terms = self.given.take(memory.columns)
        is_free = terms.is_unpenalized & (terms.lower < terms.upper)
        is_free[: int(problem.intercept)] = False
        self.remedy = np.zeros(len(is_free))
        if is_free.any():
            self.remedy[is_free] = scales_so_far(batch, memory.moments, "auto")[is_free] ** 2
        self.unit_ridge = self.remedy + terms.ridge if self.is_auto else self.remedy
        self.intercept_ridge = np.zeros(len(is_free))
        is_class_unseen = totals.min() <= UNSEEN_SHARE * totals.sum()
        if problem.intercept and is_class_unseen and not (memory.has_stand_ins or memory.is_pooled):
            self.intercept_ridge[0] = UNSEEN_CLASS_RIDGE * self.unit

    def at(self, strength: float) -> PenaltyTerms:
        terms = self.terms.times(strength) if self.is_auto else self.terms
        return terms._replace(ridge=terms.ridge + strength * self.remedy + self.intercept_ridge)

    def strength_needed(self, loss: Quadratic) -> float:
        """One to start from if the earlier rows leave some coefficient all but free, and otherwise 0."""
        if self.is_auto:
            return self.unit
        is_needed = self.unit_ridge.any() and self._shrinkage(self.unit / UNDETERMINED_ERROR**2, loss).max() > 0.5
        return self.unit if is_needed else 0.0

    def better_strength(self, strength: float, loss: Quadratic, params: Floats) -> float:
        """MacKay's for a ridge, or 0 once a remedy makes no difference. A lasso keeps the strength that it has."""
        if not self.unit_ridge.any() and not self.is_auto:
            return 0.0
        if self.is_auto and self.terms.lasso.any():
            return strength
        shrinkage = self._shrinkage(strength, loss)
        if shrinkage.max(initial=0.0) < NEGLIGIBLE_SHRINKAGE and not self.is_auto:
            return 0.0
        squares = np.square(self.family.symmetric(self.family.coef(params))).sum(axis=0) * self.unit_ridge
        likeliest = _likeliest_strength(
            strength / self.unit, shrinkage, squares[self.unit_ridge > 0], self.family.n_outputs
        )
        return float(np.sqrt(self.unexplained_share(loss.value)) * likeliest * self.unit)

    def unexplained_share(self, loss: float) -> float:
        """Of the null loss of all the rows so far."""
        return float(np.clip(loss / self.null_loss, MIN_UNEXPLAINED, 1.0)) if self.null_loss else 1.0

    def _shrinkage(self, strength: float, loss: Quadratic) -> Floats:
        """The share of its degrees of freedom that each tuned column loses."""
        variances = loss.hessian.variances(self.at(strength).ridge)
        return (strength * self.unit_ridge * variances / self.family.n_outputs)[self.unit_ridge > 0]


def _likeliest_strength(present: float, shrinkage: Floats, squares: Floats, n_outputs: int) -> float:
    """MacKay's fixed point, with each coefficient following the strength as it would if it were the only one."""
    strength, kept = present, np.clip(1 - shrinkage, 0.0, 1.0)
    for _ in range(MACKAY_STEPS):
        growth = 1 / (kept + (1 - kept) * strength / present)
        strength = float((n_outputs * kept.dot(growth) + 1) / (squares.dot(growth * growth) + 1))
    return strength


def scales_so_far(batch: Problem, moments: ColumnMoments | None, standardize: bool | str) -> Floats:
    """`Problem.penalty_scales` for all the rows so far."""
    if not standardize or moments is None:
        return batch.scales_from(None)
    sizes = np.sqrt(moments.variances)
    if standardize == "auto":
        sizes = scaling.typical_sizes(batch.source, moments.nonzero_shares, moments.means, sizes)
    return batch.scales_from(sizes)


def strength_as_in_fit(problem: Problem, penalty: Penalty) -> float:
    """Aliased columns get a ridge too, since later rows may tell them apart."""
    if penalty.chooses_alpha:
        return float(with_alpha_chosen(problem, replace(penalty, standardize=penalty.standardize or "auto"))[0].alpha)
    terms = problem.penalty_terms(penalty)
    unpenalized = fit_unpenalized_columns(problem, terms)
    if unpenalized.separation:
        return float(remedy_for(problem, terms).alpha)
    return problem.observation_weight if len(unpenalized.aliased) else 0.0
