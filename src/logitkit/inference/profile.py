"""The likelihood with some combinations of the parameters held fixed: profile limits and likelihood-ratio tests.

For a Firth fit it is the penalised likelihood, and the penalty stays that of the whole model (Heinze and Schemper).
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.engine.boundary import softened
from logitkit.errors import ConvergenceWarning, warn
from logitkit.inference.training import Training
from logitkit.objective import Cholesky, Objective, Point
from logitkit.progress import progress
from logitkit.result import Result
from logitkit.result.wald import PROFILE_LEVEL, chi_squared, critical_value, lengths, places_of, triangle_of
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Status, Tolerance

GAP = 1e-7  # in log-likelihood; the solver's last step removes most of even this
LAST_STEP = 2e-3  # in standard errors: a Newton step this short is taken without looking again
MAX_STEPS = 100
BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)
SUMMARY_WORK = 2e9  # matrix entries that a summary may read for Firth's limits: some seconds
PASSES_PER_PARAM = 15
HIGHER_PEAK = (
    "A profile met a log-likelihood {:.2g} above the fit's, so the fit is not the highest peak. Its limits and tests "
    "are approximate. Use fewer terms, or transform columns that have extreme values."
)


@contextmanager
def _computing() -> Iterator[None]:
    """Even on small data: over thousands of small factorisations, waking BLAS threads costs more than the work."""
    with np.errstate(all="ignore"), threads.one_blas_thread():
        yield


class _Projected:
    """Newton steps that keep `constraints @ params` as it is."""

    def __init__(self, curvature: Cholesky, constraints: Floats) -> None:
        self.curvature, self.constraints, self.conditioning = curvature, constraints, curvature.conditioning
        solved = np.array([curvature.solve(row) for row in constraints])
        # Row i is the cheapest way to raise constraint i by 1 and leave the others.
        self.ways = np.linalg.lstsq(solved @ constraints.T, solved, rcond=1e-15)[0]

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        step = self.curvature.solve(gradient - (self.ways @ gradient) @ self.constraints)
        return step - (self.constraints @ step) @ self.ways


class _Restricted:
    """The objective as a solver sees it on a constraint. A Hessian at hand is used before a new one is taken."""

    def __init__(self, objective: Objective, first: _Projected, is_used: bool = False) -> None:
        self.objective, self.latest, self.is_used = objective, first, is_used

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name)

    def curvature(self, point: Point, *hints: Any) -> _Projected:
        if self.is_used or point.hessian is not None:
            self.latest = _Projected(Cholesky(self.objective.hessian(point)), self.latest.constraints)
        self.is_used = True
        return self.latest

    approximate_curvature = curvature

    def sample(self, n_rows: int) -> None:
        return None  # a sample's curvature would know nothing of the constraint

    def n_strained(self, at: Any, step: Floats) -> int:
        return 0  # where the whole model has a finite optimum, so has any part of it


class _Stop(NamedTuple):
    """The optimum with the constraints at `position`, which is in standard errors from the estimate."""

    position: Floats
    params: Floats
    rise: float
    slopes: Floats  # of `rise`, in `position`
    projected: _Projected


class Profile:
    def __init__(self, training: Training, result: Result) -> None:
        self.training, self.result, self.params = training, result, result.params
        self.objective = training.fit.objective
        with _computing():
            self.lowest = self.objective.at(training.fit.solution.params, with_hessian=False).value
        self.has_met_higher_peak, self.meets_edge = False, training.fit.solution.status is Status.ON_EDGE
        self.tolerance = Tolerance(GAP, max(GAP, 1e-14 * abs(self.lowest)))
        # Firth's steps use a fresh information matrix, and the more events to a coefficient, the less the last leaves.
        events = float(self.objective.class_totals.min()) / self.objective.n_params
        slack = min(max(10 * events, 1.0), 2000.0) if result.method == "firth" else 1.0
        self.rough = Tolerance(GAP * slack, max(GAP * slack, self.tolerance.absolute))
        # Weights under 1 widen the standard errors, but not the region where the likelihood is nearly quadratic.
        self.weight = min(1.0, self.objective.total_weight / self.objective.source.n_rows)

    def of(self, places: Ints, multipliers: Floats, level: float, test: bool) -> list[float]:
        """The limits of one combination of parameters, and if `test`, the p-value for its being zero."""
        estimate, row = float(multipliers @ self.params[places]), multipliers @ self.training.jacobian[places]
        error, reach = float(lengths(row @ self.training.working_root)), critical_value(level)
        with _computing():
            origin = self._origin(row[None] / error)
            (lower, below), (upper, above) = self._limit(origin, -reach), self._limit(origin, reach)
            zero = np.array([-estimate / error])
            nearest = min([origin, below, above], key=lambda stop: abs(stop.position[0] - zero[0]))
            p = chi_squared(2 * self._rise(nearest, zero), 1).p if test else math.nan
        if math.isnan(lower + upper):
            name = " with ".join(self.result.param_names[place] for place in places)
            warn(ConvergenceWarning(f"A profile limit of {name} was not found, and is NaN. Use Wald limits."))
        return [estimate + error * lower, estimate + error * upper, p]

    def likelihood_ratio(self, places: list[int]) -> float:
        """The statistic for some parameters all being zero."""
        rows, root = self.training.jacobian[places], self.training.working_root
        # Restated so that the constraints' estimates are independent, each with a standard error of 1.
        whitening = np.linalg.inv(triangle_of((rows @ root).T).T)
        with _computing():
            return 2 * self._rise(self._origin(whitening @ rows), -whitening @ self.params[places])

    def _origin(self, constraints: Floats) -> _Stop:
        assert self.training.curvature is not None
        zeros = np.zeros(len(constraints))
        projected = _Projected(self.training.curvature, constraints)
        return _Stop(zeros, self.training.fit.solution.params, 0.0, zeros, projected)

    def _toward(self, stop: _Stop, position: Floats) -> _Stop | None:
        """The optimum at `position`, or at some point on the way if the start for that is outside the model."""
        for _ in range(30):
            if reached := self._along_edge(stop, position) if self.meets_edge else self._inside(stop, position):
                if reached.rise < -1e3 * self.tolerance.absolute and not self.has_met_higher_peak:
                    self.has_met_higher_peak = True
                    warn(ConvergenceWarning(HIGHER_PEAK.format(-reached.rise)))
                return reached
            if self.objective.family.needs_negative_eta and not self.meets_edge:
                self.meets_edge = True
            else:
                position = 0.5 * (position + stop.position)
        return None

    def _inside(self, stop: _Stop, position: Floats) -> _Stop | None:
        start = self.objective.at(stop.params + (position - stop.position) @ stop.projected.ways)
        # Where the likelihood is as the Hessian foretold, there is no need to take another to confirm the optimum.
        is_quadratic = abs(2 * (start.value - self.lowest) / (position @ position + 1e-3 * self.weight) - 1) < 0.1
        restricted: Any = _Restricted(self.objective, stop.projected)
        solution = minimize(restricted, start, self.rough if is_quadratic else self.tolerance, loose=bool(is_quadratic))
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        rise = min([*solution.history[-1:], solution.last.value]) - self.lowest
        return _Stop(
            position, solution.params, rise, restricted.latest.ways @ solution.last.gradient, restricted.latest
        )

    def _along_edge(self, stop: _Stop, position: Floats) -> _Stop | None:
        """For the log link: move while a barrier keeps every probability well under 1, and then lower the barrier."""

        def settle(share: float, params: Floats) -> tuple[Point, _Projected]:
            restricted: Any = _Restricted(softened(self.objective, share), stop.projected, is_used=True)
            return minimize(restricted, params, Tolerance(1e-11)).last, restricted.latest  # type: ignore[return-value]

        point, projected = settle(BARRIERS[0], stop.params)
        central, projected = settle(BARRIERS[0], point.params + (position - stop.position) @ projected.ways)
        if not math.isfinite(central.value):
            return None
        point, last = central, projected
        for share in BARRIERS[1:]:
            point, last = settle(share, point.params)
        rise = self.objective.at(point.params, with_hessian=False).value - self.lowest
        return _Stop(position, central.params, rise, last.ways @ point.gradient, projected)

    def _rise(self, stop: _Stop, position: Floats) -> float:
        for _ in range(MAX_STEPS):
            reached = self._toward(stop, position)
            if reached is None:
                break
            if reached.position is position:
                return reached.rise
            stop = reached
        return math.nan

    def _limit(self, stop: _Stop, reach: float) -> tuple[float, _Stop]:
        """Newton's method on the root of twice the rise, which is nearly linear, kept inside a bracket."""
        sign, reach = math.copysign(1.0, reach), abs(reach)
        inside, outside, distance, inner = 0.0, math.inf, reach * math.sqrt(self.weight), stop
        for _ in range(MAX_STEPS):
            reached = self._toward(stop, np.array([sign * distance]))
            if reached is None:
                break
            distance, root = sign * float(reached.position[0]), math.sqrt(2 * max(reached.rise, 0.0))
            if root < reach:
                inside, inner = distance, reached
            else:
                outside = distance
            stop = reached if root < 2 * reach else inner  # a point far outside is a poor start
            slope = sign * float(reached.slopes[0])
            step = (reach - root) * root / slope if slope > 0 and root > 0 else math.inf
            if abs(step) < LAST_STEP:
                return sign * (distance + step), stop
            if outside - inside < 1e-8 * max(distance, 1.0):
                return sign * distance, stop
            distance += step
            if not inside < distance < min(outside, 4 * inside or math.inf):
                distance = min(0.5 * (inside + outside), 4 * inside or math.inf)
            if distance > 1e12:
                return sign * math.inf, stop
        return math.nan, stop


def firth_profiles(result: Result) -> Floats:
    """Limits and p-values of every parameter, or only of the separated ones where Wald's serve the others better.

    That is so with a robust covariance, which a likelihood knows nothing of, and where profiles would take minutes.
    """
    training = result.require_training("A profile")
    objective, table = training.fit.objective, np.full((len(result.params), 3), np.nan)
    source = objective.source
    work = PASSES_PER_PARAM * (source.n_rows * (source.entries_per_row + 8) + 100_000) * (1 + objective.hessian_cost)
    places = np.arange(len(table))
    if result.cov_type != "model" or work * len(places) > SUMMARY_WORK:
        separated = set(result.separation.met if result.separation else ())
        places = np.array(places_of(result, [j for j, name in enumerate(result.terms) if name in separated]), np.intp)
    places = places[~np.isnan(result.params[places])][: max(int(SUMMARY_WORK / work), 1)]
    profile = training.profile(result)
    with progress("Profile likelihood", total=len(places)) as advance:
        for place in places:
            table[place] = profile.of(np.array([place]), np.ones(1), PROFILE_LEVEL, test=True)
            advance()
    return table
