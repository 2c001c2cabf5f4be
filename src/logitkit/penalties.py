"""What a caller may ask to be added to the summed loss."""

import math
from dataclasses import dataclass
from numbers import Real

from logitkit.errors import InputError


@dataclass(frozen=True)
class Penalty:
    """alpha / 2 * |w|^2 over every column but the intercept."""

    alpha: float = 0.0
    standardize: bool = False  # penalise the coefficients of columns scaled to unit weighted variance

    def __post_init__(self) -> None:
        if not (isinstance(self.alpha, Real) and math.isfinite(self.alpha) and self.alpha >= 0):
            raise InputError(f"alpha must be a finite number, 0 or more (it is 1 / C), not {self.alpha!r}.")

    @property
    def is_active(self) -> bool:
        return self.alpha > 0

    @property
    def method(self) -> str:
        return "penalized" if self.is_active else "mle"


NO_PENALTY = Penalty()
SEPARATION_RIDGE = Penalty(alpha=1.0, standardize=True)
