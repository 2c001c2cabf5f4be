"""Predictions with standard errors and limits."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Table
from logitkit.inference.wald import critical_value, lengths
from logitkit.links import LOGIT
from logitkit.model.curves import Curves, by_class
from logitkit.model.model import require_aligned
from logitkit.model.shares import from_stratum_means
from logitkit.result.result import Result

ENTRIES_AT_ONCE = 1 << 19
DENSE_COLUMNS_PER_BLOCK = 20  # BLAS multiplies this many columns in the time that one category's rows are looked up


def predict_interval(fit: Result, new: Any, level: float, offset: Any) -> dict[str, Any]:
    require_aligned(new, offset)
    root, reach, table = fit.require_root("predict_interval"), critical_value(level, fit.df_resid), fit.table_of(new)
    eta = fit.linear_predictor(table, offset)
    n_classes = len(fit.classes or ()) if fit.has_several_classes else 1
    size = max(ENTRIES_AT_ONCE // (n_classes * (root.shape[1] + n_classes)), 16)
    batches = np.array_split(np.arange(len(eta)), len(eta) // size + 1)
    errors = np.concatenate([_errors(fit, table.select(fit.design.variables, rows), eta[rows]) for rows in batches])
    if fit.has_several_classes:
        return _of_classes(fit, fit.probabilities(eta), errors, reach)
    errors = np.where(np.isnan(eta), np.nan, errors)
    if (strata := fit.strata_in(table)) is not None:
        return {"link": eta, "link_se": errors} | _of_shares(fit, table, strata, fit.predict(table, offset), reach)
    with np.errstate(all="ignore"):
        lower, upper = (fit.probabilities(eta + sign * reach * errors) for sign in (-1, 1))
        prob_se = Curves(fit, eta).slopes.in_eta[0, 0] * errors
    numbers = {"prob": fit.probabilities(eta), "prob_se": prob_se, "lower": lower, "upper": upper}
    return {"link": eta, "link_se": errors} | numbers


def _with_limits(prob: Floats, rest: Floats, errors: Floats, reach: float) -> dict[str, Floats]:
    """On the logit scale, which keeps the limits between 0 and 1. `rest` is 1 - prob."""
    with np.errstate(all="ignore"):
        logit, margin = np.log(prob) - np.log(rest), np.where(prob * rest > 0, reach * errors / (prob * rest), 0.0)
        lower, upper = (LOGIT.probability(logit + sign * margin) for sign in (-1, 1))
    return {"prob": prob, "prob_se": errors, "lower": lower, "upper": upper}


def _of_shares(fit: Result, table: Table, strata: Ints, shares: Floats, reach: float) -> dict[str, Floats]:
    """A share's gradient is the share times its row's distance from the stratum's mean row."""
    errors = shares * lengths(from_stratum_means(strata, shares, _spreads(fit, table)[0]))
    return _with_limits(shares, 1 - shares, errors, reach)


def _of_classes(fit: Result, prob: Floats, errors: Floats, reach: float) -> dict[str, Any]:
    n_rows, n_classes = prob.shape
    numbers = _with_limits(prob, prob @ (1 - np.eye(n_classes)), errors, reach)
    labels = {"row": np.arange(n_rows).repeat(n_classes), "class": list(map(str, fit.classes or ())) * n_rows}
    return labels | {name: values.ravel() for name, values in numbers.items()}


def _spreads(fit: Result, table: Table) -> list[Floats]:
    """For each linear predictor, the rows times the covariance's root."""
    root, encoded = fit.require_root("predict_interval"), fit.design.encode(table)
    by_output = root[: fit.n_coefs].reshape(fit.n_outputs, -1, root.shape[1])
    if fit.design.n_columns <= DENSE_COLUMNS_PER_BLOCK * len(encoded.blocks):
        return list(encoded.dense() @ by_output)
    return [encoded.linear_predictor(rows) for rows in by_output]


def _errors(fit: Result, table: Table, eta: Floats) -> Floats:
    """Of the linear predictor, or with several classes, of each probability."""
    spreads = _spreads(fit, table)
    if not fit.has_several_classes:
        return lengths(spreads[0])
    slopes = Curves(fit, eta).slopes
    total = np.einsum("ckn,knr->cnr", slopes.in_eta, spreads)
    if fit.thresholds is not None:
        of_thresholds = fit.require_root("predict_interval")[fit.n_coefs :, None]
        total += by_class(slopes.in_thresholds[:, :, None] * of_thresholds, len(total))
    return lengths(total).T
