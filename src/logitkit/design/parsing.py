"""From a formula's text to its terms: tokens, then a tree, then Wilkinson's algebra in formulaic's order.

    formula  =  outcome "~" sum, and then perhaps "|" and groups joined by +, which are absorbed
    sum      =  products joined by + and -, where 0 stands for -1. The outermost may also add random terms
    random   =  "(" sum "|" groups ")", or with "||" if the effects are uncorrelated
    groups   =  names joined by : or ^ (their combinations) and by / (a/b is a, and then a:b)
    product  =  atoms joined by the operators of `PRECEDENCE`
    atom     =  a factor  |  "."  |  a whole number  |  "(" sum ")"

A factor is a name, a call such as `ns(x, 3)` or arithmetic in braces, and `calls` reads what is inside it.
A new operator needs a place in `_Parser` and a meaning in `_Expansion`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from logitkit.design.calls import NAME, QUOTED, Spec, quoted, read_factor, with_dot_as
from logitkit.design.expressions import COMPARISONS, column, columns_in
from logitkit.design.tables import no_such_column
from logitkit.errors import InputError

MAX_LENGTH = 200_000
MAX_NESTING = 50
MAX_TERMS = 50_000
MAX_ORDER = 8  # factors in one interaction
MAX_WORK = 500_000  # terms formed on the way, duplicates included: under a second

POWERS = ("**", "^")
PRECEDENCE = (("*", "/", "%in%"), (":",), POWERS)  # loosest first; + and - are looser still
CLOSERS = {"(": ")", "[": "]"}
GRAMMAR = {"+", "-", *CLOSERS, *CLOSERS.values(), *(symbol for level in PRECEDENCE for symbol in level)}
POWER_RULE = f"A power of terms must be a whole number from 1 to {MAX_ORDER}. For x², write I(x**2)."
BARS = ("|", "||")
BAR_RULE = (
    "Add each random term by itself, as in y ~ x + (1 | clinic). Absorbed effects come last: y ~ x | firm + year."
)
USE_TRIALS = "Write the count of successes as the outcome, and name the column of totals with trials=."
RANDOM, ABSORBED = "random effects", "absorbed effects"
MISPLACED = {
    "~": "It may have only one `~`.",
    "|": BAR_RULE,
    "||": BAR_RULE,
    "::": "Leave out the package's name.",
}
TOKEN = re.compile(rf"`(?P<quoted>[^`]*)`|(?P<text>{QUOTED})|(?P<word>{NAME})|\*\*|\|\||::|%\w+%|[<>=!]=|\S")
BRACKET = re.compile(rf"{QUOTED}|`[^`]*`|(?P<opens>[(\[{{])|(?P<closes>[)\]}}])")


class GroupSpec(NamedTuple):
    """A random or absorbed term that has not met the data."""

    name: str
    columns: tuple[str, ...]  # whose labels, together, say which group a row is in
    effects: "Formula | None" = None  # what is left of a random term's bar; None if the term is absorbed
    correlated: bool = True


class Formula(NamedTuple):
    """Each term lists positions in `factors`."""

    text: str
    outcome: Spec
    factors: tuple[Spec, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    groups: tuple[GroupSpec, ...] = ()  # all random, or all absorbed

    @property
    def has_absorbed_effects(self) -> bool:
        return bool(self.groups) and self.groups[0].effects is None

    @property
    def group_columns(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.groups for name in group.columns))

    @property
    def all_factors(self) -> list[Spec]:
        """With those of the random slopes."""
        return [*self.factors, *(spec for group in self.groups if group.effects for spec in group.effects.factors)]


def parse_formula(text: str, names: Collection[str], reserved: Collection[str] = ()) -> Formula:
    """Parse against a table's column names. `.` stands for those that are neither `reserved` nor in the outcome,
    and that name no groups.
    """
    syntax = _syntax(text)
    known = set(names) if isinstance(names, Sequence) else names
    for name in syntax.columns:
        if name not in known:
            check_backticks(text, name, names)
            raise no_such_column(name, names)
    taken = {*reserved, *columns_in(syntax.outcome.expr), *(name for term in syntax.groups for name in term.columns)}
    return _formula(text, tuple(name for name in names if name not in taken) if syntax.has_dot else ())


def columns_named(text: str) -> list[str]:
    """The columns that a formula writes out, as opposed to those that `.` stands for."""
    return list(_syntax(text).columns)


def group_effects_in(text: str) -> str | None:
    """RANDOM or ABSORBED, if the formula has such terms."""
    groups = _syntax(text).groups if "|" in text else ()
    return None if not groups else ABSORBED if groups[0].effects is None else RANDOM


def with_column(text: str, name: str) -> str:
    """The formula with a column as its last term, which is before any absorbed effects."""
    depth, end = 0, len(text)
    for token in _tokens(text):
        if token.kind == "symbol":
            depth += (token.text == "(") - (token.text == ")")
            end = min(end, token.start) if token.text == "|" and not depth else end
    return f"{text[:end].rstrip()} + {quoted(name)} {text[end:]}".rstrip()


def check_backticks(text: str, absent: str, names: Iterable[str]) -> None:
    """Refuse a formula in which the `absent` column is only a piece of a name such as hours-per-week."""
    for name in names:
        whole = re.escape(name)
        words = re.split(r"\W+", name.casefold())
        if len(words) > 1 and absent.casefold() in words and re.search(rf"(?i)(?<![\w`]){whole}(?!\w)", text):
            raise InputError(f"There is no column {absent!r}. If you mean {name!r}, put it in backticks: `{name}`.")


class _Token(NamedTuple):
    kind: str  # "name", "code" (a call, or what braces hold), "literal" (a number, "." or text), "symbol" or "end"
    text: str
    start: int


class _Chain(NamedTuple):
    """Operators applied from left to right. A long sum is one node, so that its length costs no recursion."""

    first: "_Node"
    links: tuple[tuple[str, "_Node"], ...]


# A string is "." or a whole number, a token is a call such as bin(.), and None is the empty set of terms.
_Node: TypeAlias = Spec | _Chain | _Token | str | None


class _GroupNode(NamedTuple):
    name: str
    columns: tuple[str, ...]
    effects: _Node = None
    correlated: bool = True


class _Syntax(NamedTuple):
    """All that a formula says before it has met a table."""

    outcome: Spec
    predictors: _Node
    columns: tuple[str, ...]
    has_dot: bool
    groups: tuple[_GroupNode, ...]


@lru_cache(maxsize=64)
def _syntax(text: str) -> _Syntax:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has over {MAX_LENGTH:,} characters. Write `.` for all other columns.")
    tokens = list(_tokens(text))
    at = next((place for place, token in enumerate(tokens) if token[:2] == ("symbol", "~")), 0)
    if not 0 < at < len(tokens) - 1:
        raise InputError(f"A formula reads 'outcome ~ predictors'. Got {text[:200]!r}.")
    outcome = _outcome(tokens[:at], text[: tokens[at].start])
    parser = _Parser(text, tokens[at + 1 :])
    predictors = parser.predictors()
    columns = dict.fromkeys(name for spec in (outcome, *parser.factors) for name in columns_in(spec.expr))
    for name in (name for term in parser.groups for name in term.columns):
        if name in columns_in(outcome.expr):
            raise InputError(f"The outcome {name!r} cannot also name the groups. Remove it from the right of `|`.")
        columns[name] = None
    return _Syntax(outcome, predictors, tuple(columns), parser.has_dot, tuple(dict.fromkeys(parser.groups)))


def _tokens(text: str) -> Iterator[_Token]:
    end = 0
    while found := TOKEN.search(text, end):
        word, (start, end) = found[0], found.span()
        if found["quoted"] is not None:
            yield _Token("name", found["quoted"], start)
        elif found["text"] or re.fullmatch(r"[0-9.]+", word):
            yield _Token("literal", word, start)
        elif found["word"] and text.startswith(tuple(CLOSERS), end):
            end = _end_of_brackets(text, end)
            yield _Token("code", text[start:end], start)
        elif word == "{":
            end = _end_of_brackets(text, start)
            yield _Token("code", text[start + 1 : end - 1], start)
        elif word == "`":
            raise _unreadable(text, "a backtick is never closed")
        else:
            yield _Token("name" if found["word"] else "symbol", word, start)


def _end_of_brackets(text: str, start: int) -> int:
    """Just past the bracket that closes the one at `start`. Those in quotes, as in "(0, 10]", do not count."""
    depth = 0
    for found in BRACKET.finditer(text, start):
        depth += bool(found["opens"]) - bool(found["closes"])
        if not depth and (text[start] == "{") == (found[0] == "}"):
            return found.end()
    raise _unreadable(text, f"a {text[start]!r} is never closed")


def _unreadable(text: str, cause: str) -> InputError:
    advice = "Put a name with spaces or symbols in `backticks`."
    return InputError(f"Cannot read the formula {text[:200]!r}: {cause}. {advice}")


def _not_a_term(word: str) -> InputError:
    return InputError(f"{word[:80]} is not a term. Put a column's name in `backticks`, and arithmetic in I().")


def _factor(token: _Token) -> Spec:
    return Spec(token.text, column(token.text)) if token.kind == "name" else read_factor(token.text)


def _outcome(tokens: list[_Token], text: str) -> Spec:
    """One factor, or a comparison that needs no I() around it."""
    is_factor = len(tokens) == 1 and tokens[0].kind in ("name", "code")
    if is_factor and tokens[0].text.startswith("cbind("):
        raise InputError(USE_TRIALS)
    outcome = _factor(tokens[0]) if is_factor else read_factor(text)
    if outcome.function not in (None, "C") or not (is_factor or outcome.expr.op in (*COMPARISONS, "is", "column")):
        hint = f" {USE_TRIALS}" if outcome.expr.op == "/" else ""
        raise InputError(f"The outcome must be one column or a comparison, not {outcome.name[:80]}.{hint}")
    return outcome


class _Parser:
    """Recursive descent over the tokens to the right of `~`, with a method for each rule of the grammar."""

    def __init__(self, text: str, tokens: list[_Token]):
        self.factors: list[Spec] = []
        self.groups: list[_GroupNode] = []
        self.has_dot = False
        self._text = text
        self._ahead = [_Token("end", "", len(text)), *reversed(tokens)]  # the next one is last
        self._depth = 0

    def predictors(self) -> _Node:
        tree = self._sum("1")  # the intercept is there until it is taken away
        if self._take("|"):
            self._absorbed_terms()
        if self._ahead[-1].kind != "end":
            raise self._unexpected("an operator")
        return tree

    def _sum(self, first: _Node) -> _Node:
        links: list[tuple[str, _Node]] = []
        while (signs := list(iter(lambda: self._take("+", "-"), None))) or not links:
            if not self._depth and "-" not in signs and self._is_at_random_term():
                self._random_term()
                links.append(("+", None))
                continue
            node, n_minus = self._product(), signs.count("-")
            if node == "0":
                node, n_minus = "1", n_minus + 1
            links.append(("-" if n_minus % 2 else "+", node))
        is_bare = first is None and len(links) == 1 and links[0][0] == "+"
        return links[0][1] if is_bare else _Chain(first, tuple(links))

    def _is_at_random_term(self) -> bool:
        """Whether a bracket opens here that holds a bar, outside any inner brackets."""
        depth = 0
        for kind, word, _ in reversed(self._ahead):
            if kind == "symbol":
                depth += (word in CLOSERS) - (word in CLOSERS.values())
            if depth <= 0 or (depth == 1 and kind == "symbol" and word in BARS):
                return depth == 1 and self._ahead[-1].text == "("
        return False

    def _random_term(self) -> None:
        start, had_dot, n_earlier = self._ahead.pop().start + 1, self.has_dot, len(self.factors)
        self._depth, self.has_dot = 1, False
        effects = self._sum("1")
        if self.has_dot:
            raise InputError("A random term cannot hold `.`. Name each variable whose slope differs between groups.")
        if any(spec.function == "bin" for spec in self.factors[n_earlier:]):
            raise InputError("A random term cannot hold bin(), which learns from the outcome. Use cut().")
        self._depth, self.has_dot = 0, had_dot
        written, bar = " ".join(self._text[start : self._ahead[-1].start].split()), self._take(*BARS)
        if bar is None:
            raise self._unexpected("an operator")
        for columns in self._groups():
            self.groups.append(_GroupNode(f"({written} {bar} {':'.join(columns)})", columns, effects, bar == "|"))
        if self._ahead[-1].kind == "end":
            raise self._unexpected("a ')'")
        if not self._take(")"):
            raise InputError("A random term has one grouping, such as g, a:b or a/b. For two, write (1 | a) + (1 | b).")
        if self._take(*(symbol for level in PRECEDENCE for symbol in level)):
            raise InputError(f"A random term cannot be part of an interaction. {BAR_RULE}")

    def _absorbed_terms(self) -> None:
        if self.groups:
            raise InputError("A model cannot have both random and absorbed effects. Write the absorbed ones as C(g).")
        while not self.groups or self._take("+"):
            self.groups += [_GroupNode(":".join(columns), columns) for columns in self._groups()]

    def _groups(self) -> list[tuple[str, ...]]:
        names, groupings = [self._group_column()], []
        while symbol := self._take("/", ":", "^"):
            if symbol == "/":
                groupings.append(tuple(dict.fromkeys(names)))
            names.append(self._group_column())
        return [*groupings, tuple(dict.fromkeys(names))]

    def _group_column(self) -> str:
        token = self._ahead[-1]
        if token.kind == "name" or (token.kind == "code" and token.text.startswith("C(")):
            expr = _factor(self._ahead.pop()).expr
            if expr.op == "column":
                return expr.value
        raise InputError(
            f"After `|` comes the name of a column of groups, not {token.text[:80] or 'the end'!r}. Its values are "
            "always taken as labels. For a slope in each group, write (1 + x | g)."
        )

    def _product(self, level: int = 0) -> _Node:
        if level == len(PRECEDENCE):
            return self._atom()
        first, links = self._product(level + 1), []
        while symbol := self._take(*PRECEDENCE[level]):
            links.append((symbol, self._product(level + 1)))
        if PRECEDENCE[level] == POWERS and len(links) > 1:
            raise InputError(POWER_RULE)
        return _Chain(first, tuple(links)) if links else first

    def _atom(self) -> _Node:
        if opener := self._take(*CLOSERS):
            return self._bracketed(opener)
        if self._ahead[-1].kind in ("symbol", "end"):
            raise self._unexpected("a term")
        token = self._ahead.pop()
        if token.kind == "code" and with_dot_as(token.text, "x") != token.text:
            self.has_dot = True
            return token
        if token.kind != "literal":
            self.factors.append(_factor(token))
            return self.factors[-1]
        if not re.fullmatch(r"\.|[0-9]{1,6}", token.text):
            raise _not_a_term(token.text)
        self.has_dot |= token.text == "."
        return token.text

    def _bracketed(self, opener: str) -> _Node:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise InputError(f"The formula's brackets are nested over {MAX_NESTING} deep. Simplify it.")
        inside = self._sum(None)
        if not self._take(CLOSERS[opener]):
            raise self._unexpected(f"an operator or {CLOSERS[opener]!r}")
        self._depth -= 1
        return inside

    def _take(self, *symbols: str) -> str | None:
        """The next token, if it is one of these."""
        token = self._ahead[-1]
        return self._ahead.pop().text if token.kind == "symbol" and token.text in symbols else None

    def _unexpected(self, wanted: str) -> InputError:
        kind, word, _ = self._ahead[-1]
        if kind == "symbol" and word not in GRAMMAR:
            advice = MISPLACED.get(word, "Put arithmetic and comparisons in I().")
            return InputError(f"The predictors can have no operator {word[:20]!r}. {advice}")
        if kind == "symbol" and word in CLOSERS.values() and wanted != "a term":
            return InputError(f"The formula has a {word!r} that closes nothing. Check its brackets.")
        place = "at its end" if kind == "end" else f"before {word[:40]!r}"
        return _unreadable(self._text, f"it lacks {wanted} {place}")


@lru_cache(maxsize=64)
def _formula(text: str, others: tuple[str, ...]) -> Formula:
    """`others` are the columns that `.` stands for."""
    outcome, predictors, named, _, nodes = _syntax(text)
    expansion = _Expansion(others, set(named))
    groups = tuple(
        GroupSpec(name, columns, _indexed(name, outcome, expansion.expand(effects)) if effects else None, correlated)
        for name, columns, effects, correlated in nodes
    )
    return _indexed(text, outcome, expansion.expand(predictors))._replace(groups=groups)


def _indexed(text: str, outcome: Spec, terms: "_Terms") -> Formula:
    if frozenset([outcome]) in terms:
        raise InputError(f"The outcome {outcome.name!r} is also a predictor. Remove it from the right of `~`.")
    ordered = sorted(filter(None, terms.values()), key=len)
    position = {spec: index for index, spec in enumerate(dict.fromkeys(spec for term in ordered for spec in term))}
    indexed = tuple(tuple(position[spec] for spec in term) for term in ordered)
    return Formula(text, outcome, tuple(position), indexed, frozenset() in terms)


# An ordered set of terms. Each is keyed by its set of factors and keeps the order in which they were first written.
# The intercept is the term with no factors.
_Terms: TypeAlias = dict[frozenset[Spec], tuple[Spec, ...]]


class _Expansion:
    """The terms that a tree stands for, within limits on their number and on the work of forming them."""

    def __init__(self, others: tuple[str, ...], named: set[str]):
        """`.` stands for the `others`. Inside a call, it leaves out those that the formula has `named` elsewhere."""
        self._others, self._named = others, named
        self._work = 0

    def expand(self, node: _Node) -> _Terms:
        if isinstance(node, _Chain):
            terms = self.expand(node.first)
            for symbol, right in node.links:
                if symbol in POWERS:
                    terms = self._power(terms, right)
                else:
                    terms = self._combine(symbol, terms, self.expand(right))
                self._spend(0, len(terms))
            return terms
        if isinstance(node, Spec):
            return _extend({}, [(node,)])
        if node == ".":
            self._spend(len(self._others), len(self._others))
            return _extend({}, ((Spec(name, column(name)),) for name in self._others))
        if isinstance(node, _Token):
            self._spend(len(self._others) * len(node.text), len(self._others))
            unnamed = (name for name in self._others if name not in self._named)
            return _extend({}, ((read_factor(with_dot_as(node.text, name)),) for name in unnamed))
        if node is None:
            return {}
        if node != "1":
            raise _not_a_term(node)
        return _extend({}, [()])

    def _combine(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(right))
        if symbol == "+":
            return _extend(left, right.values())
        if symbol == "-":
            for key in right:
                left.pop(key, None)
            return left
        if symbol in ("/", "%in%"):
            parents, nested = (left, right) if symbol == "/" else (right, left)
            common = tuple(dict.fromkeys(spec for term in parents.values() for spec in term))
            return _extend(parents, self._cross({frozenset(common): common}, nested).values())
        crossed = self._cross(left, right)
        return crossed if symbol == ":" else _extend(_extend(left, right.values()), crossed.values())

    def _power(self, base: _Terms, exponent: _Node) -> _Terms:
        if not (isinstance(exponent, str) and exponent.isdigit() and 1 <= int(exponent) <= MAX_ORDER):
            raise InputError(POWER_RULE)
        terms = base
        for _ in range(int(exponent) - 1):
            terms = self._cross(terms, base)
        return terms

    def _cross(self, left: _Terms, right: _Terms) -> _Terms:
        self._spend(len(left) * len(right))
        terms = _extend({}, (tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values()))
        if max(map(len, terms), default=0) > MAX_ORDER:
            raise InputError(f"An interaction may have {MAX_ORDER} factors. Limit it with a power: (a + b + c)**2.")
        return terms

    def _spend(self, work: int, n_terms: int = 0) -> None:
        self._work += work
        if self._work > MAX_WORK or n_terms > MAX_TERMS:
            raise InputError(
                f"The formula expands to too many terms (the limit is {MAX_TERMS:,}). "
                "Lower its powers, or write out the interactions that matter."
            )


def _extend(terms: _Terms, more: Iterable[tuple[Spec, ...]]) -> _Terms:
    for term in more:
        terms.setdefault(frozenset(term), term)
    return terms
