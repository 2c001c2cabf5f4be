"""Recognise the separation that pruning cannot: by columns, or by three or more factors together.

On separated data Newton's method approaches the likelihood's supremum, where some rows are fitted perfectly and the
others overlap. A coefficient then has a finite estimate exactly if the overlapping rows determine it.

Geyer (2009), Likelihood inference in exponential families and directions of recession.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.absorbed import tuning
from logitkit.absorbed.factors import Factors
from logitkit.absorbed.newton import unit_of
from logitkit.absorbed.projection import WorkingColumns
from logitkit.arrays import Bools, Floats, Ints
from logitkit.errors import SeparationError
from logitkit.matrices import Matrix

NAMES_SHOWN = 5


class SeparatedColumns(SeparationError):
    """`columns` have no finite estimate; the one that moves eta most is first. `rows` are fitted perfectly."""

    columns: tuple[int, ...]
    rows: Ints


def perfectly_fitted(local: Any) -> Bools:
    chunk, pulls = local.chunk, np.abs(local.slopes)
    is_perfect = pulls < tuning.PERFECT_SLOPE * unit_of(chunk)
    if is_perfect.any():
        is_perfect &= (pulls < tuning.PERFECT_MISS * chunk.weights_or_ones()) & (chunk.y * (1 - chunk.y) == 0)
    return is_perfect


def refuse_separating_columns(
    matrix: Matrix, rows: Ints, columns: WorkingColumns, coef: Floats, is_perfect: Bools, names: Sequence[str]
) -> None:
    """`columns` were made from these `rows` of `matrix`, and `coef` is where Newton's method ended."""
    kept = columns.kept
    overlap = WorkingColumns(matrix.select(kept), rows, columns.pattern, [names[j] for j in kept])
    spreads = overlap.values.std(axis=0)
    if not (dependencies := overlap.drop_aliased(1.0 * ~is_perfect)):
        return
    involved = np.unique(np.concatenate(dependencies))
    found = kept[involved[np.argsort(-np.abs(coef[kept] * spreads)[involved])]].tolist()
    others = f" and {len(found) - NAMES_SHOWN:,} more" if len(found) > NAMES_SHOWN else ""
    error = SeparatedColumns(
        f"There is no finite estimate for {', '.join(repr(names[j]) for j in found[:NAMES_SHOWN])}{others}: with the "
        f"absorbed effects, the model predicts {is_perfect.sum():,} of {len(rows):,} rows perfectly, and the other "
        "rows say nothing about that. Drop or coarsen the first term named, or absorb fewer factors."
    )
    error.columns, error.rows = tuple(found), rows[is_perfect]
    raise error


def separated_by_effects(factors: Factors, y: Floats, direction: Floats, is_perfect: Bools) -> Bools:
    """The rows that a `direction` in the effects fits ever better, provided that it fits none worse."""
    change = factors.matvec(direction)
    margins = np.where(y == 1, change, np.where(y == 0, -change, -np.abs(change)))
    zero = tuning.ZERO_MARGIN * margins.max()
    # A margin that is only just over zero is left for the next fit to judge.
    return (margins > 1_000 * zero) & is_perfect & (margins.min() > -zero)
