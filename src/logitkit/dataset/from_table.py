"""A formula fit on a table in memory."""

from typing import Any

import numpy as np

from logitkit.dataset.in_memory import fit_in_memory, private_table
from logitkit.dataset.observations import Observations
from logitkit.dataset.request import Request
from logitkit.dataset.sampling import Sampling, arranged, question_frequencies, settle
from logitkit.dataset.settings import Settings
from logitkit.design import Design, Plan, Rows, Summary, prepare
from logitkit.design.native_frames import library_of
from logitkit.inference.training import Facts
from logitkit.matrices import Matrix, from_blocks
from logitkit.result import Result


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
        settings, sampling, plan.roles, usable.sampled, rows, n_classes, sampling.weight_type == "frequency"
    )
    rows = rows._replace(table=private_table(design, rows.table, matrix))
    n_strata = None if rows.strata is None else int(rows.strata.max()) + 1
    notes = [*notes, *learnt_notes, *cautions]
    facts = Facts(design, design.classes, plan.roles, notes, library_of(data), rows.totals(), sampling, n_strata)
    del usable, summary  # their columns can be as large as the matrix
    return fit_in_memory(settings, facts, rows, matrix)


def settle_plan(settings: Settings, plan: Plan, summary: Summary) -> tuple[Settings, Sampling, list[str]]:
    """`settle`, with any doubt about the weights as a note."""
    n_rows, total = summary.totals["rows"], float(summary.totals["weight"])
    subset = plan.subset.name if plan.subset else None
    settings, sampling = settle(settings, plan.roles, summary.has_sampling_weights, total / n_rows, subset)
    if sampling.weight_type != "frequency" or plan.weight_type is not None:
        return settings, sampling, []
    return settings, sampling, question_frequencies(settings, repr(plan.roles["weights"]), n_rows, total)


def encode_rows(design: Design, rows: Rows, has_constant: bool, compiled: bool = False) -> tuple[Matrix, Observations]:
    """Of what this returns, only the table may share memory with the caller's data."""
    table, roles = rows.table, rows.roles
    matrix = from_blocks(design.encode(table, "all").blocks, table.n_rows, has_constant, compiled)
    y, trials = design.encode_outcome(table), roles.get("trials")
    if trials is not None:
        y, trials = np.rint(y), np.rint(trials)
    weights, offset = (roles[role].copy() if role in roles else None for role in ("weights", "offset"))
    return matrix, Observations(table, y, weights, trials, offset, kept=rows.kept)
