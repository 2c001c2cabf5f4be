"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axis."""

from logitkit.plots.diagnostics import plot_convergence, plot_influence
from logitkit.plots.effects import plot_effect
from logitkit.plots.forest import plot_forest
from logitkit.plots.performance import plot_calibration, plot_roc

__all__ = ["plot_calibration", "plot_convergence", "plot_effect", "plot_forest", "plot_influence", "plot_roc"]
