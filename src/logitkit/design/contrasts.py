"""Which categories of each term lose their reference level, so that no column repeats earlier ones."""

import itertools
from collections.abc import Iterable
from functools import lru_cache

from logitkit.design.design import Product
from logitkit.errors import InputError

MAX_CROSSINGS = 20_000  # subsets of categories to examine, over all interactions


@lru_cache(maxsize=64)
def code_terms(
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
