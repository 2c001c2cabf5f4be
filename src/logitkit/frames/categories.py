"""Which of a design's columns code categories and nothing else."""

from logitkit.frames.design import Design
from logitkit.frames.factors import Categorical


def category_columns(design: Design, n_columns: int) -> list[int]:
    """Their positions in a matrix of `n_columns` that ends with the design's, after any constant of its own."""
    first = n_columns - design.n_columns
    return [
        first + column
        for term in design.terms
        if all(isinstance(design.factors[index], Categorical) for index in term.factors)
        for column in design.term_columns[term.name]
    ]
