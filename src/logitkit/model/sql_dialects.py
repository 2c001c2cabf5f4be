"""How each database spells names, text and double-precision arithmetic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from logitkit.errors import InputError

MAX_CHARACTERS = 20_000_000
MAX_SQLITE_CONSTANTS = 3_000  # more take it over 0.1 s to prepare, growing with their square
GROUP = 32  # terms added in one run; SQLite and DuckDB refuse an expression that is 1,000 deep


class Literal(str):
    """A number. Its exponent keeps it from being an integer, or in DuckDB a decimal."""

    value: float

    def __new__(cls, value: float) -> "Literal":
        text = repr(value := float(value))
        self = super().__new__(cls, text if "e" in text else f"{text}e0")
        self.value = value
        return self


ZERO, ONE = Literal(0), Literal(1)


@dataclass(frozen=True)
class Dialect:
    """Fields with braces are templates for one argument, a column."""

    name: str
    double: str
    boolean: str
    seconds: str  # since 1970
    days: str  # of an interval, or of a number of days
    as_text: str  # compared byte for byte, whatever the column's collation
    least: str = "LEAST"
    greatest: str = "GREATEST"
    quote: str = '"'
    anchor: str | None = None  # any column, if coefficients are to be tied to one

    def coefficient(self, value: float) -> str:
        """SQLite compares each constant operand with all those before it. One that names a column is no constant."""
        return Literal(value) if self.anchor is None or not value else f"IFNULL({Literal(value)}, {self.anchor})"

    def identifier(self, name: str) -> str:
        if not name:
            raise InputError("A column has an empty name, which SQL does not allow. Name it and fit again.")
        return _quoted(name, self.quote)

    def text(self, text: str) -> str:
        if self.name == "postgres" and "\\" in text:  # this form is safe whatever standard_conforming_strings is
            return "E" + _quoted(text.replace("\\", "\\\\"), "'")
        return _quoted(text, "'")

    def clamp(self, value: str, low: float, high: float) -> str:
        return f"{self.greatest}({self.least}({value}, {Literal(high)}), {Literal(low)})"

    def times(self, a: str, b: str) -> str:
        """Neither argument may be a bare sum. The result is one product, or ZERO."""
        if ZERO in (a, b):
            return ZERO
        if ONE in (a, b):
            return b if a == ONE else a
        return f"{self._flushed(a, b)} * {self._flushed(b, a)}"

    def _flushed(self, value: str, other: str) -> str:
        """PostgreSQL raises where a product underflows, so a value that is too small to matter is rounded to 0."""
        size = abs(other.value) if isinstance(other, Literal) else None
        if self.name != "postgres" or isinstance(value, Literal) or (size or 0) >= 1:
            return value
        tiny = f"1e{-140 if size is None else min(-140, round(-300 - math.log10(size or 1)))}"
        return f"({value} + {tiny} - {tiny})"


# PostgreSQL checks the types in every branch of a CASE, so a column of unknown type can be read only through text.
# JSON's text is ISO 8601 whatever DateStyle is, where other styles abbreviate a time zone ambiguously.
_ISO_TEXT = "(TO_JSONB({0}) #>> ARRAY[]::TEXT[])"

# A cast to TIMESTAMP would drop a time zone, and one to TIMESTAMPTZ would assume the session's. So `seconds` picks one.
DIALECTS = {
    "sqlite": Dialect(
        "sqlite",
        double="CAST({} AS REAL)",
        boolean="CAST({} AS REAL)",
        seconds="(ROUND((JULIANDAY({}) - 2440587.5) * 864e5) / 1e3)",
        days="CAST({} AS REAL)",
        as_text="CAST({} AS TEXT) COLLATE BINARY",
        least="MIN",
        greatest="MAX",
        quote="`",  # a name in double quotes becomes text where there is no such column
    ),
    "duckdb": Dialect(
        "duckdb",
        double="TRY_CAST({} AS DOUBLE)",
        boolean="TRY_CAST({} AS DOUBLE)",
        seconds="CASE WHEN TYPEOF({0}) = 'TIMESTAMP WITH TIME ZONE' "
        "OR TYPEOF({0}) = 'VARCHAR' AND REGEXP_MATCHES(CAST({0} AS TEXT), ':.*[Z+-]') "
        "THEN EPOCH(TRY_CAST({0} AS TIMESTAMPTZ)) ELSE EPOCH(TRY_CAST({0} AS TIMESTAMP)) END",
        days="COALESCE(TRY_CAST({0} AS DOUBLE), ROUND(EPOCH(TRY_CAST({0} AS INTERVAL)) * 1e6) / 864e8)",
        as_text="CAST({} AS TEXT) COLLATE C",
    ),
    "postgres": Dialect(
        "postgres",
        double="CAST({} AS DOUBLE PRECISION)",
        boolean="CAST(CAST({} AS INTEGER) AS DOUBLE PRECISION)",
        seconds="CASE WHEN PG_TYPEOF({0}) IN ('date'::REGTYPE, 'timestamp'::REGTYPE) "
        "OR {0}::TEXT ~ '^....-..-..([T ][0-9:.]*)?$' THEN DATE_PART('epoch', {0}::TEXT::TIMESTAMP) "
        f"WHEN {_ISO_TEXT} LIKE '____-__-__%' THEN DATE_PART('epoch', {_ISO_TEXT}::TIMESTAMPTZ) END",
        days="CASE WHEN PG_TYPEOF(COALESCE({0})) = 'interval'::REGTYPE "
        "THEN ROUND(DATE_PART('epoch', {0}::TEXT::INTERVAL) * 1e6) / 864e8 ELSE {0}::TEXT::DOUBLE PRECISION END",
        as_text='CAST({} AS TEXT) COLLATE "C"',
    ),
}
DIALECTS["postgresql"] = DIALECTS["postgres"]


def dialect_named(name: str) -> Dialect:
    if not isinstance(name, str) or name.lower() not in DIALECTS:
        raise InputError(f"Unknown SQL dialect {name!r}. Choose sqlite, duckdb or postgres.")
    return DIALECTS[name.lower()]


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise InputError(f"{text!r} has a NUL character, which SQL cannot hold. Remove it and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise InputError(
            f"The SQL would be over {MAX_CHARACTERS:,} characters long. Use fewer terms (a lasso's zeros are left "
            "out), or ask for one class with label=."
        )


def first_of(cases: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Of pairs of a condition and a result, the result of the first that holds."""
    branches = " ".join(f"WHEN {condition} THEN {result}" for condition, result in cases)
    return f"CASE {branches} ELSE {otherwise} END" if branches else otherwise


def case_when(condition: str, result: str, otherwise: str) -> str:
    return first_of([(condition, result)], otherwise)


def total(terms: Iterable[str]) -> str:
    """The sum, in brackets if it has several terms."""
    parts: Sequence[str] = [term for term in terms if term != ZERO] or [ZERO]
    while len(parts) > GROUP:
        parts = [total(parts[start : start + GROUP]) for start in range(0, len(parts), GROUP)]
    return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"
