"""The training rows in counts and quartiles: by variable, by crossing of levels, and where a class never occurs.

The functions that `Dataset.parts` totals may be sent to a cluster's workers, so they refer to no dataset.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design import Design, Table
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.distributions import MAX_POINTS, Distribution
from logitkit.design.variables import by_variable, filled_columns, level_codes, levels_of, shown, with_steps
from logitkit.errors import DataGone
from logitkit.privacy import Shareable, is_rare

if TYPE_CHECKING:  # a saved result has descriptions, and loading one imports no engine
    from logitkit.dataset.dataset import Dataset
    from logitkit.dataset.observations import Observations

UNWEIGHTED_COUNTS = "Counts and their percentages are unweighted."
MEAN_COUNTS = "Counts are means over the imputations."
CELLS_SHOWN = 3
NOT_BINARY = 2  # a number is counted under three codes: 0, 1, and this for any other value


class Description(NamedTuple):
    """One variable in the training rows. A category or a 0/1 column has `counts`, and any other has `quartiles`."""

    counts: list[list[float]] | None  # for each level, the total of each class
    quartiles: list[float] | None  # five numbers, from the least value to the greatest

    @property
    def spread(self) -> float:
        """The distance between the outer quartiles or, if they are equal, the range. 0 without quartiles."""
        least, first, _, third, most = self.quartiles or [0.0] * 5
        return third - first or most - least


def whole_if_possible(counts: Floats) -> Any:
    return counts.astype(np.int64) if (counts % 1 == 0).all() and counts.sum() < 2**53 else counts


def describe(dataset: "Dataset") -> dict[str, Description]:
    """Of each category and number. Rows that are not in memory give quartiles from a sample, and the rest exactly."""
    original, n_classes, n_rows = dataset.design, dataset.n_classes, dataset.totals.n_rows
    design = by_variable(original)
    names = [name for name, kind in design.variables.items() if name in design.categories or kind in NUMERIC_KINDS]
    if not dataset.is_dense_enough(len(names)):
        return {}
    filled = filled_columns(original)
    share = 1.0 if dataset.rows is not None else MAX_POINTS / n_rows

    def sums(part: "Observations") -> tuple[Any, ...]:
        """For each variable in turn, its counts and then its distribution, or 0 for a category's."""
        table, sizes, counted = with_steps(original, part.table), part.sizes_or_ones(), part.counted()
        drawn = np.flatnonzero(np.random.default_rng(len(sizes)).random(len(sizes)) < share) if share < 1 else None
        found: list[Any] = []
        for name in names:
            n_codes = _n_codes(design, name)
            codes = _apart_if_filled(_codes(design, name, table), n_codes, filled.get(name, []), part.table)
            found.append(counted.class_totals(codes, n_codes + 1, n_classes)[:-1])
            if name in design.categories:
                found.append(0)
            else:
                values = table[name].numbers
                rows = slice(None) if drawn is None else np.append(drawn, [values.argmin(), values.argmax()])
                found.append(Distribution(values[rows], sizes[rows], None))
        return tuple(found)

    try:
        found = dataset.parts.total(sums) if dataset.rows is None else sums(dataset.rows)
    except DataGone:  # the fit can still be saved
        return {}
    row_weight = min(1.0, dataset.totals.weight / n_rows)
    descriptions = {}
    for name, counts, distribution in zip(names, found[::2], found[1::2], strict=True):
        if name in design.categories:
            descriptions[name] = Description(counts.tolist(), None)
        elif counts[NOT_BINARY].any():
            quartiles = distribution.quantiles(np.linspace(0, 1, 5), row_weight)
            descriptions[name] = Description(None, quartiles.tolist())
        else:
            descriptions[name] = Description(counts[:NOT_BINARY].tolist(), None)
    return descriptions


def _n_codes(design: Design, name: str) -> int:
    return len(design.categories[name].levels) if name in design.categories else NOT_BINARY + 1


def _codes(design: Design, name: str, table: Table) -> Ints:
    if name in design.categories:
        return design.categories[name].codes(table)
    values = table[name].numbers
    return (NOT_BINARY - np.int8(2) * (values == 0) - (values == 1)).astype(np.intp)


def _apart_if_filled(codes: Ints, apart: int, columns: list[str], table: Table) -> Ints:
    """A gap that was filled in is not counted as an observed value."""
    for name in columns:
        codes = np.where(table[name].missing(), apart, codes.astype(np.intp))
    return codes


def crossed_totals(dataset: "Dataset", wanted: Mapping[str, Ints]) -> Floats | None:
    """The total of each class, with an axis before that for each variable's wanted codes. None if the rows are gone."""
    original, design, n_classes = dataset.design, by_variable(dataset.design), dataset.n_classes
    # Only the wanted levels are told apart, since all the crossings of several large categories would not fit.
    places, shape, filled = {}, [], filled_columns(original)
    for name, codes in wanted.items():
        distinct = np.unique(codes)
        places[name] = np.full(len(levels_of(design, name)), len(distinct))
        places[name][distinct] = np.arange(len(distinct))
        shape.append(len(distinct) + 1)

    def totals(part: "Observations") -> tuple[Floats]:
        table = with_steps(original, part.table)
        codes = [
            _apart_if_filled(place[level_codes(design, name, table)], size - 1, filled.get(name, []), part.table)
            for (name, place), size in zip(places.items(), shape, strict=True)
        ]
        cells = np.ravel_multi_index(codes, shape)
        return (part.counted().class_totals(cells, math.prod(shape), n_classes),)

    try:
        (found,) = dataset.parts.total(totals)
    except DataGone:
        return None
    return found.reshape(*shape, n_classes)[np.ix_(*(places[name][codes] for name, codes in wanted.items()))]


def matched_variables(dataset: "Dataset") -> tuple[str, ...]:
    """Of the variables that interact with others, those that are the same throughout each stratum."""
    rows: Any = dataset.require_rows("A conditional model")
    table, crossed = with_steps(dataset.design, rows.table), by_variable(dataset.design).term_variables.values()
    names = dict.fromkeys(name for read in crossed if len(read) > 1 for name in read)
    examples = np.empty(rows.strata.max() + 1, np.intp)  # a row of each stratum
    examples[rows.strata] = np.arange(len(rows.strata))
    return tuple(x for x in names if np.array_equal(values := table[x].values, values[examples[rows.strata]]))


def empty_cells(dataset: "Dataset") -> str:
    """Sentences on the levels, and crossings of levels, in which some class never occurs. They explain separation."""
    if dataset.family.is_matched or not dataset.is_dense_enough(len(dataset.design.variables)):
        return ""
    design = by_variable(dataset.design)
    sentences, n_cells, has_rare = [], 0, False
    explained: set[tuple[str, int]] = set()  # levels that are empty on their own, whose crossings need no further word
    for names, shape, cells in _cells_of_terms(dataset, design):
        is_met = cells > 0
        used = np.unravel_index(np.flatnonzero(is_met.any(axis=1)), shape)
        if any(name not in design.categories and NOT_BINARY in codes for name, codes in zip(names, used, strict=True)):
            continue
        has_rare |= bool(is_rare(cells, dataset.totals.n_rows).any())
        for cell in np.flatnonzero(_can_be_fitted_perfectly(is_met, dataset.family.is_ordered)):
            where = list(zip(names, map(int, np.unravel_index(cell, shape)), strict=True))
            if explained.intersection(where):
                continue
            if len(where) == 1:
                explained.update(where)
            n_cells += 1
            if n_cells <= CELLS_SHOWN:
                sentences.append(f"{_outcomes(dataset, cells[cell])} where {_condition(design, where)}.")
    if n_cells > CELLS_SHOWN:
        sentences.append(f"There are {n_cells - CELLS_SHOWN:,} more such cells.")
    text = " ".join(sentences)
    # The counts of common levels give a rare one's by subtraction.
    return text if has_rare else Shareable(text)


def _cells_of_terms(dataset: "Dataset", design: Design) -> list[tuple[tuple[str, ...], list[int], Floats]]:
    """For each term made of categories and plain columns: those, how many codes each has, and [cell, class] totals."""
    original, n_classes = dataset.design, dataset.n_classes
    is_plain = [not (factor.expr.args or getattr(factor, "basis", None)) for factor in design.factors]
    terms = [design.term_variables[term.name] for term in design.terms if all(is_plain[j] for j in term.factors)]
    if not terms:
        return []
    shapes = [[_n_codes(design, name) for name in names] for names in terms]

    def counts(part: "Observations") -> tuple[Floats, ...]:
        table, counted, found = with_steps(original, part.table), part.counted(), []
        for names, shape in zip(terms, shapes, strict=True):
            cells = np.ravel_multi_index([_codes(design, name, table) for name in names], shape)
            found.append(counted.class_totals(cells, math.prod(shape), n_classes))
        return tuple(found)

    return list(zip(terms, shapes, dataset.parts.total(counts), strict=True))


def _can_be_fitted_perfectly(is_met: Bools, is_ordered: bool) -> Any:
    """For each cell, from the classes that occur in it. With ordered classes, that takes one end of the scale alone."""
    if is_ordered:
        return (is_met.sum(axis=1) == 1) & (is_met[:, 0] | is_met[:, -1])
    return is_met.any(axis=1) & ~is_met.all(axis=1)


def _condition(design: Design, where: list[tuple[str, int]]) -> str:
    categories = design.categories
    return " and ".join(
        f"{name} is {repr(categories[name].levels[code]) if name in categories else shown(design, name, code)}"
        for name, code in where
    )


def _outcomes(dataset: "Dataset", counts: Floats) -> str:
    name, total = dataset.design.outcome.name if dataset.design.outcome else "y", f"{counts.sum():,.10g}"
    if dataset.classes is None:
        return f"{name!r} counts {'no' if counts[0] else 'only'} successes in the {total} trials"
    rows = "the 1 row" if counts.sum() == 1 else f"all {total} rows"
    if np.count_nonzero(counts) == 1:
        return f"{name!r} is {dataset.classes[int(counts.argmax())]!r} in {rows}"
    return f"{name!r} is never {dataset.classes[int(counts.argmin())]!r} in the {total} rows"
