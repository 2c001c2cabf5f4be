"""A model's figures on one set of rows."""

import math
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.dataset.observations import Observations
from logitkit.design import as_table
from logitkit.design.design import numeric_design
from logitkit.design.values import as_level
from logitkit.errors import InputError
from logitkit.evaluation.predictions import Predictions, class_counts, mean_of_known
from logitkit.evaluation.ranking import Dependence, Ranking
from logitkit.evaluation.records import Evaluation, Figures
from logitkit.evaluation.rows import Scored, new_rows, own_rows, require_risks, weighed, with_outcome
from logitkit.inference.wald import critical_value
from logitkit.model.model import Model
from logitkit.privacy import Shareable
from logitkit.result import Result


class _Split(NamedTuple):
    figures: list[float]
    shown: dict[str, Any]
    curves: tuple[Floats, Floats]
    caveat: str  # with a place for the split's name


def evaluate(
    model: Model,
    data: Any,
    threshold: float | None,
    level: float,
    weights: str | None,
    outcome: str | None,
    reading: dict[str, Any],
) -> Evaluation:
    require_risks(model, "evaluate")
    threshold = _checked(model, threshold, level)
    for option, name in {"weights": weights, "outcome": outcome}.items():
        if name is not None and np.ndim(name):
            raise InputError(f"{option}= must be the name of a column. Add the values to the table and name them.")
    if data is not None:
        judged = with_outcome(model, outcome)
        return _judge(judged, new_rows(judged, data, weights, reading), threshold, level)
    if weights is not None or outcome is not None or reading:
        raise InputError("Without a table, evaluate uses the training rows as they were. Give a table, or no columns.")
    return _judge(model, own_rows(model), threshold, level)


def evaluate_scores(
    link: str, classes: Any, eta: Floats, codes: Any, weights: Floats | None, threshold: float | None, level: float
) -> Evaluation:
    """For a classifier: `eta` is its decision function, and `codes` the true labels' positions among `classes`."""
    kind, eta = ("binomial", eta) if eta.ndim == 1 else ("multinomial", eta[:, 1:] - eta[:, :1])
    model = Model(numeric_design([], True), kind, link, tuple(map(as_level, classes.tolist())), np.zeros(0), {})
    rows = Observations(as_table({}), codes, weights)
    if weights is not None:
        used = np.flatnonzero(weights > 0)
        eta, rows = eta[used], weighed(rows.take(used), None)
    scored = Scored(eta, class_counts(model, rows), False, [], dependence=Dependence(rows.sampling_weights))
    return _judge(model, scored, _checked(model, threshold, level), level)


def _checked(model: Model, threshold: Any, level: float) -> float | None:
    """The threshold to use."""
    critical_value(level)
    if threshold is None:
        return None if model.has_several_classes else 0.5
    if np.ndim(threshold):
        raise InputError("evaluate takes one table, which holds the outcome too. Add y to it as a column.")
    if model.has_several_classes:
        raise InputError("With several classes the likeliest is predicted, so threshold= does not apply. Drop it.")
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"The threshold must be a probability, from 0 to 1, not {threshold!r}.")
    return float(threshold)


def _judge(model: Model, rows: Scored, threshold: float | None, level: float) -> Evaluation:
    predictions, counts = Predictions(model, rows.eta), rows.counts
    names, notes = _split_names(model), list[str]()
    with threads.one_blas_thread():  # its threads would spin between the many short sums
        judged = dict(
            zip(
                names,
                predictions.by_split(
                    counts, partial(_split, predictions, level, rows.dependence.df_resid), rows.dependence
                ),
                strict=True,
            )
        )
        figures = predictions.figures(counts, [split.figures for split in judged.values()]).tolist()
        chosen = predictions.p.argmax(axis=0) if threshold is None else model.probabilities(rows.eta) >= threshold
        confusion = _confusion(counts, chosen)
    splits = {name: split.shown for name, split in judged.items()}
    notes += [split.caveat.format(name) for name, split in judged.items() if split.caveat]
    only = {} if threshold is None else next(iter(splits.values()))
    with np.errstate(invalid="ignore"):
        recalls, precisions = (confusion.diagonal() / confusion.sum(axis=axis) for axis in (1, 0))
    if only and math.isnan(precisions[1]):
        notes.append(f"No prediction is {threshold:g} or more, so there is no precision. Lower the threshold.")
    if model.link == "log" and (n_over := np.count_nonzero(rows.eta > 0)):
        notes.append(f"{n_over:,} predictions are over 1, as the log link allows. They count as 1.")
    if "cluster" in model.roles and not rows.dependence.clusters:
        notes.append("The AUC's interval treats these rows as independent, not as clustered.")
    in_the_large = mean_of_known(np.array([split["calibration_in_the_large"] for split in splits.values()]))
    return Evaluation(
        Figures(*figures),
        calibration_in_the_large=float(in_the_large),
        auc_se=only.get("auc_se", math.nan),
        auc_ci=only.get("auc_ci", (math.nan, math.nan)),
        level=level,
        threshold=threshold,
        classes=list(model.classes or ("failure", "success")),
        confusion=confusion,
        accuracy=float(confusion.trace() / confusion.sum()),
        sensitivity=float(recalls[1]) if only else math.nan,
        specificity=float(recalls[0]) if only else math.nan,
        precision=float(precisions[1]) if only else math.nan,
        splits=splits,
        nobs=len(counts),
        in_sample=rows.in_sample or _are_training_rows(model, rows, figures[0]),
        notes=[*rows.notes, *map(Shareable, notes)],
        curves={name: split.curves for name, split in judged.items()},
    )


def _split_names(model: Model) -> list[str]:
    outcome, classes = model.outcome, model.classes
    if classes is None:
        return [outcome]
    if model.model == "ordinal":
        return [f"{outcome} > {label}" for label in classes[:-1]]
    return [f"{outcome} = {label}" for label in (classes if model.has_several_classes else classes[1:])]


def _split(predictions: Predictions, level: float, df_resid: int | None, ranking: Ranking) -> _Split:
    figures, error = predictions.split_figures(ranking), ranking.auc_error()
    _, _, auc, ks, intercept, slope = figures
    shown = {
        "auc": auc,
        "auc_se": error,
        "auc_ci": tuple(np.clip(auc + critical_value(level, df_resid) * error * np.array([-1, 1]), 0, 1).tolist()),
        "ks": ks,
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "calibration_in_the_large": ranking.calibration_in_the_large(),
    }
    caveat = _why_no_slope(ranking) if math.isnan(slope) else ""
    return _Split(figures, shown, (ranking.roc(), ranking.calibration_groups(level)), caveat)


def _why_no_slope(ranking: Ranking) -> str:
    if not ranking.has_both:
        return f"{{}} in {'every' if ranking.n_yes else 'no'} row, so it has no AUC or calibration."
    cause = "are all alike" if len(ranking.logits) == 1 else "separate the outcome, or are extreme"
    return f"The predictions of {{}} {cause}, so they have no calibration slope."


def _confusion(counts: Floats, chosen: Any) -> Floats:
    chosen = chosen.astype(np.intp, copy=False)
    return np.array([np.bincount(chosen, column, counts.shape[1]) for column in counts.T], np.float64)


def _are_training_rows(model: Model, rows: Scored, log_loss: float) -> bool:
    """Other rows would not give the fit's likelihood to nine digits."""
    if not (isinstance(model, Result) and model.nobs == len(rows.counts)):
        return False
    return math.isclose(rows.log_ways - log_loss * rows.counts.sum(), model.loglik, rel_tol=1e-9)
