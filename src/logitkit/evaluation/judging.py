"""A model's figures on one set of rows."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.evaluation.figures import Predictions, mean_of_known, split_figures, split_names
from logitkit.evaluation.printing import NAMES, Printed, figure, grid
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.rows import Scored, new_rows, own_rows, require_risks, with_outcome
from logitkit.result import Model, Result
from logitkit.result.render import Grid, grid_of
from logitkit.result.wald import critical_value


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Printed):
    """A weight of k counts as k rows, and so does a row of k trials. An undefined figure is NaN."""

    log_loss: float
    brier: float
    auc: float
    gini: float
    ks: float
    calibration_intercept: float
    calibration_slope: float
    calibration_in_the_large: float
    auc_se: float  # DeLong's; with several classes, see `splits`
    auc_ci: tuple[float, float]
    level: float
    threshold: float | None  # None with several classes, where the likeliest is predicted
    classes: list[Any]
    confusion: Floats  # a row for each true class, and a column for each predicted one
    accuracy: float
    sensitivity: float
    specificity: float
    precision: float
    splits: dict[str, dict[str, Any]]  # the figures of the event, of each class against the rest, or of each cut
    nobs: int
    in_sample: bool
    notes: list[str]
    curves: dict[str, tuple[Floats, Floats]] = field(metadata={"drawn": True})  # each split's ROC and calibration

    def to_dict(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self) if not each.metadata}
        return plain | {"confusion": self.confusion.tolist()}

    @property
    def title(self) -> str:
        if self.in_sample:
            return f"In-sample performance, on the {self.nobs:,} rows that the model was fitted to (optimistic)"
        return f"Performance on {self.nobs:,} rows"

    def grids(self) -> dict[str, Grid]:
        limits, known = f"{100 * self.level:g}% interval", {key: getattr(self, key) for key in NAMES}
        if self.threshold is None:
            known = {key: known[key] for key in list(known)[:-3]}
        columns = {"figure": [NAMES[key] for key in known], "value": list(map(figure, known.values()))}
        if math.isfinite(self.auc_se):
            columns[limits] = [_between(self.auc_ci) if key == "auc" else "" for key in known]
        grids = {"": grid(columns)}
        if self.threshold is None:
            columns = {"split": list(self.splits)}
            for key in ("auc", "auc_ci", "ks", "calibration_intercept", "calibration_slope"):
                show: Any = _between if key == "auc_ci" else figure
                columns[NAMES.get(key, limits)] = [show(split[key]) for split in self.splits.values()]
            grids["Each split of the classes into two"] = grid(columns)
        counts = {f"predicted {label}": self.confusion[:, k].tolist() for k, label in enumerate(self.classes)}
        rule = "the likeliest class" if self.threshold is None else f"the event at {self.threshold:g} or more"
        table = grid_of({"true": list(map(str, self.classes))} | counts)
        return grids | {f"Confusion matrix, predicting {rule}": table}


def _between(limits: tuple[float, float]) -> str:
    return f"{limits[0]:.4f} to {limits[1]:.4f}" if math.isfinite(limits[0]) else ""


def evaluate(
    model: Model,
    data: Any = None,
    threshold: float | None = None,
    level: float = 0.95,
    weights: str | None = None,
    outcome: str | None = None,
    **reading: Any,
) -> Evaluation:
    require_risks(model, "evaluate")
    critical_value(level)
    threshold = _checked_threshold(model, threshold)
    if data is None and (weights is not None or outcome is not None or reading):
        raise InputError("Without a table, evaluate uses the training rows as they were. Give a table, or no columns.")
    judged = model if data is None else with_outcome(model, outcome)
    rows = own_rows(model) if data is None else new_rows(judged, data, weights, reading)
    predictions, counts = Predictions(model, rows.eta), rows.counts
    rankings = dict(zip(split_names(judged), predictions.rankings(counts), strict=True))
    by_split = list(map(split_figures, rankings.values()))
    figures = predictions.figures(counts, by_split)
    splits = {name: _split(rankings[name], each, level) for name, each in zip(rankings, by_split, strict=True)}
    only = {} if threshold is None else next(iter(splits.values()))

    chosen = predictions.p.argmax(axis=1) if threshold is None else 1 * (predictions.p[:, 1] >= threshold)
    confusion = np.array([np.bincount(chosen, column, counts.shape[1]) for column in counts.T], np.float64)
    with np.errstate(invalid="ignore"):
        recalls, precisions = (confusion.diagonal() / confusion.sum(axis=axis) for axis in (1, 0))
    return Evaluation(
        *figures,
        calibration_in_the_large=float(
            mean_of_known(np.array([x["calibration_in_the_large"] for x in splits.values()]))
        ),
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
        in_sample=rows.in_sample or _are_training_rows(model, rows, figures.log_loss),
        notes=rows.notes + _caveats(model, rows, rankings, splits),
        curves={name: (ranking.roc(), ranking.calibration_groups(level)) for name, ranking in rankings.items()},
    )


def _checked_threshold(model: Model, threshold: Any) -> float | None:
    if threshold is None:
        return None if model.has_several_classes else 0.5
    if model.has_several_classes:
        raise InputError("With several classes the likeliest is predicted, so threshold= does not apply. Drop it.")
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise InputError(f"The threshold must be a probability, from 0 to 1, not {threshold!r}.")
    return float(threshold)


def _split(ranking: Ranking, figures: list[float], level: float) -> dict[str, Any]:
    (auc, ks, intercept, slope), error = figures, ranking.auc_error()
    limits = np.clip(auc + critical_value(level) * error * np.array([-1, 1]), 0, 1)
    return {
        "auc": auc,
        "auc_se": error,
        "auc_ci": tuple(limits.tolist()),
        "ks": ks,
        "calibration_intercept": intercept,
        "calibration_slope": slope,
        "calibration_in_the_large": ranking.calibration_in_the_large(),
    }


def _are_training_rows(model: Model, rows: Scored, log_loss: float) -> bool:
    """Other rows would not give the fit's likelihood to nine digits."""
    if not (isinstance(model, Result) and model.nobs == len(rows.counts)):
        return False
    return math.isclose(rows.log_ways - log_loss * rows.counts.sum(), model.loglik, rel_tol=1e-9)


def _caveats(model: Model, rows: Scored, rankings: dict[str, Ranking], splits: dict[str, Any]) -> list[str]:
    notes = []
    for name, ranking in rankings.items():
        if not ranking.has_both:
            notes.append(f"{name} in {'every' if ranking.yes.any() else 'no'} row, so it has no AUC or calibration.")
        elif math.isnan(splits[name]["calibration_slope"]):
            cause = "are all alike" if len(ranking.logits) == 1 else "separate the outcome, or are extreme"
            notes.append(f"The predictions of {name} {cause}, so they have no calibration slope.")
    if model.link == "log" and (n_over := np.count_nonzero(rows.eta > 0)):
        notes.append(f"{n_over:,} predictions are over 1, as the log link allows. They count as 1.")
    if "cluster" in model.sides:
        notes.append("The AUC's interval treats the rows as independent, not as clustered.")
    return notes
