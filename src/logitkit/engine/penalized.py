"""Fits with a penalty or bounds. With a strength of each kind for each coefficient (penalties.py), they minimise

    loss(b) + sum(lasso * |b| + ridge / 2 * b^2)  subject to  lower <= b <= upper

(the elastic net: Zou and Hastie 2005, JRSS B 67, 301-320). A ridge alone is smooth, and goes to the default solver.
The rest go to the proximal Newton solver. Columns that the penalty leaves free can be aliased or separated like those
of any maximum-likelihood fit, so they are first fitted alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.aliasing import well_posed, without_aliased
from logitkit.engine.alpha import GAIN_TO_UNSCALE, Trial, choose_alpha, shared_size
from logitkit.engine.fitted import Fit
from logitkit.engine.likelihood import maximize_likelihood
from logitkit.engine.problem import Problem, params_in_columns
from logitkit.engine.separation import Separation, list_names
from logitkit.errors import AliasingWarning, warn
from logitkit.penalties import CHOSEN_RIDGE, Penalty, PenaltyTerms
from logitkit.solvers import auto, working_sets
from logitkit.solvers.objective import Objective
from logitkit.solvers.proximal import ProximalNewton, start_from_sample
from logitkit.solvers.row_space import row_space
from logitkit.solvers.solution import Solution, Status, Tolerance
from logitkit.solvers.symmetric import SymmetricLoss

TRIAL = Tolerance(1e-7)  # of a fit that only has to be compared with its neighbours
START_ROUNDING = 1e6  # how many times more rounding error a start may have than an answer


def fit_penalized(problem: Problem, penalty: Penalty, tolerance: Tolerance, start: Floats | None) -> Fit:
    """If unpenalised columns are separated, they get the ridge remedy and the fit has a `separation`."""
    has_references = problem.reduced_categories and (problem.intercept or problem.family.is_matched)
    if penalty.is_plain_ridge and penalty.has_auto_scales and has_references:
        return _ridge_on_every_level(problem, penalty, tolerance)
    if penalty.chooses_alpha:
        penalty, start = with_alpha_chosen(problem, penalty)
    if penalty.is_plain_ridge:
        return replace(_fit_ridge(problem, problem.objective(penalty), tolerance, start), penalty=penalty)
    prepared = PenalizedProblem(problem, penalty)
    if len(prepared.undetermined):
        names = list_names(problem.names(prepared.undetermined))
        warn(AliasingWarning(f"Bounded, but combinations of other columns, so the fit may be one of many: {names}."))
    return replace(prepared.fit(tolerance, 1.0, start), penalty=penalty)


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
            return replace(_fit_ridge(self.problem, objective, tolerance, start), separation=self.separation)
        (solution,) = self.follow([alpha], tolerance, start)
        if self.loss.n_coef_rows > 1:
            solution = Solution(self.loss.params(solution.params), solution.status, solution.history)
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
        family = self.problem.family
        return self.user_terms.levelled(family.symmetric(family.coef(self.loss.objective.to_user(self.loss.params(x)))))


# The columns that a penalty leaves free


class UnpenalizedFit(NamedTuple):
    aliased: Ints
    separation: Separation | None = None
    params: Floats | None = None  # in all the caller's columns


def fit_unpenalized_columns(problem: Problem, terms: PenaltyTerms) -> UnpenalizedFit:
    """Fit them alone. Of two dependent columns, the aliased one is the one with bounds, or else the later."""
    columns = np.flatnonzero(terms.is_unpenalized & (terms.lower < terms.upper))
    columns = columns[np.argsort(~terms.is_unbounded[columns], kind="stable")]
    found = _fit_columns(problem, columns)
    if found.separation is None or terms.is_unbounded[columns].all():
        return found
    # Bounds may block the way to infinity. They do, if the columns that they leave free are not separated.
    loss = SymmetricLoss(problem.with_columns(columns).objective())
    bounds = loss.spread(terms.take(columns))
    start = np.clip(loss.from_params(loss.objective.null_params()), bounds.lower, bounds.upper)
    x = ProximalNewton(loss, loss.at(start)).minimize(bounds, Tolerance(1e-12)).params
    is_free = bounds.is_smooth_at(x) & (np.isinf(bounds.lower) | np.isinf(bounds.upper))
    return _fit_columns(problem, columns[loss.rows(is_free).any(axis=0)])


def _fit_columns(problem: Problem, columns: Ints) -> UnpenalizedFit:
    if len(columns) <= problem.intercept:
        return UnpenalizedFit(columns[:0])
    objective, solution, separation = maximize_likelihood(problem.with_columns(columns), Tolerance(1e-9), None)
    if solution is None:
        return UnpenalizedFit(columns[:0], separation)
    start = problem.widened(columns, objective.to_user(solution.params))
    return UnpenalizedFit(np.sort(columns[objective.coordinates.aliased]), None, start)


# A ridge alone


def _fit_ridge(problem: Problem, objective: Objective, tolerance: Tolerance, start: Floats | None) -> Fit:
    start = None if start is None else objective.coordinates.from_user(problem.family, start)
    warm = _in_row_space(objective, tolerance) if start is None else None
    solution = auto.solve(objective, tolerance, warm.params if warm else start, certify_existence=True)
    if warm:
        solution = solution._replace(history=warm.history[:-1] + solution.history)
    if solution.status is Status.NOT_FINITE:
        problem.refuse_numbers()
    if solution.status is Status.CONVERGED:
        return Fit(objective, solution, "penalized")
    # A ridge has an optimum, so the solver may finish without a certificate, in better columns if it needs them.
    if solution.status is Status.ILL_CONDITIONED and (rebased := well_posed(problem, objective)) is not objective:
        return Fit(rebased, auto.solve(rebased, tolerance), "penalized")
    finished = auto.solve(objective, tolerance, solution.params)
    return Fit(objective, finished._replace(history=solution.history + finished.history), "penalized")


def _in_row_space(objective: Objective, tolerance: Tolerance) -> Solution | None:
    """The optimum for very wide data, from a problem with one column for each row. It is still only a start."""
    n_rows, n_columns, ridge = objective.source.n_rows, objective.source.n_columns, objective.ridge
    # The cost of finding the rows' principal axes, against the passes that it saves, in nanoseconds for each row.
    cost, saving = n_rows * (n_columns / 40 + 0.3 * n_rows), 20 * n_columns * objective.family.n_outputs**0.5
    if ridge is None or ridge.ndim > 1 or objective.always_has_hessian or cost > saving or n_columns < 2 * n_rows:
        return None
    loss, zeros = SymmetricLoss(replace(objective, ridge=None)), np.zeros(n_columns)
    space = row_space(
        loss, loss.spread(PenaltyTerms(zeros, ridge, zeros - np.inf, zeros + np.inf, zeros)), START_ROUNDING
    )
    if space is None:
        return None
    narrow = replace(space.loss.objective, ridge=space.loss.rows(space.terms.ridge)[0])
    solution = auto.solve(narrow, Tolerance(tolerance.relative / 10, tolerance.absolute / 10))
    return Solution(loss.params(space.widened(space.loss.from_params(solution.params))), *solution[1:3])


def _ridge_on_every_level(problem: Problem, penalty: Penalty, tolerance: Tolerance) -> Fit:
    """A ridge that treats a category's reference level like its others.

    With the reference left out, a ridge pulls every level toward that one, which may be an odd one. So it gets a column
    during the fit, and its coefficient then moves into the intercept or the strata, which changes no
    probability. The result minimises its `objective` only up to that recoding.
    """
    whole = fit_penalized(_with_reference_columns(problem), penalty, tolerance, None)
    objective = problem.objective(whole.penalty)
    params = objective.coordinates.from_user(problem.family, _without_reference_columns(problem, whole.params))
    return replace(whole, objective=objective, solution=Solution(params, whole.solution.status, whole.solution.history))


def _with_reference_columns(problem: Problem) -> Problem:
    """The problem with a column at the end for each of its `reduced_categories`."""
    n_columns, spans = problem.source.n_columns, problem.reduced_categories
    added = n_columns + np.arange(len(spans))
    total = 1.0 if problem.intercept else 0.0  # of a category's columns; matched rows are differences within strata

    def extended(chunk: Chunk) -> Chunk:
        matrix, columns = chunk.matrix, np.arange(n_columns)
        values = np.array([total - matrix.matvec(np.isin(columns, span).astype(np.float64)) for span in spans])
        return chunk.with_matrix(matrix.select(np.pad(columns, (0, len(spans)))).with_columns(added, values))

    return replace(
        problem,
        source=problem.source.map(extended),
        name=lambda column: problem.name(column) if column < n_columns else "a reference level",
        categories=[*problem.categories, *added],
        reduced_categories=(),
    ).with_class_totals(problem.class_totals)


def _without_reference_columns(problem: Problem, params: Floats) -> Floats:
    """From the parameters of `_with_reference_columns(problem)` to those of `problem`."""
    family = problem.family
    coef, references = np.hsplit(family.coef(params).copy(), [problem.source.n_columns])
    for span, reference in zip(problem.reduced_categories, references.T, strict=True):
        coef[:, span.start : span.stop] -= reference[:, None]
        if problem.intercept:
            coef[:, 0] += reference
    return np.append(coef, params[len(params) - family.n_extras :])
