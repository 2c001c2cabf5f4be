"""The loss that a penalised fit would have on new rows, by which alpha.py compares strengths.

It is estimated from one fit, by approximate leave-one-out (Rahnama Rad and Maleki 2020, JRSS B 82, 965-996). One
Newton step takes an observation out of the fit, and moves its linear predictor by

    slope * v / (1 - curvature * v)

where those are its loss's derivatives and v is the predictor's variance (leverage.py). A matched row cannot be left out
alone, and with the log link the step can leave the model. Those use Laplace's approximation to minus the log marginal
likelihood, for the loss's Hessian H and the ridge P:

    loss(b) + b' P b / 2 + log det(I + P^-1 H) / 2.

Neither draws folds, so row order cannot change the choice, and both count a weight of k as k rows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.leverage import (
    MAX_CHEAP_INVERSE,
    MAX_LEVERAGE,
    N_PROBES,
    curvatures,
    is_rare_column,
    variances_for,
)
from logitkit.engine.problem import Problem, observation_counts
from logitkit.families import ChunkLoss, Family
from logitkit.links import softmax
from logitkit.penalties import PenaltyTerms
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Tolerance
from logitkit.solvers.symmetric import penalized_rows
from logitkit.tuning import Costs

FAINT_RIDGE = 1e-4  # per unit of alpha on a scaled column: it stands for no ridge, and keeps every matrix invertible
# Leaving a row out can send a rare column's coefficient to 0 and no further, but the lasso has no curvature to stop it.
# This share of the ridge with the lasso's slope does. It matched the held-out loss best on text and one-hot data.
LASSO_CURVATURE = 0.1
MATCHED_TRIAL = Tolerance(1e-3, 5e-3)  # a tenth of the least gain that a step needs
MATCHED_COSTS = Costs(hessian=10, factoring=0, blocks=10)  # in passes: dear enough that L-BFGS keeps the one it has
N_LANCZOS_STEPS = 15  # for a log-determinant too large to factor


class NewLoss(NamedTuple):
    loss: float
    optimism: float = 0.0  # its excess over the fitted loss, which is about the degrees of freedom


Criterion = Callable[[Floats, float], NewLoss]  # of parameters in the caller's columns, and their alpha


def criterion_for(problem: Problem, terms: PenaltyTerms) -> Criterion:
    """`terms` are those of alpha = 1."""
    objective, family = problem.objective(), problem.family
    if family.is_matched or family.needs_negative_eta:
        return lambda *fit: NewLoss(_marginal_loss(objective, terms, problem.n_observations, *fit))
    variances, units = variances_for(problem, objective, terms.is_smooth), problem.unit_weights
    faint = FAINT_RIDGE * problem.scales_from(problem.typical_sizes) ** 2
    faint[: int(problem.intercept)] = FAINT_RIDGE
    own_ridge = np.where(terms.ridge > 0, terms.ridge, faint)
    rare_lasso = np.where(is_rare_column(problem), terms.lasso, 0.0)

    def leave_one_out(params: Floats, alpha: float) -> NewLoss:
        rows = family.symmetric(family.coef(params)) if terms.is_smooth else penalized_rows(family, terms, params)
        ridge = own_ridge + LASSO_CURVATURE * rare_lasso / np.where(rows == 0, 1.0, np.abs(rows))
        ridge[~terms.is_smooth_at(rows)] = np.inf
        working = objective.coordinates.from_user(family, params)
        left_out, fitted = variances.total(working, alpha, ridge, partial(_left_out_loss, family, working, units))
        return NewLoss(float(left_out), max(float(left_out - fitted), 0.0))

    return leave_one_out


def _left_out_loss(
    family: Family, params: Floats, units: Floats | float, local: ChunkLoss, variances: Floats
) -> Floats:
    """The approximate leave-one-out loss, and the loss as fitted."""
    chunk, total = local.chunk, 0.0
    parts = [local]
    if chunk.y.dtype.kind == "f" and chunk.y @ (1 - chunk.y) > 0:  # a row of trials holds observations of both outcomes
        outcomes = enumerate(family.class_shares(chunk))
        parts = [family.at(chunk._replace(y=np.full(len(w), float(y)), weights=w), params) for y, w in outcomes]
    for part in parts:
        step_per_slope = variances / np.maximum(observation_counts(part.chunk, units), 1.0)
        step_per_slope /= 1 - np.minimum(curvatures(part) * step_per_slope, MAX_LEVERAGE)
        total += _shifted_loss(family, params, part.chunk, part.slopes, step_per_slope)
    return np.array([total, local.loss])


def _shifted_loss(family: Family, params: Floats, chunk: Chunk, slopes: Floats, step_per_slope: Floats) -> float:
    if len(step_per_slope) == 1:
        offset = slopes * step_per_slope[0] + (0.0 if chunk.offset is None else chunk.offset)
        return family.loss_and_gradient(chunk._replace(offset=offset), params)[0]
    eta = np.vstack([-slopes.sum(axis=0), slopes]) * step_per_slope  # the classes' slopes add up to 0
    eta[1:] += chunk.matrix.matvec(family.coef(params))
    return -float(softmax(eta)[1][chunk.y, np.arange(len(chunk.y))] @ chunk.weights_or_ones())


def _marginal_loss(
    objective: Objective, terms: PenaltyTerms, n_observations: float, params: Floats, alpha: float
) -> float:
    """Minus the log marginal likelihood: Laplace's approximation for a ridge, and Schwarz's for the lasso."""
    family, working = objective.family, objective.coordinates.from_user(objective.family, params)
    coef, ridge = family.coef(params)[0], alpha * terms.ridge
    is_moving = terms.is_smooth_at(coef)
    (loss,) = objective.total(working, lambda local: (local.loss,))
    if terms.lasso.any():
        return loss + 0.5 * math.log(n_observations) * np.count_nonzero(is_moving)
    # Only the penalised coefficients are integrated out. Scaled by these, each has a ridge of 1.
    columns = np.flatnonzero(is_moving & (ridge > 0))
    scales, value = ridge[columns] ** -0.5, loss + 0.5 * float(ridge @ coef**2)
    if objective.n_params <= MAX_CHEAP_INVERSE:
        return value + 0.5 * _log1p_determinant(objective.hessian(working)[np.ix_(columns, columns)], scales)
    held = objective.source.hold(lambda chunk: family.at(chunk, working))

    def times(vector: Floats) -> Floats:
        step = np.zeros(objective.n_params)
        step[columns] = vector * scales
        return held.total(lambda local: (local.hessian_times(step),))[0][columns] * scales

    # The probes are in the coefficients, so they do not depend on the rows.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (N_PROBES, len(columns)))
    return value + 0.5 * float(np.mean([_log1p_form(times, probe) for probe in probes])) if len(columns) else value


def _log1p_determinant(hessian: Floats, scales: Floats) -> float:
    return Cholesky(hessian * scales * scales[:, None] + np.eye(len(scales))).log_determinant()


class MatchedRidge:
    """A matched model's Hessian costs many passes, so the one that judges a fit also steers the next fit."""

    @staticmethod
    def suits(problem: Problem, terms: PenaltyTerms) -> bool:
        is_ridge = terms.is_smooth and bool(terms.ridge.all())
        return problem.family.is_matched and is_ridge and problem.source.n_columns <= MAX_CHEAP_INVERSE

    def __init__(self, problem: Problem, terms: PenaltyTerms) -> None:
        self.loss, self.ridge = problem.objective(), terms.ridge  # with no intercept, its columns are the caller's
        self.points: dict[bytes, Point] = {}  # the loss with its Hessian, by the parameters

    def fit_at(self, alpha: float, start: Floats | None) -> Floats:
        known, ridge = self._at(self.loss.null_params() if start is None else start), alpha * self.ridge
        pull = ridge * known.params
        assert known.hessian is not None
        begin = Point(
            known.params,
            known.value + float(pull @ known.params) / 2,
            known.gradient + pull,
            known.hessian + np.diag(ridge),
        )
        tuning = self.loss.tuning._replace(costs=MATCHED_COSTS)
        objective = replace(self.loss, ridge=ridge, tuning=tuning)
        last = minimize(objective, begin, MATCHED_TRIAL, trust_decrement=True).last
        assert last is not None  # it is within the tolerance, and its rows' terms are at hand for the Hessian
        if (key := last.params.tobytes()) not in self.points:
            pull, hessian = ridge * last.params, self.loss.hessian(last._replace(hessian=None))
            value = last.value - float(pull @ last.params) / 2
            self.points[key] = Point(last.params, value, last.gradient - pull, hessian)
        return last.params

    def criterion(self, params: Floats, alpha: float) -> NewLoss:
        point, ridge = self._at(params), alpha * self.ridge
        assert point.hessian is not None
        return NewLoss(point.value + 0.5 * (float(ridge @ params**2) + _log1p_determinant(point.hessian, ridge**-0.5)))

    def _at(self, params: Floats) -> Point:
        if (key := params.tobytes()) not in self.points:
            self.points[key] = self.loss.at(params, with_hessian=True)._replace(losses=None)
        return self.points[key]


def _log1p_form(times: Callable[[Floats], Floats], probe: Floats) -> float:
    """probe' log(I + H) probe by Lanczos quadrature. Its mean over random signs is the log-determinant of I + H.

    See Ubaru, Chen and Saad 2017, SIAM Journal on Matrix Analysis and Applications 38, 1075-1099.
    """
    basis, products = [probe / np.linalg.norm(probe)], []
    for _ in range(N_LANCZOS_STEPS):
        products.append(times(basis[-1]))
        rest = products[-1] - np.array(basis) @ products[-1] @ basis
        if not np.linalg.norm(rest) > 1e-6 * np.linalg.norm(products[-1]):
            break
        basis.append(rest / np.linalg.norm(rest))
    values, vectors = np.linalg.eigh(np.nan_to_num(np.array(basis[: len(products)]) @ np.transpose(products)))
    return float(probe @ probe * (vectors[0] ** 2 @ np.log1p(np.maximum(values, 0.0))))
