"""Confidence limits of parameters, of their combinations, and of predictions."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Table
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.families.curves import Slopes, by_class
from logitkit.inference.estimates import Estimates
from logitkit.inference.mixed_intervals import prediction_errors
from logitkit.inference.roots import lengths
from logitkit.inference.significance import DEFAULT_LEVEL, critical_value, wald_limits
from logitkit.links import LOGIT
from logitkit.model.model import Model
from logitkit.model.shares import from_stratum_means
from logitkit.partitions import require_aligned

ENTRIES_AT_ONCE = 1 << 19
DENSE_COLUMNS_PER_BLOCK = 20  # BLAS multiplies this many columns in the time that one category's rows are looked up
ROUNDING = 1e-12  # of a value: what is left of it when the mean of equal values is taken away
NO_LIMITS_WITH_BINS = (
    "A prediction's error would take as known the bins that were learnt from the outcome, and be far too small, so it "
    "is NaN. For limits, fix the bins beforehand with cut() or C()."
)


def limits(
    estimates: Estimates, level: float, method: str | None = None, contrasts: Floats | None = None, tests: bool = True
) -> Floats:
    """Columns of lower limits, upper limits and p-values, for the parameters or for `contrasts` of them.

    With no `method`, they are from the profile likelihood where a parameter in play has `Estimates.profiles`, and
    otherwise Wald's. Without `tests`, a p-value that would need a profile of its own is NaN.
    """
    if method not in (None, "wald", "profile"):
        hint = " Give a level by name, as in level=0.9." if isinstance(method, Real) else ""
        raise InputError(f'method must be "wald" or "profile", not {method!r}.{hint}')
    if method == "profile":
        estimates.require_likelihood("A profile interval", 'method="wald"')
    if contrasts is None:
        values, errors = estimates.model.params, estimates.errors
    else:
        values, errors = estimates.values_of(contrasts), estimates.errors_of(contrasts)
    table = wald_limits(values, errors, level, estimates.df_of(contrasts))
    if method == "wald" or (method is None and estimates.profiles is None):
        return table

    known = np.full((len(estimates.model.params), 3), np.nan) if estimates.profiles is None else estimates.profiles
    for row in np.flatnonzero(~np.isnan(table[:, 0])).tolist():
        places = np.array([row]) if contrasts is None else np.flatnonzero(contrasts[row])
        multipliers = np.ones(1) if contrasts is None else contrasts[row, places]
        is_known = ~np.isnan(known[places, 2])
        if len(places) == 1 and is_known[0] and level == DEFAULT_LEVEL:
            table[row] = [*np.sort(multipliers * known[places[0], :2]), known[places[0], 2]]
        elif len(places) and (method == "profile" or is_known.any()):
            if estimates.model.groups:
                kind = "random" if estimates.model.has_random_effects else "absorbed"
                raise InputError(f'A profile interval is not available with {kind} effects. Use method="wald".')
            optimum = estimates.require_optimum('A profile interval (unlike method="wald")')
            from logitkit.inference.profiles import Profile  # which imports the engine

            table[row] = Profile(optimum).limits(places, multipliers, level, tests)
    return table


def coefficients(estimates: Estimates, level: float) -> dict[str, Any]:
    """The columns of a summary's table."""
    model, errors = estimates.model, estimates.errors
    columns: dict[str, Any] = {"term": model.param_names, "coef": model.params}
    if model.family.has_baseline_class:
        labels = [label for label in model.class_labels[1:] for _ in range(model.design.n_columns)]
        columns = {"class": labels, "term": model.terms * model.n_outputs, "coef": model.params}
    if estimates.root is None:
        return columns
    lower, upper, p = limits(estimates, level).T
    df = {} if estimates.n_imputations is None else {"df": estimates.df_of()}
    return columns | {"se": errors, "z": model.params / errors, **df, "p": p, "lower": lower, "upper": upper}


def predict_interval(estimates: Estimates, new: Any, level: float, offset: Any) -> dict[str, Any]:
    """Predictions with delta-method errors. Those are NaN where a prediction depends on an untestable parameter."""
    estimates.refuse_absorbed("predict_interval")
    estimates.require_root("predict_interval")
    require_aligned(new=new, offset=offset)
    model = estimates.model
    find = _of_mixed_fit if model.has_random_effects else _of_plain_fit
    columns = find(estimates, model.table_of(new), level, offset)
    if model.design.has_learnt_bins:
        warn(LogitkitWarning(NO_LIMITS_WITH_BINS))
        for name in columns.keys() & {"link_se", "prob_se", "lower", "upper"}:
            columns[name] = np.full_like(columns[name], np.nan)
    return columns


def _of_plain_fit(estimates: Estimates, table: Table, level: float, offset: Any) -> dict[str, Any]:
    model, root = estimates.model, estimates.require_root("predict_interval")
    eta = model.linear_predictor(table, offset)

    def errors_and_critical(measure: Callable[[_DeltaMethod], Floats]) -> tuple[Floats, Any]:
        errors, df = measure(_DeltaMethod(estimates, root)), estimates.df_resid
        if estimates.n_imputations is not None:
            df = estimates.pooled_df(measure(_DeltaMethod(estimates, estimates.added_root)), errors)
        return errors, critical_value(level, df)

    errors, critical = errors_and_critical(lambda delta: delta.in_batches(table, eta))
    if model.family.has_several_classes:
        return _by_class(model, model.probabilities(eta), errors, critical)

    errors = np.where(np.isnan(eta), np.nan, errors)
    if (strata := model.strata_in(table)) is not None:
        shares = model.predict(table, offset)
        columns = _logit_limits(shares, 1 - shares, *errors_and_critical(lambda d: d.of_shares(table, strata, shares)))
    else:
        with np.errstate(all="ignore"):
            lower, upper = (model.probabilities(eta + sign * critical * errors) for sign in (-1, 1))
            prob_se = model.curves(eta).slopes.in_eta[0, 0] * errors
        columns = {"prob": model.probabilities(eta), "prob_se": prob_se, "lower": lower, "upper": upper}
    return {"link": eta, "link_se": errors} | columns


def _of_mixed_fit(estimates: Estimates, table: Table, level: float, offset: Any) -> dict[str, Any]:
    model, critical = estimates.model, critical_value(level)
    linear = model.score_table(table, offset)
    link_errors, errors = prediction_errors(estimates, table, linear.eta, linear.variance)
    prob = model.probabilities(linear.eta, linear.variance)
    if model.family.has_several_classes:
        return _by_class(model, prob, errors, critical)
    return {"link": linear.eta, "link_se": link_errors} | _logit_limits(prob, 1 - prob, errors[:, 0], critical)


def _by_class(model: Model, prob: Floats, errors: Floats, critical: Any) -> dict[str, Any]:
    n_rows, n_classes = prob.shape
    columns = _logit_limits(prob, prob @ (1 - np.eye(n_classes)), errors, critical)
    labels = {"row": np.arange(n_rows).repeat(n_classes), "class": model.class_labels * n_rows}
    return labels | {name: values.ravel() for name, values in columns.items()}


def _logit_limits(prob: Floats, rest: Floats, errors: Floats, critical: Any) -> dict[str, Floats]:
    """Limits found on the logit scale, which keeps them between 0 and 1. `rest` is 1 - prob."""
    with np.errstate(all="ignore"):
        logit, margin = np.log(prob) - np.log(rest), np.where(prob * rest > 0, critical * errors / (prob * rest), 0.0)
        margin[np.isnan(errors)] = np.nan
        lower, upper = (LOGIT.probability(logit + sign * margin) for sign in (-1, 1))
    return {"prob": prob, "prob_se": errors, "lower": lower, "upper": upper}


def probability_moves(model: Model, slopes: Slopes, of_etas: list[Floats], directions: Floats) -> Floats:
    """How the probabilities move along some `directions` in the parameters, as [class, row, direction].

    `of_etas` has how each linear predictor does.
    """
    moves = np.einsum("ckn,knr->cnr", slopes.in_eta, of_etas)
    if model.thresholds is not None:
        moves += by_class(slopes.in_thresholds[:, :, None] * directions[model.n_coefs :, None], len(moves))
    return moves


class _DeltaMethod:
    """Standard errors of predictions: the lengths of their gradients times the covariance's root.

    The root is given one more column for each untestable parameter, which picks that parameter out of a gradient. So
    the same product shows which predictions depend on one.
    """

    def __init__(self, estimates: Estimates, root: Floats) -> None:
        self.model: Model = estimates.model
        self.root = root
        self.width = self.root.shape[1]
        if untestable := estimates.statistics.untestable:
            self.root = np.hstack([self.root, np.arange(len(self.root))[:, None] == untestable])

    def in_batches(self, table: Table, eta: Floats) -> Floats:
        """The error of each row's linear predictor or, with several classes, of each of its probabilities."""
        model = self.model
        n_reported = model.family.n_classes if model.family.has_several_classes else 1
        size = max(ENTRIES_AT_ONCE // (n_reported * (self.width + n_reported)), 16)
        batches = np.array_split(np.arange(len(eta)), len(eta) // size + 1)
        return np.concatenate(
            [self._of_rows(table.select(model.design.variables, rows), eta[rows]) for rows in batches]
        )

    def of_shares(self, table: Table, strata: Ints, shares: Floats) -> Floats:
        """A share's gradient is the share times its row's distance from the stratum's mean row."""
        (loadings,) = self._loadings(table)
        centred = from_stratum_means(strata, shares, loadings)
        # A column that is the same throughout a stratum cancels from its shares.
        picked = centred[:, self.width :]
        picked[np.abs(picked) <= ROUNDING * np.abs(loadings[:, self.width :])] = 0.0
        return shares * self._errors(centred)

    def _of_rows(self, table: Table, eta: Floats) -> Floats:
        model, loadings = self.model, self._loadings(table)
        if not model.family.has_several_classes:
            return self._errors(loadings[0])
        return self._errors(probability_moves(model, model.curves(eta).slopes, loadings, self.root)).T

    def _loadings(self, table: Table) -> list[Floats]:
        """For each linear predictor, the rows times the root."""
        model, encoded = self.model, self.model.design.encode(table)
        by_output = self.root[: model.n_coefs].reshape(model.n_outputs, -1, self.root.shape[1])
        if model.design.n_columns <= DENSE_COLUMNS_PER_BLOCK * len(encoded.blocks):
            return list(encoded.dense() @ by_output)
        return [encoded.linear_predictor(rows) for rows in by_output]

    def _errors(self, loadings: Floats) -> Floats:
        return np.where(loadings[..., self.width :].any(axis=-1), np.nan, lengths(loadings[..., : self.width]))
