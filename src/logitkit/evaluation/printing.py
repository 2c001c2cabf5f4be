"""Evaluations as text and as HTML."""

import math

from logitkit.result import render
from logitkit.result.render import Grid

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
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
}


def figure(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:z.4f}"


def grid(columns: dict[str, list[str]]) -> Grid:
    """Labels, then formatted numbers."""
    return Grid(list(columns), list(columns.values()), [place > 0 for place in range(len(columns))])


class Printed:
    notes: list[str]

    @property
    def title(self) -> str:
        raise NotImplementedError

    def grids(self) -> dict[str, Grid]:
        """Each table, by its caption. The first has none."""
        raise NotImplementedError

    def tables(self) -> str:
        """The text, without the notes."""
        tables = (f"{caption}\n{render.text_table(table)}" for caption, table in self.grids().items())
        return self.title + "\n" + "\n\n".join(tables)

    def __repr__(self) -> str:
        return "\n".join([self.tables(), "", *(f"- {render.printable(note)}" for note in self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        tables = [f"<p>{caption}</p>{render.html_table(table)}" for caption, table in self.grids().items()]
        notes = [f"<p>{render.as_html(note)}</p>" for note in self.notes]
        return "\n".join([f"<div><h4>{self.title}</h4>", *tables, *notes, "</div>"])
