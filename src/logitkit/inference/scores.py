"""Scores, which are each row's part of the gradient at the estimate, squared row by row or summed within groups.

A table of summed scores has a row for each group. It is a dense or a sparse matrix, as the design is.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, issparse, vstack

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError
from logitkit.families import ChunkLoss, Family
from logitkit.matrices.base import group_adder
from logitkit.matrices.codes import distinct
from logitkit.sources import Source
from logitkit.sources.base import add_up

MAX_ENTRIES = 1 << 23  # of scores held at once; more groups than that allows take further passes
MAX_GROUPS_BY_CHUNK = 10_000  # with more, merging the chunks' tables takes longer than threads save in making them
SPARSE_SHARE = 0.25  # of a table of sums: if the rows have fewer entries than this, it is held sparsely

# Takes some groups' numbers and their table of summed scores, and returns figures that add up over groups.
Reduction = Callable[[Ints, Any], tuple[Any, ...]]


class Scores(NamedTuple):
    """The scores of a source's rows. They are found chunk by chunk, and never all held."""

    source: Source
    family: Family
    params: Floats
    n_others: int = 0  # parameters that were estimated too, but whose scores are not wanted

    def over_chunks(self, function: Callable[[ChunkLoss], tuple[Any, ...]]) -> tuple[Any, ...]:
        family, params = self.family, self.params  # the closure may be sent to a worker, so it must not hold `self`
        return self.source.total(lambda chunk: function(family.at(chunk, params)))

    def over_groups(self, grouping: int, reduction: Reduction) -> tuple[Any, ...]:
        """The total of `reduction` over the groups in one column of `Chunk.cluster`. Each group is seen once, whole."""
        source: Any = self.source
        n_groups = source.n_rows if source.is_remote else 1 + int(source.whole.cluster[:, grouping].max())  # at most
        as_sparse = source.n_rows * source.entries_per_row < SPARSE_SHARE * n_groups * source.n_columns
        sums = partial(_chunk_sums, self.family, self.params, grouping, as_sparse)
        if source.is_remote:
            return self._in_passes(sums, reduction)
        if n_groups > MAX_GROUPS_BY_CHUNK:
            return reduction(*sums(source.whole))
        met, tables = zip(*source.gather(sums), strict=True)
        groups, places = distinct(np.concatenate(met))
        return reduction(groups, merged(places, len(groups), tables))

    def squared_groups(self, grouping: int) -> tuple[Floats, int]:
        """The sum of the outer products of the groups' scores, and the number of groups.

        Where most rows are alone in their group, as in a panel's firm and year, only the others need a table.
        """
        source: Any = self.source
        is_whole = not source.is_remote and source.whole.strata is None
        is_alone = np.bincount(source.whole.cluster[:, grouping]) == 1 if is_whole else np.zeros(0, bool)
        if 2 * is_alone.sum() <= source.n_rows:
            return self.over_groups(grouping, lambda groups, sums: (square(sums), len(groups)))

        def of_lone_rows(local: Any) -> tuple[Floats]:
            return (squared_rows(local, 1.0 * is_alone[local.chunk.cluster[:, grouping]]),)

        (matrix,), others = self.over_chunks(of_lone_rows), np.flatnonzero(~is_alone[source.whole.cluster[:, grouping]])
        as_sparse = source.entries_per_row < SPARSE_SHARE * source.n_columns
        groups, sums = _chunk_sums(self.family, self.params, grouping, as_sparse, source.whole.take(others))
        return matrix + square(sums), int(is_alone.sum()) + len(groups)

    def _in_passes(self, sums: Callable[..., tuple[Ints, Any]], reduction: Reduction) -> tuple[Any, ...]:
        """Each pass takes as many of the lowest-numbered groups not yet done as `MAX_ENTRIES` allows."""
        source: Any = self.source
        most = max(MAX_ENTRIES // len(self.params), 2)

        def lowest(done: int | None, chunk: Any) -> tuple[_LowestGroups]:
            groups, table = sums(chunk, done)
            return (_LowestGroups(groups[:most], table[:most], most),)

        def reduced(total: tuple[_LowestGroups]) -> tuple[tuple[Any, ...], int, int]:
            groups, table, _ = total[0]
            return reduction(groups, table), len(groups), int(groups.max(initial=np.iinfo(np.int64).min))

        found, done = [], None
        while True:
            ((figures, n_groups, done),) = source.parts.merged(partial(lowest, done)).gather(reduced)
            found.append(figures)
            if n_groups < most:
                return add_up(found)


class _LowestGroups(NamedTuple):
    """The summed scores of the `most` lowest-numbered groups. One that is among the lowest of all is never cut."""

    groups: Ints
    table: Any
    most: int

    def __add__(self, other: Any) -> "_LowestGroups":
        groups, places = distinct(np.append(self.groups, other.groups))
        table = merged(places, len(groups), [self.table, other.table])
        return _LowestGroups(groups[: self.most], table[: self.most], self.most)


def _chunk_sums(
    family: Family, params: Floats, grouping: int, as_sparse: bool, chunk: Any, done: int | None = None
) -> tuple[Ints, Any]:
    """The groups in one chunk whose numbers are above `done`, and their table."""
    if done is not None:
        chunk = chunk.take(np.flatnonzero(chunk.cluster[:, grouping] > done))
    of_rows = chunk.cluster[:, grouping]
    if chunk.strata is not None and ((np.diff(of_rows) != 0) & (np.diff(chunk.strata) == 0)).any():
        raise InputError("A stratum has rows in several clusters. Each cluster must hold whole strata.")
    groups, places = distinct(of_rows)
    if not len(groups):
        nothing = np.zeros((0, len(params)))
        return groups, csr_array(nothing) if as_sparse else nothing
    return groups, sums_by(places, len(groups), family.at(chunk, params), as_sparse)


def sums_by(groups: Ints, n_groups: int, local: ChunkLoss, as_sparse: bool) -> Any:
    """The table of one chunk's scores. `groups` has each row's group, from 0."""
    matrix, outputs = local.chunk.matrix, np.atleast_2d(local.slopes)
    if as_sparse:
        X = matrix.to_sparse()
        sums = [group_adder(groups, n_groups, slopes) @ X for slopes in outputs]
    else:
        sums = [matrix.sums_by_group(groups, n_groups, slopes) for slopes in outputs]
    if (extras := local.extras_slopes()) is not None:
        in_extras = merged(groups, n_groups, [extras.T.tocsr()])
        sums.append(in_extras if as_sparse else in_extras.toarray())
    if as_sparse:
        return hstack(list(map(csr_array, sums)), format="csr")
    return sums[0] if len(sums) == 1 else np.hstack(sums)


def merged(groups: Ints, n_groups: int, sums: Sequence[Any]) -> Any:
    """Add up the rows of several tables of sums. `groups` has the group of each of their rows."""
    stacked = vstack(sums, format="csr") if issparse(sums[0]) else np.vstack(sums)
    return group_adder(groups, n_groups, np.ones(len(groups))) @ stacked


def square(sums: Any) -> Floats:
    """The sum of the outer products of a table's rows."""
    product = sums.T @ sums
    return product if isinstance(product, np.ndarray) else product.toarray()


def squared_rows(local: ChunkLoss, scale: Floats) -> Floats:
    """The sum of the outer products of one chunk's scores, each score times its `scale`, without writing them out."""
    matrix, slopes = local.chunk.matrix, np.atleast_2d(local.slopes) * scale
    blocks: list[list[Any]] = [[None] * len(slopes) for _ in slopes]
    for a, b in combinations_with_replacement(range(len(slopes)), 2):
        product = slopes[a] * slopes[b]
        gram = matrix.gram(np.maximum(product, 0.0))  # a Gram matrix takes no negative weights
        blocks[a][b] = blocks[b][a] = gram if a == b else gram - matrix.gram(np.maximum(-product, 0.0))
    if (extras := local.extras_slopes()) is None:
        return np.block(blocks)
    extras = extras.multiply(scale).tocsr()
    cross = matrix.rmatvec_sparse(extras.multiply(slopes))
    return np.block([[blocks[0][0], cross.T], [cross, square(extras.T)]])
