"""Likelihoods. A family reaches the data only through a matrix's products."""

from logitkit.families.base import ChunkLoss, Family
from logitkit.families.binomial import Binomial
from logitkit.families.conditional import Conditional
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal

__all__ = ["Binomial", "ChunkLoss", "Conditional", "Family", "Multinomial", "Ordinal"]
