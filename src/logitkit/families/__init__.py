"""Likelihoods, one class each. A family reaches the data only through a matrix's products."""

from logitkit.families.base import ChunkLoss, Family
from logitkit.families.binomial import Binomial
from logitkit.families.conditional import Conditional
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal
from logitkit.links import link_named

__all__ = ["FAMILIES", "Binomial", "ChunkLoss", "Conditional", "Family", "Multinomial", "Ordinal", "family_named"]

FAMILIES: dict[str, type[Family]] = {kind.name: kind for kind in (Binomial, Multinomial, Ordinal, Conditional)}


def family_named(name: str, n_classes: int = 2, link: str = "logit") -> Family:
    return FAMILIES[name].of(n_classes, link_named(link))
