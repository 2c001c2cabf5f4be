"""Which sums of effects the data determine, and one stated choice among the effects that fit equally well.

Two levels are connected if a row has both. Within a connected component of two factors, a constant can be added to
one's effects and taken from the other's. So each factor after the first is paired with the earlier one that gives the
most components, and its lowest level in each component is a reference, with an effect of 0.

For two factors that is all (Abowd, Creecy and Kramarz 2002). More factors can have further dependencies, as age,
period and cohort do. A random vector less its regression on D is a random null vector of D, so the rank of a few of
those counts the dependencies, and each gets one more reference level.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from logitkit.absorbed import tuning
from logitkit.absorbed.factors import Factors
from logitkit.absorbed.hessian import Hessian, Pattern
from logitkit.absorbed.pruning import Pruned
from logitkit.arrays import Bools, Floats, Ints


class Pairing(NamedTuple):
    """The connected components of two factors, numbered from 0."""

    earlier: int
    later: int
    of_earlier: Ints  # each level's component
    of_later: Ints


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """Each list has an array for each factor, with an entry for each level that kept some rows."""

    levels: list[Ints]  # the codes, in order
    values: list[Floats]  # the first factor's include the intercept
    is_reference: list[Bools]
    pairings: list[Pairing]  # one for each factor after the first
    null_vectors: list[Floats]  # a few columns: random mixtures of the dependencies that no pairing shows
    n_free: int  # the rank of D
    is_n_free_exact: bool  # otherwise it is an upper bound, and the references leave the values some freedom

    def sums(self, codes: Sequence[Ints]) -> Floats:
        """Each row's sum of effects. NaN if a level is unknown or dropped, or the data do not determine the sum."""
        places = [np.minimum(own.searchsorted(new), len(own) - 1) for own, new in zip(self.levels, codes, strict=True)]
        is_known = np.all([own[at] == new for own, at, new in zip(self.levels, places, codes, strict=True)], axis=0)
        for earlier, later, of_earlier, of_later in self.pairings:
            is_known &= of_earlier[places[earlier]] == of_later[places[later]]
        factors = Factors(places, [len(own) for own in self.levels])
        is_known &= (np.abs(factors.matvec(np.concatenate(self.null_vectors))) < tuning.NULL_ENTRY).all(axis=1)
        return np.where(is_known, factors.matvec(np.concatenate(self.values)), np.nan)


def identify(pruned: Pruned, pattern: Pattern, effects: Floats) -> FixedEffects:
    factors, spans = pruned.factors, pruned.factors.spans
    pairings = [
        max((Pairing(a, b, *pruned.components[a, b]) for a in range(b)), key=lambda pairing: pairing.of_later.max())
        for b in range(1, len(spans))
    ]
    is_reference = np.zeros(len(effects), bool)
    for pairing in pairings:
        is_reference[spans[pairing.later]][_references(pairing)] = True
    effects = _normalised(effects, factors, pairings)
    null, further, is_exact = _further_dependencies(pattern, pairings)
    if len(further):
        effects -= null @ np.linalg.lstsq(null[further], effects[further])[0]
        is_reference[further], effects[further] = True, 0.0
    null = null[:, : tuning.PROBES_AT_ONCE if len(further) else 0].copy()
    values, null_vectors = [effects[span] for span in spans], [null[span] for span in spans]
    references = [is_reference[span] for span in spans]
    return FixedEffects(pruned.levels, values, references, pairings, null_vectors, int((~is_reference).sum()), is_exact)


def _references(pairing: Pairing) -> Ints:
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
    while null.shape[1] < tuning.MAX_PROBES:
        probes = hessian.null_part(random.standard_normal((len(null), tuning.PROBES_AT_ONCE)))
        null = np.hstack([null, _normalised(probes, factors, pairings)])
        triangle, order = qr(null.T, mode="r", pivoting=True)
        further = order[: np.count_nonzero(np.abs(triangle.diagonal()) > tuning.NULL_ENTRY)]
        if len(further) <= null.shape[1] - 2:  # with two to spare, a dependency is missed once in 1e12 times
            return null, further, True
    return null, further, False
