"""What the three forms do alike: take the loop's fits, and give the others to the engine one by one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.batched import Advance, LoopFits
from logitkit.dataset.from_table import from_table
from logitkit.dataset.request import Request
from logitkit.dataset.selection import select_rows
from logitkit.design import Table, make_plan
from logitkit.design.values import Level, counted
from logitkit.engine.fitting import aliasing_message
from logitkit.engine.separation import list_names
from logitkit.errors import InputError, SeparationError, SeparationWarning, collecting_warnings
from logitkit.inference.covariance import FEW_DF
from logitkit.inference.estimates import Estimates
from logitkit.inference.fitting import estimate
from logitkit.inference.significance import DEFAULT_LEVEL
from logitkit.many.common import Common
from logitkit.many.findings import SEPARATED, Findings, joined, new_findings
from logitkit.many.profiles import limits_and_tests
from logitkit.many.wide import Wide
from logitkit.model.model import Model
from logitkit.partitions import is_dask
from logitkit.privacy import Shareable
from logitkit.progress import progress

TASK_CELLS = 1 << 24  # of one task on a cluster: under a second of fitting, and at most 128 MB
ONE_CLASS = Shareable("The outcome has only one class in the rows used, and a model needs two.")
NO_ROWS = Shareable("There are no rows to fit.")


class TooFewRows(InputError):
    """The engine would fit some of the columns exactly, and leave out the rest."""


class Found(NamedTuple):
    findings: Findings
    models: dict[int, Model]  # of the segments that the engine fitted
    errors: Counter[str]  # the reasons that may be about the request, and not about one fit's data


class Task(NamedTuple):
    places: slice
    source: Callable[[], Any]  # reads its data, which may be a Dask array
    build: Callable[[Common, Any], "Form"]  # makes the form of those fits from that data, on a worker


class Form(ABC):
    kind: str  # the keyword that asks for it
    keeps_models = False

    def __init__(self, common: Common, names: Sequence[Level]) -> None:
        self.common, self.names = common, names

    @abstractmethod
    def problem(self, place: int) -> tuple[Request, Table]:
        """What `logit` would be given for one fit."""

    @abstractmethod
    def by_loop(self, advance: Advance) -> list[Findings]:
        """The fits that the loop can make."""

    @abstractmethod
    def tasks(self, n_workers: int) -> tuple[Common, list[Task]]:
        """The fits in runs for a cluster's workers, and what they all need."""

    def fit_all(self) -> Found:
        with progress("Fitting", len(self.names)) as advance:
            parts, models, errors = self.by_loop(advance), {}, Counter[str]()
        is_left = np.ones(len(self.names), bool)
        for part in parts:
            is_left[part.fit] = False
        with progress("Fitting one by one", int(is_left.sum())) as advance:
            for place in np.flatnonzero(is_left).tolist():
                try:
                    estimates, findings = self.by_engine(place)
                    if self.keeps_models:
                        models[place] = estimates.model
                except InputError as error:
                    findings = self._failure(place, error)
                    if not isinstance(findings.note[0], Shareable) and not isinstance(error, SeparationError):
                        errors[str(error)] += 1
                parts.append(findings)
                advance()
        return Found(joined(parts), models, errors)

    def estimate(self, place: int) -> Estimates:
        request, table = self.problem(place)
        dataset = from_table(request, table)
        n_rows, n_columns = dataset.totals.n_rows, dataset.design.n_columns
        if n_rows < n_columns and not request.settings.penalty.is_active:
            raise TooFewRows(f"Too few rows: {n_rows:,}, for {counted(n_columns, 'coefficient')}.")
        return estimate(dataset, request.settings)

    def by_engine(self, place: int, level: float = DEFAULT_LEVEL) -> tuple[Estimates, Findings]:
        with collecting_warnings() as warnings:
            estimates = self.estimate(place)
            figures = self.figures(place, estimates, level)
        notes = [str(warning) for warning in warnings if not isinstance(warning, SeparationWarning)]
        if estimates.separation and not self.common.request.settings.firth:
            notes.insert(0, separation_note(estimates.separation.met, estimates.method))
        statistics, n_rows = estimates.statistics, len(figures["term"])
        return estimates, new_findings(
            n_rows,
            fit=place,
            **figures,
            df=estimates.df_resid or 0,
            nobs=estimates.nobs,
            events=(statistics.class_counts or statistics.class_totals)[1],
            method=estimates.method,
            note=Shareable(" ".join(notes + self.remarks(estimates))) or None,
        )

    def figures(self, place: int, estimates: Estimates, level: float) -> dict[str, Any]:
        """Some columns of the findings, for the terms that are reported."""
        terms = estimates.model.param_names
        figures = {"term": terms, "family": terms, "coef": estimates.model.params, "se": estimates.errors}
        if estimates.root is None:
            return figures
        table, is_profiled = limits_and_tests(estimates, level)
        return figures | {"lower": table[:, 0], "upper": table[:, 1], "p": table[:, 2], "is_profiled": is_profiled}

    def remarks(self, estimates: Estimates) -> list[str]:
        """Where a fit's coefficients mean something other than those of the same name in the rest."""
        remarks = []
        for name, own in estimates.model.design.categories.items():
            usual, reference = self.common.design.categories.get(name), own.levels[own.reference]
            if usual is not None and usual.levels[usual.reference] != reference:
                remarks.append(f"The reference level of {name} is {reference!r} here, since the usual one has no row.")
        return remarks

    def notes(self) -> list[str]:
        """On what was done to the data of all the fits."""
        return self.common.notes

    def term_of(self, place: int) -> str | None:
        """The term that a fit is about, if there is one."""
        return None

    def outcome_in(self, place: int, table: Table) -> Floats:
        return self.common.design.encode_outcome(table)

    def _failure(self, place: int, error: InputError) -> Findings:
        """The usual reasons are put in words that quote no cell, so that a file can hold them."""
        note = Shareable(str(error)) if isinstance(error, TooFewRows) else str(error)
        nobs, events = 0, np.nan
        with suppress(InputError):
            request, table = self.problem(place)
            rows = select_rows(make_plan(request.formula, table, **request.plan), table)
            nobs = rows.table.n_rows
            rows = self.common.sampling.weighted(rows._replace(y=self.outcome_in(place, rows.table))).counted()
            others, events = rows.outcome_totals(2)
            if not nobs:
                note = NO_ROWS
            elif min(others, events) == 0 and (rows.trials is None or (rows.y <= rows.trials).all()):
                note = ONE_CLASS
        return new_findings(1, fit=place, term=self.term_of(place), nobs=nobs, events=events, note=note)

    def with_degrees_of_freedom(self, fits: LoopFits, segments: Ints | None = None) -> tuple[LoopFits, Ints, Bools]:
        """With a survey's factor for its PSUs. Also each fit's degrees of freedom, and whether it has enough.

        With too few, the engine may caution or refuse. `segments` gives each row's fit, if the fits have their own.
        """
        common, n_units = self.common, fits.n_units
        if common.sampling.cov == "survey":
            if segments is None:
                n_units = common.psu_counts(np.zeros(common.table.n_rows, int), 1).repeat(len(n_units))
            else:
                n_units = common.psu_counts(segments, len(n_units))
            factors = n_units / np.where(n_units > 1, n_units - 1, np.nan)
            fits = fits._replace(se=fits.se * np.sqrt(factors)[:, None], wald=fits.wald / factors)
        has_t_tests = common.sampling.cov in ("cluster", "survey")
        df = (n_units - 1).astype(np.intp) if has_t_tests else np.zeros(len(n_units), np.intp)
        return fits, df, (n_units - 1 >= FEW_DF) | (common.sampling.cov == "model")


class WideForm(Form):
    """One fit for each column of a frame or an array."""

    def __init__(self, common: Common, wide: Wide) -> None:
        super().__init__(common, wide.names)
        self.wide = wide

    def tasks(self, n_workers: int) -> tuple[Common, list[Task]]:
        n_fits, source = len(self.names), self.wide.source
        size = max(1, min(TASK_CELLS // self.common.table.n_rows, -(-n_fits // n_workers)))
        # A Dask array's chunk is read once for each task that it is cut into.
        ends = np.cumsum(source.chunks[1]).tolist() if is_dask(source) else [n_fits]
        starts = [start for first, end in pairwise([0, *ends]) for start in range(first, end, size)]
        runs = [slice(*run) for run in pairwise([*starts, n_fits])]
        builder = self.builder()
        return self.common, [
            Task(run, partial(self.wide.part, run), partial(_build, builder, self.wide.names[run])) for run in runs
        ]

    def builder(self) -> Callable[[Common, Wide], Form]:
        return type(self)


def _build(builder: Callable[[Common, Wide], Form], names: list[str], common: Common, source: Any) -> Form:
    return builder(common, Wide(names, source))


def loop_findings(fits: LoopFits, df: Ints, places: Ints, columns: Ints, **given: Any) -> Findings:
    """A row for each of some coefficients of the loop's fits. `given` has the other columns."""
    counts = {"fit": places, "df": df[places], "nobs": fits.n_rows[places], "events": fits.events[places]}
    figures = {"coef": fits.coef[places, columns], "se": fits.se[places, columns], "method": "mle"}
    return new_findings(len(places), **counts | figures | given).with_wald_tests()


def aliasing_note(names: list[str]) -> Shareable | None:
    return Shareable(aliasing_message(names)) if names else None


def separation_note(terms: Sequence[str], method: str) -> Shareable:
    remedy = "Firth's" if method == "firth" else "a ridge"
    return Shareable(f"{SEPARATED} {list_names(terms)}, so this is {remedy} estimate.")
