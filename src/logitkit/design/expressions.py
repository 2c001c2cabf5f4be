"""The closed language of transforms: one tree serves arrays, single rows, derivatives and SQL."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from logitkit.design.bins import Binning, Groups
from logitkit.design.columns import Column
from logitkit.design.values import DATE_TYPES, as_level, as_number, is_missing, spelling


class Expr(NamedTuple):
    """One of `OPERATIONS` on `args`, or a node that carries a `value`.

    Those are "number" (a float), "column" (a name) and "is" (1 where the column `args[0]` holds the text `value`).
    Two more find the bin of `args[0]`: "cut" gives its number among the `Intervals` in `value`, and "bin" gives its
    weight of evidence in a `Binning`. Until that is learnt, the value of a "bin" is its `Rule`.
    There is also "missing", which is 1 where the column `args[0]` has no value, and is always a whole factor.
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

BINNED = ("bin", "cut")

MAX_DEPTH = 100  # of a tree; far below Python's recursion limit


def number(value: float) -> Expr:
    return Expr("number", value=float(value))


def column(name: str) -> Expr:
    return Expr("column", value=name)


def missing(name: str) -> Expr:
    return Expr("missing", (column(name),))


def is_test(expr: Expr) -> bool:
    """Whether its value is 1 or 0."""
    return expr.op in ("is", "missing") or expr.op in COMPARISONS


def walk(expr: Expr) -> Iterator[Expr]:
    yield expr
    for arg in expr.args:
        yield from walk(arg)


def columns_in(expr: Expr) -> tuple[str, ...]:
    if expr.op == "column":
        return (expr.value,)
    return tuple(dict.fromkeys([name for arg in expr.args for name in columns_in(arg)]))


def numbers_in(expr: Expr) -> tuple[str, ...]:
    """The columns that the expression reads as numbers, as opposed to comparing them with text."""
    if expr.op == "column":
        return (expr.value,)
    if expr.op in ("is", "missing") or groups_in(expr):
        return ()
    return tuple(name for arg in expr.args for name in numbers_in(arg))


def required_in(expr: Expr) -> tuple[str, ...]:
    """The columns without which the expression has no value. `bin()` has a bin for what is missing."""
    return () if expr.op in ("bin", "missing") else columns_in(expr)


def groups_in(expr: Expr) -> Groups | None:
    """The groups of levels, if the expression is a category's `bin()`."""
    is_grouped = isinstance(expr.value, Binning) and isinstance(expr.value.bins, Groups)
    return expr.value.bins if is_grouped else None


def evaluate(expr: Expr, table: Mapping[str, Column]) -> Any:
    """The value in each row, in float64. It is NaN or infinite, without a warning, where undefined."""
    if expr.op == "column":
        return table[expr.value].numbers
    if expr.op == "number":
        return np.float64(expr.value)
    if expr.op == "missing":
        return table[expr.args[0].value].missing().astype(np.float64)
    if expr.op == "is":
        codes, levels = table[expr.args[0].value].coded
        return np.array([spelling(level) == expr.value for level in levels] + [np.nan]).take(codes)
    if expr.op == "cut":
        x = evaluate(expr.args[0], table)
        return np.where(np.isfinite(x), expr.value.codes(Column("number", x)), np.nan)
    if expr.op == "bin":
        column, is_undefined = values_to_bin(expr.args[0], table)
        woe = np.array(expr.value.woe).take(expr.value.bins.codes(column))
        return woe if is_undefined is None else np.where(is_undefined, np.nan, woe)
    with np.errstate(all="ignore"):
        return OPERATIONS[expr.op].on_arrays(*(evaluate(arg, table) for arg in expr.args))


def values_to_bin(expr: Expr, table: Mapping[str, Column]) -> tuple[Column, Any]:
    """They are missing wherever an input is. Also the rows in which a transform is undefined, or None for a column."""
    if expr.op == "column":
        return table[expr.value], None
    x, is_absent = evaluate(expr, table), np.logical_or.reduce([table[name].missing() for name in columns_in(expr)])
    return Column("number", np.where(is_absent, np.nan, x)), ~(np.isfinite(x) | is_absent)


def slope(expr: Expr, table: Mapping[str, Column], variable: str) -> Any:
    """The derivative in one column, by the chain rule: an array, or a float if it is the same in every row."""
    if expr.op in BINNED or variable not in numbers_in(expr):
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
    name = expr.args[0].value
    if expr.op == "missing":
        return lambda row: float(is_missing(row[name]))
    if expr.op == "is":
        return lambda row: math.nan if is_missing(row[name]) else float(spelling(as_level(row[name])) == value)
    if expr.op in BINNED:
        return _binned_row_function(expr, dates)
    apply, first = OPERATIONS[expr.op].on_floats, row_function(expr.args[0], dates)
    if len(expr.args) == 1:
        return lambda row: apply(first(row))
    second = row_function(expr.args[1], dates)
    return lambda row: apply(first(row), second(row))


def _binned_row_function(expr: Expr, dates: frozenset[str]) -> Callable[[Mapping[str, Any]], float]:
    names, inner = columns_in(expr), row_function(expr.args[0], dates)
    bins, values = (expr.value.bins, expr.value.woe) if expr.op == "bin" else (expr.value, None)
    if isinstance(bins, Groups):
        return lambda row: expr.value.woe[bins.code(row[names[0]])]

    def value(row: Mapping[str, Any]) -> float:
        for name in names:
            if type(cell := row[name]) is not int and is_missing(cell):
                return math.nan if values is None else values[bins.missing]
            if isinstance(cell, DATE_TYPES) and name not in dates:
                raise ValueError
        if not math.isfinite(x := inner(row)):
            raise ValueError
        return bins.code(x) if values is None else values[bins.code(x)]

    return value
