"""A model's figures on one set of rows."""

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.evaluation.predictions import Predictions, mean_of_known
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.records import NO_LIMITS, WITH_LIMITS, Evaluation, Figures, SplitCurves
from logitkit.evaluation.rows import ScoredRows, labelled_rows, new_rows, own_rows, require_risks, with_outcome
from logitkit.inference.estimates import Estimates
from logitkit.inference.significance import critical_value
from logitkit.model.model import Model
from logitkit.privacy import Shareable


class _Split(NamedTuple):
    """What was found of one split of the classes into two."""

    figures: Figures
    shown: dict[str, Any]
    curves: SplitCurves
    caveat: str  # with a place for the split's name
    lift: dict[str, list[float]]


def evaluate(
    fitted: Model | Estimates,
    data: Any = None,
    threshold: float | None = None,
    *,
    level: float = 0.95,
    weights: str | None = None,
    outcome: str | None = None,
    **reading: Any,
) -> Evaluation:
    """On a table or a file, or else on the training rows. `Result.evaluate` describes the options."""
    model, estimates = (fitted, None) if isinstance(fitted, Model) else (fitted.model, fitted)
    critical_value(level)  # refuses a bad level before any file is read
    threshold = _threshold_to_use(model, threshold)
    rows = scored_rows(fitted, "evaluate", data, weights, outcome, reading)
    return _judge(model if outcome is None else with_outcome(model, outcome), rows, threshold, level, estimates)


def scored_rows(
    fitted: Model | Estimates,
    purpose: str,
    data: Any,
    weights: str | None,
    outcome: str | None,
    reading: dict[str, Any],
) -> ScoredRows:
    """Those of `data`, or else the training rows."""
    model, estimates = (fitted, None) if isinstance(fitted, Model) else (fitted.model, fitted)
    require_risks(model, purpose)
    for option, name in {"weights": weights, "outcome": outcome}.items():
        if name is not None and np.ndim(name):
            raise InputError(f"{option}= must be the name of a column. Add the values to the table and name them.")
    if data is not None:
        return new_rows(with_outcome(model, outcome), estimates, data, weights, reading)
    if weights is not None or outcome is not None or reading:
        raise InputError(
            f"Without a table, {purpose} uses the training rows as they were. Give a table, or no columns."
        )
    if estimates is None:
        raise InputError("This model holds no training rows. Give it a table to be evaluated on.")
    return own_rows(estimates, purpose)


def evaluate_scores(
    model: Model, eta: Floats, codes: Any, weights: Floats | None, threshold: float | None, level: float
) -> Evaluation:
    """`eta` is the decision function, and `codes` are the true labels' positions among the classes."""
    critical_value(level)
    eta = eta if eta.ndim == 1 else eta[:, 1:] - eta[:, :1]  # against the first class, as a formula's model has it
    return _judge(model, labelled_rows(model, eta, codes, weights), _threshold_to_use(model, threshold), level)


def _threshold_to_use(model: Model, threshold: Any) -> float | None:
    if threshold is None:
        return None if model.has_several_classes else 0.5
    if np.ndim(threshold):
        raise InputError("evaluate takes one table, which holds the outcome too. Add y to it as a column.")
    if model.has_several_classes:
        raise InputError("With several classes the likeliest is predicted, so threshold= does not apply. Drop it.")
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"The threshold must be a probability, from 0 to 1, not {threshold!r}.")
    return float(threshold)


def _judge(
    model: Model, rows: ScoredRows, threshold: float | None, level: float, estimates: Estimates | None = None
) -> Evaluation:
    predictions, counts = Predictions(model, rows.eta), rows.counts
    names = [model.outcome] if model.classes is None else model.family.event_names(model.outcome, model.classes)
    judge_split = partial(_judge_split, predictions, level, rows.dependence.df_resid)
    with threads.one_blas_thread():  # its threads would spin between the many short sums
        splits = dict(zip(names, predictions.by_split(counts, judge_split, rows.dependence), strict=True))
        figures = predictions.figures(counts, [split.figures for split in splits.values()])
        chosen = predictions.p.argmax(axis=0) if threshold is None else model.probabilities(rows.eta) >= threshold
        confusion = _confusion(counts, chosen)

    notes = [split.caveat.format(name) for name, split in splits.items() if split.caveat]
    auc_se = sensitivity = specificity = precision = math.nan
    limits = {f"{key}_ci": NO_LIMITS for key in WITH_LIMITS}
    if threshold is not None:  # two classes, and so one split
        shown = splits[names[0]].shown
        auc_se, limits = shown["auc_se"], {key: shown[key] for key in limits}
        with np.errstate(invalid="ignore"):
            specificity, sensitivity = (confusion.diagonal() / confusion.sum(axis=1)).tolist()
            precision = float(confusion[1, 1] / confusion[:, 1].sum())
        if math.isnan(precision):
            notes.append(f"No prediction is {threshold:g} or more, so there is no precision. Lower the threshold.")
    if model.family.needs_negative_eta and (n_over := np.count_nonzero(rows.eta > 0)):
        notes.append(f"{n_over:,} predictions are over 1, as the log link allows. They count as 1.")
    if "cluster" in model.roles and not rows.dependence.clusters:
        notes.append("The intervals of the AUC and of calibration treat these rows as independent, not as clustered.")

    in_the_large = mean_of_known(np.array([split.shown["calibration_in_the_large"] for split in splits.values()]))
    return Evaluation(
        figures,
        calibration_in_the_large=float(in_the_large),
        auc_se=auc_se,
        level=level,
        threshold=threshold,
        classes=list(model.classes or ("failure", "success")),
        confusion=confusion,
        accuracy=float(confusion.trace() / confusion.sum()),
        sensitivity=sensitivity,
        specificity=specificity,
        precision=precision,
        splits={name: split.shown for name, split in splits.items()},
        lift={} if model.has_several_classes else splits[names[0]].lift,
        nobs=len(counts),
        in_sample=rows.in_sample or are_training_rows(estimates, rows, figures.log_loss),
        notes=[*rows.notes, *map(Shareable, notes)],
        curves={name: split.curves for name, split in splits.items()},
        **limits,
    )


def _judge_split(predictions: Predictions, level: float, df_resid: int | None, ranking: Ranking) -> _Split:
    figures, error = predictions.split_figures(ranking), ranking.auc_error()
    critical, shift = critical_value(level, df_resid), ranking.calibration_in_the_large()
    shown = {
        "auc": figures.auc,
        "auc_se": error,
        "auc_ci": tuple(np.clip([figures.auc - critical * error, figures.auc + critical * error], 0, 1).tolist()),
        "ks": figures.ks,
    }
    line = figures.calibration_intercept, figures.calibration_slope
    errors = [*ranking.calibration_errors(line, 2), *ranking.calibration_errors((shift, 1.0), 1)]
    for key, value, error in zip(WITH_LIMITS[1:], (*line, shift), errors, strict=True):
        shown |= {key: value, f"{key}_ci": (value - critical * error, value + critical * error)}
    caveat = _why_no_slope(ranking) if math.isnan(figures.calibration_slope) else ""
    calibration = ranking.calibration_groups(level), ranking.fine_groups(), ranking.histogram()
    return _Split(
        figures, shown, SplitCurves(ranking.roc(), *calibration, ranking.net_benefits()), caveat, ranking.lift()
    )


def _why_no_slope(ranking: Ranking) -> str:
    if not ranking.has_both:
        return f"{{}} in {'every' if ranking.n_yes else 'no'} row, so it has no AUC or calibration."
    cause = "are all alike" if len(ranking.logits) == 1 else "separate the outcome, or are extreme"
    return f"The predictions of {{}} {cause}, so they have no calibration slope."


def _confusion(counts: Floats, chosen: Any) -> Floats:
    chosen = chosen.astype(np.intp, copy=False)
    return np.array([np.bincount(chosen, column, counts.shape[1]) for column in counts.T], np.float64)


def are_training_rows(estimates: Estimates | None, rows: ScoredRows, log_loss: float) -> bool:
    """Other rows would not give the fit's likelihood to nine digits."""
    if estimates is None or estimates.nobs != len(rows.counts):
        return False
    return math.isclose(rows.log_binomial - log_loss * rows.counts.sum(), estimates.loglik, rel_tol=1e-9)
