"""Links: how a linear predictor becomes a probability, with the derivatives that fitting needs.

Both p and 1 - p are computed directly, so either tail keeps its digits and a fit never clips.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError


def exp_of_minus(x: Any) -> Any:
    """exp(-x) for x >= 0. Kernels swap in a version that vectorises."""
    return np.exp(-x)


def log1p_of_fraction(x: Any) -> Any:
    """log(1 + x) for 0 <= x <= 1. Kernels swap in a version that vectorises."""
    return np.log1p(x)


def logit_terms(eta: Any, y: Any) -> tuple[Any, Any, Any]:
    """Return log(1 + exp(eta)) - y * eta and its first two derivatives in eta.

    This is the only copy of the logistic loss. It is branch-free, so it runs on arrays and compiles on scalars.
    """
    tail = exp_of_minus(np.abs(eta))  # at most 1, so nothing below overflows
    common = 1.0 / (1.0 + tail)
    rare = tail * common
    miss = (eta >= 0.0) - y
    return miss * eta + log1p_of_fraction(tail), miss - np.copysign(rare, eta + 0.0), rare * common


class Side(NamedTuple):
    """One outcome's share of the likelihood at each linear predictor."""

    log_probability: Floats
    pull: Floats  # |d log_probability / d eta|
    pull_growth: Floats  # d log(pull) / d eta


class Latent(NamedTuple):
    """A link's probability is the distribution function F of a latent error. This is what random effects need of it."""

    variance: float  # the intraclass correlation is a term's variance over all of them plus this
    log_density_curvature: Callable[[Floats], Any]  # the second derivative of log F'
    trapezoid_step: float  # in eta, for integrals of F to about 1e-11


@dataclass(frozen=True)
class Link:
    """A link, given by its two outcomes and by the map from a probability back to a linear predictor."""

    name: str
    event: Callable[[Floats], Side]
    quantile: Callable[[Any], Any]
    asymmetric_non_event: Callable[[Floats], Side] | None = None
    convex: bool = True
    latent: Latent | None = None  # None if the link cannot have random effects

    def __reduce__(self) -> tuple[Any, ...]:
        return link_named, (self.name,)

    def require_latent(self) -> Latent:
        if self.latent is None:
            raise InputError(f"Random effects do not work with the {self.name} link. Use logit, probit or cloglog.")
        return self.latent

    def non_event(self, eta: Floats) -> Side:
        if self.asymmetric_non_event:
            return self.asymmetric_non_event(eta)
        log_probability, pull, growth = self.event(-eta)
        return Side(log_probability, pull, -growth)

    def terms(self, eta: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Each row's loss, slope and curvature, for a share `y` of events. The curvature is never negative."""
        if self.name == "logit":
            return logit_terms(eta, y)
        if self.convex and self.asymmetric_non_event is None and not (y * (1 - y)).any():
            sign = 1 - 2 * y  # a row is then one side alone, or its mirror image
            log_probability, pull, growth = self.event(-sign * eta)
            return -log_probability, sign * pull, np.maximum(-pull * growth, 0.0)
        yes, no = self.event(eta), self.non_event(eta)
        up, down = y * yes.pull, (1 - y) * no.pull
        loss = -y * yes.log_probability - (1 - y) * no.log_probability
        curvature = down * no.pull_growth - up * yes.pull_growth if self.convex else yes.pull * no.pull
        return loss, down - up, np.maximum(curvature, 0.0)

    def probability(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta)) if self.name == "logit" else np.exp(self._log_probability(eta))

    def probabilities(self, eta: Floats) -> tuple[Floats, Floats]:
        """1 - p and p."""
        if self.asymmetric_non_event is None:
            return self.probability(-eta), self.probability(eta)
        log_p = self._log_probability(eta)
        return 0.0 - np.expm1(log_p), np.exp(log_p)

    def _log_probability(self, eta: Floats) -> Floats:
        """The log link would pass a probability of 1 at inputs unlike those that the model was fitted on."""
        return np.minimum(self.event(eta).log_probability, 0.0)

    def density(self, eta: Floats) -> tuple[Floats, Floats]:
        """The probability's first two derivatives in eta."""
        if self.name == "logit":  # twice as quick as by way of the logarithm
            tail = np.exp(-np.abs(eta))
            density = tail / np.square(1 + tail)
            return density, density * np.copysign((1 - tail) / (1 + tail), -eta)
        log_probability, pull, growth = self.event(eta)
        density = np.exp(log_probability) * pull
        return density, density * (pull + growth)

    def information(self, eta: Floats) -> tuple[Floats, Floats]:
        """One trial's expected curvature, and its derivative in eta."""
        yes, no = self.event(eta), self.non_event(eta)
        information = yes.pull * no.pull
        return information, information * (yes.pull_growth + no.pull_growth)


def _logit_event(eta: Floats) -> Side:
    loss, slope, _ = logit_terms(eta, 1.0)
    return Side(-loss, -slope, -np.exp(-loss))


def _probit_event(eta: Floats) -> Side:
    """The smaller tail is erfcx(z) exp(-z^2) / 2 for z = |eta| / sqrt(2), so one special function gives all three."""
    from scipy.special import erfcx

    with np.errstate(all="ignore"):  # in the branches that are not chosen
        scaled, square, is_left = erfcx(np.abs(eta) / np.sqrt(2)), eta * eta / 2, eta < 0
        bell = np.exp(-square)
        tail = scaled * bell / 2
        log_probability = np.where(is_left, np.log(scaled / 2) - square, np.log1p(-tail))
        pull = np.sqrt(2 / np.pi) * np.where(is_left, 1 / scaled, bell / (2 - 2 * tail))
        # Far to the left, eta + pull cancels to noise; it tends to -1 / eta.
        return Side(log_probability, pull, np.where(eta < -1e4, 1 / eta, -eta - pull))


def _probit_quantile(p: Any) -> Any:
    from scipy.special import ndtri

    return ndtri(p)


def _cauchit_event(eta: Floats) -> Side:
    angle, size = np.arctan2(1.0, -eta), np.abs(eta)
    inverse_radius = 1 / np.maximum(np.sqrt(1 + np.minimum(size, 1e8) ** 2), size)  # np.hypot is several times slower
    pull = inverse_radius / angle * inverse_radius
    return Side(np.log(angle / np.pi), pull, -2 * eta * inverse_radius**2 - pull)


MAX_HAZARD_EXPONENT = 600.0  # exp of it, summed over any number of rows, is still finite


def _cloglog_event(eta: Floats) -> Side:
    bounded = np.clip(eta, -MAX_HAZARD_EXPONENT, MAX_HAZARD_EXPONENT)
    hazard = np.exp(bounded)
    p, q = -np.expm1(-hazard), np.exp(-hazard)
    pull = hazard * q / p
    log_p = np.where(q < 0.5, np.log1p(-np.minimum(q, 0.5)), np.log(p) + np.minimum(eta - bounded, 0.0))
    return Side(log_p, pull, 1 - hazard - pull)


def _cloglog_non_event(eta: Floats) -> Side:
    hazard = np.exp(np.minimum(eta, MAX_HAZARD_EXPONENT))
    return Side(-hazard, hazard, np.ones_like(hazard))


def _log_event(eta: Floats) -> Side:
    return Side(eta, np.ones_like(eta), np.zeros_like(eta))


def _log_non_event(eta: Floats) -> Side:
    q = -np.expm1(np.minimum(eta, -1e-100))
    # A probability of 1 or more is outside the model: the NaN makes a line search step back.
    return Side(np.where(eta < 0, np.log(q), np.nan), np.exp(np.minimum(eta, 0.0)) / q, 1 / q)


LOGISTIC = Latent(np.pi**2 / 3, lambda eta: -2 * LOGIT.density(eta)[0], 0.6)
NORMAL = Latent(1.0, lambda eta: -1.0, 0.7)
GUMBEL = Latent(np.pi**2 / 6, lambda eta: -np.exp(np.minimum(eta, MAX_HAZARD_EXPONENT)), 0.3)

LOGIT: Link = Link("logit", _logit_event, lambda p: np.log(p) - np.log1p(-p), latent=LOGISTIC)
LINKS = {
    link.name: link
    for link in (
        LOGIT,
        Link("probit", _probit_event, _probit_quantile, latent=NORMAL),
        Link("cloglog", _cloglog_event, lambda p: np.log(-np.log1p(-p)), _cloglog_non_event, latent=GUMBEL),
        Link("cauchit", _cauchit_event, lambda p: np.tan(np.pi * (p - 0.5)), convex=False),
        Link("log", _log_event, np.log, _log_non_event),
    )
}


def link_named(name: str) -> Link:
    if not isinstance(name, str) or name not in LINKS:
        raise InputError(f"Unknown link {name!r}. Choose one of {', '.join(LINKS)}.")
    return LINKS[name]


def softmax(eta: Floats) -> tuple[Floats, Floats]:
    """Probabilities and their logarithms, for linear predictors with one row per class."""
    shifted = eta - eta.max(axis=0)
    odds = np.exp(shifted)
    # The leader's 1 is kept out of the sum, so the digits of its complement survive.
    behind = shifted < 0
    rest = (odds * behind).sum(axis=0) + (len(eta) - 1 - behind.sum(axis=0))
    return odds / (1 + rest), shifted - np.log1p(rest)
