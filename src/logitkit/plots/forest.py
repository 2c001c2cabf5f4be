"""Odds ratios on a log scale, with their intervals."""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.ratios import ratio_name, readable_ratios
from logitkit.inference.steps import REFERENCE
from logitkit.plots.axes import GUIDE, axis, label, literal, require_result, shortened
from logitkit.result import Result

MAX_ROWS = 40
ROW_INCHES = 0.21
MAX_RATIO = 1e6  # an interval that goes further runs off the plot
TICK_STEPS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 10**0.5, 10, 100, 1000)  # each tick is this times the last, rounded
HEADINGS: dict[str, dict[str, Any]] = {
    "class": {"weight": "bold", "color": "C0"},
    "variable": {"weight": "bold"},
    "at": {"style": "italic", "color": "0.45"},
}

Ratios = dict[str, Any]


def plot_forest(fit: Result, ax: Any = None, level: float = 0.95, ratios: Any = None) -> Any:
    """The first 40 odds ratios and their intervals. `ratios` may be rows of a table from `fit.odds_ratios(...)`."""
    kind = ratio_name(require_result(fit, "plot_forest"))
    table = readable_ratios(fit, level) if ratios is None else _columns(ratios)
    lines, places = _layout(table)
    shown = slice(len(places))
    ratio, lower, upper = (np.array(table.get(key, table[kind]), float)[shown] for key in (kind, "lower", "upper"))
    ax = axis(ax, (6.4, forest_height(table)))
    ax.axvline(1, **GUIDE)
    is_reference = np.array([step.endswith(REFERENCE) for step in table["level"][shown]], bool)
    ax.hlines(places, *np.clip([lower, upper], 1e-300, 1e300), linewidth=1.3)
    ax.plot(ratio[~is_reference], places[~is_reference], "s", color="C0", markersize=4.5)
    ax.plot(ratio[is_reference], places[is_reference], "s", color="0.5", markerfacecolor="white", markersize=4.5)
    names = [shortened(f"where {text}" if key == "at" else text, 32) for key, text in lines]
    ax.set_yticks(np.arange(len(lines)), names, **literal())
    for tick, (key, _) in zip(ax.get_yticklabels(), lines, strict=True):
        tick.set(**HEADINGS.get(key, {}))
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(lines) - 0.4, -0.7)
    _ratio_scale(ax, np.concatenate([ratio, lower, upper, [1.0]]))
    label(ax, kind.replace("_", " "))
    if len(places) < len(table[kind]):
        ax.set_title(f"the first {len(places)} of {len(table[kind]):,}", loc="right", fontsize="small", color="0.4")
    return ax


def forest_height(table: Ratios) -> float:
    return 0.9 + ROW_INCHES * len(_layout(table)[0])


def _columns(ratios: Any) -> Ratios:
    import narwhals as nw

    return ratios if isinstance(ratios, dict) else nw.from_native(ratios, eager_only=True).to_dict(as_series=False)


def _layout(table: Ratios) -> tuple[list[tuple[str, str]], Floats]:
    """Each line's kind and label, and the lines on which the table's first rows fall."""
    lines, places = [], []
    above: list[tuple[str, str]] = []
    for row in range(min(len(table["level"]), MAX_ROWS)):
        headings = [(key, table[key][row]) for key in HEADINGS if key in table and isinstance(table[key][row], str)]
        lines += [heading for depth, heading in enumerate(headings, 1) if headings[:depth] != above[:depth]]
        above = headings
        places.append(len(lines))
        lines.append(("level", table["level"][row]))
    return lines, np.array(places, float)


def _ratio_scale(ax: Any, values: Floats) -> None:
    low, high = np.clip([np.nanmin(values), np.nanmax(values)], 1 / MAX_RATIO, MAX_RATIO)
    margin = max((high / low) ** 0.06, 1.01)
    low, high = low / margin, high * margin
    step = next(step for step in TICK_STEPS if step**4.5 > high / low or step == TICK_STEPS[-1])
    powers = step ** np.arange(math.ceil(math.log(low, step)), math.floor(math.log(high, step)) + 1.0)
    ticks = [float(f"{tick:.{1 + (step < 3) + (step < 1.1)}g}") for tick in powers]
    ax.set(xscale="log", xlim=(low, high))
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
