"""The pieces that an encoder hands over to be stored as one matrix."""

from typing import NamedTuple, TypeAlias

from logitkit.arrays import Floats, Ints


class Indicators(NamedTuple):
    """`width` columns with at most one non-zero per row: `values[i]` (or 1) in column `codes[i]`; none if -1."""

    codes: Ints
    width: int
    values: Floats | None = None


# An array is one column of shape (n,) or several of shape (n, k).
Block: TypeAlias = Floats | Indicators
