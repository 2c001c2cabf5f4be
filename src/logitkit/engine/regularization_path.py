"""The new name of a module."""

from logitkit.engine.folds import Fold, log_losses  # noqa: F401
from logitkit.engine.path import choose_alphas, fit_path  # noqa: F401
