"""A table that is hard to cut up, and the comparison of two fits."""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

# Between them, the models use every family, side column, covariance and kind of term.
CASES = {
    "plain": ("logit", "y ~ x + income + g + C(rank)", {}),
    "transforms": ("logit", "y ~ ns(x, 4) + poly(scale(income), 2) + g * flag + day", {"weights": "w"}),
    "probit": ("logit", "y ~ x + g", {"link": "probit", "offset": "shift", "cov": "HC3"}),
    "trials": ("logit", "hits ~ x + g", {"trials": "n", "cov": "HC1"}),
    "clustered": ("logit", "y ~ x + gappy + g", {"cluster": "site"}),
    "firth": ("logit", "y ~ x + g", {"firth": True, "reference": {"g": "last"}}),
    "aliased": ("logit", "y ~ x + income + I(2 * x - 1) + g", {}),
    "empty cell": ("logit", "y ~ x + doomed", {}),
    "separated": ("logit", "y ~ x + mixed", {"on_separation": "ridge"}),
    "multinomial": ("multinomial", "grade ~ x + g", {"cluster": "person"}),
    "ordinal": ("ordinal", "grade ~ x + g", {"order": ["low", "mid", "high"], "cov": "HC0"}),
    "ridge": ("logit", "y ~ x + income + g", {"alpha": 3.0, "standardize": True}),
    "lasso": ("multinomial", "grade ~ x + flag + g", {"alpha": 8.0, "l1_ratio": 1.0}),
}


def table(n=3000, seed=0):
    """Its first third has one class, and the level "last" is only in its last rows."""
    rng = np.random.default_rng(seed)
    x, income = rng.standard_normal(n), np.round(rng.lognormal(10, 0.5, n), 2)
    frame = pd.DataFrame({"x": x, "income": income, "g": rng.choice(list("abcdef"), n)})
    frame["y"] = (rng.random(n) < expit(x + 0.5 * (frame.g == "b") - income / 50_000)).astype(int)
    frame["grade"] = np.array(["low", "mid", "high"])[np.digitize(x + rng.logistic(size=n), [-1, 1])]
    frame["rank"], frame["w"], frame["n"] = rng.integers(1, 4, n), rng.integers(0, 4, n), rng.integers(1, 9, n)
    frame["hits"], frame["shift"] = rng.binomial(frame.n, expit(x)), rng.uniform(-0.5, 0.5, n)
    frame["flag"], frame["gappy"] = rng.random(n) < 0.3, np.where(rng.random(n) < 0.1, np.nan, rng.random(n))
    frame["site"], frame["person"] = [f"site {k}" for k in rng.integers(0, 40, n)], rng.integers(0, n // 4, n)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n), "D")
    frame["doomed"] = np.where((frame.y == 0) & (rng.random(n) < 0.02), "never", "maybe")
    frame["mixed"] = x + (2 * frame.y - 1) * rng.uniform(0.1, 0.3, n)
    first = np.flatnonzero(frame.y == 0)[: n // 3]
    frame = pd.concat([frame.iloc[first], frame.drop(index=first)], ignore_index=True)
    frame.loc[n - 60 :, "g"] = "last"
    frame.loc[:6, "gappy"] = np.nan
    return frame


def uneven(frame):
    """Among the parts are an empty one, one of a single row, and one with no complete row."""
    n = len(frame)
    return [frame.iloc[start:stop] for start, stop in pairwise([0, 7, 7, n // 4, n // 4 + 1, n - 60, n])]


def assert_same_fit(fit, expected):
    assert (fit.terms, fit.classes, fit.method) == (expected.terms, expected.classes, expected.method)
    assert (fit.nobs, fit.n_clusters) == (expected.nobs, expected.n_clusters)
    assert (fit.separation and fit.separation.terms) == (expected.separation and expected.separation.terms)
    if expected.method == "penalized":
        assert_allclose(fit.params, expected.params, rtol=1e-5, atol=1e-7)
        assert ((fit.params == 0) == (expected.params == 0)).all()
        return
    assert_allclose(fit.errors, expected.errors, rtol=1e-6)
    assert_allclose((fit.params - expected.params) / expected.errors, 0 * expected.params, rtol=0, atol=1e-6)
    for name in ("loglik", "deviance", "null_deviance", "sum_weights"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-8, err_msg=name)
