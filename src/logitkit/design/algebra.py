"""From the tree of a formula's operators to its terms, within limits."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from logitkit.design.calls import Spec
from logitkit.errors import InputError

MAX_NESTING = 50
MAX_TERMS = 50_000
MAX_ORDER = 8  # factors in one interaction
MAX_WORK = 500_000  # terms formed on the way, duplicates included: under a second

# An ordered set of terms. Each is keyed by its set of factors and keeps the order in which they were first written.
Terms: TypeAlias = dict[frozenset[Spec], tuple[Spec, ...]]


class Expansion:
    """Wilkinson's algebra in formulaic's order. Its own takes quadratic time on sums and exponential on powers."""

    def __init__(self, specs: dict[str, Spec], others: list[Spec]):
        self.specs = specs
        self.others = others
        self.work = 0

    def expand(self, node: Any, depth: int = 0) -> Terms:
        if depth > 4 * MAX_NESTING:
            raise InputError("The formula is nested too deeply. Simplify it.")
        chain = []  # a long sum leans left, and is walked without recursion
        while len(getattr(node, "args", ())) == 2:
            chain.append(node)
            node = node.args[0]
        terms = self._leaf(node, depth)
        for link in reversed(chain):
            symbol, right = link.operator.symbol, link.args[1]
            if symbol in ("**", "^"):
                terms = self._power(terms, right)
            else:
                terms = self._combine(symbol, terms, self.expand(right, depth + 1))
            self._spend(0, len(terms))
        return terms

    def _leaf(self, node: Any, depth: int) -> Terms:
        if hasattr(node, "operator"):
            if node.operator.symbol == ".":
                self._spend(len(self.others), len(self.others))
                return {frozenset([spec]): (spec,) for spec in self.others}
            return self.expand(node.args[0], depth + 1) if node.operator.symbol == "+" else {}
        if node.token == "1":
            return {frozenset(): ()}
        if node.token not in self.specs:
            raise InputError(f"{node.token} is not a term. Put a column's name in `backticks`, and arithmetic in I().")
        return {frozenset([self.specs[node.token]]): (self.specs[node.token],)}

    def _combine(self, symbol: str, left: Terms, right: Terms) -> Terms:
        self._spend(len(right))
        if symbol == "+":
            return _extend(left, right.values())
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol in ("/", "in"):
            parents, nested = (left, right) if symbol == "/" else (right, left)
            common = tuple(dict.fromkeys(spec for term in parents.values() for spec in term))
            return _extend(parents, self._cross({frozenset(common): common}, nested).values())
        crossed = self._cross(left, right)
        return crossed if symbol == ":" else _extend(_extend(left, right.values()), crossed.values())

    def _power(self, base: Terms, exponent: Any) -> Terms:
        digits = getattr(exponent, "token", "")
        if not digits.isdigit() or not 1 <= int(digits) <= MAX_ORDER:
            raise InputError(f"A power of terms must be a whole number from 1 to {MAX_ORDER}. For x², write I(x**2).")
        terms = base
        for _ in range(int(digits) - 1):
            terms = self._cross(terms, base)
        return terms

    def _cross(self, left: Terms, right: Terms) -> Terms:
        self._spend(len(left) * len(right))
        terms = _extend({}, (tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values()))
        if max(map(len, terms), default=0) > MAX_ORDER:
            raise InputError(f"An interaction may have {MAX_ORDER} factors. Limit it with a power: (a + b + c)**2.")
        return terms

    def _spend(self, work: int, n_terms: int = 0) -> None:
        self.work += work
        if self.work > MAX_WORK or n_terms > MAX_TERMS:
            raise InputError(
                f"The formula expands to too many terms (the limit is {MAX_TERMS:,}). "
                "Lower its powers, or write out the interactions that matter."
            )


def _extend(terms: Terms, more: Iterable[tuple[Spec, ...]]) -> Terms:
    for term in more:
        terms.setdefault(frozenset(term), term)
    return terms
