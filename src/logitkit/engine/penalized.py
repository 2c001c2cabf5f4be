"""Fits with a penalty or bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine import unpenalized
from logitkit.engine.estimate import Fit
from logitkit.engine.problem import Problem
from logitkit.engine.rank import well_posed
from logitkit.engine.references import with_reference_columns, without_reference_columns
from logitkit.engine.separation import list_names
from logitkit.engine.strength import choose_alpha
from logitkit.errors import AliasingWarning, warn
from logitkit.penalties import CHOSEN_RIDGE, Penalty, Terms
from logitkit.solvers import auto, path
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.objective import Objective
from logitkit.solvers.proximal import start_from_sample
from logitkit.solvers.row_space import row_space
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import SymmetricLoss

LOOSE = 1e6  # a start may lose as many more digits to rounding as an answer with an alpha this many times larger
TRIAL = Tolerance(1e-7)  # of a fit that only has to be compared with its neighbours


def minimize(problem: Problem, penalty: Penalty, tolerance: Tolerance, start: Floats | None) -> Fit:
    """If unpenalised columns are separated, they get the ridge remedy and the fit has a `separation`."""
    if penalty.is_plain_ridge and penalty.has_auto_scales and problem.intercept and problem.reduced_categories:
        return _ridge_on_every_level(problem, penalty, tolerance)
    if penalty.chooses_alpha:
        penalty, start = settled(problem, penalty)
    if penalty.is_plain_ridge:
        return replace(_ridge(problem, problem.objective(penalty), tolerance, start), penalty=penalty)
    model = Penalized(problem, penalty)
    if len(model.undetermined):
        names = list_names([problem.name(column) for column in model.undetermined.tolist()])
        warn(AliasingWarning(f"Bounded, but combinations of other columns, so the fit may be one of many: {names}."))
    return replace(model.fit(1.0, tolerance, start), penalty=penalty)


def settled(problem: Problem, penalty: Penalty) -> tuple[Penalty, Floats | None]:
    """The penalty with a number for an alpha of "auto", and then also parameters that are close to its optimum."""
    if not penalty.chooses_alpha:
        return penalty, None
    used = np.flatnonzero(problem.nonzero_shares)
    if penalty.is_plain_ridge and 0 < 2 * len(used) < problem.source.n_columns:  # as most hashed columns are empty
        penalty, params = settled(problem.restricted(used), penalty)
        assert params is not None
        return penalty, problem.widened(used, params)
    unit = replace(penalty, alpha=1.0, standardize=penalty.standardize or "auto")
    model = Penalized(problem, unit)
    best = choose_alpha(problem, model.user_terms, lambda alpha, start: model.fit(alpha, TRIAL, start).params)
    return replace(unit, alpha=best.alpha), best.params


def terms_of(problem: Problem, penalty: Penalty) -> Terms:
    return penalty.terms(problem.penalty_scales(penalty), problem.intercept, problem.name)


class Penalized:
    """A problem made ready for any multiple of one penalty: aliased columns are gone, and an optimum exists."""

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        self.problem, objective, terms = problem, problem.objective(), terms_of(problem, penalty)
        self.user_terms = terms
        aliased, self.separation, self._start = unpenalized.examine(problem, terms)
        if self.separation:
            chosen, _ = settled(problem.restricted(np.flatnonzero(terms.is_unpenalized)), CHOSEN_RIDGE)
            remedy = terms_of(problem, chosen).ridge * terms.is_unpenalized
            terms = terms._replace(ridge=terms.ridge + remedy, remedy=remedy)
        # Leaving out a column with bounds could change the optimum.
        is_dropped, self.undetermined = terms.is_unbounded[aliased], aliased[~terms.is_unbounded[aliased]]
        self.kept = np.delete(np.arange(len(terms.lasso)), aliased[is_dropped])
        if is_dropped.any():
            from scipy.sparse import eye_array

            kept = self.kept
            mix = eye_array(len(terms.lasso), format="csr")[:, kept]
            source = objective.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.select(kept)))
            basis = Coordinates(objective.coordinates.centre, mix, kept)
            objective, terms = replace(objective, source=source, coordinates=basis), terms.take(kept)
        self.loss, self.column_terms = SymmetricLoss(objective), terms
        self.terms = self.loss.spread(terms)

    def start(self, params: Floats | None = None) -> Floats:
        """A point within the bounds, from parameters in the caller's columns if there are any."""
        objective, family = self.loss.objective, self.problem.family
        params = self._start if params is None else params
        if params is None or (family.needs_negative_eta and not self.terms.is_unbounded.all()):
            params = objective.null_params()
        else:
            params = objective.coordinates.from_user(family, params)
            params = np.append(family.coef(params)[:, self.kept], params[len(params) - family.n_extras :])
        x = self.loss.from_params(params)
        self.loss.rows(x)[:] = self.column_terms.levelled(self.loss.rows(x))
        return np.clip(x, self.terms.lower, self.terms.upper)

    def fit(self, alpha: float, tolerance: Tolerance, start: Floats | None) -> Fit:
        objective = replace(self.loss.objective, ridge=self.column_terms.times(alpha).ridge)
        if self.terms.is_smooth and objective.coordinates.mix is None:
            return replace(_ridge(self.problem, objective, tolerance, start), separation=self.separation)
        (solution,) = self.follow([alpha], tolerance, start)
        solution = solution._replace(params=self.loss.params(solution.params))
        return Fit(objective, solution, "penalized", self.separation)

    def follow(self, alphas: Sequence[float], tolerance: Tolerance, start: Floats | None = None) -> Iterator[Solution]:
        x = self.start(start)
        if len(alphas) == 1 and start is None and self._start is None:
            x = start_from_sample(self.loss, self.terms.times(alphas[0]), x)
        for solution in path.follow(self.loss, self.terms, alphas, x, tolerance):
            if solution.status is Status.NOT_FINITE:
                self.problem.refuse_numbers()
            yield solution

    def rows(self, x: Floats) -> Floats:
        """The coefficients in the caller's columns, with a row for each class if there are more than two."""
        family = self.problem.family
        return self.user_terms.levelled(family.symmetric(family.coef(self.loss.objective.to_user(self.loss.params(x)))))


PenalizedProblem = Penalized


def _ridge(problem: Problem, objective: Objective, tolerance: Tolerance, start: Floats | None) -> Fit:
    start = None if start is None else objective.coordinates.from_user(problem.family, start)
    spanned = _in_row_space(objective, tolerance) if start is None else None
    solution = auto.solve(objective, tolerance, spanned.params if spanned else start, certify_existence=True)
    solution = solution._replace(history=spanned.history[:-1] + solution.history) if spanned else solution
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if solution.status is not Status.CONVERGED:
        rebased = well_posed(problem, objective) if solution.status is Status.ILL_CONDITIONED else objective
        earlier = solution.history if rebased is objective else []
        solution = auto.solve(rebased, tolerance, solution.params if rebased is objective else None)
        objective, solution = rebased, solution._replace(history=earlier + solution.history)
    return Fit(objective, solution, "penalized")


def _ridge_on_every_level(problem: Problem, penalty: Penalty, tolerance: Tolerance) -> Fit:
    """The fit is put back in the problem's own columns, so it minimises its `objective` only up to that recoding."""
    whole = minimize(with_reference_columns(problem), penalty, tolerance, None)
    objective = problem.objective(whole.penalty)
    params = objective.coordinates.from_user(problem.family, without_reference_columns(problem, whole.params))
    return replace(whole, objective=objective, solution=Solution(params, whole.solution.status, whole.solution.history))


def _in_row_space(objective: Objective, tolerance: Tolerance) -> Solution | None:
    """The optimum for very wide data, from a problem with one column for each row. It is still only a start."""
    n_rows, n_columns, ridge = objective.source.n_rows, objective.source.n_columns, objective.ridge
    # Finding the axes, against the passes that it saves. Both are in nanoseconds for each row.
    cost, saving = n_rows * (n_columns / 40 + 0.3 * n_rows), 20 * n_columns * objective.family.n_outputs**0.5
    if ridge is None or ridge.ndim > 1 or objective.always_has_hessian or cost > saving or n_columns < 2 * n_rows:
        return None
    loss, zeros = SymmetricLoss(replace(objective, ridge=None)), np.zeros(n_columns)
    space = row_space(loss, loss.spread(Terms(zeros, ridge, zeros - np.inf, zeros + np.inf, zeros)), LOOSE)
    if space is None:
        return None
    narrow = replace(space.loss.objective, ridge=space.loss.rows(space.terms.ridge)[0])
    solution = auto.solve(narrow, Tolerance(tolerance.relative / 10, tolerance.absolute / 10))
    return Solution(loss.params(space.widened(space.loss.from_params(solution.params))), *solution[1:3])
