"""Pairing the rows of X with those of y, the weights and the offset: whole, or in a Dask collection's partitions.

Dask is imported only once one of its collections has been met.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise
from math import isnan, nan
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError

DISK_SHUFFLE = re.compile("diskshuffle")  # whose order of rows is that in which threads finish
ANY_SHUFFLE = re.compile("(?:disk|task|simple)shuffle|shuffle-transfer|hash-join")


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_dask_frame(data: Any) -> bool:
    """A frame or a series, whose rows have an index."""
    return is_dask(data) and hasattr(data, "divisions")


def refuse_dask(X: Any, purpose: str, way_out: str) -> None:
    if is_dask(X):
        raise InputError(f"{purpose} needs every row in memory, so it takes no Dask collection. {way_out}")


@contextmanager
def naming(part: str) -> Iterator[None]:
    """Say which part of the data an error is about, since its rows are counted within that part."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"In {part}: {error}") if part else error) from None


def per_row(name: str, values: Any, n_rows: int) -> Floats | None:
    if values is None:
        return None
    try:
        array = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values, np.float64
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers, with none missing ({error}).") from None
    if array.ndim == 0:
        array = np.full(n_rows, array)
    if array.ndim != 1:
        raise InputError(f"{name} must have one number per row, but its shape is {array.shape}. Flatten it.")
    require_length(name, array, n_rows)
    if not np.isfinite(array).all():
        row = int(np.argmin(np.isfinite(array)))
        raise InputError(f"{name} is {array[row]} in row {row}. Drop or fill the rows with NaN or infinity.")
    return np.ascontiguousarray(array)


def require_aligned(**arguments: Any) -> None:
    """Rows are paired by position, which is a silent mistake if pandas objects label them differently."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    kinds = (pandas.Series, pandas.DataFrame)
    indexed = [(name, value.index) for name, value in arguments.items() if isinstance(value, kinds)]
    if isinstance(arguments.get("X"), kinds):  # a Dask series beside it will be computed whole
        indexed += [(name, x.index.compute()) for name, x in arguments.items() if is_dask_frame(x)]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise InputError(
                f"The pandas indexes of {indexed[0][0]} and {name} differ, so their rows may not correspond. "
                f"Align them with .loc, or pass {name}.to_numpy() to pair rows by position."
            )


def require_length(name: str, values: Any, n_rows: int) -> None:
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows:,} rows but {name} has {len(values):,}. They must have the same length.")


def aligned_blocks(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """For each block of X's rows: that block, then the same rows of each of the others. A single number is repeated."""
    if getattr(X, "ndim", None) != 2:
        raise InputError("X must be a Dask array with two dimensions, or a Dask frame. Reshape it to (rows, columns).")
    blocks, lengths = _blocks(X)
    columns = [blocks]
    for name, other in others.items():
        if not is_dask(other) and np.ndim(other) == 0:
            columns.append([other] * len(blocks))
            continue
        own, own_lengths = _blocks(other)
        if _shuffles(own[0], DISK_SHUFFLE) != _shuffles(blocks[0], DISK_SHUFFLE):
            raise InputError(
                f"X and {name} do not come from one run of a Dask shuffle (as in merge, sort_values and set_index), "
                "and each run orders the rows differently. Pass columns of the same Dask frame, or persist() that "
                "frame before you cut arrays from it."
            )
        have_indexes = is_dask_frame(X) and (is_dask_frame(other) or hasattr(other, "iloc"))
        if not (have_indexes or is_dask(other)) and (_shuffles(blocks[0], ANY_SHUFFLE) or _was_sorted_on_entry(X)):
            raise InputError(
                f"Dask has reordered X's rows (as dd.from_pandas, merge and set_index do), and {name} has no index to "
                f"show which rows it goes with. Put {name} in the frame first, and pass it as one of its columns."
            )
        is_unknown = isnan(sum(lengths) + sum(own_lengths))
        if not (is_dask(other) and len(own) == len(blocks) and (is_unknown or own_lengths == lengths)):
            lengths, own_lengths = _counted(blocks, lengths), _counted(own, own_lengths)
            if sum(lengths) != sum(own_lengths):
                raise InputError(
                    f"X has {sum(lengths):,} rows but {name} has {sum(own_lengths):,}. They must have the same length."
                )
            own = _cut_again(own, own_lengths, lengths)
        if have_indexes:
            own = _checked_against(blocks, own, name, is_numbered=not is_dask(other) and _counts_from_zero(other.index))
        columns.append(own)
    return list(zip(*columns, strict=True))


def _shuffles(block: Any, kind: re.Pattern[str]) -> set[Any]:
    """The names of the shuffles that a block comes from."""
    names = {key[0] if isinstance(key, tuple) else key for key in block.__dask_graph__()} if is_dask(block) else ()
    return {name for name in names if kind.search(str(name))}


def _was_sorted_on_entry(X: Any) -> bool:
    """Whether `dd.from_pandas` put the rows in the order of their index. Only Dask's private record can tell."""
    sources = [step for step in X.expr.walk() if type(step).__name__ == "FromPandas"] if is_dask_frame(X) else []
    return any(source.frame is not source.operand("frame") for source in sources)


def _counts_from_zero(index: Any) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def _checked_against(blocks: list[Any], own: list[Any], name: str, is_numbered: bool) -> list[Any]:
    """Another argument's pieces, as arrays, once their indexes are found to be those of X's blocks."""
    import dask

    def checked(block: Any, piece: Any) -> Any:
        # A frame that was read from files numbers each partition's rows from 0.
        is_positional = is_numbered and _counts_from_zero(block.index)
        if len(block) == len(piece) and not (is_positional or block.index.equals(piece.index)):
            raise InputError(
                f"The indexes of X and {name} differ, so their rows may not correspond: dd.from_pandas, for one, "
                f"sorts rows by their index. Put {name} in the frame first, and pass it as a column of the Dask frame."
            )
        return np.asarray(piece)

    check = dask.delayed(checked, pure=False)
    return [check(block, piece) for block, piece in zip(blocks, own, strict=True)]


def _blocks(data: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """The blocks and their lengths, which a frame does not know. What is in memory is one block."""
    if not is_dask(data):
        return [data if hasattr(data, "iloc") else np.asarray(data)], (len(data),)
    # Optimised apart, X and y would each get their own copy of a shuffle, and perhaps their own order of rows.
    if is_dask_frame(data):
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
        cut.append(pieces[0] if len(pieces) == 1 else dask.delayed(_joined)(pieces))
    return cut


def _rows(block: Any, start: int, stop: int) -> Any:
    return block.iloc[start:stop] if hasattr(block, "iloc") else np.asarray(block)[start:stop]


def _joined(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    return np.concatenate(pieces)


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
    lengths = (nan,) * len(blocks) if is_dask_frame(X) else X.chunks[0]
    meta = np.empty((0, *shape), dtype)
    return da.concatenate(
        [
            da.from_delayed(score(number, *block), (length, *shape), meta=meta)
            for number, (block, length) in enumerate(zip(blocks, lengths, strict=True))
        ]
    )
