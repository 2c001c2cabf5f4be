"""Predictions from one model for each segment."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import Categorical, Design, Encoded, Table
from logitkit.design.expressions import column
from logitkit.design.row_checks import Raises, RowChecks
from logitkit.design.values import counted, listed
from logitkit.errors import InputError, LogitkitWarning, collecting_warnings, warn
from logitkit.many.storing import Record
from logitkit.matrices.blocks import Indicators
from logitkit.model.model import LinearPredictor, Model

NO_MODEL = "segment has no model, or never had the row's levels"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentedModel(Model):
    """Sends each row to the model of its segment. Its own design is that of the loop's fits, and its `params` are 0."""

    by: str
    by_kind: str
    segments: Categorical
    loop_coef: Floats  # a row for each segment. NaN for a level that it lacks, and if the loop did not fit it
    own: dict[int, Model]  # the engine's fits, each with its own design

    @cached_property
    def inputs(self) -> Design:
        design = next(iter(self.own.values())).inputs if self.own else self.design  # which names any groups' columns
        factors = (*design.factors, *self.design.factors, self.segments)
        variables = design.variables | self.design.variables | {self.by: self.by_kind}
        return replace(self.design, factors=factors, variables=variables)

    def score_table(self, table: Table, offset: Any = None, raises: Raises = "unseen") -> LinearPredictor:
        if self.by not in table:
            raise InputError(f"Each row goes to the model of its segment, so the rows need the column {self.by!r}.")
        codes, shared = self.segments.codes(table), super().score_table(table, offset, raises)
        eta, variance = shared.eta + self._loop_eta(shared.encoded, codes), np.zeros(table.n_rows)
        with collecting_warnings() as warnings:
            for place, rows in self._rows_of_own(codes):
                part = Table(table, lambda name, rows=rows: table[name].take(rows), len(rows))  # type: ignore[misc]
                own_offset = np.asarray(offset)[rows] if np.ndim(offset) else offset
                scored = self.own[place].score_table(part, own_offset, "none")
                eta[rows], variance[rows] = scored.eta, 0.0 if scored.variance is None else scored.variance
        if warnings:
            warn(warnings[0])
        checks = RowChecks(table, raises)
        checks.check_present(self.by)
        is_lost = np.isnan(eta) & ~np.isnan(shared.eta) & ~table[self.by].missing()
        checks.report(is_lost, lambda row: f"its {NO_MODEL}", "", tolerated=True)
        if raises != "none" and is_lost.any():
            self._warn_of(is_lost, table)
        reasons = shared.reasons if checks.reasons is None else [*shared.reasons, checks.reasons]
        return shared._replace(eta=eta, reasons=reasons, variance=variance if variance.any() else None)

    def _loop_eta(self, encoded: Encoded, codes: Ints) -> Floats:
        """Each row's columns times its own segment's coefficients."""
        if not self.loop_coef.size:
            return np.full(len(codes), np.nan)
        coef = np.vstack([self.loop_coef, np.full((2, self.loop_coef.shape[1]), np.nan)])  # for UNSEEN and MISSING
        eta = np.where(np.isnan(coef).all(axis=1), np.nan, coef[:, 0] if encoded.intercept else 0.0)[codes]
        start = int(encoded.intercept)
        with np.errstate(invalid="ignore"):
            for block in encoded.blocks:
                if isinstance(block, Indicators):
                    effects = np.where(block.codes >= 0, coef[codes, start + block.codes], 0.0)
                    eta += effects if block.values is None else effects * block.values
                    start += block.width
                else:
                    eta += coef[:, start][codes] * block
                    start += 1
        return eta

    def _rows_of_own(self, codes: Ints) -> list[tuple[int, Ints]]:
        chosen = np.flatnonzero(np.isin(codes, list(self.own)))
        chosen = chosen[np.argsort(codes[chosen], kind="stable")]
        places, starts = np.unique(codes[chosen], return_index=True)
        return list(zip(places.tolist(), np.split(chosen, starts)[1:], strict=True))

    def _warn_of(self, is_lost: Bools, table: Table) -> None:
        names = dict.fromkeys(table[self.by].cell(row) for row in np.flatnonzero(is_lost)[:1000].tolist())
        message = (
            f"The prediction is NaN for {counted(int(is_lost.sum()), 'row')} whose {NO_MODEL}, such as where {self.by} "
            f"is {listed(list(names)[:3])}."
        )
        warn(LogitkitWarning(message))


def segmented_model(record: Record) -> SegmentedModel:
    by, template, findings = record.by, record.template, record.findings
    if by is None or template is None:
        raise InputError(f"predict needs fits made with by=. With {record.kind}=, use fits[name].predict(new).")
    rows = findings.take(~np.isnan(findings.coef) & ~np.isin(findings.fit, list(record.models)))
    columns = {name: place for place, name in enumerate(template.terms)}
    loop_coef = np.full((len(record.names), len(columns) if len(rows.fit) else 0), np.nan)
    loop_coef[rows.fit, np.array([columns[name] for name in rows.term], np.intp)] = rows.coef
    return SegmentedModel(
        template.design, template.family, template.classes, template.params, template.roles, by=by,
        by_kind=record.by_kind, segments=Categorical(f"C({by})", column(by), tuple(record.names)), loop_coef=loop_coef,
        own=record.models,
    )  # fmt: skip
