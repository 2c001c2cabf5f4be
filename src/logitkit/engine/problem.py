"""A model and its data as the caller gave them, and the objectives that can be made from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine import scaling
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices.narrow import narrowed
from logitkit.penalties import NO_PENALTY, Penalty, PenaltyTerms
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.objective import Objective
from logitkit.sources import Source

MAX_PLAIN_CLASS_WORK = 4_000_000  # with many classes, a small matrix is still a large problem


@dataclass
class Problem:
    source: Source
    family: Family
    intercept: bool  # whether the first column is one
    name: Callable[[int], str]  # of a column, for messages
    explain_separation: Callable[[], str] = str  # further sentences for its warning, such as the empty cells
    categories: Sequence[int] = ()  # the columns that code a table's categories, which are never rescaled
    # The weight of one observation, for all classes or for each. A row with more stands for several, unless this is
    # infinite, as for sampling weights.
    unit_weights: Floats | float = 1.0
    reduced_categories: Sequence[range] = ()  # the columns of each category whose reference level has none

    def __post_init__(self) -> None:
        source, outputs = self.source, self.family.n_outputs
        if (
            outputs > 1
            and not source.is_remote
            and source.n_rows * outputs * (source.n_columns + 20) > MAX_PLAIN_CLASS_WORK
        ):
            self.source = source.map(lambda chunk: chunk.with_matrix(chunk.matrix.compiled()))

    @cached_property
    def class_totals(self) -> Floats:
        family = self.family
        (totals,) = self.source.total(lambda chunk: (family.class_totals(chunk),))
        if not np.minimum.reduce(totals) > 0:
            raise InputError(
                "A class of the outcome has no rows with a weight above zero, so there is nothing to compare it "
                "with. Check the weights, or leave the class out."
            )
        return totals

    def with_class_totals(self, totals: Floats) -> "Problem":
        problem = replace(self)
        vars(problem)["class_totals"] = totals
        return problem

    def penalty_terms(self, penalty: Penalty) -> PenaltyTerms:
        return penalty.terms(self.penalty_scales(penalty), self.intercept, self.name)

    @cached_property
    def weight_ratio(self) -> float:
        """The largest weight over the smallest positive one."""

        def extremes(chunk: Chunk) -> tuple[float, float]:
            weights = chunk.weights_or_ones()
            return weights.min(where=weights > 0, initial=np.inf), weights.max(initial=0.0)

        least, most = zip(*self.source.gather(extremes), strict=True)
        return float(max(most) / min(least))

    def objective(self, penalty: Penalty = NO_PENALTY, centred: bool = True) -> Objective:
        class_totals = self.class_totals
        source, centre = (
            self._centred() if centred and self.intercept else (self.source, np.zeros(self.source.n_columns))
        )
        ridge = penalty.alpha * self.penalty_scales(penalty) ** 2 if penalty.alpha else None
        return Objective(source, self.family, Coordinates(centre), class_totals, self.intercept, ridge)

    def penalty_scales(self, penalty: Penalty) -> Floats:
        """What each coefficient is multiplied by before it is penalised."""
        if not penalty.standardize:
            return self.scales_from(None)
        return self.scales_from(self.typical_sizes if penalty.standardize == "auto" else self.standard_deviations)

    def scales_from(self, sizes: Floats | None) -> Floats:
        scales = np.ones(self.source.n_columns)
        if sizes is not None:
            np.copyto(scales, sizes, where=sizes > 0)
            scales[np.asarray(self.categories, np.intp)] = 1.0
        scales[: int(self.intercept)] = 0.0
        return scales

    def restricted(self, columns: Ints) -> "Problem":
        """The problem with only these columns, of which any intercept is the first."""
        keep = narrowed if 2 * len(columns) < self.source.n_columns else lambda matrix, some: matrix.select(some)
        source = self.source.map(lambda chunk: chunk.with_matrix(keep(chunk.matrix, columns)))
        categories = np.flatnonzero(np.isin(columns, self.categories)).tolist()
        return replace(
            self,
            source=source,
            name=lambda column: self.name(int(columns[column])),
            categories=categories,
            reduced_categories=(),
        )

    def widened(self, columns: Ints, params: Floats) -> Floats:
        """Parameters of `restricted(columns)`, with zeros for the other columns."""
        family = self.family
        wide = np.zeros(family.n_params(self.source.n_columns))
        family.coef(wide)[:, columns] = family.coef(params)
        wide[len(wide) - family.n_extras :] = params[len(params) - family.n_extras :]
        return wide

    def _centred(self) -> tuple[Source, Floats]:
        centre = self.source.typical_row()
        centre[: int(self.intercept)] = 0.0
        return self.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.centred(centre))), centre

    @property
    def means(self) -> Floats:
        return self._moments[0]

    @property
    def standard_deviations(self) -> Floats:
        """Weighted, and exactly 0 for a constant column."""
        return self._moments[1]

    @cached_property
    def nonzero_shares(self) -> Floats:
        return scaling.nonzero_shares(self.source)

    @cached_property
    def typical_sizes(self) -> Floats:
        """See `scaling.typical_sizes`."""
        return scaling.typical_sizes(self.source, self.nonzero_shares, self.means, self.standard_deviations)

    @cached_property
    def n_observations(self) -> float:
        """A row with any weight is at least one."""
        units = self.unit_weights
        return float(self.source.total(lambda chunk: (observation_counts(chunk, units).sum(),))[0])

    @property
    def observation_weight(self) -> float:
        """The mean weight of one."""
        return float(self.class_totals.sum()) / self.n_observations

    @cached_property
    def n_counted_rows(self) -> int:
        return int(self.source.total(lambda chunk: (np.count_nonzero(chunk.weights_or_ones()),))[0])

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        def moments(chunk: Chunk) -> tuple[Floats, Floats]:
            weights = chunk.weights_or_ones()
            return chunk.matrix.rmatvec(weights), chunk.matrix.gram_diagonal(weights)

        source, centre = self._centred()
        mean, mean_square = (moment / self.class_totals.sum() for moment in source.total(moments))
        if not np.isfinite(mean_square).all():
            self.refuse_numbers()
        variance = mean_square - mean**2
        return centre + mean, np.sqrt(np.where(variance > 1e-13 * mean_square, variance, 0.0))

    def refuse_numbers(self) -> NoReturn:
        """Say why a sum was not finite. No pass is spent on looking until one is."""
        (squares,) = self.source.total(lambda chunk: (chunk.matrix.gram_diagonal(np.ones(len(chunk.y))),))
        unusable = np.flatnonzero(~np.isfinite(squares))
        if not len(unusable):
            raise InputError(
                "The likelihood is not finite at the starting point. Check the offset and the weights for huge "
                "values; with the log link, add an intercept."
            )
        column = unusable[:1]

        def look(chunk: Chunk) -> tuple[int, int, int, bool]:
            values = chunk.matrix.select(column).to_dense()[:, 0]
            first = int(np.isfinite(values).argmin())
            return len(values), int(np.count_nonzero(~np.isfinite(values))), first, bool(np.isnan(values[first]))

        raise _unusable_column(self.name(int(column[0])), *np.array(self.source.gather(look)).T)


def observation_counts(chunk: Chunk, unit_weights: Floats | float) -> Floats:
    """How many observations each row stands for. See `Problem.unit_weights`."""
    weights = chunk.weights_or_ones()
    units = np.take(unit_weights, chunk.y.astype(np.intp)) if np.ndim(unit_weights) else unit_weights
    return np.maximum(weights / units, weights > 0)


def _unusable_column(name: str, lengths: Ints, counts: Ints, firsts: Ints, are_nan: Ints) -> InputError:
    """Each chunk gives its length, its count of values that are not finite, and where and what the first is."""
    if not counts.any():
        return InputError(f"Column {name!r} has values beyond 1e150, whose squares overflow. Rescale it.")
    k = int((counts > 0).argmax())
    kind, row = "NaN (a missing value)" if are_nan[k] else "infinity", lengths[:k].sum() + firsts[k]
    others = f" ({counts.sum():,} of its rows are not finite)" if counts.sum() > 1 else ""
    return InputError(f"Column {name!r} contains {kind} in row {row}{others}. Drop or fill those rows.")
