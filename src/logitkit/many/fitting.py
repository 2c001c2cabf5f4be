"""The front door for many fits: it reads the arguments, chooses the form, and sums up what needs attention."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.dataset.request import Request, make_request
from logitkit.design import Table, as_table
from logitkit.design.tables import library_of, no_such_column
from logitkit.design.values import counted
from logitkit.errors import InputError, LogitkitWarning, SeparationWarning, warn
from logitkit.many.common import common_to, without_screened
from logitkit.many.findings import EVENT, SEPARATED, Findings
from logitkit.many.form import Form, Found, WideForm
from logitkit.many.outcomes import Outcomes, common_to_outcomes, with_stand_in
from logitkit.many.predictors import Predictors
from logitkit.many.reading import OpenFiles, read_files
from logitkit.many.results import ManyFits
from logitkit.many.segments import Segments, segments_in
from logitkit.many.storing import Record
from logitkit.many.wide import Wide, names_in, wide_of
from logitkit.partitions import is_dask, refuse_dask, require_aligned
from logitkit.privacy import Shareable
from logitkit.progress import progress


def logit_many(
    formula: str, data: Any, *, predictors: Any = None, outcomes: Any = None, by: str | None = None, **options: Any
) -> ManyFits:
    """Make the fit that `logit` would for each of many predictors, outcomes or segments. Give one of the three.

    Parameters
    ----------
    formula : The covariates, as in "case ~ age + sex". With `outcomes`, only its right side: "~ age + sex".
    data : A table, or the path of files that fit in memory.
    predictors : Each is added to the formula in turn. Names of columns, or a frame or an array with the same rows as
        `data`. An array may be memory-mapped, sparse or Dask's, and its columns are named x0, x1 and so on.
    outcomes : Each is fitted in turn. Given as `predictors` are, but an array's columns are named y0, y1 and so on.
    by : The name of a column. Each of its values gets a model of its own rows.
    **options : Those of `logit`. With `scheduler`, or a Dask array, runs of fits go to the workers of a cluster.
    """
    given = {"predictors": predictors, "outcomes": outcomes, "by": by}
    if sum(value is not None for value in given.values()) != 1:
        raise InputError("Give exactly one of predictors=, outcomes= and by=. For a single fit, use logit().")
    if by is not None and not isinstance(by, str | int):
        raise InputError("by= must be the name of one column. To cross several, combine them into a new column.")
    by = None if by is None else str(by)
    is_text = isinstance(formula, str)
    request = make_request("binomial", with_stand_in(formula) if outcomes is not None and is_text else formula, options)
    if request.stream:
        raise InputError("logit_many holds the covariates in memory, so it takes no stream=. Drop it.")
    require_aligned(data=data, predictors=predictors, outcomes=outcomes)
    screened = [by] if by is not None else names_in(outcomes if predictors is None else predictors) or []
    table, notes = _table_of(request, data, screened, by)

    form: Form
    if by is not None:
        if by not in table:
            raise no_such_column(by, table)
        names, codes, left_out = segments_in(table, by)
        form = Segments(common_to(request, without_screened(table, [by], request)), names, codes)
        notes = notes + left_out
    elif predictors is not None:
        form = _predictors(request, table, wide_of("predictors", predictors, table, "x"))
    else:
        wide = wide_of("outcomes", outcomes, table, "y")
        form = Outcomes(common_to_outcomes(request, without_screened(table, wide.names, request)), wide)
    if isinstance(form, WideForm):
        _refuse_namesakes(form)

    found = _fit(form, request.scheduler)
    notes = notes + form.notes() + _warn_once(form, found.findings)
    record = Record(form.kind, formula, form.names, found.findings, notes, library_of(data))
    if by is not None:
        record = record._replace(by=by, by_kind=table[by].kind, template=form.common.template(), models=found.models)
    return ManyFits(record, form)


def _table_of(request: Request, data: Any, screened: list[str], by: str | None) -> tuple[Table, list[str]]:
    if isinstance(data, str | os.PathLike | OpenFiles):
        return read_files(request, data, screened, by)
    if request.reading:
        raise InputError(f"{next(iter(request.reading))}= applies only to a file, and the data is a table. Drop it.")
    way_out = "Pass data.compute() for the covariates. The predictors or outcomes may stay a Dask array."
    refuse_dask(data, "logit_many's data", way_out)
    return as_table(data), []


def _predictors(request: Request, table: Table, wide: Wide) -> Predictors:
    """The reference level of a screened category belongs to its own fit alone."""
    covariates, given = without_screened(table, wide.names, request), request.plan.get("reference")
    references = {}
    if isinstance(given, Mapping):
        references = {str(key): given[key] for key in given if str(key) in wide.names and str(key) not in covariates}
        others = {key: level for key, level in given.items() if str(key) not in references}
        request = request._replace(plan=request.plan | {"reference": others})
    return Predictors(common_to(request, covariates), wide, references)


def _refuse_namesakes(form: WideForm) -> None:
    table = form.common.table
    for place, name in enumerate(form.wide.names):
        if name in table:
            first, second = table[name], form.wide.column(place)
            if first.levels != second.levels or not np.array_equal(first.values, second.values, equal_nan=True):
                raise InputError(
                    f"The model uses the data's column {name!r}, and {form.kind}= has another of that name. Rename one."
                )


def _fit(form: Form, scheduler: Any) -> Found:
    if scheduler is None and not (isinstance(form, WideForm) and is_dask(form.wide.source)):
        found = form.fit_all()
    else:
        from logitkit.many.workers import fit_on_workers

        with progress("Fitting on the workers", len(form.names)) as advance:
            found = fit_on_workers(form, scheduler, advance)
    for message, n_fits in found.errors.items():
        if n_fits == len(form.names) > 1:  # so the fault is the request's
            raise InputError(message)
    return found


def _warn_once(form: Form, findings: Findings) -> list[str]:
    """Returns the same as a note."""
    first = findings.take(findings.note != None).first_rows()  # noqa: E711
    first = first.take(np.array([not note.startswith(EVENT) for note in first.note], bool))
    if not len(first.fit):
        return []
    has_failed = first.method == None  # noqa: E711
    is_separated = np.array([note.startswith(SEPARATED) for note in first.note]) & ~has_failed
    accounts = {
        "separated, and so penalised": is_separated,
        "with an aliased column or another caution": ~(is_separated | has_failed),
        "not fitted": has_failed,
    }
    counts = "; ".join(f"{chosen.sum():,} {words}" for words, chosen in accounts.items() if chosen.any())
    example = ""
    if has_failed.any():
        example = f"The first not fitted is {form.names[first.fit[has_failed][0]]!r}: {first.note[has_failed][0]}"
    parts = f"Of {counted(len(form.names), 'fit')}: {counts}.", example, "The column 'note' of the table says more."
    message = " ".join(filter(None, parts))
    warn((SeparationWarning if is_separated.all() else LogitkitWarning)(message))
    return [Shareable(message, quoting=example)]
