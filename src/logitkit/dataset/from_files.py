"""A formula fit on files: read whole if they are small, streamed if not, or read by the workers of a cluster."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from logitkit.dataset.file_columns import columns_needed, rows_in, rows_of, with_signs
from logitkit.dataset.from_table import fit_table
from logitkit.dataset.request import Request
from logitkit.design import Plan, make_plan
from logitkit.errors import InputError
from logitkit.files import Table as Batch
from logitkit.files import TableFile, TableStream
from logitkit.files.options import MAX_WHOLE_CELLS
from logitkit.files.stream import Retyped
from logitkit.result import Result

CELLS_PER_TASK = 1 << 23
PARQUET_PASS_COST = 20.0


def is_large(files: Sequence[TableFile], n_columns: int | None = None) -> bool:
    """Whether the files are streamed, if that many of their columns (by default, all) are needed."""
    return sum(file.n_cells(n_columns or len(file.header)) for file in files) > MAX_WHOLE_CELLS


def fit_files(request: Request, files: Sequence[TableFile], notes: Sequence[str] = ()) -> Result:
    names, roles = columns_needed(request, files[0])
    is_whole = request.scheduler is None and not (
        is_large(files, len(names)) if request.stream is None else request.stream
    )
    if is_whole and len(files) == 1:
        return fit_read(request, files[0].read(names, **roles), notes)
    if not is_whole:
        from logitkit.dataset.from_parts import refuse_unless_divisible

        way_out = "If the files fit in memory, pass stream=False (--no-stream) and no scheduler."
        refuse_unless_divisible(request.settings, way_out)
    stream = TableStream(files, names, **roles)
    fit = _fit_whole if is_whole else _fit_streamed if request.scheduler is None else _fit_on_cluster
    return with_signs(stream.until_settled(lambda: fit(request, stream, list(notes))), stream.signs)


def fit_read(request: Request, read: Batch, notes: Sequence[str]) -> Result:
    """Fit one file that has been read whole."""
    return with_signs(fit_table(request, rows_in(read), [*read.notes, *notes]), read.signs)


def _fit_whole(request: Request, stream: TableStream, notes: list[str]) -> Result:
    batches = list(stream)
    frame = pl.concat([batch.frame for batch in batches], how="vertical_relaxed")
    return fit_table(request, rows_of(frame, batches[0].categories), notes + stream.notes)


def _fit_streamed(request: Request, stream: TableStream, notes: list[str]) -> Result:
    from logitkit.dataset.from_parts import fit_pieces
    from logitkit.sources.parts import Parts, Streamed

    plan = make_plan(request.formula, stream.columns, **request.plan)
    is_parquet = all(file.source.self_typed for file in stream.files)
    batches: Parts[Batch] = Streamed(
        stream.__iter__, request.settings.n_jobs, PARQUET_PASS_COST if is_parquet else 10.0
    )
    pieces = batches.map(partial(_piece, plan))
    pieces = pieces if is_parquet else pieces.keep()  # text is parsed only once
    return fit_pieces(request.settings, plan, pieces, lambda: notes + stream.notes, "polars", is_stored=False)


def _fit_on_cluster(request: Request, stream: TableStream, notes: list[str]) -> Result:
    """Each worker reads whole text files or slices of Parquet ones, with the types that `stream` has settled."""
    from logitkit.dataset.from_parts import fit_pieces
    from logitkit.sources.dask import client_for, from_tasks

    if not all(file.is_named for file in stream.files):
        raise InputError("A cluster's workers cannot read standard input or a pipe. Save it to a file that they share.")
    plan, client = make_plan(request.formula, stream.columns, **request.plan), client_for(request.scheduler)
    tasks = [(part,) for part in stream.split(CELLS_PER_TASK)]
    read = from_tasks(partial(_read_part, plan), tasks, client, None)
    stream.reconcile(read.map(lambda item: item if isinstance(item, TableStream) else None).gather(lambda part: part))
    pieces = read.map(lambda item: None if isinstance(item, TableStream) else item)
    return fit_pieces(request.settings, plan, pieces, lambda: notes + stream.notes, "polars", is_stored=True)


def _read_part(plan: Plan, part: TableStream) -> list[Any]:
    """The pieces, and then the stream with what it has learnt."""
    for file in part.files:
        if file.stamp() is None:
            raise InputError(f"A worker cannot find {file.path}. Every worker must see the files at the same path.")
    try:
        return [*(_piece(plan, batch) for batch in part), part]
    except Retyped:
        return [part]
    finally:
        for file in part.files:
            file.require_unchanged()


def _piece(plan: Plan, batch: Batch) -> Any:
    from logitkit.dataset.first_pass import piece_of

    return piece_of(plan, batch.name, rows_in(batch))
