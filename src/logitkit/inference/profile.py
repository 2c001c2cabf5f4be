"""Profile limits and likelihood-ratio tests."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceWarning, warn
from logitkit.inference.restricted import Restrictions, Stop
from logitkit.inference.training import Training
from logitkit.inference.wald import PROFILE_LEVEL, chi_squared, critical_value, lengths, separated_places, triangle_of
from logitkit.progress import progress
from logitkit.result import Result

LAST_STEP = 2e-3  # in standard errors: a Newton step this short is taken without looking again
FARTHEST = 1e12  # in standard errors: a limit beyond is infinite
MAX_STEPS = 100
SUMMARY_WORK = 2e9  # matrix entries that a summary may read for its profile limits: some seconds
PASSES_PER_PARAM = 15  # at least
MIN_THREADED_ENTRIES = 100_000  # with fewer, a profile is mostly Python, which threads cannot share


@contextmanager
def _computing() -> Iterator[None]:
    """Even on small data: over thousands of small factorisations, waking BLAS threads costs more than the work."""
    with np.errstate(all="ignore"), threads.one_blas_thread():
        yield


class Profile:
    def __init__(self, training: Training, result: Result) -> None:
        assert training.curvature is not None
        self.training, self.result, self.params = training, result, result.params
        with _computing():
            self.restrictions = Restrictions(training.fit, training.curvature)

    def of(self, places: Ints, multipliers: Floats, level: float, test: bool) -> list[float]:
        """The limits of one combination of parameters, and if `test`, the p-value for its being zero."""
        estimate, row = float(multipliers @ self.params[places]), multipliers @ self.training.jacobian[places]
        error, reach = float(lengths(row @ self.training.working_root)), critical_value(level)
        with _computing():
            origin = self.restrictions.origin(row[None] / error)
            (lower, below), (upper, above) = self._limit(origin, -reach), self._limit(origin, reach)
            zero = np.array([-estimate / error])
            nearest = min([origin, below, above], key=lambda stop: abs(stop.position[0] - zero[0]))
            p = chi_squared(2 * self._rise(nearest, zero), 1).p if test else math.nan
        if math.isnan(lower) or math.isnan(upper):
            name = " with ".join(self.result.param_names[place] for place in places)
            warn(ConvergenceWarning(f"A profile limit of {name} was not found, and is NaN. Use Wald limits."))
        return [estimate + error * lower, estimate + error * upper, p]

    def likelihood_ratio(self, places: list[int]) -> float:
        """The statistic for some parameters all being zero."""
        with _computing():
            rows, root = self.training.jacobian[places], self.training.working_root
            # Restated so that the constraints' estimates are independent, each with a standard error of 1.
            whitening = np.linalg.inv(triangle_of((rows @ root).T).T)
            return 2 * self._rise(self.restrictions.origin(whitening @ rows), -whitening @ self.params[places])

    def _rise(self, stop: Stop, position: Floats) -> float:
        for _ in range(MAX_STEPS):
            reached = self.restrictions.toward(stop, position)
            if reached is None:
                break
            if reached.position is position:
                return reached.rise
            stop = reached
        return math.nan

    def _limit(self, stop: Stop, reach: float) -> tuple[float, Stop]:
        """Newton's method on the root of twice the rise, which is nearly linear, kept inside a bracket."""
        sign, reach = math.copysign(1.0, reach), abs(reach)
        inside, outside, distance, inner = 0.0, math.inf, reach * math.sqrt(self.restrictions.weight), stop
        for _ in range(MAX_STEPS):
            reached = self.restrictions.toward(stop, np.array([sign * distance]))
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
            if distance > FARTHEST:
                return sign * math.inf, stop
        return math.nan, stop


def default_profiles(result: Result) -> Floats:
    """Limits and p-values of every parameter or, where that would take minutes, of those that need them most.

    Those are the separated ones in a Firth fit, and any in a fit on the edge. If even they would take too long, the
    ones that are most standard errors from zero come first.
    """
    training = result.require_training("A profile")
    source, profile, errors = training.fit.objective.source, training.profile(result), result.errors
    table, estimated = np.full((len(errors), 3), np.nan), np.flatnonzero(~np.isnan(result.params)).tolist()
    neediest = separated_places(result) if result.method == "firth" else estimated
    places = sorted(neediest, key=lambda place: (-abs(result.params[place]) / errors[place], place))

    def fill(place: int, advance: Callable[[], None] = lambda: None) -> None:
        table[place] = profile.of(np.array([place]), np.ones(1), PROFILE_LEVEL, test=True)
        advance()

    if places:  # the first shows what the others will cost, which is most under complete separation
        fill(places[0])
    one_pass = (source.n_rows * (source.entries_per_row + 8) + 100_000) * (1 + training.fit.objective.hessian_cost)
    n_affordable = int(SUMMARY_WORK / one_pass / max(PASSES_PER_PARAM, profile.restrictions.n_steps))
    is_all = len(estimated) <= n_affordable
    rest = [place for place in estimated if place not in places[:1]] if is_all else places[1:n_affordable]
    has_idle_cores = source.is_small and source.n_rows * source.entries_per_row > MIN_THREADED_ENTRIES
    with progress("Profile likelihood", total=len(rest)) as advance:
        threads.each(partial(fill, advance=advance), rest, training.settings.n_jobs if has_idle_cores else 1)
    return table
