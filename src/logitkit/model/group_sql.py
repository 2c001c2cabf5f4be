"""Intercepts by group in SQL. A known group's is looked up, and a new group's is averaged over by a fixed rule."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.families.averaging import normal_rule
from logitkit.links import Link
from logitkit.model.group_effects import GroupEffects
from logitkit.model.sql_dialects import Literal, check_length, total
from logitkit.model.sql_inputs import Inputs

MIN_WEIGHT = 1e-13  # of a node; the ones that are left out move no probability by 1e-12


class _Lookup(NamedTuple):
    effect: str  # NULL for a group that has none
    variance: float  # of a new group's effect


class GroupIntercepts:
    """Adds to the conditions of `inputs`: every label is present, and an absorbed effect is known."""

    def __init__(self, groups: Sequence[GroupEffects], link: Link, inputs: Inputs) -> None:
        self.link, self.absorbed, self.random = link, list[str](), list[_Lookup]()
        for group in groups:
            if group.term.design.terms:
                raise InputError(f"SQL covers random intercepts, and {group.term.name} has slopes. Use predict.")
            if group.departures is not None:
                raise InputError(
                    f"The data determine the effects of {group.term.name} only together with others, and SQL cannot "
                    "tell which rows that leaves unknown. Drop any aliased column, or use predict."
                )
            keyed = [inputs.keyed(name, labels) for name, labels in group.term.grouping.labels.items()]
            for key, _ in keyed:
                inputs.require(f"{key} IS NOT NULL")
            is_known = ~np.isnan(group.effects[:, 0])
            effect = _cases(inputs, keyed, group.term.grouping.places[:, is_known], group.effects[is_known, 0])
            check_length(len(effect))
            if group.covariance is None:
                inputs.require(f"{effect} IS NOT NULL")
                self.absorbed.append(effect)
            elif group.covariance.any():
                self.random.append(_Lookup(effect, group.covariance.item()))

    def sql(self, probability: Callable[[str], str], offset: str) -> str:
        """`probability` gives the SQL for a sum that is added to the linear predictor."""
        return self._by_case(probability, [offset, *self.absorbed], 0.0, self.random)

    def _by_case(
        self, probability: Callable[[str], str], known: list[str], variance: float, rest: list[_Lookup]
    ) -> str:
        """A branch for each choice of the terms in which the group is new."""
        if not rest:
            return self._averaged(probability, known, variance)
        if_new = self._by_case(probability, known, variance + rest[0].variance, rest[1:])
        if_known = self._by_case(probability, [*known, rest[0].effect], variance, rest[1:])
        check_length(len(if_new) + len(if_known))
        return f"CASE WHEN {rest[0].effect} IS NULL THEN {if_new} ELSE {if_known} END"

    def _averaged(self, probability: Callable[[str], str], known: list[str], variance: float) -> str:
        at_zero, sd = probability(total(known)), math.sqrt(variance)
        if not sd:
            return at_zero
        rule = [(node, weight) for node, weight in zip(*normal_rule(self.link, sd), strict=True) if weight > MIN_WEIGHT]
        check_length(len(rule) * len(at_zero))
        return total(f"{Literal(w)} * ({probability(total([*known, Literal(sd * node)]))})" for node, w in rule)


def _cases(inputs: Inputs, keyed: list[tuple[str, list[str]]], places: Ints, effects: Floats) -> str:
    """A CASE on the first column's label, with one on the next column inside each branch. `places` are in order."""
    key, literals = keyed[0]
    labels, starts = np.unique(places[0], return_index=True)
    if len(keyed) == 1:
        branches = list(map(inputs.dialect.coefficient, effects.tolist()))
    else:
        parts = zip(np.split(places[1:], starts[1:], axis=1), np.split(effects, starts[1:]), strict=True)
        branches = [_cases(inputs, keyed[1:], *part) for part in parts]
    cases = (f"WHEN {literals[label]} THEN {branch}" for label, branch in zip(labels.tolist(), branches, strict=True))
    return f"CASE {key} {' '.join(cases)} END"
