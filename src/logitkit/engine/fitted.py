"""What the engine returns for a problem."""

from dataclasses import dataclass

from logitkit.arrays import Bools, Floats
from logitkit.engine.separation import Separation
from logitkit.errors import LogitkitWarning
from logitkit.penalties import NO_PENALTY, Penalty
from logitkit.solvers.objective import Objective
from logitkit.solvers.solution import Solution


@dataclass(frozen=True)
class Fit:
    objective: Objective  # what was minimised, in working coordinates
    solution: Solution  # likewise
    method: str  # "mle", "firth" or "penalized"
    separation: Separation | None = None
    remarks: tuple[LogitkitWarning, ...] = ()  # each was also emitted
    penalty: Penalty = NO_PENALTY  # as it was applied, with any alpha that the data chose

    @property
    def params(self) -> Floats:
        """In the caller's columns, with zeros where those are aliased."""
        return self.objective.to_user(self.solution.params)

    @property
    def aliased(self) -> Bools:
        return self.objective.coordinates.aliased
