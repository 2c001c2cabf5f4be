"""A model's columns, transforms and categories in SQL, with the conditions under which each is defined."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from logitkit.design import Categorical, Expr
from logitkit.design.bins import Bins, Groups, Intervals
from logitkit.design.columns import NUMERIC_KINDS, are_exact_numbers
from logitkit.design.expressions import columns_in
from logitkit.design.values import MISSING, UNSEEN, Level, as_number, spelling
from logitkit.model.sql_dialects import ONE, ZERO, Dialect, Literal, case_when, check_length, first_of

LARGE = Literal(1e304)  # no value exceeds it, so thousands can be added
TINY = Literal(5e-324)  # the least double above 0
MAX_EXPONENT = 700
TESTS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "=", "!=": "<>"}
# Each function of one argument, and the condition on that argument.
FUNCTIONS = {
    "log": ("LN({})", "{} > 0"),
    "log2": (f"(LN({{}}) / {Literal(math.log(2))})", "{} > 0"),
    "log10": ("LOG10({})", "{} > 0"),
    "log1p": ("LN(1 + {})", "{} > -1"),
    "sqrt": ("SQRT({})", "{} >= 0"),
    "abs": ("ABS({})", None),
    "floor": ("FLOOR({})", None),
    "sin": ("SIN({})", None),
    "cos": ("COS({})", None),
}


def _zero_if(underflows: str, sql: str) -> str:
    """PostgreSQL raises where a result underflows, which Python and the other databases round to 0."""
    return case_when(underflows, ZERO, sql)


class Choice(NamedTuple):
    """A category: what to compare, and the literals of the values that have each level."""

    factor: Categorical
    key: str
    literals: list[list[str]]
    is_missing: str | None  # the condition, if a level takes missing cells

    def among(self, results: Sequence[str]) -> str:
        """The result for the row's level."""
        factor = self.factor
        sql = otherwise = ZERO if factor.unseen_code == UNSEEN else results[factor.unseen_code]
        cases = []
        for code, (literals, result) in enumerate(zip(self.literals, results, strict=True)):
            if code == factor.pool_code and factor.pooled:
                sql = case_when(f"{self.key} IN ({', '.join(literals)})", result, otherwise)
            elif literals and result != otherwise:
                cases.append(f"WHEN {literals[0]} THEN {result}")
        if cases:
            sql = f"CASE {self.key} {' '.join(cases)} ELSE {sql} END"
        return sql if self.is_missing is None else case_when(self.is_missing, results[factor.missing_code], sql)


class Inputs:
    """Translates, and collects `conditions`. Each of those is safe to evaluate where the earlier ones hold."""

    def __init__(self, dialect: Dialect, kinds: Mapping[str, str], fills: Mapping[str, Level] | None = None) -> None:
        self.dialect, self.kinds, self.fills = dialect, kinds, fills or {}
        self.conditions: dict[str, None] = {}

    def require(self, condition: str) -> None:
        self.conditions[condition] = None

    def unfilled(self) -> "Inputs":
        """One that reads cells as they are, and adds to the same conditions."""
        inputs = Inputs(self.dialect, self.kinds)
        inputs.conditions = self.conditions
        return inputs

    @contextmanager
    def _where_present(self, names: Iterable[str]) -> Iterator[tuple["Inputs", str]]:
        """Unfilled inputs that require nothing of a row in which any of the columns is missing, and that condition."""
        inner, is_absent = Inputs(self.dialect, self.kinds), " OR ".join(map(self._is_missing, names))
        yield inner, is_absent
        for condition in inner.conditions:
            self.require(case_when(is_absent, "TRUE", condition))

    def column(self, name: str, kind: str | None = None) -> str:
        """As a double, which may be NaN or infinite."""
        if name in self.fills:
            with self._where_present([name]) as (inner, is_absent):
                return case_when(is_absent, Literal(float(self.fills[name])), inner.column(name, kind))
        dialect, kind = self.dialect, kind or self.kinds.get(name)
        cell = dialect.identifier(name)
        if kind == "date":
            return f"({self._seconds(name)} / 864e2)"
        number = {"boolean": dialect.boolean, "duration": dialect.days}.get(kind or "", dialect.double).format(cell)
        if dialect.name == "sqlite":  # which would cast '' or 'NA' to 0
            self.require(f"{number} = {cell}")
        return number

    def _seconds(self, name: str) -> str:
        """Since 1970. A cell that is no date, such as a number, makes the row NULL."""
        cell = self.dialect.identifier(name)
        if self.dialect.name == "sqlite":  # whose JULIANDAY also takes a number, 'now' and 30 February
            self.require(f"DATE(SUBSTR({cell}, 1, 10), '+0 days') = SUBSTR({cell}, 1, 10)")
        return self.dialect.seconds.format(cell)

    def value(self, expr: Expr, limit: float = LARGE.value) -> str:
        """An expression's value, which is required to be smaller than `limit`. It needs no further brackets."""
        if expr.op == "number":
            return Literal(expr.value)
        if expr.op == "bin":
            return self.by_bin(expr.args[0], expr.value.bins, list(map(Literal, expr.value.woe)))
        if expr.op == "cut":
            return self._by_interval(expr.args[0], expr.value, list(map(str, range(expr.value.missing))))
        if expr.op == "missing":
            sql = self._indicator(self._is_missing(expr.args[0].value))
        elif expr.op == "is":
            sql = self._indicator(self._holds(expr.args[0].value, expr.value))
        elif expr.op == "column":
            sql = self.column(expr.value)
        else:
            sql = self._apply(expr.op, *map(self.value, expr.args))
            check_length(4 * len(sql))
        if expr.op == "column" or limit < LARGE.value:
            self.require(f"ABS({sql}) < {Literal(min(limit, LARGE.value))}")  # NaN is greater than any number in SQL
        return sql

    def by_bin(self, source: Expr, bins: Bins, results: Sequence[str]) -> str:
        """The result for the bin that `source` falls in. Nothing is required of a row in which an input is missing."""
        with self._where_present(columns_in(source)) as (inner, is_absent):
            if isinstance(bins, Groups):
                present = inner._by_group(source, bins, results)
            else:
                present = inner._by_interval(source, bins, results)
        return case_when(is_absent, results[bins.missing], present)

    def _is_missing(self, name: str) -> str:
        cell, double = self.dialect.identifier(name), self.dialect.double
        if self.dialect.name == "sqlite" or self.kinds[name] not in ("number", "integer"):  # SQLite has no NaN
            return f"{cell} IS NULL"
        return f"{cell} IS NULL OR {double.format(cell)} = {double.format(self.dialect.text('NaN'))}"

    def _by_interval(self, source: Expr, bins: Intervals, results: Sequence[str]) -> str:
        x, last, test = self.value(source), len(bins.edges), "<=" if bins.right else "<"
        check_length(bins.missing * len(x))
        cases = [(f"{x} = {Literal(value)}", results[k]) for k, value in enumerate(bins.special, last + 1)]
        cases += [(f"{x} {test} {Literal(edge)}", results[k]) for k, edge in enumerate(bins.edges)]
        return first_of(cases, results[last])

    def _by_group(self, source: Expr, bins: Groups, results: Sequence[str]) -> str:
        if not bins.levels:
            return results[bins.other]
        key, literals = self._key_of(source, bins.levels)
        spelt, cases = iter(literals), []
        for group, levels in enumerate(bins.members):
            listed = ", ".join(islice(spelt, len(levels)))
            if group != bins.other:
                cases.append((f"{key} IN ({listed})", results[group]))
        return first_of(cases, results[bins.other])

    def _indicator(self, condition: str) -> str:
        return case_when(condition, ONE, ZERO)

    def _apply(self, op: str, a: str, b: str = "") -> str:
        dialect = self.dialect
        if op in FUNCTIONS:
            template, domain = FUNCTIONS[op]
            if domain:
                self.require(domain.format(a))
            return template.format(a)
        match op:
            case "+" | "-":
                return f"({a} {op} {b})"
            case "*":
                self.require(f"ABS({a}) < {LARGE} / {dialect.greatest}(ABS({b}), {ONE})")
                return self._product(a, b)
            case "/":
                self.require(f"ABS({a}) < {LARGE} * {dialect.least}(ABS({b}), {ONE})")
                return self._quotient(a, b)
            case "**":
                return self._power(a, b)
            case "exp":
                self.require(f"{a} < {MAX_EXPONENT}")
                return f"EXP({dialect.greatest}({a}, {Literal(-MAX_EXPONENT)}))"
            case "minimum" | "maximum":
                return f"{dialect.least if op == 'minimum' else dialect.greatest}({a}, {b})"
            case "and" | "or":
                return self._indicator(f"{a} <> 0 {op.upper()} {b} <> 0")
        return self._indicator(f"{a} {TESTS[op]} {b}")

    def _product(self, a: str, b: str) -> str:
        if self.dialect.name != "postgres" or any(isinstance(x, Literal) and abs(x.value) >= 1 for x in (a, b)):
            return f"({a} * {b})"
        return _zero_if(f"ABS({a}) < {TINY} / LEAST(GREATEST(ABS({b}), {TINY}), {ONE})", f"{a} * {b}")

    def _quotient(self, a: str, b: str) -> str:
        if self.dialect.name != "postgres" or (isinstance(b, Literal) and abs(b.value) <= 1):
            return f"({a} / {b})"
        return _zero_if(f"ABS({a}) < {TINY} * GREATEST(ABS({b}), {ONE})", f"{a} / {b}")

    def _power(self, a: str, b: str) -> str:
        if not (isinstance(b, Literal) and b.value.is_integer()):
            self.require(f"{a} >= 0 OR {b} = FLOOR({b})")
        if not (isinstance(b, Literal) and b.value >= 0):
            self.require(f"ABS({a}) > 1e-300 OR {b} >= 0")
        logarithm = self.dialect.times(b, f"LN({self.dialect.greatest}(ABS({a}), 1e-300))")
        self.require(f"{logarithm} < {MAX_EXPONENT}")
        if self.dialect.name == "postgres":
            return _zero_if(f"{logarithm} < -650", f"POWER({a}, {b})")
        return f"POWER({a}, {b})"

    def _holds(self, name: str, text: str) -> str:
        """Whether a column's level is spelt `text`."""
        if name in self.fills:
            with self._where_present([name]) as (inner, is_absent):
                filled = "TRUE" if spelling(self.fills[name]) == text else "FALSE"
                return case_when(is_absent, filled, inner._holds(name, text))
        level: Level = text
        if self.kinds[name] == "boolean":
            level = {"True": True, "False": False}.get(text, text)
        elif self.kinds[name] in ("number", "integer", "duration"):
            with suppress(ValueError):
                level = float(text) if spelling(float(text)) == text else text
        key, (literal,) = self.keyed(name, [level])
        self.require(f"{key} IS NOT NULL")
        return f"{key} = {literal}"

    def category(self, factor: Categorical) -> Choice:
        """A value that has no level is excluded."""
        if factor.missing_code == MISSING:
            return (self.unfilled() if factor.takes_missing else self)._choice(factor, None)
        with self._where_present([factor.expr.value]) as (inner, is_absent):
            return inner._choice(factor, is_absent)

    def _choice(self, factor: Categorical, is_absent: str | None) -> Choice:
        values = factor.values
        is_text = factor.takes_missing and self.kinds[factor.expr.value] not in NUMERIC_KINDS
        if is_text and any(isinstance(value, str) for value in values):  # then a cell may spell an added level
            named = [level for code, level in enumerate(factor.levels) if code != factor.unseen_code]
            values = (*named, *factor.pooled)
        key, spelt = self._key_of(factor.expr, values)
        if factor.unseen_code == UNSEEN:
            self.require(f"{key} IN ({', '.join(spelt)})")
        elif factor.takes_missing and is_absent is None:
            self.require(f"NOT ({self._is_missing(factor.expr.value)})")
        literals: list[list[str]] = [[] for _ in factor.levels]
        for value, literal in zip(values, spelt, strict=True):
            literals[factor.code(value)].append(literal)
        return Choice(factor, key, literals, is_absent)

    def _key_of(self, expr: Expr, levels: Sequence[Level]) -> tuple[str, list[str]]:
        if expr.op == "column":
            return self.keyed(expr.value, levels)
        if expr.op == "cut":
            return self.value(expr), [str(expr.value.labels.index(level)) for level in levels]
        return self.value(expr), ["NULL" if isinstance(level, str) else Literal(level) for level in levels]

    def keyed(self, name: str, levels: Sequence[Level]) -> tuple[str, list[str]]:
        dialect, kind = self.dialect, self.kinds[name]
        if kind == "date":
            with suppress(ValueError):
                moments: list[str] = [Literal(round(as_number(level, date=True) * 864e5)) for level in levels]
                return f"ROUND({self._seconds(name)} * 1e3)", moments
        if levels and all(type(level) is bool for level in levels):
            return self.column(name, "boolean"), [Literal(level) for level in levels]  # type: ignore[arg-type]
        if levels and are_exact_numbers(levels):
            return self.column(name, kind if kind in NUMERIC_KINDS else "number"), [Literal(x) for x in levels]  # type: ignore[arg-type]
        return dialect.as_text.format(dialect.identifier(name)), [dialect.text(spelling(level)) for level in levels]
