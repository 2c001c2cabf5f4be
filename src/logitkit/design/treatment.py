"""The options `missing`, `unseen` and `min_frequency`, and what they add to a design that has been learnt.

With missing="indicator", a category gives its missing cells a level. Any other factor sees its columns filled with
their medians, and each column that had a gap adds the term missing(x).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.calls import Spec
from logitkit.design.columns import NUMERIC_KINDS
from logitkit.design.design import UNSEEN_POLICIES, Design, Term
from logitkit.design.distributions import Distribution
from logitkit.design.expressions import column, columns_in, groups_in, missing, numbers_in
from logitkit.design.factors import MISSING_LABEL, POOL_LABEL, Categorical, Factor, Numeric
from logitkit.design.summaries import DataSummary, Tally, is_categorical
from logitkit.design.tables import Table
from logitkit.design.terms import with_distinct_names
from logitkit.design.values import MISSING, UNSEEN, Level, unused_name
from logitkit.errors import InputError
from logitkit.privacy import Shareable, rounded_share


@dataclass(frozen=True)
class Treatment:
    keeps_missing: bool = False
    unseen: str = "raise"
    min_frequency: float | None = None  # a count of rows or, under 1, a share of them

    @classmethod
    def named(cls, missing: Any, unseen: Any, min_frequency: Any, otherwise: str) -> "Treatment":
        """From a user's options. `otherwise` names what happens to missing values without an indicator."""
        if missing not in (None, otherwise, "indicator"):
            raise InputError(f"missing must be {otherwise!r} or 'indicator', not {missing!r}.")
        if unseen not in UNSEEN_POLICIES:
            raise InputError(f"unseen must be 'average', 'nan' or 'raise', not {unseen!r}.")
        is_number = isinstance(min_frequency, Real) and not isinstance(min_frequency, bool)
        if min_frequency is not None and not (is_number and 0 < min_frequency < np.inf):
            raise InputError(f"min_frequency must be a count of rows, or a share under 1, not {min_frequency!r}.")
        return cls(missing == "indicator", unseen, min_frequency)

    @property
    def adds_levels(self) -> bool:
        return self.keeps_missing or self.min_frequency is not None

    def rare_levels(self, counts: Mapping[Level, float], total: float, unit: float) -> list[Level]:
        """`total` is the weight of all rows, and `unit` is that of one."""
        if self.min_frequency is None:
            return []
        least = self.min_frequency * (total if self.min_frequency < 1 else unit)
        return [level for level, count in counts.items() if count < least * (1 - 1e-9)]  # whatever the sums' order


UNTREATED = Treatment()


# Missing values


def summarise_gaps(
    table: Table, names: Iterable[str], weights: Floats | None, with_numbers: bool = True
) -> DataSummary:
    """Each column's kind, the weight of its missing cells and, if asked for, the distribution of its numbers."""
    summary = DataSummary()
    for name in names:
        cells = table[name]
        is_missing = np.zeros(0, bool) if cells.complete else cells.missing()
        if is_missing.any():
            weight = np.count_nonzero(is_missing) if weights is None else weights.compress(is_missing).sum()
            summary.tallies[missing(name)] = Tally({True: float(weight)}, None)
            if is_missing.all():  # then its kind is an accident
                continue
        summary.kinds[name] = cells.kind
        if with_numbers and cells.kind in (*NUMERIC_KINDS, "category"):
            known = slice(None) if cells.complete and cells.levels is None else np.isfinite(cells.numbers)
            if len(numbers := cells.numbers[known]):
                own = np.broadcast_to(1.0, len(numbers)) if weights is None else weights[known]
                summary.distributions[column(name), None] = Distribution(numbers, own, None)
    return summary


def _reads_cells(spec: Spec, kinds: Mapping[str, str]) -> bool:
    """Whether a factor takes its column as it is, gaps included, and not filled."""
    return spec.expr.op == "bin" or (spec.expr.op == "column" and is_categorical(spec, kinds))


def learn_fills(specs: Sequence[Spec], gaps: DataSummary) -> dict[str, Level]:
    """What stands in for a missing cell: the median or, in a column that is only compared with text, other text."""
    specs = [spec for spec in specs if not _reads_cells(spec, gaps.kinds)]
    fills: dict[str, Level] = {name: MISSING_LABEL for spec in specs for name in columns_in(spec.expr)}
    for name in {name for spec in specs for name in numbers_in(spec.expr)}:
        median = 0.0
        if (numbers := gaps.distributions.get((column(name), None))) is not None:
            median = numbers.quantiles_within(-np.inf, np.inf, np.array([0.5]), gaps.unit_weight).item()
        fills[name] = bool(median >= 0.5) if gaps.kinds[name] == "boolean" else median
    return fills


def missing_weight(summary: DataSummary, name: str) -> float:
    return summary.tallies[missing(name)].counts[True] if missing(name) in summary.tallies else 0.0


def with_indicators(design: Design, names: Iterable[str]) -> Design:
    """With the term missing(x) for each of `names` that is filled, and whose gaps have no term or level yet."""
    factors, terms = list(design.factors), list(design.terms)
    covered = {factor.expr for factor in factors}
    for term in terms:
        if len(term.factors) == 1 and (factor := factors[term.factors[0]]).takes_missing:
            covered.update(map(missing, columns_in(factor.expr)))
    for name in names:
        if name in (design.fills or ()) and missing(name) not in covered:
            terms.append(Term(f"missing({name})", (len(factors),), (((len(factors), False),),)))
            factors.append(Numeric(terms[-1].name, missing(name)))
    return with_distinct_names(replace(design, factors=tuple(factors), terms=tuple(terms)))


# A design under a treatment


def treated(design: Design, treatment: Treatment, summary: DataSummary, fills: dict[str, Level] | None) -> Design:
    if treatment == UNTREATED:
        return design
    factors: list[Factor] = list(design.factors)
    for index, factor in enumerate(factors):
        if isinstance(factor, Categorical):
            factors[index] = _treated_category(factor, treatment, summary)
    design = replace(design, factors=tuple(factors), unseen=treatment.unseen, fills=fills)
    if fills is None:
        return design
    return with_indicators(design, [name for name in design.variables if missing_weight(summary, name)])


def _treated_category(factor: Categorical, treatment: Treatment, summary: DataSummary) -> Categorical:
    counts = summary.tallies[factor.expr].counts
    n_missing = missing_weight(summary, factor.expr.value) if factor.expr.op == "column" else 0.0
    if treatment.adds_levels:
        total = sum(counts.values()) + n_missing
        rare = set(treatment.rare_levels(counts, total, summary.unit_weight))
        if factor.reference:  # it was asked for
            rare.discard(factor.levels[factor.reference])
        kept = [level for level in factor.values if level not in rare]
        factor = with_levels(factor, kept, [level for level in factor.values if level in rare], n_missing > 0)
        if rare:
            factor = replace(factor, pool_share=rounded_share(sum(counts[level] for level in rare), total))
    if treatment.unseen != "average" and not treatment.keeps_missing:
        return factor
    sizes = np.bincount([factor.code(level) for level in counts], list(counts.values()), len(factor.levels))
    if n_missing:
        sizes[factor.missing_code] = n_missing
    return replace(factor, shares=tuple((sizes / sizes.sum()).tolist()))


def with_levels(factor: Categorical, kept: list[Level], pooled: list[Level], has_missing: bool) -> Categorical:
    """A level for each value that is `kept`, then one for all that are `pooled`, and one for missing cells.

    Rare values may be identifiers, so the pool does not list them. It takes any value that has no level.
    """
    levels = list(kept)
    pool_code = _added(levels, POOL_LABEL, pooled) if pooled or factor.pool_code is not None else None
    missing_code = _added(levels, MISSING_LABEL, pooled) if has_missing else MISSING
    if (label := factor.levels[factor.reference]) in factor.values:
        reference = kept.index(label) if label in kept else 0
    else:  # an added level stays the reference, when later batches bring others
        reference = len(kept) if factor.reference == factor.pool_code else missing_code
    codes = pool_code, missing_code, UNSEEN if pool_code is None else pool_code
    return Categorical(factor.name, factor.expr, tuple(levels), reference, (), *codes, pool_share=factor.pool_share)


def _added(levels: list[Level], label: str, pooled: list[Level]) -> int:
    levels.append(unused_name(label, [*levels, *pooled]))
    return len(levels) - 1


def treatment_notes(design: Design) -> list[str]:
    notes = []
    for factor in design.factors:
        if isinstance(factor, Categorical):
            if factor.pool_code is not None:
                label = factor.levels[factor.pool_code]
                notes.append(f"Pooled the rare levels of {factor.name} as {label!r}, which takes new ones too.")
            if factor.missing_code != MISSING:
                notes.append(f"Missing values of {factor.name} are the level {factor.levels[factor.missing_code]!r}.")
        elif groups_in(factor.expr) and design.unseen != "raise":
            notes.append(f"unseen= does not apply to {factor.name}, whose bin of any other level takes a new one.")
        elif factor.expr.op == "missing":
            name = factor.expr.args[0].value
            fill = "match no text" if isinstance((design.fills or {})[name], str) else "count as its median"
            notes.append(f"Missing values of {name} {fill}, and {factor.name} marks them.")
    return list(map(Shareable, notes))
