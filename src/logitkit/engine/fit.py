"""The old name of a module."""

from logitkit.engine.accuracy import tolerance_for  # noqa: F401
