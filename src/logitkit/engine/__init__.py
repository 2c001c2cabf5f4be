"""The one place that picks a solver and deals with aliased columns and separation."""

from logitkit.engine.estimate import Fit
from logitkit.engine.fit import computing, fit
from logitkit.engine.problem import Problem
from logitkit.engine.separation import Separation

__all__ = ["Fit", "Problem", "Separation", "computing", "fit"]
