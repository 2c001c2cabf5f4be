"""A ridge that treats a category's reference level like its others.

With the reference left out, a ridge pulls every level toward that one, which may be an odd one. So it gets a column for
the length of the fit, and its coefficient then moves into the intercept. No probability changes on the way back.
"""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem


def with_reference_columns(problem: Problem) -> Problem:
    """The problem with a column at the end for each of its `reduced_categories`."""
    n_columns, spans = problem.source.n_columns, problem.reduced_categories
    added = n_columns + np.arange(len(spans))

    def extended(chunk: Chunk) -> Chunk:
        matrix, columns = chunk.matrix, np.arange(n_columns)
        values = np.array(
            [1 - matrix.matvec(1.0 * ((span.start <= columns) & (columns < span.stop))) for span in spans]
        )
        return chunk.with_matrix(matrix.select(np.pad(columns, (0, len(spans)))).with_columns(added, values))

    whole = replace(
        problem,
        source=problem.source.map(extended),
        name=lambda column: problem.name(column) if column < n_columns else "a reference level",
        reduced_categories=(),
    )
    whole.class_totals = problem.class_totals
    return whole


def without_reference_columns(problem: Problem, params: Floats) -> Floats:
    """From the parameters of `with_reference_columns(problem)` to those of `problem`."""
    family = problem.family
    coef, references = np.hsplit(family.coef(params).copy(), [problem.source.n_columns])
    for span, reference in zip(problem.reduced_categories, references.T, strict=True):
        coef[:, span.start : span.stop] -= reference[:, None]
        coef[:, 0] += reference
    return np.append(coef, params[len(params) - family.n_extras :])
