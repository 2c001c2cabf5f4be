"""The logistic regression of an outcome on its predicted log-odds."""

import math
from collections.abc import Sequence

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.families import Binomial
from logitkit.links import LOGIT
from logitkit.matrices import from_array
from logitkit.matrices.plain import PlainMatrix
from logitkit.sources import MemorySource

MAX_LOGIT = 1e100  # its square is still finite
MAX_STEPS = 6
LAST_STEP = 1e-4  # in any row's log-odds; what is left after it is about its square


class Recalibration:
    """A figure is NaN where there is no finite, unique answer."""

    def __init__(self, logits: Floats, shares: Floats, sizes: Floats, compiled: bool) -> None:
        """The log-odds, rising, and the share of events and the weight at each."""
        self.logits, self.largest = logits, max(-logits[0], logits[-1])
        if compiled:
            self.rows = Chunk(from_array(logits[:, None], True, True), shares, sizes)
        else:
            self.rows = Chunk(PlainMatrix(np.vstack([np.ones(len(logits)), logits])), shares, sizes)

    def line(self) -> list[float]:
        """The intercept and the slope."""
        return self._near_ideal(2) or self._from_engine(self.rows)

    def shift(self) -> float:
        """The intercept when the slope is held at 1."""
        if found := self._near_ideal(1):
            return found[0]
        constant = self.rows.matrix.select(np.arange(1))
        return self._from_engine(self.rows._replace(matrix=constant, offset=self.logits))[0]

    def variances(self, line: Sequence[float], n_free: int) -> list[float]:
        """Model-based, of the first `n_free` of an intercept and a slope that were fitted."""
        total, mean, spread = self._information(line, n_free)
        return [1 / total + mean**2 / spread, 1 / spread][:n_free]

    def influences(self, line: Sequence[float], n_free: int) -> list[Floats]:
        """How far each of those moves for a unit of residual at each prediction."""
        total, mean, spread = self._information(line, n_free)
        on_slope = (self.logits - mean) / spread
        return [1 / total - mean * on_slope, on_slope][:n_free]

    def _information(self, line: Sequence[float], n_free: int) -> tuple[float, float, float]:
        rows = self.rows
        return self._centred(rows.matrix.sweep(LOGIT, np.array(line), rows.y, rows.weights, None).curvatures, n_free)

    def _centred(self, curvatures: Floats, n_free: int) -> tuple[float, float, float]:
        """About the log-odds' mean, weighted by the curvatures, the Hessian is diagonal.

        Returns its entry for the intercept, that mean, and its entry for the slope, which is infinite if that is held.
        """
        total = curvatures.sum()
        mean = curvatures @ self.logits / total
        return total, mean, curvatures @ np.square(self.logits - mean) if n_free == 2 else math.inf

    def _near_ideal(self, n_free: int) -> list[float] | None:
        """Undamped Newton steps from intercept 0 and slope 1, on the first `n_free` of them. None unless they settle.

        Most predictions are nearly calibrated, so a few steps do. A bootstrap recalibrates twice for each refit, and
        the solver's safeguards would add a sixth to its time (the `bootstrap` lane).
        """
        rows, line = self.rows, np.array([0.0, 1.0])
        with np.errstate(all="ignore"):
            for _ in range(MAX_STEPS):
                _, gradient, _, curvatures = rows.matrix.sweep(LOGIT, line, rows.y, rows.weights, None)
                total, mean, spread = self._centred(curvatures, n_free)
                slope_step = (gradient[1] - mean * gradient[0]) / spread
                intercept_step = gradient[0] / total - mean * slope_step
                line -= intercept_step, slope_step
                if (moved := abs(intercept_step) + abs(slope_step) * self.largest) < LAST_STEP:
                    return line[:n_free].tolist()
                if not math.isfinite(moved):
                    break
        return None

    def _from_engine(self, rows: Chunk) -> list[float]:
        ideal = np.arange(float(rows.matrix.n_columns))
        if self.largest < MAX_LOGIT:
            problem = engine.Problem(MemorySource(rows), Binomial(LOGIT), True, str)
            with engine.computing(problem):
                objective, solution, _ = engine.maximize_likelihood(problem, engine.tolerance_for(problem, True), ideal)
            if solution is not None and not objective.coordinates.aliased.any():
                return objective.to_user(solution.params).tolist()
        return [math.nan] * len(ideal)
