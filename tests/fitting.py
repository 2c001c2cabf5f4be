"""Fit encoded data through the engine alone."""

import numpy as np

from logitkit.chunk import Chunk
from logitkit.engine import Problem
from logitkit.families import Binomial, Conditional, Multinomial, Ordinal
from logitkit.families.conditional import matched
from logitkit.links import LINKS
from logitkit.matrices import from_array
from logitkit.sources import MemorySource

FAMILIES = {name: Binomial(link) for name, link in LINKS.items()} | {
    "multinomial": Multinomial(3),
    "ordinal": Ordinal(4),
    "conditional": Conditional(),
}


def problem_of(family, X, y, weights=None, offset=None, strata=None, compiled=False):
    intercept = strata is None
    y = np.asarray(y, np.intp if isinstance(family, Multinomial | Ordinal) else np.float64)
    chunk = Chunk(from_array(X, intercept, compiled), y, weights, offset, strata)
    source = MemorySource(chunk if intercept else matched(chunk)[0], n_outputs=family.n_outputs)
    return Problem(source, family, intercept, lambda j: f"x{j - intercept}" if j >= intercept else "Intercept")
