"""Linear predictors in SQL."""

import math
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Basis, Categorical, Design, Numeric
from logitkit.design.design import Product
from logitkit.model.sql_dialects import ZERO, Dialect, Literal, check_length, total
from logitkit.model.sql_inputs import Inputs

LARGEST_SUM = 1e307


class Part(NamedTuple):
    """A product's coefficients, with an axis for each of its factors and a last one for the outputs."""

    factors: Product
    coefs: Floats


class Predictor:
    """A design's terms. `coef` has a column for each output, and the SQL is for any combination of those."""

    def __init__(self, design: Design, coef: Floats, inputs: Inputs) -> None:
        self.design, self.dialect = design, inputs.dialect
        self.intercepts = coef[0] if design.intercept else np.zeros(coef.shape[1])
        self.parts, start = [], int(design.intercept)
        for product in (product for term in design.terms for product in term.products):
            end = start + design.product_width(product)
            if coef[start:end].any():
                self.parts.append(self._part(product, coef[start:end]))
            start = end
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
            key, literals = self.factors[index]
            check_length(coefs.size * len(key) // len(coefs))
            levels = [level for level, j in zip(literals, factor.positions(reduced), strict=True) if j >= 0]
            cases = (f"WHEN {x} THEN {self._sum(rest, c)}" for x, c in zip(levels, coefs, strict=True) if c.any())
            return f"CASE {key} {' '.join(cases)} ELSE {ZERO} END"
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
    cases = (f"WHEN {x} < {Literal(knot)} THEN {piece}" for knot, piece in zip(basis.breaks, inner, strict=True))
    return f"CASE {' '.join(cases)} ELSE {last} END" if inner else last


def polynomial(dialect: Dialect, coefs: list[float], x: str) -> str:
    """Horner's rule, for coefficients from the constant upwards."""
    sql: str = ZERO
    for coef in reversed(coefs):
        sql = total([dialect.times(sql, x), dialect.coefficient(coef + 0.0)])
    return sql
