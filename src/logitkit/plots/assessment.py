"""Checks of a fit: how well it predicts, which rows move it, and how its solver got there."""

from itertools import islice
from typing import Any

import numpy as np

from logitkit.errors import InputError
from logitkit.evaluation import Evaluation, evaluate
from logitkit.inference.diagnostics import influence
from logitkit.plots.axes import GUIDE, MAX_LINES, axis, estimates_of, label, legend, shortened

MAX_POINTS = 1500
N_NAMED = 3


def plot_roc(fit: Any, data: Any = None, ax: Any = None) -> Any:
    """The ROC curve of an `Evaluation`, or of a result on the table `data` or else on its training rows."""
    evaluation, ax = _unit_square(fit, data, ax)
    handles, names = [], []
    for name, (roc, _) in islice(evaluation.curves.items(), MAX_LINES):
        handles += ax.plot(*roc)
        area = f"AUC {evaluation.splits[name]['auc']:.3f}" if roc.size else "no AUC"
        names.append(f"{shortened(name, 26)}: {area}")
    legend(ax, handles, names, loc="lower right")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    label(ax, "false positive rate (1 - specificity)", "true positive rate (sensitivity)")
    return ax


def plot_calibration(fit: Any, data: Any = None, ax: Any = None) -> Any:
    """The observed share against the mean prediction in ten groups, with Wilson's limits. Arguments as `plot_roc`."""
    evaluation, ax = _unit_square(fit, data, ax)
    curves, handles, top = dict(islice(evaluation.curves.items(), MAX_LINES)), [], 0.0
    for _, (predicted, seen, lower, upper) in curves.values():
        handles += ax.plot(predicted, seen, marker="o", markersize=4, linewidth=1)
        ax.vlines(predicted, lower, upper, color=handles[-1].get_color(), linewidth=1, alpha=0.5)
        top = max(top, predicted.max(), upper.max())
    legend(ax, handles, curves, loc="upper left")
    limits = (-0.02 * top, 1.04 * top)  # a rare event would otherwise fill one corner
    ax.set(xlim=limits, ylim=limits)
    label(ax, "predicted probability", "observed share")
    return ax


def _unit_square(fit: Any, data: Any, ax: Any) -> tuple[Evaluation, Any]:
    """The evaluation to draw, and an axis with the diagonal."""
    if not (isinstance(fit, Evaluation) or hasattr(fit, "estimates")):
        raise InputError("This plot draws a result or an evaluation. For a classifier, pass model.evaluate(X, y).")
    evaluation = fit if isinstance(fit, Evaluation) else evaluate(fit.estimates, data)
    ax = axis(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set_title("in-sample" if evaluation.in_sample else "", loc="right", fontsize="small", color="0.4")
    return evaluation, ax


def plot_influence(fit: Any, ax: Any = None) -> Any:
    """Residuals against leverage, sized by Cook's distance. The most influential rows are numbered, counting from 1.

    Of many rows, the most influential are drawn, with an even sample of the rest.
    """
    estimates = estimates_of(fit, "plot_influence")
    table, ax = influence(estimates), axis(ax)
    hat, residuals, cooks = table["hat"], table["standardized"], np.nan_to_num(table["cooks"])
    ranked, half = np.argsort(-cooks, kind="stable"), MAX_POINTS // 2
    drawn = np.append(ranked[:half], ranked[half :: len(ranked) // half or 1])
    ax.axhline(0, **GUIDE)
    ax.scatter(hat[drawn], residuals[drawn], 6 + 150 * cooks[drawn] / (cooks.max() or 1), alpha=0.4, linewidths=0)
    origin = estimates.require_rows("plot_influence").table.origin
    for place, row in enumerate(ranked[:N_NAMED]):
        number, lift = (row if origin is None else origin[row]) + 1, (7, -13, 7)[place]
        where = {"xytext": (-4 if place < 2 else 4, lift), "textcoords": "offset points"}
        ax.annotate(f"{number:,}", (hat[row], residuals[row]), ha="right" if place < 2 else "left", size=8, **where)
    ax.margins(0.08, 0.1)
    ax.locator_params("x", nbins=5)
    label(ax, "leverage", "standardised deviance residual")
    return ax


def plot_convergence(fit: Any, ax: Any = None) -> Any:
    """The objective per row after each iteration, of a result or of a fitted `LogitRegression`."""
    if hasattr(fit, "history_"):
        losses = fit.history_
    else:
        estimates = estimates_of(fit, "plot_convergence")
        history = estimates.require_optimum("plot_convergence").fit.solution.history
        losses = np.array(history) / sum(estimates.statistics.class_totals)
    ax = axis(ax)
    ax.plot(np.arange(1, len(losses) + 1), losses, marker="o" if len(losses) <= 50 else "", markersize=4)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    label(ax, "iteration", "objective per row")
    return ax
