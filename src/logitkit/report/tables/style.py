"""How a table words its labels and its numbers."""

import math
from typing import NamedTuple

from logitkit.render import Relabelling, format_count, format_interval


class Style(NamedTuple):
    labels: Relabelling
    level: float
    p_values: bool
    decimals: int

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% CI"

    def estimate(self, value: float, lower: float, upper: float) -> str:
        return "not estimable" if math.isnan(value) else format_interval(value, lower, upper, self.decimals)


def events_of(events: float | None, n: float) -> str:
    """Such as "30/74 (40.5)". Ordered classes have no `events`. A saved result has no count of a rare level."""
    if math.isnan(n):
        return ""
    if events is None or not n:
        return format_count(n)
    share = 100 * events / n
    return f"{format_count(events)}/{format_count(n)} ({share:{'.2g' if 0 < share < 0.1 else '.1f'}})"
