"""A formula fit on a table in memory."""

from typing import Any

import numpy as np

from logitkit.formula.request import Request
from logitkit.frames import Design, Rows, prepare
from logitkit.frames.plans import SIDES
from logitkit.frames.preparing import group_codes
from logitkit.inference import Facts, Observations, fit_in_memory
from logitkit.inference.memory import private_table
from logitkit.matrices import Matrix, from_blocks
from logitkit.result import Result
from logitkit.result.tables import library_of


def fit_table(request: Request, data: Any, notes: list[str]) -> Result:
    """`notes` say how the table was read."""
    settings, sides = request.settings, {role: str(request.plan[role]) for role in SIDES if role in request.plan}
    design, usable, learnt_notes = prepare(request.formula, data, settings.n_jobs, **request.plan)
    settings.check_size(design, len(design.classes or (0, 1)))
    matrix, rows = encode_rows(design, usable, settings.has_constant(design))
    groups = [group_codes(rows.table[sides[role]]) if role in sides else None for role in ("cluster", "strata")]
    rows = rows._replace(table=private_table(design, rows.table, matrix), cluster=groups[0], strata=groups[1])
    counts = (None if codes is None else int(codes.max()) + 1 for codes in groups)
    facts = Facts(design, design.classes, sides, notes + learnt_notes, library_of(data), rows.totals(), *counts)
    del usable  # its columns can be as large as the matrix
    return fit_in_memory(settings, facts, rows, matrix)


def encode_rows(design: Design, rows: Rows, has_constant: bool, compiled: bool = False) -> tuple[Matrix, Observations]:
    """Of what this returns, only the table may share memory with the caller's data."""
    table, sides = rows.table, rows.sides
    matrix = from_blocks(design.encode(table, "all").blocks, table.n_rows, has_constant, compiled)
    y, trials = design.encode_outcome(table), sides.get("trials")
    if trials is not None:
        y, trials = np.rint(y), np.rint(trials)
    weights, offset = (sides[role].copy() if role in sides else None for role in ("weights", "offset"))
    return matrix, Observations(table, y, weights, trials, offset, kept=rows.kept)
