"""Names that tell a column of the table apart from a term or a coefficient that happens to be spelt alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from logitkit.design.design import INTERCEPT, Design
from logitkit.design.factors import Factor

MARKS_OF_TERMS = re.compile(r"[(\[:<>=+\-*/^ ]")  # every name that the design makes up has one, apart from INTERCEPT


def term_name(factors: Sequence[Factor]) -> str:
    """A name that holds a colon is quoted, so that the column `a:b` and the interaction a:b are different terms."""
    return ":".join([f"`{f.name}`" if ":" in f.name and f.name == f.expr.value else f.name for f in factors])


def with_distinct_names(design: Design) -> Design:
    """A column such as `Intercept` or `log(z)` goes in backticks if anything else in the design has its name."""
    suspects = [
        index
        for index, factor in enumerate(design.factors)
        if factor.expr.op == "column" and factor.name == factor.expr.value
        if factor.name == INTERCEPT or MARKS_OF_TERMS.search(factor.name)
    ]
    if not suspects:
        return design
    factor_names, column_names = Counter(factor.name for factor in design.factors), Counter(design.column_names)
    factors = list(design.factors)
    for index in suspects:
        factor = factors[index]
        names = [factor.name, *factor.labels(False), *factor.labels(True)]
        is_intercept = factor.name == INTERCEPT and design.intercept
        if is_intercept or factor_names[factor.name] > 1 or any(column_names[name] > 1 for name in names):
            factors[index] = replace(factor, name=f"`{factor.name}`")
    terms = tuple(term._replace(name=term_name([factors[index] for index in term.factors])) for term in design.terms)
    return design if tuple(factors) == design.factors else replace(design, factors=tuple(factors), terms=terms)
