"""A dataset's rows under another design, or with more of the caller's columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.chunk import Chunk
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations, Totals
from logitkit.design import Design, Table
from logitkit.families import Family
from logitkit.sources.parts import Parts
from logitkit.sources.remote import source_drawing_sample


def with_design(dataset: Dataset, design: Design) -> Dataset:
    """The design may read only variables that the rows have. Their weights and their sample design stay."""
    dataset = replace(dataset, intercept=dataset.intercept or design.intercept)
    if dataset.remote is None:
        matrix = design.matrix(dataset.require_rows("Refitting").table, dataset.intercept, dataset.n_jobs)
        return replace(dataset, predictors=design, matrix=matrix)
    parts, family = dataset.remote.parts, dataset.family
    assert isinstance(parts, Parts)
    chunks = parts.map(partial(_chunk, design, dataset.intercept, family, dataset.sampling.cov != "model"))
    source = source_drawing_sample(
        chunks.keep() if chunks.is_distributed else chunks,
        dataset.totals.n_rows,
        len(design.terms) + 1,
        family.n_params(design.n_columns),
        dataset.class_totals,
        family.n_outputs,
    )
    return replace(dataset, predictors=design, remote=dataset.remote._replace(source=source))


def _chunk(design: Design, intercept: bool, family: Family, for_sandwich: bool, rows: Observations) -> Chunk:
    return rows.chunk(design.matrix(rows.table, intercept, n_jobs=1, compiled=True), family, for_sandwich)


def with_columns(dataset: Dataset, others: Table, names: Sequence[str]) -> Dataset:
    """The rows with these columns too, from a table of the same rows. A row that lacks one of them is left out."""
    rows = dataset.require_rows("Adding a column")
    own = rows.table
    both = dict.fromkeys([*own, *names])  # the rows already have a column of groups
    table = Table(both, lambda name: others[name] if name in names else own[name], own.n_rows, own.origin)
    dataset, gaps = dataset.with_rows(rows._replace(table=table)), [others[name].missing() for name in names]
    is_incomplete = np.any(gaps, axis=0)
    return dataset.take(np.flatnonzero(~is_incomplete)) if is_incomplete.any() else dataset


def without_gaps(dataset: Dataset, names: Sequence[str]) -> Dataset | None:
    """Streamed or distributed rows, less those that lack one of these variables. None if that leaves no row."""
    remote, n_classes = dataset.remote, dataset.n_classes
    assert remote is not None
    assert isinstance(remote.parts, Parts)
    parts = remote.parts.map(partial(_complete_rows, names))
    if not (sums := parts.total(lambda rows: (rows.outcome_totals(n_classes), *rows.totals()))):
        return None
    if (totals := Totals(*sums[1:])).n_rows == remote.totals.n_rows:
        return dataset
    fewer = replace(dataset, remote=remote._replace(parts=parts, totals=totals, class_totals=sums[0]))
    return with_design(fewer, dataset.design)  # which makes the source of those rows


def _complete_rows(names: Sequence[str], rows: Observations) -> Observations | None:
    kept = np.flatnonzero(~np.any([rows.table[name].missing() for name in names], axis=0))
    return rows if len(kept) == len(rows.y) else rows.take(kept) if len(kept) else None
