"""The new name of a module."""

from logitkit.engine.memory import ColumnMoments, Memory, remember  # noqa: F401
