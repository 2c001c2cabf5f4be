"""Which sums of effects the data determine, and one stated choice among the effects that fit equally well.

Two levels are connected if a row has both. Within a connected component of two factors, a constant can be added to
one's effects and taken from the other's. So each factor after the first is paired with the earlier one that gives the
most components, and its lowest level in each component is a reference, with an effect of 0.

For two factors that is all (Abowd, Creecy and Kramarz 2002). More factors can have further dependencies, as age,
period and cohort do. A random vector less its regression on D is a random null vector of D, so the rank of a few of
those counts the dependencies, and each gets one more reference level.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from logitkit.absorbed.factors import Factors
from logitkit.absorbed.hessian import MAX_PROBES, NULL_ENTRY, PROBES_AT_ONCE, Hessian, Pattern
from logitkit.absorbed.projection import Relation
from logitkit.absorbed.pruning import Pruned
from logitkit.arrays import Floats, Ints

N_MIXTURES = 2  # one alone would miss a broken relation by chance, in about one row in 10,000
BROKEN_RELATION = 1e-5  # of an aliased column's size: room for new rows that were stored in single precision
ZERO_COLUMN_SIZE = 1e-12  # a column of zeros has no units, so any value at all should break its relation


class Pairing(NamedTuple):
    """The connected components of two factors, numbered from 0."""

    earlier: int
    later: int
    of_earlier: Ints  # each level's component
    of_later: Ints


class FixedEffects(NamedTuple):
    """Each list has an array for each factor, with an entry for each level that kept some rows."""

    levels: list[Ints]  # the codes, in order
    values: list[Floats]  # the first factor's include the intercept
    n_free: int  # the rank of D
    is_n_free_exact: bool  # otherwise it is an upper bound, and the references leave the values some freedom


class Dependencies(NamedTuple):
    """Random mixtures of all the relations X d + D a = 0 that hold in the fitted rows, with a column for each mixture.

    A new row has a prediction only if it obeys them all, so only if x'd plus its levels' a is 0 in each mixture. They
    are scaled so that rounding leaves that sum under 1 in size. There is no column if no row could break a relation.
    """

    in_columns: Floats
    in_levels: list[Floats]  # for each factor


def identify(
    pruned: Pruned, pattern: Pattern, effects: Floats, relations: list[Relation], n_columns: int
) -> tuple[FixedEffects, Dependencies]:
    factors, spans = pruned.factors, pruned.factors.spans
    pairings = [
        max((Pairing(a, b, *pruned.components[a, b]) for a in range(b)), key=lambda pairing: pairing.of_later.max())
        for b in range(1, len(spans))
    ]
    effects = _normalised(effects, factors, pairings)
    null, further, is_exact = _further_dependencies(pattern, pairings)
    if len(further):
        effects -= null @ np.linalg.lstsq(null[further], effects[further])[0]
        effects[further] = 0.0
    n_references = len(further) + sum(len(_references(pairing)) for pairing in pairings)
    found = FixedEffects(pruned.levels, [effects[span] for span in spans], len(effects) - n_references, is_exact)
    return found, _dependencies(factors, pairings, null if len(further) else None, relations, n_columns)


def _dependencies(
    factors: Factors, pairings: list[Pairing], null: Floats | None, relations: list[Relation], n_columns: int
) -> Dependencies:
    """Of three kinds: between components, among three or more factors, and behind aliased columns."""
    split = [pairing for pairing in pairings if pairing.of_later.any()]
    n_mixtures, random = N_MIXTURES if split or relations or null is not None else 0, np.random.default_rng(0)
    in_columns, in_levels = np.zeros((n_columns, n_mixtures)), np.zeros((sum(factors.sizes), n_mixtures))
    for earlier, later, of_earlier, of_later in split:
        shifts = random.standard_normal((of_later.max() + 1, n_mixtures)) / BROKEN_RELATION
        in_levels[factors.spans[earlier]] += shifts[of_earlier]
        in_levels[factors.spans[later]] -= shifts[of_later]
    if null is not None:
        in_levels += null[:, :n_mixtures] / NULL_ENTRY
    for relation in relations:
        # Rounded to a power of ten, because a model file must not give away how many rows a rare level has.
        size = 10.0 ** np.ceil(np.log10(relation.size or ZERO_COLUMN_SIZE))
        shares = random.uniform(0.5, 1.0, n_mixtures) / (size * BROKEN_RELATION)
        in_columns += np.outer(relation.in_columns, shares)
        in_levels += np.outer(relation.in_levels, shares)
    return Dependencies(in_columns, [in_levels[span] for span in factors.spans])


def _references(pairing: Pairing) -> Ints:
    """The later factor's lowest level in each component."""
    return np.unique(pairing.of_later, return_index=True)[1]


def _normalised(effects: Floats, factors: Factors, pairings: list[Pairing]) -> Floats:
    """The effects with the same sums whose references are 0. A shift disturbs only earlier factors."""
    effects = effects.copy()
    for pairing in reversed(pairings):
        earlier, later = effects[factors.spans[pairing.earlier]], effects[factors.spans[pairing.later]]
        shifts = later[_references(pairing)]
        later -= shifts[pairing.of_later]
        earlier += shifts[pairing.of_earlier]
    return effects


def _further_dependencies(pattern: Pattern, pairings: list[Pairing]) -> tuple[Floats, Ints, bool]:
    """Null vectors of D that are 0 at the references, a level to fix for each, and whether they are all there are."""
    factors, random = pattern.factors, np.random.default_rng(0)
    null, further = np.zeros((sum(factors.sizes), 0)), np.zeros(0, np.intp)
    if len(factors.sizes) < 3:
        return null, further, True
    hessian = Hessian(pattern, np.ones(factors.n_rows))
    while null.shape[1] < MAX_PROBES:
        probes = hessian.null_part(random.standard_normal((len(null), PROBES_AT_ONCE)))
        null = np.hstack([null, _normalised(probes, factors, pairings)])
        triangle, order = qr(null.T, mode="r", pivoting=True)
        further = order[: np.count_nonzero(np.abs(triangle.diagonal()) > NULL_ENTRY)]
        if len(further) <= null.shape[1] - 2:  # with two to spare, a dependency is missed once in 1e12 times
            return null, further, True
    return null, further, False
