"""What the smooth solvers minimise: the summed loss plus a ridge,

    f(w) = sum_i weight_i loss(y_i, x_i'w + offset_i) + w'R w / 2,

with its gradient, its Hessian in several forms, and what each form costs. The family supplies the loss.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families import ChunkLoss, Family
from logitkit.solvers.coordinates import Coordinates
from logitkit.solvers.curvature import (
    MAX_DENSE_PARAMS,
    SINGLE_PRECISION_CONDITIONING,
    BlockDiagonal,
    CentredDiagonal,
    Cholesky,
    ConjugateGradients,
    Curvature,
    Differenced,
)
from logitkit.sources import Source, Summable
from logitkit.tuning import DEFAULT_TUNING, PASS_OVERHEAD, ROW_FUNCTION_COST, Costs, Tuning


class Point(NamedTuple):
    """An objective, evaluated."""

    params: Floats
    value: float
    gradient: Floats
    hessian: Floats | None = None  # present where it came cheaply with the same read of the data
    losses: Summable[ChunkLoss] | None = None  # present where the rows' terms were cheap to keep
    curvature: Curvature | None = None  # present where finding the value has already factored one


@dataclass
class Objective:
    """Never changed once made."""

    source: Source  # the working columns
    family: Family
    coordinates: Coordinates
    class_totals: Floats
    intercept: bool
    # R, as one strength for each column. In mixed columns it is a matrix S with R = S S', which keeps R's digits.
    ridge: Any = None
    tuning: Tuning = field(default=DEFAULT_TUNING, kw_only=True)

    def __post_init__(self) -> None:
        source, outputs, tuning = self.source, self.family.n_outputs, self.tuning
        self.n_params = self.family.n_params(source.n_columns)
        self.total_weight = math.fsum(self.class_totals.tolist())
        self.mean_weight = self.total_weight / source.n_rows
        self.has_exact_hessian = self.family.has_exact_hessian
        cost, self.factoring_cost, self.blocks_cost = tuning.costs or estimate_costs(source, outputs, self.n_params)
        # Whether the Hessian is ever formed as a matrix. Without a ridge, only that can prove that an estimate exists.
        self.is_factored = self.n_params <= MAX_DENSE_PARAMS and (
            self.ridge is None or cost < tuning.max_factoring_cost
        )
        self.always_has_hessian = self.is_factored and cost <= tuning.max_cost_for_newton
        # Whether a point keeps each row's curvature. If not, a later Hessian needs a pass to find them again.
        is_wide = not source.is_remote and source.entries_per_row >= tuning.min_entries_to_keep_rows
        self.keeps_rows = source.is_small or (outputs == 1 and (is_wide or not self.is_factored))
        self.hessian_cost = cost if self.keeps_rows or self.always_has_hessian else cost + 1  # in passes

    @property
    def newton_cost(self) -> float:
        """Of going on with the full Hessian, in passes."""
        return self.hessian_cost if self.is_factored else self.tuning.conjugate_gradients_cost

    def at(self, params: Floats, with_hessian: bool | None = None) -> Point:
        family, with_hessian = self.family, self.always_has_hessian if with_hessian is None else with_hessian
        held = self.source.hold(lambda chunk: family.at(chunk, params)) if self.keeps_rows else None
        if held is not None:
            sums = held.total(_with_hessian if with_hessian else _without_hessian)
        elif with_hessian:
            sums = self._total_afresh(params, _with_hessian)
        else:
            sums = self.source.total(lambda chunk: family.loss_and_gradient(chunk, params))
        point = Point(params, sums[0], sums[1], sums[2] if with_hessian else None, held)
        return point if self.ridge is None else self.with_ridge(point)

    def with_ridge(self, point: Point) -> Point:
        """From the sums over the rows alone."""
        params, value, gradient, hessian, losses, _ = point
        pull, hessian = self.ridge_times(params), None if hessian is None else self._add_ridge(hessian)
        return Point(params, value + 0.5 * float(pull.dot(params)), gradient + pull, hessian, losses)

    def total(self, at: Point | Floats, function: Callable[[ChunkLoss], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Sum `function` over the chunks' likelihoods, at parameters or at a point of this objective."""
        if not isinstance(at, Point):
            return self._total_afresh(at, function)
        return at.losses.total(function) if at.losses else self._total_afresh(at.params, function)

    def _total_afresh(self, params: Floats, function: Callable[[ChunkLoss], tuple[Any, ...]]) -> tuple[Any, ...]:
        family = self.family  # the closure may be sent to a worker, so it must not hold `self`
        return self.source.total(lambda chunk: function(family.at(chunk, params)))

    def hessian(self, at: Point | Floats, rough: bool = False) -> Floats:
        if isinstance(at, Point) and at.hessian is not None:
            return at.hessian
        rows = self
        if self.source.is_small and not (threaded := self.source.for_work(int(self.source.gram_cost))).is_small:
            rows, at = replace(self, source=threaded), at.params if isinstance(at, Point) else at
        return self._add_ridge(rows.total(at, lambda local: (local.hessian(rough),))[0])

    def curvature(self, at: Point | Floats, conditioning: float = 1.0) -> Curvature:
        """The Hessian, good enough to take Newton steps with. `conditioning` is what to expect of it."""
        if isinstance(at, Point) and at.curvature is not None:
            return at.curvature
        if not self.is_factored:
            return self._conjugate_gradients(at if isinstance(at, Point) else self.at(at))
        if isinstance(at, Point) and at.hessian is not None:
            return Cholesky(at.hessian)
        is_heavy = self.source.entries_per_row * self.family.n_outputs >= self.tuning.min_entries_for_single_precision
        if is_heavy and conditioning > SINGLE_PRECISION_CONDITIONING:
            rough = Cholesky(self.hessian(at, rough=True))
            if rough.conditioning > SINGLE_PRECISION_CONDITIONING:
                return rough
        return Cholesky(self.hessian(at))

    def n_uncertified(self, at: Point | Floats, step: Floats) -> int:
        """See `ChunkLoss.n_uncertified`."""
        if isinstance(at, Point) and at.losses:
            return at.losses.total(lambda local: (local.n_uncertified(step),))[0]
        family, params = self.family, at.params if isinstance(at, Point) else at
        return self.source.total(lambda chunk: (family.n_uncertified(chunk, params, step),))[0]

    def sample_size(self, ample: int) -> int | None:
        """The rows to draw for a start and a Hessian, if more than `ample` add little. None if no sample would pay."""
        source, tuning = self.source, self.tuning
        if source.n_rows * (source.entries_per_row + 2 * ROW_FUNCTION_COST) < tuning.min_entries_to_sample:
            return None
        most = min(tuning.sample_share * source.n_rows, ample, tuning.max_sample_entries / source.entries_per_row)
        return int(max(most, tuning.min_rows_per_param * self.n_params, tuning.min_sample_rows))

    def sample(self, n_rows: int) -> "Objective | None":
        """On about `n_rows` rows, weighted to stand for all. None if that saves too little, or rows cannot be drawn."""
        if n_rows > self.tuning.max_sample_share * self.source.n_rows:
            return None
        source = self.source.sample(n_rows, self.class_totals)
        return None if source is None else replace(self, source=source)

    def visit(self, function: Callable[["Objective"], Any]) -> Any:
        """See `Source.visit`."""
        if not self.source.is_remote:
            return function(self)
        others = self.family, self.coordinates, self.class_totals, self.intercept, self.ridge
        kind, tuning = type(self), self.tuning
        return self.source.visit(lambda source: function(kind(source, *others, tuning=tuning)))

    def null_params(self) -> Floats:
        """The fit with no columns: exact without an offset, and a fair start with one."""
        family, params = self.family, np.zeros(self.n_params)
        intercepts = family.null_intercepts(self.class_totals)
        params[self.n_params - family.n_extras :] = intercepts[family.n_outputs :]
        if self.intercept or family.needs_negative_eta:
            rows = self.source if family.needs_negative_eta else self.source.rows_at_hand()
            sums, highest = zip(*rows.gather(_offset_summary), strict=True)
            shift = max(highest) if family.needs_negative_eta else sum(sums) / self.total_weight
            if not self.intercept:  # zero is outside the model, so the columns have to make up a constant
                gram, sums = self.source.total(_normal_equations)
                return Cholesky(gram).solve(sums) * (intercepts[0] - shift)
            family.coef(params)[:, 0] = intercepts[: family.n_outputs] - shift
        return params

    def null_value(self) -> float:
        """The loss of predicting every row by the classes' overall shares."""
        return sum([total * math.log(self.total_weight / total) for total in self.class_totals.tolist()])

    def to_user(self, params: Floats) -> Floats:
        return self.coordinates.to_user(self.family, params)

    def ridge_times(self, params: Floats) -> Floats:
        if self.ridge is None:
            return np.zeros_like(params)
        if self.ridge.shape == params.shape:  # one output and no extras, which a small fit should not wait for
            return self.ridge * params
        coef = self.family.ridge_coupling(self.family.coef(params))
        pull = (coef * self.ridge if self.ridge.ndim == 1 else coef @ self.ridge @ self.ridge.T).ravel()
        return np.append(pull, np.zeros(self.family.n_extras)) if self.family.n_extras else pull

    def ridge_matrix(self) -> Floats:
        """R, with a row and a column for each of the matrix's columns."""
        if self.ridge is None or self.ridge.ndim == 1:
            return np.diag(np.zeros(self.source.n_columns) if self.ridge is None else self.ridge)
        square = self.ridge @ self.ridge.T
        return square if isinstance(square, np.ndarray) else square.toarray()

    def _add_ridge(self, hessian: Floats) -> Floats:
        if self.ridge is not None:
            places, entries = self._ridge_entries
            hessian.flat[places] += entries
        return hessian

    @cached_property
    def _ridge_entries(self) -> tuple[Ints | slice, Floats]:
        """Where the flattened Hessian of the ridge is not zero, and what it is there."""
        ridge = self.ridge if self.ridge.ndim == 1 else self.ridge_matrix()
        outputs, size = self.family.n_outputs, self.n_params
        if outputs == 1 and ridge.ndim == 1:
            return slice(0, len(ridge) * (size + 1), size + 1), ridge
        rows, columns = (np.arange(len(ridge)),) * 2 if ridge.ndim == 1 else ridge.nonzero()
        firsts, coupling = len(ridge) * np.arange(outputs)[:, None], self.family.ridge_coupling(np.eye(outputs))
        entries = coupling[:, :, None] * (ridge if ridge.ndim == 1 else ridge[rows, columns])
        return (size * (firsts + rows)[:, None] + firsts + columns).ravel(), entries.ravel()

    def approximate_curvature(self, at: Point | Floats) -> Curvature:
        """Far cheaper than `curvature`: it ignores what couples the classes and, if there are many, the columns."""
        outputs = self.family.n_outputs
        curvature: Curvature
        if outputs > 1 and self.blocks_cost < self.tuning.max_blocks_cost:
            (grams,) = self.total(at, lambda local: (local.own_grams(),))
            curvature = BlockDiagonal(grams + self.ridge_matrix())
        else:
            diagonal, sums = self.total(at, own_moments)
            means = np.zeros_like(sums)
            if self.intercept:
                means[:, 1:] = sums[:, 1:] / sums[:, :1]
            if self.ridge is not None:
                diagonal += self.ridge if self.ridge.ndim == 1 else (self.ridge**2).sum(axis=1)
            curvature = CentredDiagonal(self.with_extras(at, diagonal), means)
        return curvature if outputs == 1 else Differenced(curvature, outputs)

    def with_extras(self, at: Point | Floats, diagonal: Floats) -> Floats:
        """The Hessian's whole diagonal, from the coefficients' part of it."""
        if not self.family.n_extras:
            return diagonal.ravel()
        return np.append(diagonal, *self.total(at, lambda local: (local.extras_curvatures(),)))

    def gap_bound(self, gradient: Floats) -> float:
        """An upper bound on the gap, g'R^-1 g / 2, since the ridge alone curves by R. Infinite without a plain ridge.

        The intercept has no ridge, but dummies can undo a move of it on all but a few rows. So it counts as one more
        column with the weakest ridge, and so does each of the family's extras.
        """
        free = int(self.intercept)
        if self.ridge is None or self.ridge.ndim > 1 or not self.ridge[free:].all():
            return math.inf
        rows = self.family.coef(gradient)
        squares = rows[0] ** 2 if len(rows) == 1 else np.square(rows).sum(axis=0) + rows.sum(axis=0) ** 2
        inverse = 1 / self.ridge[free:]
        unpenalised = squares[:free].sum() + np.square(gradient[rows.size :]).sum()
        return 0.5 * float(squares[free:].dot(inverse) + unpenalised * inverse.max(initial=1.0))

    def _conjugate_gradients(self, point: Point) -> Curvature:
        if point.losses is None:
            family, params = self.family, point.params
            point = point._replace(losses=self.source.hold(lambda chunk: family.at(chunk, params)))

        def times(step: Floats) -> Floats:
            return self.total(point, lambda local: (local.hessian_times(step),))[0] + self.ridge_times(step)

        return ConjugateGradients(times, self.approximate_curvature(point))


def estimate_costs(source: Source, n_outputs: int, n_params: int) -> Costs:
    """A model of running time, fitted to the benchmark. Each term is in entries read until it is divided by a pass."""
    width, n_pairs = source.entries_per_row, n_outputs * (n_outputs + 1) / 2
    one_pass = source.n_rows * (width * (5 + n_outputs) / 6 + ROW_FUNCTION_COST * n_outputs) + PASS_OVERHEAD
    gram = source.gram_cost * (source.n_rows * (width + ROW_FUNCTION_COST) + PASS_OVERHEAD) / one_pass
    grams = gram * n_pairs * (0.3 if n_pairs > max(width / 2, 6) else 1.0)  # many pairs of classes share their products
    factoring, one_block = (size**2 * (size / 40 + 20) / one_pass for size in (n_params, source.n_columns))
    return Costs(grams + factoring, factoring, (n_outputs + 1) * (gram + one_block))


def own_moments(local: ChunkLoss) -> tuple[Floats, Floats]:
    """For each class by itself, the columns' sums of squares and their sums, weighted by curvature."""
    return local.chunk.matrix.moments(local.own_curvatures())


def _without_hessian(local: ChunkLoss) -> tuple[float, Floats]:
    return local.loss, local.gradient


def _with_hessian(local: ChunkLoss) -> tuple[float, Floats, Floats]:
    return local.loss, local.gradient, local.hessian()


def _normal_equations(chunk: Chunk) -> tuple[Floats, Floats]:
    weights = chunk.weights_or_ones()
    return chunk.matrix.gram(weights), chunk.matrix.rmatvec(weights)


def _offset_summary(chunk: Chunk) -> tuple[float, float]:
    if chunk.offset is None:
        return 0.0, 0.0
    weights = chunk.weights_or_ones()
    return float(weights @ chunk.offset), float(chunk.offset.max(where=weights > 0, initial=-np.inf))
