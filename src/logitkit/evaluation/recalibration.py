"""The logistic regression of an outcome on its predicted log-odds."""

import math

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
        self.logits, self.reach = logits, max(-logits[0], logits[-1])
        matrix = (
            from_array(logits[:, None], True, True)
            if compiled
            else PlainMatrix(np.vstack([np.ones(len(logits)), logits]))
        )
        self.rows = Chunk(matrix, shares, sizes)

    def line(self) -> list[float]:
        """The intercept and the slope."""
        return self._near_ideal(2) or self._from_engine(self.rows)

    def shift(self) -> float:
        """The intercept when the slope is held at 1."""
        found = self._near_ideal(1) or self._from_engine(
            self.rows._replace(matrix=self.rows.matrix.select(np.arange(1)), offset=self.logits)
        )
        return found[0]

    def _near_ideal(self, n_free: int) -> list[float] | None:
        """Most predictions are nearly calibrated, and then a few plain Newton steps cost a third of the engine's."""
        rows, line, z = self.rows, np.array([0.0, 1.0]), self.logits
        with np.errstate(all="ignore"):
            for _ in range(MAX_STEPS):
                _, (g0, g1), _, curvatures = rows.matrix.sweep(LOGIT, line, rows.y, rows.weights, None)
                total, turn = curvatures.sum(), 0.0
                centre = curvatures @ z / total
                if n_free == 2:
                    turn = (g1 - centre * g0) / (curvatures @ np.square(z - centre))
                line -= (lift := g0 / total - centre * turn), turn
                if (moved := abs(lift) + abs(turn) * self.reach) < LAST_STEP:
                    return line[:n_free].tolist()
                if not math.isfinite(moved):
                    break
        return None

    def _from_engine(self, rows: Chunk) -> list[float]:
        ideal = np.arange(float(rows.matrix.n_columns))
        if self.reach < MAX_LOGIT:
            problem = engine.Problem(MemorySource(rows), Binomial(LOGIT), True, str)
            with engine.computing(problem):
                objective, solution, _ = engine.maximize_likelihood(problem, engine.tolerance_for(problem, True), ideal)
            if solution is not None and not objective.coordinates.aliased.any():
                return objective.to_user(solution.params).tolist()
        return [math.nan] * len(ideal)
