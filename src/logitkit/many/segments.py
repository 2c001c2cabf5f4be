"""One model for each segment of the rows."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Ints
from logitkit.batched import Advance, fit_segments
from logitkit.dataset.request import Request
from logitkit.design import Categorical, Table
from logitkit.design.calls import Spec
from logitkit.design.expressions import column
from logitkit.design.levels import categorical_factor
from logitkit.design.summaries import tally
from logitkit.design.values import Level, counted
from logitkit.errors import InputError
from logitkit.many.common import Common
from logitkit.many.findings import Findings
from logitkit.many.form import TASK_CELLS, Form, Task, loop_findings
from logitkit.many.wide import present_cells
from logitkit.privacy import Shareable

IN_SEGMENT = "(in the segment)"  # the name of the column that picks out a survey's domain


def segments_in(table: Table, by: str) -> tuple[Sequence[Level], Ints, list[str]]:
    """Their names, each row's place among those (-1 if it has none), and a note on such rows."""
    values = table[by]
    # Rows often come in runs of one segment, and then only each run's first need be looked up.
    is_first = np.append(True, values.values[1:] != values.values[:-1])[: len(values)]
    firsts = np.flatnonzero(is_first) if np.count_nonzero(is_first) < len(values) // 2 else None
    heads = values if firsts is None else values.take(firsts)
    present = present_cells(heads)
    if not len(present):
        raise InputError(f"No row has a value of {by!r}, so there are no segments. Check by= and any filter.")
    if not present.complete:
        raise InputError(f"Column {by!r} is infinite in some rows, so it cannot name their segment. Correct those.")
    names = categorical_factor(Spec(by, column(by)), tally(present)).levels
    places, (head_codes, labels) = {name: place for place, name in enumerate(names)}, heads.coded
    dtype: Any = np.int16 if len(names) < 2**15 else np.int32  # NumPy sorts up to 16 bits without comparing
    codes = np.array([*(places.get(label, -1) for label in labels), -1], dtype).take(head_codes)
    codes = codes if firsts is None else codes.repeat(np.diff(firsts, append=len(values)))
    if heads.complete:
        return names, codes, []
    return names, codes, [Shareable(f"Left out {counted(int((codes < 0).sum()), 'row')} where {by} is missing.")]


class Segments(Form):
    kind = "by"
    keeps_models = True

    def __init__(self, common: Common, names: Sequence[Level], codes: Ints) -> None:
        """`codes` gives each row's place among `names`, or -1."""
        super().__init__(common, names)
        self.codes = codes
        # A segment of a stratified survey is a domain: the other rows' PSUs still count in its variance.
        self.are_domains = not common.plan.roles.keys().isdisjoint(("strata", "fpc"))

    @cached_property
    def _sorted(self) -> tuple[Ints | None, Ints]:
        return _grouped(self.codes, len(self.names))

    def _rows_of(self, places: slice) -> Ints:
        order, starts = self._sorted
        span = starts[places.start], starts[places.stop]
        return np.arange(*span) if order is None else order[slice(*span)]

    def problem(self, place: int) -> tuple[Request, Table]:
        request, table, kept = self.common.request, self.common.table, self.common.usable.kept
        if not self.are_domains:
            return request, table.select(table, self._rows_of(slice(place, place + 1)))
        is_inside = np.zeros(table.n_rows, bool)
        is_inside[slice(None) if kept is None else kept] = True
        table = table.assign(IN_SEGMENT, is_inside & (self.codes == place))
        return request._replace(plan=request.plan | {"subset": IN_SEGMENT}), table

    def by_loop(self, advance: Advance) -> list[Findings]:
        common, kept = self.common, self.common.usable.kept
        order, starts = self._sorted if kept is None else _grouped(self.codes[kept], len(self.names))
        if common.request.settings.firth or common.learnt_factors() or not common.suits_loop(np.diff(starts).max()):
            return []
        fits = fit_segments(
            common.shared_rows(), common.outcome(), order, starts, self._is_level(), common.n_jobs, advance
        )
        fits, df, is_usable = self.with_degrees_of_freedom(fits, self.codes)
        places, columns = np.nonzero((is_usable & fits.is_certified)[:, None] & ~np.isnan(fits.coef))
        terms = np.array(common.design.column_names, object)[columns]
        return [loop_findings(fits, df, places, columns, term=terms, family=terms)]

    def _is_level(self) -> Bools:
        """Which columns are the levels of a category on its own."""
        design = self.common.design
        is_level = np.zeros(design.n_columns, bool)
        for term in design.terms:
            if len(term.factors) == 1 and isinstance(design.factors[term.factors[0]], Categorical):
                is_level[design.term_columns[term.name]] = True
        return is_level

    def tasks(self, n_workers: int) -> tuple[Common, list[Task]]:
        table, starts = self.common.table, self._sorted[1]
        n_tasks = max(n_workers, table.n_rows * len(table) // TASK_CELLS)
        cuts = starts[:-1].searchsorted(np.linspace(starts[0], starts[-1], n_tasks + 1)[1:-1])
        runs = [slice(*run) for run in pairwise(np.unique([0, *cuts, len(self.names)]).tolist())]
        common = self.common if self.are_domains else self.common.with_rows(table.select(table, np.arange(0)))
        return common, [Task(run, partial(self._part, run), partial(_build, self.names[run])) for run in runs]

    def _part(self, places: slice) -> list[Any]:
        if self.are_domains:
            return [None, np.where(self.codes < places.stop, np.maximum(self.codes - places.start, -1), -1)]
        rows, table = self._rows_of(places), self.common.table
        return [table.select(table, rows), self.codes[rows] - places.start]


def _build(names: Sequence[Level], common: Common, part: list[Any]) -> Segments:
    table, codes = part
    return Segments(common if table is None else common.with_rows(table), names, codes)


def _grouped(codes: Ints, n_segments: int) -> tuple[Ints | None, Ints]:
    """The order that sorts the rows, or None if they are sorted, and where each segment starts in it."""
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    return order, codes.searchsorted(np.arange(n_segments + 1, dtype=codes.dtype), sorter=order)
