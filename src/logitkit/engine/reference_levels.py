"""Give each category's reference level a column of its own, and take that column away again after the fit."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem


def with_reference_columns(problem: Problem) -> Problem:
    """The problem with a column at the end for each of its `reduced_categories`."""
    n_columns, spans = problem.source.n_columns, problem.reduced_categories
    added = n_columns + np.arange(len(spans))
    total = 1.0 if problem.intercept else 0.0  # of a category's columns; matched rows are differences within strata

    def extended(chunk: Chunk) -> Chunk:
        matrix, columns = chunk.matrix, np.arange(n_columns)
        values = np.array([total - matrix.matvec(np.isin(columns, span).astype(np.float64)) for span in spans])
        return chunk.with_matrix(matrix.select(np.pad(columns, (0, len(spans)))).with_columns(added, values))

    return replace(
        problem,
        source=problem.source.map(extended),
        name=lambda column: problem.name(column) if column < n_columns else "a reference level",
        categories=[*problem.categories, *added],
        reduced_categories=(),
    ).with_class_totals(problem.class_totals)


def without_reference_columns(problem: Problem, params: Floats) -> Floats:
    """From the parameters of `with_reference_columns(problem)` to those of `problem`."""
    family = problem.family
    coef, references = np.hsplit(family.coef(params).copy(), [problem.source.n_columns])
    for span, reference in zip(problem.reduced_categories, references.T, strict=True):
        coef[:, span.start : span.stop] -= reference[:, None]
        if problem.intercept:
            coef[:, 0] += reference
    return np.append(coef, params[len(params) - family.n_extras :])
