"""The function that solvers minimise: a family's loss summed over a source, in working coordinates."""

from logitkit.objective.basis import Basis
from logitkit.objective.curvature import MAX_DENSE_PARAMS, Cholesky, Curvature
from logitkit.objective.firth import FirthObjective
from logitkit.objective.smooth import Objective, Point

__all__ = ["MAX_DENSE_PARAMS", "Basis", "Cholesky", "Curvature", "FirthObjective", "Objective", "Point"]
