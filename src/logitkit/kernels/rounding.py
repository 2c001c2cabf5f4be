"""A copy in single precision. NumPy takes twice as long to subtract and convert."""

from typing import Any

from logitkit.arrays import Floats
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index


@kernel
def write_centred(storage: Any, first: int, copy: Floats) -> None:
    """Write the dense columns less their centre, as row `first` onward of `copy`, which is laid out as they are."""
    dense, by_rows, centre, _, start, stop = storage
    if by_rows:
        for i in range(stop - start):
            for j in range(len(centre)):
                copy[index(first + i), j] = dense[index(start + i), j] - centre[j]
        return
    for j in range(len(centre)):
        for i in range(stop - start):
            copy[j, index(first + i)] = dense[j, index(start + i)] - centre[j]
