"""What `evaluate` and `validate` return, and how it prints."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from logitkit import render
from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.render import Grid

NAMES = {
    "log_loss": "Log-loss",
    "brier": "Brier score",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "calibration_in_the_large": "Calibration in the large",
    "accuracy": "Accuracy",
}
RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "precision": "Precision"}  # of two classes only
WITH_LIMITS = ("auc", "calibration_intercept", "calibration_slope", "calibration_in_the_large")  # each has its _ci
NO_LIMITS = (math.nan, math.nan)
LIFT_DECIMALS = {"count": 1, "events": 1, "event_rate": 4, "lift": 2, "share_of_events": 3, "cumulative_lift": 2}


class Figures(NamedTuple):
    """The figures that need no threshold, which are those that `validate` corrects."""

    log_loss: float
    brier: float
    auc: float
    gini: float
    ks: float
    calibration_intercept: float
    calibration_slope: float


class SplitCurves(NamedTuple):
    """What the plots draw of one split. The method of `Ranking` that each is named for describes its rows."""

    roc: Floats
    calibration_groups: Floats
    fine_groups: Floats = np.empty((3, 0))
    histogram: Floats = np.empty((3, 0))
    net_benefits: Floats = np.empty((3, 0))


class Printed(ABC):
    notes: list[str]

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def grids(self) -> dict[str, Grid]:
        """Each table, by its caption. The first has none."""

    def tables(self) -> str:
        """The text, without the notes."""
        tables = (f"{caption}\n{render.text_table(table)}" for caption, table in self.grids().items())
        return self.title + "\n" + "\n\n".join(tables)

    def __repr__(self) -> str:
        return "\n".join([self.tables(), "", *(f"- {render.printable(note)}" for note in self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        tables = [
            f"<p>{render.as_html(caption)}</p>{render.html_table(table)}" for caption, table in self.grids().items()
        ]
        notes = [f"<p>{render.as_html(note)}</p>" for note in self.notes]
        return "\n".join([f"<div><h4>{render.as_html(self.title)}</h4>", *tables, *notes, "</div>"])


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Printed):
    """A model's performance on some rows. Print it, or read the fields, which docs/evaluation.md defines.

    A weight of k counts as k rows, and so does a row of k trials. An undefined figure is NaN, and `notes` say why.
    """

    figures: Figures  # each is an attribute of the evaluation too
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
    lift: dict[str, list[float]]  # the columns of a table by decile of the prediction; empty unless two classes occur
    nobs: int
    in_sample: bool
    notes: list[str]
    curves: dict[str, SplitCurves]
    # Wald's limits. With several classes, these too are in `splits`.
    calibration_intercept_ci: tuple[float, float] = NO_LIMITS
    calibration_slope_ci: tuple[float, float] = NO_LIMITS
    calibration_in_the_large_ci: tuple[float, float] = NO_LIMITS

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle has no lift, and only the first two of each split's curves."""
        curves = {name: SplitCurves(*split) for name, split in state["curves"].items()}
        vars(self).update({"lift": {}} | state | {"curves": curves})

    def __getattr__(self, name: str) -> float:
        return getattr(self.figures, name) if name in Figures._fields else object.__getattribute__(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Figures._fields]

    def to_dict(self) -> dict[str, Any]:
        """The figures and the other fields as plain data, without the `curves`."""
        others = [field.name for field in fields(self) if field.name not in ("figures", "curves")]
        plain = {name: getattr(self, name) for name in (*Figures._fields, *others)}
        return plain | {"confusion": self.confusion.tolist()}

    def decision_curve(self, thresholds: Any = None) -> dict[str, Floats]:
        """Columns: `threshold`, the `net_benefit` of treating the rows predicted at that or more, and `treat_all`.

        The thresholds are 0.01 to 0.99 unless given, and are rounded to three decimals, or to two digits under 0.01.
        """
        if self.threshold is None:
            raise InputError("A decision curve needs two classes. Fit the one event that would be treated.")
        wanted = np.ravel(np.arange(1, 100) / 100 if thresholds is None else thresholds)
        if wanted.dtype.kind != "f" or not (len(wanted) and np.all((wanted > 0) & (wanted < 1))):
            raise InputError(f"The thresholds must be probabilities between 0 and 1, not {thresholds!r}.")
        (curves,) = self.curves.values()
        if not len(known := curves.net_benefits[0]):
            raise InputError("This evaluation was pickled without a decision curve. Evaluate the model again.")
        nearest = np.searchsorted((known[1:] + known[:-1]) / 2, wanted)
        return dict(zip(("threshold", "net_benefit", "treat_all"), curves.net_benefits[:, nearest], strict=True))

    @property
    def title(self) -> str:
        if self.in_sample:
            return f"In-sample performance, on the {self.nobs:,} rows that the model was fitted to (optimistic)"
        return f"Performance on {self.nobs:,} rows"

    def grids(self) -> dict[str, Grid]:
        limits, names = f"{100 * self.level:g}% interval", NAMES if self.threshold is None else NAMES | RATES
        columns = {"figure": list(names.values()), "value": [_figure(getattr(self, key)) for key in names]}
        if math.isfinite(self.auc_se):
            columns[limits] = [_between(getattr(self, f"{key}_ci")) if key in WITH_LIMITS else "" for key in names]
        grids = {"": _grid(columns)}
        if self.threshold is None:
            columns = {"split": list(self.splits)}
            for key in ("auc", "auc_ci", "ks", "calibration_intercept", "calibration_slope"):
                show: Any = _between if key == "auc_ci" else _figure
                columns[NAMES.get(key, limits)] = [show(split[key]) for split in self.splits.values()]
            grids["Each split of the classes into two"] = _grid(columns)
        counts = {f"predicted {label}": self.confusion[:, k].tolist() for k, label in enumerate(self.classes)}
        rule = "the likeliest class" if self.threshold is None else f"the event at {self.threshold:g} or more"
        table = render.grid_of({"true": list(map(str, self.classes))} | counts)
        grids[f"Confusion matrix, predicting {rule}"] = table
        if self.lift:
            columns = {"decile": list(map(str, self.lift["decile"]))}
            for key, decimals in LIFT_DECIMALS.items():
                is_whole = key in ("count", "events") and all(round(x, 6).is_integer() for x in self.lift[key])
                columns[key.replace("_", " ")] = [f"{x:,.{0 if is_whole else decimals}f}" for x in self.lift[key]]
            grids["Lift by decile, the likeliest first"] = _grid(columns)
        return grids


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Printed):
    """In-sample figures and their correction for optimism. Print it, or read a figure such as `corrected.auc`."""

    apparent: Figures  # in-sample
    optimism: Figures
    corrected: Figures  # apparent - optimism
    bootstrap: int
    n_failed: int  # refits that gave no model, and are left out
    n_separated: int  # refits that needed the remedy for separation, and are kept
    notes: list[str]
    folds: int | None = None  # of a cross-validation, whose `bootstrap` is 0

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain data."""
        return {name: x._asdict() if isinstance(x, Figures) else x for name, x in vars(self).items()}

    @property
    def title(self) -> str:
        method = f"{self.folds}-fold cross-validation" if self.folds else f"{self.bootstrap:,} bootstrap refits"
        return f"Performance corrected for optimism, by {method} ({self.n_failed:,} failed)"

    def grids(self) -> dict[str, Grid]:
        columns = {"in-sample": self.apparent, "optimism": self.optimism, "corrected": self.corrected}
        shown = {name: list(map(_figure, figures)) for name, figures in columns.items()}
        return {"": _grid({"figure": [NAMES[key] for key in Figures._fields]} | shown)}


def _figure(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:z.4f}"


def _between(limits: tuple[float, float]) -> str:
    return f"{limits[0]:z.4f} to {limits[1]:z.4f}" if math.isfinite(limits[0]) else ""


def _grid(columns: dict[str, list[str]]) -> Grid:
    """Labels, then formatted numbers."""
    return Grid(list(columns), list(columns.values()), [place > 0 for place in range(len(columns))])
