"""A formula and a table in memory, to a Dataset."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from logitkit.dataset.dataset import Dataset
from logitkit.dataset.grouped import SAMPLING_WEIGHTS, learn_group_terms, of_fixed_terms, with_group_variables
from logitkit.dataset.observations import Observations, private_table
from logitkit.dataset.request import Request
from logitkit.dataset.sampling import Sampling, question_frequencies, settle, with_groups
from logitkit.dataset.selection import encode_rows, select_rows, summarise
from logitkit.dataset.settings import Settings
from logitkit.dataset.targets import refuse_measurements
from logitkit.design import Design, Learnt, Plan, as_table, learn, make_plan
from logitkit.design.summaries import DataSummary
from logitkit.design.tables import library_of
from logitkit.errors import InputError


class Prepared(NamedTuple):
    design: Design
    rows: Observations  # those that are usable, not yet encoded
    notes: list[str]
    plan: Plan
    summary: DataSummary


def prepare(formula: str, data: Any, n_jobs: int | None = 1, **options: Any) -> Prepared:
    """Learn a design from a table's usable rows. `options` are the keywords of `make_plan`."""
    table = as_table(data)
    plan = make_plan(formula, table, **options)
    rows = select_rows(plan, table, n_jobs)
    design, notes, summary = learn(of_fixed_terms(plan), lambda plan: summarise(plan, rows))
    return Prepared(design, rows, notes, plan, summary)


def from_table(request: Request, data: Any) -> Dataset:
    """The data set shares no memory with the table."""
    settings = request.settings
    design, usable, notes, plan, summary = prepare(request.formula, data, settings.n_jobs, **request.plan)
    dataset = without_rows(settings, plan, Learnt(design, notes, summary), library_of(data))
    matrix, rows = encode_rows(design, usable, dataset.intercept, settings.n_jobs, is_only_fit=request.is_only_fit)
    assert usable.left_out is not None
    has_frequencies = dataset.sampling.weight_type == "frequency"
    sampled = usable.left_out.sampled
    rows, sampling = with_groups(rows, dataset.sampling, plan.roles, sampled, dataset.family, has_frequencies)
    group_terms, groups = learn_group_terms(plan, usable)
    table = with_group_variables(private_table(design, rows.table, matrix), group_terms, rows.table)
    rows = rows._replace(table=table, groups=groups)
    return replace(dataset, rows=rows, matrix=matrix, sampling=sampling, group_terms=group_terms, reread=_weakly(data))


def without_rows(settings: Settings, plan: Plan, learnt: Learnt, library: str) -> Dataset:
    """All that follows from the summary of the rows. It is completed by `rows` and `matrix`, or by `remote`."""
    design, notes, summary = learnt
    n_rows, total = summary.totals["rows"], float(summary.totals["weight"])
    classes = design.classes or (0, 1)
    refuse_measurements(classes, max(n_rows, total), f"The outcome {plan.formula.outcome.name!r}")
    family = settings.family(len(classes))
    settings.check_size(design, family)
    if settings.has_random_effects and summary.has_sampling_weights:
        raise InputError(SAMPLING_WEIGHTS)
    sampling, doubts = sampling_of(settings, plan, summary)
    return Dataset(
        design,
        family,
        settings.has_constant(design),
        design.classes,
        plan.roles,
        sampling=sampling,
        notes=notes + doubts,
        library=library,
        n_jobs=settings.n_jobs,
    )


def sampling_of(settings: Settings, plan: Plan, summary: DataSummary) -> tuple[Sampling, list[str]]:
    """How the rows were sampled, with any doubt about the weights as a note."""
    n_rows, total = summary.totals["rows"], float(summary.totals["weight"])
    subset = plan.subset.name if plan.subset else None
    sampling = settle(settings, plan.roles, summary.has_sampling_weights, total / n_rows, subset)
    if sampling.weight_type == "frequency" and plan.weight_type is None:
        return sampling, question_frequencies(settings, repr(plan.roles["weights"]), n_rows, total)
    return sampling, []


def _weakly(data: Any) -> Callable[[list[str]], Any] | None:
    """A fit must not keep the caller's table in memory. A dict or a list allows no weak reference."""
    try:
        reference = weakref.ref(data)
    except TypeError:
        return None
    return lambda names: reference()
