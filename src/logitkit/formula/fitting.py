"""From a request and the caller's data to a result."""

import os
from typing import Any

import numpy as np

from logitkit.errors import InputError
from logitkit.formula.request import Request, make_request
from logitkit.frames import prepare
from logitkit.inference import Facts, Observations, fit_in_memory
from logitkit.inference.memory import private_table
from logitkit.matrices import from_blocks
from logitkit.partitions import is_dask
from logitkit.result import Result
from logitkit.result.tables import library_of


def fit_formula(model: str, formula: str, data: Any, **options: Any) -> Result:
    request = make_request(model, formula, options)
    if isinstance(data, str | os.PathLike):
        from logitkit.files import expand, open_table
        from logitkit.formula.files import fit_files

        return fit_files(request, [open_table(path, **request.reading) for path in expand(data)])
    if for_files := [*request.reading, *["stream"] * (request.stream is not None)]:
        raise InputError(f"{for_files[0]}= applies only to a file, and the data is a table. Drop it.")
    if is_dask(data):
        from logitkit.formula.streamed import fit_dask

        return fit_dask(request, data)
    if request.scheduler is not None:
        raise InputError("scheduler= applies to files and Dask frames, and this table is in memory. Drop it.")
    return fit_table(request, data, [])


def fit_table(request: Request, data: Any, notes: list[str]) -> Result:
    """`notes` say how the table was read."""
    settings = request.settings
    prepared = prepare(request.formula, data, settings.n_jobs, **request.plan)
    design, y, trials = prepared.design, prepared.y, prepared.trials
    settings.check_size(design, len(design.classes or (0, 1)))
    matrix = from_blocks(prepared.blocks, prepared.n_rows, settings.has_constant(design))
    rows = Observations(
        private_table(design, prepared.table, matrix),
        y if trials is None else np.rint(y),
        None if prepared.weights is None else prepared.weights.copy(),
        None if trials is None else np.rint(trials),
        None if prepared.offset is None else prepared.offset.copy(),
        prepared.cluster,
        prepared.strata,
        prepared.kept,
    )
    n_clusters, n_strata = (None if codes is None else int(codes.max()) + 1 for codes in (rows.cluster, rows.strata))
    notes = notes + prepared.notes
    facts = Facts(design, design.classes, prepared.sides, notes, library_of(data), rows.totals(), n_clusters, n_strata)
    del prepared  # its blocks can be as large as the matrix
    return fit_in_memory(settings, facts, rows, matrix)
