"""From a fit and its training rows to standard errors, tests, intervals, margins and diagnostics.

    settings = Settings(...)                                what was asked for, checked
    sampling.settle(settings, ...)                          what the weights mean, and which covariance follows
    fit_in_memory(settings, facts, observations, matrix)    for rows in memory: it builds the arguments of
    fit_result(settings, facts, problem, parts)             which works wherever the rows are

`Result.training` keeps these, and can `refit` the model on resampled rows.
"""

from logitkit.inference.assemble import fit_result
from logitkit.inference.memory import fit_in_memory, problem_of
from logitkit.inference.observations import Observations
from logitkit.inference.settings import Settings
from logitkit.inference.training import Facts, Training

__all__ = ["Facts", "Observations", "Settings", "Training", "fit_in_memory", "fit_result", "problem_of"]
