"""Estimates, from one fit, of the loss that it would have on new rows.

None draws folds, so row order cannot change them, and each counts a weight of k as k rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.leverage import MAX_CHEAP_INVERSE, MAX_LEVERAGE, curvatures, is_rare_column, variances_for
from logitkit.engine.problem import Problem, observation_counts
from logitkit.families import ChunkLoss, Family
from logitkit.links import softmax
from logitkit.penalties import Terms
from logitkit.solvers.curvature import Cholesky
from logitkit.solvers.objective import Objective

FAINT = 1e-4  # a ridge, per unit of alpha on a scaled column, that stands for none and keeps every matrix invertible
# Leaving a row out can send a rare column's coefficient to 0 and no further, but the lasso has no curvature to stop it.
# This share of the ridge with the lasso's slope does. It matched the held-out loss best on text and one-hot data.
LASSO_BRAKE = 0.1
N_PROBES, N_LANCZOS_STEPS = 4, 15  # for a log-determinant too large to factor


class Estimate(NamedTuple):
    loss: float
    optimism: float = 0.0  # its excess over the fitted loss, which is about the degrees of freedom


Criterion = Callable[[Floats, float], Estimate]  # of parameters in the caller's columns, and their alpha


def criterion_for(problem: Problem, terms: Terms) -> Criterion:
    """`terms` are those of alpha = 1."""
    objective, family = problem.objective(), problem.family
    is_matched = problem.source.rows_at_hand().gather(lambda chunk: chunk.strata is not None)[0]
    # A matched row cannot be left out alone, and with the log link the step can leave the model.
    if is_matched or family.needs_negative_eta:
        return lambda *fit: Estimate(_marginal_loss(objective, terms, problem.n_observations, *fit))
    variances, units = variances_for(problem, objective), problem.unit_weights
    faint = FAINT * problem.scales_from(problem.typical_sizes) ** 2
    faint[: int(problem.intercept)] = FAINT
    own_ridge, is_rare = np.where(terms.ridge > 0, terms.ridge, faint), is_rare_column(problem)

    def leave_one_out(params: Floats, alpha: float) -> Estimate:
        rows = _penalized_rows(family, terms, params)
        ridge = own_ridge + LASSO_BRAKE * is_rare * terms.lasso / np.where(rows == 0, 1.0, np.abs(rows))
        ridge[~terms.is_smooth_at(rows)] = np.inf
        working = objective.coordinates.from_user(family, params)
        left_out, fitted = variances.total(working, alpha, ridge, partial(_left_out_loss, family, working, units))
        return Estimate(float(left_out), max(float(left_out - fitted), 0.0))

    return leave_one_out


def _penalized_rows(family: Family, terms: Terms, params: Floats) -> Floats:
    """The coefficients that the penalty applies to, with the lasso's zeros exact."""
    rows = family.symmetric(family.coef(params))
    return rows if terms.is_smooth else terms.levelled(rows)


def _left_out_loss(
    family: Family, params: Floats, units: Floats | float, local: ChunkLoss, variances: Floats
) -> Floats:
    """Approximate leave-one-out: one Newton step takes an observation out of the fit.

    That moves its linear predictor by slope * v / (1 - curvature * v), where v is the variance of that predictor.
    Returns that loss, and the loss as fitted.
    """
    chunk, total = local.chunk, 0.0
    parts = [local]
    if chunk.y.dtype.kind == "f" and chunk.y @ (1 - chunk.y) > 0:  # a row of trials holds observations of both outcomes
        outcomes = enumerate(family.class_shares(chunk))
        parts = [family.at(chunk._replace(y=np.full(len(w), float(y)), weights=w), params) for y, w in outcomes]
    for part in parts:
        reach = variances / np.maximum(observation_counts(part.chunk, units), 1.0)
        reach /= 1 - np.minimum(curvatures(part) * reach, MAX_LEVERAGE)
        total += _shifted_loss(family, params, part.chunk, part.slopes, reach)  # type: ignore[attr-defined]
    return np.array([total, local.loss])


def _shifted_loss(family: Family, params: Floats, chunk: Chunk, slopes: Floats, reach: Floats) -> float:
    if len(reach) == 1:
        offset = slopes * reach[0] + (0.0 if chunk.offset is None else chunk.offset)
        return family.loss_and_gradient(chunk._replace(offset=offset), params)[0]
    eta = np.vstack([-slopes.sum(axis=0), slopes]) * reach  # the classes' slopes add up to 0
    eta[1:] += chunk.matrix.matvec(family.coef(params))
    return -float(softmax(eta)[1][chunk.y, np.arange(len(chunk.y))] @ chunk.weights_or_ones())


def _marginal_loss(objective: Objective, terms: Terms, n_observations: float, params: Floats, alpha: float) -> float:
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
        hessian = objective.hessian(working)[np.ix_(columns, columns)] * scales * scales[:, None]
        return value + 0.5 * Cholesky(hessian + np.eye(len(columns))).log_determinant()
    held = objective.source.hold(lambda chunk: family.at(chunk, working))

    def times(vector: Floats) -> Floats:
        step = np.zeros(objective.n_params)
        step[columns] = vector * scales
        return held.total(lambda local: (local.hessian_times(step),))[0][columns] * scales

    # The probes are in the coefficients, so they do not depend on the rows.
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (N_PROBES, len(columns)))
    return value + 0.5 * float(np.mean([_log1p_form(times, probe) for probe in probes])) if len(columns) else value


def _log1p_form(times: Callable[[Floats], Floats], probe: Floats) -> float:
    """probe' log(I + H) probe by Lanczos quadrature. Its mean over random signs is the log-determinant of I + H."""
    basis, products = [probe / np.linalg.norm(probe)], []
    for _ in range(N_LANCZOS_STEPS):
        products.append(times(basis[-1]))
        rest = products[-1] - np.array(basis) @ products[-1] @ basis
        if not np.linalg.norm(rest) > 1e-6 * np.linalg.norm(products[-1]):
            break
        basis.append(rest / np.linalg.norm(rest))
    values, vectors = np.linalg.eigh(np.nan_to_num(np.array(basis[: len(products)]) @ np.transpose(products)))
    return float(probe @ probe * (vectors[0] ** 2 @ np.log1p(np.maximum(values, 0.0))))
