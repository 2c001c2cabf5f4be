"""The population stability index: how far new rows have moved from the training rows, bin by bin.

PSI = sum over bins of (new share - training share) * log(new share / training share)
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.expressions import columns_in
from logitkit.errors import InputError
from logitkit.evaluation.rows import unlabelled_rows
from logitkit.inference.estimates import Estimates
from logitkit.inference.population import score_columns, tabulated_columns, variable_names, with_hidden_pooled

MODERATE, LARGE = 0.1, 0.25  # the limits in common use (Siddiqi 2006)


class _Shift(NamedTuple):
    """The weight in each bin, in training and now."""

    name: str
    labels: list[str]
    before: Floats
    now: Floats
    missing: float  # the share of the new rows

    def terms(self) -> Floats:
        """A bin that is empty on one side is given half a row there, or the index would be infinite."""
        before, now = self.before / self.before.sum(), self.now / self.now.sum()
        least = 0.5 / max(self.before.sum(), self.now.sum())
        return (now - before) * np.log(np.where(now > 0, now, least) / np.where(before > 0, before, least))


def stability(estimates: Estimates, data: Any, by_bin: bool = False, **reading: Any) -> dict[str, Any]:
    """The columns of `Result.stability`."""
    shifts = list(_shifts(estimates, data, reading))
    if by_bin:
        return {
            "variable": [shift.name for shift in shifts for _ in shift.labels],
            "bin": [label for shift in shifts for label in shift.labels],
            "training": np.concatenate([shift.before / shift.before.sum() for shift in shifts]),
            "new": np.concatenate([shift.now / shift.now.sum() for shift in shifts]),
            "psi": np.concatenate([shift.terms() for shift in shifts]),
        }
    indexes = np.array([shift.terms().sum() for shift in shifts])
    return {
        "variable": [shift.name for shift in shifts],
        "psi": indexes,
        "shift": ["small" if psi < MODERATE else "moderate" if psi < LARGE else "large" for psi in indexes],
        "missing": np.array([shift.missing for shift in shifts]),
    }


def _shifts(estimates: Estimates, data: Any, reading: dict[str, Any]) -> Iterator[_Shift]:
    """The scores and then the factors. Rows that the fit would have dropped as incomplete count only as `missing`."""
    model, design = estimates.model, estimates.model.design
    population = estimates.require_population("stability")
    table, weights = unlabelled_rows(estimates, data, reading)
    is_missing = {name: table[name].missing() for name in design.variables}
    used = weights.copy()
    for name in design.required_variables:
        used[is_missing[name]] = 0.0
    if not used.any():
        raise InputError("There are no complete rows of any weight to compare with the training rows.")

    def share_missing(rows: Any) -> float:
        return float(weights.sum(where=rows) / weights.sum())

    scores, names = score_columns(model.linear_predictor(table, raises="none")), variable_names(design)
    score = "(score)" if "score" in names else "score"
    titles = [f"{score} of {label}" for label in (model.classes or ())[1:]] if len(scores) > 1 else [score]
    gaps = [column.missing() for column in scores]
    gaps += [np.logical_or.reduce([is_missing[name] for name in columns_in(factor.expr)]) for factor in design.factors]
    columns, total = [*scores, *tabulated_columns(design, table)], population.scores[0].counts.sum()
    tabulations = [*population.scores, *population.factors]
    for name, (bins, counts), column, gap in zip([*titles, *names], tabulations, columns, gaps, strict=True):
        both = np.column_stack([counts.sum(axis=1), np.bincount(bins.codes(column), used, len(counts))])
        labels = [label for label, size in zip(bins.labels, both[:, 0], strict=True) if not np.isnan(size)]
        both, labels = with_hidden_pooled(both, np.array([total, used.sum()])), [*labels, "rare levels"]
        met = np.flatnonzero(both.any(axis=1))
        yield _Shift(name, [labels[k] for k in met], both[met, 0], both[met, 1], share_missing(gap))
