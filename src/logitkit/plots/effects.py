"""What a model says as one variable moves: its prediction, or its odds ratio against a reference value."""

from collections.abc import Mapping
from contextlib import suppress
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
from logitkit.inference.linearity import nonlinearity
from logitkit.inference.ratios import odds_ratios, ratio_name
from logitkit.inference.significance import critical_value
from logitkit.inference.variable_values import rounded_quartiles
from logitkit.links import LOGIT
from logitkit.model.group_effects import absorbed_variables
from logitkit.model.model import Model
from logitkit.plots.axes import GUIDE, MAX_LINES, axis, estimates_of, label, legend, literal, ratio_scale, shortened
from logitkit.render import Relabelling, format_short_p, p_clause

N_POINTS = 80
MAX_LEVELS = 15  # the commonest are drawn
MAX_BAND = 10  # times as far as a ratio's curve goes; a band that flares further runs off the plot


def plot_effect(fit: Any, variable: str, ax: Any = None, level: float = 0.95) -> Any:
    """The prediction and its Wald band as one variable moves.

    Other numbers are held at their medians, other categories at their commonest levels, and an offset at its median.
    There is a line for each class or, with two classes, for each level of a category that `variable` interacts with.
    With matched sets or absorbed effects, the line is the odds ratio against the typical row.
    """
    estimates = estimates_of(fit, "plot_effect")
    design = by_variable(estimates.model.design)
    require_variables(design, "plot_effect", [variable])
    if undescribed := design.variables.keys() - estimates.descriptions.keys():
        raise InputError(f"{undescribed.pop()!r} has no typical value to be held at, so the effects cannot be drawn.")
    if variable in absorbed_variables(estimates.model.groups):
        raise InputError(f"The effect of {variable!r} is absorbed. Draw a variable that it interacts with.")
    quartiles = estimates.descriptions[variable].quartiles
    values = np.linspace(quartiles[0], quartiles[-1], N_POINTS) if quartiles else _levels(estimates, design, variable)
    lines, ax = _lines(estimates, design, variable, values, level), axis(ax)
    _name_lines(ax, (_draw_bands if quartiles else _draw_levels)(ax, design, variable, values, lines), lines)
    if is_relative(estimates.model):
        ratio_scale(ax, "y", np.array(list(lines.values())))
    else:
        bottom, top = ax.get_ylim()
        ax.set_ylim(max(bottom, 0), top if estimates.model.family.needs_negative_eta else min(top, 1.01))
    label(ax, Relabelling(None, [estimates.model.design]).name(variable), _axis_title(estimates.model))
    return ax


def plot_spline(
    fit: Any, variable: str, reference: Any = None, ax: Any = None, level: float = 0.95, at: Any = None
) -> Any:
    """A number's odds ratio against its `reference` value, by default the median, with the test of non-linearity.

    There is a line for each class, and each level of a variable that it interacts with. `at` is as in `odds_ratios`.
    """
    estimates = estimates_of(fit, "plot_spline")
    design, kind = by_variable(estimates.model.design), ratio_name(estimates)
    require_variables(design, "plot_spline", [variable])
    if variable not in estimates.descriptions or not (quartiles := rounded_quartiles(estimates, variable)):
        raise InputError(f"{variable!r} is not a number with a range, so it has no curve. Use plot_forest.")
    values = np.linspace(quartiles[0], quartiles[-1], N_POINTS)
    reference = quartiles[2] if reference is None else reference
    table = odds_ratios(estimates, {}, {variable: [reference, *values]}, at or {}, level, None, [variable])
    if np.isnan(table[kind]).all():
        raise InputError(f"A column of {variable!r} is aliased, so it has no ratio. Drop the term that repeats others.")
    no_limits = np.full(len(table[kind]), np.nan)
    figures = np.array([table.get(key, no_limits) for key in (kind, "lower", "upper")])
    lines = {
        ", ".join(table[key][start] for key in ("class", "at") if key in table): figures[:, start : start + N_POINTS]
        for start in range(0, len(no_limits), N_POINTS)[:MAX_LINES]
    }
    drawn, ax = np.array(list(lines.values())), axis(ax, (5.6, 4.0))
    ratio_scale(ax, "y", np.clip(drawn, np.nanmin(drawn[:, 0]) / MAX_BAND, np.nanmax(drawn[:, 0]) * MAX_BAND))
    ax.axhline(1, **GUIDE)
    _name_lines(ax, _draw_bands(ax, design, variable, values, lines), lines)
    label(ax, variable, f"{kind.replace('_', ' ')} against {table['level'][0].rpartition(' vs ')[2]}")
    with suppress(InputError):  # a straight line or a penalised fit has no test
        text = f"non-linearity: {p_clause(format_short_p(nonlinearity(estimates, variable).p))}"
        ax.text(0.5, 0.98, text, transform=ax.transAxes, ha="center", va="top", size="small")
    return ax


def _draw_bands(ax: Any, design: Design, variable: str, x: Any, lines: Mapping[str, Floats]) -> list[Any]:
    if design.variables[variable] == "date":
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        x = (x * 86_400).astype("datetime64[s]")
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif 1e4 <= np.abs(x).max() < 1e9:
        ax.locator_params("x", nbins=3)
        ax.xaxis.set_major_formatter("{x:,.10g}")
    handles = []
    for middle, lower, upper in lines.values():
        handles += ax.plot(x, middle)
        ax.fill_between(x, lower, upper, color=handles[-1].get_color(), alpha=0.18, linewidth=0)
    return handles


def _draw_levels(ax: Any, design: Design, variable: str, levels: Any, lines: Mapping[str, Floats]) -> list[Any]:
    x, handles = np.arange(len(levels)), []
    for k, (middle, lower, upper) in enumerate(lines.values()):
        dodged = x + (k - (len(lines) - 1) / 2) * min(0.12, 0.6 / len(lines))
        handles += ax.plot(dodged, middle, "o", markersize=5)
        ax.vlines(dodged, lower, upper, color=handles[-1].get_color(), linewidth=1.3)
    names = [shortened(shown(design, variable, level), 18) for level in levels]
    is_crowded = len(names) * max(len(name.encode()) for name in names) > 40
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(x, names, **literal(), **slant)
    ax.set_xlim(-0.5, len(x) - 0.5)
    return handles


def _name_lines(ax: Any, handles: list[Any], names: Mapping[str, Any]) -> None:
    if len(names) > 1:
        n_columns = min(3, max(1, 40 // (4 + max(len(name.encode()) for name in names))))
        spacing = {"columnspacing": 1, "handlelength": 1, "handletextpad": 0.4, "borderaxespad": 0}
        legend(ax, handles, names, loc="lower left", bbox_to_anchor=(0, 1.01), ncols=n_columns, **spacing)


def is_relative(model: Model) -> bool:
    """Whether each group has a baseline of its own, so that there is no typical probability to draw."""
    return model.is_matched or (model.has_absorbed_effects and model.family.link is LOGIT)


def _axis_title(model: Model) -> str:
    if is_relative(model):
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
        return dict(zip(estimates.model.class_labels[:MAX_LINES], curves({}), strict=False))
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
    # A step such as I(age > 65) follows its column, where that is a variable too.
    for factor in estimates.model.design.factors:
        sources = set(columns_in(factor.expr))
        if factor.name in free and factor.name not in sources and sources <= columns.keys():
            table = as_table({**table, factor.name: with_steps(estimates.model.design, table)[factor.name]})
    return table


def _curves(estimates: Estimates, design: Design, table: Table, level: float) -> Floats:
    """[class, height or limit, row]. A penalised fit has no limits, and nor has one with learnt bins."""
    has_limits = estimates.root is not None and not design.has_learnt_bins
    if is_relative(estimates.model):
        kept = {name: table[name] for name in absorbed_variables(estimates.model.groups) if name in table}
        typical = _typical_rows(estimates, design, kept, table.n_rows)
        change = design.encode(table).dense() - design.encode(typical).dense()
        eta = change @ np.nan_to_num(estimates.model.params)
        half_width = np.nan
        if has_limits:
            half_width = critical_value(level, estimates.df_of(change)) * estimates.errors_of(change)
        return np.exp(np.clip([eta, eta - half_width, eta + half_width], -100, 100))[None]
    # Only empty crossings of levels leave a gap. A row of medians would break any other relation between columns.
    if not aliased_crossings(estimates.model, np.arange(design.n_columns)):
        design = replace(design, dependencies=())
    model, offset = replace(estimates.model, design=design), _typical_offset(estimates)
    if model.has_random_effects:  # the typical row's group has effects of zero
        model = replace(model, groups=())
    if not has_limits:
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
