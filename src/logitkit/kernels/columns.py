"""Loops of the lasso that work column by column."""

from logitkit.arrays import Floats, Ints
from logitkit.kernels.compile import kernel
from logitkit.kernels.products import index


@kernel
def copy_columns(
    values: Floats,
    columns: Ints,
    row_starts: Ints,
    places: Ints,
    new_values: Floats,
    new_columns: Ints,
    new_starts: Ints,
) -> None:
    """Copy the CSR entries whose column has a place. The others are written too, and overwritten, to spare a branch."""
    n_kept = 0
    for i in range(len(row_starts) - 1):
        for k in range(row_starts[i], row_starts[i + 1]):
            place = places[index(columns[index(k)])]
            new_values[index(n_kept)], new_columns[index(n_kept)] = values[index(k)], place
            n_kept += place >= 0
        new_starts[i + 1] = n_kept


@kernel
def descend_coordinates(
    hessian: Floats,
    x: Floats,
    gradient: Floats,
    terms: tuple[Floats, Floats, Floats, Floats],
    enough: float,
    n_sweeps: int,
) -> tuple[float, float]:
    """Minimise a penalised quadratic in one coordinate after another, updating `x` and the quadratic's `gradient`.

    Stops after a sweep that gains `enough` or less. Returns the gain of all sweeps, and of the last.
    """
    lasso, ridge, lower, upper = terms
    total = gain = 0.0
    for _ in range(n_sweeps):
        gain = 0.0
        for j in range(len(x)):
            curvature = hessian[j, j] + ridge[j]
            if not curvature > 0:
                continue
            pull = hessian[j, j] * x[j] - gradient[j]
            size = max(abs(pull) - lasso[j], 0.0) / curvature
            new = min(max(size if pull > 0 else 0.0 - size, lower[j]), upper[j])
            step = new - x[j]
            if step != 0:
                gain += step * (pull - 0.5 * curvature * (new + x[j])) - lasso[j] * (abs(new) - abs(x[j]))
                x[j] = new
                for k in range(len(x)):
                    gradient[k] += step * hessian[j, k]
        total += gain
        if gain <= enough:
            break
    return total, gain
