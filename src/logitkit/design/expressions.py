"""The closed language of transforms: one tree serves arrays, single rows, derivatives and SQL."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.columns import Column
from logitkit.design.values import as_level, as_number, is_missing, spelling


class Expr(NamedTuple):
    """One of `OPERATIONS` on `args`, or a node that carries a `value`.

    Those are "number" (a float), "column" (a name) and "is" (1 where the column `args[0]` holds the text `value`).
    """

    op: str
    args: tuple["Expr", ...] = ()
    value: Any = None


class Operation(NamedTuple):
    on_arrays: Callable[..., Any]
    on_floats: Callable[..., Any]
    slopes: tuple[Callable[..., Any], ...]  # the partial derivative in each argument, on arrays


def _flat(*_: Any) -> float:
    return 0.0


def _test(holds: Callable[[Any, Any], Any]) -> Operation:
    """1 or 0, and undefined where an argument is."""
    return Operation(lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, holds(a, b)), holds, (_flat, _flat))


COMPARISONS = {
    "<": _test(operator.lt),
    "<=": _test(operator.le),
    ">": _test(operator.gt),
    ">=": _test(operator.ge),
    "==": _test(operator.eq),
    "!=": _test(operator.ne),
    "and": _test(lambda a, b: (a != 0) & (b != 0)),
    "or": _test(lambda a, b: (a != 0) | (b != 0)),
}
FUNCTIONS = {
    "log": Operation(np.log, math.log, (lambda a: 1 / a,)),
    "log2": Operation(np.log2, math.log2, (lambda a: 1 / (a * math.log(2)),)),
    "log10": Operation(np.log10, math.log10, (lambda a: 1 / (a * math.log(10)),)),
    "log1p": Operation(np.log1p, math.log1p, (lambda a: 1 / (1 + a),)),
    "exp": Operation(np.exp, math.exp, (np.exp,)),
    "sqrt": Operation(np.sqrt, math.sqrt, (lambda a: 0.5 / np.sqrt(a),)),
    "abs": Operation(np.abs, abs, (np.sign,)),
    "floor": Operation(np.floor, lambda a: float(math.floor(a)), (_flat,)),
    "sin": Operation(np.sin, math.sin, (np.cos,)),
    "cos": Operation(np.cos, math.cos, (lambda a: -np.sin(a),)),
    "minimum": Operation(np.minimum, min, (operator.lt, operator.ge)),
    "maximum": Operation(np.maximum, max, (operator.gt, operator.le)),
}
OPERATIONS = {
    "+": Operation(np.add, operator.add, (lambda a, b: 1.0, lambda a, b: 1.0)),
    "-": Operation(np.subtract, operator.sub, (lambda a, b: 1.0, lambda a, b: -1.0)),
    "*": Operation(np.multiply, operator.mul, (lambda a, b: b, lambda a, b: a)),
    "/": Operation(np.divide, operator.truediv, (lambda a, b: 1 / b, lambda a, b: -a / b / b)),
    "**": Operation(operator.pow, math.pow, (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a))),
    **COMPARISONS,
    **FUNCTIONS,
}

MAX_DEPTH = 100  # of a tree; far below Python's recursion limit


def number(value: float) -> Expr:
    return Expr("number", value=float(value))


def column(name: str) -> Expr:
    return Expr("column", value=name)


def walk(expr: Expr) -> Iterator[Expr]:
    yield expr
    for arg in expr.args:
        yield from walk(arg)


def columns_in(expr: Expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.value for node in walk(expr) if node.op == "column"))


def numbers_in(expr: Expr) -> tuple[str, ...]:
    """The columns that the expression reads as numbers, as opposed to comparing them with text."""
    if expr.op == "column":
        return (expr.value,)
    return () if expr.op == "is" else tuple(name for arg in expr.args for name in numbers_in(arg))


def evaluate(expr: Expr, table: Mapping[str, Column]) -> Any:
    """The value in each row, in float64. It is NaN or infinite, without a warning, where undefined."""
    if expr.op == "column":
        return table[expr.value].numbers
    if expr.op == "number":
        return np.float64(expr.value)
    if expr.op == "is":
        codes, levels = table[expr.args[0].value].coded
        return np.array([spelling(level) == expr.value for level in levels] + [np.nan]).take(codes)
    with np.errstate(all="ignore"):
        return OPERATIONS[expr.op].on_arrays(*(evaluate(arg, table) for arg in expr.args))


def slope(expr: Expr, table: Mapping[str, Column], variable: str) -> Any:
    """The derivative in one column, by the chain rule: an array, or a float if it is the same in every row."""
    if variable not in numbers_in(expr):
        return 0.0
    if expr.op == "column":
        return 1.0
    values = [evaluate(arg, table) for arg in expr.args]
    with np.errstate(all="ignore"):
        return sum(
            partial(*values) * slope(arg, table, variable)
            for arg, partial in zip(expr.args, OPERATIONS[expr.op].slopes, strict=True)
            if partial is not _flat and variable in numbers_in(arg)
        )


def row_function(expr: Expr, dates: frozenset[str] = frozenset()) -> Callable[[Mapping[str, Any]], float]:
    """The expression as a function of one row of Python values. The columns in `dates` may be ISO text.

    Check for missing cells first. It raises ValueError or ArithmeticError where the value is undefined.
    """
    value = expr.value
    if expr.op == "number":
        return lambda row: value
    if expr.op == "column":
        is_date = value in dates
        return lambda row: as_number(row[value], is_date)
    if expr.op == "is":
        name = expr.args[0].value
        return lambda row: math.nan if is_missing(row[name]) else float(spelling(as_level(row[name])) == value)
    apply, first = OPERATIONS[expr.op].on_floats, row_function(expr.args[0], dates)
    if len(expr.args) == 1:
        return lambda row: apply(first(row))
    second = row_function(expr.args[1], dates)
    return lambda row: apply(first(row), second(row))
