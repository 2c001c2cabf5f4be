"""The old name of a module."""

from logitkit.engine.regularization_path import choose_alphas, fit_path  # noqa: F401
