"""The optimum of a fit's objective with some combinations of the parameters held fixed.

For a Firth fit that is the penalised likelihood, and the penalty stays that of the whole model (Heinze and Schemper).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine import Fit
from logitkit.engine.boundary import softened
from logitkit.errors import ConvergenceWarning, warn
from logitkit.solvers.curvature import Cholesky, Curvature
from logitkit.solvers.objective import Objective, Point
from logitkit.solvers.quasi_newton import minimize
from logitkit.solvers.solution import Status, Tolerance

GAP = 1e-7  # in log-likelihood; the solver's last step removes most of even this
BARRIERS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-9)
HIGHER_PEAK = (
    "A profile met a log-likelihood {:.2g} above the fit's, so the fit is not the highest peak. Its limits and tests "
    "are approximate. Use fewer terms, or transform columns that have extreme values."
)


class _Projected:
    """Newton steps that keep `constraints @ params` as it is."""

    def __init__(self, curvature: Curvature, constraints: Floats) -> None:
        self.curvature, self.constraints, self.conditioning = curvature, constraints, curvature.conditioning
        solved = np.array([curvature.solve(row) for row in constraints])
        # Row i is the cheapest way to raise constraint i by 1 and leave the others.
        self.ways = Cholesky(solved @ constraints.T).inverse() @ solved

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
        if self.is_used or point.hessian is not None or point.curvature is not None:
            curvature = point.curvature or Cholesky(self.objective.hessian(point))
            self.latest = _Projected(curvature, self.latest.constraints)
        self.is_used = True
        return self.latest

    approximate_curvature = curvature

    def sample(self, n_rows: int) -> None:
        return None  # a sample's curvature would know nothing of the constraint

    def n_uncertified(self, at: Any, step: Floats) -> int:
        return 0  # where the whole model has a finite optimum, so has any part of it


class Stop(NamedTuple):
    """The optimum with the constraints at `position`, which is in standard errors from the estimate."""

    position: Floats
    params: Floats
    rise: float
    slopes: Floats  # of `rise`, in `position`
    projected: _Projected


class Restrictions:
    """Walks from the estimate to the optima of restricted models, each the start for the next."""

    def __init__(self, fit: Fit, information: Cholesky) -> None:
        self.objective, self.estimate, self.information = fit.objective, fit.solution.params, information
        self.lowest = self.objective.at(self.estimate, with_hessian=False).value
        self.has_met_higher_peak, self.meets_edge = False, fit.solution.status is Status.ON_EDGE
        self.n_steps = 0  # of the solver, so far
        self.tolerance = Tolerance(GAP, max(GAP, 1e-14 * abs(self.lowest)))
        # Firth's steps use a fresh information matrix, and the more events to a coefficient, the less the last leaves.
        events = float(self.objective.class_totals.min()) / self.objective.n_params
        slack = min(max(10 * events, 1.0), 2000.0) if fit.method == "firth" else 1.0
        self.rough = Tolerance(GAP * slack, max(GAP * slack, self.tolerance.absolute))
        # Weights under 1 widen the standard errors, but not the region where the likelihood is nearly quadratic.
        self.weight = min(1.0, self.objective.total_weight / self.objective.source.n_rows)

    def origin(self, constraints: Floats) -> Stop:
        """The estimate. Each row of `constraints`, in working coordinates, must have a standard error of 1."""
        zeros = np.zeros(len(constraints))
        return Stop(zeros, self.estimate, 0.0, zeros, _Projected(self.information, constraints))

    def toward(self, stop: Stop, position: Floats) -> Stop | None:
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

    def _inside(self, stop: Stop, position: Floats) -> Stop | None:
        start = self.objective.at(stop.params + (position - stop.position) @ stop.projected.ways)
        # Where the likelihood is as the Hessian foretold, there is no need to take another to confirm the optimum.
        is_quadratic = abs(2 * (start.value - self.lowest) / (position @ position + 1e-3 * self.weight) - 1) < 0.1
        restricted: Any = _Restricted(self.objective, stop.projected)
        solution = minimize(
            restricted, start, self.rough if is_quadratic else self.tolerance, trust_decrement=bool(is_quadratic)
        )
        self.n_steps += len(solution.history)
        if solution.status is not Status.CONVERGED or solution.last is None:
            return None
        rise = min([*solution.history[-1:], solution.last.value]) - self.lowest
        return Stop(position, solution.params, rise, restricted.latest.ways @ solution.last.gradient, restricted.latest)

    def _along_edge(self, stop: Stop, position: Floats) -> Stop | None:
        """For the log link: move while a barrier keeps every probability well under 1, and then lower the barrier."""

        def settle(share: float, params: Floats) -> tuple[Point, _Projected]:
            restricted: Any = _Restricted(softened(self.objective, share), stop.projected, is_used=True)
            solution = minimize(restricted, params, Tolerance(1e-11))
            self.n_steps += len(solution.history)
            return solution.last, restricted.latest  # type: ignore[return-value]

        point, projected = settle(BARRIERS[0], stop.params)
        central, projected = settle(BARRIERS[0], point.params + (position - stop.position) @ projected.ways)
        if not math.isfinite(central.value):
            return None
        point, last = central, projected
        for share in BARRIERS[1:]:
            point, last = settle(share, point.params)
        rise = self.objective.at(point.params, with_hessian=False).value - self.lowest
        return Stop(position, central.params, rise, last.ways @ point.gradient, projected)
