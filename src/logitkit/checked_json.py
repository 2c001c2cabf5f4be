"""Numbers as strict JSON, and checked access to JSON that may have come from anywhere."""

import math
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError

INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}
MAX_COUNT = 2**63

Item = TypeVar("Item")


def written(numbers: Any) -> Any:
    """A number or an array for JSON, which has no NaN (written null) and no infinities (written as text)."""
    array = np.asarray(numbers, np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    cells = array.astype(object)
    cells[np.isnan(array)] = None
    for text, value in INFINITIES.items():
        cells[array == value] = text
    return cells.tolist()


class Node:
    """A value, and where in the file it is. Each reader returns what it promises or raises InputError.

    A pickle holds the same fields, but is read without `is_checked`: it must bring back whatever was in memory, even
    what no file could hold. Its lists of numbers may be NumPy arrays.
    """

    __slots__ = ("is_checked", "place", "value")

    def __init__(self, value: Any, place: str = "", is_checked: bool = True) -> None:
        self.value, self.place, self.is_checked = value, place, is_checked

    def require(self, condition: Any, fault: str) -> None:
        if not condition:
            self.refuse(fault)

    def refuse(self, fault: str) -> None:
        if self.is_checked:
            raise InputError(f"It is damaged: {self.place or 'the file'} {fault}.")

    def of_type(self, kind: type[Item], words: str) -> Item:
        if type(self.value) is not kind:
            self.refuse(f"should be {words}")
        return self.value

    def __contains__(self, key: str) -> bool:
        return key in self.of_type(dict, "an object")

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            self.refuse(f"lacks {key!r}")
        return self.get(key)

    def get(self, key: str) -> "Node":
        """A field that an earlier version of the format lacks, in which it reads as null."""
        place = f"{self.place}.{key[:60]}".lstrip(".")
        return Node(self.of_type(dict, "an object").get(key), place, self.is_checked)

    def fields(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self.of_type(dict, "an object")}

    def items(self, length: int | None = None) -> list["Node"]:
        return [Node(item, f"{self.place}[{j}]", self.is_checked) for j, item in enumerate(self.listed(length))]

    def listed(self, length: int | None = None) -> list[Any]:
        found = len(self.of_type(list, "a list"))
        if length not in (None, found):
            self.refuse(f"should have {length} entries, not {found}")
        return self.value

    def optional(self, read: Callable[..., Item], *args: Any) -> Item | None:
        return None if self.value is None else read(self, *args)

    def text(self) -> str:
        return self.of_type(str, "text")

    def texts(self) -> list[str]:
        self.require(set(map(type, self.listed())) <= {str}, "should hold only text")
        return self.value

    def choice(self, choices: Collection[str]) -> str:
        self.require(self.text() in choices, f"should be one of {', '.join(choices)}")
        return self.value

    def flag(self) -> bool:
        return self.of_type(bool, "true or false")

    def count(self) -> int:
        self.require(0 <= self.of_type(int, "a whole number") < MAX_COUNT, "is out of range")
        return self.value

    def counts(self) -> Ints:
        if isinstance(self.value, np.ndarray):
            return self.value
        return np.array([item.count() for item in self.items()], np.intp)

    def labels(self) -> tuple[Any, ...]:
        for label in self.listed():
            is_number = type(label) in (int, float) and abs(label) < 1e308
            self.require(is_number or type(label) in (str, bool), "should hold only text, numbers and booleans")
        self.require(len(set(self.value)) == len(self.value), "repeats a label")
        return tuple(self.value)

    def number(self) -> float:
        return float(Node([self.value], self.place, self.is_checked).numbers(1)[0])

    def numbers(self, length: int | None = None) -> Floats:
        if isinstance(self.value, np.ndarray):
            return self.value
        cells = self.listed(length)
        if not set(map(type, cells)) <= {float}:
            cells = [INFINITIES.get(cell, cell) if type(cell) is str else cell for cell in cells]
            usable = (x is None or type(x) is float or (type(x) is int and abs(x) < 1e308) for x in cells)
            self.require(all(usable), "should hold only numbers")
        return np.array(cells, np.float64)

    def matrix(self, n_rows: int | None = None, n_columns: int | None = None) -> Floats:
        if isinstance(self.value, np.ndarray):
            return self.value
        rows = self.items(n_rows)
        if n_columns is None:
            n_columns = len(rows[0].listed()) if rows else 0
        return np.array([row.numbers(n_columns) for row in rows]).reshape(len(rows), n_columns)
