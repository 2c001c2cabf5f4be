"""Stochastic gradient descent: w <- w - rate_t g_i, for one row i at a time, at a rate that falls as 1 / t.

See Robbins and Monro (1951), A stochastic approximation method, Annals of Mathematical Statistics 22(3).
"""

from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.solvers.checks import require_count, require_positive
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution, Status
from logitkit.sources import MemorySource


@dataclass(frozen=True)
class SGD:
    """w <- w - t0 / (t1 + t) * (one row's gradient), for `n_iters` shuffled epochs. t counts rows across epochs."""

    n_iters: float = 5
    t0: float = 5
    t1: float = 50

    __module__ = "logitkit"  # so that a pickle names nothing internal
    advice = "Standardise the columns, raise n_iters or adjust t0 and t1"

    def __post_init__(self) -> None:
        require_count("n_iters", self.n_iters)
        require_positive("t0", self.t0)
        require_positive("t1", self.t1)

    def run(
        self, objective: Objective, start: Floats, random_state: Any = None, t: int = 0, lasso: Floats | None = None
    ) -> Solution:
        """`t` is the number of rows already seen. `lasso` has a strength for each column, beside the ridge's."""
        from logitkit.kernels.epoch import epoch

        family, source = objective.family, objective.source
        if not (isinstance(source, MemorySource) and family.supports_sgd):
            raise InputError('SGD fits a logit or multinomial model to data in memory. Use solver="auto".')
        rng, n, chunk = np.random.default_rng(random_state), source.n_rows, source.whole
        dense, sparse, stored, n_stored = chunk.matrix.row_storage()
        weights = chunk.weights_or_ones() / chunk.weights_or_ones().mean()
        y = chunk.y.astype(np.float64, copy=False)

        symmetric = family.symmetric(family.coef(start))
        coef = np.zeros((len(symmetric), n_stored))
        coef[:, stored] = symmetric
        penalty = np.zeros((0 if objective.ridge is None else 2, n_stored))
        if objective.ridge is not None:
            penalty[0, stored] = objective.ridge / objective.total_weight
        if lasso is not None:
            penalty[1, stored] = lasso / objective.total_weight

        def shuffled(n_seen: int) -> tuple[Any, Ints, Floats]:
            """What an epoch needs of each row, in the order of visiting."""
            order = rng.permutation(n)
            offset = np.zeros(n) if chunk.offset is None else chunk.offset[order]
            per_row = y[order], weights if chunk.weights is None else weights[order], offset
            return per_row, order, self.t0 / (self.t1 + np.arange(n_seen, n_seen + n))

        def value_at(rows: Floats) -> float:
            value = objective.at(family.from_symmetric(rows).ravel(), with_hessian=False).value
            return value if lasso is None else value + float(np.abs(rows).sum(axis=0) @ lasso)

        def meanwhile(k: int, rows: Floats) -> Any:
            """During epoch k, score the one before and shuffle for the one after."""
            if k:
                history.append(value_at(rows))
            return shuffled(t + (k + 1) * n) if k + 1 < int(self.n_iters) else None

        history: list[float] = []
        visits = shuffled(t)
        for k in range(int(self.n_iters)):
            tasks = (
                partial(epoch, dense, sparse, *visits, coef, bool(0 in stored), penalty),
                partial(meanwhile, k, coef[:, stored]),
            )
            _, visits = threads.each(call, tasks, 1 if source.is_small else source.n_jobs)
        history.append(value_at(coef[:, stored]))
        return Solution(family.from_symmetric(coef[:, stored]).ravel(), Status.ITERATION_LIMIT, history)
