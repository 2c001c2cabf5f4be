"""Scoring one row in plain Python, where NumPy's cost for each call would be most of the time."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from operator import mul
from typing import Any

import numpy as np

from logitkit.design import Categorical, Design, row_function
from logitkit.design.design import Product
from logitkit.design.expressions import numbers_in, walk
from logitkit.design.values import DATE_TYPES, as_number, is_missing
from logitkit.errors import InputError
from logitkit.families.averaging import averaged_in_python
from logitkit.model.equation import Equation

NO_COLUMN = -(1 << 40)  # a reference level's step, which leaves any position negative

# The position of a product's first column, each category's (slot, step for each level), and the slots to multiply.
Entry = tuple[int, tuple[tuple[int, list[int]], ...], tuple[int, ...]]


class RowScorer:
    """Reads a row into slots: the numeric inputs, then the transforms, the bases' columns and the categories' codes.

    A row that is in any way unusual is scored as a table, so both give the same answers and the same errors.
    """

    def __init__(self, model: Equation, as_table: Callable[[dict[str, Any], Any], Any]) -> None:
        """`as_table` scores a row's cells, and any offset, as a table of one row."""
        self.as_table = as_table
        design = model.design
        self.model, self.offset, self.fills = model, model.roles.get("offset"), design.fills
        self.dates = frozenset(name for name, kind in design.variables.items() if kind == "date")
        self.inputs = list(dict.fromkeys(name for factor in design.factors for name in _numeric_inputs(factor)))
        slots = self._assign_slots(design)
        self.entries: list[Entry] = []
        start = int(design.intercept)
        for product in (product for term in design.terms for product in term.products):
            self.entries += _entries(design, product, start, slots)
            start += design.product_width(product)
        self.constant = [0] if design.intercept else []
        coef = np.where(np.isnan(model.coef), 0.0, model.coef)
        self.coef: Any = coef.tolist() if coef.ndim == 1 else np.ascontiguousarray(coef.T)
        self.largest = float(np.abs(coef).max(initial=0))
        self.probability = model.family.scalar_probabilities(model.thresholds)
        # Each dependency's constant, and its weights by the design's columns.
        self.dependencies = [
            (constant, [0.0, *weights] if design.intercept else weights)
            for constant, *weights in (design.dependencies if model.has_undetermined_rows else ())
        ]

    def _assign_slots(self, design: Design) -> dict[int, int]:
        """The first slot of each factor."""
        # A comparison with text is among the transforms so that a missing cell, which makes it NaN, is noticed.
        nodes = [node for f in design.factors if not f.takes_missing for node in walk(f.expr) if node.op == "is"]
        computed = [factor for factor in design.factors if factor.expr.args]
        transforms = list(dict.fromkeys(nodes + [factor.expr for factor in computed if not factor.takes_missing]))
        unfilled = list(dict.fromkeys(factor.expr for factor in computed if factor.takes_missing))
        self.transforms = [row_function(expr, self.dates) for expr in transforms]
        self.unfilled_transforms = [row_function(expr, self.dates) for expr in unfilled]
        sources: dict[Any, int] = {source: slot for slot, source in enumerate([*self.inputs, *transforms, *unfilled])}
        self.bases: list[tuple[Callable[[float], list[float]], int]] = []
        self.categories: list[tuple[Callable[[Any], int], str | None, int]] = []
        slots, free = {}, len(sources)
        for index, factor in sorted(enumerate(design.factors), key=lambda pair: isinstance(pair[1], Categorical)):
            name = None if factor.expr.args else factor.expr.value
            source = sources.get(factor.expr if name is None else name, -1)
            if isinstance(factor, Categorical):
                self.categories.append((factor.code_of_computed if name is None else factor.code, name, source))
                slots[index], free = free, free + 1
            elif factor.basis:
                self.bases.append((factor.basis.at, source))
                slots[index], free = free, free + factor.width()
            else:
                slots[index] = source
        return slots

    def __call__(self, row: Mapping[str, Any], offset: Any = None) -> Any:
        try:
            return self._score(row, offset)
        except (ArithmeticError, LookupError, TypeError, ValueError):
            pass
        if not hasattr(row, "keys"):
            raise InputError(f"predict_one takes a mapping from column names to values, not a {type(row).__name__}.")
        cells = {str(key): row[key] for key in list(row.keys())}
        design = self.model.design
        needed = [*design.required_variables, *([self.offset] if self.offset and offset is None else [])]
        is_whole = cells.keys() >= {*design.variables, *needed}
        if is_whole and any(_is_gap(cells[name]) for name in needed):  # common, so kept quick
            return self._unknown()
        return self.as_table(cells, offset)

    def _unknown(self) -> Any:
        return np.full(self.model.family.n_classes, np.nan) if self.model.has_several_classes else math.nan

    def _score(self, row: Mapping[str, Any], offset: Any) -> Any:
        filled = row
        if self.fills:
            filled = {name: fill if is_missing(x := row[name]) else x for name, fill in self.fills.items()}
        slots = [x if type(x := filled[name]) is float else self._number(name, x) for name in self.inputs]
        for transform in self.transforms:
            slots.append(transform(filled))
        for transform in self.unfilled_transforms:
            slots.append(transform(row))
        if not math.isfinite(sum(slots)):
            raise ValueError
        for at, source in self.bases:
            slots += at(slots[source])
        for code_of, name, source in self.categories:
            if (code := code_of(slots[source] if name is None else row[name])) < 0:
                raise ValueError
            slots.append(code)

        columns, values = self.constant[:], [1.0] * len(self.constant)
        for position, categories, numbers in self.entries:
            for slot, steps in categories:
                position += steps[slots[slot]]  # type: ignore[call-overload]
            if position >= 0:
                value = 1.0
                for slot in numbers:
                    value *= slots[slot]
                columns.append(position)
                values.append(value)

        if type(self.coef) is list:
            total = eta = sum(map(mul, values, map(self.coef.__getitem__, columns)))
        else:
            total = sum(map(abs, values)) * self.largest  # so that NumPy has no overflow to warn of
            eta = np.dot(values, self.coef.take(columns, 0)).tolist() if math.isfinite(total) else None
        if self.offset is not None:
            total = eta = eta + as_number(row[self.offset] if offset is None else offset)
        elif offset is not None:
            raise ValueError
        variance = 0.0
        for group in self.model.groups:
            shift, spread = group.in_row(row)
            total = eta = eta + shift
            variance += spread
        if not math.isfinite(total + variance):
            raise ValueError
        for constant, weights in self.dependencies:
            if abs(constant + sum(map(mul, values, map(weights.__getitem__, columns)))) > 1:
                return self._unknown()
        if variance:
            return averaged_in_python(self.model.family.link, self.probability, eta, variance)
        return self.probability(eta)

    def _number(self, name: str, cell: Any) -> float:
        if type(cell) is int:
            return float(cell)
        if isinstance(cell, DATE_TYPES) and name not in self.dates:
            raise ValueError
        return as_number(cell, name in self.dates)


def _is_gap(cell: Any) -> bool:
    return not hasattr(cell, "__len__") and is_missing(cell)


def _numeric_inputs(factor: Any) -> tuple[str, ...]:
    return () if factor.takes_missing else numbers_in(factor.expr)


def _entries(design: Design, product: Product, start: int, slots: dict[int, int]) -> Iterator[Entry]:
    """One for each choice of a column from every basis in the product."""
    categories, choices, stride = [], [], 1
    for index, reduced in product:
        factor = design.factors[index]
        if isinstance(factor, Categorical):
            categories.append((slots[index], [stride * j if j >= 0 else NO_COLUMN for j in factor.positions(reduced)]))
        else:
            choices.append([(stride * j, slots[index] + j) for j in range(factor.width())])
        stride *= factor.width(reduced)
    for choice in itertools.product(*choices) if stride else ():
        yield start + sum(step for step, _ in choice), tuple(categories), tuple(slot for _, slot in choice)
