"""Loops that prepare sparse storage."""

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


@kernel
def count_faults(columns: Ints, row_starts: Ints, start: int, stop: int, last_row: Ints) -> tuple[int, int]:
    """Count the CSR entries whose column is out of range, and those that repeat a column of their row."""
    n_outside = n_repeats = 0
    for row in range(start, stop):
        for entry in range(row_starts[index(row)], row_starts[index(row + 1)]):
            column = columns[index(entry)]
            if 0 <= column < len(last_row):
                n_repeats += last_row[index(column)] == row
                last_row[index(column)] = row
            else:
                n_outside += 1
    return n_outside, n_repeats
