"""Odds ratios as a paper reports them: contrasts between values of a variable, never one per basis column."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Design, as_table
from logitkit.design.variables import by_variable, involving, is_linear, level_codes, require_variables, shown
from logitkit.errors import InputError
from logitkit.inference.estimable import is_estimable
from logitkit.inference.steps import Step, reference_first, settings_of, steps_of
from logitkit.inference.wald import estimates_of, inference
from logitkit.result.result import Result

RATIOS = {"logit": "odds_ratio", "log": "risk_ratio", "cloglog": "hazard_ratio"}
MAX_ENTRIES = 50_000_000  # rows of the table times the parameters; a plain category is always within it


def odds_ratios(
    fit: Result, per: Mapping[str, Any], between: Mapping[str, Any], at: Mapping[str, Any], level: float, method: Any
) -> dict[str, Any]:
    kind = ratio_name(fit)
    design = by_variable(fit.design)
    for option, names in {"per=": per, "between=": between, "at=": at}.items():
        if not isinstance(names, Mapping):
            raise InputError(f"{option} must be a dict keyed by variable, as in per={{'age': 10}}, not {names!r}.")
        require_variables(design, option, names)
    rows: list[tuple[str, str, str | None]] = []
    changes: list[tuple[Any, Floats]] = []
    counts: list[Floats] = [np.empty((0, len(fit.statistics.class_totals)))]
    for name in design.variables:
        part, columns = involving(design, name)
        steps = list(steps_of(fit, part, name, per.get(name), between.get(name)))
        others = {other: settings_of(fit, design, other, at) for other in part.variables if steps and other != name}
        n_rows = len(steps) * math.prod(map(len, others.values()))
        if n_rows * len(columns) > MAX_ENTRIES:
            raise InputError(f"{name!r} would have too many ratios. Fix the variables it interacts with by at=.")
        if not n_rows:
            continue
        change, against = _changes(part, others, name, steps), {}
        if fit.is_matched and (other := _needs_reference(fit, part, columns, change, others)):
            reference, *levels = reference_first(part, other)
            others[other] = [x for x in others[other] if x != reference] or levels
            at_reference = others | {other: [reference] * len(others[other])}
            change = _changes(part, others, name, steps) - _changes(part, at_reference, name, steps)
            against[other] = f" vs {shown(design, other, reference)}"
        phrases = ([f"{x} = {shown(design, x, value)}{against.get(x, '')}" for value in others[x]] for x in others)
        changes.append((columns, change))
        counts.append(_counts(fit, part, others, name, steps))
        rows += [(name, step.label, ", ".join(where) or None) for where in product(*phrases) for step in steps]
    tables = [_estimates(fit, k, columns, x, level, method) for k in range(fit.n_outputs) for columns, x in changes]
    ratio, lower, upper, p = np.concatenate([np.empty((0, 4)), *tables]).T
    limits = {} if fit.root is None else {"lower": lower, "upper": upper, "p": p}
    return _labels(fit, rows, np.concatenate(counts)) | {kind: ratio} | limits


def _changes(part: Design, others: dict[str, list[Any]], name: str, steps: list[Step]) -> Floats:
    """How each step moves the columns of `part`, at each crossing of the other variables' values."""
    *settings, repeated = zip(*product(*others.values(), steps), strict=True)
    fixed = {other: list(values) for other, values in zip(others, settings, strict=True)}
    ends = part.encode(fixed | {name: [step.end for step in repeated]}, "all").dense()
    return ends - part.encode(fixed | {name: [step.start for step in repeated]}, "all").dense()


def _needs_reference(fit: Result, part: Design, columns: Ints, change: Floats, others: dict[str, Any]) -> str | None:
    """The variable against whose reference level a conditional model must report these changes, if any.

    A chooser's income is the same for every mode of travel, so it has no effect on one mode alone. What it changes is
    the odds of a mode against the reference mode.
    """
    moving = change[change.any(axis=1)]
    if not np.isnan(fit.params[columns]).any() or is_estimable(fit, columns, _contrasts(fit, columns, moving)).any():
        return None
    candidates = [other for other, values in others.items() if _are_levels(fit, part, other, values)]
    return next((other for other in candidates if _varies_within_strata(fit, other)), None)


def _varies_within_strata(fit: Result, name: str) -> bool:
    """Whether its own columns, those of the term with the fewest factors, have any estimate."""
    design = by_variable(fit.design)
    term = min(design.terms_reading[name], key=lambda term: len(term.factors))
    return not np.isnan(fit.params[design.term_columns[term.name]]).all()


def _contrasts(fit: Result, places: Ints, changes: Floats) -> Floats:
    contrasts = np.zeros((len(changes), len(fit.params)))
    contrasts[:, places] = changes
    return contrasts


def readable_ratios(fit: Result, level: float = 0.95) -> dict[str, Any]:
    """The columns of `odds_ratios`. A number of very wide or narrow spread is per a power of ten, so none is 1.000."""
    design, per = by_variable(fit.design), {}
    for name, description in fit.descriptions.items():
        if (spread := description.spread) and not 0.5 <= spread < 50 and is_linear(involving(design, name)[0], name):
            per[name] = 10.0 ** math.floor(math.log10(spread))
    return odds_ratios(fit, per, {}, {}, level, None)


def ratio_name(fit: Result) -> str:
    if fit.link not in RATIOS:
        raise InputError(
            f"A {fit.link} coefficient is not the log of a ratio, so there are no odds ratios. Use margins."
        )
    return RATIOS[fit.link]


def _counts(fit: Result, part: Design, others: dict[str, list[Any]], name: str, steps: list[Step]) -> Floats:
    """For each ratio, the total of each class in the rows with its levels. A number's value selects no rows."""
    axes = others | {name: [step.end for step in steps]}
    is_level = {other: _are_levels(fit, part, other, values) for other, values in others.items()}
    is_level[name] = steps[0].is_level
    wanted = {key: level_codes(part, key, as_table({key: axes[key]})) for key in axes if is_level[key]}
    totals: Any = fit.statistics.class_counts or fit.statistics.class_totals
    if len(wanted) == 1:
        ((key, codes),) = wanted.items()
        totals = np.array(fit.descriptions[key].counts)[codes]
    elif wanted:
        from logitkit.inference.crossings import crossed_totals

        totals = crossed_totals(fit, wanted)
    n_classes = len(fit.statistics.class_totals)
    if totals is None or others.keys() - fit.descriptions.keys():
        totals = np.full(n_classes, np.nan)
    else:
        totals = np.reshape(totals, [*(len(axes[key]) if is_level[key] else 1 for key in axes), n_classes])
    return np.broadcast_to(totals, [*map(len, axes.values()), n_classes]).reshape(-1, n_classes)


def _are_levels(fit: Result, part: Design, name: str, values: list[Any]) -> bool:
    has_levels = name in fit.descriptions and fit.descriptions[name].quartiles is None
    return has_levels and (name in part.categories or set(values) <= {0, 1})


def _labels(fit: Result, rows: list[tuple[str, str, str | None]], counts: Floats) -> dict[str, Any]:
    copies, labels = fit.n_outputs, dict[str, Any]()
    if fit.model == "multinomial":
        labels["class"] = [str(label) for label in (fit.classes or ())[1:] for _ in rows]
    labels |= {"variable": [row[0] for row in rows] * copies, "level": [row[1] for row in rows] * copies}
    if any(where for _, _, where in rows):
        labels["at"] = [where for _, _, where in rows] * copies
    if (counts % 1 == 0).all() and counts.sum() < 2**53:
        counts = counts.astype(np.int64)
    labels["n"] = np.tile(counts.sum(axis=1), copies)
    return labels if fit.model == "ordinal" else labels | {"events": counts[:, 1:].T.ravel()}


def _estimates(fit: Result, output: int, columns: Any, changes: Floats, level: float, method: Any) -> Floats:
    """The ratio, its limits and its p-value. A reference row has only the ratio."""
    table, places = np.full((len(changes), 4), np.nan), output * fit.design.n_columns + columns
    is_aliased = np.isnan(fit.params[places])
    if fit.root is None and not is_aliased.any():  # a penalised category may be too wide for a table of contrasts
        table[:, 0] = changes @ fit.params[places]
    else:
        contrasts, moves = _contrasts(fit, places, changes), changes.any(axis=1)
        if is_aliased.any():  # a NaN in play marks the unknown
            contrasts[:, places[is_aliased]] = ~is_estimable(fit, columns, contrasts)[:, None]
        table[:, 0] = estimates_of(fit, contrasts)
        if fit.root is not None:
            table[moves, 1:] = inference(fit, level, method, contrasts[moves])
    with np.errstate(over="ignore"):
        table[:, :3] = np.exp(table[:, :3])
    return table
