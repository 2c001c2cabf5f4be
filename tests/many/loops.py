"""Made-up data, and the comparison of many fits with a loop of `lk.logit`."""

import warnings

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk


def simulated(rng, n_rows):
    """Covariates in awkward units, and every side column. Some rows have a weight of 0 or a missing covariate."""
    a, b = rng.normal(size=(2, n_rows))
    data = pd.DataFrame({"a": a * 10.0 ** rng.integers(-9, 9), "b": 1.7e9 + 1e4 * (b + a), "eta": 0.6 * a - 0.4 * b})
    return data.assign(
        a=with_gaps(rng, data.a, 0.02),
        g=rng.choice(["p", "q", "r"], n_rows),
        frequency=rng.integers(0, 4, n_rows),
        sampling=rng.uniform(0.3, 4, n_rows) * 10.0 ** rng.integers(-3, 5) * (rng.random(n_rows) > 0.03),
        trials=rng.integers(1, 5, n_rows),
        offset=rng.normal(2, 0.5, n_rows),
        ward=np.arange(n_rows) % 30,
        site=rng.integers(0, 40, n_rows),
    )


def outcome(rng, data, options=(), effect=0.0):
    return rng.binomial(data.trials if "trials" in options else 1, expit(data.eta + effect)).astype(float)


def with_gaps(rng, values, share=0.1):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def quietly(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lk.LogitkitWarning)
        return function(*arguments, **options)


def assert_is_logit(table, name, formula, data, **options):
    """The rows of the fit `name` are those of `lk.logit`, or give a reason where that refuses."""
    rows = table[table.fit == name]
    try:
        fit = quietly(lk.logit, formula, data, **options)
    except lk.InputError:
        assert len(rows) == 1
        assert rows.method.isna().all()
        assert rows.coef.isna().all()
        assert rows.note.notna().all()
        return None
    assert set(rows.method) == {fit.method}, rows.note.tolist()
    assert set(rows.nobs) == {fit.nobs}
    assert_allclose(rows.events, (fit.statistics.class_counts or fit.statistics.class_totals)[1])
    wanted = quietly(fit.coefficients).set_index("term")
    rows = rows[rows.term.isin(wanted.index)]  # which leaves out a joint test
    assert len(rows)
    wanted = wanted.loc[rows.term]
    if fit.method == "penalized":
        assert_allclose(rows.coef, wanted.coef, rtol=1e-9)
        return fit
    scale = np.nan_to_num(wanted.se.to_numpy(), nan=1.0)
    assert_allclose(rows.coef / scale, wanted.coef / scale, rtol=1e-9, atol=2e-6)  # each is within 1e-6 of the optimum
    assert_allclose(rows.se, wanted.se, rtol=3e-6)  # a sandwich has the Hessian's error twice
    for limit in ("lower", "upper"):  # the engine's profile limits are good to about 1e-3 standard errors
        atol = 1e-5 if fit.profiles is None else 2e-3
        assert_allclose(rows[limit] / scale, wanted[limit] / scale, rtol=1e-9, atol=atol)
    assert_allclose(np.log(rows.p + 1e-300), np.log(wanted.p + 1e-300), rtol=1e-5, atol=1e-4)
    return fit
