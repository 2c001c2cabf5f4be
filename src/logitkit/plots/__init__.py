"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axis."""

from logitkit.plots.assessment import plot_calibration, plot_convergence, plot_influence, plot_roc
from logitkit.plots.effects import plot_effect, plot_forest

__all__ = ["plot_calibration", "plot_convergence", "plot_effect", "plot_forest", "plot_influence", "plot_roc"]
