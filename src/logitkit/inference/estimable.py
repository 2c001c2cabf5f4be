"""Which effects the data determine where an interaction has aliased columns, as when a crossing of levels has no rows.

The column left out is the last that repeats others. It need not be the empty cell's, so an effect can be unknown
though it rests on no NaN, and known though it does.
"""

import numpy as np

from logitkit import engine
from logitkit.arrays import Bools, Floats, Ints
from logitkit.inference.training import Training, to_public
from logitkit.objective import Cholesky
from logitkit.result import Result
from logitkit.result.wald import places_of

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
    if result.training is None:  # only the rows can tell
        return is_known & ~contrasts.any(axis=1)
    flat = _flat_directions(result.training, crossings)
    return is_known & (np.abs(contrasts @ flat) <= NOISE * np.abs(contrasts) @ np.abs(flat)).all(axis=1)


def _flat_directions(training: Training, crossings: list[int]) -> Floats:
    """For each aliased column, the change in `params` that raises it and leaves every fitted value as it is."""
    problem, aliased = training.problem, np.array(crossings) + (training.settings.model == "ordinal")
    with engine.computing(problem):
        centred, kept = problem.objective(), np.flatnonzero(~training.fit.aliased)
        (gram,) = centred.source.total(lambda chunk: (chunk.matrix.gram(np.ones(chunk.matrix.n_rows)),))
    factor, sizes, centre = Cholesky(gram[np.ix_(kept, kept)]), np.sqrt(gram.diagonal()), centred.basis.centre
    directions = []
    for column in aliased.tolist():
        change = np.zeros(len(gram))
        change[kept], change[column] = -factor.solve(gram[kept, column]), 1.0
        change[np.abs(change) * sizes < NOISE * sizes[column]] = 0.0
        if abs(change[0] - change @ centre) < NOISE * (np.abs(change) @ np.abs(centre)):
            change[0] = np.add.reduce(change * centre)  # so that the caller's intercept stays exactly as it is
        for output in range(problem.family.n_outputs):
            directions.append(np.zeros(centred.n_params))
            problem.family.coef(directions[-1])[output] = change
    return to_public(centred, np.array(directions).T)
