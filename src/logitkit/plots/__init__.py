"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axis."""

from logitkit.plots.assessment import plot_calibration, plot_convergence, plot_decision_curve, plot_influence, plot_roc
from logitkit.plots.caterpillar import plot_random_effects
from logitkit.plots.effects import plot_effect, plot_spline
from logitkit.plots.forest import plot_forest
from logitkit.plots.screens import plot_qq, plot_volcano
from logitkit.plots.subgroups import plot_subgroups

__all__ = [
    "plot_calibration",
    "plot_convergence",
    "plot_decision_curve",
    "plot_effect",
    "plot_forest",
    "plot_influence",
    "plot_qq",
    "plot_random_effects",
    "plot_roc",
    "plot_spline",
    "plot_subgroups",
    "plot_volcano",
]
