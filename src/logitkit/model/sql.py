"""A model's probabilities as SQL that needs no subquery, and raises on no input.

Each is `CASE WHEN <a condition fails> THEN NULL ... ELSE <probability> END`. Only CASE promises an order of evaluation,
and NULL has to be caught first because LEAST and GREATEST skip it.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Basis, Categorical, Design, Numeric
from logitkit.design.bins import Bins
from logitkit.design.design import Product
from logitkit.design.expressions import Expr, column
from logitkit.design.values import find_level, level_index, listed
from logitkit.errors import InputError
from logitkit.model.equation import Equation
from logitkit.model.group_sql import GroupIntercepts
from logitkit.model.sql_dialects import (
    MAX_SQLITE_CONSTANTS,
    ONE,
    ZERO,
    Dialect,
    Literal,
    check_length,
    dialect_named,
    first_of,
    total,
)
from logitkit.model.sql_inputs import MAX_EXPONENT, Inputs

LARGEST_SUM = 1e307

# No database here has erfc in every version. The normal tail beyond z is exp(-z^2 / 2) times the ratio of these
# polynomials in z, to within 1e-15 (Hart and others, Computer Approximations, 1968).
TAIL_NUMERATOR = [
    220.206867912376, 221.213596169931, 112.079291497871, 33.912866078383, 6.37396220353165, 0.700383064443688,
    0.0352624965998911,
]  # fmt: skip
TAIL_DENOMINATOR = [
    440.413735824752, 793.826512519948, 637.333633378831, 296.564248779674, 86.7807322029461, 16.064177579207,
    1.75566716318264, 0.0883883476483184,
]  # fmt: skip


def _exp(dialect: Dialect, eta: str) -> str:
    return f"EXP({dialect.clamp(eta, -MAX_EXPONENT, MAX_EXPONENT)})"


def _probit(dialect: Dialect, eta: str) -> str:
    check_length(15 * len(eta))
    z = dialect.clamp(f"ABS({eta})", 1e-20, 37)
    ratio = f"{polynomial(dialect, TAIL_NUMERATOR, z)} / {polynomial(dialect, TAIL_DENOMINATOR, z)}"
    return f"ABS(CASE WHEN {eta} > 0 THEN {ONE} ELSE {ZERO} END - {ratio} * EXP(-0.5e0 * POWER({z}, 2)))"


PROBABILITIES: dict[str, Callable[[Dialect, str], str]] = {
    "logit": lambda dialect, eta: f"1 / (1 + {_exp(dialect, f'- {eta}')})",
    "probit": _probit,
    # 1 - exp(-h), in a form that keeps the digits of a small h
    "cloglog": lambda dialect, eta: f"2 / (1 + 1 / TANH({_exp(dialect, eta)} / 2))",
    "cauchit": lambda dialect, eta: f"ATAN2({ONE}, - {eta}) / PI()",
    "log": lambda dialect, eta: f"EXP({dialect.clamp(eta, -MAX_EXPONENT, 0)})",
}


BinPoints = tuple[Expr, Bins, Floats]  # what is binned, its bins, and the points of each


def to_sql(model: Equation, dialect: str, label: Any = None) -> str:
    """The probability of `label` or of the event. With several classes and no label, a named one for each."""
    n_expressions = len(probability_names(model)) if label is None else 1
    inputs, predictor = _translated(model, dialect, n_expressions)
    offset = inputs.unfilled().value(column(model.roles["offset"])) if "offset" in model.roles else ZERO
    intercepts = GroupIntercepts(model.groups, model.family.link, inputs.unfilled())
    spoken, guards = inputs.dialect, _guards(inputs)

    def expression(code: int, copies: int = 1) -> str:
        sql = intercepts.sql(lambda added: _probability(model, predictor, added, code, copies), offset)
        check_length(copies * (len(guards) + len(sql)))
        return _guarded(guards, sql)

    if label is not None or not model.has_several_classes:
        sql = expression(1 if label is None else _code(model, label))
    else:
        names = probability_names(model)
        sql = ",\n".join(f"{expression(code, len(names))} AS {spoken.identifier(x)}" for code, x in enumerate(names))
    if spoken.name == "sqlite":
        _check_nesting(sql)
    return sql


def points_sql(model: Equation, dialect: str, variables: Mapping[str, BinPoints], by_variable: bool) -> str:
    """The sum of the variables' points or, `by_variable`, a named expression for each and for the sum."""
    inputs, _ = _translated(model, dialect, 1)
    parts = {
        name: inputs.by_bin(source, bins, ["NULL" if math.isnan(x) else str(int(x)) for x in points])
        for name, (source, bins, points) in variables.items()
    }
    guards = _guards(inputs)
    sql = _guarded(guards, total(parts.values()))
    if by_variable:
        check_length(len(parts) * len(guards))
        named = {f"points_{name}": _guarded(guards, part) for name, part in parts.items()} | {"score": sql}
        sql = ",\n".join(f"{part} AS {inputs.dialect.identifier(name)}" for name, part in named.items())
    if inputs.dialect.name == "sqlite":
        _check_nesting(sql)
    return sql


def _translated(model: Equation, dialect: str, n_expressions: int) -> tuple[Inputs, "Predictor"]:
    """The inputs come with the conditions under which a row has a linear predictor."""
    spoken = dialect_named(dialect)
    _check_names(model, spoken)
    coef = np.atleast_2d(np.where(np.isnan(model.coef), 0.0, model.coef)).T
    n_constants = np.count_nonzero(coef) + sum(len(group.effects) for group in model.groups)
    if spoken.name == "sqlite" and n_expressions * n_constants > MAX_SQLITE_CONSTANTS:
        spoken = replace(spoken, anchor=min(map(spoken.identifier, model.inputs.variables), key=len, default=None))
    design, averaging = model.design.averaged
    inputs = Inputs(spoken, model.inputs.variables, design.fills)
    predictor = Predictor(design, averaging.widen(coef), inputs)
    if model.has_undetermined_rows:  # such as those in a crossing of levels that the fit never saw
        relations = Predictor(replace(design, intercept=True), averaging.widen(model.design.dependency_weights), inputs)
        for weights in np.eye(len(model.design.dependencies)):
            inputs.require(f"ABS({relations.sql(weights)}) <= 1")
    return inputs, predictor


def _guards(inputs: Inputs) -> str:
    return "".join(f"  WHEN ({condition}) IS NOT TRUE THEN NULL\n" for condition in inputs.conditions)


def _guarded(guards: str, sql: str) -> str:
    return f"CASE\n{guards}  ELSE {sql}\nEND" if guards else f"({sql})"


def probability_names(model: Equation) -> list[str]:
    labels = model.classes or ("failure", "success")
    return [f"probability_{label}" for label in (labels if model.has_several_classes else labels[1:])]


def _probability(model: Equation, predictor: "Predictor", offset: str, code: int, copies: int) -> str:
    dialect = predictor.dialect
    if model.family.has_baseline_class:
        outputs = np.eye(model.n_outputs + 1)[:, 1:]
        terms: list[str] = [ONE]
        for weights in np.delete(outputs, code, axis=0) - outputs[code]:
            terms.append(_exp(dialect, predictor.sql(weights)))
            check_length(copies * model.n_outputs * len(terms[-1]))
        return f"1 / {total(terms)}"
    if model.thresholds is None:
        event = PROBABILITIES[model.family.link.name](dialect, f"({predictor.sql(np.ones(1), more=offset)})")
        return event if code else f"1 - {event}"
    # As in `Ordinal.probabilities`: a product, where a difference would lose a rare class.
    low, high = [-math.inf, *model.thresholds.tolist(), math.inf][code : code + 2]
    sql: str = Literal(-math.expm1(low - high))
    for sign, cut in ("- ", low), ("", high):
        if math.isfinite(cut):
            sql = f"{sql} / (1 + {_exp(dialect, f'{sign}({predictor.sql(np.ones(1), -cut, offset)})')})"
    return sql


def _code(model: Equation, label: Any) -> int:
    if model.classes is None:
        raise InputError("A model of counts has no classes. Drop label=.")
    if (code := find_level(level_index(model.classes), label)) < 0:
        raise InputError(f"{label!r} is not a class of the model, which has {listed(model.classes)}.")
    return code


def _check_nesting(sql: str) -> None:
    """Ask SQLite's own parser, whose stack holds about 30 nested calls. It looks for the table only after parsing."""
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute(f"SELECT {sql} FROM absent".encode(errors="replace").decode())
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise InputError(
                    f"The model is nested too deeply for SQLite ({error}). Use duckdb or postgres, or compute the "
                    "deepest transform as a column and fit again."
                ) from None


def _check_names(model: Equation, dialect: Dialect) -> None:
    """Two names that the database takes for one would silently read the same column."""
    seen: dict[bytes, str] = {}
    for name in [*model.inputs.variables, *([model.roles["offset"]] if "offset" in model.roles else [])]:
        encoded = name.encode(errors="replace")
        other = seen.setdefault(encoded[:63] if dialect.name == "postgres" else encoded.lower(), name)
        if other != name:
            raise InputError(f"{other!r} and {name!r} are the same name in {dialect.name}. Rename one and fit again.")


# Linear predictors


class Part(NamedTuple):
    """A product's coefficients, with an axis for each of its factors and a last one for the outputs."""

    factors: Product
    coefs: Floats


class Predictor:
    """A design's terms. `coef` has a column for each output, and the SQL is for any combination of those."""

    def __init__(self, design: Design, coef: Floats, inputs: Inputs) -> None:
        self.design, self.dialect = design, inputs.dialect
        self.intercepts = coef[0] if design.intercept else np.zeros(coef.shape[1])
        blocks = ((product, coef[design.intercept :][span]) for product, span in design.product_columns())
        self.parts = [self._part(product, coefs) for product, coefs in blocks if coefs.any()]
        limits = self._limits()
        self.factors: list[Any] = [
            inputs.category(factor) if isinstance(factor, Categorical) else inputs.value(factor.expr, limit)
            for factor, limit in zip(design.factors, limits, strict=True)
        ]

    def _part(self, product: Product, coefs: Floats) -> Part:
        """Categories go first, to pick the coefficients, and a basis last, where it collapses to one polynomial."""
        factors = [self.design.factors[index] for index, _ in product]
        widths = [factor.width(reduced) for factor, (_, reduced) in zip(factors, product, strict=True)]
        ranks = [0 if isinstance(factor, Categorical) else 1 + bool(factor.basis) for factor in factors]
        order = sorted(range(len(product)), key=ranks.__getitem__)
        coefs = coefs.reshape(*widths, -1, order="F").transpose(*order, len(order))
        return Part(tuple(product[place] for place in order), coefs)

    def _limits(self) -> list[float]:
        """For each factor, a size under which no term, and no sum of terms, can overflow."""
        limits = [math.inf] * len(self.design.factors)
        for product, coefs in self.parts:
            numbers = {i: factor for i, _ in product if isinstance(factor := self.design.factors[i], Numeric)}
            size, degree = max(1.0, 2 * sum(np.abs(coefs).ravel().tolist())), 0
            for basis in (factor.basis for factor in numbers.values()):
                degree += len(basis.coefs[0][0]) - 1 if basis else 1
                size *= max(1.0, sum(np.abs(basis.coefs).ravel().tolist())) if basis else 1.0
            for index in numbers:
                digits = math.floor(math.log10(max(LARGEST_SUM / len(self.parts) / size, 1.0)) / degree)
                limits[index] = min(limits[index], float(f"1e{digits - (degree > 1)}"))
        return limits

    def sql(self, weights: Floats, shift: float = 0.0, more: str = ZERO) -> str:
        """The outputs times their weights, plus `shift` and `more`."""
        # PostgreSQL's literals are decimals, and one double makes the whole sum a double.
        constant: str = Literal(float(self.intercepts @ weights) + shift)
        constant = self.dialect.double.format(constant) if self.dialect.name == "postgres" else constant
        return total([constant, *(self._sum(product, coefs @ weights) for product, coefs in self.parts), more])

    def _sum(self, product: Product, coefs: Floats) -> str:
        if not coefs.any():
            return ZERO
        if not product:
            return self.dialect.coefficient(float(coefs))
        (index, reduced), rest = product[0], product[1:]
        factor, times = self.design.factors[index], self.dialect.times
        if isinstance(factor, Categorical):
            choice = self.factors[index]
            check_length(coefs.size * len(choice.key) // len(coefs))
            return choice.among([ZERO if j < 0 else self._sum(rest, coefs[j]) for j in factor.positions(reduced)])
        x = self.factors[index]
        check_length(coefs.size * len(x))
        if factor.basis is None:
            return times(_grouped(self._sum(rest, coefs[0]), rest), x)
        pieces = np.array(factor.basis.coefs)
        if not rest:
            return _piecewise(self.dialect, factor.basis, np.tensordot(coefs, pieces, 1), x)
        columns = (_piecewise(self.dialect, factor.basis, column, x) for column in pieces)
        return total(times(y, _grouped(self._sum(rest, c), rest)) for y, c in zip(columns, coefs, strict=True))


def _grouped(sql: str, product: Product) -> str:
    return f"({sql})" if product and sql != ZERO else sql


def _piecewise(dialect: Dialect, basis: Basis, pieces: Floats, x: str) -> str:
    check_length(pieces.size * len(x))
    *inner, last = (
        polynomial(dialect, piece.tolist(), f"({x} - {Literal(origin)})" if origin else x)
        for piece, origin in zip(pieces, basis.origins, strict=True)
    )
    return first_of(zip([f"{x} < {Literal(knot)}" for knot in basis.breaks], inner, strict=True), last)


def polynomial(dialect: Dialect, coefs: list[float], x: str) -> str:
    """Horner's rule, for coefficients from the constant upwards."""
    sql: str = ZERO
    for coef in reversed(coefs):
        sql = total([dialect.times(sql, x), dialect.coefficient(coef + 0.0)])
    return sql
