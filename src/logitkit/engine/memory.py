"""The old name of a module."""

from logitkit.engine.batch_memory import ColumnMoments, Memory, remember  # noqa: F401
