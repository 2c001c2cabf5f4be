"""The summed loss plus a ridge."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families import Family, Local
from logitkit.objective.basis import Basis
from logitkit.objective.curvature import MAX_DENSE_PARAMS, Cholesky, ConjugateGradients, Curvature
from logitkit.sources import Source, Summable

ROUGH_CONDITIONING = 1e-5  # below this, single precision has too few digits even for a preconditioner
MAX_FACTORING_COST = 60  # in passes; past it, conjugate gradients are faster on a penalised problem


class Point(NamedTuple):
    params: Floats
    value: float
    gradient: Floats
    hessian: Floats | None = None  # present where it came cheaply with the same read of the data
    locals: Summable[Local] | None = None  # present where the rows' terms were cheap to keep


@dataclass
class Objective:
    """Never changed once made."""

    source: Source  # the working columns
    family: Family
    basis: Basis
    class_totals: Floats
    intercept: bool
    ridge: Floats | None = None  # half of coef' ridge coef is added: one strength per column, or a matrix

    def __post_init__(self) -> None:
        source, outputs = self.source, self.family.n_outputs
        self.n_params = self.family.n_params(source.n_columns)
        self.total_weight = float(np.add.reduce(self.class_totals))
        self.has_exact_hessian = self.family.has_exact_hessian
        entries = source.n_rows * (source.entries_per_row + 8 * outputs) + 100_000  # the last is a pass's overhead
        grams = source.gram_cost * (outputs + 1) / 2
        cost = grams + self.n_params**2 * (self.n_params / 40 + 20) / entries
        prefers_factoring = (
            self.ridge is None or self.family.n_extras > 0 or self.n_params < 500 or cost < MAX_FACTORING_COST
        )
        self.is_factored = self.n_params <= MAX_DENSE_PARAMS and prefers_factoring
        self.always_has_hessian = self.is_factored and cost <= 0.75
        self.keeps_rows = source.is_small or not self.is_factored
        self.hessian_cost = cost if self.keeps_rows or self.always_has_hessian else cost + 1  # in passes

    def at(self, params: Floats, with_hessian: bool | None = None) -> Point:
        family, with_hessian = self.family, self.always_has_hessian if with_hessian is None else with_hessian

        def sums(local: Local) -> tuple[Any, ...]:
            return (local.loss, local.gradient, local.hessian()) if with_hessian else (local.loss, local.gradient)

        held = None
        if self.keeps_rows:
            held = self.source.hold(lambda chunk: family.at(chunk, params))
            value, gradient, *hessian = held.total(sums)
        elif with_hessian:
            value, gradient, *hessian = self._total_afresh(params, sums)
        else:
            value, gradient, *hessian = self.source.total(lambda chunk: family.loss_and_gradient(chunk, params))
        if self.ridge is not None:
            pull = self.ridge_times(params)
            value, gradient = value + 0.5 * float(pull.dot(params)), gradient + pull
        return Point(params, value, gradient, self._add_ridge(hessian[0]) if hessian else None, held)

    def total(self, at: Point | Floats, function: Callable[[Local], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Sum `function` over the chunks' likelihoods, at parameters or at a point of this objective."""
        if not isinstance(at, Point):
            return self._total_afresh(at, function)
        return at.locals.total(function) if at.locals else self._total_afresh(at.params, function)

    def _total_afresh(self, params: Floats, function: Callable[[Local], tuple[Any, ...]]) -> tuple[Any, ...]:
        family = self.family  # the closure may be sent to a worker, so it must not hold `self`
        return self.source.total(lambda chunk: function(family.at(chunk, params)))

    def hessian(self, at: Point | Floats, rough: bool = False) -> Floats:
        if isinstance(at, Point) and at.hessian is not None:
            return at.hessian
        return self._add_ridge(self.total(at, lambda local: (local.hessian(rough),))[0])

    def curvature(self, at: Point | Floats, conditioning: float = 1.0) -> Curvature:
        """The Hessian, good enough to take Newton steps with. `conditioning` is what to expect of it."""
        if not self.is_factored:
            return self._conjugate_gradients(at if isinstance(at, Point) else self.at(at))
        if isinstance(at, Point) and at.hessian is not None:
            return Cholesky(at.hessian)
        if conditioning > ROUGH_CONDITIONING:
            rough = Cholesky(self.hessian(at, rough=True))
            if rough.conditioning > ROUGH_CONDITIONING:
                return rough
        return Cholesky(self.hessian(at))

    def n_strained(self, at: Point | Floats, step: Floats) -> int:
        """See `Local.n_strained`."""
        return self.total(at, lambda local: (local.n_strained(step),))[0]

    def sample(self, n_rows: int) -> "Objective | None":
        source = self.source.sample(n_rows, self.class_totals)
        return None if source is None else replace(self, source=source)

    def null_params(self) -> Floats:
        """The fit with no columns: exact without an offset, and a fair start with one."""
        family, params = self.family, np.zeros(self.n_params)
        intercepts = family.null_intercepts(self.class_totals)
        params[self.n_params - family.n_extras :] = intercepts[family.n_outputs :]
        if self.intercept:
            sums, highest = zip(*self.source.gather(_offset_summary), strict=True)
            shift = max(highest) if family.needs_negative_eta else sum(sums) / self.total_weight
            family.coef(params)[:, 0] = intercepts[: family.n_outputs] - shift
        return params

    def null_value(self) -> float:
        """The loss of predicting every row by the classes' overall shares."""
        return sum(total * math.log(self.total_weight / total) for total in self.class_totals.tolist())

    def to_user(self, params: Floats) -> Floats:
        return self.basis.to_user(self.family, params)

    def ridge_times(self, params: Floats) -> Floats:
        if self.ridge is None:
            return np.zeros_like(params)
        coef = self.family.ridge_coupling(self.family.coef(params))
        pull = (coef * self.ridge if self.ridge.ndim == 1 else coef @ self.ridge).ravel()
        return np.pad(pull, (0, self.family.n_extras)) if self.family.n_extras else pull

    def _coupling(self) -> Floats:
        return self.family.ridge_coupling(np.eye(self.family.n_outputs))

    def _add_ridge(self, hessian: Floats) -> Floats:
        if self.ridge is None:
            return hessian
        p = len(self.ridge)
        if self.ridge.ndim == 1 and self.n_params == p:
            hessian.flat[:: p + 1] += self.ridge
            return hessian
        ridge = np.kron(self._coupling(), np.diag(self.ridge) if self.ridge.ndim == 1 else self.ridge)
        hessian[: len(ridge), : len(ridge)] += ridge
        return hessian

    def _conjugate_gradients(self, point: Point) -> Curvature:
        diagonal, sums = self.total(point, lambda local: local.hessian_diagonal())
        means = np.zeros_like(sums)
        if self.intercept:
            means[:, 1:] = sums[:, 1:] / sums[:, :1]
        if self.ridge is not None:
            diagonal += np.outer(
                self._coupling().diagonal(), self.ridge if self.ridge.ndim == 1 else self.ridge.diagonal()
            )

        def times(step: Floats) -> Floats:
            return self.total(point, lambda local: (local.hessian_times(step),))[0] + self.ridge_times(step)

        return ConjugateGradients(times, diagonal, means)


def _offset_summary(chunk: Chunk) -> tuple[float, float]:
    if chunk.offset is None:
        return 0.0, 0.0
    weights = chunk.weights_or_ones()
    return float(weights @ chunk.offset), float(chunk.offset.max(where=weights > 0, initial=-np.inf))
