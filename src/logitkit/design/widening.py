"""A design with room for the levels that a later table brings."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Ints
from logitkit.design.design import Design
from logitkit.design.factors import UNSEEN, Categorical
from logitkit.design.problems import Problems
from logitkit.design.summaries import tally
from logitkit.design.tables import as_table
from logitkit.design.values import Level, in_order


def widened(design: Design, data: Any) -> tuple[Design, Ints]:
    """For a design with one term to a factor: the new design, and where each of the old one's columns is in it.

    Reference levels stay, and sorted levels stay sorted.
    """
    table, factors, is_old = as_table(data), list(design.factors), [True] * design.intercept
    for term in design.terms:
        for ((index, reduced),) in term.products:
            factor = factors[index]
            if isinstance(factor, Categorical) and factor.expr.value in table:
                Problems(table, "all").check_present(factor.expr.value)
                new = [level for level in tally(table[factor.expr.value]).counts if factor.code(level) == UNSEEN]
                factors[index] = wider = _with_levels(factor, new) if new else factor
                places = zip(wider.levels, wider.positions(reduced), strict=True)
                added = set(new)
                is_old += [level not in added for level, place in places if place >= 0]
            else:
                is_old += [True] * factor.width(reduced)
    return design if all(is_old) else replace(design, factors=tuple(factors)), np.flatnonzero(is_old)


def _with_levels(factor: Categorical, new: list[Level]) -> Categorical:
    old = list(factor.levels)
    levels = in_order(old + new) if old == in_order(old) else old + in_order(new)
    return replace(factor, levels=tuple(levels), reference=levels.index(old[factor.reference]))
