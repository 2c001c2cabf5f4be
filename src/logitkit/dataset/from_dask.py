"""Dask collections as parts: a frame with a formula, or X and y for the classifier. See `from_parts` for the steps."""

from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset, Remote
from logitkit.dataset.first_pass import with_exact_quantiles
from logitkit.dataset.from_parts import EncodedPart, from_parts, refuse_unless_divisible
from logitkit.dataset.observations import Observations, Totals
from logitkit.dataset.request import Request
from logitkit.dataset.selection import select_part
from logitkit.dataset.settings import ArraySettings
from logitkit.dataset.targets import Targets, class_factors, read_labels, read_weights, require_labels, weigh_classes
from logitkit.design import Design, Plan, as_table, make_plan
from logitkit.design.columns import Column
from logitkit.design.distributions import Distribution
from logitkit.design.expressions import Expr
from logitkit.design.preparing import design_of_columns, summarise_columns
from logitkit.design.summaries import DataSummary
from logitkit.design.treatment import Treatment
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices import from_array
from logitkit.model.features import Features, as_array, has_plain_numbers, training_labels, training_table
from logitkit.partitions import aligned_blocks, naming, per_row, require_aligned
from logitkit.sources.dask import client_for, from_tasks
from logitkit.sources.parts import Parts
from logitkit.sources.remote import source_drawing_sample

# A block of X, and its rows. Their table has one column, "y", whose levels are the labels that occur in the block.
ArrayPart: TypeAlias = tuple[Any, Observations]


def from_dask_frame(request: Request, frame: Any) -> Dataset:
    if not hasattr(frame, "columns"):
        raise InputError("A formula needs named columns. Pass a Dask frame, or give the array to LogitRegression.")
    refuse_unless_divisible(request.settings, "If the frame fits in memory, pass frame.compute().")
    labels = {str(label): label for label in frame.columns}
    plan = make_plan(request.formula, labels, **request.plan)
    tasks = list(enumerate(frame[[labels[name] for name in plan.columns]].to_delayed()))
    parts = from_tasks(partial(_read_partition, plan), tasks, client_for(request.scheduler), request.settings.n_jobs)
    return from_parts(request.settings, plan, parts, "pandas", is_stored=True)


def _read_partition(plan: Plan, number: int, frame: Any) -> list[Observations]:
    return [select_part(plan, f"partition {number}", frame)] if len(frame) else []


class _BlockSummary(NamedTuple):
    n_rows: int
    entries_per_row: int
    labels: Any
    label_weights: Floats
    columns: DataSummary | None  # of a frame that has more than plain numbers


def from_dask_arrays(settings: ArraySettings, X: Any, y: Any, sample_weight: Any, offset: Any) -> Dataset:
    require_labels(y)
    tasks = [(k, *block) for k, block in enumerate(aligned_blocks(X, y=y, sample_weight=sample_weight, offset=offset))]
    is_frame = hasattr(X, "columns")
    treatment = settings.treatment
    is_plain = not treatment.keeps_missing and (not is_frame or has_plain_numbers(X._meta))
    parts = from_tasks(partial(_read_block, is_plain), tasks, client_for(), settings.n_jobs, None if is_frame else X)
    if not (summaries := parts.gather(partial(_summarise_block, is_plain, treatment))):
        raise InputError("X has no rows, so there is nothing to fit.")
    n_rows = sum(block.n_rows for block in summaries)

    # Each block's labels, with their total weights, stand in for its rows.
    labels = np.concatenate([block.labels for block in summaries])
    weights = np.concatenate([block.label_weights for block in summaries]).astype(np.float64)
    targets = weigh_classes(Targets(*read_labels(labels, len(labels)), weights), n_rows, settings.class_weight, "y")
    class_totals = np.bincount(targets.y.astype(np.intp), targets.weights).astype(np.float64)
    factors = None if settings.class_weight is None else class_factors(targets, weights)

    family, features = settings.family(len(targets.classes), offset), _features(settings, X, summaries, parts)
    encode = partial(_encode_block, features.design, family, settings.intercept, targets.classes.tolist(), factors)
    encoded = parts.map(encode).keep()
    width = max(block.entries_per_row for block in summaries)
    n_params = family.n_params(features.design.n_columns if features.design else features.n_features)
    source = source_drawing_sample(encoded.map(itemgetter(0)), n_rows, width, n_params, class_totals, family.n_outputs)
    remote = Remote(source, encoded.map(itemgetter(1)), Totals(n_rows, float(class_totals.sum())), class_totals)
    return Dataset.of_arrays(settings, features, targets.classes, offset, remote=remote, class_factors=factors)


def _read_block(is_plain: bool, number: int, X: Any, y: Any, sample_weight: Any, offset: Any) -> list[ArrayPart]:
    with naming(name := f"chunk {number}"):
        require_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if not (n_rows := X.shape[0]) and not len(y):
            return []
        labels, codes = read_labels(np.ravel(y) if np.shape(y)[1:] == (1,) else y, n_rows)
        table = as_table({"y": Column("category", codes, labels)}).select(["y"])
        weights, X = read_weights(sample_weight, n_rows), as_array(X) if is_plain else X
        return [(X, Observations(table, weights=weights, offset=per_row("offset", offset, n_rows), part=name))]


def _summarise_block(is_plain: bool, treatment: Treatment, part: ArrayPart) -> _BlockSummary:
    X, rows = part
    codes, labels = rows.table["y"].coded
    weights: Any = np.bincount(codes.astype(np.intp, copy=False), rows.weights, len(labels))
    with naming(rows.part):
        columns = None if is_plain else summarise_columns(training_table(X), treatment, rows.weights).compact()
    return _BlockSummary(X.shape[0], getattr(X, "nnz", X.size) // X.shape[0] + 1, labels, weights, columns)


def _features(settings: ArraySettings, X: Any, summaries: list[_BlockSummary], parts: Parts[ArrayPart]) -> Features:
    labels = training_labels(X._meta) if hasattr(X, "columns") else None
    plain = Features(X.shape[1], labels)
    if not (columns := [block.columns for block in summaries if block.columns is not None]):
        return plain
    summary = with_exact_quantiles(reduce(DataSummary.merge, columns), parts, _column_values)
    design = design_of_columns(summary, settings.intercept, settings.all_levels, settings.treatment, plain.names)
    return Features(X.shape[1], labels, design)


def _column_values(column: Expr, part: ArrayPart) -> Distribution:
    X, rows = part
    weights = np.ones(len(X)) if rows.weights is None else rows.weights
    return Distribution(training_table(X)[column.value].numbers, weights, None)


def _encode_block(
    design: Design | None,
    family: Family,
    intercept: bool,
    classes: list[Any],
    factors: tuple[float, ...] | None,
    part: ArrayPart,
) -> EncodedPart:
    X, rows = part
    with naming(rows.part):
        if design is None:
            matrix = from_array(X, intercept, compiled=True).noting_sums()
        else:
            matrix = design.matrix(training_table(X), intercept, n_jobs=1, compiled=True)
    own_codes, own_labels = rows.table["y"].coded
    places = {label: code for code, label in enumerate(classes)}
    # A label that is no class has no weight, so any code will do for it.
    codes = np.array([places.get(label, -1) for label in np.asarray(own_labels).tolist()])
    weights = rows.weights
    if factors is not None:
        weights = np.array([*factors, 0.0])[codes].take(own_codes) * (1.0 if weights is None else weights)
    y = family.coded(np.maximum(codes, 0).astype(np.float64)).take(own_codes)
    rows = Observations(rows.table.select(()), y, weights, offset=rows.offset)
    return rows.chunk(matrix, family), rows
