"""Forest plots: ratios and their intervals on a log scale, with the figures printed beside them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.ratios import REFERENCE, is_ratio_of_ratios, ratio_name, readable_ratios
from logitkit.plots.axes import GUIDE, axis, estimates_of, label, literal, ratio_scale, shortened
from logitkit.render import UNLABELLED, Relabelling, columns_of, format_interval

MAX_RATIOS_DRAWN = 40
ROW_INCHES = 0.21
HEADINGS: dict[str, dict[str, Any]] = {
    "class": {"weight": "bold", "color": "C0"},
    "variable": {"weight": "bold"},
    "at": {"style": "italic", "color": "0.45"},
}
MARKERS: dict[str, dict[str, Any]] = {
    "level": {"marker": "s", "color": "C0", "markersize": 4.5},
    "reference": {"marker": "s", "color": "0.5", "markerfacecolor": "white", "markersize": 4.5},
    "overall": {"marker": "D", "color": "C0", "markersize": 6},
}
CHARACTER_WIDTH = 0.58  # of the type's size, in a column of figures
COLUMN_GAP = 10.0  # points

Ratios = dict[str, Any]
Cells = Mapping[str, Sequence[str]]


class Line(NamedTuple):
    text: str
    kind: str = "level"  # one of `HEADINGS` or of `MARKERS`


def plot_forest(fit: Any, ax: Any = None, level: float = 0.95, ratios: Any = None, labels: Any = None) -> Any:
    """The first 40 odds ratios and their intervals. `ratios` may be rows of a table from `fit.odds_ratios(...)`.

    `labels` are as in `logitkit.table`.
    """
    estimates = estimates_of(fit, "plot_forest")
    kind = ratio_name(estimates)
    table = readable_ratios(estimates, level) if ratios is None else columns_of(ratios)
    lines, places = _layout(table, Relabelling(labels, [estimates.model.design]))
    figures, no_limits = np.full((len(lines), 3), np.nan), [np.nan] * len(places)
    for column, key in enumerate((kind, "lower", "upper")):
        figures[places, column] = np.array(table.get(key, no_limits)[: len(places)], float)
    ax = draw_forest(ax, lines, figures, kind.replace("_", " "), level)
    if len(places) < len(table[kind]):
        ax.set_title(f"the first {len(places)} of {len(table[kind]):,}", loc="left", fontsize="small", color="0.4")
    return ax


def forest_height(table: Ratios) -> float:
    return _height(_layout(table, UNLABELLED)[0])


def _height(lines: Sequence[Line]) -> float:
    return 1.1 + ROW_INCHES * len(lines)


def _layout(table: Ratios, labels: Relabelling) -> tuple[list[Line], list[int]]:
    """The lines, and those on which the table's first rows fall."""
    lines, places = [], []
    above: list[Line] = []
    of_ratios = {table["variable"][row] for row, note in enumerate(table.get("note", ())) if is_ratio_of_ratios(note)}
    for row, step in enumerate(table["level"][:MAX_RATIOS_DRAWN]):
        texts = {key: table[key][row] for key in HEADINGS if key in table}
        is_relative = texts.get("variable") in of_ratios
        headings = [
            Line(labels.where(text, is_relative) if key == "at" else labels.name(text), key)
            for key, text in texts.items()
            if isinstance(text, str)
        ]
        lines += [heading for depth, heading in enumerate(headings, 1) if headings[:depth] != above[:depth]]
        above = headings
        places.append(len(lines))
        name = labels.level(texts.get("variable", ""), step.removesuffix(REFERENCE))
        lines.append(Line(name + REFERENCE, "reference") if step.endswith(REFERENCE) else Line(name))
    return lines, places


def draw_forest(
    ax: Any,
    lines: Sequence[Line],
    ratios: Floats,
    title: str,
    level: float,
    before: Cells | None = None,
    after: Cells | None = None,
) -> Any:
    """`ratios` has each line's ratio and limits. `before` and `after` are more columns to print, by their headings."""
    ratio, lower, upper = ratios.T
    heading = title if np.isnan(lower).all() else f"{title} ({100 * level:g}% CI)"
    columns = {**(before or {}), heading: list(map(_printed, lines, ratios.tolist())), **(after or {})}
    ax = axis(ax, (4.8 + sum(_widths(columns, 9).values()) / 72, _height(lines)))
    ratio_scale(ax, "x", ratios)
    ax.axvline(1, **GUIDE)
    places, kinds = np.arange(len(lines)), np.array([line.kind for line in lines])
    has_limits = ~np.isnan(lower)
    ax.hlines(places[has_limits], *np.clip([lower[has_limits], upper[has_limits]], 1e-300, 1e300), linewidth=1.3)
    for kind, marker in MARKERS.items():
        ax.plot(ratio[kinds == kind], places[kinds == kind], linestyle="", **marker)
    names = [shortened(line.text, 44 if line.kind == "at" else 32) for line in lines]
    ax.set_yticks(places, names, **literal())
    for tick, line in zip(ax.get_yticklabels(), lines, strict=True):
        tick.set(**HEADINGS.get(line.kind, {}))
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.set_ylim(len(lines) - 0.4, -0.7)
    label(ax, title)
    _print_beside(ax, columns)
    return ax


def _printed(line: Line, figures: list[float]) -> str:
    if line.kind in HEADINGS:
        return ""
    if line.kind == "reference":
        return "1"
    ratio, lower, upper = figures
    return "not estimable" if math.isnan(ratio) else format_interval(ratio, lower, upper)


def _widths(columns: Cells, size: float) -> dict[str, float]:
    """In points, for type of that size."""
    longest = {heading: max(map(len, [*cells, *heading.splitlines()])) for heading, cells in columns.items()}
    return {heading: CHARACTER_WIDTH * size * length + COLUMN_GAP for heading, length in longest.items()}


def _print_beside(ax: Any, columns: Cells) -> None:
    """The columns are to the right of the axes, where a figure's layout makes room for them."""
    from matplotlib import rcParams

    size, left = 0.9 * rcParams["font.size"], COLUMN_GAP
    for heading, width in _widths(columns, size).items():
        style = {"textcoords": "offset points", "ha": "center", "size": size, "annotation_clip": False, **literal()}
        style["xytext"] = (left + width / 2, 0)
        ax.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", weight="bold", **style)
        for place, cell in enumerate(columns[heading]):
            if cell:
                ax.annotate(cell, (1, place), xycoords=("axes fraction", "data"), va="center_baseline", **style)
        left += width
