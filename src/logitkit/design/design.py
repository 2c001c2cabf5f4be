"""A fitted recipe for turning tables into design columns. It holds no rows."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.design.averaging import Averaging, Axis
from logitkit.design.encoding import Encoded, Evaluated, add, multiply
from logitkit.design.expressions import column, columns_in, groups_in, numbers_in, required_in
from logitkit.design.factors import Categorical, Factor, Numeric
from logitkit.design.row_checks import Raises, RowChecks
from logitkit.design.tables import Table, as_table
from logitkit.design.values import MISSING, UNSEEN, Level
from logitkit.errors import InputError
from logitkit.matrices import Matrix, from_blocks
from logitkit.matrices.blocks import Block, Indicators

# Factors multiplied together, each as (its position in Design.factors, whether its reference level is left out).
Product: TypeAlias = tuple[tuple[int, bool], ...]

INTERCEPT = "Intercept"
UNSEEN_POLICIES = ("average", "nan", "raise")
MAX_COLUMNS = 2_000_000
MAX_COMPUTED_CELLS = 1_000_000_000  # 8 GB of interactions and bases for one table


class Term(NamedTuple):
    """A term of the formula. Its columns are those of its products (nearly always one), in order."""

    name: str
    factors: tuple[int, ...]
    products: tuple[Product, ...]


@dataclass(frozen=True)
class Design:
    """`variables` gives the kind (see `columns.KINDS`) of each table column that the terms read."""

    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool
    variables: dict[str, str]
    outcome: Factor | None = None  # a Categorical of the classes, or a Numeric count of successes
    formula: str | None = None
    # Where a fit found aliased columns: rows of a constant and a weight for each column after the intercept. Each such
    # sum is zero in every training row, and the data say nothing of a row in which one lies outside -1 to 1.
    dependencies: tuple[tuple[float, ...], ...] = ()
    signs: dict[str, str] | None = None  # "%", a currency or "" (neither), for each number that a text file spelt
    unseen: str = "raise"  # what a level that training never saw gives: one of UNSEEN_POLICIES
    # None where a row needs every variable. Otherwise none is needed, and these stand in for missing cells.
    fills: dict[str, Level] | None = None
    labels: dict[str, str] | None = None  # what a Stata, SPSS or SAS file calls its columns, which tables print

    def __post_init__(self) -> None:
        if self.n_columns > MAX_COLUMNS:
            widest = max(self.terms, key=self._width)
            raise InputError(
                f"The model would have {self.n_columns:,} columns, {self._width(widest):,} of them from {widest.name}. "
                f"The limit is {MAX_COLUMNS:,}. Leave that term out or merge its levels."
            )

    def product_width(self, product: Product) -> int:
        return math.prod([self.factors[index].width(reduced) for index, reduced in product])

    @property
    def products(self) -> list[Product]:
        """Those of every term, in the order of their columns."""
        return [product for term in self.terms for product in term.products]

    def product_columns(self) -> Iterator[tuple[Product, slice]]:
        """Each product, and the positions of its columns among those after any intercept."""
        end = 0
        for product in self.products:
            yield product, slice(end, end := end + self.product_width(product))

    def _width(self, term: Term) -> int:
        return sum(map(self.product_width, term.products))

    @cached_property
    def n_columns(self) -> int:
        return self.intercept + sum(map(self._width, self.terms))

    @cached_property
    def column_names(self) -> list[str]:
        names = [INTERCEPT] if self.intercept else []
        for product in self.products:
            labels = [self.factors[index].labels(reduced) for index, reduced in reversed(product)]
            names += [":".join(reversed(parts)) for parts in itertools.product(*labels)]
        return names

    @cached_property
    def term_columns(self) -> dict[str, range]:
        """The positions of each term's columns. The intercept, if any, is column 0 and belongs to no term."""
        edges = itertools.accumulate(map(self._width, self.terms), initial=int(self.intercept))
        return {term.name: range(*ends) for term, ends in zip(self.terms, itertools.pairwise(edges), strict=True)}

    @cached_property
    def term_variables(self) -> dict[str, tuple[str, ...]]:
        return {term.name: variables_of(self.factors[index] for index in term.factors) for term in self.terms}

    @cached_property
    def terms_reading(self) -> dict[str, list[Term]]:
        """The terms that read each variable."""
        terms: dict[str, list[Term]] = {name: [] for name in self.variables}
        for term in self.terms:
            for name in self.term_variables[term.name]:
                terms[name].append(term)
        return terms

    @cached_property
    def plain_columns(self) -> dict[str, int]:
        """The position of each column that is simply a variable, as it was in the training rows."""
        places = {}
        with_gaps = variables_of(factor for factor in self.factors if factor.takes_missing) if self.fills else ()
        for term, span in zip(self.terms, self.term_columns.values(), strict=True):
            factor = self.factors[term.factors[0]]
            if len(term.factors) == 1 and isinstance(factor, Numeric) and not (factor.basis or factor.expr.args):
                places[factor.expr.value] = span.start
        return {name: place for name, place in places.items() if name not in with_gaps}

    @cached_property
    def categories(self) -> dict[str, Categorical]:
        """The variables that enter the model as categories, whether level by level or in the groups of `bin()`."""
        found = {f.expr.value: f for f in self.factors if isinstance(f, Categorical) and f.expr.op == "column"}
        for factor in self.factors:
            if groups := groups_in(factor.expr):
                source = factor.expr.args[0]
                found.setdefault(source.value, Categorical(source.value, source, groups.levels))
        return found

    @property
    def has_learnt_bins(self) -> bool:
        return bool(self.binned_terms)

    @cached_property
    def binned_terms(self) -> set[str]:
        """Those with a `bin()`, which has seen the outcome. No covariance allows for that."""
        binned = {index for index, factor in enumerate(self.factors) if factor.expr.op == "bin"}
        return {term.name for term in self.terms if not binned.isdisjoint(term.factors)} if binned else set()

    @property
    def marks_gaps(self) -> Bools:
        """For each column, whether it is 0 unless some variable is missing."""
        marks = [np.zeros(int(self.intercept), bool)]
        for product in self.products:
            of_factors = [self.factors[index].marks_gaps(reduced) for index, reduced in reversed(product)]
            marks.append(reduce(np.logical_or.outer, of_factors).ravel())
        return np.concatenate(marks)

    @cached_property
    def required_variables(self) -> tuple[str, ...]:
        """Those without which a row has no prediction."""
        return required_variables(self.factors) if self.fills is None else ()

    def skipping_unseen(self) -> "Design":
        """The same design, in which an unseen level that would raise gives NaN."""
        return replace(self, unseen="nan") if self.unseen == "raise" else self

    @cached_property
    def averaged(self) -> tuple["Design", Averaging]:
        """The wider design in which unseen values, and gaps that training lacked, have a level: see `averaging`."""
        factors = [self._with_average_level(f) if isinstance(f, Categorical) else f for f in self.factors]

        def axis(index: int, reduced: bool) -> Axis:
            factor = self.factors[index]
            if factors[index] is factor or not isinstance(factor, Categorical):
                return Axis(factor.width(reduced), None)
            return Axis(factor.width(reduced), factor.by_column(factor.shares, reduced))

        products = [[axis(*each) for each in product] for product in self.products]
        return replace(self, factors=tuple(factors), dependencies=()), Averaging(products)

    def _with_average_level(self, factor: Categorical) -> Categorical:
        takes_unseen = self.unseen == "average" and factor.unseen_code == UNSEEN  # unless its pool does
        takes_missing = self.fills is not None and factor.takes_missing and factor.missing_code == MISSING
        if not (takes_unseen or takes_missing):
            return factor
        code = len(factor.levels)
        return replace(
            factor,
            levels=(*factor.levels, math.nan),  # which equals no cell
            missing_code=code if takes_missing else factor.missing_code,
            unseen_code=code if takes_unseen else factor.unseen_code,
        )

    @property
    def classes(self) -> tuple[Level, ...] | None:
        """The outcome's labels in the order of their codes, so a binary event is last. None for counts."""
        return self.outcome.levels if isinstance(self.outcome, Categorical) else None

    def encode(self, data: Any, raises: Raises = "unseen") -> Encoded:
        """Encode every row of a table, matching columns by name.

        By default a row with a missing input is flagged, and an unseen level or an undefined transform raises.
        With "all", missing inputs raise too. With "none", every such row is flagged and given a reason.
        Missing inputs and unseen levels are neither, if the design has its own treatment for them.
        """
        table = as_table(data)
        self._check_size(table.n_rows)
        checks = RowChecks(table, raises)
        evaluated = self._evaluate_predictors(checks)
        has_averaged_unseen = self.unseen == "average" and bool(checks.unseen)
        if not (has_averaged_unseen or self._has_new_gaps(table)):
            return self._multiplied(evaluated, checks)
        wider, averaging = self.averaged
        encoded = wider._multiplied(evaluated, checks)
        return replace(encoded, averaging=averaging, has_averaged_unseen=has_averaged_unseen)

    def matrix(
        self, table: Table, intercept: bool, n_jobs: int | None, *, compiled: bool = False, is_only_fit: bool = False
    ) -> Matrix:
        """A copy of training rows as the engine takes them. The options are those of `from_blocks`."""
        return from_blocks(self.encode(table, "all").blocks, table.n_rows, intercept, compiled, is_only_fit, n_jobs)

    def _multiplied(self, evaluated: dict[int, Any], checks: RowChecks) -> Encoded:
        n_rows = checks.table.n_rows
        blocks: list[Block] = []
        n_blocks = []
        for term in self.terms:
            n_before = len(blocks)
            for product in filter(self.product_width, term.products):
                made = multiply(self._coded(product, evaluated))
                if len(product) > 1 and sum(isinstance(self.factors[index], Numeric) for index, _ in product) > 1:
                    for block in made:  # finite numbers can overflow together
                        values = block.values if isinstance(block, Indicators) else block
                        checks.check_finite(term.name, None, values)  # type: ignore[arg-type]
                blocks += made
            n_blocks.append(len(blocks) - n_before)
        return Encoded(blocks, n_rows, self.intercept, checks.rows, checks.reasons, 1.0, n_blocks, checks.unseen)

    def _has_new_gaps(self, table: Table) -> bool:
        """Whether a category that was complete in training has missing cells, which are to get its average effect."""
        return self.fills is not None and any(
            isinstance(f, Categorical) and f.takes_missing and f.missing_code == MISSING
            and table[f.expr.value].missing().any()
            for f in self.factors
        )  # fmt: skip

    @cached_property
    def dependency_weights(self) -> Floats:
        """`dependencies`, with a column for each."""
        return np.array(self.dependencies).reshape(-1, self.n_columns + 1 - self.intercept).T

    def departures(self, encoded: Encoded) -> Floats:
        """Each row's sum in each of `dependencies`."""
        if not self.dependencies:
            return np.empty((encoded.n_rows, 0))
        with np.errstate(over="ignore"):
            return replace(encoded, intercept=True).linear_predictor(self.dependency_weights)

    def differentiate(self, data: Any, variable: str) -> Encoded:
        """The derivative of every design column in one numeric variable, through transforms and interactions."""
        checks = RowChecks(as_table(data), "unseen")
        evaluated = self._evaluate_predictors(checks)
        table = checks.table.filled(self.fills)
        slopes = {
            index: factor.slopes(table, variable)
            for index, factor in enumerate(self.factors)
            if isinstance(factor, Numeric) and variable in numbers_in(factor.expr)
        }
        nothing = np.full(table.n_rows, -1, np.int32)
        blocks: list[Block] = []
        for product in filter(self.product_width, self.products):
            total: list[Block] = []
            for index in [index for index, _ in product if index in slopes]:  # the product rule
                part = multiply(self._coded(product, evaluated | {index: slopes[index]}))
                total = list(map(add, total, part)) if total else part
            blocks += total or [Indicators(nothing, self.product_width(product))]
        return Encoded(blocks, table.n_rows, self.intercept, checks.rows, constant=0.0)

    def encode_outcome(self, data: Any) -> Floats:
        """Each row's position in `classes`, or its count of successes. NaN where missing."""
        if self.outcome is None:
            raise InputError("This model was fitted without a formula, so it has no outcome column.")
        checks = RowChecks(as_table(data), "unseen")
        for name in columns_in(self.outcome.expr):
            checks.check_present(name)
        values = self._evaluate(self.outcome, checks, None, "raise")
        y = values[0] if isinstance(values, list) else values[0].astype(np.float64).take(values[1])
        return y if checks.rows is None else np.where(checks.rows, np.nan, y)

    def _n_computed(self, term: Term) -> int:
        """How many full-length arrays `multiply` makes for a term, beyond the one that a plain column is."""
        total = 0
        for product in term.products:
            count = 1
            for index, reduced in product:
                if count > 1 or isinstance(self.factors[index], Numeric):
                    count *= self.factors[index].width(reduced)
            total += count if count > 1 or len(product) > 1 else 0
        return total

    def _check_size(self, n_rows: int) -> None:
        if n_rows * self.n_columns > MAX_COMPUTED_CELLS:
            count = sum(map(self._n_computed, self.terms))
            if n_rows * count > MAX_COMPUTED_CELLS:
                raise InputError(
                    f"The interactions and splines, such as {max(self.terms, key=self._n_computed).name}, need "
                    f"{count:,} columns of {n_rows:,} rows, or {count * n_rows * 8e-9:,.0f} GB. Use fewer terms or "
                    "fewer rows at a time, and write a category before a spline that it interacts with."
                )

    def _evaluate_predictors(self, checks: RowChecks) -> dict[int, Any]:
        for name in self.required_variables:
            checks.check_present(name)
        return {
            index: self._evaluate(factor, checks, self.fills, self.unseen) for index, factor in enumerate(self.factors)
        }

    def _evaluate(self, factor: Factor, checks: RowChecks, fills: dict[str, Level] | None, unseen: str) -> Any:
        """A factor's level lookup or list of columns."""
        bare = factor.expr.op == "column"
        if isinstance(factor, Numeric) or not bare:
            for name in numbers_in(factor.expr):
                checks.check_numbers(name, self.variables.get(name))
        table = checks.table
        if fills and not factor.takes_missing:
            table = table.select(columns_in(factor.expr)).filled(fills)
        if isinstance(factor, Categorical):
            lookup = factor.lookup(table)
            checks.check_seen(factor, table, *lookup, unseen)
            return lookup
        columns = factor.columns(table)
        if factor.basis or not bare:
            for values in columns:
                checks.check_finite(factor.name, factor.expr, values)
        return columns

    def _coded(self, product: Product, evaluated: dict[int, Any]) -> list[Evaluated]:
        coded = []
        for index, reduced in product:
            factor, values = self.factors[index], evaluated[index]
            if isinstance(factor, Categorical):
                positions = [*factor.positions(reduced), -1, -1]  # for UNSEEN and MISSING, unless they have a level
                positions[UNSEEN], positions[MISSING] = positions[factor.unseen_code], positions[factor.missing_code]
                codes, rows = values  # the factor's `lookup`
                values = Indicators(np.array(positions, np.int32).take(codes).take(rows), factor.width(reduced))
            coded.append(values)
        return coded


def numeric_design(names: Sequence[str], intercept: bool) -> Design:
    """The design of an array: each column is a number and a term."""
    factors = tuple(Numeric(f"`{x}`" if intercept and x == INTERCEPT else x, column(x)) for x in names)
    terms = tuple(Term(factor.name, (j,), (((j, False),),)) for j, factor in enumerate(factors))
    return Design(factors, terms, intercept, dict.fromkeys(names, "number"))


def variables_of(factors: Iterable[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([name for factor in factors for name in columns_in(factor.expr)]))


def required_variables(factors: Iterable[Any]) -> tuple[str, ...]:
    """Those that may not be missing."""
    return tuple(dict.fromkeys([name for factor in factors for name in required_in(factor.expr)]))


def category_columns(design: Design, n_columns: int) -> list[int]:
    """Their positions in a matrix of `n_columns` that ends with the design's, after any constant of its own."""
    first = n_columns - design.n_columns
    return [
        first + column
        for term in design.terms
        if all(isinstance(design.factors[index], Categorical) for index in term.factors)
        for column in design.term_columns[term.name]
    ]


def reduced_categories(design: Design, n_columns: int) -> list[range]:
    """Likewise, the positions of each category of three or more levels whose reference level has no column."""
    first = n_columns - design.n_columns
    return [
        range(first + span.start, first + span.stop)
        for term, span in zip(design.terms, design.term_columns.values(), strict=True)
        if isinstance(factor := design.factors[term.factors[0]], Categorical)
        and len(term.factors) == 1
        and 2 <= len(span) < factor.width()
    ]
