"""The new name of a module."""

from logitkit.engine.online import Update, update  # noqa: F401
