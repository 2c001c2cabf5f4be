"""Scoring one row in plain Python, where NumPy's cost for each call would be most of the time."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from operator import mul
from typing import Any

import numpy as np

from logitkit.design import Categorical, Design, row_function
from logitkit.design.averaging import warn_of_averages
from logitkit.design.design import Product
from logitkit.design.expressions import numbers_in, walk
from logitkit.design.values import DATE_TYPES, UNSEEN, as_number, is_missing
from logitkit.errors import InputError
from logitkit.families.averaging import averaged_in_python
from logitkit.model.equation import Equation
from logitkit.model.fallbacks import fallbacks_of, warn_of

NO_COLUMN = -(1 << 40)  # a reference level's step, which leaves any position negative

# The position of a product's first column, each category's (place, step for each level), and the slots to multiply.
Entry = tuple[int, tuple[tuple[int, list[int]], ...], tuple[int, ...]]


class RowScorer:
    """Reads a row's categories into codes, and its numbers into slots: the inputs, the transforms, the bases' columns.

    A row that is in any way wrong is scored as a table, so both give the same answers and the same errors.
    """

    def __init__(self, model: Equation, as_table: Callable[[dict[str, Any], Any], Any]) -> None:
        """`as_table` scores a row's cells, and any offset, as a table of one row."""
        design, averaging = model.design.averaged
        self.model, self.as_table, self.offset, self.fills = model, as_table, model.roles.get("offset"), design.fills
        self.dates = frozenset(name for name, kind in design.variables.items() if kind == "date")
        self.inputs = list(dict.fromkeys(name for factor in design.factors for name in _numeric_inputs(factor)))
        places, n_slots = self._assign_places(design)

        # Most slots are a column as they stand. The rest point to a coefficient of 0, after the others.
        self.slot_columns, self.entries = [design.n_columns] * n_slots, list[Entry]()
        for product, span in design.product_columns():
            for position, categories, numbers in _entries(design, product, design.intercept + span.start, places):
                if not categories and len(numbers) == 1 and self.slot_columns[numbers[0]] == design.n_columns:
                    self.slot_columns[numbers[0]] = position
                else:
                    self.entries.append((position, categories, numbers))
        self.slot_columns.append(0 if design.intercept else design.n_columns)  # for a last slot, which holds 1

        coef = averaging.widen(np.nan_to_num(model.coef).T)
        coef = np.concatenate([coef, np.zeros((1, *coef.shape[1:]))])
        self.coef: Any = coef.tolist() if coef.ndim == 1 else coef
        self.largest = float(np.abs(coef).max())
        self.probability = model.family.scalar_probabilities(model.thresholds)
        # Each dependency's constant, and its weights by the design's columns.
        relations = averaging.widen(model.design.dependency_weights).T.tolist() if model.has_undetermined_rows else []
        self.dependencies = [(constant, [*[0.0] * design.intercept, *weights, 0.0]) for constant, *weights in relations]
        self.fallbacks = [
            (each.column, each.takes, sentence)
            for each in fallbacks_of(model.design)
            if (sentence := each.warning(1, 1))
        ]

    def _assign_places(self, design: Design) -> tuple[dict[int, int], int]:
        """Each category's place among the codes and each other factor's first slot, and the number of slots."""
        # A comparison with text is among the transforms so that a missing cell, which makes it NaN, is noticed.
        nodes = [node for f in design.factors if not f.takes_missing for node in walk(f.expr) if node.op == "is"]
        computed = [factor for factor in design.factors if factor.expr.args]
        transforms = list(dict.fromkeys(nodes + [factor.expr for factor in computed if not factor.takes_missing]))
        unfilled = list(dict.fromkeys(factor.expr for factor in computed if factor.takes_missing))
        self.transforms = [row_function(expr, self.dates) for expr in transforms]
        self.unfilled_transforms = [row_function(expr, self.dates) for expr in unfilled]
        sources: dict[Any, int] = {source: slot for slot, source in enumerate([*self.inputs, *transforms, *unfilled])}
        self.bases: list[tuple[Callable[[float], list[float]], int]] = []
        # How to find each one's code, its column or else its slot, and the first code that is not of a level seen.
        self.categories: list[tuple[Callable[[Any], int], str | None, int, int]] = []
        self.category_names = [factor.name for factor in design.factors if isinstance(factor, Categorical)]
        places, n_slots = {}, len(sources)
        for index, (factor, fitted) in enumerate(zip(design.factors, self.model.design.factors, strict=True)):
            name = None if factor.expr.args else factor.expr.value
            source = sources.get(factor.expr if name is None else name, -1)
            if isinstance(factor, Categorical):
                places[index], code_of = len(self.categories), factor.code_of_computed if name is None else factor.code
                self.categories.append((code_of, name, source, fitted.width()))
            elif factor.basis:
                self.bases.append((factor.basis.at, source))
                places[index], n_slots = n_slots, n_slots + factor.width()
            else:
                places[index] = source
        return places, n_slots

    def score(self, row: Mapping[str, Any], offset: Any = None) -> Any:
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
        values = []  # the slots, and then the products of `entries`
        for name in self.inputs:
            values.append(x if type(x := filled[name]) is float else self._number(name, x))
        for transform in self.transforms:
            values.append(transform(filled))
        for transform in self.unfilled_transforms:
            values.append(transform(row))
        for at, source in self.bases:
            values += at(values[source])
        values.append(1.0)
        codes, has_new_level = [], False
        for code_of, column, source, n_levels in self.categories:
            codes.append(code := code_of(values[source] if column is None else row[column]))
            if not 0 <= code < n_levels:
                if code < 0 and (code != UNSEEN or self.model.design.unseen == "raise"):
                    raise ValueError
                has_new_level = True

        columns = self.slot_columns[:]
        for position, categories, numbers in self.entries:
            for place, steps in categories:
                position += steps[codes[place]]
            if position >= 0:
                value = 1.0
                for slot in numbers:
                    value *= values[slot]
                columns.append(position)
                values.append(value)

        # A slot that is not finite leaves no finite total, even times 0.
        if type(coef := self.coef) is list:
            eta = 0.0
            for value, position in zip(values, columns):  # noqa: B905
                eta += value * coef[position]
            total = eta
        else:
            total = sum(map(abs, values)) * self.largest  # so that NumPy has no overflow to warn of
            eta = np.dot(values, coef.take(columns, 0)).tolist() if math.isfinite(total) else None  # type: ignore[assignment]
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
        if has_new_level and UNSEEN in codes:
            return self._unknown()
        if has_new_level:
            self._warn_of_averages(row, codes)
        if self.fallbacks:
            warn_of([sentence for name, takes, sentence in self.fallbacks if takes(row[name])])
        for constant, weights in self.dependencies:
            if abs(constant + sum(map(mul, values, map(weights.__getitem__, columns)))) > 1:
                return self._unknown()
        if variance:
            return averaged_in_python(self.model.family.link, self.probability, eta, variance)
        return self.probability(eta)

    def _warn_of_averages(self, row: Mapping[str, Any], codes: list[int]) -> None:
        """As a table of this row would. A gap that training lacked has the same code, but no warning."""
        unseen = [
            name
            for name, code, (_, column, _, n_levels) in zip(self.category_names, codes, self.categories, strict=True)
            if code == n_levels and (column is None or not is_missing(row[column]))
        ]
        if unseen:
            warn_of_averages(unseen, 1, 1)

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


def _entries(design: Design, product: Product, start: int, places: dict[int, int]) -> Iterator[Entry]:
    """One for each choice of a column from every basis in the product."""
    categories, choices, stride = [], [], 1
    for index, reduced in product:
        factor = design.factors[index]
        if isinstance(factor, Categorical):
            steps = [stride * j if j >= 0 else NO_COLUMN for j in factor.positions(reduced)]
            categories.append((places[index], [*steps, NO_COLUMN, NO_COLUMN]))  # UNSEEN counts from the end
        else:
            choices.append([(stride * j, places[index] + j) for j in range(factor.width())])
        stride *= factor.width(reduced)
    for choice in itertools.product(*choices) if stride else ():
        yield start + sum(step for step, _ in choice), tuple(categories), tuple(slot for _, slot in choice)
