"""The fitted ingredients of terms: a number, a basis of polynomial pieces, or a category."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design.columns import Column
from logitkit.design.expressions import Expr, evaluate, is_test, slope
from logitkit.design.values import MISSING, UNSEEN, Level, find_level, level_index

MISSING_LABEL, POOL_LABEL = "(missing)", "(other)"
TILE_ROWS = 16_384  # keeps the temporaries of a polynomial in the cache


@dataclass(frozen=True)
class Basis:
    """Columns that are piecewise polynomials of x.

    In piece i = (how many `breaks` are <= x), column j is the sum over k of coefs[j][i][k] * (x - origins[i]) ** k.
    """

    breaks: tuple[float, ...]
    origins: tuple[float, ...]
    coefs: tuple[tuple[tuple[float, ...], ...], ...]
    first_label: int = 1

    def columns(self, x: Floats, derivative: bool = False) -> list[Floats]:
        coefs = np.array(self.coefs)
        if derivative:
            coefs = np.polynomial.polynomial.polyder(coefs, axis=2)
        breaks, origins = np.array(self.breaks), np.array(self.origins)
        columns = np.empty((len(coefs), len(x)))
        with np.errstate(all="ignore"):
            for start in range(0, len(x), TILE_ROWS):
                tile = x[start : start + TILE_ROWS]
                piece = sum((tile >= knot for knot in breaks), np.intp(0))  # faster than a search's branches
                distance = tile - origins[piece]
                for total, pieces in zip(columns[:, start : start + TILE_ROWS], coefs, strict=True):
                    total[:] = pieces[:, -1][piece]
                    for by_piece in pieces.T[-2::-1]:
                        total *= distance
                        total += by_piece[piece]
        return list(columns)

    def at(self, x: float) -> list[float]:
        piece = bisect_right(self.breaks, x)
        distance = x - self.origins[piece]
        values = []
        for pieces in self.coefs:
            total = 0.0
            for coef in reversed(pieces[piece]):
                total = total * distance + coef
            values.append(total)
        return values


@dataclass(frozen=True)
class Numeric:
    """One column, `expr`, or the columns of a basis evaluated at it."""

    name: str
    expr: Expr
    basis: Basis | None = None

    @property
    def takes_missing(self) -> bool:
        """Whether it reads its column as it is, and not with the gaps filled."""
        return self.expr.op in ("missing", "bin")

    def width(self, reduced: bool = False) -> int:
        return len(self.basis.coefs) if self.basis else 1

    def labels(self, reduced: bool = False) -> list[str]:
        if self.basis is None:
            return [self.name]
        return [f"{self.name}[{self.basis.first_label + j}]" for j in range(self.width())]

    def marks_gaps(self, reduced: bool) -> Bools:
        return np.full(self.width(), self.expr.op == "missing")

    def columns(self, table: Mapping[str, Column]) -> list[Floats]:
        x = evaluate(self.expr, table)
        return self.basis.columns(x) if self.basis else [x]

    def slopes(self, table: Mapping[str, Column], variable: str) -> list[Floats]:
        x = evaluate(self.expr, table)
        inner = np.zeros_like(x) + slope(self.expr, table, variable)
        return [outer * inner for outer in self.basis.columns(x, derivative=True)] if self.basis else [inner]


@dataclass(frozen=True)
class Categorical:
    """One indicator for each level of `expr`. Its reduced coding leaves out `levels[reference]`."""

    name: str
    expr: Expr
    levels: tuple[Level, ...]
    reference: int = 0
    # The last levels may be added ones, which stand for rare values, for missing cells and for unseen values.
    # A pool takes every value that has no level, so it is the `unseen_code` too, unless a file lists its values.
    pooled: tuple[Level, ...] = ()
    pool_code: int | None = None
    missing_code: int = MISSING
    unseen_code: int = UNSEEN
    shares: tuple[float, ...] | None = None  # each level's weight in the average effect: see `averaging`
    pool_share: float | None = None  # of the training rows, rounded up to a hundredth

    @property
    def takes_missing(self) -> bool:
        return self.expr.op == "column"

    @cached_property
    def values(self) -> tuple[Level, ...]:
        """Those of the training rows: the levels that were not added, and the pooled ones."""
        added = (self.pool_code, self.missing_code, self.unseen_code)
        return (*(level for code, level in enumerate(self.levels) if code not in added), *self.pooled)

    def width(self, reduced: bool = False) -> int:
        return len(self.levels) - reduced

    def labels(self, reduced: bool = False) -> list[str]:
        if not reduced:
            return [f"{self.name}[{level}]" for level in self.levels]
        return [f"{self.name}[T.{level}]" for code, level in enumerate(self.levels) if code != self.reference]

    def marks_gaps(self, reduced: bool) -> Bools:
        """For each column, whether it is that of the level for missing cells."""
        return self.by_column(np.arange(len(self.levels)) == self.missing_code, reduced)

    def by_column(self, by_level: Any, reduced: bool) -> Any:
        """Of one value for each level, an array of those whose levels have a column."""
        return np.delete(by_level, [self.reference] if reduced else [])

    def positions(self, reduced: bool) -> list[int]:
        """Each level's column among this factor's, -1 for none."""
        positions = list(range(self.width(reduced)))
        if reduced:
            positions.insert(self.reference, -1)
        return positions

    @cached_property
    def _index(self) -> dict[Level, int]:
        index = level_index(self.levels)
        return index if self.pool_code is None else dict.fromkeys(level_index(self.pooled), self.pool_code) | index

    def code(self, value: Any) -> int:
        """The position of one cell in `levels`, or MISSING or UNSEEN."""
        if (code := self._index.get(value)) is not None:
            return code
        code = find_level(self._index, value)
        return code if code >= 0 else self.missing_code if code == MISSING else self.unseen_code

    def code_of_computed(self, x: float) -> int:
        """`code`, from the value of an `expr` that is no plain column. A cut's value is the number of its interval."""
        return self.code(self.expr.value.labels[int(x)] if self.expr.op == "cut" else x)

    def lookup(self, table: Mapping[str, Column]) -> tuple[Ints, Ints]:
        """The code of each distinct value in the table, and each row's position among those."""
        rows, levels = source_column(self.expr, table).coded
        codes = list(map(self._index.get, levels))
        return np.array([*(map(self.code, levels) if None in codes else codes), self.missing_code], np.int32), rows

    def codes(self, table: Mapping[str, Column]) -> Ints:
        return np.take(*self.lookup(table))


Factor: TypeAlias = Numeric | Categorical


def source_column(expr: Expr, table: Mapping[str, Column]) -> Column:
    """The values whose distinct ones are a category's levels."""
    if expr.op == "column":
        return table[expr.value]
    if expr.op == "cut":
        codes = np.nan_to_num(evaluate(expr, table), nan=MISSING).astype(np.intp)
        return Column("category", codes, expr.value.labels[:-1], is_ordered=True)
    return Column("boolean" if is_test(expr) else "number", evaluate(expr, table))
