"""Recognise the separation that pruning cannot: by columns, or by three or more factors together.

On separated data Newton's method approaches the likelihood's supremum, where some rows are fitted perfectly and the
others overlap. A coefficient then has a finite estimate exactly if the overlapping rows determine it.

Geyer (2009), Likelihood inference in exponential families and directions of recession.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.absorbed.hessian import MAX_PROBES, NULL_ENTRY, PROBES_AT_ONCE, Hessian, Pattern
from logitkit.absorbed.newton import Minimum, weight_unit
from logitkit.absorbed.projection import WorkingColumns
from logitkit.arrays import Bools, Floats, Ints
from logitkit.engine.separation import list_names
from logitkit.errors import SeparationError
from logitkit.matrices import Matrix

PERFECT_SLOPE = 1e-9  # a row that pulls less than this on the gradient is fitted perfectly,
PERFECT_MISS = 1e-4  # unless that is only because its weight is small
SUSPECT_SLOPE = 1e-6  # over `newton.LIMIT_DECREMENT`, about the pull left in rows that the effects separate
ZERO_MARGIN = 1e-8  # of a direction's largest change in eta
CLEAR_MARGIN = 1e-2  # of the same; a row with less is left for the next fit to judge


def perfectly_fitted(local: Any, slope: float = PERFECT_SLOPE) -> Bools:
    chunk, pulls = local.chunk, np.abs(local.slopes)
    is_perfect = pulls < slope * weight_unit(chunk)
    if is_perfect.any():
        is_perfect &= (pulls < PERFECT_MISS * chunk.weights_or_ones()) & (chunk.y * (1 - chunk.y) == 0)
    return is_perfect


def refuse_separating_columns(
    matrix: Matrix, rows: Ints, columns: WorkingColumns, coef: Floats, is_perfect: Bools, names: Sequence[str]
) -> None:
    """`columns` were made from these `rows` of `matrix`, and `coef` is where Newton's method ended."""
    kept = columns.kept
    overlap = WorkingColumns(matrix.select(kept), rows, columns.pattern, [names[j] for j in kept.tolist()])
    spreads = overlap.values.std(axis=0)
    if not (relations := overlap.drop_aliased(1.0 * ~is_perfect)):
        return
    involved = np.flatnonzero(np.any([relation.in_columns for relation in relations], axis=0))
    found = kept[involved[np.argsort(-np.abs(coef[kept] * spreads)[involved])]].tolist()
    raise SeparationError(
        f"There is no finite estimate for {list_names([names[j] for j in found])}: with the "
        f"absorbed effects, the model predicts {is_perfect.sum():,} of {len(rows):,} rows perfectly, and the other "
        "rows say nothing about that. Firth's remedy is not available with absorbed effects. Drop or coarsen the first "
        "term named, or absorb fewer factors."
    )


def separated_by_effects(pattern: Pattern, local: Any, minimum: Minimum) -> Bools:
    """Rows that some direction in the effects fits ever better, while it fits none worse.

    Such a direction leaves the overlapping rows alone. A linear program looks for one among the null vectors of their
    D that come from the fitted effects, the last step and some random vectors. The next fit finds any rows left.
    """
    factors, is_separated = pattern.factors, np.zeros(pattern.factors.n_rows, bool)
    if len(factors.sizes) < 3:  # pruning has found them all
        return is_separated
    is_suspect = perfectly_fitted(local, SUSPECT_SLOPE)
    if not is_suspect.any():
        return is_separated
    from scipy.optimize import linprog

    hessian, rows = Hessian(pattern, 1.0 * ~is_suspect), np.flatnonzero(is_suspect)
    suspects, signs = factors.part(rows), 2 * local.chunk.y[rows, None] - 1
    probes = np.column_stack([minimum.effects, minimum.last_step])
    probes /= np.abs(probes).max(axis=0, initial=1e-300)
    margins, random = np.zeros((len(rows), 0)), np.random.default_rng(0)
    while margins.shape[1] < MAX_PROBES:
        margins = np.hstack([margins, signs * suspects.matvec(hessian.null_part(probes))])
        basis, sizes, _ = np.linalg.svd(margins, full_matrices=False)
        basis = basis[:, sizes > NULL_ENTRY]
        if basis.shape[1] <= margins.shape[1] - 3:
            break
        probes = random.standard_normal((len(probes), PROBES_AT_ONCE))
    if not basis.size:
        return is_separated
    basis /= np.abs(basis).max()
    limits = np.repeat([1.0, ZERO_MARGIN], len(rows))
    found = linprog(-basis.sum(axis=0), np.vstack([basis, -basis]), limits, bounds=(None, None))
    if found.success:
        is_separated[rows] = basis @ found.x > CLEAR_MARGIN
    return is_separated
