"""ROC and calibration curves. With several classes, there is one for each split into two."""

from itertools import islice
from typing import Any

from logitkit.errors import InputError
from logitkit.model.model import Model
from logitkit.plots.axes import GUIDE, MAX_LINES, axis, label, legend, shortened


def plot_roc(fit: Any, data: Any = None, ax: Any = None) -> Any:
    """The ROC curve of an `Evaluation`, or of a result on the table `data` or else on its training rows."""
    evaluation, ax = _start(fit, data, ax)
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
    evaluation, ax = _start(fit, data, ax)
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


def _start(fit: Any, data: Any, ax: Any) -> tuple[Any, Any]:
    if not (isinstance(fit, Model) or hasattr(fit, "curves")):
        raise InputError("This plot draws a result or an evaluation. For a classifier, pass model.evaluate(X, y).")
    evaluation, ax = fit.evaluate(data) if isinstance(fit, Model) else fit, axis(ax, (4.8, 4.8))
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set_title("in-sample" if evaluation.in_sample else "", loc="right", fontsize="small", color="0.4")
    return evaluation, ax
