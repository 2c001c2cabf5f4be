"""Scores added up within groups whose rows may be in any chunks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from logitkit.arrays import Ints
from logitkit.dataset.groupings import distinct
from logitkit.errors import InputError
from logitkit.inference.scores import merged, sums_by
from logitkit.inference.training import Training
from logitkit.sources.base import add_up

MAX_ENTRIES = 1 << 23  # of scores held at once; more groups than that allows take further passes
SPARSE_SHARE = 0.25  # of the columns: with fewer entries per row than this, groups' sums are held sparsely

# Takes some groups' numbers and a row of summed scores for each, and returns figures that add up over groups.
Reduction = Callable[[Ints, Any], tuple[Any, ...]]


def over_groups(training: Training, grouping: int, reduction: Reduction) -> tuple[Any, ...]:
    """The total of `reduction` over the groups in one column of `Chunk.cluster`. Each group is seen once, whole."""
    source = training.fit.objective.source
    as_sparse = source.entries_per_row < SPARSE_SHARE * source.n_columns
    return (_scattered if source.is_remote else _in_memory)(training, grouping, reduction, as_sparse)


def _in_memory(training: Training, grouping: int, reduction: Reduction, as_sparse: bool) -> tuple[Any, ...]:
    objective, params = training.fit.objective, training.fit.solution.params

    def sums(chunk: Any) -> tuple[Ints, Any]:
        groups, strata = chunk.cluster[:, grouping], chunk.strata
        if strata is not None and ((np.diff(groups) != 0) & (np.diff(strata) == 0)).any():
            raise InputError("A stratum has rows in several clusters. Each cluster must hold whole strata.")
        met, places = distinct(groups)
        return met, sums_by(places, len(met), objective.family.at(chunk, params), as_sparse)

    met, parts = zip(*objective.source.gather(sums), strict=True)
    groups, places = distinct(np.concatenate(met))
    return reduction(groups, merged(places, len(groups), parts))


class _Scores(NamedTuple):
    """The summed scores of the groups with the lowest keys. A key that is among the lowest of all is never cut."""

    keys: Ints
    sums: Any
    most: int

    def __add__(self, other: Any) -> "_Scores":
        keys, places = distinct(np.append(self.keys, other.keys))
        return _Scores(keys[: self.most], merged(places, len(keys), [self.sums, other.sums])[: self.most], self.most)


def _scattered(training: Training, grouping: int, reduction: Reduction, as_sparse: bool) -> tuple[Any, ...]:
    objective, params = training.fit.objective, training.fit.solution.params
    family, most = objective.family, max(MAX_ENTRIES // objective.n_params, 2)
    source: Any = objective.source
    found, done = [], None

    def reduced(total: tuple[_Scores]) -> tuple[tuple[Any, ...], int, int]:
        keys, sums, _ = total[0]
        return reduction(keys, sums), len(keys), int(keys.max(initial=np.iinfo(np.int64).min))

    while True:

        def scores(chunk: Any, done: int | None = done) -> tuple[_Scores]:
            if done is not None:
                chunk = chunk.take(np.flatnonzero(chunk.cluster[:, grouping] > done))
            keys, places = distinct(chunk.cluster[:, grouping])
            if not len(keys):
                nothing = np.zeros((0, len(params)))
                return (_Scores(keys, csr_array(nothing) if as_sparse else nothing, most),)
            return (_Scores(keys[:most], sums_by(places, len(keys), family.at(chunk, params), as_sparse)[:most], most),)

        ((part, n_found, done),) = source.parts.merged(scores).gather(reduced)
        found.append(part)
        if n_found < most:
            return add_up(found)
