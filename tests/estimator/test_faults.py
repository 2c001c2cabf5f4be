"""The recorded fault cases and R's separated and Firth fits, through the estimator."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from tests.data.faults import generated
from tests.recorded import FAULTS, GENERATED, REFERENCE, read

CASES = FAULTS | GENERATED


def arguments(case):
    options, (outcome, right) = case["options"], case["formula"].split(" ~ ")
    if "generator" in case:
        X, y = getattr(generated, case["generator"])()
        return pd.DataFrame(X, columns=right.split(" + ")), y, None, None
    data = read(case["data"])
    X = pd.DataFrame({term: data[term.split(":")].astype(float).prod(axis=1) for term in right.split(" + ")})
    X, y = X.astype(options.get("dtype", float)), data[outcome]
    if "trials" in options:
        return pd.concat([X, X]), np.repeat([1, 0], len(X)), np.r_[y, data[options["trials"]] - y], None
    return X, y, data.get(options.get("weights")), data.get(options.get("offset"))


def fit(case, **extra):
    settings = {key: value for key, value in case["options"].items() if key in ("alpha", "l1_ratio", "link")}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = lk.LogitRegression(**settings, **extra).fit(*arguments(case))
    coef = np.column_stack([model.intercept_, model.coef_])
    return model, coef[0] if len(coef) == 1 else coef[1:] - coef[0], caught


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "coef" in case["expect"]])
def test_estimates(name):
    expect = CASES[name]["expect"]
    model, coef, caught = fit(CASES[name])
    expected, scale = np.array(expect["coef"], float), np.array(expect.get("coef_scale") or expect["se"], float)
    is_aliased = np.isnan(expected)
    assert [w.category for w in caught] == [lk.AliasingWarning] * bool(is_aliased.any())
    assert model.separation_ is None
    assert (coef[is_aliased | (expected == 0)] == 0).all()
    # A relative gap of 1e-9 in the objective leaves this many standard errors, where weights count rows.
    allowed = max(np.sqrt(2e-9 * abs(expect["loglik"])), 1e-4)
    assert np.nanmax(np.abs(coef - expected) / scale) < allowed


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "firth_coef" in case["expect"]])
def test_separation(name):
    case = CASES[name]
    model, coef, (warning,) = fit(case)
    assert warning.category is lk.SeparationWarning
    assert all(repr(term) in str(warning.message) for term in case["expect"]["infinite"])
    assert (model.method_, model.separation_.terms) == ("penalized", case["expect"]["infinite"])
    assert_allclose(coef, fit(case, alpha="auto")[1], rtol=1e-12)

    model, coef, _ = fit(case, on_separation="firth")
    assert model.method_ == "firth"
    assert_allclose(coef, case["expect"]["firth_coef"], atol=5e-3)
    with pytest.raises(lk.SeparationError, match=case["expect"]["infinite"][-1]):
        fit(case, on_separation="raise")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case["expect"]])
def test_errors(name):
    with pytest.raises(ValueError, match=CASES[name]["expect"]["error"][0]):
        fit(CASES[name])


def test_rs_separated_cases():
    assert fit(REFERENCE["endometrial_separation"])[0].separation_.terms == ["NV"]
    case = REFERENCE["wdbc_complete_separation"]
    assert fit(case)[0].separation_.terms == case["expect"]["terms"]
    case = REFERENCE["endometrial_firth"]
    assert_allclose(fit(case, on_separation="firth")[1], case["expect"]["coef"], rtol=1e-4)


def test_firth_takes_the_higher_of_two_peaks_on_the_breast_cancer_data():
    case = REFERENCE["wdbc_complete_separation"]
    model, (X, y, *_) = fit(case, on_separation="firth")[0], arguments(case)
    A, p = np.column_stack([np.ones(len(X)), X]), model.predict_probability(X)
    root = np.linalg.qr(A * np.sqrt(p * (1 - p))[:, None], mode="r")
    penalised = model.predict_log_proba(X)[np.arange(len(X)), y].sum() + np.log(np.abs(root.diagonal())).sum()
    assert penalised > -64.68  # Fisher scoring from zero ends at -67.16


def test_firth_on_more_columns_than_rows_keeps_a_saturated_model():
    X, y = np.random.default_rng(0).normal(size=(100, 1500)), np.arange(100) % 2
    with pytest.warns(lk.LogitkitWarning):
        model = lk.LogitRegression(on_separation="firth").fit(X, y)
    assert model.aliased_.tolist() == [False] * 99 + [True] * 1401
    assert_allclose(model.predict_probability(X), (y + 0.5) / 2, atol=1e-4)  # each row gets half an event of each kind
