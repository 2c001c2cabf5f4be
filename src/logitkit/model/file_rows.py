"""Reading from a file the columns that a model needs, each as its training file was read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from logitkit.design import Table, as_table
from logitkit.design.columns import NUMERIC_KINDS, are_exact_numbers
from logitkit.design.expressions import walk
from logitkit.design.values import spelling
from logitkit.errors import InputError
from logitkit.files import Batch, TableFile, open_table
from logitkit.files.cells import name_key
from logitkit.files.rules import ColumnType, Reading
from logitkit.model.equation import Equation

STRATA = Reading("text", exact=True)


def column_types(model: Equation) -> dict[str, ColumnType]:
    """How the readers of `logitkit.files` are to read each column that the model needs."""
    design = model.inputs
    labels = {name: list(map(spelling, factor.values)) for name, factor in design.categories.items()}
    for factor in design.factors:
        for node in walk(factor.expr):
            if node.op == "is":
                labels.setdefault(node.args[0].value, []).append(node.value)
    types: dict[str, str | list[str]] = {model.roles["offset"]: "number"} if "offset" in model.roles else {}
    for name, kind in design.variables.items():
        levels: Any = design.categories[name].values if name in design.categories else ()
        if kind in ("date", "boolean") or (levels and all(type(level) is bool for level in levels)):
            types[name] = "date" if kind == "date" else "boolean"
        elif levels:
            types[name] = "number" if are_exact_numbers(levels) else labels[name]
        else:
            types[name] = "number" if kind in NUMERIC_KINDS else labels.get(name, "number")
    codes = {name for name, factor in design.categories.items() if factor.name.startswith("C(")} | {model.matched_by}
    codes |= {f.expr.args[0].value for f in design.factors if f.expr.op == "bin" and f.expr.value.rule.categorical}
    return {name: Reading(kind, name in codes, (design.signs or {}).get(name)) for name, kind in types.items()}


def present_in(file: TableFile, names: Iterable[str]) -> list[str]:
    header = set(map(name_key, file.header))
    return [name for name in names if name_key(name) in header]


def table_of(frame: pl.DataFrame, rows: pl.Series) -> Table:
    """`rows` are their numbers in the file, which messages use. A model with no inputs still needs their count."""
    table = as_table(frame if frame.width else {"": np.empty(len(rows))})
    table.origin = rows.to_numpy().astype(np.intp) - 1
    return table


def checked_batches(
    model: Equation, path: Any, optional: Mapping[str, ColumnType], **reading: Any
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """The arguments of `table_of`. A cell that cannot be read is an error, as it is in a frame."""
    file, types = open_table(path, **reading), column_types(model)
    if (offset := model.roles.get("offset")) in types.keys() - model.inputs.variables.keys():  # offset= may give it
        optional = {**optional, offset: types.pop(offset)}
    file.find_header({**optional, **types})
    for batch in file.batches({name: optional[name] for name in present_in(file, optional)} | types):
        _require_readable(batch)
        yield batch.frame, batch.rows


def _require_readable(batch: Batch) -> None:
    if batch.problems.count():
        row = batch.problems.is_not_null().arg_true()[0]
        raise InputError(
            f"In {batch.locate(row)}, {batch.problems[row]}. Correct or empty the cell, or use the command logitkit "
            "predict, which gives such a row a reason."
        )


def read_rows(model: Equation, path: Any) -> Table:
    """The rows that `logitkit predict` would write."""
    optional = {model.matched_by: STRATA} if model.matched_by else {}
    frames, rows = zip(*checked_batches(model, path, optional), strict=True)
    return table_of(pl.concat(frames, how="vertical_relaxed"), pl.concat(rows))
