"""The conversions in docs/migrating.md, against figures from the peers at the versions that it names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import logitkit as lk
from tests.recorded import read

BIRTHS = read("birthwt.csv")
X, Y, N = BIRTHS[["age", "lwt", "smoke"]], BIRTHS.low, len(BIRTHS)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"l1_ratio": 1}, [0.6350203, -0.02194569, -0.008747954, 0.4866659]),
        ({"l1_ratio": 0}, [1.168311, -0.03607121, -0.01087182, 0.6145466]),
        # penalty.factor = c(0, 1, 1)
        ({"l1_ratio": 1, "penalty_factors": [0, 1.5, 1.5]}, [0.8759955, -0.04404139, -0.006353038, 0.392054]),
    ],
)
def test_glmnets_lambda(options, expected):
    model = lk.LogitRegression(alpha=0.02 * N, standardize=True, **options).fit(X, Y)
    assert_allclose([*model.intercept_, *model.coef_[0]], expected, rtol=1e-4)


def test_a_cluster_for_each_row_gives_rs_errors_for_sampling_weights():
    """vcovHC(glm(low ~ age, binomial, weights = 1 + ftv), "HC0")"""
    fit = lk.logit("low ~ age", BIRTHS.assign(w=1 + BIRTHS.ftv, row=range(N)), weights="w", cluster="row")
    assert_allclose(fit.se * np.sqrt((N - 1) / N), [0.7986426, 0.03343926], rtol=1e-5)


def test_statsmodels_scales_clustered_errors_further():
    fit = lk.logit("low ~ age + lwt + race + smoke", BIRTHS, cluster="age")
    assert fit.se[1] * np.sqrt((N - 1) / (N - len(fit.terms))) == pytest.approx(0.031475559)


def test_standardize_stands_for_a_scaler():
    scaled = StandardScaler().fit_transform(X)
    expected = LogisticRegression(C=0.1, solver="newton-cholesky", tol=1e-10).fit(scaled, Y).predict_proba(scaled)
    assert_allclose(lk.LogitRegression(alpha=10, standardize=True).fit(X, Y).predict_proba(X), expected, atol=1e-5)
