"""A formula fit on a table in memory."""

from typing import Any

import numpy as np

from logitkit.formula.request import Request
from logitkit.frames import Design, Plan, Rows, Summary, prepare
from logitkit.inference import Facts, Observations, Settings, fit_in_memory
from logitkit.inference.memory import private_table
from logitkit.inference.sampling import Sampling, arranged, question_frequencies, settle
from logitkit.matrices import Matrix, from_blocks
from logitkit.result import Result
from logitkit.result.tables import library_of


def fit_table(request: Request, data: Any, notes: list[str]) -> Result:
    """`notes` say how the table was read."""
    design, usable, learnt_notes, plan, summary = prepare(
        request.formula, data, request.settings.n_jobs, **request.plan
    )
    n_classes = len(design.classes or (0, 1))
    request.settings.check_size(design, n_classes)
    settings, sampling, cautions = settle_plan(request.settings, plan, summary)
    matrix, rows = encode_rows(design, usable, settings.has_constant(design))
    rows, sampling = arranged(
        settings, sampling, plan.sides, usable.sampled, rows, n_classes, sampling.weight_type == "frequency"
    )
    rows = rows._replace(table=private_table(design, rows.table, matrix))
    n_strata = None if rows.strata is None else int(rows.strata.max()) + 1
    notes = [*notes, *learnt_notes, *cautions]
    facts = Facts(design, design.classes, plan.sides, notes, library_of(data), rows.totals(), sampling, n_strata)
    del usable, summary  # their columns can be as large as the matrix
    return fit_in_memory(settings, facts, rows, matrix)


def settle_plan(settings: Settings, plan: Plan, summary: Summary) -> tuple[Settings, Sampling, list[str]]:
    """`settle`, with any doubt about the weights as a note."""
    n_rows, total = summary.totals["rows"], float(summary.totals["weight"])
    subset = plan.subset.name if plan.subset else None
    settings, sampling = settle(settings, plan.sides, summary.has_sampling_weights, total / n_rows, subset)
    if sampling.weight_type != "frequency" or plan.weight_type is not None:
        return settings, sampling, []
    return settings, sampling, question_frequencies(settings, repr(plan.sides["weights"]), n_rows, total)


def encode_rows(design: Design, rows: Rows, has_constant: bool, compiled: bool = False) -> tuple[Matrix, Observations]:
    """Of what this returns, only the table may share memory with the caller's data."""
    table, sides = rows.table, rows.sides
    matrix = from_blocks(design.encode(table, "all").blocks, table.n_rows, has_constant, compiled)
    y, trials = design.encode_outcome(table), sides.get("trials")
    if trials is not None:
        y, trials = np.rint(y), np.rint(trials)
    weights, offset = (sides[role].copy() if role in sides else None for role in ("weights", "offset"))
    return matrix, Observations(table, y, weights, trials, offset, kept=rows.kept)
