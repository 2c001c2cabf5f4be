"""Inputs on which logistic-regression software is known to go wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from logitkit import AliasingWarning, InputError, SeparationWarning
from tests.data.faults import generated
from tests.formula.cases import fit_case
from tests.recorded import FAULTS, GENERATED

CASES = FAULTS | GENERATED


def run(case):
    data = None
    if "generator" in case:
        X, y = getattr(generated, case["generator"])()
        data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return fit_case(case, data), [warning.category for warning in caught]


def where(keep):
    return pytest.mark.parametrize("name", [name for name, case in CASES.items() if keep(case["expect"])])


@where(lambda expect: "coef" in expect)
def test_estimates(name):
    expect, (fit, warned) = CASES[name]["expect"], run(CASES[name])
    coef, scale = np.array(expect["coef"], float), np.array(expect.get("coef_scale", expect["se"]), float)
    assert (fit.terms, fit.separation, warned) == (
        expect["terms"],
        None,
        [AliasingWarning] * np.isnan(coef).any().item(),
    )
    assert_allclose(fit.coef / scale, coef / scale, rtol=0, atol=1e-6)
    assert ((fit.coef == 0) >= (coef == 0)).all() or fit.method == "mle"
    assert_allclose(fit.se, np.array(expect["se"], float), rtol=1e-5)
    assert fit.loglik == pytest.approx(expect["loglik"], rel=1e-8)


@where(lambda expect: "firth_coef" in expect)
def test_separation_gets_firth(name):
    expect, (fit, warned) = CASES[name]["expect"], run(CASES[name])
    assert (fit.method, fit.separation.terms, warned) == ("firth", expect["infinite"], [SeparationWarning])
    assert_allclose(fit.coef / fit.se, expect["firth_coef"] / fit.se, rtol=0, atol=1e-6)


@where(lambda expect: "error" in expect)
def test_errors_name_the_column(name):
    with pytest.raises(InputError) as raised:
        run(CASES[name])
    assert all(word in str(raised.value) for word in CASES[name]["expect"]["error"])
