"""The old name of a module."""

from logitkit.engine.likelihood import approach_edge, with_barrier  # noqa: F401

softened = with_barrier
