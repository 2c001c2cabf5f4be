"""Storage for a design matrix."""

from logitkit.matrices.base import Matrix
from logitkit.matrices.blocks import Block, Indicators
from logitkit.matrices.build import for_fitting, from_array, from_blocks

__all__ = ["Block", "Indicators", "Matrix", "for_fitting", "from_array", "from_blocks"]
