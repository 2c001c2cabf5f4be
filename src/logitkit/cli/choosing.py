"""A model for `--outcome`: which columns are predictors, and whether the outcome has two classes or more."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from logitkit.cli.predictors import CONSTANT, EMPTY, POSTCODE_NAME, why_unusable
from logitkit.design import calls
from logitkit.design.levels import MAX_CLASSES
from logitkit.design.plans import roles_named, subset_columns
from logitkit.errors import InputError
from logitkit.files import TableFile

MAX_NUMBERED_CLASSES = 20  # more different numbers than this are a measurement
MAX_WRITTEN_TERMS = 200
JUDGED_CELLS = 1 << 20  # the first batches are joined until they have this many, since a small file shows little
BINOMIAL_ONLY = ("trials", "link", "event", "offset")


class Columns(NamedTuple):
    """Spelt as in the file's header."""

    outcome: str
    roles: dict[str, str]
    candidates: list[str]
    coded: list[str]  # those of the candidates that the user has called categories
    conditions: list[str]  # that the subset reads

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([self.outcome, *self.roles.values(), *self.candidates, *self.conditions]))

    @property
    def postcodes(self) -> list[str]:
        return [name for name in self.candidates if POSTCODE_NAME.search(name)]


def sort_columns(
    file: TableFile, outcome: str, options: dict[str, Any], drop: Iterable[str], coded: Iterable[str]
) -> Columns:
    named, read_by_subset = roles_named(options), subset_columns(options, file.header)
    file.find_header([outcome, *named.values(), *read_by_subset, *drop, *coded])
    roles = {role: file.match([name])[name] for role, name in named.items()}
    outcome = file.match([outcome])[outcome]
    taken = {outcome, *roles.values(), *(name for found in file.match_all(drop).values() for name in found)}
    candidates = [name for name in file.header if name not in taken]
    coded = [name for name in file.match(coded).values() if name not in taken]
    return Columns(outcome, roles, candidates, coded, list(file.match(read_by_subset).values()))


class Overview(NamedTuple):
    reasons: dict[str, str]  # for leaving out each column that cannot be a predictor
    classes: pl.Series
    n_known: int  # rows with an outcome
    n_missing: Counter[str]  # among those rows
    numeric: set[str]


def overview(frames: Iterable[pl.DataFrame], columns: Columns, keeps_gaps: bool) -> Overview:
    """The first rows show what a column holds. That it is constant or empty must hold to the end of the file."""
    judged = [name for name in columns.candidates if name not in columns.coded]
    reasons, n_missing, n_known = dict.fromkeys(judged, EMPTY), Counter[str](), 0
    seen: dict[str, pl.Series] = {}
    classes = pl.Series(columns.outcome)
    numeric: set[str] = set()
    for frame in _with_long_start(iter(frames)):
        numeric.update(name for name in judged if frame[name].dtype.is_numeric())
        known = frame[columns.outcome].is_not_null()
        for name in judged:
            values = frame[name]
            n_missing[name] += values.filter(known).null_count() if values.has_nulls() else 0
            if reasons.get(name) in (CONSTANT, EMPTY):
                values = _joined(seen[name], values) if name in seen else values
                del reasons[name]
                if reason := why_unusable(values):
                    reasons[name], seen[name] = reason, values.drop_nulls().head(1)
        n_known += int(known.sum())
        if len(classes) <= MAX_CLASSES:
            classes = _joined(classes, frame[columns.outcome].drop_nulls().unique()).unique()
    # As a predictor, such a column would cost most of the rows.
    sparse = {name: "it is mostly empty" for name, count in n_missing.items() if 2 * count > n_known}
    return Overview(reasons if keeps_gaps else sparse | reasons, classes, n_known, n_missing, numeric)


def _with_long_start(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    first, n_cells = [], 0
    for frame in frames:
        first.append(frame)
        if (n_cells := n_cells + frame.height * frame.width) >= JUDGED_CELLS:
            break
    yield pl.concat(first, how="vertical_relaxed")
    yield from frames


def warning_of_gaps(found: Overview, n_used: int) -> str | None:
    """If gaps in the predictors that were chosen have cost most of the rows."""
    gaps = [(name, count) for name, count in found.n_missing.most_common() if count and name not in found.reasons]
    if 2 * min(found.n_known - n_used, sum(count for _, count in gaps)) <= found.n_known:
        return None
    return (
        f"Only {n_used:,} of {found.n_known:,} rows are used, since a row needs every predictor. The emptiest are "
        f"{', '.join(repr(name) for name, _ in gaps[:5])}. Leave some out with --drop, or use --missing indicator."
    )


def _joined(first: pl.Series, second: pl.Series) -> pl.Series:
    """One batch may hold whole numbers, and the next fractions."""
    return pl.concat([first.to_frame(), second.to_frame()], how="vertical_relaxed").to_series()


def formula_for(columns: Columns, found: Overview, is_read: bool) -> str:
    """`is_read` says that the fit will be given only `columns.names`, already typed, so that `.` can stand for many."""
    reasons = found.reasons
    postcodes = [name for name in columns.postcodes if name in found.numeric and name not in reasons]
    coded = list(dict.fromkeys([*columns.coded, *postcodes]))
    predictors = [name for name in columns.candidates if name not in reasons]
    if not predictors:
        raise InputError(f"There is no usable column to predict {columns.outcome!r} from.")
    terms = [f"C({quoted(name)})" if name in coded else quoted(name) for name in predictors]
    if is_read and len(terms) > MAX_WRITTEN_TERMS:
        others = set(columns.conditions) - {columns.outcome, *columns.candidates}
        less = " - ".join([".", *map(quoted, [*reasons, *coded, *sorted(others)])])
        terms = [less, *(f"C({quoted(name)})" for name in coded)]
    return f"{quoted(columns.outcome)} ~ {' + '.join(terms)}"


def has_several_classes(found: Overview, options: dict[str, Any]) -> bool:
    classes = found.classes
    if len(classes) <= 2 or any(name in options for name in BINOMIAL_ONLY):
        return False
    is_measured = classes.dtype.is_numeric() and (len(classes) > MAX_NUMBERED_CLASSES or (classes % 1 != 0).any())
    if is_measured or classes.dtype.is_temporal() or len(classes) > max(found.n_known / 2, MAX_NUMBERED_CLASSES):
        raise InputError(
            f"The outcome {classes.name!r} looks like a measurement or an ID, not a class. Choose another column, "
            "compare it in a formula, as in I(y > 10) ~ x, or insist with --model."
        )
    return True


def quoted(name: str) -> str:
    """This formula is shown, so a name with dots or accents, which needs no backticks, gets none."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name not in calls.RESERVED
    return name if is_plain else calls.quoted(name)
