"""The prediction as one variable moves, with the others held at typical values."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design, Table, as_table
from logitkit.design.expressions import columns_in
from logitkit.design.variables import by_variable, involving, levels_of, require_variables, shown, with_steps
from logitkit.errors import InputError
from logitkit.inference.estimable import aliased_crossings
from logitkit.inference.intervals import predict_interval
from logitkit.inference.wald import critical_value, lengths
from logitkit.plots.axes import MAX_LINES, axis, label, legend, literal, require_result, shortened
from logitkit.result import Result

N_POINTS = 80
RARE = 0.15  # of the rows
MAX_LEVELS = 15  # the commonest are drawn


def plot_effect(fit: Result, variable: str, ax: Any = None, level: float = 0.95) -> Any:
    """The prediction and its Wald band as one variable moves.

    Other numbers are held at their medians, other categories at their commonest levels, and an offset at its median.
    There is a line for each class or, with two classes, for each level of a category that `variable` interacts with.
    A conditional model has no probabilities, so its line is the odds ratio against the typical row.
    """
    design = by_variable(require_result(fit, "plot_effect").design)
    require_variables(design, "plot_effect", [variable])
    for name in design.variables.keys() - fit.descriptions.keys():
        raise InputError(f"{name!r} has no typical value to be held at, so the effects cannot be drawn.")
    quartiles = fit.descriptions[variable].quartiles
    values = np.linspace(quartiles[0], quartiles[-1], N_POINTS) if quartiles else _levels(fit, design, variable)
    lines, ax, handles = _lines(fit, design, variable, values, level), axis(ax), []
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
    if fit.model == "conditional":
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")
    else:  # a full scale makes the variables comparable, unless the event is rare
        top, totals = ax.get_ylim()[1], fit.statistics.class_totals
        ax.set_ylim(0, top if top <= 0.4 and max(totals[1:]) < RARE * sum(totals) else max(1.02, top))
    label(ax, variable, _predicted(fit))
    return ax


def _predicted(fit: Result) -> str:
    if fit.model == "conditional":
        return "odds ratio against the typical row"
    return f"probability of {fit.outcome}" + ("" if fit.event is None else f" = {fit.event}")


def _levels(fit: Result, design: Design, name: str, most: int = MAX_LEVELS) -> list[Any]:
    """The commonest, in the model's order."""
    levels = levels_of(design, name)
    commonest = np.argsort(-np.sum(fit.descriptions[name].counts or [], axis=1), kind="stable")[:most]
    return [levels[code] for code in sorted(commonest)]


def _lines(fit: Result, design: Design, variable: str, values: Any, level: float) -> dict[str, Floats]:
    """For each line, rows of its heights and of their limits."""

    def curves(fixed: dict[str, Any]) -> Floats:
        table = _typical_rows(fit, design, {variable: values} | fixed, len(values))
        return _curves(fit, design, table, level)

    if fit.has_several_classes:
        return dict(zip(map(str, (fit.classes or ())[:MAX_LINES]), curves({}), strict=False))
    for other in involving(design, variable)[0].variables:
        if other != variable and fit.descriptions[other].quartiles is None:
            levels = _levels(fit, design, other, 6)
            return {f"{other} = {shown(design, other, x)}": curves({other: [x] * len(values)})[0] for x in levels}
    return {"": curves({})[0]}


def _typical_rows(fit: Result, design: Design, given: dict[str, Any], n_rows: int) -> Table:
    columns: dict[str, Any] = {}
    for name, (_, quartiles) in fit.descriptions.items():
        columns[name] = np.full(n_rows, quartiles[2]) if quartiles else _levels(fit, design, name, 1) * n_rows
    table, free = as_table(columns | given), columns.keys() - given.keys()
    for factor in fit.design.factors:  # a step such as I(age > 65) follows its column, where that is a variable too
        sources = set(columns_in(factor.expr))
        if factor.name in free and factor.name not in sources and sources <= columns.keys():
            table = table.assign(factor.name, with_steps(fit.design, table)[factor.name].values)
    return table


def _curves(fit: Result, design: Design, table: Table, level: float) -> Floats:
    """[class, height or limit, row]. A penalised fit has no limits."""
    if fit.model == "conditional":
        change = design.encode(table).dense() - design.encode(_typical_rows(fit, design, {}, 1)).dense()
        reach = np.nan if fit.root is None else critical_value(level, fit.df_resid) * lengths(change @ fit.root)
        eta = change @ np.nan_to_num(fit.params)
        return np.exp(np.clip([eta, eta - reach, eta + reach], -100, 100))[None]
    if not aliased_crossings(fit, np.arange(design.n_columns)):  # a row of medians would break any other relation
        design = replace(design, dependencies=())
    rows, stepped = fit.training and fit.training.rows, replace(fit, design=design)
    offset = None if "offset" not in fit.roles else np.median(rows.offset) if rows else 0.0  # type: ignore[arg-type]
    if fit.root is None:
        columns = np.multiply.outer([1, np.nan, np.nan], stepped.predict(table, offset))
    else:
        intervals = predict_interval(stepped, table, level, offset)
        columns = np.array([intervals[key] for key in ("prob", "lower", "upper")])
    return np.moveaxis(columns.reshape(3, table.n_rows, -1), -1, 0)
