"""A formula fit on a table that is never whole in this process: streamed files, or parts on a cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.chunk import Chunk
from logitkit.dataset.first_pass import MAX_LEVELS, SAMPLE_CELLS, Piece, Sample, piece_of, survey
from logitkit.dataset.from_table import encode_rows, settle_plan
from logitkit.dataset.groupings import KEYS, groupings
from logitkit.dataset.in_memory import private_table, problem_of, unstored
from logitkit.dataset.observations import Observations
from logitkit.dataset.request import Request
from logitkit.dataset.roster import Roster, roster_of_part, unstratified
from logitkit.dataset.sampling import Sampling
from logitkit.dataset.settings import Settings
from logitkit.design import Design, Learnt, Plan, as_table, make_plan, select_rows
from logitkit.design.plans import SAMPLE_DESIGN
from logitkit.engine.textbook import solver_named
from logitkit.errors import InputError
from logitkit.inference.assemble import fit_result
from logitkit.inference.training import Facts
from logitkit.partitions import naming
from logitkit.result import Result
from logitkit.solvers.curvature import MAX_DENSE_PARAMS
from logitkit.solvers.sgd import SGD
from logitkit.sources.dask import client_for, from_tasks
from logitkit.sources.parts import Parts
from logitkit.sources.remote import sampled, stack, with_sample


class _Encoded(NamedTuple):
    chunk: Chunk
    rows: Observations  # whose table has only the predictors that the matrix does not hold as they are


def refuse_unless_divisible(settings: Settings, way_out: str) -> None:
    if settings.model == "conditional":
        raise InputError(f"A conditional model needs each stratum whole, so its data must be in memory. {way_out}")
    if isinstance(solver_named(settings.solver), SGD):
        raise InputError(f'SGD shuffles all the rows, so they must be in memory. Use solver="auto". {way_out}')


def fit_dask(request: Request, frame: Any) -> Result:
    if not hasattr(frame, "columns"):
        raise InputError("A formula needs named columns. Pass a Dask frame, or give the array to LogitRegression.")
    refuse_unless_divisible(request.settings, "If the frame fits in memory, pass frame.compute().")
    labels = {str(label): label for label in frame.columns}
    plan = make_plan(request.formula, labels, **request.plan)
    tasks = list(enumerate(frame[[labels[name] for name in plan.columns]].to_delayed()))
    pieces = from_tasks(partial(_partition, plan), tasks, client_for(request.scheduler), request.settings.n_jobs)
    return fit_pieces(request.settings, plan, pieces, list, "pandas", is_stored=True)


def _partition(plan: Plan, number: int, frame: Any) -> list[Piece]:
    return [piece_of(plan, f"partition {number}", frame)] if len(frame) else []


def fit_pieces(
    settings: Settings, plan: Plan, pieces: Parts[Piece], notes: Callable[[], list[str]], library: str, is_stored: bool
) -> Result:
    """With `is_stored`, the pieces are encoded once and kept. Otherwise every pass reads and encodes them afresh."""
    max_levels = MAX_LEVELS if settings.penalty.is_active else MAX_DENSE_PARAMS + 1
    learnt, sample = survey(plan, pieces, max_levels, draws=not is_stored)
    design, n_rows = learnt.design, learnt.summary.totals["rows"]
    n_classes = len(design.classes or (0, 1))
    settings.check_size(design, n_classes)
    family = settings.family(n_classes)
    settings, sampling, cautions = settle_plan(settings, plan, learnt.summary)

    encode = partial(_encode, plan, design, settings.has_constant(design), settings.cov, sampling)
    if settings.cov == "survey":
        sampling = sampling._replace(roster=_roster(plan, learnt, pieces, sampling.weight_type == "frequency"))
    encoded = pieces.map(encode).keep() if is_stored else pieces.map(encode)
    del pieces  # so that a cluster can free them
    chunks, parts = encoded.map(_chunk), encoded.map(partial(_observations, design))
    totals, class_totals, class_counts = _totals(plan, learnt, encoded)
    sampling = sampling._replace(class_counts=class_counts)
    if is_stored:
        width, n_params = len(design.terms) + 1, family.n_params(design.n_columns)
        source = sampled(chunks, n_rows, width, n_params, class_totals, family.n_outputs)
    else:
        source = with_sample(chunks, n_rows, _stacked(plan, sample, encode), family.n_outputs, settings.n_jobs)
    del sample
    facts = Facts(design, design.classes, plan.roles, notes() + learnt.notes + cautions, library, totals, sampling)
    problem = problem_of(settings, facts, source)
    problem.class_totals = class_totals
    return fit_result(settings, facts, problem, parts)


def _roster(plan: Plan, learnt: Learnt, pieces: Parts[Piece], has_frequencies: bool) -> Roster:
    if plan.roles.keys().isdisjoint(SAMPLE_DESIGN):  # then no pass is needed
        return unstratified(sum(learnt.summary.totals[kind] for kind in ("rows", "empty", "incomplete", "outside")))
    rosters = pieces.map(lambda piece: roster_of_part(plan.roles, piece.rows.sampled, has_frequencies))
    return rosters.total(lambda roster: (roster,))[0]


def _encode(
    plan: Plan, design: Design, has_constant: bool, cov: str | None, sampling: Sampling, piece: Piece
) -> _Encoded | None:
    table = piece.rows.table
    if not table.n_rows:
        return None
    with naming(piece.name):
        matrix, rows = encode_rows(design, piece.rows, has_constant, compiled=True)
    rows = sampling.weighted(rows)
    chunk = rows.chunk(matrix, plan.model)
    if cov != "model":
        rows = rows._replace(cluster=groupings(cov, plan.roles, table, KEYS))
        chunk = chunk._replace(copies=rows.counted().weights, cluster=rows.cluster)
    return _Encoded(chunk, rows._replace(table=unstored(design, table), kept=None))


def _chunk(encoded: _Encoded) -> Chunk:
    return encoded.chunk


def _observations(design: Design, encoded: _Encoded) -> Observations:
    return encoded.rows._replace(table=private_table(design, encoded.rows.table, encoded.chunk.matrix))


def _totals(plan: Plan, learnt: Learnt, encoded: Parts[_Encoded]) -> tuple[Any, Any, tuple[float, ...] | None]:
    """`Observations.totals`, each class's weight, and its count if that differs. Frequencies alone need no pass."""
    n_classes, is_sampling = len(learnt.design.classes or (0, 1)), learnt.summary.has_sampling_weights
    if "trials" in plan.roles or is_sampling:

        def sums(part: _Encoded) -> tuple[Any, ...]:
            rows = part.rows
            return rows.outcome_totals(n_classes), rows.counted().outcome_totals(n_classes), *rows.totals()

        class_totals, class_counts, *totals = encoded.total(sums)
        return tuple(totals), class_totals, tuple(class_counts.tolist()) if is_sampling else None
    counts, outcome = learnt.summary.totals, learnt.design.outcome
    assert outcome is not None
    by_class = learnt.summary.tallies[outcome.expr].counts
    class_totals = np.array([by_class[label] for label in learnt.design.classes or ()], np.float64)
    return (counts["rows"], float(counts["weight"]), 0.0, 0.0), class_totals, None


def _stacked(plan: Plan, sample: Sample, encode: Callable[[Piece], Any]) -> Chunk:
    def chunk(table: Any, counts: Any) -> Chunk:
        drawn = encode(Piece("", select_rows(plan, as_table(table)))).chunk
        return drawn._replace(weights=counts * drawn.weights_or_ones())

    # Splines and interactions can make a row far wider than it was in the file.
    n_entries = chunk(*sample.drawn[0]).matrix.entries_per_row * sum(table.n_rows for table, _ in sample.drawn)
    sample = sample.halved(sample.n_halvings + int(n_entries / SAMPLE_CELLS / 1.5).bit_length())
    return stack([chunk(*drawn) for drawn in sample.drawn])
