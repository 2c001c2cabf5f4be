"""A whole number for each row's cluster, stratum, or crossing of those."""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Ints
from logitkit.design import Table
from logitkit.design.columns import EXACT, Column
from logitkit.design.plans import clusters_in
from logitkit.matrices.codes import distinct


class Numbering(NamedTuple):
    of_labels: Callable[[Column], Ints]
    of_pairs: Callable[[Ints, Ints], Ints]


def crossings(n_ways: int) -> list[tuple[int, ...]]:
    """Each way of clustering, and then each intersection of them."""
    return [ways for size in range(1, n_ways + 1) for ways in combinations(range(n_ways), size)]


def groupings(cov: str | None, roles: Mapping[str, str], table: Table, numbering: Numbering) -> Ints | None:
    """The groups within which a covariance adds up scores, with a column for each grouping.

    A survey has one: its PSUs, which are nested in strata whatever their labels, or its strata if each row is a PSU.
    Clusters have one for each of `crossings`.
    """
    is_stratified = cov == "survey" and "strata" in roles
    names = [roles["strata"], *clusters_in(roles)] if is_stratified else clusters_in(roles)
    if not names:
        return None
    numbers = [numbering.of_labels(table[name]) for name in names]
    wanted = crossings(len(names))[-1:] if is_stratified else crossings(len(names))
    return np.column_stack([reduce(numbering.of_pairs, [numbers[way] for way in ways]) for ways in wanted])


def group_codes(groups: Column) -> Ints:
    """From 0, without gaps."""
    codes = groups.coded[0].astype(np.intp, copy=False)
    if groups.levels is None:  # numbers are coded without gaps already
        return codes.copy()
    return (np.cumsum(np.bincount(codes) > 0) - 1).take(codes)


def _pair_codes(first: Ints, second: Ints) -> Ints:
    return distinct(first * (int(second.max()) + 1) + second)[1]


def _keys(labels: Column) -> Ints:
    """Text is hashed; numbers are kept apart exactly."""
    if labels.levels is None:
        if labels.values.dtype.kind != "f":
            return labels.values.astype(np.int64)
        values = labels.numbers
        is_whole = (values == np.rint(values)) & (np.abs(values) <= EXACT)
        return np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64), values.view(np.int64))
    import polars as pl

    keys = pl.Series(list(map(str, labels.levels)), dtype=pl.String).hash(0).to_numpy().astype(np.int64)
    for code, level in enumerate(labels.levels if labels.kind != "text" else ()):
        if not isinstance(level, str) and abs(level) < 2**64:
            keys[code] = _keys(Column("number", np.array([level])))[0]
    return keys[labels.values]


def _pair_keys(first: Ints, second: Ints) -> Ints:
    import polars as pl

    return pl.DataFrame({"first": first, "second": second}).hash_rows(0).to_numpy().astype(np.int64)


CODES = Numbering(group_codes, _pair_codes)  # from 0, for a table that is whole
KEYS = Numbering(_keys, _pair_keys)  # of 64 bits, the same for a label in any part of a table
