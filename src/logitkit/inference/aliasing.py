"""Which parameters, and which effects, the data determine when some columns are aliased.

A place is a parameter's position in the model's `params`. An aliased parameter is NaN there. Where a crossing of levels
has no rows, the column left out is the last that repeats others. It need not be the empty cell's, so an effect can be
unknown though it rests on no NaN, and known though it does.
"""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.model.model import Model

NOISE = 1e-6  # of the terms of a sum: what rounding leaves of a sum that is zero


def places_of(model: Model, columns: Sequence[int]) -> list[int]:
    """The parameters of some design columns, in every row of coefficients."""
    return [k * model.design.n_columns + j for k in range(model.n_outputs) for j in columns]


def estimated_places(model: Model, columns: Sequence[int]) -> list[int]:
    """`places_of`, without the aliased ones."""
    return [place for place in places_of(model, columns) if not np.isnan(model.params[place])]


def aliased_crossings(model: Model, columns: Ints) -> list[int]:
    """Those of `columns` that are aliased and belong to an interaction."""
    if not np.isnan(model.params).any():
        return []
    design, own = model.design, set(columns.tolist())
    crossed = (j for term in design.terms if len(term.factors) > 1 for j in design.term_columns[term.name])
    return [j for j in crossed if j in own and np.isnan(model.params[j])]


def is_estimable(model: Model, columns: Ints, contrasts: Floats) -> Bools:
    """For contrasts of `params` that give the effect of a variable whose terms have the design's `columns`.

    The contrasts may go on to every group's absorbed effect.
    """
    aliased = [j for j in columns.tolist() if np.isnan(model.params[j])]
    if aliased and model.design.dependencies:
        flat = _flat_directions(model)[: contrasts.shape[1]]
        unrelated = [place for place in places_of(model, aliased) if not flat[place].any()]  # see `dependencies`
        is_unmoved = (np.abs(contrasts @ flat) <= NOISE * np.abs(contrasts) @ np.abs(flat)).all(axis=1)
        return np.asarray(is_unmoved & ~contrasts[:, unrelated].any(axis=1))
    # A file of format version 1 has no dependencies, and without them no effect in an aliased crossing can be trusted.
    in_doubt = contrasts if aliased_crossings(model, columns) else contrasts[:, places_of(model, aliased)]
    return np.asarray(~in_doubt.any(axis=1))


def _flat_directions(model: Model) -> Floats:
    """As columns, changes in `params`, and then in any absorbed effects, that leave every fitted value as it is."""
    relations = np.array(model.design.dependencies).T  # the first row is that of a constant
    in_coef = np.kron(np.eye(model.n_outputs), relations[1 - model.design.intercept :])
    if model.thresholds is None:
        return np.vstack([in_coef, *(group.departures for group in model.groups if group.departures is not None)])
    return np.vstack([in_coef, np.tile(-relations[0], (len(model.thresholds), 1))])
