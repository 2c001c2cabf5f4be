"""Sums of rows within groups, which cluster-robust covariances are made of."""

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index


@kernel
def add_by_group(dense: Floats, centre: Floats, start: int, groups: Ints, values: Floats, totals: Floats) -> None:
    """Add values[i] times [1, dense[start + i] - centre] to the row of `totals` for groups[i]."""
    for i in range(len(groups)):
        row, group, value = index(start + i), index(groups[i]), values[i]
        totals[group, 0] += value
        for j in range(len(centre)):
            totals[group, index(j + 1)] += value * (dense[row, j] - centre[j])
