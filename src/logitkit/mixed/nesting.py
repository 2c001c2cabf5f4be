"""Which terms are nested in which, and the order of terms and rows that follows from it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Ints
from logitkit.errors import InputError
from logitkit.mixed.terms import RandomTerm
from logitkit.tuning import MIXED_BLOCK_ROWS

MAX_CROSSED_EFFECTS = 6_000  # their dense matrix then has 290 MB, and each evaluation takes seconds


class Nesting(NamedTuple):
    """Terms by their places in the caller's list. Each term of the `chain` is nested in the next."""

    chain: list[int]
    crossed: list[int]
    is_one_factor: bool


def enclosing_groups(inner: RandomTerm, outer: RandomTerm) -> Ints:
    """For each inner group, the outer group of one of its rows."""
    enclosing = np.zeros(inner.n_groups, np.intp)
    enclosing[inner.codes] = outer.codes
    return enclosing


def is_nested(inner: RandomTerm, outer: RandomTerm) -> bool:
    return inner.codes is outer.codes or np.array_equal(enclosing_groups(inner, outer)[inner.codes], outer.codes)


def find_nesting(terms: Sequence[RandomTerm]) -> Nesting:
    """Choose the chain with the most effects, since they cost linear time and the others cubic."""
    n_seen = [int(np.count_nonzero(np.bincount(term.codes))) for term in terms]

    def n_effects(chosen: list[int]) -> int:
        return sum(n_seen[k] * len(terms[k].columns) for k in chosen)

    chains: list[list[int]] = []
    for k in sorted(range(len(terms)), key=lambda k: (n_seen[k], -k)):
        enclosing = [chain for chain in chains if is_nested(terms[k], terms[chain[0]])]
        chains.append([k, *max(enclosing, key=n_effects, default=[])])
    chain = max(chains, key=n_effects)
    crossed = [k for k in range(len(terms)) if k not in chain]
    if n_effects(crossed) > MAX_CROSSED_EFFECTS:
        raise InputError(
            f"{' and '.join(terms[k].name for k in crossed)} would add {n_effects(crossed):,} random effects that are "
            f"crossed with {terms[chain[0]].name}, and the limit is {MAX_CROSSED_EFFECTS:,}. Merge or drop rare "
            "groups, or absorb the factors as fixed effects."
        )
    return Nesting(chain, crossed, not crossed and n_seen[chain[0]] == n_seen[chain[-1]])


def independent_blocks(chain: Sequence[RandomTerm], may_split: bool) -> list[Ints]:
    """Row numbers, with each group's rows together, in blocks that share no group of the chain."""
    keys = chain[0].codes
    if len(chain) > 1:
        by_ancestry = np.lexsort([enclosing_groups(chain[0], outer) for outer in chain[1:]])
        keys = np.argsort(by_ancestry)[keys]
    # NumPy has a radix sort for 16 bits, so wider keys are sorted by one such digit at a time.
    order = np.argsort(keys.astype(np.uint16), kind="stable")
    if chain[0].n_groups > 1 << 16:
        order = order[np.argsort((keys[order] >> 16).astype(np.uint16), kind="stable")]
    if not may_split or len(order) < MIXED_BLOCK_ROWS // 2:
        return [order]
    n_blocks = 2 * -(-len(order) // (2 * MIXED_BLOCK_ROWS))  # an even number
    bounds = run_bounds(chain[-1].codes[order])
    cuts = np.unique(bounds[np.searchsorted(bounds, np.arange(n_blocks + 1) * len(order) // n_blocks)])
    return [order[start:stop] for start, stop in pairwise(cuts)]


def run_bounds(codes: Ints) -> Ints:
    """Where each run of equal codes starts, and then where the last one ends."""
    return np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1], [True]]))
