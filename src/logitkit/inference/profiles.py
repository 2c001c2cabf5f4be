"""Profile limits and likelihood-ratio tests.

The profile is the least loss with some combinations of the parameters held fixed, and its rise is that less the fit's
own loss. Twice the rise is a likelihood-ratio statistic, so a limit lies where sqrt(2 rise) is the critical value.
For a Firth fit the loss is the penalised one, and the penalty stays that of the whole model (Heinze and Schemper).

Positions are measured from the estimate, in standard errors.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit import engine, threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceWarning, warn
from logitkit.inference.optimum import Optimum
from logitkit.inference.roots import lengths, triangle_of
from logitkit.inference.significance import DEFAULT_LEVEL, chi_squared, critical_value
from logitkit.progress import progress
from logitkit.solvers.constrained import Projected, minimize_constrained
from logitkit.solvers.objective import Point
from logitkit.solvers.solution import Status, Tolerance

GAP = 1e-7  # in log-likelihood, to which a restricted fit is solved; the solver's last step removes most of even this
BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)  # see `engine.with_barrier`
LAST_STEP = 2e-3  # a Newton step towards a limit that is this short is taken without looking again
FARTHEST = 1e12  # a limit beyond this is infinite
MAX_STEPS = 100  # from one restricted fit to the next, for one limit or test
MAX_HALVINGS = 30  # of a step that leaves the model
SUMMARY_WORK = 2e9  # matrix entries that a summary may read for its profile limits: some seconds
PASSES_PER_PARAM = 15  # at least
MIN_THREADED_ENTRIES = 100_000  # with fewer, a profile is mostly Python, which threads cannot share
HIGHER_PEAK = (
    "A profile met a log-likelihood {:.2g} above the fit's, so the fit is not the highest peak. Its limits and tests "
    "are approximate. Use fewer terms, or transform columns that have extreme values."
)


class _RestrictedFit(NamedTuple):
    """The optimum with the combinations held at `position`."""

    position: Floats
    params: Floats  # in working coordinates
    rise: float
    slopes: Floats  # of `rise`, in `position`
    curvature: Projected


@contextmanager
def _computing() -> Iterator[None]:
    """Even on small data: over thousands of small factorisations, waking BLAS threads costs more than the work."""
    with np.errstate(all="ignore"), threads.one_blas_thread():
        yield


class Profile:
    """Walks from the estimate through restricted fits, each the start for the next."""

    def __init__(self, optimum: Optimum) -> None:
        fit = optimum.fit
        self.optimum, self.objective = optimum, fit.objective
        with _computing():
            self.lowest = self.objective.at(fit.solution.params, with_hessian=False).value
        self.tolerance = Tolerance(GAP, max(GAP, 1e-14 * abs(self.lowest)))
        # Firth's steps use a fresh information matrix, and the more events to a coefficient, the less the last leaves.
        events = float(self.objective.class_totals.min()) / self.objective.n_params
        slack = min(max(10 * events, 1.0), 2000.0) if fit.method == "firth" else 1.0
        self.tolerance_if_quadratic = Tolerance(GAP * slack, max(GAP * slack, self.tolerance.absolute))
        # Weights under 1 widen the standard errors, but not the region where the likelihood is nearly quadratic.
        self.row_weight = min(1.0, self.objective.total_weight / self.objective.source.n_rows)

        self.has_met_edge, self.has_met_higher_peak = fit.solution.status is Status.ON_EDGE, False
        self.n_solver_steps = 0

    def limits(self, places: Ints, multipliers: Floats, level: float, test: bool) -> list[float]:
        """The limits of one combination of parameters, and if `test`, the p-value for its being zero."""
        model = self.optimum.model
        estimate, row = float(multipliers @ model.params[places]), multipliers @ self.optimum.jacobian[places]
        error, critical = float(lengths(row @ self.optimum.working_root)), critical_value(level)
        with _computing():
            origin = self._origin(row[None] / error)
            (lower, below), (upper, above) = self._limit(origin, -1.0, critical), self._limit(origin, 1.0, critical)
            zero = np.array([-estimate / error])
            nearest = min([origin, below, above], key=lambda fit: abs(fit.position[0] - zero[0]))
            p = chi_squared(2 * self._rise(nearest, zero), 1).p if test else math.nan
        if math.isnan(lower) or math.isnan(upper):
            name = " with ".join(model.param_names[place] for place in places)
            warn(ConvergenceWarning(f"A profile limit of {name} was not found, and is NaN. Use Wald limits."))
        return [estimate + error * lower, estimate + error * upper, p]

    def likelihood_ratio(self, places: list[int]) -> float:
        """The statistic for some parameters all being zero."""
        with _computing():
            rows = self.optimum.jacobian[places]
            # Restated so that the combinations' estimates are independent, each with a standard error of 1.
            whitening = np.linalg.inv(triangle_of((rows @ self.optimum.working_root).T).T)
            return 2 * self._rise(self._origin(whitening @ rows), -whitening @ self.optimum.model.params[places])

    def _origin(self, combinations: Floats) -> _RestrictedFit:
        """The estimate. Each row of `combinations`, in working coordinates, must have a standard error of 1."""
        assert self.optimum.information is not None
        zeros, curvature = np.zeros(len(combinations)), Projected(self.optimum.information, combinations)
        return _RestrictedFit(zeros, self.optimum.fit.solution.params, 0.0, zeros, curvature)

    def _rise(self, start: _RestrictedFit, position: Floats) -> float:
        for _ in range(MAX_STEPS):
            reached = self._toward(start, position)
            if reached is None:
                break
            if reached.position is position:
                return reached.rise
            start = reached
        return math.nan

    def _limit(self, start: _RestrictedFit, sign: float, critical: float) -> tuple[float, _RestrictedFit]:
        """One limit, and a fit near it, by Newton's method on sqrt(2 rise), which is nearly linear in the position.

        The limit is bracketed by the distances `inside` and `outside`. A step may at most quadruple the first.
        """
        inside, outside, last_inside = 0.0, math.inf, start
        distance = critical * math.sqrt(self.row_weight)
        for _ in range(MAX_STEPS):
            reached = self._toward(start, np.array([sign * distance]))
            if reached is None:
                break
            distance, root = sign * float(reached.position[0]), math.sqrt(2 * max(reached.rise, 0.0))
            if root < critical:
                inside, last_inside = distance, reached
            else:
                outside = distance
            start = reached if root < 2 * critical else last_inside  # a fit far outside is a poor start
            slope = sign * float(reached.slopes[0])
            step = (critical - root) * root / slope if slope > 0 and root > 0 else math.inf
            if abs(step) < LAST_STEP:
                return sign * (distance + step), start
            if outside - inside < 1e-8 * max(distance, 1.0):
                return sign * distance, start
            distance, farthest = distance + step, 4 * inside or math.inf
            if not inside < distance < min(outside, farthest):
                distance = min(0.5 * (inside + outside), farthest)
            if distance > FARTHEST:
                return sign * math.inf, start
        return math.nan, start

    def _toward(self, start: _RestrictedFit, position: Floats) -> _RestrictedFit | None:
        """The fit at `position`, or at some point on the way if the first guess for that is outside the model."""
        for _ in range(MAX_HALVINGS):
            if reached := self._along_edge(start, position) if self.has_met_edge else self._inside(start, position):
                if reached.rise < -1e3 * self.tolerance.absolute and not self.has_met_higher_peak:
                    self.has_met_higher_peak = True
                    warn(ConvergenceWarning(HIGHER_PEAK.format(-reached.rise)))
                return reached
            if self.objective.family.needs_negative_eta and not self.has_met_edge:
                self.has_met_edge = True
            else:
                position = 0.5 * (position + start.position)
        return None

    def _inside(self, start: _RestrictedFit, position: Floats) -> _RestrictedFit | None:
        guess = self.objective.at(start.params + (position - start.position) @ start.curvature.ways)
        # Where the rise is within a tenth of what the Hessian foretold, no new Hessian need confirm the optimum.
        foretold = (position @ position + 1e-3 * self.row_weight) / 2
        is_quadratic = bool(abs((guess.value - self.lowest) / foretold - 1) < 0.1)
        tolerance = self.tolerance_if_quadratic if is_quadratic else self.tolerance
        solution, curvature = minimize_constrained(
            self.objective, guess, start.curvature, tolerance, trust_decrement=is_quadratic
        )
        self.n_solver_steps += len(solution.history)
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        rise = min([*solution.history[-1:], solution.last.value]) - self.lowest
        return _RestrictedFit(position, solution.params, rise, curvature.ways @ solution.last.gradient, curvature)

    def _along_edge(self, start: _RestrictedFit, position: Floats) -> _RestrictedFit | None:
        """For the log link: move while a barrier keeps every probability well under 1, and then lower the barrier."""

        def settle(barrier: float, params: Floats) -> tuple[Point, Projected]:
            objective = engine.with_barrier(self.objective, barrier)
            solution, curvature = minimize_constrained(
                objective, params, start.curvature, Tolerance(1e-11), reuse_hessian=False
            )
            self.n_solver_steps += len(solution.history)
            assert solution.last is not None
            return solution.last, curvature

        point, curvature = settle(BARRIERS[0], start.params)
        interior, curvature = settle(BARRIERS[0], point.params + (position - start.position) @ curvature.ways)
        if not math.isfinite(interior.value):
            return None
        point, at_edge = interior, curvature
        for barrier in BARRIERS[1:]:
            point, at_edge = settle(barrier, point.params)
        rise = self.objective.at(point.params, with_hessian=False).value - self.lowest
        return _RestrictedFit(position, interior.params, rise, at_edge.ways @ point.gradient, curvature)


def default_profiles(optimum: Optimum, errors: Floats) -> Floats:
    """Limits and p-values of every parameter or, where that would take minutes, of those that need them most.

    Those are the separated ones in a Firth fit, and any in a fit on the edge. If even they would take too long, the
    ones that are most standard errors from zero come first. The other rows are NaN.
    """
    params, objective, profile = optimum.model.params, optimum.fit.objective, Profile(optimum)
    table, estimated = np.full((len(params), 3), np.nan), np.flatnonzero(~np.isnan(params)).tolist()
    neediest = optimum.separated_places if optimum.fit.method == "firth" else estimated
    places = sorted(neediest, key=lambda place: (-abs(params[place]) / errors[place], place))

    def fill(place: int, advance: Callable[[], None] = lambda: None) -> None:
        table[place] = profile.limits(np.array([place]), np.ones(1), DEFAULT_LEVEL, test=True)
        advance()

    if places:  # the first shows what the others will cost, which is most under complete separation
        fill(places[0])
    source = objective.source
    # A row's own terms cost about as much as 8 entries, and Python's part of a step as much as 100,000.
    one_step = (source.n_rows * (source.entries_per_row + 8) + 100_000) * (1 + objective.hessian_cost)
    n_affordable = int(SUMMARY_WORK / one_step / max(PASSES_PER_PARAM, profile.n_solver_steps))
    is_all = len(estimated) <= n_affordable
    rest = [place for place in estimated if place not in places[:1]] if is_all else places[1:n_affordable]
    has_idle_cores = source.is_small and source.n_rows * source.entries_per_row > MIN_THREADED_ENTRIES
    with progress("Profile likelihood", total=len(rest)) as advance:
        threads.each(partial(fill, advance=advance), rest, optimum.settings.n_jobs if has_idle_cores else 1)
    return table
