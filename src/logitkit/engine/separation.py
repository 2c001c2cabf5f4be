"""Separation, and the proofs of it that cost about a pass.

A family's *comparisons* are the rows of a matrix A: for a binary outcome, x for an event and -x for a non-event. The
entries of A d are the *margins* of a direction d, which *wins* a comparison with a positive margin and *ties* one with
a zero. The data are separated if

    A d >= 0  and  A d != 0  for some d.

Moving along d then lowers the loss for ever, so no maximum-likelihood estimate exists (Albert and Anderson 1984,
Biometrika 71, 1-10). The separation is complete if d wins every comparison.

This file guesses d. Where no guess works, recession.py and linear_program.py search for it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.engine.scaling import FIRST_ROWS, entries
from logitkit.solvers.objective import Objective

NAMES_SHOWN = 8
MAX_CATEGORIES_TO_TRY = 3  # each costs a pass
SAME_SHARE = 1e-10  # of a class's weight: sums that differ by less may differ only by rounding
CLEAR_MARGIN = 1e-3  # in eta: too large to be rounding error


class Separation:
    """Some direction lowers the loss for ever, so no maximum-likelihood estimate exists."""

    is_borderline = False  # for pickles that lack it

    def __init__(
        self,
        met: Sequence[str],
        find_all: Callable[[], Sequence[str]] | None = None,
        is_columnwise: bool = False,
        is_borderline: bool = False,
    ) -> None:
        """`met` names the terms known to have no finite estimate. If there may be more, `find_all` names them all.

        `is_columnwise` says that each of the terms is known to separate the data alone, as an empty cell does.

        `is_borderline` says that the classes are too nearly separated for double precision to tell whether they are.
        """
        self.met, self._find_all = list(met), find_all
        self.is_columnwise, self.is_borderline = is_columnwise, is_borderline

    @property
    def terms(self) -> list[str]:
        """Every coefficient with no finite estimate. On large data the first request reads the data again.

        A pickled copy holds no data, so it knows only the terms that had been met by then.
        """
        if self._find_all is not None:
            self.met, self._find_all = list(self._find_all()), None
        return self.met

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.met, None, False, self.is_borderline)

    def __repr__(self) -> str:
        return f"Separation({self._listed()})"

    def __str__(self) -> str:
        if self.is_borderline:
            return (
                "The outcome is separated, or so nearly that rounding decides: there is no reliable "
                f"maximum-likelihood estimate for {self._listed()}."
            )
        return f"The outcome is separated: there is no finite maximum-likelihood estimate for {self._listed()}."

    def _listed(self) -> str:
        return list_names(self.met) + (" and perhaps others" if self._find_all else "")


def list_names(names: Sequence[str]) -> str:
    rest = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + rest


def separating_columns(problem: Problem) -> Ints:
    """The columns that separate the data on their own: one-signed, and zero throughout some class.

    If there is none, a reference level is tried too. Its column is the intercept less the other levels' dummies, so
    it stands for all of those.
    """
    family = problem.family
    (class_sums,) = problem.source.total(lambda chunk: (chunk.matrix.rmatvec(family.class_shares(chunk)),))
    if not np.isfinite(class_sums).all():
        problem.refuse_numbers()
    candidates = np.flatnonzero(family.separated_by(class_sums != 0))

    def signs(chunk: Chunk) -> tuple[Floats]:
        """The weight on each candidate's positive and negative entries. The first rows settle most that have both."""
        chunk = chunk.with_matrix(chunk.matrix.select(candidates))
        totals = _sign_totals(chunk.part(0, min(FIRST_ROWS, len(chunk.y))))
        if len(unsettled := np.flatnonzero(~totals.all(axis=0))):
            totals[:, unsettled] = _sign_totals(chunk.with_matrix(chunk.matrix.select(unsettled)))
        return (totals,)

    if len(candidates):
        candidates = candidates[~problem.source.total(signs)[0].all(axis=0)]
    if family.is_matched and not len(candidates):
        return _separating_matched_reference(problem)
    is_large = problem.source.n_rows * problem.source.n_columns > problem.tuning.min_entries_to_try_references
    if len(candidates) or not (problem.intercept and is_large):
        return candidates
    return _separating_reference(problem, class_sums)


def _sign_totals(chunk: Chunk) -> Floats:
    columns, weights = entries(chunk.matrix), chunk.weights_or_ones()
    return np.array([weights @ (columns > 0), weights @ (columns < 0)])


def _separating_reference(problem: Problem, class_sums: Floats) -> Ints:
    """The intercept and the dummies of a category whose reference level separates the data, or nothing."""
    family, spans = problem.family, _candidate_categories(class_sums)
    if len(spans) > MAX_CATEGORIES_TO_TRY:  # counts agree by chance, but sums with random weights do not

        def random_sums(chunk: Chunk) -> tuple[Floats]:
            jitter = np.random.default_rng(0).uniform(1, 2, len(chunk.y))
            return (chunk.matrix.rmatvec(family.class_shares(chunk) * jitter),)

        spans = _candidate_categories(*problem.source.total(random_sums))

    def reference_totals(combination: Floats, chunk: Chunk) -> tuple[Any, Any]:
        reference = chunk.matrix.matvec(combination)
        return family.class_shares(chunk) @ (reference > 0), chunk.weights_or_ones() @ (reference < 0)

    for start, stop in spans[:MAX_CATEGORIES_TO_TRY]:
        combination = np.zeros(problem.source.n_columns)
        combination[0], combination[start:stop] = 1.0, -1.0
        totals, negative = problem.source.total(partial(reference_totals, combination))
        if negative == 0 and family.separated_by(totals[:, None] > 0)[0]:
            return np.flatnonzero(combination)
    return np.arange(0)


def _separating_matched_reference(problem: Problem) -> Ints:
    """Strata take the intercept's place, so a reference level's direction is that of all the other levels together."""
    objective = problem.objective()
    for span in problem.reduced_categories:
        direction = np.zeros(objective.n_params)
        direction[span.start : span.stop] = 1.0
        least, most = margin_range(objective, direction)
        if (least >= 0 and most > 0) or (least < 0 and most <= 0):
            return np.flatnonzero(direction)
    return np.arange(0)


def _candidate_categories(class_sums: Floats) -> Ints:
    """Starts and stops of the spans of columns that add up to the intercept in some classes, and to less in the rest.

    A category's dummies do that if its reference level has no rows in those classes.
    """
    shares = class_sums / class_sums[:, :1]
    is_dummy_like = ((shares >= 0) & (shares <= 1 + SAME_SHARE)).all(axis=0)
    ends = np.cumsum(np.where(is_dummy_like, shares, 2.0), axis=1)  # the 2 keeps other columns out of every span
    # From each start, go as far as no class's shares add up to more than 1.
    stops = np.min([np.searchsorted(row, row + 1 + SAME_SHARE, "right") for row in ends], axis=0)
    is_covered = ends[:, stops - 1] - ends > 1 - SAME_SHARE
    starts = 1 + np.flatnonzero(is_covered.any(axis=0) & ~is_covered.all(axis=0))
    return np.column_stack([starts, stops[starts - 1]])


def separates_completely(objective: Objective, direction: Floats) -> bool:
    return margin_range(objective, direction)[0] > CLEAR_MARGIN


def margin_range(objective: Objective, direction: Floats) -> tuple[float, float]:
    """The least and the greatest margin."""
    family = objective.family
    least, most = np.array(objective.source.gather(lambda chunk: family.margin_range(chunk, direction))).T
    return float(least.min()), float(most.max())
