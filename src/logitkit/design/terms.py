"""A design's terms: which of their categories lose the reference level, and names that tell them apart."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from logitkit.design.design import INTERCEPT, Design, Product, Term
from logitkit.design.factors import Categorical, Factor
from logitkit.errors import InputError

MAX_CROSSINGS = 20_000  # subsets of categories to examine, over all interactions
MARKS_OF_TERMS = re.compile(r"[(\[:<>=+\-*/^ ]")  # every name that the design makes up has one, apart from INTERCEPT


def make_terms(factors: Sequence[Factor], terms: tuple[tuple[int, ...], ...], intercept: bool) -> tuple[Term, ...]:
    categorical = frozenset(index for index, factor in enumerate(factors) if isinstance(factor, Categorical))
    return tuple(
        Term(_term_name([factors[index] for index in term]), term, products)
        for term, products in zip(terms, _products(terms, categorical, intercept), strict=True)
    )


@lru_cache(maxsize=64)
def _products(
    terms: tuple[tuple[int, ...], ...], categorical: frozenset[int], intercept: bool
) -> tuple[tuple[Product, ...], ...]:
    """Each term's products, as patsy and formulaic choose them.

    A category spans the constant and its contrasts, so a term spans one piece for each subset of its categories.
    It keeps the pieces that no earlier term has spanned.
    """
    if sum(2 ** len(categorical.intersection(term)) for term in terms if len(term) > 1) - len(terms) > MAX_CROSSINGS:
        raise InputError("The formula has too many interactions between categories. Keep the ones that matter.")
    spanned: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    coded = []
    for term in terms:
        choices = [((index, True), None) if index in categorical else ((index, False),) for index in term]
        pieces = [tuple(filter(None, chosen)) for chosen in itertools.product(*choices)]
        fresh = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, fresh))
        coded.append(tuple(_join(fresh)))
    return tuple(coded)


def _join(pieces: Iterable[Product]) -> list[Product]:
    """Rewrite `rest` and `rest x contrasts` as `rest x all levels` for as long as that is possible."""
    joined: list[Product] = []
    for piece in sorted(pieces, key=len):
        rests = {piece[:at] + piece[at + 1 :]: at for at, (_, reduced) in enumerate(piece) if reduced}
        rest = next((earlier for earlier in joined if earlier in rests), None)
        if rest is None:
            joined.append(piece)
        else:
            at = rests[rest]
            joined.remove(rest)
            joined = _join([*joined, (*rest[:at], (piece[at][0], False), *rest[at:])])
    return joined


def _term_name(factors: Sequence[Factor]) -> str:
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
    terms = tuple(term._replace(name=_term_name([factors[index] for index in term.factors])) for term in design.terms)
    return design if tuple(factors) == design.factors else replace(design, factors=tuple(factors), terms=terms)
