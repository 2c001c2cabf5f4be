"""A Design as JSON-ready data, and back. What is read is checked in full, since it may come from anywhere."""

import math
from typing import Any

from logitkit.design.columns import KINDS
from logitkit.design.design import Design, Product, Term, variables_of
from logitkit.design.expressions import MAX_DEPTH, OPERATIONS, Expr, column, columns_in, number
from logitkit.design.factors import Basis, Categorical, Factor, Numeric
from logitkit.errors import InputError


def design_to_data(design: Design) -> dict[str, Any]:
    return {
        "formula": design.formula,
        "intercept": design.intercept,
        "variables": dict(design.variables),
        "outcome": design.outcome and _factor_data(design.outcome),
        "factors": [_factor_data(factor) for factor in design.factors],
        "terms": [{"name": t.name, "factors": _lists(t.factors), "products": _lists(t.products)} for t in design.terms],
        "dependencies": _lists(design.dependencies),
        "signs": design.signs and dict(design.signs),
    }


def _lists(nested: Any) -> Any:
    return list(map(_lists, nested)) if isinstance(nested, tuple) else nested


def _factor_data(factor: Factor) -> dict[str, Any]:
    data = {"name": factor.name, "expr": _expr_data(factor.expr)}
    if isinstance(factor, Categorical):
        return data | {"levels": list(factor.levels), "reference": factor.reference}
    return data | {"basis": factor.basis and {name: _lists(value) for name, value in vars(factor.basis).items()}}


def _expr_data(expr: Expr) -> Any:
    """A column is its name, a number is itself, and anything else is [operation, argument, ...]."""
    if not expr.args:
        return expr.value
    return [expr.op, *map(_expr_data, expr.args), *([expr.value] if expr.op == "is" else [])]


def design_from_data(data: Any) -> Design:
    """Raises InputError for anything that `design_to_data` could not have written."""
    data = {"dependencies": [], "signs": None} | data if isinstance(data, dict) else data  # version 1 has neither
    formula, intercept, variables, outcome, factors, terms, dependencies, signs = _fields(
        data, formula=str | None, intercept=bool, variables=dict, outcome=dict | None, factors=list, terms=list,
        dependencies=list, signs=dict | None,
    )  # fmt: skip
    factors = tuple(map(_factor, factors))
    terms = tuple(_term(term, factors) for term in terms)
    _require(set(variables) == set(variables_of(factors)), "the variables are not those that the factors read")
    _require(all(kind in KINDS for kind in variables.values()), "a variable is of an unknown kind")
    _require(len({term.name for term in terms}) == len(terms), "two terms have the same name")
    _require(all(type(sign) is str for sign in (signs or {}).values()), "a sign is not text")
    outcome = None if outcome is None else _factor(outcome)
    design = Design(factors, terms, intercept, dict(variables), outcome, formula, _floats(dependencies, 2), signs)
    width = design.n_columns + 1 - intercept
    _require(all(len(weights) == width for weights in dependencies), "a dependency does not match the columns")
    return design


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(f"The model's design is damaged: {fault}.")


def _fields(data: Any, **types: Any) -> list[Any]:
    _require(isinstance(data, dict) and data.keys() == types.keys(), f"expected the fields {', '.join(types)}")
    for name, kind in types.items():
        wrong = not isinstance(data[name], kind) or (kind is int and isinstance(data[name], bool))
        _require(not wrong, f"{name!r} has the wrong type")
    return [data[name] for name in types]


def _is_finite(value: Any) -> bool:
    return (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) < 1e308)


def _floats(data: Any, depth: int) -> Any:
    if not depth:
        _require(_is_finite(data), "expected a finite number")
        return float(data)
    _require(isinstance(data, list), "expected a list of numbers")
    return tuple(_floats(item, depth - 1) for item in data)


def _expr(data: Any, depth: int = 0) -> Expr:
    _require(depth <= MAX_DEPTH, "an expression is nested too deeply")
    match data:
        case str():
            return column(data)
        case ["is", str() as name, str() as text]:
            return Expr("is", (column(name),), text)
        case [str() as op, *args]:
            _require(op in OPERATIONS and len(args) == len(OPERATIONS[op].slopes), f"unknown operation {op[:40]!r}")
            return Expr(op, tuple(_expr(arg, depth + 1) for arg in args))
    return number(_floats(data, 0))


def _factor(data: Any) -> Factor:
    factor: Factor
    if isinstance(data, dict) and "levels" in data:
        name, expr, levels, reference = _fields(data, name=str, expr=str | list, levels=list, reference=int)
        _require(all(isinstance(x, str | bool) or _is_finite(x) for x in levels), "a level is not text or a number")
        _require(len(set(levels)) == len(levels), f"{name!r} repeats a level")
        _require(0 <= reference < len(levels), f"the reference of {name!r} is not one of its levels")
        factor = Categorical(name, _expr(expr), tuple(levels), reference)
    else:
        name, expr, basis = _fields(data, name=str, expr=str | list, basis=dict | None)
        factor = Numeric(name, _expr(expr), None if basis is None else _basis(basis))
    _require(columns_in(factor.expr), f"{name!r} reads no column")
    return factor


def _basis(data: Any) -> Basis:
    breaks, origins, coefs, first_label = _fields(data, breaks=list, origins=list, coefs=list, first_label=int)
    basis = Basis(_floats(breaks, 1), _floats(origins, 1), _floats(coefs, 3), first_label)
    _require(list(basis.breaks) == sorted(set(basis.breaks)), "a spline's knots are out of order")
    _require({len(pieces) for pieces in coefs} == {len(origins)} == {len(breaks) + 1}, "a spline lacks a piece")
    sizes = {len(piece) for pieces in coefs for piece in pieces}
    _require(len(sizes) == 1 and min(sizes) > 1 and first_label in (0, 1), "a spline's pieces do not match")
    return basis


def _term(data: Any, factors: tuple[Factor, ...]) -> Term:
    name, members, products = _fields(data, name=str, factors=list, products=list)
    _require(members and all(type(i) is int and 0 <= i < len(factors) for i in members), f"{name!r} lacks a factor")
    _require(len(members) <= 8, f"{name!r} has too many factors")
    return Term(name, tuple(members), tuple(_product(product, members, factors) for product in products))


def _product(data: Any, members: list[int], factors: tuple[Factor, ...]) -> Product:
    _require(isinstance(data, list) and 0 < len(data) <= len(members), "a product has the wrong length")
    for pair in data:
        valid = isinstance(pair, list) and list(map(type, pair)) == [int, bool] and pair[0] in members
        _require(valid and (isinstance(factors[pair[0]], Categorical) or not pair[1]), "a product has a wrong factor")
    _require(len({index for index, _ in data}) == len(data), "a product repeats a factor")
    return tuple(map(tuple, data))
