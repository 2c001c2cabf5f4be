"""Which rows move a fit, and how its solver got there."""

from typing import Any

import numpy as np

from logitkit.plots.axes import GUIDE, axis, label, require_result

MAX_POINTS = 1500
N_NAMED = 3


def plot_influence(fit: Any, ax: Any = None) -> Any:
    """Residuals against leverage, sized by Cook's distance. The most influential rows are numbered, counting from 1.

    Of many rows, the most influential are drawn, with an even sample of the rest.
    """
    from logitkit.inference.influence import influence

    table, ax = influence(require_result(fit, "plot_influence")), axis(ax)
    hat, residuals, cooks = table["hat"], table["standardized"], np.nan_to_num(table["cooks"])
    ranked, half = np.argsort(-cooks, kind="stable"), MAX_POINTS // 2
    drawn = np.append(ranked[:half], ranked[half :: len(ranked) // half or 1])
    ax.axhline(0, **GUIDE)
    ax.scatter(hat[drawn], residuals[drawn], 6 + 150 * cooks[drawn] / (cooks.max() or 1), alpha=0.4, linewidths=0)
    origin = fit.training.rows.table.origin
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
        history = require_result(fit, "plot_convergence").require_training("plot_convergence").fit.solution.history
        losses = np.array(history) / sum(fit.statistics.class_totals)
    ax = axis(ax)
    ax.plot(np.arange(1, len(losses) + 1), losses, marker="o" if len(losses) <= 50 else "", markersize=4)
    ax.locator_params("x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    label(ax, "iteration", "objective per row")
    return ax
