"""Odds ratios as a paper reports them: contrasts between values of a variable, never one per basis column.

Each variable has some pairs of values, such as the reference level and another. A pair has a ratio at every crossing of
the values of the `others`, the variables that it interacts with. `part` is the design of the terms that read it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Design, as_table
from logitkit.design.variables import (
    by_variable,
    has_learnt_bins,
    involving,
    is_linear,
    level_codes,
    levels_of,
    require_variables,
    shown,
)
from logitkit.errors import InputError
from logitkit.inference.aliasing import is_estimable
from logitkit.inference.descriptions import crossed_totals, whole_if_possible
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import limits
from logitkit.inference.variable_values import curve_ends, reference_first, require_dict, rounded_quartiles, value_of
from logitkit.model.group_effects import compared_within
from logitkit.model.model import Model

RATIOS = {"logit": "odds_ratio", "log": "risk_ratio", "cloglog": "hazard_ratio"}  # by link
REFERENCE = " (reference)"
BINS_NOTE = "no limits for learnt bins: use cut() or C()"
RATIO_OF_RATIOS = "a ratio of ratios, since the variable's own effect is absorbed"
MAX_ENTRIES = 50_000_000  # rows of the table times the parameters; a plain category is always within it


class _Pair(NamedTuple):
    """Two values of a variable that a ratio compares."""

    label: str
    start: Any
    end: Any
    is_level: bool = False  # whether it speaks of the rows whose value is `end`, and not of all


class _Block(NamedTuple):
    """One variable's rows of the table."""

    labels: list[tuple[str, str, str | None]]  # the variable, its pair of values, and the others' values
    columns: Ints  # the design's columns that read the variable
    changes: Floats  # [row, one of `columns`]
    counts: Floats  # [row, class]
    crossings: list[dict[str, Any]]  # the others' values in each row
    is_binned: bool  # whether limits are withheld, since the ratios rest on weights of evidence
    is_unknown: bool  # whether absorbed effects leave them all undetermined
    is_ratio_of_ratios: bool  # whether each is divided by the ratio at another variable's reference level

    def notes(self) -> list[str | None]:
        """For each row. A reference row has none."""
        cautions = {RATIO_OF_RATIOS: self.is_ratio_of_ratios, BINS_NOTE: self.is_binned}
        note = "; ".join(text for text, applies in cautions.items() if applies)
        return [note if note and row.any() else None for row in self.changes]


def odds_ratios(
    estimates: Estimates,
    per: Mapping[str, Any],
    between: Mapping[str, Any],
    at: Mapping[str, Any],
    level: float,
    method: Any,
    variables: Sequence[str] | None = None,
) -> dict[str, Any]:
    design, kind = by_variable(estimates.model.design), ratio_name(estimates)
    for option, names in {"per=": per, "between=": between, "at=": at}.items():
        require_dict(option, names)
        require_variables(design, option, names)
    wanted = design.variables if variables is None else variables
    found = (_block(estimates, design, name, per.get(name), between.get(name), at) for name in wanted)
    return _table(estimates, [block for block in found if block is not None], kind, level, method)


def ratios_of(
    estimates: Estimates, name: str, unit: Any, ends: Any, level: float
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """One variable's rows of `odds_ratios`, and in each the values of the variables that it interacts with."""
    if name in estimates.absorbed_variables:
        raise InputError(f"The effect of {name!r} is absorbed. For its interactions, use odds_ratios.")
    block = _block(estimates, by_variable(estimates.model.design), name, unit, ends, {})
    if block is None:
        raise InputError(f"This result holds no typical values of {name!r} to compare. Give two by between=.")
    return _table(estimates, [block], ratio_name(estimates), level, None), block.crossings * estimates.model.n_outputs


def _table(estimates: Estimates, blocks: list[_Block], kind: str, level: float, method: Any) -> dict[str, Any]:
    model = estimates.model
    tables = [_ratios(estimates, output, block, level, method) for output in range(model.n_outputs) for block in blocks]
    ratio, lower, upper, p = np.concatenate([np.empty((0, 4)), *tables]).T
    counts = np.concatenate([np.empty((0, model.family.n_classes)), *(block.counts for block in blocks)])
    table = _labels(model, [row for block in blocks for row in block.labels], counts)
    if model.groups:
        table["within"] = [compared_within(model.groups)] * len(ratio)
    table[kind] = ratio
    if estimates.root is not None:
        table |= {"lower": lower, "upper": upper, "p": p}
    notes = [note for block in blocks for note in block.notes()]
    return table | {"note": notes * model.n_outputs} if any(notes) else table


def is_ratio_of_ratios(note: Any) -> bool:
    """From a row's note, which may be missing."""
    return isinstance(note, str) and note.startswith(RATIO_OF_RATIOS)


def readable_ratios(estimates: Estimates, level: float = 0.95) -> dict[str, Any]:
    """The columns of `odds_ratios`, per `readable_units`."""
    return odds_ratios(estimates, readable_units(estimates), {}, {}, level, None)


def readable_units(estimates: Estimates) -> dict[str, float]:
    """A power of ten for each number of very wide or narrow spread, so that no ratio is 1.000."""
    design, per = by_variable(estimates.model.design), {}
    for name, description in estimates.descriptions.items():
        if (spread := description.spread) and not 0.5 <= spread < 50 and is_linear(involving(design, name)[0], name):
            per[name] = 10.0 ** math.floor(math.log10(spread))
    return per


def ratio_name(estimates: Estimates) -> str:
    link = estimates.model.family.link.name
    if link not in RATIOS:
        raise InputError(
            f"A {link} coefficient is not the log of a ratio, so there are no odds ratios. Use margins or risks."
        )
    return RATIOS[link]


# Which values are compared


def _pairs_of(estimates: Estimates, part: Design, name: str, unit: Any, ends: Any) -> Iterator[_Pair]:
    """`part` has the terms that read the variable. `unit` and `ends` are what per= and between= say of it."""
    if ends is not None:
        if unit is not None or np.asarray(ends, object).ndim != 1 or len(ends) < 2:
            raise InputError(
                f"between= needs two or more values for {name!r}, as in (30, 50), and it cannot also be in per=."
            )
        start, *others = (value_of(part, name, value) for value in ends)
        yield from (_between(part, name, start, end) for end in others)
    elif unit is not None:
        if not is_linear(part, name):
            raise InputError(
                f"The effect of {name!r} is not the same for every step, so per= cannot apply. Use between=."
            )
        if not (isinstance(unit, Real) and math.isfinite(unit) and unit):
            raise InputError(f"per= needs a number other than 0 for {name!r}, not {unit!r}.")
        yield _per(part, name, float(unit))
    elif name not in estimates.descriptions:  # text that the formula only compares, or a column of a huge sparse matrix
        if is_linear(part, name):
            yield _per(part, name, 1.0)
    elif (quartiles := rounded_quartiles(estimates, name)) is None:
        reference, *others = reference_first(part, name)
        yield _Pair(shown(part, name, reference) + REFERENCE, reference, reference, True)
        yield from (_Pair(shown(part, name, level), reference, level, True) for level in others)
    elif is_linear(part, name):
        yield _per(part, name, 1.0)
    else:
        yield _between(part, name, *curve_ends(quartiles))


def _values_at(estimates: Estimates, design: Design, name: str, at: Mapping[str, Any]) -> list[Any]:
    """The values of a variable at which those it interacts with are reported."""
    if name in at:
        return [value_of(design, name, x) for x in (at[name] if np.ndim(at[name]) else [at[name]])]
    if name not in estimates.descriptions:
        raise InputError(f"This result holds no typical value of {name!r} to report the ratios at. Give one by at=.")
    quartiles = rounded_quartiles(estimates, name)
    return list(levels_of(design, name)) if quartiles is None else quartiles[2:3]


def _per(design: Design, name: str, unit: float) -> _Pair:
    days = (" day" if unit == 1 else " days") if design.variables[name] == "date" else ""
    return _Pair(f"per {unit:g}{days}", 0.0, unit)


def _between(design: Design, name: str, start: Any, end: Any) -> _Pair:
    return _Pair(f"{shown(design, name, end)} vs {shown(design, name, start)}", start, end)


# From pairs to contrasts, counts and ratios


def _block(
    estimates: Estimates, design: Design, name: str, unit: Any, ends: Any, at: Mapping[str, Any]
) -> _Block | None:
    part, columns = involving(design, name)
    if not (pairs := list(_pairs_of(estimates, part, name, unit, ends))):
        return None
    others = {other: _values_at(estimates, design, other, at) for other in part.variables if other != name}
    n_rows = len(pairs) * math.prod(map(len, others.values()))
    if n_rows * len(columns) > MAX_ENTRIES:
        raise InputError(f"{name!r} would have too many ratios. Fix the variables it interacts with by at=.")
    if not n_rows:
        return None
    changes, against = _changes(part, others, name, pairs), {}
    if (other := _needs_reference(estimates, name, part, columns, changes, others)) is not None:
        reference, *levels = reference_first(part, other)
        others[other] = [value for value in others[other] if value != reference] or levels
        at_reference = others | {other: [reference] * len(others[other])}
        changes = _changes(part, others, name, pairs) - _changes(part, at_reference, name, pairs)
        against[other] = f" vs {shown(design, other, reference)}"
    phrases = [
        [f"{other} = {shown(design, other, value)}{against.get(other, '')}" for value in values]
        for other, values in others.items()
    ]
    labels = [(name, pair.label, ", ".join(where) or None) for where in product(*phrases) for pair in pairs]
    counts = np.mean([_counts(each, part, others, name, pairs) for each in estimates.members], axis=0)
    crossings = [dict(zip(others, values, strict=True)) for values in product(*others.values()) for _ in pairs]
    is_unknown = name in estimates.absorbed_variables and not against
    is_binned = estimates.root is not None and has_learnt_bins(design, name)
    return _Block(labels, columns, changes, counts, crossings, is_binned, is_unknown, bool(against))


def _changes(part: Design, others: dict[str, list[Any]], name: str, pairs: list[_Pair]) -> Floats:
    """How going from each pair's start to its end moves the columns of `part`, at each crossing of the others."""
    *crossed, repeated = zip(*product(*others.values(), pairs), strict=True)
    fixed = {other: list(values) for other, values in zip(others, crossed, strict=True)}
    ends = part.encode(fixed | {name: [pair.end for pair in repeated]}, "all").dense()
    return ends - part.encode(fixed | {name: [pair.start for pair in repeated]}, "all").dense()


def _needs_reference(
    estimates: Estimates, name: str, part: Design, columns: Ints, change: Floats, others: dict[str, Any]
) -> str | None:
    """The variable against whose reference level these changes must be reported, if strata or groups absorb them.

    A chooser's income is the same for every mode of travel, so it has no effect on one mode alone. What it changes is
    the odds of a mode against the reference mode.
    """
    model = estimates.model
    candidates = [other for other, values in others.items() if _are_levels(estimates, part, other, values)]
    if model.is_matched:
        candidates = [other for other in candidates if _varies_within_strata(model, other)]
    is_absorbed = name in estimates.absorbed_variables
    if model.is_matched and np.isnan(model.params[columns]).any():
        is_absorbed |= not is_estimable(model, columns, _contrasts(model, columns, change[change.any(axis=1)])).any()
    return candidates[0] if is_absorbed and candidates else None


def _varies_within_strata(model: Model, name: str) -> bool:
    """Whether its own columns, those of the term with the fewest factors, have any estimate."""
    design = by_variable(model.design)
    term = min(design.terms_reading[name], key=lambda term: len(term.factors))
    return not np.isnan(model.params[design.term_columns[term.name]]).all()


def _contrasts(model: Model, places: Ints, changes: Floats) -> Floats:
    contrasts = np.zeros((len(changes), len(model.params)))
    contrasts[:, places] = changes
    return contrasts


def _counts(estimates: Estimates, part: Design, others: dict[str, list[Any]], name: str, pairs: list[_Pair]) -> Floats:
    """For each ratio, the total of each class in the rows with its levels. A number's value selects no rows."""
    axes = others | {name: [pair.end for pair in pairs]}
    is_level = {other: _are_levels(estimates, part, other, values) for other, values in others.items()}
    is_level[name] = pairs[0].is_level
    wanted = {key: level_codes(part, key, as_table({key: axes[key]})) for key in axes if is_level[key]}
    totals: Any = estimates.statistics.reported_counts
    if len(wanted) == 1:
        ((key, codes),) = wanted.items()
        totals = np.array(estimates.descriptions[key].counts)[codes]
    elif wanted:
        totals = None if estimates.dataset is None else crossed_totals(estimates.dataset, wanted)
    n_classes = len(estimates.statistics.class_totals)
    if totals is None or others.keys() - estimates.descriptions.keys():
        totals = np.full(n_classes, np.nan)
    else:
        totals = np.reshape(totals, [*(len(axes[key]) if is_level[key] else 1 for key in axes), n_classes])
    return np.broadcast_to(totals, [*map(len, axes.values()), n_classes]).reshape(-1, n_classes)


def _are_levels(estimates: Estimates, part: Design, name: str, values: list[Any]) -> bool:
    has_levels = name in estimates.descriptions and estimates.descriptions[name].quartiles is None
    return has_levels and (name in part.categories or set(values) <= {0, 1})


def _labels(model: Model, rows: list[tuple[str, str, str | None]], counts: Floats) -> dict[str, Any]:
    copies, labels = model.n_outputs, dict[str, Any]()
    if model.family.has_baseline_class:
        labels["class"] = [label for label in model.class_labels[1:] for _ in rows]
    labels |= {"variable": [row[0] for row in rows] * copies, "level": [row[1] for row in rows] * copies}
    if any(where for _, _, where in rows):
        labels["at"] = [where for _, _, where in rows] * copies
    counts = whole_if_possible(counts)
    labels["n"] = np.tile(counts.sum(axis=1), copies)
    return labels if model.family.is_ordered else labels | {"events": counts[:, 1:].T.ravel()}


def _ratios(estimates: Estimates, output: int, block: _Block, level: float, method: Any) -> Floats:
    """The ratio, its limits and its p-value. A reference row has only the ratio."""
    model, columns, changes = estimates.model, block.columns, block.changes
    table, places = np.full((len(changes), 4), np.nan), output * model.design.n_columns + columns
    is_aliased = np.isnan(model.params[places])
    if estimates.root is None and not is_aliased.any():  # a penalised category may be too wide for a table of contrasts
        table[:, 0] = changes @ model.params[places]
    else:
        contrasts, moves = _contrasts(model, places, changes), changes.any(axis=1)
        if is_aliased.any():  # an unknown contrast is made to involve an aliased parameter, and a known one not to
            contrasts[:, places[is_aliased]] = ~is_estimable(model, columns, contrasts)[:, None]
        table[:, 0] = estimates.values_of(contrasts)
        if estimates.root is not None and not block.is_binned:
            table[moves, 1:] = limits(estimates, level, method, contrasts[moves])
    if block.is_unknown:
        table[changes.any(axis=1)] = np.nan
    with np.errstate(over="ignore"):
        table[:, :3] = np.exp(table[:, :3])
    return table
