"""What each effect means, in plain words. They speak of association, never of cause."""

import math
from collections import defaultdict
from typing import Any

from logitkit.design.variables import by_variable, shown
from logitkit.inference.ratios import RATIOS, REFERENCE, is_ratio_of_ratios
from logitkit.model.model import Model
from logitkit.render import Relabelling, digits_for, format_number, rows_of

MAX_PER_VARIABLE = 8
QUANTITIES = {"logit": "the odds of {} are", "log": "the risk of {} is", "cloglog": "the hazard of {} is"}

Row = dict[str, Any]


def sentences(model: Model, table: dict[str, Any], level: float) -> dict[str, list[str]]:
    """By variable, from the table of ratios or, for a link that has none, of average marginal effects."""
    said: dict[str, list[str]] = defaultdict(list)
    references: dict[str, str] = {}
    design, labels = by_variable(model.design), Relabelling(None, [model.design])
    for row in rows_of(table):
        variable = row["variable"]
        name = row["variable"] = labels.name(variable)
        if model.family.link.name not in RATIOS:
            factor = design.categories.get(variable)
            reference = shown(design, variable, factor.levels[factor.reference] if factor else False)
            said[name].append(_of_margin(model, row, reference, level))
        elif row["level"].endswith(REFERENCE):
            references[name] = row["level"].removesuffix(REFERENCE)
        else:
            said[name].append(_of_ratio(model, row, references.get(name), level))
    for lines in said.values():
        if len(lines) > MAX_PER_VARIABLE + 1:
            lines[MAX_PER_VARIABLE:] = [f"The table has {len(lines) - MAX_PER_VARIABLE:,} more."]
    return dict(said)


def _of_ratio(model: Model, row: Row, reference: str | None, level: float) -> str:
    name, step, ratio = row["variable"], row["level"], row[RATIOS[model.family.link.name]]
    if reference is not None:
        change = f"when {name} is {step} rather than {reference}"
    elif step.startswith("per "):
        change = f"for each rise of {step.removeprefix('per ')} in {name}"
    else:
        change = f"when {name} is {step.replace(' vs ', ' rather than ', 1)}"
    if row.get("within"):
        change += f", {'given the effect of' if model.has_random_effects else 'within the same'} {row['within']}"
    quantity = QUANTITIES[model.family.link.name].format(_event(model, row))
    if math.isnan(ratio):
        sentence = f"the change {change} cannot be told apart from the other terms."
    elif is_ratio_of_ratios(row.get("note")):
        kind = RATIOS[model.family.link.name].replace("_", " ")
        limits = _limits(row, f"ratio of {kind}s", ratio, 1.0, level)
        subject = f"the {kind} of {_event(model, row)} {change}{',' if row.get('within') else ''}"
        sentence = f"{subject} is {_size(ratio)}{limits}"
    else:
        sentence = f"{quantity} {_size(ratio)} {change}{_limits(row, 'ratio', ratio, 1.0, level)}"
    return f"Where {row['at']}, {sentence}" if row.get("at") else sentence[0].upper() + sentence[1:]


def _of_margin(model: Model, row: Row, reference: str, level: float) -> str:
    name = row["variable"]
    points: Row = {key: 100 * row[key] for key in ("estimate", "lower", "upper") if key in row}
    change = f"when {name} is {row['level']} rather than {reference}" if row["level"] else f"per unit of {name}"
    if math.isnan(points["estimate"]):
        return f"The change {change} has no estimate of its own."
    size = f"{format_number(abs(points['estimate']), 2)} points {'higher' if points['estimate'] > 0 else 'lower'}"
    limits = _limits(points, "change", points["estimate"], 0.0, level)
    return f"On average, the percent chance of {_event(model, row)} is {size} {change}{limits}"


def _event(model: Model, row: Row) -> str:
    outcome = model.outcome
    if model.family.has_baseline_class:
        return f"{outcome} = {row['class']}, against {model.class_labels[0]},"
    if model.family.is_ordered:
        return f"a higher {outcome}"
    return outcome if model.event is None else f"{outcome} = {model.event}"


def _size(ratio: float) -> str:
    if ratio == 1:
        return "the same"
    if ratio >= 2:
        return f"{format_number(ratio, 2)} times as high"
    if 0 < ratio < 0.01:
        return f"lower by a factor of {format_number(1 / ratio, 2)}"
    return f"{format_number(100 * abs(ratio - 1), 2)}% {'higher' if ratio > 1 else 'lower'}"


def _limits(row: Row, what: str, estimate: float, no_effect: float, level: float) -> str:
    lower, upper = row.get("lower", math.nan), row.get("upper", math.nan)
    if math.isnan(lower) or math.isnan(upper):
        return "."
    digits = digits_for(estimate, lower, upper, 3)
    middle, low, high = (format_number(x, digits) for x in (estimate, lower, upper))
    doubt = " The data are also consistent with no difference." if lower <= no_effect <= upper else ""
    return f" ({what} {middle}, {100 * level:g}% interval {low} to {high}).{doubt}"
