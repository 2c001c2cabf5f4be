"""A treatment's ratio in each subgroup, as a forest plot with its counts and the tests of interaction."""

import math
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from logitkit.errors import InputError
from logitkit.inference.ratios import RATIOS
from logitkit.plots.axes import label, shortened
from logitkit.plots.forest import ROW_INCHES, Line, draw_forest
from logitkit.render import Relabelling, columns_of, format_count, format_short_p, rows_of

MAX_SUBGROUPS_DRAWN = 100

Row = dict[str, Any]


def plot_subgroups(table: Any, ax: Any = None, level: float = 0.95, labels: Any = None) -> Any:
    """The table from `fit.subgroups(...)`, or some of its rows. `level` names that of its intervals.

    `labels` are as in `logitkit.table`.
    """
    columns = {} if hasattr(table, "estimates") else columns_of(table)
    kind = next((name for name in RATIOS.values() if name in columns), None)
    if kind is None or "p_interaction" not in columns or not columns[kind]:
        raise InputError('plot_subgroups draws the rows of a table such as fit.subgroups("treated", by="sex").')
    if len(columns[kind]) > MAX_SUBGROUPS_DRAWN:
        raise InputError(
            f"The table has {len(columns[kind]):,} rows, and {MAX_SUBGROUPS_DRAWN} can be drawn. Pass fewer."
        )
    relabelled = Relabelling(labels)
    for variables, levels in [("by", "subgroup"), ("variable", "level")]:
        columns[levels] = list(map(relabelled.level, columns[variables], map(str, columns[levels])))
        columns[variables] = list(map(relabelled.name, columns[variables]))
    rows = rows_of(columns)
    has_one_comparison = len(set(columns["level"])) == 1
    lines, shown = zip(*_lines(rows, has_one_comparison), strict=True)
    ratios = np.array([[row.get(key, math.nan) for key in (kind, "lower", "upper")] for row in shown], float)

    arms = {"": ""}  # a heading for each pair of columns of counts, by their prefix
    if "exposed_n" in columns:
        names = columns["level"][0].split(" vs ") if has_one_comparison else []
        named = [shortened(f"{columns['variable'][0]} = {name}", 20) for name in names]
        exposed, reference = named if len(set(named)) == len(named) == 2 else ("level", "reference")
        arms = {"exposed_": exposed, "reference_": reference}
    unit = "events/N" if "events" in columns else "N"
    counts = {f" {name} \n{unit}" if name else unit: [_counts(row, arm) for row in shown] for arm, name in arms.items()}
    tests = [
        format_short_p(row["p_interaction"]) if line.kind == "variable" else ""
        for line, row in zip(lines, shown, strict=True)
    ]
    title = kind.replace("_", " ")
    ax = draw_forest(ax, lines, ratios, title, level, counts, {"p for\ninteraction": tests})
    comparison = f", {columns['level'][0]}" if has_one_comparison else ""
    label(ax, f"{title} of {columns['variable'][0]}{comparison}")
    return ax


def subgroups_height(table: Any) -> float:
    """In inches. Each variable has a line for its heading."""
    variables = columns_of(table).get("by", [])
    return 1.4 + ROW_INCHES * (len(variables) + len(set(variables)))


def _lines(rows: list[Row], has_one_comparison: bool) -> Iterator[tuple[Line, Row]]:
    """Each line with its figures. A variable's heading has only its test."""
    for by, found in groupby(rows, itemgetter("by")):
        own = list(found)
        yield Line(by, "variable"), {"p_interaction": _number(own[0]["p_interaction"])}
        for row in own:
            details = [row.get("class"), None if has_one_comparison else row["level"], row.get("at")]
            yield Line(", ".join([str(row["subgroup"]), *(x for x in details if isinstance(x, str))])), row


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _counts(row: Row, arm: str) -> str:
    counts = [_number(row[arm + key]) for key in ("events", "n") if arm + key in row]
    return "" if np.isnan(counts).any() else "/".join(map(format_count, counts))
