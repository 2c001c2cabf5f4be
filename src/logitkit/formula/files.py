"""A formula fit on files: read whole if they are small, streamed if not, or read by the workers of a cluster."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from logitkit.errors import DataGone, InputError
from logitkit.files import Table as Batch
from logitkit.files import TableFile, TableStream
from logitkit.files.options import MAX_WHOLE_CELLS
from logitkit.files.stream import Retyped
from logitkit.formula.fitting import fit_table
from logitkit.formula.reading import columns_needed, read_columns
from logitkit.formula.request import Request
from logitkit.frames import Plan, Table, as_table, make_plan
from logitkit.result import Result

CELLS_PER_TASK = 1 << 23
PARQUET_PASS_COST = 20.0


def is_large(files: Sequence[TableFile], n_columns: int | None = None) -> bool:
    """Whether the files are streamed, if that many of their columns (by default, all) are needed."""
    return sum(file.n_cells(n_columns or len(file.header)) for file in files) > MAX_WHOLE_CELLS


def fit_files(request: Request, files: Sequence[TableFile], notes: Sequence[str] = ()) -> Result:
    names, labels = columns_needed(request, files[0])
    is_whole = request.scheduler is None and not (
        is_large(files, len(names)) if request.stream is None else request.stream
    )
    if is_whole and len(files) == 1:
        table, said = read_columns(request, files[0])
        return fit_table(request, table, [*notes, *said])
    if not is_whole:
        from logitkit.formula.streamed import refuse_unless_divisible

        way_out = "If the files fit in memory, pass stream=False (--no-stream) and no scheduler."
        refuse_unless_divisible(request.settings, way_out)
    stream = TableStream(files, names, categorical=labels)
    fit = _fit_whole if is_whole else _fit_streamed if request.scheduler is None else _fit_on_cluster
    return stream.until_settled(lambda: fit(request, stream, list(notes)))


def _fit_whole(request: Request, stream: TableStream, notes: list[str]) -> Result:
    frames = [batch.frame for batch in stream]
    return fit_table(request, pl.concat(frames, how="vertical_relaxed"), notes + stream.notes)


def _fit_streamed(request: Request, stream: TableStream, notes: list[str]) -> Result:
    from logitkit.formula.streamed import fit_pieces
    from logitkit.sources.parts import Parts, Streamed

    plan, stamps = make_plan(request.formula, stream.columns, **request.plan), [file.stamp() for file in stream.files]

    def read() -> Iterator[Batch]:
        for file, stamp in zip(stream.files, stamps, strict=True):
            if file.stamp() != stamp:
                raise DataGone(f"{file.name} has been changed or removed since the fit began to read it. Fit again.")
        return iter(stream)

    is_parquet = all(file.source.self_typed for file in stream.files)
    batches: Parts[Batch] = Streamed(read, request.settings.n_jobs, PARQUET_PASS_COST if is_parquet else 10.0)
    pieces = batches.map(partial(_piece, plan))
    pieces = pieces if is_parquet else pieces.keep()  # text is parsed only once
    return fit_pieces(request.settings, plan, pieces, lambda: notes + stream.notes, "polars", is_stored=False)


def _fit_on_cluster(request: Request, stream: TableStream, notes: list[str]) -> Result:
    """Each worker reads whole text files or slices of Parquet ones, with the types that `stream` has settled."""
    from logitkit.formula.streamed import fit_pieces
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


def _piece(plan: Plan, batch: Batch) -> Any:
    from logitkit.formula.survey import piece_of

    table: Table = as_table(batch.frame)
    table.origin = batch.origin
    return piece_of(plan, batch.name, table)
