"""Fits with a penalty or bounds. With a strength of each kind for each coefficient (penalties.py), they minimise

    loss(b) + sum(lasso * |b| + ridge / 2 * b^2)  subject to  lower <= b <= upper

(the elastic net: Zou and Hastie 2005, JRSS B 67, 301-320). A ridge alone goes to ridge.py, and the rest to the
proximal Newton solver. Columns that the penalty leaves free are first fitted alone, in unpenalized_columns.py.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.aliasing import without_aliased
from logitkit.engine.alpha import GAIN_TO_UNSCALE, Trial, choose_alpha, shared_size
from logitkit.engine.fitted import Fit
from logitkit.engine.problem import Problem, params_in_columns
from logitkit.engine.reference_levels import with_reference_columns, without_reference_columns
from logitkit.engine.ridge import fit_ridge
from logitkit.engine.separation import list_names
from logitkit.engine.unpenalized_columns import fit_unpenalized_columns
from logitkit.errors import AliasingWarning, warn
from logitkit.penalties import CHOSEN_RIDGE, Penalty, PenaltyTerms
from logitkit.solvers import working_sets
from logitkit.solvers.proximal import start_from_sample
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import SymmetricLoss, penalized_rows

TRIAL = Tolerance(1e-7)  # of a fit that only has to be compared with its neighbours


def fit_penalized(problem: Problem, penalty: Penalty, tolerance: Tolerance, start: Floats | None) -> Fit:
    """If unpenalised columns are separated, they get the ridge remedy and the fit has a `separation`."""
    has_references = problem.reduced_categories and (problem.intercept or problem.family.is_matched)
    if penalty.is_plain_ridge and penalty.has_auto_scales and has_references:
        return _ridge_on_every_level(problem, penalty, tolerance)
    if penalty.chooses_alpha:
        penalty, start = with_alpha_chosen(problem, penalty)
    if penalty.is_plain_ridge:
        return replace(fit_ridge(problem, problem.objective(penalty), tolerance, start), penalty=penalty)
    prepared = PenalizedProblem(problem, penalty)
    if len(prepared.undetermined):
        names = list_names(problem.names(prepared.undetermined))
        warn(AliasingWarning(f"Bounded, but combinations of other columns, so the fit may be one of many: {names}."))
    return replace(prepared.fit(tolerance, 1.0, start), penalty=penalty)


def _ridge_on_every_level(problem: Problem, penalty: Penalty, tolerance: Tolerance) -> Fit:
    """A ridge that treats a category's reference level like its others.

    With the reference left out, a ridge pulls every level toward that one, which may be an odd one. So it gets a column
    during the fit, and its coefficient then moves into the intercept or the strata, which changes no
    probability. The result minimises its `objective` only up to that recoding.
    """
    whole = fit_penalized(with_reference_columns(problem), penalty, tolerance, None)
    objective = problem.objective(whole.penalty)
    params = objective.coordinates.from_user(problem.family, without_reference_columns(problem, whole.params))
    return replace(whole, objective=objective, solution=whole.solution.recoded(params))


def with_alpha_chosen(problem: Problem, penalty: Penalty) -> tuple[Penalty, Floats | None]:
    """The penalty with a number for an alpha of "auto", and then also parameters that are close to its optimum."""
    if not penalty.chooses_alpha:
        return penalty, None
    used = np.flatnonzero(problem.nonzero_shares)
    if penalty.is_plain_ridge and 0 < 2 * len(used) < problem.source.n_columns:  # as most hashed columns are empty
        penalty, params = with_alpha_chosen(problem.with_columns(used), penalty)
        assert params is not None
        return penalty, problem.widened(used, params)
    unit = penalty.at_unit_alpha()
    best = _best_multiple(problem, unit)
    if penalty.is_plain_ridge and not penalty.standardize and (size := shared_size(problem)):
        unscaled = replace(penalty, alpha=size**2)
        if (rival := _best_multiple(problem, unscaled, best)).loss < best.loss - GAIN_TO_UNSCALE:
            unit, best = unscaled, rival
    return replace(unit, alpha=unit.alpha * best.alpha), best.params


def _best_multiple(problem: Problem, unit: Penalty, near: Trial | None = None) -> Trial:
    prepared = PenalizedProblem(problem, unit)
    return choose_alpha(problem, prepared.user_terms, lambda *trial: prepared.fit(TRIAL, *trial).params, near)


def remedy_for(problem: Problem, terms: PenaltyTerms) -> Penalty:
    """The ridge on scaled columns that the data choose for the unpenalised ones, when those are separated."""
    scaled = replace(CHOSEN_RIDGE, standardize="auto")
    return with_alpha_chosen(problem.with_columns(np.flatnonzero(terms.is_unpenalized)), scaled)[0]


class PenalizedProblem:
    """A problem made ready for any multiple of one penalty: aliased columns are gone, and an optimum exists.

    The solver's point is `x`: see `SymmetricLoss`. `user_terms` is the penalty on the caller's columns, `column_terms`
    that on the columns `kept`, with any remedy for separation, and `terms` the same for each entry of `x`.
    """

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        problem.require_every_class()
        self.problem, objective, terms = problem, problem.objective(), problem.penalty_terms(penalty)
        self.user_terms = terms
        aliased, self.separation, self._start = fit_unpenalized_columns(problem, terms)
        if self.separation:
            remedy = np.where(terms.is_unpenalized, problem.penalty_terms(remedy_for(problem, terms)).ridge, 0.0)
            terms = terms._replace(ridge=terms.ridge + remedy, remedy=remedy)
        # Leaving out an aliased column with bounds could change the optimum, so it stays, undetermined.
        is_dropped = terms.is_unbounded[aliased]
        self.kept, self.undetermined = np.delete(np.arange(len(terms.lasso)), aliased[is_dropped]), aliased[~is_dropped]
        if is_dropped.any():
            objective, terms = without_aliased(objective, self.kept), terms.take(self.kept)
        self.loss, self.column_terms = SymmetricLoss(objective), terms
        self.terms = self.loss.spread(terms)

    def start(self, params: Floats | None = None) -> Floats:
        """A point within the bounds, from parameters in the caller's columns if there are any."""
        objective, family = self.loss.objective, self.problem.family
        params = self._start if params is None else params
        if params is None or (family.needs_negative_eta and not self.terms.is_unbounded.all()):
            params = objective.null_params()
        else:
            params = params_in_columns(family, objective.coordinates.from_user(family, params), self.kept)
        x = self.loss.from_params(params)
        self.loss.rows(x)[:] = self.column_terms.levelled(self.loss.rows(x))
        return np.clip(x, self.terms.lower, self.terms.upper)

    def fit(self, tolerance: Tolerance, alpha: float, start: Floats | None) -> Fit:
        objective = replace(self.loss.objective, ridge=self.column_terms.times(alpha).ridge)
        if self.terms.is_smooth and objective.coordinates.mix is None:
            return replace(fit_ridge(self.problem, objective, tolerance, start), separation=self.separation)
        (solution,) = self.follow([alpha], tolerance, start)
        if self.loss.n_coef_rows > 1:
            solution = solution.recoded(self.loss.params(solution.params))
        return Fit(objective, solution, "penalized", self.separation)

    def follow(self, alphas: Sequence[float], tolerance: Tolerance, start: Floats | None = None) -> Iterator[Solution]:
        x = self.start(start)
        if len(alphas) == 1 and start is None and self._start is None:
            x = start_from_sample(self.loss, self.terms.times(alphas[0]), x)
        for solution in working_sets.follow(self.loss, self.terms, alphas, x, tolerance):
            if solution.status is Status.NOT_FINITE:
                self.problem.refuse_numbers()
            yield solution

    def rows(self, x: Floats) -> Floats:
        """The coefficients in the caller's columns, with a row for each class if there are more than two."""
        return penalized_rows(self.problem.family, self.user_terms, self.loss.objective.to_user(self.loss.params(x)))
