"""The sparse columns of a Cholesky factor whose last columns are dense, and are left to LAPACK.

`values` holds the lower triangle by columns. Sparse column j is `values[starts[j]:starts[j + 1]]`, in the sorted
`rows`, with its diagonal first. The dense corner follows as a square. The pattern must already hold all fill-in.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel

index = np.uintp


@kernel
def eliminate(starts: Ints, rows: Ints, n_dense: int, values: Floats) -> None:
    """Overwrite the sparse columns with the factor's, and the dense corner with its Schur complement."""
    n_sparse = len(starts) - 1
    corner = starts[n_sparse] - n_sparse * (n_dense + 1)
    for j in range(n_sparse):
        first, stop = starts[j], starts[j + 1]
        pivot = math.sqrt(values[index(first)])
        values[index(first)] = pivot
        for a in range(first + 1, stop):
            values[index(a)] /= pivot
        for a in range(first + 1, stop):
            column, factor = rows[index(a)], values[index(a)]
            if column >= n_sparse:
                top = corner + column * n_dense
                for b in range(a, stop):
                    values[index(top + rows[index(b)])] -= factor * values[index(b)]
            else:
                place = starts[column]
                for b in range(a, stop):
                    while rows[index(place)] != rows[index(b)]:
                        place += 1
                    values[index(place)] -= factor * values[index(b)]


@kernel
def substitute_forward(starts: Ints, rows: Ints, values: Floats, vectors: Floats) -> None:
    """Solve L x = vector in the sparse columns, for each row of `vectors`."""
    for k in range(len(vectors)):
        x = vectors[k]
        for j in range(len(starts) - 1):
            solved = x[j] / values[index(starts[j])]
            x[j] = solved
            for a in range(starts[j] + 1, starts[j + 1]):
                x[rows[index(a)]] -= values[index(a)] * solved


@kernel
def substitute_back(starts: Ints, rows: Ints, values: Floats, vectors: Floats) -> None:
    """Solve L' x = vector in the sparse columns, given the solution in the dense ones."""
    for k in range(len(vectors)):
        x = vectors[k]
        for j in range(len(starts) - 2, -1, -1):
            rest = x[index(j)]
            for a in range(starts[index(j)] + 1, starts[index(j + 1)]):
                rest -= values[index(a)] * x[rows[index(a)]]
            x[index(j)] = rest / values[index(starts[index(j)])]


@kernel
def invert_in_pattern(starts: Ints, rows: Ints, n_dense: int, values: Floats, inverse: Floats) -> None:
    """Takahashi's recurrence: fill the sparse columns of `inverse`, which start at zero, from its dense corner."""
    n_sparse = len(starts) - 1
    corner = starts[n_sparse] - n_sparse * (n_dense + 1)
    for j in range(n_sparse - 1, -1, -1):
        first, stop = starts[index(j)], starts[index(j + 1)]
        scale, diagonal = 1.0 / values[index(first)], 1.0
        for a in range(first + 1, stop):
            column, factor = rows[index(a)], values[index(a)]
            is_dense = column >= n_sparse
            top = corner + column * n_dense
            place = top + column if is_dense else starts[column]
            total = inverse[index(a)] + inverse[index(place)] * factor
            for b in range(a + 1, stop):
                if is_dense:
                    place = top + rows[index(b)]
                else:
                    while rows[index(place)] != rows[index(b)]:
                        place += 1
                entry = inverse[index(place)]
                total += entry * values[index(b)]
                inverse[index(b)] += entry * factor
            inverse[index(a)] = -total * scale
            diagonal += total * factor
        inverse[index(first)] = diagonal * scale * scale
