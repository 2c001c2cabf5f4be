"""Which bin a value falls in. Bins are numbered from 0, and the last one holds missing values."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.columns import Column
from logitkit.design.values import MISSING, UNSEEN, Level, as_number, date_label, find_level, level_index, spelling
from logitkit.errors import InputError

MAX_EDGES = 250  # so that a bin's number fits in a byte
MAX_LEVELS_IN_LABEL = 12
MONOTONE = ("auto", True, "up", "down", None)


@dataclass(frozen=True)
class Intervals:
    """The ranges between rising `edges`, then a bin for each `special` value. With `right`, an edge ends its range."""

    edges: tuple[float, ...]
    right: bool = True
    special: tuple[float, ...] = ()
    are_dates: bool = False

    @property
    def missing(self) -> int:
        return len(self.edges) + 1 + len(self.special)

    def codes(self, column: Column) -> Ints:
        x, passes = column.numbers, np.greater if self.right else np.greater_equal
        codes = np.zeros(len(x), np.uint8)
        for edge in self.edges:  # faster than a search, whose branches cannot be predicted
            codes += passes(x, edge).view(np.uint8)
        wide = codes.astype(np.intp)
        for code, value in enumerate(self.special, len(self.edges) + 1):
            wide[x == value] = code
        wide[np.isnan(x)] = self.missing
        return wide

    def code(self, x: float) -> int:
        if x != x:
            return self.missing
        if x in self.special:
            return len(self.edges) + 1 + self.special.index(x)
        return bisect_left(self.edges, x) if self.right else bisect_right(self.edges, x)

    @cached_property
    def limits(self) -> list[tuple[float, float]]:
        """The lower and upper end of each bin."""
        ranges = pairwise([-math.inf, *self.edges, math.inf])
        return [*ranges, *((value, value) for value in self.special), (math.nan, math.nan)]

    @cached_property
    def labels(self) -> list[str]:
        labels = []
        for low, high in self.limits[: len(self.edges) + 1]:
            opening = "(" if self.right or low == -math.inf else "["
            closing = "]" if self.right and high < math.inf else ")"
            labels.append(f"{opening}{self._shown(low)}, {self._shown(high)}{closing}")
        return [*labels, *map(self._shown, self.special), "missing"]

    def _shown(self, x: float) -> str:
        return date_label(x) if self.are_dates and math.isfinite(x) else repr(x).removesuffix(".0")


@dataclass(frozen=True)
class Groups:
    """Sets of a category's levels. A level that is in none of them joins the group numbered `other`."""

    members: tuple[tuple[Level, ...], ...]
    other: int

    @property
    def missing(self) -> int:
        return len(self.members)

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return tuple(level for levels in self.members for level in levels)

    @cached_property
    def _index(self) -> dict[Level, int]:
        groups = [group for group, levels in enumerate(self.members) for _ in levels]
        return {level: groups[place] for level, place in level_index(self.levels).items()}

    def codes(self, column: Column) -> Ints:
        rows, levels = column.coded
        # An ID has very many levels, and only a number among text can need to be matched by its spelling.
        needs_spelling = column.kind != "text" and any(isinstance(level, str) for level in self.levels)
        found = map(self.code, levels) if needs_spelling else map(self._index.get, levels, repeat(self.other))
        return np.fromiter(chain(found, [self.missing]), np.intp, len(levels) + 1).take(rows)

    def code(self, cell: Any) -> int:
        code = find_level(self._index, cell)
        return self.missing if code == MISSING else self.other if code == UNSEEN else code

    @cached_property
    def limits(self) -> list[tuple[float, float]]:
        return [(math.nan, math.nan)] * (self.missing + 1)

    @cached_property
    def labels(self) -> list[str]:
        labels = self._labels(spelling)
        return labels if len(set(labels)) == len(labels) else self._labels(repr)  # a level may be called "missing"

    def _labels(self, spell: Callable[[Level], str]) -> list[str]:
        labels = []
        for group, levels in enumerate(self.members):
            names = list(map(spell, levels[:MAX_LEVELS_IN_LABEL]))
            if len(levels) > len(names):
                names.append(f"{len(levels) - len(names):,} more")
            if group == self.other:
                names.append("any other")
            labels.append(", ".join(names))
        return [*labels, "missing"]


Bins: TypeAlias = Intervals | Groups


class Rule(NamedTuple):
    """The options of `bin()`."""

    monotone: str | bool | None = "auto"
    min_size: float = 0.05
    special: tuple[Level, ...] = ()
    categorical: bool = False


@dataclass(frozen=True)
class Binning:
    """What `bin()` learnt: its bins, and the weight of evidence that stands for each."""

    rule: Rule
    bins: Bins
    woe: tuple[float, ...]
    empty: tuple[int, ...] = ()  # the bins that no training row fell in
    rare_share: float | None = None  # of the training rows, those whose level goes unnamed; rounded up to a hundredth


def rule_from(
    name: str, monotone: Any = "auto", min_size: Any = 0.05, special: Any = (), categorical: Any = False
) -> Rule:
    """From the options of the `bin()` that is written `name`."""
    monotone = None if monotone is False else monotone
    if not any(type(monotone) is type(known) and monotone == known for known in MONOTONE):
        raise InputError(f"In {name}, monotone must be 'auto', True, 'up', 'down' or None, not {monotone!r}.")
    if type(min_size) is not float or not 0 < min_size <= 0.5:
        raise InputError(f"In {name}, min_size is a share of the rows, above 0 and at most 0.5, not {min_size!r}.")
    special = special if isinstance(special, tuple) else (special,)
    if len(special) > MAX_EDGES or not all(isinstance(value, str | int | float) for value in special):
        raise InputError(f"In {name}, special must be a list of up to {MAX_EDGES} values, as in special=[-1, 999].")
    if not isinstance(categorical, bool):
        raise InputError(f"In {name}, categorical must be True or False.")
    return Rule(monotone, min_size, tuple(dict.fromkeys(special)), categorical)


def intervals_from(name: str, breaks: Any = None, right: Any = True) -> Intervals:
    """From the options of the `cut()` that is written `name`."""
    try:
        are_dates = any(isinstance(x, str) for x in breaks)
        edges = tuple(as_number(x, are_dates) + 0.0 for x in breaks)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} needs a list of numbers or ISO dates to cut at, as in cut(age, [25, 40]). Use "
            "C(floor(age / 10)) for equal bands, or bin(age) to learn them from the outcome."
        ) from None
    if not 0 < len(edges) <= MAX_EDGES or not all(low < high for low, high in pairwise([-math.inf, *edges])):
        raise InputError(f"In {name}, give from 1 to {MAX_EDGES} points, in rising order and each once.")
    if not isinstance(right, bool):
        raise InputError(f"In {name}, right must be True or False.")
    return Intervals(edges, right, (), are_dates)


def weights_of_evidence(counts: Floats) -> Floats:
    """For rows of (non-events, events), the log of each one's share of all non-events over its share of all events.

    A bin that lacks a class is given one more row, split as all rows are. So an empty bin gets 0.
    """
    totals = counts.sum(axis=0)
    shares = counts / totals + np.where(counts.min(axis=1, keepdims=True) > 0, 0.0, 1 / totals.sum())
    woe = np.log(shares[:, 0] / shares[:, 1])
    return np.where(np.abs(woe) < 1e-12, 0.0, woe)  # rounding error must not become a column
