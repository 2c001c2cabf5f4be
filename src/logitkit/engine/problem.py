"""What is to be fitted. For rows x with outcomes y, weights w and offsets o, every method starts from

    loss(b) = -sum(w * log P(y | x'b + o))

where the family gives P. The loss is summed, not averaged.

A `Problem` is in the caller's columns. Solvers get an `Objective`, which is in *working* columns: the caller's less a
typical row, and perhaps without aliased ones. Its `coordinates` map between the two.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine import scaling
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices import Matrix
from logitkit.matrices.narrow import narrowed
from logitkit.penalties import NO_PENALTY, Penalty, PenaltyTerms
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.objective import Objective
from logitkit.sources import Source
from logitkit.tuning import DEFAULT_TUNING, MAX_TINY_WORK, Tuning

CONSTANT = 1e-13  # of a centred column's mean square: a smaller variance is rounding error


@dataclass(frozen=True)
class Problem:
    """Each sum over the rows is taken when it is first needed, and then kept. `dataclasses.replace` forgets them."""

    source: Source
    family: Family
    intercept: bool  # whether the first column is one
    name: Callable[[int], str]  # of a column, for messages
    categories: Sequence[int] = ()  # the columns that code a table's categories, which are never rescaled
    # The weight of one observation, for all classes or for each. A row with more stands for several, unless this is
    # infinite, as for sampling weights.
    unit_weights: Floats | float = 1.0
    reduced_categories: Sequence[range] = ()  # the columns of each category whose reference level has none
    tuning: Tuning = DEFAULT_TUNING

    def objective(self, penalty: Penalty = NO_PENALTY, centred: bool = True) -> Objective:
        """The loss plus the penalty, taken as a plain ridge. Centring needs an intercept to absorb it."""
        if centred and self.intercept:
            source, centre = self._centred()
        else:
            source, centre = self.source, np.zeros(self.source.n_columns)
        ridge = penalty.alpha * self.penalty_scales(penalty) ** 2 if penalty.alpha else None
        coordinates = Coordinates(centre)
        return Objective(source, self.family, coordinates, self.class_totals, self.intercept, ridge, tuning=self.tuning)

    def _centred(self) -> tuple[Source, Floats]:
        centre = self.source.typical_row()
        centre[: int(self.intercept)] = 0.0
        return self.source.map(lambda chunk: chunk.with_matrix(chunk.matrix.centred(centre))), centre

    def names(self, columns: Iterable[int]) -> list[str]:
        return [self.name(int(column)) for column in columns]

    # Related problems

    def with_class_totals(self, totals: Floats) -> "Problem":
        """Saves a pass, for a caller that has already summed the classes' weights."""
        problem = replace(self)
        vars(problem)["class_totals"] = totals  # where `cached_property` keeps it
        return problem

    def with_columns(self, columns: Ints) -> "Problem":
        """The same rows with only these columns, of which any intercept is the first."""
        return replace(
            self,
            source=self.source.map(lambda chunk: chunk.with_matrix(only_columns(chunk.matrix, columns))),
            name=lambda column: self.name(int(columns[column])),
            categories=np.flatnonzero(np.isin(columns, self.categories)).tolist(),
            reduced_categories=(),
        ).with_class_totals(self.class_totals)

    def widened(self, columns: Ints, params: Floats) -> Floats:
        """Parameters of `with_columns(columns)`, with zeros for the other columns."""
        family = self.family
        wide = np.zeros(family.n_params(self.source.n_columns))
        family.coef(wide)[:, columns] = family.coef(params)
        wide[len(wide) - family.n_extras :] = params[len(params) - family.n_extras :]
        return wide

    # Penalties

    def penalty_terms(self, penalty: Penalty) -> PenaltyTerms:
        return penalty.terms(self.penalty_scales(penalty), self.intercept, self.name)

    def penalty_scales(self, penalty: Penalty) -> Floats:
        """What each coefficient is multiplied by before it is penalised."""
        if not penalty.standardize:
            return self.scales_from(None)
        return self.scales_from(self.typical_sizes if penalty.standardize == "auto" else self.standard_deviations)

    def scales_from(self, sizes: Floats | None) -> Floats:
        """The columns' sizes, but 1 for categories and constants, and 0 for the intercept, which is never penalised."""
        scales = np.ones(self.source.n_columns)
        if sizes is not None:
            np.copyto(scales, sizes, where=sizes > 0)
            scales[np.asarray(self.categories, np.intp)] = 1.0
        scales[: int(self.intercept)] = 0.0
        return scales

    # Sums over the rows

    @cached_property
    def class_totals(self) -> Floats:
        """Each class's weight. One batch of a stream may have none in some."""
        family = self.family
        return self.source.total(lambda chunk: (family.class_totals(chunk),))[0]

    @cached_property
    def weight_ratio(self) -> float:
        """The largest weight over the smallest positive one."""
        least, most = weight_range(self.source)
        return most / least

    @cached_property
    def n_observations(self) -> float:
        """A row with any weight is at least one observation."""
        units = self.unit_weights
        return float(self.source.total(lambda chunk: (observation_counts(chunk, units).sum(),))[0])

    @property
    def observation_weight(self) -> float:
        """The mean weight of one observation, which is below 1 if the weights are too small to be counts."""
        return float(self.class_totals.sum()) / self.n_observations

    @cached_property
    def n_counted_rows(self) -> int:
        """Those with a weight above 0."""
        return int(self.source.total(lambda chunk: (np.count_nonzero(chunk.weights_or_ones()),))[0])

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
    def _moments(self) -> tuple[Floats, Floats]:
        source, centre = self._centred()
        moments = source.total(lambda chunk: chunk.matrix.moments(chunk.weights_or_ones()))
        mean_square, mean = (moment / self.class_totals.sum() for moment in moments)
        if not np.isfinite(mean_square).all():
            self.refuse_numbers()
        variance = mean_square - mean**2
        return centre + mean, np.sqrt(np.where(variance > CONSTANT * mean_square, variance, 0.0))

    # Refusals

    def require_every_class(self) -> None:
        if not min(self.class_totals.tolist()) > 0:
            raise InputError(
                "A class of the outcome has no rows with a weight above zero, so there is nothing to compare it "
                "with. Check the weights, or leave the class out."
            )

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


class computing:
    """A context for any work on a problem. Overflow is silent, since every caller checks what it gets."""

    def __init__(self, problem: Problem) -> None:
        self.errors = np.errstate(all="ignore")
        # BLAS threads spin after a call, and would take cores from ours. Tiny products never start them.
        is_tiny = problem.source.is_small and problem.source.n_rows * problem.source.entries_per_row**2 < MAX_TINY_WORK
        self.blas = nullcontext() if is_tiny else threads.one_blas_thread()

    def __enter__(self) -> None:
        self.errors.__enter__()
        self.blas.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.blas.__exit__(*exception)
        self.errors.__exit__(*exception)


def only_columns(matrix: Matrix, columns: Ints) -> Matrix:
    """A copy if under half the columns are wanted, since a view's Gram matrix is cut from that of all the columns."""
    return narrowed(matrix, columns) if 2 * len(columns) < matrix.n_columns else matrix.select(columns)


def params_in_columns(family: Family, params: Floats, columns: Ints) -> Floats:
    """The coefficients of these columns, and then the family's extras."""
    return np.append(family.coef(params)[:, columns], params[len(params) - family.n_extras :])


def weight_range(source: Source) -> tuple[float, float]:
    """The smallest positive weight, and the largest."""

    def extremes(chunk: Chunk) -> tuple[float, float]:
        weights = chunk.weights
        if weights is None:
            return 1.0, 1.0
        least = weights.min(initial=np.inf)
        return least if least > 0 else weights.min(where=weights > 0, initial=np.inf), weights.max(initial=0.0)

    least, most = zip(*source.gather(extremes), strict=True)
    return float(min(least)), float(max(most))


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
    way = ', or fit with missing="indicator"' if are_nan[k] else ""
    return InputError(f"Column {name!r} contains {kind} in row {row}{others}. Drop or fill those rows{way}.")
