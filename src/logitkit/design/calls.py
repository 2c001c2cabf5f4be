"""One factor of a formula, such as `ns(log(x), df=3)`, read into an expression. Nothing is ever run."""

import ast
import math
import re
import warnings
from functools import reduce
from typing import Any, NamedTuple

from logitkit.design.bins import intervals_from, rule_from
from logitkit.design.expressions import FUNCTIONS, MAX_DEPTH, Expr, column, columns_in, number
from logitkit.design.values import counted, suggestion
from logitkit.errors import InputError

# Functions that must be a whole factor, with their options in positional order.
WHOLE_FACTORS = {
    "C": ("contrasts", "levels"),
    "cut": ("breaks", "right"),
    "bin": ("monotone", "min_size", "special", "categorical"),
    "poly": ("degree", "raw"),
    "ns": ("df", "knots", "lower_bound", "upper_bound"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "cr": ("df", "knots", "lower_bound", "upper_bound", "constraints"),
}
LEARNT = ("center", "scale")  # nodes that become arithmetic once the data have been seen
ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
LOGIC = {ast.And: "and", ast.Or: "or", ast.BitAnd: "and", ast.BitOr: "or"}
TESTS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
KEYWORDS = ("and", "or", "not", "in")
CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "None": None}
RESERVED = (*KEYWORDS, *CONSTANTS)

# A closing quote is optional, or the search would start again at every quote in unclosed text.
QUOTED = r"""(?:"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)"""
NAME = r"(?:[\w.]|[^\x00-\x7f\s])+"  # \w alone leaves out the vowel signs of Hindi and Thai
PIECES = re.compile(rf"{QUOTED}|(?P<caret>\^)|\.?[0-9][\w.]*|(?P<name>`[^`]*`|{NAME})")


class Spec(NamedTuple):
    """A factor before it has met the data: `function` (one of WHOLE_FACTORS, or None) applied to `expr`."""

    name: str
    expr: Expr
    function: str | None = None
    options: tuple[tuple[str, Any], ...] = ()


def read_factor(code: str) -> Spec:
    tree, name = _parse(code)
    try:
        function = _called(tree)
        if isinstance(tree, ast.Call) and function in WHOLE_FACTORS and tree.args:
            spec = Spec(name, _expression(tree.args[0]), function, _options(tree, function))
        else:
            spec = Spec(name, _expression(tree))
    except OverflowError:
        raise InputError(f"A number in {name[:80]} is too large.") from None
    if not columns_in(spec.expr):
        raise InputError(f"{name} uses no column of the table, so it is a constant. Leave it out.")
    if spec.function == "cut":  # a category, whose levels are the intervals
        return Spec(name, Expr("cut", (spec.expr,), intervals_from(name, **dict(spec.options))), "C")
    if spec.function == "bin":
        return Spec(name, Expr("bin", (spec.expr,), rule_from(name, **dict(spec.options))), "bin")
    return spec


def with_dot_as(code: str, name: str) -> str:
    """A factor's text with a column in place of each bare `.`, as in bin(.)."""
    return PIECES.sub(lambda piece: quoted(name) if piece[0] == "." else piece[0], code)


def quoted(name: str) -> str:
    """A column's name as a formula has to write it."""
    if "`" in name:
        return f"Q({name!r})".replace("`", r"\x60")
    is_plain = name.isidentifier() and name.isascii() and name not in RESERVED
    return name if is_plain else f"`{name}`"


def _parse(code: str) -> tuple[ast.expr, str]:
    """Parse with Python's grammar, hiding names from it: it refuses `class` and rewrites some Unicode letters."""
    names: list[str] = []
    carets = []

    def hide(match: re.Match[str]) -> str:
        if match["caret"]:
            carets.append(match)
            return "**"
        if not match["name"] or match[0] in KEYWORDS:
            return match[0]
        names.append(match[0])
        return f"_{len(names) - 1}"

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(PIECES.sub(hide, code).strip().replace("\n", " "), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"Cannot read {code[:80]!r} in the formula. Put a name with spaces or symbols in `backticks`."
        ) from None
    layer: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH // 2):  # a learnt scale() doubles its depth
        for node in layer:
            if isinstance(node, ast.Name):
                node.id = _unhide(node.id, names)
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = _unhide(node.arg, names)
        layer = [child for node in layer for child in ast.iter_child_nodes(node)]
    if layer:
        raise InputError(f"{code[:40]}... is nested over {MAX_DEPTH // 2} deep. Compute it as a column first.")
    try:
        name = ast.unparse(tree)
    except ValueError:
        raise InputError(f"Cannot read {code[:80]!r} in the formula.") from None
    return tree, name.replace(" ** ", " ^ ") if carets else name


def _unhide(alias: str, names: list[str]) -> str:
    return names[int(alias[1:])] if re.fullmatch(r"_[0-9]{1,6}", alias) and int(alias[1:]) < len(names) else alias


def _called(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id.removeprefix("np.").removeprefix("numpy.")
    return None


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _expression(node: ast.expr) -> Expr:
    match node:
        case ast.Name(id=name):
            return number(name[0] == "T") if CONSTANTS.get(name) is not None else column(name.strip("`"))
        case ast.Constant(value=int() | float() as value) if math.isfinite(value):
            return number(value)
        case ast.UnaryOp(op=ast.UAdd()):
            return _expression(node.operand)
        case ast.UnaryOp(op=ast.USub()):
            inner = _expression(node.operand)
            return number(-inner.value) if inner.op == "number" else Expr("*", (number(-1), inner))
        case ast.UnaryOp():
            return _negated(_expression(node.operand))
        case ast.BinOp() if type(node.op) in ARITHMETIC | LOGIC:
            return Expr((ARITHMETIC | LOGIC)[type(node.op)], (_expression(node.left), _expression(node.right)))
        case ast.BoolOp():
            return _joined(LOGIC[type(node.op)], list(map(_expression, node.values)))
        case ast.Compare() if len(node.ops) == 1:
            return _comparison(node.left, node.ops[0], node.comparators[0])
        case ast.Compare():
            raise InputError(f"Write {ast.unparse(node)[:80]} as comparisons of two things each, joined by `and`.")
        case ast.Call() if function := _called(node):
            return _call(node, function)
    raise InputError(f"A formula cannot contain {ast.unparse(node)[:80]}. Compute it as a column first.")


def _negated(test: Expr) -> Expr:
    return Expr("==", (test, number(0)))


def _joined(op: str, tests: list[Expr]) -> Expr:
    if len(tests) > MAX_DEPTH // 4:
        raise InputError(f"A condition may have {MAX_DEPTH // 4} parts. Compute this one as a column first.")
    return reduce(lambda first, second: Expr(op, (first, second)), tests)


def _comparison(left: ast.expr, test: ast.cmpop, right: ast.expr) -> Expr:
    if isinstance(test, ast.In | ast.NotIn):
        if not isinstance(right, ast.List | ast.Tuple) or not right.elts or _expression(left).op != "column":
            raise InputError("`in` needs a column and a list, as in I(region in ['north', 'south']).")
        found = _joined("or", [_comparison(left, ast.Eq(), item) for item in right.elts])
        return found if isinstance(test, ast.In) else _negated(found)
    if isinstance(test, ast.Eq | ast.NotEq):
        other, text = (right, left) if _is_text(left) else (left, right)
        if _is_text(text) and (subject := _expression(other)).op == "column":
            found = Expr("is", (subject,), ast.literal_eval(text))
            return found if isinstance(test, ast.Eq) else _negated(found)
    if _is_text(left) or _is_text(right):
        raise InputError("Text can be compared with a column only by ==, != and in, as in grade in ['good', 'best'].")
    return Expr(TESTS[type(test)], (_expression(left), _expression(right)))


FROM_R = {
    "factor": "Use C().",
    "as.factor": "Use C().",
    "i": "Use C().",
    "relevel": "Choose the level with reference=, as in reference={'rank': 4}.",
    "rcs": "Use ns(x, df), where df is one less than the number of knots.",
    "offset": "Name the column with offset=.",
    "strata": "Use a conditional model, and name the column with strata=.",
    "cluster": "Name the column with cluster=.",
}


def _call(node: ast.Call, function: str) -> Expr:
    known = [*FUNCTIONS, *LEARNT, *WHOLE_FACTORS, "I", "Q"]
    if function not in known:
        hint = FROM_R.get(function)
        raise InputError(f"Formulas have no function {function!r}. {hint or suggestion(function, known, 'functions')}")
    if function in WHOLE_FACTORS:
        raise InputError(f"{function}() takes a column first, and cannot be used inside another function.")
    arity = len(FUNCTIONS[function].slopes) if function in FUNCTIONS else 1
    if len(node.args) != arity or node.keywords:
        raise InputError(f"{ast.unparse(node)[:80]} must have exactly {counted(arity, 'unnamed argument')}.")
    if function == "Q" and _is_text(node.args[0]):
        return column(ast.literal_eval(node.args[0]))
    args = tuple(map(_expression, node.args))
    if function in LEARNT and not columns_in(args[0]):
        raise InputError(f"{function}() needs a column.")
    return args[0] if function in ("I", "Q") else Expr(function, args)


def _options(node: ast.Call, function: str) -> tuple[tuple[str, Any], ...]:
    allowed = WHOLE_FACTORS[function]
    given = [*zip(allowed, node.args[1:], strict=False), *((str(word.arg), word.value) for word in node.keywords)]
    for option, _ in given:
        if option not in allowed:
            raise InputError(f"{function}() has no option {option!r}. {suggestion(option, allowed, 'options')}")
    if len(node.args) > 1 + len(allowed) or len(dict(given)) < len(given):
        raise InputError(f"{function}() takes a column and, once each, {', '.join(allowed)}.")
    return tuple((option, _reference(value) if option == "contrasts" else _literal(value)) for option, value in given)


def _reference(node: ast.expr) -> Any:
    """The reference level in `Treatment("b")` or `contr.treatment(base="b")`, or None."""
    head = node.func if isinstance(node, ast.Call) else node
    if isinstance(head, ast.Name) and head.id in ("Treatment", "contr.treatment"):
        values = [*node.args, *(word.value for word in node.keywords)] if isinstance(node, ast.Call) else []
        if len(values) <= 1:
            return _literal(values[0]) if values else None
    raise InputError(
        f"C() supports only treatment contrasts, as in C(x, Treatment('b')), not {ast.unparse(node)[:80]}."
    )


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(_literal, node.elts))
    if isinstance(node, ast.Call) and _called(node) == "c":
        return tuple(map(_literal, node.args))
    if isinstance(node, ast.Name) and node.id in CONSTANTS:
        return CONSTANTS[node.id]
    negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
    value = getattr(node.operand if negative else node, "value", None)  # type: ignore[attr-defined]
    if isinstance(value, int | float) and math.isfinite(value):
        return -value if negative else value
    if isinstance(value, str) and not negative:
        return value
    raise InputError(f"An option must be a number, quoted text or a list of those, not {ast.unparse(node)[:80]}.")
