"""How a table words its labels and its numbers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from logitkit.design.values import spelling
from logitkit.render import format_count, format_interval


class Style(NamedTuple):
    labels: Mapping[Any, str | None]
    level: float
    p_values: bool
    decimals: int

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% CI"

    def label(self, name: str) -> str:
        return str(self.labels.get(name) or name)

    def level_label(self, variable: str, level: str) -> str:
        """The levels are text by now, and a key may be the number or the truth value that one spells."""
        for key, label in self.labels.items():
            if isinstance(key, tuple) and len(key) == 2 and key[0] == variable and level in _spellings(key[1]):
                return str(label or level)
        if " vs " in level and level not in self.labels:
            return " vs ".join(self.level_label(variable, side) for side in level.split(" vs "))
        return self.label(level)

    def estimate(self, value: float, lower: float, upper: float) -> str:
        return "not estimable" if math.isnan(value) else format_interval(value, lower, upper, self.decimals)


def _spellings(level: Any) -> set[str]:
    if isinstance(level, str) or level not in (0, 1):
        return {str(level), spelling(level)}
    return {str(int(level)), str(bool(level))}


def events_of(events: float | None, n: float) -> str:
    """Such as "30/74 (40.5)". Ordered classes have no `events`. A saved result has no count of a rare level."""
    if math.isnan(n):
        return ""
    if events is None or not n:
        return format_count(n)
    share = 100 * events / n
    return f"{format_count(events)}/{format_count(n)} ({share:{'.2g' if 0 < share < 0.1 else '.1f'}})"
