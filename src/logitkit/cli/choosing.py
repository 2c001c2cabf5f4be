"""A model for `--outcome`: which columns are predictors, and whether the outcome has two classes or more."""

import re
from typing import Any, NamedTuple

import polars as pl

from logitkit.errors import InputError
from logitkit.files import Table, TableFile, unusable_columns
from logitkit.frames.plans import SIDES

MAX_NUMBERED_CLASSES = 20  # more different numbers than this are a measurement
MAX_WRITTEN_TERMS = 200
BINOMIAL_ONLY = ("trials", "link", "event", "offset")


class Choice(NamedTuple):
    model: str
    formula: str
    table: Table
    notes: list[str]


def choose(
    file: TableFile, outcome: str, model: str | None, options: dict[str, Any], drop: list[str], categorical: list[str]
) -> Choice:
    """Names in `options` are respelt as the file's header spells them."""
    sides = {role: file.match([options[role]])[options[role]] for role in SIDES if role in options}
    references = {file.match([name])[name]: level for name, level in options.get("reference", {}).items()}
    options |= sides | ({"reference": references} if references else {})
    outcome, dropped, coded = (
        file.match([outcome])[outcome],
        file.match(drop).values(),
        file.match(categorical).values(),
    )
    roles = {outcome, *sides.values()}
    labels = {*coded, sides.get("cluster", ""), sides.get("strata", ""), outcome if "order" in options else ""}
    table = file.read(
        [name for name in file.header if name in roles or name not in dropped], categorical=labels, dates=False
    )

    frame, notes = table.frame, list(table.notes)
    others = [name for name in frame.columns if name not in roles]
    judged = pl.DataFrame([frame[name] for name in others if name not in coded])
    known = frame[outcome].is_not_null()
    reasons = {each.name: "it is mostly empty" for each in judged if _is_mostly_empty(each, known)}
    reasons |= unusable_columns(judged)
    notes += [f"Left out {name!r}: {reasons[name]}." for name in others if name in reasons]
    predictors = [name for name in others if name not in reasons]
    if not predictors:
        raise InputError(" ".join([f"{file.name} has no usable column to predict {outcome!r} from.", *notes]))
    if model is None and not any(name in options for name in BINOMIAL_ONLY):
        model = _model_for(frame[outcome], notes)

    terms = [f"C({quoted(name)})" if name in coded else quoted(name) for name in predictors]
    if len(terms) > MAX_WRITTEN_TERMS:
        terms = [" - ".join([".", *map(quoted, [*reasons, *coded])]), *(f"C({quoted(name)})" for name in coded)]
    return Choice(model or "binomial", f"{quoted(outcome)} ~ {' + '.join(terms)}", table, notes)


def _is_mostly_empty(values: pl.Series, known: pl.Series) -> bool:
    """As a predictor, it would cost most of the rows."""
    return values.has_nulls() and 2 * values.filter(known).null_count() > known.sum()


def _model_for(outcome: pl.Series, notes: list[str]) -> str:
    values = outcome.drop_nulls().unique()
    if len(values) <= 2:
        return "binomial"
    is_measured = values.dtype.is_float() or (values.dtype.is_numeric() and len(values) > MAX_NUMBERED_CLASSES)
    if is_measured or values.dtype.is_temporal() or len(values) > max(outcome.count() / 2, MAX_NUMBERED_CLASSES):
        raise InputError(
            f"The outcome {outcome.name!r} has {len(values):,} different values, so it is a measurement or an ID, not "
            "a class. Choose another column, compare it in a formula, as in I(y > 10) ~ x, or insist with --model."
        )
    notes.append(
        f"{outcome.name!r} has {len(values):,} classes, so the model is multinomial. If they are ordered, give --order."
    )
    return "multinomial"


def quoted(name: str) -> str:
    """A column's name as a formula writes it."""
    if re.fullmatch(r"[^\W\d][\w.]*", name) and name not in ("in", "and", "or", "not"):
        return name
    return f"Q({name!r})" if re.search(r"[`\\]", name) else f"`{name}`"
