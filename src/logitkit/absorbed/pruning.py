"""Drop the rows that the effects alone can fit perfectly. In the limit they say nothing about anything else.

A level whose outcome never varies is the usual case. With two factors there is one more. Draw an arrow from a row's
first level to its second if it has an event, and back if it has a non-event. The effects are finite exactly if every
arrow lies on a cycle, so the rows to drop are those between strongly connected components.

Fischer (1981), On the existence and uniqueness of maximum-likelihood estimates in the Rasch model.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from logitkit.absorbed.factors import Factors
from logitkit.arrays import Bools, Floats, Ints
from logitkit.errors import InputError
from logitkit.matrices.codes import distinct

MAX_PRUNING_ROUNDS = 10  # each reads all rows; the search of the graph ends a longer cascade in one pass

Components = dict[tuple[int, int], tuple[Ints, Ints]]  # for a pair of factors, the component of each one's levels


class Pruned(NamedTuple):
    rows: Ints  # those kept
    factors: Factors  # on those rows, renumbered so that every level has one
    levels: list[Ints]  # each kept level's code as it was given
    components: Components
    n_constant_levels: list[int]  # for each factor; a level is counted under the first factor that drops its rows
    n_constant_rows: list[int]
    n_separated_rows: int


def start_from(codes: list[Ints], rows: Ints, n_jobs: int | None) -> Pruned:
    """The state before any pruning, in which only `rows` count."""
    is_whole = len(rows) == len(codes[0])
    levels, places = zip(*(distinct(own if is_whole else own[rows]) for own in codes), strict=True)
    factors = Factors(places, [len(own) for own in levels], n_jobs)
    return Pruned(rows, factors, list(levels), {}, [0] * len(codes), [0] * len(codes), 0)


def prune(state: Pruned, y: Floats) -> Pruned:
    """`y` is the share of events in all the given rows."""
    has_event, has_non_event = y > 0, y < 1
    while True:
        state = _without_constant_levels(state, has_event, has_non_event)
        codes, sizes, components = state.factors.codes, state.factors.sizes, {}
        outcomes = has_event[state.rows], has_non_event[state.rows]
        is_separated = np.zeros(len(state.rows), bool)
        for a, b in combinations(range(len(codes)), 2):
            labels = _strong_components(codes[a], codes[b] + sizes[a], sizes[a] + sizes[b], *outcomes)
            components[a, b] = of_a, of_b = labels[: sizes[a]], labels[sizes[a] :]
            if labels.any():
                is_separated |= of_a[codes[a]] != of_b[codes[b]]
        if not is_separated.any():
            return state._replace(components=components)
        state = without_separated(state, is_separated)


def without_separated(state: Pruned, is_separated: Bools) -> Pruned:
    return _keep(state, ~is_separated)._replace(n_separated_rows=state.n_separated_rows + int(is_separated.sum()))


def _without_constant_levels(state: Pruned, has_event: Bools, has_non_event: Bools) -> Pruned:
    codes, sizes = state.factors.codes, state.factors.sizes
    n_levels, n_rows = list(state.n_constant_levels), list(state.n_constant_rows)
    # 1 for non-events alone, 2 for events alone, 3 for both, and 0 once a row is dropped
    kinds = (has_non_event + 2 * has_event.view(np.uint8))[state.rows]
    n_unchanged = 0
    for turn in range(MAX_PRUNING_ROUNDS * len(codes)):
        k = turn % len(codes)
        counts = np.bincount(4 * codes[k] + kinds, minlength=4 * sizes[k]).reshape(-1, 4)
        is_constant = (counts[:, 3] == 0) & ((counts[:, 1] == 0) != (counts[:, 2] == 0))
        n_unchanged += 1
        if is_constant.any():
            n_levels[k] += int(is_constant.sum())
            n_rows[k] += int(counts[is_constant, 1:].sum())
            kinds *= (~is_constant).take(codes[k])
            n_unchanged = 1
        if n_unchanged == len(codes):
            break
    state = state._replace(n_constant_levels=n_levels, n_constant_rows=n_rows)
    return state if kinds.all() else _keep(state, kinds > 0)


def _keep(state: Pruned, is_kept: Bools) -> Pruned:
    if not is_kept.any():
        raise InputError(
            "The absorbed effects alone fit every row perfectly, as when the outcome never varies within a level, so "
            "no row is left to estimate from. Absorb fewer or coarser factors."
        )
    kept = start_from(list(state.factors.codes), np.flatnonzero(is_kept), state.factors.n_jobs)
    levels = [given[met] for given, met in zip(state.levels, kept.levels, strict=True)]
    return state._replace(rows=state.rows[kept.rows], factors=kept.factors, levels=levels)


def _strong_components(first: Ints, second: Ints, n_nodes: int, has_event: Bools, has_non_event: Bools) -> Ints:
    """Each arrow is packed into one integer, tail first, since NumPy sorts those faster than SciPy sorts pairs."""
    arrows = np.append((first << 32 | second).compress(has_event), (second << 32 | first).compress(has_non_event))
    # One arrow out of each node and one into it often connect them all, which spares sorting the rest.
    few = np.zeros((2, n_nodes), np.int64)
    few[0][arrows >> 32], few[1][arrows & 0xFFFFFFFF] = arrows, arrows
    labels = _labels(few.ravel(), n_nodes)
    return _labels(arrows, n_nodes) if labels.any() else labels


def _labels(arrows: Ints, n_nodes: int) -> Ints:
    arrows.sort()
    arrows = arrows[np.append(True, arrows[1:] != arrows[:-1])]
    starts = arrows.searchsorted(np.arange(n_nodes + 1) << 32).astype(np.int32)
    graph = csr_array((np.ones(len(arrows)), arrows.astype(np.int32), starts), shape=(n_nodes, n_nodes))
    return connected_components(graph, connection="strong")[1]
