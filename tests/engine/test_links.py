import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from logitkit import IRLS, LogitRegression
from logitkit.links import LINKS, LOGIT, logit_terms, softmax
from logitkit.matrices import from_array

DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l, "cauchit": stats.cauchy}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_link_is_its_distribution_in_both_tails(name):
    link, distribution, eta = LINKS[name], DISTRIBUTIONS[name], np.array([-30, -5, -0.3, 0, 1, 3.0])
    assert_allclose(link.probabilities(eta), [distribution.sf(eta), distribution.cdf(eta)], rtol=1e-12)
    assert_allclose(link.event(eta).log_probability, distribution.logcdf(eta), rtol=1e-7)
    assert_allclose(link.non_event(eta).log_probability, distribution.logsf(eta), rtol=1e-7)
    assert_allclose(link.density(eta)[0], distribution.pdf(eta), rtol=1e-12)
    assert_allclose(link.quantile(0.2), distribution.ppf(0.2), rtol=1e-12)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("y", [0.0, 0.3, 1.0])
def test_nothing_overflows(name, y):
    eta = np.array([-1e100, -1e9, -800, 800, 1e9, 1e100])
    loss, slope, curvature = LINKS[name].terms(eta, np.full(6, y))
    assert np.isfinite([loss, slope, curvature]).all()
    assert (loss >= 0).all()


def test_the_compiled_loss_is_the_numpy_loss_to_the_last_digits():
    eta = np.r_[np.random.default_rng(0).normal(size=2000) * 20, 0.0, -0.0, 1e-300, 700, -700, 1e300]
    for y in (0.0, 1.0):
        losses, slopes, curvatures = logit_terms(eta, y)
        assert_allclose(losses, np.logaddexp(0, (1 - 2 * y) * eta), rtol=1e-15)
        matrix, ys = from_array(eta[:, None], intercept=False, compiled=True), np.full(len(eta), y)
        sweep = matrix.sweep(LOGIT, np.ones(1), ys, None, None)
        assert_allclose(sweep.slopes, slopes, rtol=2e-15)
        assert_allclose(sweep.curvatures, curvatures, rtol=2e-15)
        each = [matrix.part(i, i + 1).sweep(LOGIT, np.ones(1), ys[:1], None, None).loss for i in range(len(eta))]
        assert_allclose(each, losses, rtol=2e-15)


def test_softmax_keeps_the_digits_of_a_near_certain_class():
    eta = np.array([[0.0, 0.0, 0.0], [-50.0, 0.0, 2000.0], [-60.0, 0.0, 1.0]])
    probabilities, logs = softmax(eta)
    assert_allclose(probabilities, special.softmax(eta, axis=0), rtol=1e-14)
    assert_allclose(logs[0], [-np.exp(-50) - np.exp(-60), -np.log(3), -2000], rtol=1e-14)


def test_the_link_that_is_not_convex_ends_as_near_the_optimum_as_the_others():
    for seed in range(140, 200):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((rng.choice([100, 400, 3000]), rng.integers(1, 9)))
        y = 1 * (X @ rng.standard_normal(X.shape[1]) * 0.6 + rng.logistic(size=len(X)) > 0)
        ours, tight = (
            -LogitRegression(link="cauchit", solver=solver).fit(X, y).predict_log_proba(X)[np.arange(len(y)), y].sum()
            for solver in ("auto", IRLS(1e-9, 500))
        )
        assert ours <= tight * (1 + 1e-9)


def test_the_probit_link_keeps_its_digits_in_both_tails():
    eta = np.r_[-np.logspace(-8, 3, 200), 0.0, np.logspace(-8, 1.5, 200)]
    log_probability, pull, _ = LINKS["probit"].event(eta)
    assert_allclose(log_probability, special.log_ndtr(eta), rtol=1e-12)
    assert_allclose(pull, np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2)), rtol=1e-12)
    assert LINKS["probit"].probability(np.array([-np.inf, -1e200, 1e200, np.inf])).tolist() == [0, 0, 1, 1]
