"""Odds ratios on a log scale, with their intervals."""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.plots.axes import GUIDE, axis, label, literal, shortened
from logitkit.result import Result
from logitkit.result.ratios import RATIOS, odds_ratios
from logitkit.result.variables import by_variable, involving, is_linear

MAX_ROWS = 40
ROW_INCHES = 0.21
MAX_RATIO = 1e6  # an interval that goes further runs off the plot

Ratios = dict[str, Any]


def readable_ratios(fit: Result, level: float = 0.95, method: str | None = None) -> Ratios:
    """The columns of `odds_ratios`. A number of very wide or narrow spread is per a power of ten, so none is 1.000."""
    design, per = by_variable(fit.design), {}
    for name, (_, quartiles) in fit.descriptions.items():
        spread = quartiles and (quartiles[3] - quartiles[1] or quartiles[4] - quartiles[0])
        if spread and not 0.5 <= spread < 50 and is_linear(involving(design, name)[0], name):
            per[name] = 10.0 ** math.floor(math.log10(spread))
    return odds_ratios(fit, per, {}, {}, level, method)


def plot_forest(fit: Result, ax: Any = None, level: float = 0.95, ratios: Any = None) -> Any:
    """`ratios` may be a table from `fit.odds_ratios(...)`, or some rows of one. At most the first 40 are drawn."""
    table = readable_ratios(fit, level) if ratios is None else _columns(ratios)
    kind = RATIOS[fit.link]
    shown, names, places, headings = _layout(table)
    ratio, lower, upper = (np.array(table.get(key, table[kind]), float)[shown] for key in (kind, "lower", "upper"))
    ax = axis(ax, (6.4, forest_height(table)))
    ax.axvline(1, **GUIDE)
    is_reference = np.array([table["level"][row].endswith(" (reference)") for row in shown], bool)
    ax.hlines(places, *np.clip([lower, upper], 1e-300, 1e300), linewidth=1.3)
    ax.plot(ratio[~is_reference], places[~is_reference], "s", color="C0", markersize=4.5)
    ax.plot(ratio[is_reference], places[is_reference], "s", color="0.5", markerfacecolor="white", markersize=4.5)
    ax.set_yticks(np.arange(len(names)), names, **literal())
    for place in headings:
        ax.get_yticklabels()[place].set_fontweight("bold")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(names) - 0.4, -0.7)
    _ratio_scale(ax, np.concatenate([ratio, lower, upper, [1.0]]))
    label(ax, kind.replace("_", " "))
    if len(shown) < len(table[kind]):
        ax.set_title(f"the first {len(shown)} of {len(table[kind]):,}", loc="right", fontsize="small", color="0.4")
    return ax


def forest_height(table: Ratios) -> float:
    return 0.9 + ROW_INCHES * len(_layout(table)[1])


def _columns(ratios: Any) -> Ratios:
    import narwhals as nw

    return ratios if isinstance(ratios, dict) else nw.from_native(ratios, eager_only=True).to_dict(as_series=False)


def _layout(table: Ratios) -> tuple[list[int], list[str], Floats, list[int]]:
    """The table's rows that are drawn, every line's label, the lines of those rows, and the lines of headings."""
    shown, names, places, headings, last = list(range(min(len(table["level"]), MAX_ROWS))), [], [], [], ""
    for row in shown:
        where = table["at"][row] if "at" in table else None
        heading = table["variable"][row] + (f", where {where}" if isinstance(where, str) else "")
        heading = f"{table['class'][row]}: {heading}" if "class" in table else heading
        if heading != last:
            headings.append(len(names))
            names.append(shortened(last := heading, 34))
        places.append(len(names))
        names.append(shortened(table["level"][row], 34))
    return shown, names, np.array(places, float), headings


def _ratio_scale(ax: Any, values: Floats) -> None:
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    low, high = np.clip([np.nanmin(values), np.nanmax(values)], 1 / MAX_RATIO, MAX_RATIO)
    margin = max((high / low) ** 0.06, 1.02)
    ax.set(xscale="log", xlim=(low / margin, high * margin))
    steps = (1, 2, 5) if high / low < 100 else (1,)
    ax.xaxis.set_major_locator(MaxNLocator(4) if high / low < 5 else LogLocator(subs=steps, numticks=5))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
