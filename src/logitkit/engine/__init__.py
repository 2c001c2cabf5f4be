"""The one place that picks a solver and deals with aliased columns and separation."""

from logitkit.engine.boundary import approach_edge
from logitkit.engine.boundary import softened as with_barrier
from logitkit.engine.estimate import Fit
from logitkit.engine.fit import computing, fit, tolerance_for
from logitkit.engine.likelihood import maximize as maximize_likelihood
from logitkit.engine.problem import Problem
from logitkit.engine.separation import Separation
from logitkit.engine.textbook import solver_named

__all__ = [
    "Fit",
    "Problem",
    "Separation",
    "approach_edge",
    "computing",
    "fit",
    "maximize_likelihood",
    "solver_named",
    "tolerance_for",
    "with_barrier",
]
