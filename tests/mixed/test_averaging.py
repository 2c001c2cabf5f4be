"""Population-averaged probabilities."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from logitkit.families.averaging import averaged_density, averaged_probabilities
from logitkit.links import LINKS
from tests.mixed.brute_force import DISTRIBUTIONS

ETA = np.array([-25, -6, -1.3, 0, 0.4, 2, 7.0])
SDS = [0, 1e-4, 0.3, 0.5, 1, 2.2, 6, 6.1, 40]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("sd", SDS)
def test_against_a_fine_grid(name, sd):
    z = np.linspace(-14, 14, 20_001)
    at, weights = np.minimum(ETA[:, None] + sd * z, 500), stats.norm.pdf(z) * (z[1] - z[0])
    complement, probability = averaged_probabilities(LINKS[name], ETA, sd**2)
    assert_allclose(probability, DISTRIBUTIONS[name].cdf(at) @ weights, atol=1e-10, rtol=0)
    assert_allclose(complement + probability, 1, rtol=1e-13)
    if name != "probit":  # rare events keep their digits
        assert_allclose(probability, DISTRIBUTIONS[name].cdf(at) @ weights, rtol=1e-8)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_derivatives(name):
    link, h = LINKS[name], 1e-5
    eta, variance = np.meshgrid(ETA, np.square([0.3, 0.9, 2.2, 5.7, 40]))

    def values(eta, variance):
        return np.array([averaged_probabilities(link, eta, variance)[1], *averaged_density(link, eta, variance)])

    here = values(eta, variance)
    assert_allclose((values(eta + h, variance) - values(eta - h, variance))[:3] / (2 * h), here[1:], atol=1e-8)
    assert_allclose((values(eta, variance + h) - values(eta, variance - h))[:2] / (2 * h), here[2:] / 2, atol=1e-7)


def test_a_missing_value_stays_missing():
    probability = averaged_probabilities(LINKS["logit"], np.array([np.nan, 0, 0]), np.array([1, np.nan, 1]))[1]
    assert_allclose(probability, [np.nan, np.nan, 0.5])


def test_scoring_needs_no_compiler():
    code = "import sys, logitkit.families.averaging, logitkit.mixed.estimate; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
