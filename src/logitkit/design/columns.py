"""One column in NumPy terms, whichever library held it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import values as cells
from logitkit.design.values import Level

NUMERIC_KINDS = ("number", "integer", "boolean", "date", "duration")
# A "category" declares the order of its levels; a "mixed" column holds both text and numbers.
KINDS = (*NUMERIC_KINDS, "text", "category", "mixed")

FEW_ROWS = 10_000
EXACT = 2**53  # larger integers, such as long IDs, would merge as floats


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers (NaN where missing) or, if there are `levels`, positions in them (-1 where missing)."""

    kind: str
    values: Any
    levels: Sequence[Level] | None = None
    is_ordered: bool = False  # whether a category's levels run from low to high, and are not merely listed

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints) -> "Column":
        return replace(self, values=self.values.take(rows))

    def cell(self, row: int) -> Level:
        return self.values[row].item() if self.levels is None else self.levels[self.values[row]]

    @property
    def complete(self) -> bool:
        """Whether every cell is present and finite. Python 3.11's `cached_property` would make threads take turns."""
        if "_complete" not in vars(self):
            if self.levels is None:
                vars(self)["_complete"] = self.values.dtype.kind != "f" or all_finite(self.values)
            else:
                vars(self)["_complete"] = bool(self.values.min(initial=0) >= 0)
        return vars(self)["_complete"]

    def missing(self) -> Bools:
        return np.isnan(self.values) if self.levels is None else self.values < 0

    @cached_property
    def numbers(self) -> Floats:
        """The cells in float64, with NaN for any that is not a number."""
        if self.levels is None:
            return self.values.astype(np.float64, copy=False)
        numbers = [np.nan if isinstance(level, str) else cells.as_number(level) for level in self.levels]
        return np.array([*numbers, np.nan], np.float64).take(self.values)

    @cached_property
    def coded(self) -> tuple[Ints, Sequence[Level]]:
        """Each row's position among the distinct values (-1 where missing), and those values. Some may be unused."""
        if self.levels is not None:
            return self.values, self.levels
        codes, distinct = _code_numbers(self.values)
        label: Any = {"integer": int, "boolean": bool, "date": cells.date_label}.get(self.kind, float)
        return codes, [label(x) if abs(x) != np.inf else x for x in distinct.tolist()]


def all_finite(values: Floats) -> bool:
    if len(values) < FEW_ROWS:
        return bool(np.logical_and.reduce(np.isfinite(values)))
    # A sum reads the values once and allocates nothing. Only if it overflows is a second look needed.
    with np.errstate(all="ignore"):
        return math.isfinite(np.add.reduce(values)) or bool(np.isfinite(values).all())


def _code_numbers(values: Any) -> tuple[Ints, Any]:
    if len(values):
        low, high = values.min().item(), values.max().item()
        if high - low <= len(values) and abs(low) < EXACT // 2:  # small whole numbers are counted, not sorted
            whole = values.astype(np.intp, copy=False)
            if values.dtype.kind != "f" or (whole == values).all():
                shifted = whole - int(low) if low else whole
                used = np.bincount(shifted) > 0 if high - low > 1 else np.ones(int(high - low) + 1, bool)
                return shifted if used.all() else (used.cumsum() - 1).take(shifted), used.nonzero()[0] + int(low)
    distinct = np.unique(values)
    distinct = distinct[distinct == distinct]
    codes = distinct.searchsorted(values)
    codes[codes == len(distinct)] = -1
    return codes, distinct
