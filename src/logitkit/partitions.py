"""Dask collections as delayed blocks of rows. Dask is imported only once one has been met."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from math import isnan, nan
from typing import Any

import numpy as np

from logitkit.errors import InputError


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


@contextmanager
def naming(part: str) -> Iterator[None]:
    """Say which part of the data an error is about, since its rows are counted within that part."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"In {part}: {error}") if part else error) from None


def aligned_blocks(X: Any, **sides: Any) -> list[tuple[Any, ...]]:
    """For each block of X's rows: that block, then the same rows of each side. A single number is repeated."""
    if getattr(X, "ndim", None) != 2:
        raise InputError("X must be a Dask array with two dimensions, or a Dask frame. Reshape it to (rows, columns).")
    blocks, lengths = _blocks(X)
    columns = [blocks]
    for name, side in sides.items():
        if not is_dask(side) and np.ndim(side) == 0:
            columns.append([side] * len(blocks))
            continue
        own, own_lengths = _blocks(side) if is_dask(side) else ([np.asarray(side)], (len(side),))
        is_unknown = isnan(sum(lengths) + sum(own_lengths))
        if not (is_dask(side) and len(own) == len(blocks) and (is_unknown or own_lengths == lengths)):
            lengths, own_lengths = _counted(blocks, lengths), _counted(own, own_lengths)
            if sum(lengths) != sum(own_lengths):
                raise InputError(
                    f"X has {sum(lengths):,} rows but {name} has {sum(own_lengths):,}. They must have the same length."
                )
            own = _cut_again(own, own_lengths, lengths)
        columns.append(own)
    return list(zip(*columns, strict=True))


def _blocks(data: Any) -> tuple[list[Any], tuple[Any, ...]]:
    # Optimised apart, X and y would each get their own copy of a shuffle, and perhaps their own order of rows.
    if not hasattr(data, "chunks") or hasattr(data, "divisions"):
        blocks = data.to_delayed(optimize_graph=False)
        return blocks, (nan,) * len(blocks)
    if data.ndim == 2 and data.numblocks[1] > 1:
        data = data.rechunk({1: -1})
    return data.to_delayed(optimize_graph=False).ravel().tolist(), data.chunks[0]


def _counted(blocks: list[Any], lengths: tuple[Any, ...]) -> tuple[int, ...]:
    import dask

    return dask.compute(*(block.shape[0] for block in blocks)) if isnan(sum(lengths)) else lengths


def _cut_again(blocks: list[Any], lengths: tuple[int, ...], wanted: tuple[int, ...]) -> list[Any]:
    import dask

    starts, edges = np.array([0, *accumulate(lengths)]), [0, *accumulate(wanted)]
    cut = []
    for start, stop in pairwise(edges):
        first = min(int(starts.searchsorted(start, "right")) - 1, len(blocks) - 1)
        pieces = [
            dask.delayed(_rows)(blocks[k], *span) if is_dask(blocks[k]) else _rows(blocks[k], *span)
            for k in range(first, max(int(starts.searchsorted(stop)), first + 1))
            if (span := (max(start - starts[k], 0), stop - starts[k]))
        ]
        cut.append(pieces[0] if len(pieces) == 1 else dask.delayed(np.concatenate)(pieces))
    return cut


def _rows(block: Any, start: int, stop: int) -> Any:
    return np.asarray(block)[start:stop]


def lazily(method: Callable[[Any, Any], Any], X: Any, offset: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """A Dask array of `method(block, its offset)`, which gives an array of `shape` for each row."""
    import dask
    import dask.array as da

    from logitkit import threads

    def scored(number: int, block: Any, offset: Any) -> Any:
        with threads.serial(), naming(f"chunk {number}"):
            return method(block, offset) if block.shape[0] else np.empty((0, *shape), dtype)

    score = dask.delayed(scored, pure=False)
    blocks = aligned_blocks(X, offset=offset)
    lengths = (nan,) * len(blocks) if hasattr(X, "divisions") else X.chunks[0]
    meta = np.empty((0, *shape), dtype)
    return da.concatenate(
        [
            da.from_delayed(score(number, *block), (length, *shape), meta=meta)
            for number, (block, length) in enumerate(zip(blocks, lengths, strict=True))
        ]
    )
