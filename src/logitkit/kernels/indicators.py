"""The products of a factor's indicator columns D with a C-ordered array. `codes` has each row's level."""

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel, step
from logitkit.kernels.products import index
from logitkit.kernels.simd import load, prefetch, splat, store

AHEAD = 16  # rows: levels come in no order, so each one's line is asked for before it is needed


@step
def _add_row(source: Floats, row: int, scale: float, target: Floats, target_row: int) -> None:
    p = source.shape[1]
    whole, scales = p - p % 4, splat(scale)
    for j in range(0, whole, 4):
        store(target, target_row * p + j, load(target, target_row * p + j) + load(source, row * p + j) * scales)
    for j in range(whole, p):
        target[index(target_row), index(j)] += source[index(row), index(j)] * scale


@step
def _ask_for_level(by_level: Floats, codes: Ints, row: int) -> None:
    start = codes[index(min(row + AHEAD, len(codes) - 1))] * by_level.shape[1]
    prefetch(by_level, start)
    prefetch(by_level, start + by_level.shape[1] - 1)


@kernel
def add_to_levels(codes: Ints, weights: Floats, by_row: Floats, by_level: Floats) -> None:
    """by_level += D' diag(weights) by_row."""
    for i in range(len(codes)):
        _ask_for_level(by_level, codes, i)
        _add_row(by_row, i, weights[i], by_level, codes[i])


@kernel
def subtract_from_rows(codes: Ints, by_level: Floats, by_row: Floats) -> None:
    """by_row -= D by_level."""
    for i in range(len(codes)):
        _ask_for_level(by_level, codes, i)
        _add_row(by_level, codes[i], -1.0, by_row, i)


@kernel
def add_between_levels(codes: Ints, weights: Floats, other_codes: Ints, other: Floats, by_level: Floats) -> None:
    """by_level += D' diag(weights) E other, where E has the indicators of another factor."""
    for i in range(len(codes)):
        _ask_for_level(by_level, codes, i)
        _ask_for_level(other, other_codes, i)
        _add_row(other, other_codes[i], weights[i], by_level, codes[i])
