"""Terms with an effect for each group of rows: `(1 + x | clinic)`, which is random, and `| firm`, which is absorbed.

Groups get no columns in the design. Each row has the number of its group, by which its effects are looked up.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.columns import Column
from logitkit.design.design import Design
from logitkit.design.expressions import column
from logitkit.design.factors import Categorical
from logitkit.design.row_checks import RowChecks
from logitkit.design.tables import Table
from logitkit.design.values import MISSING, UNSEEN, Level, in_order, spelling
from logitkit.errors import InputError
from logitkit.matrices.codes import distinct

INTERCEPT_ONLY = Design((), (), True, {})
MAX_CROSSINGS = 2**62  # of the labels of several columns, so that each has a number of 64 bits


@dataclass(frozen=True, eq=False)
class Grouping:
    """The groups that a fit saw: the labels of one column, or the combinations of several, as in `school:class`."""

    labels: dict[str, tuple[Level, ...]]  # of each column
    kinds: dict[str, str]
    members: Ints | None = None  # with several columns, [column, group]: each group's place in `labels`, in order

    @property
    def name(self) -> str:
        return ":".join(self.labels)

    @property
    def n_groups(self) -> int:
        return self.sizes[0] if self.members is None else self.members.shape[1]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels.values()))

    @cached_property
    def factors(self) -> tuple[Categorical, ...]:
        return tuple(Categorical(f"C({name})", column(name), labels) for name, labels in self.labels.items())

    @property
    def places(self) -> Ints:
        """`members`, even of one column."""
        return np.arange(self.n_groups)[None] if self.members is None else self.members

    def group_names(self) -> list[str]:
        spelt = [list(map(spelling, labels)) for labels in self.labels.values()]
        columns = [map(names.__getitem__, row) for names, row in zip(spelt, self.places.tolist(), strict=True)]
        return list(map(":".join, zip(*columns, strict=True)))

    def codes(self, table: Table) -> Ints:
        """Each row's group, or MISSING or UNSEEN."""
        codes = np.array([factor.codes(table) for factor in self.factors])
        if self.members is None:
            return codes[0]
        keys = np.ravel_multi_index(tuple(codes), self.sizes, mode="clip")
        found = self._keys.searchsorted(keys).clip(max=self.n_groups - 1)
        found[(self._keys[found] != keys) | (codes == UNSEEN).any(axis=0)] = UNSEEN
        found[(codes == MISSING).any(axis=0)] = MISSING
        return found

    def code(self, row: Any) -> int:
        """`codes` of one row, in plain Python."""
        codes = [factor.code(row[factor.expr.value]) for factor in self.factors]
        if self.members is None:
            return codes[0]
        return MISSING if MISSING in codes else self._index.get(tuple(codes), UNSEEN)

    @cached_property
    def _keys(self) -> Any:
        return np.ravel_multi_index(tuple(self.places), self.sizes)

    @cached_property
    def _index(self) -> dict[tuple[int, ...], int]:
        return {places: code for code, places in enumerate(zip(*self.places.tolist(), strict=True))}


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """Each group has an effect for each column of `design`."""

    name: str  # as a formula would spell it
    grouping: Grouping
    design: Design = INTERCEPT_ONLY
    correlated: bool = True  # False for `||`

    @property
    def variables(self) -> dict[str, str]:
        """The kind of each table column that it reads."""
        return self.design.variables | self.grouping.kinds

    def columns(self, table: Table) -> Floats:
        """[effect, row], of rows that are all usable."""
        return self.design.encode(table, "all").dense().T


def learn_grouping(names: tuple[str, ...], table: Table) -> tuple[Grouping, Ints]:
    """From rows with no missing label. Also gives each row's group, whose number does not depend on the rows' order."""
    for name in names:
        if table[name].kind == "number":
            RowChecks(table, "all").check_numbers(name)
    codes, labels = zip(*(_in_order(table[name]) for name in names), strict=True)
    by_name, kinds = dict(zip(names, labels, strict=True)), {name: table[name].kind for name in names}
    if len(names) == 1:
        return Grouping(by_name, kinds), codes[0]
    sizes = tuple(map(len, labels))
    if math.prod(sizes) > MAX_CROSSINGS:
        raise InputError(f"The labels of {':'.join(names)} have too many combinations. Make one column of the groups.")
    keys, groups = distinct(np.ravel_multi_index(codes, sizes))
    return Grouping(by_name, kinds, np.array(np.unravel_index(keys, sizes))), groups


def _in_order(cells: Column) -> tuple[Ints, tuple[Level, ...]]:
    """Each row's place among the labels that are used, and those labels: sorted, or as a category declares them."""
    codes, labels = cells.coded
    if cells.levels is None:  # numbers are coded in order, and without gaps
        return codes.astype(np.intp), tuple(labels)
    used = np.flatnonzero(np.bincount(codes)).tolist()
    if cells.kind == "mixed":
        used = list(map({labels[code]: code for code in used}.__getitem__, in_order(labels[code] for code in used)))
    elif cells.kind != "category":
        used.sort(key=labels.__getitem__)
    places = np.empty(len(labels), np.intp)
    places[used] = np.arange(len(used))
    return places.take(codes), tuple(map(labels.__getitem__, used))
