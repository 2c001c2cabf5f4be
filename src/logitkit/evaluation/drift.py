"""The population stability index: how far new rows have moved from the training rows, bin by bin.

PSI = sum over bins of (new share - training share) * log(new share / training share)
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Table
from logitkit.design.bins import Bins
from logitkit.design.expressions import columns_in
from logitkit.errors import InputError
from logitkit.evaluation.rows import unlabelled_rows
from logitkit.inference.estimates import Estimates
from logitkit.inference.population import score_columns, tabulated_columns, variable_names, with_hidden_pooled
from logitkit.model.model import Model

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
        "shift": list(map(_in_words, indexes)),
        "missing": np.array([shift.missing for shift in shifts]),
    }


def _in_words(psi: float) -> str:
    return "unknown" if np.isnan(psi) else "small" if psi < MODERATE else "moderate" if psi < LARGE else "large"


def _shifts(estimates: Estimates, data: Any, reading: dict[str, Any]) -> Iterator[_Shift]:
    """The scores and then the factors."""
    model, population = estimates.model, estimates.require_population("stability")
    tabulations = [*population.scores, *population.factors]
    all_bins, n_rows, weight = [bins for bins, _ in tabulations], 0, 0.0
    sums = [np.zeros(bins.missing + 2) for bins in all_bins]
    for table, weights in unlabelled_rows(estimates, data, reading):
        sums = list(map(np.add, sums, _weights_by_bin(model, all_bins, table, weights)))
        n_rows, weight = n_rows + table.n_rows, weight + weights.sum()
    if not sums[0][:-1].any():
        raise InputError("There are no complete rows of any weight to compare with the training rows.")

    names, total = variable_names(model.design), population.scores[0].counts.sum()
    score = "(score)" if "score" in names else "score"
    titles = [f"{score} of {label}" for label in model.class_labels[1:]] if model.n_outputs > 1 else [score]
    scale = n_rows / weight if estimates.weight_type == "sampling" else 1.0
    for name, (bins, counts), found in zip([*titles, *names], tabulations, sums, strict=True):
        both = np.column_stack([counts.sum(axis=1), scale * found[:-1]])
        labels = [label for label, size in zip(bins.labels, both[:, 0], strict=True) if not np.isnan(size)]
        both, labels = with_hidden_pooled(both, np.array([total, both[:, 1].sum()])), [*labels, "rare levels"]
        if np.isnan(counts).any() and np.count_nonzero(both[:, 0]) == 1:  # a file has hidden every level's count
            both[:, 0] *= np.nan
        met = np.flatnonzero(both.any(axis=1))
        yield _Shift(name, [labels[k] for k in met], both[met, 0], both[met, 1], float(found[-1] / weight))


def _weights_by_bin(model: Model, all_bins: list[Bins], table: Table, weights: Floats) -> Iterator[Floats]:
    """For each score and factor, the weight in each bin, and then that of the rows in which it is missing.

    Rows that the fit would have dropped as incomplete count only in the last.
    """
    design, used = model.design, weights.copy()
    is_missing = {name: table[name].missing() for name in design.variables}
    for name in design.required_variables:
        used[is_missing[name]] = 0.0
    scores = score_columns(model.linear_predictor(table, raises="none"))
    gaps = [column.missing() for column in scores]
    gaps += [np.logical_or.reduce([is_missing[name] for name in columns_in(factor.expr)]) for factor in design.factors]
    for bins, column, gap in zip(all_bins, [*scores, *tabulated_columns(design, table)], gaps, strict=True):
        yield np.append(np.bincount(bins.codes(column), used, bins.missing + 1), weights[gap].sum())
