"""Each outcome in turn, on one design."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.batched import Advance, Varying, fit_outcomes
from logitkit.dataset.request import Request
from logitkit.dataset.selection import select_rows
from logitkit.design import Table, make_plan
from logitkit.design.columns import Column
from logitkit.design.levels import outcome_factor
from logitkit.design.summaries import tally
from logitkit.design.values import Level
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.many.common import Common, common_to
from logitkit.many.findings import EVENT, Findings
from logitkit.many.form import WideForm, aliasing_note, loop_findings
from logitkit.many.wide import Wide, present_cells
from logitkit.privacy import Shareable

STAND_IN = "(outcome)"  # the name of a made-up outcome, with which the design is learnt
UNFIT = -1.0  # an outcome or a count that the loop refuses, so that the engine says what is wrong


def with_stand_in(formula: str) -> str:
    """The formula's right side, after the stand-in. Its left side may be absent, or any one name."""
    left, has_tilde, right = formula.partition("~")
    if has_tilde and left.strip() not in ("", ".") and not left.strip().replace(".", "_").isidentifier():
        raise InputError(
            f"With outcomes=, each outcome is used as it is, so the formula's left side {left.strip()!r} would be "
            'ignored. Write only the right side, as in "~ age + sex".'
        )
    return f"`{STAND_IN}` ~ {(right if has_tilde else left).strip()}"


def common_to_outcomes(request: Request, table: Table) -> Common:
    """The stand-in has both classes among the usable rows. The event is each real outcome's own affair."""
    if "event" in request.plan:  # which counts of successes cannot have
        make_plan(request.formula, table.assign(STAND_IN, 0.0), **request.plan)
    plan = {name: value for name, value in request.plan.items() if name != "event"}
    blank, values = table.assign(STAND_IN, 0.0), np.zeros(table.n_rows)
    kept = select_rows(make_plan(request.formula, blank, **plan), blank).kept
    values[slice(0, None, 2) if kept is None else kept[::2]] = 1.0
    common = common_to(request._replace(plan=plan), table.assign(STAND_IN, values))
    return replace(common, plan=common.plan._replace(event=request.plan.get("event")))


class Outcomes(WideForm):
    kind = "outcomes"

    def __init__(self, common: Common, wide: Wide) -> None:
        super().__init__(common, wide)
        self._classes: dict[int, Sequence[Level]] = {}  # of the outcomes that had to be coded for the loop

    def remarks(self, estimates: Estimates) -> list[str]:
        return super().remarks(estimates) + self._event_notes(estimates.model.classes)

    def _event_notes(self, classes: Sequence[Level] | None) -> list[str]:
        """The event is named unless it was asked for, or is 1 or true, since it decides every coefficient's sign."""
        if classes is None or self.common.plan.event is not None or tuple(classes) == (0, 1):
            return []
        return [f"{EVENT} {classes[1]!r}, against {classes[0]!r}."]

    def problem(self, place: int) -> tuple[Request, Table]:
        common, name = self.common, self.wide.quotable_name(place)
        request, table = common.request, common.table
        columns = {key: table[key] for key in table if key != STAND_IN} | {name: self.wide.column(place)}
        formula = request.formula.replace(f"`{STAND_IN}`", name if name.isidentifier() else f"`{name}`", 1)
        request = request._replace(formula=formula, plan=request.plan | {"event": common.plan.event})
        return request, Table(columns, columns.__getitem__, table.n_rows, table.origin)

    def notes(self) -> list[str]:
        return [note for note in self.common.notes if STAND_IN not in note]

    def outcome_in(self, place: int, table: Table) -> Floats:
        name, event = self.wide.quotable_name(place), self.common.plan.event
        y = table[name].numbers
        if "trials" in self.common.plan.roles or (event is None and np.isin(y, (0, 1)).all()):
            return self.common.design.encode_outcome(table.assign(STAND_IN, table[name]))
        raise InputError("Its event is not known.")

    def by_loop(self, advance: Advance) -> list[Findings]:
        common, n_rows = self.common, self.common.usable.table.n_rows
        learnt = common.learnt_factors()
        reads_outcome = any(spec.function == "bin" for spec in learnt)
        if common.request.settings.firth or reads_outcome or not common.suits_loop(n_rows):
            return []
        rows, aliased = common.independent_rows()
        fits = fit_outcomes(rows, Varying(len(self.names), self._read), common.n_jobs, advance)
        fits, df, is_usable = self.with_degrees_of_freedom(fits)
        is_usable &= fits.is_certified & ((fits.n_rows == n_rows) | (not learnt))
        is_usable &= [name not in common.table for name in self.wide.names]

        terms = np.array(common.design.column_names, object)
        is_kept = np.array([name not in aliased for name in terms])
        coef, se = np.full((2, len(self.names), len(terms)), np.nan)
        coef[:, is_kept], se[:, is_kept] = fits.coef, fits.se
        places, columns = np.nonzero(np.repeat(is_usable[:, None], len(terms), axis=1))
        notes, note = np.empty(len(self.names), object), aliasing_note(aliased)
        notes.fill(note)
        for place, classes in self._classes.items():
            notes[place] = Shareable(" ".join(filter(None, [note, *self._event_notes(classes)]))) or None
        named = {"term": terms[columns], "family": terms[columns], "note": notes[places]}
        return [loop_findings(fits._replace(coef=coef, se=se), df, places, columns, **named)]

    def _read(self, places: slice) -> Floats:
        """Each outcome as `logit` codes it. Most are 0 and 1, or whole counts, and need nothing."""
        usable = self.common.usable
        lines, not_numbers = self.wide.lines(places, usable.kept)
        is_missing = np.isnan(lines)
        if usable.trials is not None:
            lines[~((lines == np.rint(lines)) | is_missing).all(axis=1)] = UNFIT
            return lines
        is_coded = ((lines == 0) | (lines == 1) | is_missing).all(axis=1) & (self.common.plan.event is None)
        is_coded[np.array(list(not_numbers), int) - places.start] = False
        for k in np.flatnonzero(~is_coded).tolist():
            place = places.start + k
            lines[k] = self._coded(place, not_numbers[place] if place in not_numbers else self._usable_column(place))
        return lines

    def _usable_column(self, place: int) -> Column:
        values, kept = self.wide.column(place), self.common.usable.kept
        return values if kept is None else values.take(kept)

    def _coded(self, place: int, values: Column) -> Floats | float:
        present = present_cells(values)
        if not (len(present) and present.complete):
            return UNFIT
        try:
            factor = outcome_factor(self.common.plan, tally(present), None)
        except InputError:
            return UNFIT
        self._classes[place] = factor.levels
        return np.where(values.missing(), np.nan, factor.codes({STAND_IN: values}))
