"""Likelihoods. A family reaches the data only through a matrix's products."""

from logitkit.families.base import Family, Local
from logitkit.families.binomial import Binomial
from logitkit.families.conditional import Conditional
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal

__all__ = ["Binomial", "Conditional", "Family", "Local", "Multinomial", "Ordinal"]
