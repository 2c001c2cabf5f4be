"""The strata and primary sampling units (PSUs) of a survey, counted over all its rows, used in a fit or not."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.groupings import KEYS, Numbering, groupings
from logitkit.design import Table
from logitkit.design.plans import GROUPINGS
from logitkit.design.values import Level
from logitkit.errors import InputError
from logitkit.matrices.codes import distinct


class Roster(NamedTuple):
    """An entry for each group of `groupings`, in the order of their numbers. Those of a table's parts add up."""

    groups: Ints
    strata: Ints
    sizes: Floats  # in rows
    least_fpc: Floats  # NaN where there is none
    most_fpc: Floats
    labels: dict[int, Level]  # of the strata, for messages

    def __add__(self, other: Any) -> "Roster":
        joined: list[Any] = list(map(np.append, self[:-1], other[:-1]))
        groups, strata, sizes, least, most = joined
        groups, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
        sizes, fpc = np.bincount(places, sizes).astype(np.float64), _extremes(places, len(groups), least, most)
        return Roster(groups, strata[firsts], sizes, *fpc, self.labels | other.labels)


def _extremes(places: Ints, size: int, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
    least, most = np.full((2, size), np.nan)
    if not np.isnan(lows).all():
        np.fmin.at(least, places, lows)
        np.fmax.at(most, places, highs)
    return least, most


def unstratified(n_rows: int) -> Roster:
    """Of a sample that has only weights, in which each row is a PSU."""
    zero, unknown = np.zeros(1, np.int64), np.full(1, np.nan)
    return Roster(zero, zero, np.array([float(n_rows)]), unknown, unknown, {})


def placed_rows(roles: Mapping[str, str], sampled: Table) -> Ints | None:
    """The rows whose stratum and PSU are known, or None if all are. The others have no place in the design."""
    columns = [sampled[roles[role]] for role in GROUPINGS if role in roles]
    missing = [column.missing() for column in columns if not column.complete]
    return np.flatnonzero(~np.any(missing, axis=0)) if missing else None


def roster_of(
    roles: Mapping[str, str], placed: Table, groups: Ints | None, numbering: Numbering, has_frequencies: bool
) -> Roster:
    """`groups` is the table's `groupings`."""
    numbers, places = distinct(np.zeros(placed.n_rows, np.intp) if groups is None else groups[:, 0])
    strata: Ints = np.zeros(len(numbers), np.int64)
    labels = {}
    if "strata" in roles:
        examples = np.empty(len(numbers), np.intp)  # a row of each group
        examples[places] = np.arange(placed.n_rows)
        column = placed[roles["strata"]].take(examples)
        strata = numbering.of_labels(column)
        met, firsts = np.unique(strata, return_index=True)
        labels = dict(zip(met.tolist(), map(column.cell, firsts.tolist()), strict=True))
    copies = np.nan_to_num(placed[roles["weights"]].numbers, nan=1.0) if has_frequencies else None
    fpc = placed[roles["fpc"]].numbers if "fpc" in roles else np.full(1, np.nan)
    sizes = np.bincount(places, copies).astype(np.float64)
    return Roster(numbers, strata, sizes, *_extremes(places, len(numbers), fpc, fpc), labels)


def roster_of_part(roles: Mapping[str, str], sampled: Table, has_frequencies: bool) -> Roster | None:
    placed = sampled.select(sampled, placed_rows(roles, sampled))
    if not placed.n_rows:
        return None
    return roster_of(roles, placed, groupings("survey", roles, placed, KEYS), KEYS, has_frequencies)


class Strata:
    """Each stratum's number of PSUs, and the share of the population's PSUs that those are."""

    def __init__(self, roster: Roster, roles: Mapping[str, str]) -> None:
        numbers, self.of_group = distinct(roster.strata)
        self.roles, self.labels = roles, [roster.labels.get(number) for number in numbers.tolist()]
        self.n_psus = np.bincount(self.of_group, None if "cluster" in roles else roster.sizes)
        least, most = _extremes(self.of_group, len(numbers), roster.least_fpc, roster.most_fpc)
        for stratum in np.flatnonzero(most > least * (1 + 1e-9)):
            raise InputError(
                f"Column {roles['fpc']!r} is both {least[stratum]:g} and {most[stratum]:g} in {self.name(stratum)}. "
                "fpc= must be the same throughout a stratum: its number of PSUs in the population."
            )
        # As in R's survey package, an fpc that is nowhere above 1 is the sampling fraction itself.
        with np.errstate(divide="ignore"):
            self.fractions = np.nan_to_num(self.n_psus / most if (most > 1).any() else most)
        for stratum in np.flatnonzero(self.fractions > 1):
            raise InputError(
                f"Column {roles['fpc']!r} is {most[stratum]:g} in {self.name(stratum)}, which has "
                f"{self.n_psus[stratum]:,.0f} PSUs in the sample alone. fpc= must be the number of PSUs in the "
                "population, or else in every stratum the fraction of them that was sampled."
            )

    def name(self, stratum: Any) -> str:
        if "strata" not in self.roles:
            return "the sample"
        return f"stratum {self.labels[stratum]!r} of {self.roles['strata']!r}"

    def variance_factors(self) -> Floats:
        """(1 - f) n / (n - 1), for n PSUs that are a fraction f of the population's."""
        return (1 - self.fractions) * self.n_psus / np.maximum(self.n_psus - 1, 1)

    def refuse_single_psus(self, is_used: Any) -> None:
        """One that was certain to be sampled adds no variance, and nor does one with no row in the fit."""
        lonely = np.flatnonzero(is_used & (self.n_psus < 2) & (self.fractions < 1))
        if len(lonely) and "strata" not in self.roles:
            raise InputError(
                "Every row is in the same cluster, and clustered errors need at least two. Check cluster=."
            )
        if len(lonely):
            first = min(lonely, key=lambda stratum: str(self.labels[stratum]))
            others = f" (and in {len(lonely) - 1:,} more)" if len(lonely) > 1 else ""
            raise InputError(
                f"There is only one PSU in {self.name(first)}{others}, so its variance cannot be estimated. Merge it "
                "with a similar stratum or, if that PSU was certain to be sampled, give it an fpc= of 1."
            )
