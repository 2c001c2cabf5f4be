"""Which effects the data determine where an interaction has aliased columns, as when a crossing of levels has no rows.

The column left out is the last that repeats others. It need not be the empty cell's, so an effect can be unknown
though it rests on no NaN, and known though it does.
"""

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.inference.wald import places_of
from logitkit.result.result import Result

NOISE = 1e-6


def aliased_crossings(result: Result, columns: Ints) -> list[int]:
    """Those of `columns` that are aliased and belong to an interaction."""
    if result.n_params == len(result.params):
        return []
    design, own = result.design, set(columns.tolist())
    crossed = (j for term in design.terms if len(term.factors) > 1 for j in design.term_columns[term.name])
    return [j for j in crossed if j in own and np.isnan(result.params[j])]


def is_estimable(result: Result, columns: Ints, contrasts: Floats) -> Bools:
    """For contrasts of `params` that give the effect of a variable whose terms have the design's `columns`."""
    crossings = aliased_crossings(result, columns)
    others = places_of(result, [j for j in columns.tolist() if np.isnan(result.params[j]) and j not in crossings])
    is_known: Bools = np.count_nonzero(contrasts[:, others], axis=1) == 0
    if not crossings:
        return is_known
    if not result.design.dependencies:  # a file of format version 1 has none
        return is_known & ~contrasts.any(axis=1)
    flat = _flat_directions(result)
    return is_known & (np.abs(contrasts @ flat) <= NOISE * np.abs(contrasts) @ np.abs(flat)).all(axis=1)


def _flat_directions(result: Result) -> Floats:
    """As columns, changes in `params` that leave every fitted value as it is."""
    relations = np.array(result.design.dependencies).T
    in_coef = np.kron(np.eye(result.n_outputs), relations[1 - result.design.intercept :])
    if result.thresholds is None:
        return in_coef
    return np.vstack([in_coef, np.tile(-relations[0], (len(result.thresholds), 1))])
