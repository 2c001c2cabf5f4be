"""Checks of a fit: how well it predicts, which rows move it, and how its solver got there."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.evaluation import Evaluation, evaluate
from logitkit.evaluation.ranking import BULK, THRESHOLDS
from logitkit.inference.diagnostics import influence
from logitkit.plots.axes import GUIDE, MAX_LINES, axis, estimates_of, label, legend, shortened
from logitkit.render import format_interval

MAX_POINTS = 1500
N_NAMED = 3
N_SMOOTHED = 101  # points along a curve
MIN_SMOOTHED = 11  # distinct predictions; ten or fewer are all shown by the groups
SPAN = 2 / 3  # the share of the predictions that each local line is fitted to, as in R's lowess
MAX_THRESHOLD = 0.95  # past it, one false positive outweighs so many true ones that a curve is noise


def plot_roc(fit: Any, data: Any = None, ax: Any = None) -> Any:
    """The ROC curve of an `Evaluation`, or of a result on the table `data` or else on its training rows."""
    evaluation, ax = _unit_square(fit, data, ax)
    handles, names = [], []
    for name, (roc, *_) in islice(evaluation.curves.items(), MAX_LINES):
        handles += ax.plot(*roc)
        area = f"AUC {evaluation.splits[name]['auc']:.3f}" if roc.size else "no AUC"
        names.append(f"{shortened(name, 26)}: {area}")
    legend(ax, handles, names, loc="lower right")
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    label(ax, "false positive rate (1 - specificity)", "true positive rate (sensitivity)")
    return ax


def plot_calibration(fit: Any, data: Any = None, ax: Any = None) -> Any:
    """The observed share against the prediction: in ten groups with Wilson's limits, and as a smooth curve.

    With two classes, a histogram below shows the predictions of events (up) and of the rest. Arguments as `plot_roc`.
    """
    evaluation, ax = _unit_square(fit, data, ax)
    curves, handles, top = dict(islice(evaluation.curves.items(), MAX_LINES)), [], 0.0
    for split in curves.values():
        (predicted, seen, lower, upper), smooth = split.calibration_groups, _smoothed(*split.fine_groups)
        handles += ax.plot(predicted, seen, "o", markersize=4)
        ax.vlines(predicted, lower, upper, color=handles[-1].get_color(), linewidth=1, alpha=0.5)
        ax.plot(*smooth, color=handles[-1].get_color(), linewidth=1.4)
        top = max(top, predicted.max(), upper.max(), smooth.max(initial=0))
    limits = (-0.02 * top, 1.04 * top)  # a rare event would otherwise fill one corner
    ax.set(xlim=limits, ylim=limits)
    if evaluation.threshold is None or not split.histogram.size:
        legend(ax, handles, curves, loc="upper left")
    else:
        _draw_histogram(ax, split.histogram, top)
        _print_calibration(ax, evaluation)
    label(ax, "predicted probability", "observed share")
    return ax


def _smoothed(predicted: Floats, seen: Floats, weights: Floats) -> Floats:
    """Cleveland's lowess, without its steps against outliers, which an event would count as. Rows of x and y."""
    if len(predicted) < MIN_SMOOTHED:
        return np.empty((2, 0))
    x = np.linspace(np.quantile(predicted, 1 - BULK), np.quantile(predicted, BULK), N_SMOOTHED)
    offsets = predicted - x[:, None]
    spans = np.quantile(np.abs(offsets), SPAN, axis=1, keepdims=True)
    with np.errstate(all="ignore"):  # predictions that differ by rounding alone leave a gap
        nearness = weights * np.clip(1 - np.abs(offsets / spans) ** 3, 0, None) ** 3
        nearness /= nearness.sum(axis=1, keepdims=True)
        centres = (nearness * offsets).sum(axis=1)
        centred = offsets - centres[:, None]
        slopes = (nearness * centred) @ seen / (nearness * centred**2).sum(axis=1)
        y = nearness @ seen - slopes * centres
    return np.array([x, np.clip(y, 0, 1)])[:, np.isfinite(y)]


def _draw_histogram(ax: Any, histogram: Floats, top: float) -> None:
    """In a strip under 0, where it hides nothing. Each class has its own scale, since events may be rare."""
    (edges, no, yes), height = histogram, 0.07 * top
    base = -0.03 * top - height
    for bars, sign, colour in [(yes, 1, "C0"), (no, -1, "0.6")]:
        heights = base + sign * height * bars / (bars.max() or 1)
        ax.stairs(heights, np.append(0, edges), baseline=base, fill=True, color=colour, linewidth=0)
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= 1.04 * top])
    for name, place in [("events", base + height / 2), ("others", base - height / 2)]:
        where = {"xycoords": ("axes fraction", "data"), "xytext": (-4, 0), "textcoords": "offset points"}
        ax.annotate(name, (0, place), ha="right", va="center", size="x-small", color="0.4", **where)
    ax.set_ylim(base - 1.2 * height, 1.04 * top)


def _print_calibration(ax: Any, evaluation: Evaluation) -> None:
    names = {"calibration_in_the_large": "calibration in the large", "calibration_slope": "slope", "auc": "AUC"}
    figures = {name: (getattr(evaluation, key), *getattr(evaluation, f"{key}_ci")) for key, name in names.items()}
    # Rounded first, so that an in-sample 1e-16 is printed as 0.
    lines = [f"{name} {format_interval(*np.round(x, 8) + 0.0)}" for name, x in figures.items() if not np.isnan(x[0])]
    ax.text(0.03, 0.97, "\n".join(lines), transform=ax.transAxes, va="top", size="small", linespacing=1.4)


def plot_decision_curve(fit: Any, data: Any = None, ax: Any = None, thresholds: Any = None) -> Any:
    """The net benefit of treating the rows predicted at each threshold or more, against treating all or none.

    `fit` is as in `plot_roc`, or a dict of those by name. By default, thresholds run until no model has a benefit.
    """
    named = fit if isinstance(fit, Mapping) else {"model": fit}
    evaluations = [_evaluation(each, data) for each in named.values()]
    if len({(each.nobs, *each.confusion.sum(axis=1).round(6)) for each in evaluations}) != 1:
        raise InputError(
            "Net benefits can be compared only on the same rows. Give one or more models, and a table without the "
            "rows that any of them finds incomplete."
        )
    known = [each.decision_curve(THRESHOLDS) for each in evaluations]
    prevalence = evaluations[0].confusion[1].sum() / evaluations[0].confusion.sum()
    if thresholds is None:
        has_benefit = np.any([curve["net_benefit"] > 0.01 * prevalence for curve in known], axis=0)
        last = min(max(1.1 * THRESHOLDS[has_benefit].max(initial=0), 2 * prevalence, THRESHOLDS[0]), MAX_THRESHOLD)
        thresholds = np.linspace(0, last, N_SMOOTHED)[1:]
    curves, ax = [each.decision_curve(thresholds) for each in evaluations], axis(ax, (5.6, 4.0))
    handles = [ax.plot(curve["threshold"], curve["net_benefit"], zorder=3)[0] for curve in curves]
    handles += ax.plot(curves[0]["threshold"], curves[0]["treat_all"], color="0.55", linewidth=1)
    handles += ax.plot(curves[0]["threshold"], np.zeros(len(curves[0]["threshold"])), color="0.1", linewidth=1)
    legend(ax, handles, [*map(str, named), "treat all", "treat none"], loc="upper right")
    ax.set_ylim(-0.15 * (prevalence or 1), 1.08 * (prevalence or 1))
    _mark_in_sample(ax, any(each.in_sample for each in evaluations))
    label(ax, "threshold probability", "net benefit")
    return ax


def _evaluation(fit: Any, data: Any) -> Evaluation:
    if not (isinstance(fit, Evaluation) or hasattr(fit, "estimates")):
        raise InputError("This plot draws a result or an evaluation. For a classifier, pass model.evaluate(X, y).")
    return fit if isinstance(fit, Evaluation) else evaluate(fit.estimates, data)


def _unit_square(fit: Any, data: Any, ax: Any) -> tuple[Evaluation, Any]:
    """The evaluation to draw, and an axis with the diagonal."""
    evaluation, ax = _evaluation(fit, data), axis(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], **GUIDE)
    _mark_in_sample(ax, evaluation.in_sample)
    return evaluation, ax


def _mark_in_sample(ax: Any, in_sample: bool) -> None:
    ax.set_title("in-sample" if in_sample else "", loc="right", fontsize="small", color="0.4")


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
