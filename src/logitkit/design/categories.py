"""Which of a design's columns code categories and nothing else."""

from logitkit.design.design import Design
from logitkit.design.factors import Categorical


def category_columns(design: Design, n_columns: int) -> list[int]:
    """Their positions in a matrix of `n_columns` that ends with the design's, after any constant of its own."""
    first = n_columns - design.n_columns
    return [
        first + column
        for term in design.terms
        if all(isinstance(design.factors[index], Categorical) for index in term.factors)
        for column in design.term_columns[term.name]
    ]


def reduced_categories(design: Design, n_columns: int) -> list[range]:
    """Likewise, the positions of each category of three or more levels whose reference level has no column."""
    first = n_columns - design.n_columns
    return [
        range(first + span.start, first + span.stop)
        for term, span in zip(design.terms, design.term_columns.values(), strict=True)
        if isinstance(factor := design.factors[term.factors[0]], Categorical)
        and len(term.factors) == 1
        and 2 <= len(span) < factor.width()
    ]
