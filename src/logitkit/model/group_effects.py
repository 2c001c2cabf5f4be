"""Effects that are looked up by group, random or absorbed, and what they add to a row's linear predictor.

A known group adds its own effects. A new one has, under a random term, an effect that is normal with a mean of zero:
it adds a variance, over which the probability is averaged. Under an absorbed term nothing is known of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Table
from logitkit.design.groups import GroupTerm
from logitkit.design.row_checks import Raises, RowChecks
from logitkit.design.values import MISSING, UNSEEN, as_number
from logitkit.errors import InputError


@dataclass(frozen=True, eq=False)
class GroupEffects:
    term: GroupTerm
    effects: Floats  # [group, column of the term's design]; NaN for a group whose effect has no finite estimate
    covariance: Floats | None = None  # of a random term's effects; None if they are absorbed
    departures: Floats | None = None  # [group, dependency]: what absorbed effects add to `Design.departures`
    # The rest describe all the absorbed terms together, and are held by the first.
    determined: tuple[str, ...] = ()  # see `absorbed_variables`
    mean_effect: float = 0.0  # of the training rows' sums of effects

    def require_covariance(self) -> Floats:
        assert self.covariance is not None
        return self.covariance

    def variances(self, columns: Floats) -> Floats:
        """Of a new group's part of the linear predictor, in each of these rows of the term's design."""
        return np.maximum(np.einsum("nj,nj->n", columns @ self.require_covariance(), columns), 0.0)

    def in_row(self, row: Any) -> tuple[float, float]:
        """The shift and variance of `GroupPart`, in plain Python. Raises ValueError for a row that needs a table."""
        code = self.term.grouping.code(row)
        if code == MISSING or self._slopes is None or self.departures is not None:
            raise ValueError
        values = [1.0] * self.term.design.intercept + [as_number(row[name]) for name in self._slopes]
        if code != UNSEEN:
            return sum(map(mul, values, self.effects[code].tolist())), 0.0
        if self.covariance is None:
            return math.nan, 0.0
        return 0.0, sum(map(mul, values, (sum(map(mul, values, line)) for line in self.covariance.tolist())))

    @cached_property
    def _slopes(self) -> list[str] | None:
        """Their variables, if each is a number as it stands."""
        design = self.term.design
        plain = [name for name in design.plain_columns if design.variables[name] != "date"]
        return plain if len(plain) == len(design.terms) else None


class GroupPart(NamedTuple):
    shift: Floats  # of each row's linear predictor; NaN where the row has none
    variance: Floats | None  # from the random terms in which a row's group is new; None if no row has any
    departures: Floats | float  # [row, dependency], or 0
    reasons: list[Any]  # where nothing raises, arrays that each give some rows' reasons for a NaN


def group_part(groups: Sequence[GroupEffects], table: Table, raises: Raises) -> GroupPart:
    shift, variance, checks, reasons = np.zeros(table.n_rows), np.zeros(table.n_rows), RowChecks(table, raises), []
    departures: Floats | float = 0.0
    for group in groups:
        grouping = group.term.grouping
        for name in grouping.labels:
            if name not in table and group.covariance is not None:
                raise InputError(
                    f"There is no column {name!r}, which gives each row's group. For the average over all groups, fill "
                    "it with a label that the fit did not see."
                )
            checks.check_present(name)
        codes, encoded = grouping.codes(table), group.term.design.encode(table, raises)
        columns, is_new = encoded.dense(), codes == UNSEEN
        of_new = np.full(columns.shape[1], np.nan if group.covariance is None else 0.0)
        effects = np.vstack([group.effects, of_new, np.full_like(of_new, np.nan)]).take(codes, axis=0)  # and MISSING
        shift += np.einsum("nj,nj->n", columns, effects)
        if group.covariance is None:
            unknown = f"the fit has no effect for this group of {grouping.name}"
            checks.report(np.isnan(effects[:, 0]), lambda row, text=unknown: text, "Drop those rows.", tolerated=True)  # type: ignore[misc]
        elif is_new.any():
            variance[is_new] += group.variances(columns[is_new])
        if group.departures is not None:
            departures = departures + group.departures.take(codes.clip(min=0), axis=0)
        reasons.append(encoded.reasons)
    return GroupPart(shift, variance if variance.any() else None, departures, [*reasons, checks.reasons])


def compared_within(groups: Sequence[GroupEffects]) -> str:
    """The groupings that are held fixed when a coefficient compares two rows."""
    return " and ".join(dict.fromkeys(group.term.grouping.name for group in groups))


def absorbed_variables(groups: Sequence[GroupEffects]) -> tuple[str, ...]:
    """Those in interactions or transforms whose own effect is absorbed, as sex is by an effect for each person.

    The interactions are estimated, but no change of such a variable is: it would move the absorbed effects too.
    """
    return groups[0].determined if groups else ()


def refuse_by_random_groups(groups: Sequence[GroupEffects], by: Sequence[str], purpose: str) -> None:
    for grouping in (group.term.grouping for group in groups if group.covariance is not None):
        if grouping.labels.keys() <= set(by):
            raise InputError(
                f"{purpose} averages over the random effects, so by= cannot give a figure for each group of "
                f"{grouping.name}. Use predict or predict_interval, which take a group's own effects."
            )
