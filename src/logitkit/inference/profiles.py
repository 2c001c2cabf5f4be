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
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine, threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceWarning, warn
from logitkit.inference.optimum import Optimum
from logitkit.inference.roots import lengths, triangle_of
from logitkit.inference.significance import DEFAULT_LEVEL, chi_squared, critical_value
from logitkit.progress import progress
from logitkit.solvers.constrained import Projected, minimize_constrained
from logitkit.solvers.profile_limit import ProfilePoint, profile_limit
from logitkit.solvers.solution import Status, Tolerance

GAP = 1e-7  # in log-likelihood, to which a restricted fit is solved; the solver's last step removes most of even this
BARRIERS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-7, 1e-9)  # see `engine.with_barrier`
FARTHEST = 1e12  # a limit beyond this is infinite
MAX_STEPS = 100  # from one restricted fit to the next, for one test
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
    path: list[Any]  # at the log link's edge, the latest fit with each of `BARRIERS`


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
        return _RestrictedFit(zeros, self.optimum.fit.solution.params, 0.0, zeros, curvature, [])

    def _rise(self, start: _RestrictedFit, position: Floats) -> float:
        for _ in range(MAX_STEPS):
            reached = self._toward(start, position)
            if reached is None:
                break
            if reached.position is position:
                return reached.rise
            start = reached
        return math.nan

    def _limit(self, origin: _RestrictedFit, sign: float, critical: float) -> tuple[float, _RestrictedFit]:
        """The limit on one side, and a fit near it."""

        def move(start: _RestrictedFit, distance: float) -> ProfilePoint | None:
            if (fit := self._toward(start, np.array([sign * distance]))) is None:
                return None
            return ProfilePoint(sign * float(fit.position[0]), fit.rise, sign * float(fit.slopes[0]), fit)

        distance, near = profile_limit(move, origin, critical, critical * math.sqrt(self.row_weight), FARTHEST)
        return sign * (math.inf if distance == FARTHEST else distance), near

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
        # Where the rise is within a tenth of what the Hessian predicted, no new Hessian need confirm the optimum.
        predicted = (position @ position + 1e-3 * self.row_weight) / 2
        is_quadratic = bool(abs((guess.value - self.lowest) / predicted - 1) < 0.1)
        tolerance = self.tolerance_if_quadratic if is_quadratic else self.tolerance
        solution, curvature = minimize_constrained(
            self.objective, guess, start.curvature, tolerance, trust_decrement=is_quadratic
        )
        self.n_solver_steps += len(solution.history)
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        rise = min([*solution.history[-1:], solution.last.value]) - self.lowest
        return _RestrictedFit(position, solution.params, rise, curvature.ways @ solution.last.gradient, curvature, [])

    def _along_edge(self, start: _RestrictedFit, position: Floats) -> _RestrictedFit | None:
        """For the log link: move while a barrier keeps every probability under 1, and then lower the barrier.

        The lower the barrier, the shorter the move that stays inside the model. It is made at the lowest that allows.
        """
        path = self._moved(start.path, position)
        if not path and not (start.path and start.path[0].position is start.position):  # the highest is out of date
            start.path[:1] = [self._with_barrier(BARRIERS[0], start.position, start.params, start.curvature)]
            path = self._moved(start.path[:1], position)
        if not path:
            return None
        last, slope = path[-1], np.zeros_like(start.params)
        for higher, lower in pairwise(BARRIERS[len(path) - 1 :]):
            guess = last.params + slope * (lower - higher)  # near its end, the path is straight
            guess = guess if self._is_inside(guess) else last.params
            path.append(self._with_barrier(lower, position, guess, last.curvature))
            last, slope = path[-1], (path[-1].params - last.params) / (lower - higher)
        return last._replace(rise=self.objective.at(last.params, with_hessian=False).value - self.lowest, path=path)

    def _moved(self, path: list[_RestrictedFit], position: Floats) -> list[_RestrictedFit]:
        """A path as far as the last of its fits that can reach `position`, with that one moved. Empty if none can."""
        for stage, known in reversed(list(enumerate(path))):
            if self._is_inside(guess := known.params + (position - known.position) @ known.curvature.ways):
                return [*path[:stage], self._with_barrier(BARRIERS[stage], position, guess, known.curvature)]
        return []

    def _is_inside(self, params: Floats) -> bool:
        return math.isfinite(self.objective.at(params, with_hessian=False).value)

    def _with_barrier(self, barrier: float, position: Floats, guess: Floats, curvature: Projected) -> _RestrictedFit:
        """The restricted fit with a barrier, as exact as that barrier is low. Its `rise` is not found."""
        objective = engine.with_barrier(self.objective, barrier)
        tolerance = Tolerance(1.0, max(barrier / 100, 1e-11 * self.lowest))
        solution, curvature = minimize_constrained(objective, guess, curvature, tolerance, reuse_hessian=False)
        self.n_solver_steps += len(solution.history)
        assert solution.last is not None  # an unevaluated step may cross the edge
        slopes = curvature.ways @ solution.last.gradient
        return _RestrictedFit(position, solution.last.params, math.nan, slopes, curvature, [])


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
