"""One split of a problem's rows. Training gives the held-out rows no weight, so X is not copied."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.path import fit_path
from logitkit.engine.penalized import Penalized
from logitkit.engine.problem import Problem
from logitkit.errors import LogitkitWarning
from logitkit.families import Binomial, Multinomial
from logitkit.links import softmax
from logitkit.penalties import Penalty
from logitkit.sources import MemorySource

ABSENT = -1e6  # added to the linear predictor of a class that training never saw
SCORES_AT_ONCE = 1 << 17
ENTRIES_AT_ONCE = 1 << 20


class Fold:
    """Test rows of a class that training lacks are not scored: every alpha would fail on them alike."""

    def __init__(self, problem: Problem, train: Ints, test: Ints) -> None:
        assert isinstance(problem.source, MemorySource)
        self.problem, self.whole, self.n_jobs = problem, problem.source.whole, problem.source.n_jobs
        everyone, weights = np.arange(len(self.whole.y)), self.whole.weights_or_ones()
        self.train, test = everyone[train], everyone[test]
        codes = self.whole.y.astype(np.intp)
        is_seen = np.bincount(codes[self.train], weights[self.train], problem.family.n_classes) > 0
        self.classes, self.test = np.flatnonzero(is_seen), test[is_seen[codes[test]] & (weights[test] > 0)]
        self.test_weight = float(weights[self.test].sum())
        self.handicaps = np.where(is_seen, 0.0, ABSENT) if len(is_seen) > 2 else np.zeros(1)

    def fit_path(
        self, penalty: Penalty, alphas: Floats, advance: Callable[[], None]
    ) -> tuple[Floats, list[LogitkitWarning]]:
        """See `path.fit_path`. An absent class's coefficients are zeros."""
        whole, family = self.whole, self.problem.family
        chunk = whole._replace(weights=whole.weights_or_ones() * np.bincount(self.train, minlength=len(whole.y)))
        is_short = len(self.classes) < family.n_classes
        if is_short:
            family = Multinomial(len(self.classes))
            chunk = chunk._replace(y=np.searchsorted(self.classes, whole.y).clip(max=len(self.classes) - 1))
        problem = replace(self.problem, source=self.problem.source.map(lambda _: chunk), family=family)
        rows, remarks = fit_path(Penalized(problem, penalty), alphas, advance)
        if is_short:
            rows, seen = np.zeros((len(alphas), len(self.handicaps), rows.shape[2])), rows
            rows[:, self.classes] = seen
        return rows, remarks


def log_losses(fold: Fold, path: Floats) -> Floats:
    """The weighted mean log-loss of the test rows, for each set of coefficients."""
    family, coefs = fold.problem.family, path.reshape(-1, path.shape[2])

    def summed(rows: Ints) -> Any:
        chunk: Chunk = fold.whole.take(rows)
        eta = chunk.matrix.matvec(coefs) + (0.0 if chunk.offset is None else chunk.offset)
        if isinstance(family, Binomial):
            losses = np.nan_to_num(family.link.terms(eta, chunk.y)[0], nan=np.inf, posinf=np.inf)
        else:
            by_class = eta.reshape(*path.shape[:2], -1).swapaxes(0, 1) + fold.handicaps[:, None, None]
            losses = -softmax(by_class)[1][chunk.y, :, np.arange(len(rows))].T
        return losses @ chunk.weights_or_ones()

    matrix = fold.whole.matrix
    size = max(min(SCORES_AT_ONCE / len(coefs), ENTRIES_AT_ONCE / matrix.entries_per_row), matrix.n_columns / 8)
    parts = np.array_split(fold.test, min(int(len(fold.test) / size) + 1, len(fold.test)))
    return np.sum(threads.each(summed, parts, fold.n_jobs), axis=0) / fold.test_weight
