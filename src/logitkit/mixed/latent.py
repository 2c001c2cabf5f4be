"""A link's probability is the distribution function F of a latent error. What random effects need to know of each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.links import LOGIT, MAX_HAZARD_EXPONENT


class Latent(NamedTuple):
    variance: float  # the intraclass correlation is a term's variance over itself plus this
    log_density_curvature: Callable[[Floats], Floats | float]  # the second derivative of log F'
    trapezoid_step: float  # in eta, for integrals of F to about 1e-11


LATENT = {
    "logit": Latent(np.pi**2 / 3, lambda eta: -2 * LOGIT.density(eta)[0], 0.6),
    "probit": Latent(1.0, lambda eta: -1.0, 0.7),
    "cloglog": Latent(np.pi**2 / 6, lambda eta: -np.exp(np.minimum(eta, MAX_HAZARD_EXPONENT)), 0.3),
}
