"""Files to a Dataset: read whole if they are small, streamed if not, or read by the workers of a cluster."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from logitkit.dataset.dataset import Dataset
from logitkit.dataset.from_parts import from_parts, refuse_unless_divisible
from logitkit.dataset.from_table import from_table
from logitkit.dataset.observations import Observations
from logitkit.dataset.request import Request
from logitkit.dataset.selection import select_part
from logitkit.design import Plan, Table, make_plan
from logitkit.design.columns import Column, to_column
from logitkit.design.expressions import columns_in, numbers_in
from logitkit.design.parsing import check_backticks, columns_named
from logitkit.design.plans import GROUPINGS, roles_named, subset_columns
from logitkit.errors import InputError
from logitkit.files import FileRows, TableFile, TableStream, read_whole
from logitkit.files.stream import Retyped, are_large
from logitkit.sources.dask import client_for, from_tasks
from logitkit.sources.parts import Streamed
from logitkit.tuning import CELLS_PER_TASK, PARQUET_PASS_COST

PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # a column in Parquet, but none in the frame that wrote it


def from_files(request: Request, files: Sequence[TableFile], notes: Sequence[str] = ()) -> Dataset:
    names, uses = columns_needed(request, files[0])
    if request.scheduler is None and not _is_streamed(request, files, len(names)):
        dataset = from_rows_read(request, files[0], read_whole(files, names, **uses), notes)
        return replace(dataset, reread=partial(_reread, files, names, uses))
    way_out = "If the files fit in memory, pass stream=False (--no-stream) and no scheduler."
    refuse_unless_divisible(request.settings, way_out)
    stream = TableStream(files, names, **uses)
    read = _read_streamed if request.scheduler is None else _read_on_cluster
    dataset = stream.until_settled(lambda: read(request, stream))
    return _as_written(dataset, files[0], [*notes, *stream.notes], stream.signs)


def from_rows_read(request: Request, file: TableFile, rows: FileRows, notes: Sequence[str]) -> Dataset:
    """From files that have been read whole, of which `file` is the first."""
    return _as_written(from_table(request, table_of(rows)), file, [*rows.notes, *notes], rows.signs)


def _reread(files: Sequence[TableFile], names: list[str], uses: dict[str, Any], more: list[str]) -> Table | None:
    if not files[0].is_named:  # a pipe can be read only once
        return None
    return table_of(read_whole(files, list(dict.fromkeys([*names, *more])), **uses))


def _is_streamed(request: Request, files: Sequence[TableFile], n_columns: int) -> bool:
    if request.stream is not None:
        return request.stream
    return not request.settings.group_effects and are_large(files, n_columns)  # those need every row in memory


def _as_written(dataset: Dataset, file: TableFile, notes: list[str], signs: Mapping[str, str]) -> Dataset:
    """With the reader's notes, the file's variable labels, and the signs (% or $) by which new rows are read."""
    design, told = dataset.design, file.grid.variable_labels
    signs = {name: sign for name, sign in signs.items() if name in design.variables}
    shown = [*design.variables, *(columns_in(design.outcome.expr) if design.outcome else ())] if told else []
    labels = {name: told[column] for name, column in file.match(shown).items() if column in told}
    if signs or labels:
        design = replace(design, signs=signs or None, labels=labels or None)
    return replace(dataset, predictors=design, notes=notes + dataset.notes)


def columns_needed(request: Request, file: TableFile) -> tuple[list[str], dict[str, Any]]:
    """Their names, spelt as the request spells them, and their uses (see `files.rules.ColumnUses`)."""
    written = columns_named(request.formula)
    asked = [*written, *roles_named(request.plan).values(), *subset_columns(request.plan, file.header)]
    for name in file.find_header(asked):
        check_backticks(request.formula, name, file.header)
    spelt = {column: name for name, column in file.match(asked).items()}
    header = [spelt.get(column, column) for column in file.header if column in spelt or not PANDAS_INDEX.match(column)]
    plan = make_plan(request.formula, header, **request.plan)
    # In the file's order, which `.` follows. A name that only follows a minus sign must exist, but may hold anything.
    used = set(plan.columns)
    unused = set(spelt.values()) - used
    return [name for name in header if name in used or name in unused], _column_uses(plan, unused)


def _column_uses(plan: Plan, unused: set[str]) -> dict[str, Any]:
    outcome = plan.formula.outcome
    whole, coded, computed = set[str](), set[str](), set[str]()  # used as they are, inside C(), and in arithmetic
    for spec in outcome, *plan.formula.all_factors:
        if spec.expr.op == "column" and spec.function == "C":
            coded.add(spec.expr.value)
        elif spec.expr.op == "column" and not spec.name.startswith("I("):
            whole.add(spec.expr.value)
        elif spec.function == "bin" and (source := spec.expr.args[0]).op == "column":
            (coded if spec.expr.value.categorical else whole).add(source.value)
        else:
            computed.update(numbers_in(spec.expr))
    computed.update(numbers_in(plan.subset.expr) if plan.subset else ())
    computed.update(name for role, name in plan.roles.items() if role not in GROUPINGS)
    groups = {name for role, name in plan.roles.items() if role in GROUPINGS} | set(plan.formula.group_columns)
    ordered = {outcome.expr.value} if plan.order is not None else set()
    return {
        "exact": coded | groups,
        "measured": whole | computed,
        "categorical": ordered | unused,
        "arithmetic": computed - whole - coded,
    }


def table_of(rows: FileRows) -> Table:
    """Its messages number the rows as the file does."""

    def fetch(name: str) -> Any:
        if name not in rows.categories:
            return rows.frame[name]
        return Column("category", *to_column(rows.frame[name]).coded, is_ordered=rows.categories[name])

    return Table(rows.frame.columns, fetch, rows.frame.height, rows.origin)


def _read_streamed(request: Request, stream: TableStream) -> Dataset:
    plan = make_plan(request.formula, stream.columns, **request.plan)
    batches: Streamed[FileRows] = Streamed(stream.__iter__, request.settings.n_jobs)
    if all(file.grid.is_typed for file in stream.files):
        parts = replace(batches, read_cost=PARQUET_PASS_COST).map(partial(_select, plan))
    else:
        parts = batches.map(partial(_select, plan)).keep()  # so that text is parsed only once
    return from_parts(request.settings, plan, parts, "polars", is_stored=False)


def _read_on_cluster(request: Request, stream: TableStream) -> Dataset:
    """Each worker reads whole text files or slices of Parquet ones, with the types that `stream` has settled."""
    if not all(file.is_named for file in stream.files):
        raise InputError("A cluster's workers cannot read standard input or a pipe. Save it to a file that they share.")
    plan, client = make_plan(request.formula, stream.columns, **request.plan), client_for(request.scheduler)
    tasks = [(share,) for share in stream.split(CELLS_PER_TASK)]
    read = from_tasks(partial(_read_share, plan), tasks, client, None)
    stream.reconcile(read.map(lambda item: item if isinstance(item, TableStream) else None).gather(lambda item: item))
    parts = read.map(lambda item: None if isinstance(item, TableStream) else item)
    return from_parts(request.settings, plan, parts, "polars", is_stored=True)


def _read_share(plan: Plan, share: TableStream) -> list[Any]:
    """One worker's parts, and then its stream, which has learnt how their columns are written."""
    for file in share.files:
        if file.stamp() is None:
            raise InputError(f"A worker cannot find {file.path}. Every worker must see the files at the same path.")
    try:
        return [*(_select(plan, batch) for batch in share), share]
    except Retyped:
        return [share]
    finally:
        for file in share.files:
            file.require_unchanged()


def _select(plan: Plan, batch: FileRows) -> Observations:
    return select_part(plan, batch.name, table_of(batch))
