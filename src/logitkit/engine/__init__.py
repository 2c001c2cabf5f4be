"""From a `Problem` to a `Fit`: the one place that picks a solver and deals with aliased columns and separation.

The problem           problem, scaling
The way in and out    fitting, fitted, accuracy
Maximum likelihood    likelihood, aliasing
Separation            separation, recession, linear_program
Firth's method        firth
Penalties             penalized, ridge, reference_levels, unpenalized_columns, regularization_path
Choosing alpha        alpha, criteria, leverage
Batches               batches, batch_memory, batch_penalty, sorted_batches
Textbook solvers      textbook
"""

from logitkit.engine.accuracy import tolerance_for
from logitkit.engine.fitted import Fit
from logitkit.engine.fitting import fit
from logitkit.engine.likelihood import approach_edge, maximize_likelihood, with_barrier
from logitkit.engine.problem import Problem, computing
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
