"""A frame such as `fit.risks(...)` as a paper's table: each estimate shares a cell with its limits."""

import math
import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from logitkit import render
from logitkit.design.values import is_missing
from logitkit.errors import InputError
from logitkit.inference.ratios import REFERENCE
from logitkit.report.tables.footnotes import by_heading
from logitkit.report.tables.layout import Layout, Row
from logitkit.report.tables.style import Style, events_of

NAMES_OF_VARIABLES = ("variable", "by", "term")  # columns that hold them, each with the column of its levels if any
LEVELS_OF = {"level": "variable", "subgroup": "by"}
HEADINGS = {
    "at": "Where",
    "by": "Subgroup",
    "coef": "Coefficient",
    "df": "df",
    "df_resid": "Residual df",
    "gvif": "GVIF",
    "icc": "ICC",
    "lr": "Likelihood ratio",
    "n": "N",
    "n_groups": "Groups",
    "p": "p",
    "p_interaction": "p for interaction",
    "prob": "Probability",
    "q": "q",
    "sd": "SD",
}
WITH_RESIDUAL_DF = {"wald": "F", "z": "t"}
RISK_HEADINGS = {"risk": "Risk, %", "difference": "Risk difference, points", "ratio": "Risk ratio"}
IN_PERCENT = ("risk", "difference")  # of a table of risks
IMPLIED_BY_LIMITS = ("se", "z")
OF_MARGINS = (
    "Estimates are average marginal effects on the probability, from 0 to 1: the mean change from the reference level, "
    "or the mean slope per unit of a number."
)

Columns = dict[str, list[Any]]


class Shown(NamedTuple):
    heading: str
    cells: list[str]


def of_frame(frame: Any, style: Style) -> Layout:
    columns = {str(name): values for name, values in render.columns_of(frame).items()}
    if not columns or not all(columns.values()):
        raise InputError("The frame has no rows, so there is nothing to make a table of.")
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("The columns differ in length. Give each a value for every row.")
    footnotes = _pop_notes(columns, style)
    shown = dict(_merged(columns, style))
    shown = {name: each for name, each in shown.items() if any(each.cells) or name in LEVELS_OF} or shown
    notes = ["CI, confidence interval."] if any(each.heading.endswith(" CI)") for each in shown.values()) else []
    if "risk_lower" in columns:
        notes.append("Risks are standardised: the model's mean prediction with every row given that level.")
    if columns.keys() >= {"variable", "level", "estimate"}:
        notes.append(OF_MARGINS)
    notes += footnotes
    if "level" in shown and "variable" in list(shown)[1:] and len(set(shown["variable"].cells)) == 1:
        # After other labels, one variable is named once, over its levels.
        variable = shown.pop("variable").cells[0]
        shown["level"] = shown["level"]._replace(heading=variable)
        if len(levels := set(shown["level"].cells)) == 1:
            notes.append(f"Each row compares {shown.pop('level').heading}: {levels.pop()}.")
    names, headings = list(shown), [(each.heading,) for each in shown.values()]
    rows = [list(row) for row in zip(*(each.cells for each in shown.values()), strict=True)]
    if len(names) > 2 and LEVELS_OF.get(names[1]) == names[0]:
        of_variable = names.index("p_interaction") - 1 if "p_interaction" in names[2:] else None
        return Layout([*headings[:1], *headings[2:]], list(_under_headings(rows, of_variable)), notes)
    return Layout([*headings], list(map(Row, rows)), notes)


def _pop_notes(columns: Columns, style: Style) -> list[str]:
    """Notes that hold for all rows, or for all of one variable's subgroups, leave their column to be footnotes."""
    notes = [note if isinstance(note, str) else "" for note in columns.get("note", ())]
    headings = [style.labels.name(str(by)) for by in columns.get("by", [""] * len(notes))]
    pairs = dict.fromkeys(zip(headings, notes, strict=False))
    if not pairs or len(pairs) > len(set(headings)):
        return []
    del columns["note"]
    return list(by_heading({by: re.split(r"(?<=\.) ", note) if by else [note] for by, note in pairs}))


def _merged(columns: Columns, style: Style) -> Iterator[tuple[str, Shown]]:
    """Each column that is shown, by name."""
    limits = {name: (f"{name}_lower", f"{name}_upper") for name in columns}
    limits |= {next((name for name in (*render.ESTIMATES, "sd") if name in columns), ""): ("lower", "upper")}
    limits = {name: ends for name, ends in limits.items() if columns.keys() >= {name, *ends}}
    counts = {name: f"{name.removesuffix('events')}n" for name in columns if name.endswith("events")}
    counts = {name: n for name, n in counts.items() if n in columns}
    absorbed = {*counts.values(), *(end for name, ends in limits.items() for end in (*ends, f"{name}_se"))}
    if limits:  # unless they hold the labels of a variable of that name
        absorbed |= {name for name in IMPLIED_BY_LIMITS if name in columns and not isinstance(columns[name][0], str)}
    absorbed |= {"events"} if len(counts) > 1 else set()  # which is the sum of the others
    has_risks = "risk" in limits
    for name, values in columns.items():
        is_p = name in ("p", "q") or name.startswith("p_")
        if name in absorbed or (is_p and not style.p_values):
            continue
        heading = (RISK_HEADINGS if has_risks else {}).get(name) or HEADINGS.get(name) or _in_words(name)
        if "df_resid" in columns:
            heading = WITH_RESIDUAL_DF.get(name, heading)
        heading = style.labels.name(name, heading)
        if name in limits:
            is_percent = has_risks and name in IN_PERCENT
            figures = [_numbers(columns[key], key) for key in (name, *limits[name])]
            cells = [_estimate(row, is_percent, style) for row in zip(*figures, strict=True)]
            yield name, Shown(f"{heading} ({style.interval})", cells)
        elif name in counts:
            events, n = (_numbers(columns[key], key) for key in (name, counts[name]))
            yield name, Shown(f"{heading}/N (%)", list(map(events_of, events, n)))
        elif is_p and all(isinstance(x, float) or x is None for x in values):
            yield name, Shown(heading, list(map(render.format_short_p, _numbers(values, name))))
        else:
            yield name, Shown(heading, _labelled(name, columns, style))


def _in_words(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _numbers(values: list[Any], name: str) -> list[float]:
    try:
        return [math.nan if is_missing(value) else float(value) for value in values]
    except (TypeError, ValueError):
        raise InputError(f"Column {name!r} must hold numbers. Rename it if it is not a figure.") from None


def _estimate(figures: tuple[float, ...], is_percent: bool, style: Style) -> str:
    value, lower, upper = figures
    if math.isnan(value):
        return ""
    if value in (0, 1) and not lower < upper:  # a reference level, against itself
        return f"{value:g} (reference)"
    if is_percent:
        return render.format_interval(100 * value, 100 * lower, 100 * upper, max(style.decimals - 1, 0))
    return style.estimate(value, lower, upper)


def _labelled(name: str, columns: Columns, style: Style) -> list[str]:
    (cells,) = render.grid_of({name: columns[name]}, 3).columns
    if name in NAMES_OF_VARIABLES:
        return list(map(style.labels.column, cells))
    variables = columns.get(LEVELS_OF.get(name, ""), [name] * len(cells))
    return [style.labels.level(x, cell.removesuffix(REFERENCE)) for x, cell in zip(variables, cells, strict=True)]


def _under_headings(rows: list[list[str]], of_variable: int | None) -> Iterator[Row]:
    """The first two cells of each are a variable and its level, which become a heading and a row under it.

    The cell of the table's column `of_variable` goes up to the heading if all the variable's rows share it.
    """
    for variable, found in groupby(rows, itemgetter(0)):
        own = [row[1:] for row in found]
        if not any(level for level, *_ in own):
            yield from (Row([variable, *cells]) for _, *cells in own)
            continue
        heading = [variable, *[""] * (len(own[0]) - 1)]
        if of_variable is not None and len({row[of_variable] for row in own}) == 1:
            for row in own:
                heading[of_variable], row[of_variable] = row[of_variable], ""
        yield from [Row(heading), *(Row(row, 1) for row in own)]
