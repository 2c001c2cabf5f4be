"""Pull the non-zeros out of a dense array's mostly empty columns."""

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index


@kernel
def split_rows(
    X: Floats, start: int, full: Ints, empty: Ints, dense: Floats, counts: Ints, values: Floats, columns: Ints
) -> int:
    """Copy the `full` columns of `len(counts)` rows to `dense`, and list the non-zeros of the `empty` ones.

    Returns their number, or -1 if they do not fit in `values`.
    """
    n_entries = 0
    for i in range(len(counts)):
        row, before = index(start + i), n_entries
        if n_entries + len(empty) > len(values):
            return -1
        for j in range(len(full)):
            dense[row, j] = X[row, full[j]]
        for j in range(len(empty)):
            # Written always and kept only if non-zero: a branch here would be mispredicted at every entry.
            values[index(n_entries)], columns[index(n_entries)] = X[row, empty[j]], j
            n_entries += X[row, empty[j]] != 0
        counts[i] = n_entries - before
    return n_entries
