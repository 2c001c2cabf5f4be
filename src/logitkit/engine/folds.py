"""The old name of a module."""

from logitkit.engine.regularization_path import Fold, log_losses  # noqa: F401
