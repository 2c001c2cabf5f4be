"""Residuals and influence of each training row. A row of frequency k > 1 gets the figures of one of its k copies."""

from typing import Any

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.dataset.observations import Observations
from logitkit.errors import InputError
from logitkit.links import link_named
from logitkit.result import Result

KINDS = ("deviance", "pearson", "response")


def residuals(result: Result, kind: str) -> Floats:
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(map(repr, KINDS))}, not {kind!r}.")
    if result.model == "conditional":
        raise InputError(
            "residuals is not defined for conditional models, whose rows have no probability of their own."
        )
    rows = result.require_training("residuals").require_rows("residuals")
    eta = result.linear_predictor(rows.table, rows.offset)
    if not result.has_several_classes:
        return _binomial(result, rows, eta)[kind]
    p = result.probabilities(eta)
    is_own = rows.y[:, None] == np.arange(p.shape[1])
    with np.errstate(all="ignore"):
        if kind == "deviance":  # it has no sign
            return np.sqrt(-2 * np.log(p[is_own]))
        return is_own - p if kind == "response" else np.where(is_own, (1 - p) / np.sqrt(p), -np.sqrt(p))


def _binomial(result: Result, rows: Observations, eta: Floats) -> dict[str, Floats]:
    from scipy.special import xlogy

    link, n = link_named(result.link), 1.0 if rows.trials is None else rows.trials
    y = rows.y / n
    with np.errstate(all="ignore"):
        log_p, log_q = link.event(eta).log_probability, link.non_event(eta).log_probability
        response = y * np.exp(log_q) - (1 - y) * np.exp(log_p)
        root_odds = np.exp(0.5 * (log_p - log_q))
        pearson = np.where(y > 0, y / root_odds, 0.0) - np.where(y < 1, (1 - y) * root_odds, 0.0)
        excess = xlogy(y, y) + xlogy(1 - y, 1 - y) - y * log_p - (1 - y) * log_q
    deviance = np.sign(response) * np.sqrt(2 * n * np.maximum(excess, 0.0))
    return {"fitted": np.exp(log_p), "response": response, "pearson": np.sqrt(n) * pearson, "deviance": deviance}


def influence(result: Result) -> dict[str, Any]:
    if result.model != "binomial":
        raise InputError(f"influence is not defined for {result.model} models, whose rows have no one leverage.")
    result.require_root("influence")
    training = result.require_training("influence")
    rows, fit, root = training.require_rows("influence"), training.fit, training.working_root
    columns = _binomial(result, rows, result.linear_predictor(rows.table, rows.offset))
    family, params, covariance = training.problem.family, fit.solution.params, root @ root.T

    def leverages(chunk: Any) -> Floats:
        local: Any = family.at(chunk, params)
        return chunk.matrix.quadratic_forms(covariance) * local.expected_curvatures()

    with engine.computing(training.problem):
        copies = rows.counted().weights
        copies = np.ones(1) if copies is None else copies
        own_weight = np.minimum(copies, 1.0) * (1.0 if rows.sampling_weights is None else rows.sampling_weights)
        hat = np.concatenate(fit.objective.source.gather(leverages)) / np.maximum(copies, 1.0)
        rest = np.where(hat < 1 - 1e-10, 1 - hat, np.nan)
        cooks = (columns["pearson"] / rest) ** 2 * hat * own_weight / result.n_params
    row = np.arange(len(hat)) if rows.kept is None else rows.kept
    return {"row": row, **columns, "standardized": columns["deviance"] / np.sqrt(rest), "hat": hat, "cooks": cooks}
