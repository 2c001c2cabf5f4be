"""Where the chunks of a data set live."""

from logitkit.sources.base import Source, Summable
from logitkit.sources.memory import MemorySource

__all__ = ["MemorySource", "Source", "Summable"]
