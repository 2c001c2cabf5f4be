"""Predictions from one model for each segment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Categorical, Table, as_table
from logitkit.design.expressions import column
from logitkit.design.values import counted, listed
from logitkit.errors import InputError, LogitkitWarning, collecting_warnings, warn
from logitkit.many.findings import Findings
from logitkit.matrices.blocks import Indicators
from logitkit.model.model import Model, require_aligned
from logitkit.partitions import is_dask, lazily


@dataclass(frozen=True, eq=False)
class SegmentModels:
    segments: Categorical  # the column that says which segment a row is in
    template: Model  # the design of the loop's fits, with every coefficient 0
    coef: Floats  # of those fits, with a row for each segment. NaN for a level that it lacks, and in all other rows
    own: dict[int, Model]  # the engine's fits, each with its own design

    def predict(self, new: Any, offset: Any = None) -> Floats:
        if is_dask(new):
            return lazily(self.predict, new, offset, (), float)
        require_aligned(new, offset)
        table, by = as_table(new), self.segments.name
        if by not in table:
            raise InputError(f"Each row goes to the model of its segment, so the rows need the column {by!r}.")
        codes, scored = self.segments.codes(table), self.template.score_table(table, offset)
        is_complete = ~(np.isnan(scored.eta) | table[by].missing())
        probabilities = np.full(table.n_rows, np.nan)
        if self.coef.size:
            coef = np.vstack([self.coef, np.full((2, self.coef.shape[1]), np.nan)])  # for UNSEEN and MISSING
            eta = scored.eta + _linear_part(scored.encoded.blocks, self.template.design.intercept, coef, codes)
            probabilities = self.template.probabilities(np.where(np.isnan(coef).all(axis=1)[codes], np.nan, eta))
        with collecting_warnings() as warnings:
            self._add_own(probabilities, table, codes, offset)
        for first in warnings[:1]:
            warn(first)
        if (is_lost := is_complete & np.isnan(probabilities)).any():
            names = [table[by].cell(row) for row in np.flatnonzero(is_lost)[:1000].tolist()]
            message = (
                f"The prediction is NaN for {counted(int(is_lost.sum()), 'row')} whose segment has no model, or never "
                f"had the row's levels, such as where {by} is {listed(list(dict.fromkeys(names))[:3])}."
            )
            warn(LogitkitWarning(message))
        return probabilities

    def _add_own(self, probabilities: Floats, table: Table, codes: Any, offset: Any) -> None:
        chosen = np.flatnonzero(np.isin(codes, list(self.own)))
        chosen = chosen[np.argsort(codes[chosen], kind="stable")]
        for rows in np.split(chosen, np.flatnonzero(np.diff(codes[chosen])) + 1) if len(chosen) else ():
            model = self.own[int(codes[rows[0]])]
            part = Table(table, lambda name, rows=rows: table[name].take(rows), len(rows))  # type: ignore[misc]
            scored = model.score_table(part, np.asarray(offset)[rows] if np.ndim(offset) else offset, "none")
            probabilities[rows] = model.probabilities(scored.eta, scored.variance)


def _linear_part(blocks: list[Any], intercept: bool, coef: Floats, codes: Any) -> Floats:
    """Each row's columns times its own segment's coefficients."""
    eta, start = coef[codes, 0] if intercept else np.zeros(len(codes)), int(intercept)
    with np.errstate(invalid="ignore"):
        for block in blocks:
            if isinstance(block, Indicators):
                effects = np.where(block.codes >= 0, coef[codes, start + block.codes], 0.0)
                eta += effects if block.values is None else effects * block.values
                start += block.width
            else:
                eta += coef[:, start][codes] * block
                start += 1
    return eta


def segment_models(by: str, names: Any, template: Model, own: dict[int, Model], findings: Findings) -> SegmentModels:
    looped = findings.take(~np.isnan(findings.coef) & ~np.isin(findings.fit, list(own)))
    columns = {name: place for place, name in enumerate(template.terms)}
    coef = np.full((len(names), len(columns) if len(looped.fit) else 0), np.nan)
    coef[looped.fit, np.array([columns[name] for name in looped.term], np.intp)] = looped.coef
    return SegmentModels(Categorical(by, column(by), tuple(names)), template, coef, own)
