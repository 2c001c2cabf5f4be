"""What a caller may ask to be added to the summed loss, and the bounds that go with it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.errors import InputError

NUMBER = (float, Real)  # the abstract class alone is slow to test


class PenaltyTerms(NamedTuple):
    """lasso * |x| + ridge / 2 * x^2, for x between its bounds. Each field has one entry for each coefficient."""

    lasso: Floats
    ridge: Floats
    lower: Floats
    upper: Floats
    remedy: Floats  # the part of `ridge` that is there to cure separation, and does not follow alpha

    @classmethod
    def ridge_alone(cls, ridge: Floats) -> "PenaltyTerms":
        size = len(ridge)
        return cls(np.zeros(size), ridge, np.full(size, -np.inf), np.full(size, np.inf), np.zeros(size))

    def times(self, alpha: float) -> "PenaltyTerms":
        return self._replace(lasso=alpha * self.lasso, ridge=alpha * (self.ridge - self.remedy) + self.remedy)

    def take(self, places: Ints) -> "PenaltyTerms":
        return PenaltyTerms(*(field[places] for field in self))

    def value(self, x: Floats) -> float:
        return float(self.lasso.dot(np.abs(x)) + 0.5 * (self.ridge * x).dot(x))

    def change(self, x: Floats, new: Floats) -> float:
        """`value(new) - value(x)`, without the cancellation."""
        return float(self.lasso.dot(np.abs(new) - np.abs(x)) + 0.5 * (self.ridge * (new + x)).dot(new - x))

    def slopes(self, x: Floats, gradient: Floats) -> Floats:
        """The slope of loss plus penalty on each coefficient's downhill side. It is 0 throughout at the optimum."""
        smooth = gradient + self.ridge * x
        upward = smooth + np.where(x >= 0, self.lasso, -self.lasso)
        downward = smooth + np.where(x > 0, self.lasso, -self.lasso)
        upward[x >= self.upper] = 0.0
        downward[x <= self.lower] = 0.0
        return np.minimum(upward, 0.0) + np.maximum(downward, 0.0)

    def levelled(self, rows: Floats) -> Floats:
        """Each class's coefficients, with each column shifted to where it costs least. No probability changes.

        The best shift is a median of the values and of the points where the ridge would balance the lasso, so zeros
        are exact. Under a ridge alone, or no penalty, it is the mean.
        """
        if len(rows) == 1:
            return rows
        imbalance = np.arange(-len(rows), len(rows) + 1, 2)[:, None] / len(rows)
        balances = rows.mean(axis=0) + imbalance * self.lasso / np.maximum(self.ridge, 1e-100 * self.lasso + 1e-300)
        shift = np.sort(np.vstack([rows, balances]), axis=0)[len(rows)]
        shift = np.clip(shift, rows.max(axis=0) - self.upper, rows.min(axis=0) - self.lower)
        shifted, rounding = np.clip(rows - shift, self.lower, self.upper), 1e-15 * np.abs(rows).sum(axis=0)
        for corner in (0.0, self.lower, self.upper):
            shifted = np.where(np.abs(shifted - corner) <= rounding, corner, shifted)
        return shifted

    def is_smooth_at(self, x: Floats) -> Bools:
        return (self.lower < x) & (x < self.upper) & ((x != 0) | (self.lasso == 0))

    @property
    def is_smooth(self) -> bool:
        return not self.lasso.any() and bool(self.is_unbounded.all())

    @property
    def is_unpenalized(self) -> Bools:
        return (self.lasso == 0) & (self.ridge == 0)

    @property
    def is_unbounded(self) -> Bools:
        return np.isinf(self.lower) & np.isinf(self.upper)


@dataclass(frozen=True, eq=False)
class Penalty:
    """alpha * sum(factor * (l1_ratio * |w| + (1 - l1_ratio) / 2 * w^2)) over every column but the intercept.

    An alpha of "auto" is for the engine to choose, and `Fit.penalty` then holds the number.
    Factors and bounds are one number for all columns, one for each, or a mapping from a name or position to a number.
    """

    alpha: Any = 0.0  # a number, or "auto"
    l1_ratio: float = 0.0
    standardize: bool | str = False  # True and "auto" penalise scaled columns: see engine/scaling.py
    penalty_factors: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None

    def __post_init__(self) -> None:
        if not (self.chooses_alpha or (isinstance(self.alpha, NUMBER) and 0 <= float(self.alpha) < math.inf)):
            raise InputError(f'alpha must be a finite number, 0 or more (it is 1 / C), or "auto", not {self.alpha!r}.')
        if not (isinstance(self.l1_ratio, NUMBER) and 0 <= float(self.l1_ratio) <= 1):
            raise InputError(f"l1_ratio must be a number from 0 (ridge) to 1 (lasso), not {self.l1_ratio!r}.")
        if not (isinstance(self.standardize, bool | np.bool_) or _is_auto(self.standardize)):
            raise InputError(f'standardize must be True or False, or "auto", not {self.standardize!r}.')

    @property
    def chooses_alpha(self) -> bool:
        return _is_auto(self.alpha)

    @property
    def has_auto_scales(self) -> bool:
        return _is_auto(self.standardize) or (self.chooses_alpha and not self.standardize)

    @property
    def shrinks(self) -> bool:
        """Whether alpha is above 0, or will be once it is chosen."""
        return self.chooses_alpha or bool(self.alpha > 0)

    @property
    def has_bounds(self) -> bool:
        return self.lower_bounds is not None or self.upper_bounds is not None

    @property
    def is_active(self) -> bool:
        return self.shrinks or self.has_bounds

    @property
    def is_plain_ridge(self) -> bool:
        """Whether every column gets the same ridge, if only of strength 0, and nothing else."""
        return not (self.has_bounds or (self.alpha and (self.l1_ratio or self.penalty_factors is not None)))

    @property
    def method(self) -> str:
        return "penalized" if self.is_active else "mle"

    def at_unit_alpha(self) -> "Penalty":
        """The penalty whose multiples an alpha of "auto" is chosen among. Its columns are always scaled."""
        return replace(self, alpha=1.0, standardize=self.standardize or "auto")

    def in_words(self) -> str:
        """For a summary, once alpha is a number."""
        words = []
        if self.alpha:
            pure: dict[float, str] = {0: "ridge", 1: "lasso"}
            words += [pure.get(self.l1_ratio, f"elastic net, l1_ratio = {self.l1_ratio:g}"), f"alpha = {self.alpha:g}"]
            if self.standardize:
                words.append("on scaled columns" if _is_auto(self.standardize) else "on standardised columns")
        if self.penalty_factors is not None:
            words.append("with penalty factors")
        if self.has_bounds:
            words.append("within bounds")
        return ", ".join(words)

    def terms(self, scales: Floats, intercept: bool, name: Callable[[int], str]) -> PenaltyTerms:
        """For each column, given what its coefficient is multiplied by before it is penalised."""
        strengths, zeros = self.alpha * scales, np.zeros(len(scales))
        if self.penalty_factors is None and not self.has_bounds:
            lower, upper = np.full(len(scales), -np.inf), np.full(len(scales), np.inf)
        else:
            factors, lower, upper = self._per_column(_PerColumnOptions(len(scales), int(intercept), name))
            strengths *= factors
        return PenaltyTerms(self.l1_ratio * strengths, (1 - self.l1_ratio) * strengths * scales, lower, upper, zeros)

    def _per_column(self, columns: "_PerColumnOptions") -> tuple[Floats, Floats, Floats]:
        """The factors and the bounds. An infinite factor becomes bounds of 0."""
        name = columns.name
        factors = columns.read("penalty_factors", self.penalty_factors, 1.0)
        lower = columns.read("lower_bounds", self.lower_bounds, -np.inf)
        upper = columns.read("upper_bounds", self.upper_bounds, np.inf)
        if (factors < 0).any():
            raise InputError(f"The penalty factor of {name(int(factors.argmin()))!r} is negative. Make it 0 or more.")
        if self.alpha and (is_excluded := np.isinf(factors)).any():
            lower[is_excluded] = np.maximum(lower[is_excluded], 0.0)
            upper[is_excluded] = np.minimum(upper[is_excluded], 0.0)
        if len(empty := np.flatnonzero((lower > upper) | (lower == np.inf) | (upper == -np.inf))):
            j = int(empty[0])
            raise InputError(f"No coefficient of {name(j)!r} lies from {lower[j]:g} to {upper[j]:g}. Check its bounds.")
        return np.where(np.isinf(factors), 1.0, factors), lower, upper


def _is_auto(option: Any) -> bool:
    return isinstance(option, str) and option == "auto"


class _PerColumnOptions(NamedTuple):
    """Reads an option that has a number for each column."""

    total: int
    first: int  # after any intercept; the caller's positions count from here
    name: Callable[[int], str]

    def read(self, option: str, given: Any, default: float) -> Floats:
        values = np.full(self.total, default)
        if given is None:
            return values
        own = values[self.first :]
        # A pandas Series is read by its labels, like a mapping.
        places = self._places(option, list(given.keys())) if hasattr(given, "keys") else None
        try:
            numbers = np.array(given if places is None else [value for _, value in given.items()], object)
            numbers = np.where(np.equal(numbers, np.array(None)), default, numbers).astype(np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{option} must be a number, one for each column, or a dict of numbers.") from None
        if np.isnan(numbers).any():
            raise InputError(f"{option} contains NaN. Use None for a column that keeps the default.")
        if numbers.shape not in ([(), own.shape] if places is None else [(len(places),)]):
            raise InputError(
                f"{option} has shape {numbers.shape}, but there are {len(own):,} coefficients besides the intercept. "
                "Give one number for each, or a dict from names to numbers."
            )
        if places is None:
            own[:] = numbers
        else:  # a level's own entry overrides its variable's
            for k in sorted(range(len(places)), key=lambda k: -len(places[k])):
                own[places[k]] = numbers[k]
        return values

    def _places(self, option: str, keys: list[Any]) -> list[list[int]]:
        """A key is a position, a coefficient's name, or a categorical variable's name, which means all its levels."""
        names = [self.name(j) for j in range(self.first, self.total)]
        known: dict[Any, list[int]] = {}
        for j, name in enumerate(names):
            variable, bracket, level = name.partition("[")
            if bracket and level.endswith("]") and "]:" not in level:
                for alias in {variable, variable[2:-1] if variable.startswith("C(") else variable}:
                    known.setdefault(alias, []).append(j)
        known |= {name: [j] for j, name in enumerate(names)}
        for key in keys:
            if isinstance(key, Integral):
                if known.get(str(key), [key]) != [key]:
                    raise InputError(f"{option} has {key}, a position, but another column is named so. Use '{key}'.")
                if not 0 <= int(key) < len(names):
                    raise InputError(f"{option} has the position {key}, but positions run from 0 to {len(names) - 1}.")
                known[key] = [int(key)]
            elif key not in known:
                from difflib import get_close_matches

                close = get_close_matches(str(key), [name for name in known if isinstance(name, str)], 1)
                hint = f"Did you mean {close[0]!r}?" if close else f"Names include {', '.join(map(repr, names[:8]))}."
                raise InputError(f"{option} names {key!r}, which is not a coefficient that it can apply to. {hint}")
        return [known[key] for key in keys]


NO_PENALTY = Penalty()
CHOSEN_RIDGE = Penalty(alpha="auto")  # the remedy for separation
