"""The order of a category's levels and of the outcome's classes."""

from collections.abc import Mapping, Sequence
from typing import Any

from logitkit.design.calls import Spec
from logitkit.design.factors import Categorical
from logitkit.design.plans import Plan
from logitkit.design.summaries import Tally
from logitkit.design.values import Level, find_level, in_order, level_index, listed
from logitkit.errors import InputError

MAX_CLASSES = 1000  # past this, the outcome is a measurement or an ID
# Words for yes and no in which yes may sort first, so that sorting alone would make no the event.
YES_THEN_NO = {
    ("yes", "no"), ("ja", "nein"), ("ja", "nee"), ("ja", "nej"), ("ja", "nei"), ("j", "n"), ("y", "n"), ("ano", "ne"),
    ("da", "ne"), ("da", "nu"), ("evet", "hayır"), ("igen", "nem"), ("да", "нет"),  # noqa: RUF001
}  # fmt: skip


def categorical_factor(spec: Spec, tally: Tally, reference: Any = None, order: Any = None) -> Categorical:
    """Levels in the order asked for, else as declared, else sorted. Those that no row has are left out."""
    options = dict(spec.options)
    order = options.get("levels") if order is None else order
    if order is not None:
        levels = _arranged(spec.name, in_order(tally.counts), order)
    elif tally.declared is not None:
        levels = [level for level in dict.fromkeys(tally.declared) if level in tally.counts]
    else:
        levels = in_order(tally.counts)
    reference = options.get("contrasts") if reference is None else reference
    position = 0 if reference is None else _position(spec.name, levels, reference, "reference level")
    return Categorical(spec.name, spec.expr, tuple(levels), position)


def _find(index: Mapping[Level, int], wanted: Any) -> int:
    """A file's label keeps its commonest spelling, so one that differs only in case will do if it is the only one."""
    position = find_level(index, wanted)
    if position < 0 and isinstance(wanted, str):
        alike = {code for level, code in index.items() if str(level).casefold() == wanted.casefold()}
        return alike.pop() if len(alike) == 1 else position
    return position


def _position(name: str, levels: Sequence[Level], wanted: Any, role: str) -> int:
    position = _find(level_index(levels), wanted)
    if position < 0:
        raise InputError(f"The {role} {wanted!r} is not among the rows used of {name!r}, which has {listed(levels)}.")
    return position


def _arranged(name: str, levels: list[Level], order: Any) -> list[Level]:
    index = level_index(levels)
    order = [order] if isinstance(order, str | int | float) else list(order)
    positions = [position for wanted in order if (position := _find(index, wanted)) >= 0]
    if left_out := [levels[position] for position in sorted(set(range(len(levels))).difference(positions))]:
        raise InputError(f"{name!r} has {listed(left_out)}, which the order given leaves out. List every level.")
    if len(positions) > len(levels):
        raise InputError(f"The order given for {name!r} repeats a level. List each once.")
    return [levels[position] for position in positions]


def is_yes_then_no(classes: Sequence[Level]) -> bool:
    return tuple(str(label).lower() for label in classes) in YES_THEN_NO


def are_mere_names(classes: Sequence[Level]) -> bool:
    """Whether two labels leave it open which is the event, as yes and no, true and false, and numbers do not."""
    words = {str(label).lower() for label in classes}
    is_evident = words in map(set, [*YES_THEN_NO, ("true", "false"), ("1", "0")])
    return len(classes) == 2 and all(isinstance(label, str) for label in classes) and not is_evident


def outcome_factor(plan: Plan, tally: Tally, reference: Any) -> Categorical:
    """The classes in the order of their codes: the baseline first, and a binary outcome's event last."""
    spec = plan.formula.outcome
    factor = categorical_factor(spec, tally, reference, plan.order)
    name, classes = spec.name, list(factor.levels)
    if len(classes) == 1:
        raise InputError(f"The outcome {name!r} is {classes[0]!r} in every row used. A model needs two classes.")
    if not plan.family.has_several_classes and len(classes) > 2:
        raise InputError(
            f"The outcome {name!r} has {len(classes):,} values ({listed(classes)}), but this model needs two. Use a "
            f"multinomial or ordinal model, a comparison such as I({name} == {classes[-1]!r}), or trials= for counts."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(f"The outcome {name!r} has {len(classes):,} classes, over the limit of {MAX_CLASSES:,}.")
    if plan.family.is_ordered:
        is_stated = plan.order is not None or tally.is_ordered or "levels" in dict(spec.options)
        are_rising_numbers = not any(isinstance(label, str) for label in classes) and classes == in_order(classes)
        if len(classes) > 2 and not (is_stated or are_rising_numbers):
            raise InputError(f"Give the order of {name!r}, lowest first, with order=. It has {listed(classes)}.")
        if factor.reference:
            raise InputError(f"The ordinal outcome {name!r} has no reference level. Set its order with order=.")
    is_open = plan.order is None and reference is None and not spec.options
    if is_open and tally.declared is None and is_yes_then_no(classes):
        classes.reverse()
    # A scorecard's event is the bad outcome, which is the rarer one, however "Bad" and "Good" happen to sort.
    has_bins = any(each.function == "bin" for each in plan.formula.factors)
    if is_open and has_bins and not tally.is_ordered and are_mere_names(classes):
        classes.sort(key=lambda label: -round(tally.counts[label], 6))
    classes.insert(0, classes.pop(factor.reference))
    if plan.event is not None:
        classes.append(classes.pop(_position(name, classes, plan.event, "event")))
    return Categorical(name, spec.expr, tuple(classes))
