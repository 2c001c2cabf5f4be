"""The table of many fits: a row for each term that is reported, or one that says why a fit could not be made."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design.columns import to_column
from logitkit.inference.significance import DEFAULT_LEVEL, wald_limits

SEPARATED = "Separated by"  # how the note of a separated fit starts
EVENT = "The event is"  # and how one starts that needs no attention, and only says what an outcome's event is


class Findings(NamedTuple):
    """Columns. Text is in arrays of objects, with None for none."""

    fit: Ints  # the fit's position among the names
    term: Any
    coef: Floats
    se: Floats
    p: Floats
    lower: Floats
    upper: Floats
    df: Ints  # of the t distribution, or 0 for the normal
    is_profiled: Bools  # whether the limits and p are from the profile likelihood
    family: Any  # the rows of one family are the tests over which false discoveries are counted
    nobs: Ints
    events: Floats
    method: Any  # None where the fit could not be made
    note: Any

    def take(self, rows: Any) -> "Findings":
        return Findings._make(column[rows] for column in self)

    def of_fit(self, place: int) -> "Findings":
        return self.take(slice(*self.fit.searchsorted([place, place + 1])))

    def first_rows(self) -> "Findings":
        """One row of each fit."""
        return self.take(np.flatnonzero(np.diff(self.fit, prepend=-1)))

    def with_wald_tests(self, level: float = DEFAULT_LEVEL) -> "Findings":
        """With limits and p-values in each row that has a standard error and no profile."""
        figures, is_wald = np.column_stack([self.lower, self.upper, self.p]), ~(self.is_profiled | np.isnan(self.se))
        for df in np.unique(self.df[is_wald]).tolist():
            rows = np.flatnonzero(is_wald & (self.df == df))
            figures[rows] = wald_limits(self.coef[rows], self.se[rows], level, df or None)
        return self._replace(lower=figures[:, 0], upper=figures[:, 1], p=figures[:, 2])

    def q_values(self) -> Floats:
        """Benjamini and Hochberg's, within each family. Importing SciPy's takes longer than most screens do."""
        q, codes = np.full(len(self.p), np.nan), to_column(self.family).coded[0]
        tested = np.flatnonzero((codes >= 0) & ~np.isnan(self.p))
        tested = tested[np.lexsort([-self.p[tested], codes[tested]])]
        for rows in np.split(tested, np.flatnonzero(np.diff(codes[tested])) + 1):  # each from its largest p down
            q[rows] = np.minimum.accumulate(self.p[rows] * (len(rows) / np.arange(len(rows), 0, -1)))
        return q


BLANKS: dict[str, Any] = {
    "fit": 0, "term": None, "coef": np.nan, "se": np.nan, "p": np.nan, "lower": np.nan, "upper": np.nan, "df": 0,
    "is_profiled": False, "family": None, "nobs": 0, "events": np.nan, "method": None, "note": None,
}  # fmt: skip


def new_findings(n_rows: int, **given: Any) -> Findings:
    """Each of `given` is a column, or one value for all the rows."""
    columns = {name: np.full(n_rows, blank) for name, blank in BLANKS.items()}
    for name, values in given.items():
        if isinstance(values, str):
            columns[name].fill(values)  # assignment would make plain text of a `Shareable` note
        else:
            columns[name][:] = values
    return Findings(**columns)


def joined(parts: Iterable[Findings]) -> Findings:
    """In the order of the fits."""
    parts = [part for part in parts if len(part.fit)] or [new_findings(0)]
    whole = parts[0] if len(parts) == 1 else Findings._make(map(np.concatenate, zip(*parts, strict=True)))
    return whole.take(np.argsort(whole.fit, kind="stable")) if (np.diff(whole.fit) < 0).any() else whole
