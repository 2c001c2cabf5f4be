"""What a model says: its odds ratios, and its prediction as one variable moves."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design, Table, as_table
from logitkit.design.expressions import columns_in
from logitkit.design.variables import by_variable, involving, levels_of, require_variables, shown, with_steps
from logitkit.errors import InputError
from logitkit.inference.aliasing import aliased_crossings
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import predict_interval
from logitkit.inference.ratios import REFERENCE, ratio_name, readable_ratios
from logitkit.inference.significance import critical_value
from logitkit.model.model import Model
from logitkit.plots.axes import GUIDE, MAX_LINES, axis, estimates_of, label, legend, literal, shortened

MAX_RATIOS_DRAWN = 40
ROW_INCHES = 0.21
MAX_RATIO = 1e6  # an interval that goes further runs off the plot
TICK_STEPS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 10**0.5, 10, 100, 1000)  # each tick is this times the last, rounded
HEADINGS: dict[str, dict[str, Any]] = {
    "class": {"weight": "bold", "color": "C0"},
    "variable": {"weight": "bold"},
    "at": {"style": "italic", "color": "0.45"},
}
N_POINTS = 80
RARE = 0.15  # of the rows; a rarer event is drawn on a scale of its own
MAX_LEVELS = 15  # the commonest are drawn

Ratios = dict[str, Any]


def plot_forest(fit: Any, ax: Any = None, level: float = 0.95, ratios: Any = None) -> Any:
    """The first 40 odds ratios and their intervals. `ratios` may be rows of a table from `fit.odds_ratios(...)`."""
    estimates = estimates_of(fit, "plot_forest")
    kind = ratio_name(estimates)
    table = readable_ratios(estimates, level) if ratios is None else _columns(ratios)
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
    for row in range(min(len(table["level"]), MAX_RATIOS_DRAWN)):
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
    digits = 3 if step < 1.1 else 2 if step < 3 else 1
    ticks = [float(f"{tick:.{digits}g}") for tick in powers]
    ax.set(xscale="log", xlim=(low, high))
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()


def plot_effect(fit: Any, variable: str, ax: Any = None, level: float = 0.95) -> Any:
    """The prediction and its Wald band as one variable moves.

    Other numbers are held at their medians, other categories at their commonest levels, and an offset at its median.
    There is a line for each class or, with two classes, for each level of a category that `variable` interacts with.
    A conditional model has no probabilities, so its line is the odds ratio against the typical row.
    """
    estimates = estimates_of(fit, "plot_effect")
    design = by_variable(estimates.model.design)
    require_variables(design, "plot_effect", [variable])
    if undescribed := design.variables.keys() - estimates.descriptions.keys():
        raise InputError(f"{undescribed.pop()!r} has no typical value to be held at, so the effects cannot be drawn.")
    quartiles = estimates.descriptions[variable].quartiles
    values = np.linspace(quartiles[0], quartiles[-1], N_POINTS) if quartiles else _levels(estimates, design, variable)
    lines, ax, handles = _lines(estimates, design, variable, values, level), axis(ax), []
    x = np.arange(len(values)) if quartiles is None else np.asarray(values)
    if quartiles and design.variables[variable] == "date":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        x = (x * 86_400).astype("datetime64[s]")
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif quartiles and 1e4 <= np.abs(x).max() < 1e9:
        ax.locator_params("x", nbins=3)
        ax.xaxis.set_major_formatter("{x:,.10g}")
    for k, (middle, lower, upper) in enumerate(lines.values()):
        if quartiles:
            handles += ax.plot(x, middle)
            ax.fill_between(x, lower, upper, color=handles[-1].get_color(), alpha=0.18, linewidth=0)
        else:
            dodged = x + (k - (len(lines) - 1) / 2) * min(0.12, 0.6 / len(lines))
            handles += ax.plot(dodged, middle, "o", markersize=5)
            ax.vlines(dodged, lower, upper, color=handles[-1].get_color(), linewidth=1.3)
    if quartiles is None:
        names = [shortened(shown(design, variable, value), 18) for value in values]
        is_crowded = len(names) * max(len(name.encode()) for name in names) > 40
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        ax.set_xticks(x, names, **literal(), **slant)
        ax.set_xlim(-0.5, len(x) - 0.5)
    if len(lines) > 1:
        n_columns = min(3, max(1, 40 // (4 + max(len(name.encode()) for name in lines))))
        spacing = {"columnspacing": 1, "handlelength": 1, "handletextpad": 0.4, "borderaxespad": 0}
        legend(ax, handles, lines, loc="lower left", bbox_to_anchor=(0, 1.01), ncols=n_columns, **spacing)
    if estimates.model.is_matched:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")
    else:  # a full scale makes the variables comparable, unless the event is rare
        top, totals = ax.get_ylim()[1], estimates.statistics.class_totals
        ax.set_ylim(0, top if top <= 0.4 and max(totals[1:]) < RARE * sum(totals) else max(1.02, top))
    label(ax, variable, _axis_title(estimates.model))
    return ax


def _axis_title(model: Model) -> str:
    if model.is_matched:
        return "odds ratio against the typical row"
    return f"probability of {model.outcome}" + ("" if model.event is None else f" = {model.event}")


def _levels(estimates: Estimates, design: Design, name: str, most: int = MAX_LEVELS) -> list[Any]:
    """The commonest, in the model's order."""
    levels = levels_of(design, name)
    commonest = np.argsort(-np.sum(estimates.descriptions[name].counts or [], axis=1), kind="stable")[:most]
    return [levels[code] for code in sorted(commonest)]


def _lines(estimates: Estimates, design: Design, variable: str, values: Any, level: float) -> dict[str, Floats]:
    """For each line, rows of its heights and of their limits."""

    def curves(fixed: dict[str, Any]) -> Floats:
        table = _typical_rows(estimates, design, {variable: values} | fixed, len(values))
        return _curves(estimates, design, table, level)

    if estimates.model.has_several_classes:
        return dict(zip(map(str, (estimates.model.classes or ())[:MAX_LINES]), curves({}), strict=False))
    for other in involving(design, variable)[0].variables:
        if other != variable and estimates.descriptions[other].quartiles is None:
            levels = _levels(estimates, design, other, 6)
            return {f"{other} = {shown(design, other, x)}": curves({other: [x] * len(values)})[0] for x in levels}
    return {"": curves({})[0]}


def _typical_rows(estimates: Estimates, design: Design, given: dict[str, Any], n_rows: int) -> Table:
    columns: dict[str, Any] = {}
    for name, (_, quartiles) in estimates.descriptions.items():
        columns[name] = np.full(n_rows, quartiles[2]) if quartiles else _levels(estimates, design, name, 1) * n_rows
    table, free = as_table(columns | given), columns.keys() - given.keys()
    for (
        factor
    ) in estimates.model.design.factors:  # a step such as I(age > 65) follows its column, where that is a variable too
        sources = set(columns_in(factor.expr))
        if factor.name in free and factor.name not in sources and sources <= columns.keys():
            table = table.assign(factor.name, with_steps(estimates.model.design, table)[factor.name].values)
    return table


def _curves(estimates: Estimates, design: Design, table: Table, level: float) -> Floats:
    """[class, height or limit, row]. A penalised fit has no limits."""
    if estimates.model.is_matched:
        change = design.encode(table).dense() - design.encode(_typical_rows(estimates, design, {}, 1)).dense()
        eta = change @ np.nan_to_num(estimates.model.params)
        errors = np.nan if estimates.root is None else estimates.errors_of(change)
        reach = critical_value(level, estimates.df_resid) * errors
        return np.exp(np.clip([eta, eta - reach, eta + reach], -100, 100))[None]
    # Only empty crossings of levels leave a gap. A row of medians would break any other relation between columns.
    if not aliased_crossings(estimates.model, np.arange(design.n_columns)):
        design = replace(design, dependencies=())
    model, offset = replace(estimates.model, design=design), _typical_offset(estimates)
    if estimates.root is None:
        columns = np.multiply.outer([1, np.nan, np.nan], model.predict(table, offset))
    else:
        intervals = predict_interval(replace(estimates, model=model), table, level, offset)
        columns = np.array([intervals[key] for key in ("prob", "lower", "upper")])
    return np.moveaxis(columns.reshape(3, table.n_rows, -1), -1, 0)


def _typical_offset(estimates: Estimates) -> float | None:
    """The median, or 0 where the rows are not in memory."""
    if "offset" not in estimates.model.roles:
        return None
    rows = estimates.dataset.rows if estimates.dataset else None
    return 0.0 if rows is None or rows.offset is None else float(np.median(rows.offset))
