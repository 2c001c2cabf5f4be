"""Rows that are never whole in this process, to a Dataset: streamed files, and Dask frames and arrays.

Each part is read as `Observations`. A first pass learns the classes and the columns, and each part is then encoded
where it is. Only summaries, sums and a small sample ever leave it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.dataset import Dataset, Remote
from logitkit.dataset.first_pass import Reservoir, learn_from_parts
from logitkit.dataset.from_table import without_rows
from logitkit.dataset.groupings import KEYS, groupings
from logitkit.dataset.observations import Observations, Totals, private_table, unstored_predictors
from logitkit.dataset.roster import Roster, roster_of_part, unstratified
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.selection import encode_rows, select_rows
from logitkit.dataset.settings import Settings
from logitkit.design import Design, Plan, Table
from logitkit.design.histograms import MAX_LEVELS
from logitkit.design.plans import SAMPLE_DESIGN
from logitkit.design.summaries import DataSummary
from logitkit.engine import solver_named
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.partitions import naming
from logitkit.solvers.curvature import MAX_DENSE_PARAMS
from logitkit.solvers.sgd import SGD
from logitkit.sources.parts import Parts
from logitkit.sources.remote import source_drawing_sample, source_with_sample, stack
from logitkit.tuning import SAMPLE_CELLS

# A part in both its forms. The table has only the predictors that the matrix does not hold as they are.
EncodedPart: TypeAlias = tuple[Chunk, Observations]


def refuse_unless_divisible(settings: Settings, way_out: str) -> None:
    if settings.kind.is_matched:
        raise InputError(f"A {settings.model} model needs each stratum whole, so its data must be in memory. {way_out}")
    if settings.group_effects:
        raise InputError(
            f"A model with {settings.group_effects} needs each group whole, so it cannot be streamed or run on Dask. "
            f"{way_out}"
        )
    if isinstance(solver_named(settings.solver), SGD):
        raise InputError(f'SGD shuffles all the rows, so they must be in memory. Use solver="auto". {way_out}')


def from_parts(settings: Settings, plan: Plan, parts: Parts[Observations], library: str, is_stored: bool) -> Dataset:
    """With `is_stored`, the parts are encoded once and kept. Otherwise every pass reads and encodes them afresh."""
    max_levels = MAX_LEVELS if settings.penalty.is_active else MAX_DENSE_PARAMS + 1
    learnt, reservoir = learn_from_parts(plan, parts, max_levels, draws=not is_stored)
    dataset, (design, _, summary) = without_rows(settings, plan, learnt, library), learnt
    family, sampling = dataset.family, dataset.sampling
    encode = partial(_encode, plan, design, family, dataset.intercept, sampling)
    if sampling.cov == "survey":
        sampling = sampling._replace(roster=_roster(plan, summary, parts, sampling.weight_type == "frequency"))
    encoded = parts.map(encode).keep() if is_stored else parts.map(encode)
    totals, class_totals, class_counts = _totals(plan, design, summary, encoded)
    chunks = encoded.map(itemgetter(0))
    if is_stored:
        width, n_params = len(design.terms) + 1, family.n_params(design.n_columns)
        source = source_drawing_sample(chunks, totals.n_rows, width, n_params, class_totals, family.n_outputs)
    else:
        sample = _encoded_sample(plan, reservoir, encode)
        source = source_with_sample(chunks, totals.n_rows, sample, family.n_outputs, settings.n_jobs)
    remote = Remote(source, encoded.map(partial(_with_predictors, design)), totals, class_totals)
    return replace(dataset, remote=remote, sampling=sampling._replace(class_counts=class_counts))


def _with_predictors(design: Design, part: EncodedPart) -> Observations:
    chunk, rows = part
    return rows._replace(table=private_table(design, rows.table, chunk.matrix))


def _encode(
    plan: Plan, design: Design, family: Family, intercept: bool, sampling: Sampling, usable: Observations
) -> EncodedPart | None:
    table = usable.table
    if not table.n_rows:
        return None
    with naming(usable.part):
        matrix, rows = encode_rows(design, usable, intercept, n_jobs=1, compiled=True)
    rows, is_robust = sampling.weighted(rows), sampling.cov != "model"
    cluster = groupings(sampling.cov, plan.roles, table, KEYS) if is_robust else None
    rows = rows._replace(table=unstored_predictors(design, table), cluster=cluster, kept=None)
    return rows.chunk(matrix, family, for_sandwich=is_robust), rows


def _roster(plan: Plan, summary: DataSummary, parts: Parts[Observations], has_frequencies: bool) -> Roster:
    if plan.roles.keys().isdisjoint(SAMPLE_DESIGN):  # then no pass is needed
        return unstratified(sum(summary.totals[kind] for kind in ("rows", "empty", "incomplete", "outside")))

    def roster(rows: Observations) -> Roster | None:
        assert rows.left_out is not None
        return roster_of_part(plan.roles, rows.left_out.sampled, has_frequencies)

    return parts.map(roster).total(lambda roster: (roster,))[0]


def _totals(
    plan: Plan, design: Design, summary: DataSummary, encoded: Parts[EncodedPart]
) -> tuple[Totals, Floats, tuple[float, ...] | None]:
    """The totals, each class's weight, and its count if that differs. Frequencies alone need no pass."""
    n_classes, is_sampling = len(design.classes or (0, 1)), summary.has_sampling_weights
    if "trials" in plan.roles or is_sampling:

        def sums(rows: Observations) -> tuple[Any, ...]:
            return rows.outcome_totals(n_classes), rows.counted().outcome_totals(n_classes), *rows.totals()

        class_totals, class_counts, *totals = encoded.map(itemgetter(1)).total(sums)
        return Totals(*totals), class_totals, tuple(class_counts.tolist()) if is_sampling else None
    assert design.outcome is not None
    by_class = summary.tallies[design.outcome.expr].counts
    class_totals = np.array([by_class[label] for label in design.classes or ()], np.float64)
    return Totals(summary.totals["rows"], float(summary.totals["weight"])), class_totals, None


def _encoded_sample(plan: Plan, reservoir: Reservoir, encode: Callable[[Observations], Any]) -> Chunk:
    def chunk(table: Table, counts: Floats) -> Chunk:
        drawn, _ = encode(select_rows(plan, table))
        return drawn._replace(weights=counts * drawn.weights_or_ones())

    # Splines and interactions can make a row far wider than it was in the file.
    n_entries = chunk(*reservoir.drawn[0]).matrix.entries_per_row * sum(table.n_rows for table, _ in reservoir.drawn)
    reservoir = reservoir.halved(reservoir.n_halvings + int(n_entries / SAMPLE_CELLS / 1.5).bit_length())
    return stack([chunk(*drawn) for drawn in reservoir.drawn])
