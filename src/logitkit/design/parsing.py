"""Formulas as lists of terms. Formulaic supplies the grammar, and never sees a name or any code."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from logitkit.design.algebra import MAX_NESTING, Expansion
from logitkit.design.calls import PIECES, Spec, read_factor
from logitkit.design.expressions import COMPARISONS, column, columns_in
from logitkit.design.tables import no_such_column
from logitkit.errors import InputError

MAX_LENGTH = 200_000

WORD = re.compile(r"[\w.]|[^\x00-\x7f]")  # \w alone leaves out the vowel signs of Hindi and Thai
# Inside a call, formulaic counts even the brackets of quoted text, such as "(0, 10]". Noncharacters stand in for them.
MASKS = {ord(sign): 0xFDD0 + k for k, sign in enumerate("()[]{}`")}
UNMASKS = {mask: sign for sign, mask in MASKS.items()}
MISPLACED = {
    "~": "It may have only one `~`.",
    "|": "There are no random effects: give the groups as cluster=, or as the strata of a conditional model.",
    "::": "Leave out the package's name.",
}


class Formula(NamedTuple):
    """Each term lists positions in `factors`."""

    text: str
    outcome: Spec
    factors: tuple[Spec, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool


@lru_cache(maxsize=64)
def _read(text: str) -> tuple[Spec, dict[str, Spec], Any]:
    """The outcome, the factors on the right, and the tree that combines those."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has over {MAX_LENGTH:,} characters. Write `.` for all other columns.")
    try:
        outcome, right = _split(text)
        skeleton, specs = _hide_factors(right)
        tree = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE).get_ast(skeleton)
    except FormulaicError as error:
        cause = re.sub(r"`_[0-9]+`|_[0-9]+", "a term", str(error).partition("\n")[0])
        raise InputError(
            f"Cannot read the formula {text[:200]!r}: {cause} Put a name with spaces or symbols in `backticks`."
        ) from None
    return outcome, specs, tree


def columns_named(text: str) -> list[str]:
    """The columns that a formula writes out, as opposed to those that `.` stands for."""
    outcome, specs, _ = _read(text)
    return list(dict.fromkeys(name for spec in (outcome, *specs.values()) for name in columns_in(spec.expr)))


@lru_cache(maxsize=64)
def parse_formula(text: str, names: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Parse against a table's column names. `.` stands for those that are neither `reserved` nor in the outcome."""
    outcome, specs, tree = _read(text)
    known = set(names)
    for name in columns_named(text):
        if name not in known:
            check_backticks(text, name, names)
            raise no_such_column(name, names)
    taken = {*reserved, *columns_in(outcome.expr)}
    others = [Spec(name, column(name)) for name in names if name not in taken]
    terms = Expansion(specs, others).expand(tree)
    if frozenset([outcome]) in terms:
        raise InputError(f"The outcome {outcome.name!r} is also a predictor. Remove it from the right of `~`.")
    ordered = sorted(filter(None, terms.values()), key=len)
    position = {spec: index for index, spec in enumerate(dict.fromkeys(spec for term in ordered for spec in term))}
    indexed = tuple(tuple(position[spec] for spec in term) for term in ordered)
    return Formula(text, outcome, tuple(position), indexed, frozenset() in terms)


def check_backticks(text: str, absent: str, names: Iterable[str]) -> None:
    """Refuse a formula in which the `absent` column is only a piece of a name such as hours-per-week."""
    for name in names:
        whole = re.escape(name)
        words = re.split(r"\W+", name.casefold())
        if len(words) > 1 and absent.casefold() in words and re.search(rf"(?i)(?<![\w`]){whole}(?!\w)", text):
            raise InputError(f"There is no column {absent!r}. If you mean {name!r}, put it in backticks: `{name}`.")


def _tokens(text: str) -> Iterable[Any]:
    from formulaic.parser.algos.tokenize import tokenize

    masked = PIECES.sub(lambda piece: piece[0].translate(MASKS) if piece["text"] else piece[0], text)
    for token in tokenize(masked, word_chars=WORD):
        token.token = token.token.translate(UNMASKS)
        yield token


def _factor(token: Any) -> Spec:
    return Spec(token.token, column(token.token)) if token.kind.value == "name" else read_factor(token.token)


def _split(text: str) -> tuple[Spec, str]:
    """The outcome, and the text of the predictors."""
    tildes = (token for token in _tokens(text) if token.kind.value == "operator" and "~" in token.token)
    at = next((text.find("~", token.source_start) for token in tildes), 0)
    left = list(_tokens(text[:at]))
    if not left or not text[at + 1 :].strip():
        raise InputError(f"A formula reads 'outcome ~ predictors'. Got {text[:200]!r}.")
    single = len(left) == 1 and left[0].kind.value in ("name", "python")
    if single and left[0].token.startswith("cbind("):
        raise InputError("Write the count of successes as the outcome, and name the column of totals with trials=.")
    outcome = _factor(left[0]) if single else read_factor(text[:at])
    if outcome.function not in (None, "C") or not (single or outcome.expr.op in (*COMPARISONS, "is", "column")):
        raise InputError(f"The outcome must be one column or a comparison, not {outcome.name[:80]}.")
    return outcome, text[at + 1 :]


def _hide_factors(text: str) -> tuple[str, dict[str, Spec]]:
    """Replace each factor by a placeholder, so that formulaic never sees code or an odd name."""
    specs: dict[str, Spec] = {}
    words = []
    opened: list[str] = []
    for token in _tokens(text):
        word, kind = token.token, token.kind.value
        if kind in ("name", "python"):
            word = f"_{len(specs)}"
            specs[word] = _factor(token)
        elif kind == "value" and not re.fullmatch(r"\.|[0-9]{1,6}", word):
            raise InputError(f"{word[:80]} is not a term. Put a column's name in `backticks`, and arithmetic in I().")
        elif kind == "operator" and not re.fullmatch(r"in|(?!.*::)[-+*/:^]{1,20}", word):
            advice = next(
                (text for sign, text in MISPLACED.items() if sign in word), "Put arithmetic and comparisons in I()."
            )
            raise InputError(f"The predictors can have no operator {word[:20]!r}. {advice}")
        elif word in ("(", "["):
            opened.append(word)
            if len(opened) > MAX_NESTING:
                raise InputError(f"The formula's brackets are nested over {MAX_NESTING} deep. Simplify it.")
        elif word in (")", "]") and (not opened or opened.pop() + word not in ("()", "[]")):
            raise InputError(f"The formula has a {word!r} that closes nothing. Check its brackets.")
        words.append("%in%" if word == "in" else word)
    return " ".join(words), specs
