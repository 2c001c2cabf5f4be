"""Counts and quartiles of the training rows, and the empty cells that explain separation."""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.observations import Observations, fits_densely
from logitkit.design import Categorical, Design, Table
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.distributions import MAX_POINTS, Distribution
from logitkit.design.factors import Factor
from logitkit.design.quantiles import Merging
from logitkit.design.variables import by_variable, shown, with_steps
from logitkit.errors import DataGone
from logitkit.inference.records import Description
from logitkit.inference.training import Facts
from logitkit.privacy import Shareable, is_rare
from logitkit.result import Result
from logitkit.sources import Summable

CELLS_SHOWN = 3


def describe(result: Result) -> dict[str, Description]:
    training, original = result.require_training("Describing"), result.design
    design, n_classes = by_variable(original), training.facts.n_classes
    names = [name for name, kind in design.variables.items() if name in design.categories or kind in NUMERIC_KINDS]
    if training.matrix is not None and not fits_densely(training.matrix, len(names)):
        return {}
    # Rows that are not in memory give exact counts and extremes, and quartiles from a sample.
    share = 1.0 if training.rows is not None else MAX_POINTS / result.nobs

    def sums(part: Observations) -> tuple[Any, ...]:
        table, sizes, counted, found = with_steps(original, part.table), part.sizes_or_ones(), part.counted(), []
        drawn = np.flatnonzero(np.random.default_rng(len(sizes)).random(len(sizes)) < share) if share < 1 else None
        for name in names:
            if factor := design.categories.get(name):
                found += [counted.class_totals(factor.codes(table), len(factor.levels), n_classes), 0]
            else:
                values = table[name].numbers
                found += [counted.class_totals(_binary_codes(values), 3, n_classes)]
                rows = slice(None) if drawn is None else np.append(drawn, [values.argmin(), values.argmax()])
                found += [Merging(Distribution(values[rows], sizes[rows], None))]
        return tuple(found)

    try:
        found = training.parts.total(sums) if training.rows is None else sums(training.rows)
    except DataGone:  # the fit can still be saved
        return {}
    unit = min(1.0, training.facts.totals[1] / result.nobs)
    descriptions = {}
    for name, counts, spread in zip(names, found[::2], found[1::2], strict=True):
        if spread and counts[2].any():
            quartiles = spread.distribution.quantiles(np.linspace(0, 1, 5), unit)
            descriptions[name] = Description(None, quartiles.tolist())
        else:
            descriptions[name] = Description((counts[:2] if spread else counts).tolist(), None)
    return descriptions


def _binary_codes(values: Floats) -> Ints:
    """0 and 1 as themselves, and 2 for any other value."""
    return np.where(values == 1, 1, 2 * (values != 0))


def empty_cells(facts: Facts, model: str, parts: Summable[Observations]) -> str:
    """Sentences on the levels, and crossings of levels, in which some class never occurs."""
    original, n_classes = facts.design, facts.n_classes
    design = by_variable(original)
    crossings = [[design.factors[index] for index in term.factors] for term in design.terms]
    crossings = [factors for factors in crossings if all(map(_is_plain, factors))]
    if model == "conditional" or not crossings:
        return ""
    shapes = [[len(f.levels) if isinstance(f, Categorical) else 3 for f in factors] for factors in crossings]

    def counts(part: Observations) -> tuple[Floats, ...]:
        table = with_steps(original, part.table)
        return tuple(
            part.counted().class_totals(
                np.ravel_multi_index([_codes(f, table) for f in factors], shape), math.prod(shape), n_classes
            )
            for factors, shape in zip(crossings, shapes, strict=True)
        )

    sentences, n_cells, explained, has_rare = [], 0, set(), False
    for factors, shape, cells in zip(crossings, shapes, parts.total(counts), strict=True):
        met = cells > 0
        is_empty = met.any(axis=1) & ~met.all(axis=1)
        if model == "ordinal":  # only an end of the scale can be fitted perfectly
            is_empty = (met.sum(axis=1) == 1) & (met[:, 0] | met[:, -1])
        used = np.unravel_index(np.flatnonzero(met.any(axis=1)), shape)
        if any(not isinstance(f, Categorical) and 2 in codes for f, codes in zip(factors, used, strict=True)):
            continue
        has_rare |= bool(is_rare(cells, facts.totals[0]).any())
        for cell in np.flatnonzero(is_empty):
            where = list(zip(factors, map(int, np.unravel_index(cell, shape)), strict=True))
            if not any((factor.name, code) in explained for factor, code in where):
                n_cells += 1
                explained |= {(where[0][0].name, where[0][1])} if len(where) == 1 else set()
                if n_cells <= CELLS_SHOWN:
                    sentences.append(f"{_outcomes(facts, cells[cell])} where {_condition(design, where)}.")
    if n_cells > CELLS_SHOWN:
        sentences.append(f"There are {n_cells - CELLS_SHOWN:,} more such cells.")
    text = " ".join(sentences)
    # The counts of common levels give a rare one's by subtraction.
    return text if has_rare else Shareable(text)


def _is_plain(factor: Factor) -> bool:
    return isinstance(factor, Categorical) or not (factor.basis or factor.expr.args)


def _codes(factor: Factor, table: Table) -> Ints:
    return factor.codes(table) if isinstance(factor, Categorical) else _binary_codes(table[factor.expr.value].numbers)


def _condition(design: Design, where: list[tuple[Factor, int]]) -> str:
    return " and ".join(
        f"{f.expr.value} is {repr(f.levels[code]) if isinstance(f, Categorical) else shown(design, f.expr.value, code)}"
        for f, code in where
    )


def _outcomes(facts: Facts, counts: Floats) -> str:
    name, total = facts.design.outcome.name if facts.design.outcome else "y", f"{counts.sum():,.10g}"
    if facts.classes is None:
        return f"{name!r} counts {'no' if counts[0] else 'only'} successes in the {total} trials"
    rows = "the 1 row" if counts.sum() == 1 else f"all {total} rows"
    if np.count_nonzero(counts) == 1:
        return f"{name!r} is {facts.classes[int(counts.argmax())]!r} in {rows}"
    return f"{name!r} is never {facts.classes[int(counts.argmin())]!r} in the {total} rows"
