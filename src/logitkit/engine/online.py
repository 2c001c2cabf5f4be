"""The old name of a module."""

from logitkit.engine.batches import Update, update  # noqa: F401
