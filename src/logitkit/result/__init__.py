"""What a formula fit returns."""

from logitkit.result.result import Result

__all__ = ["Result"]
