"""Predictions with standard errors and limits."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.frames import Table
from logitkit.links import LOGIT, link_named
from logitkit.result.curves import Curves
from logitkit.result.model import require_aligned
from logitkit.result.result import Result
from logitkit.result.wald import critical_value, lengths

ENTRIES_AT_ONCE = 1 << 19
DENSE_COLUMNS_PER_BLOCK = 20  # BLAS multiplies this many columns in the time that one category's rows are looked up


def predict_interval(fit: Result, new: Any, level: float, offset: Any) -> dict[str, Any]:
    require_aligned(new, offset)
    root, reach, table = fit.require_root("predict_interval"), critical_value(level), fit.table_of(new)
    eta = fit.linear_predictor(table, offset)
    n_classes = len(fit.classes or ()) if fit.has_several_classes else 1
    size = max(ENTRIES_AT_ONCE // (n_classes * (root.shape[1] + n_classes)), 16)
    batches = np.array_split(np.arange(len(eta)), len(eta) // size + 1)
    errors = np.concatenate([_errors(fit, table.select(fit.design.variables, rows), eta[rows]) for rows in batches])
    prob = fit.probabilities(eta)
    with np.errstate(all="ignore"):
        if not fit.has_several_classes:
            errors = errors + 0 * eta
            lower, upper = (fit.probabilities(eta + sign * reach * errors) for sign in (-1, 1))
            prob_se = link_named(fit.link).density(eta)[0] * errors
            return {"link": eta, "link_se": errors, "prob": prob, "prob_se": prob_se, "lower": lower, "upper": upper}
        # On the logit scale, which keeps the limits between 0 and 1.
        rest = prob @ (1 - np.eye(n_classes))
        logit, margin = np.log(prob) - np.log(rest), np.where(prob * rest > 0, reach * errors / (prob * rest), 0.0)
        lower, upper = (LOGIT.probability(logit + sign * margin) for sign in (-1, 1))
    numbers = {"prob": prob, "prob_se": errors, "lower": lower, "upper": upper}
    labels = {"row": np.arange(len(eta)).repeat(n_classes), "class": list(map(str, fit.classes or ())) * len(eta)}
    return labels | {name: values.ravel() for name, values in numbers.items()}


def _errors(fit: Result, table: Table, eta: Floats) -> Floats:
    """Of the linear predictor, or with several classes, of each probability."""
    root, encoded = fit.require_root("predict_interval"), fit.design.encode(table)
    by_output = root[: fit.n_coefs].reshape(fit.n_outputs, -1, root.shape[1])
    if fit.design.n_columns <= DENSE_COLUMNS_PER_BLOCK * len(encoded.blocks):
        spreads = list(encoded.dense() @ by_output)
    else:
        spreads = [encoded.linear_predictor(rows) for rows in by_output]
    if not fit.has_several_classes:
        return lengths(spreads[0])
    curves = Curves(fit, eta)
    total = np.einsum("ckn,knr->ncr", curves.in_coef(curves.slopes), spreads)
    return lengths(total + np.einsum("ckn,kr->ncr", curves.in_thresholds(curves.slopes), root[fit.n_coefs :]))
