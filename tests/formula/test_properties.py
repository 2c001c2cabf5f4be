"""What must not change a result, for every family."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from logitkit.dataset import observations
from logitkit.matrices import build
from logitkit.sources import memory
from tests.formula.cases import MODELS, fit_model, numbers, simulated

every_model = pytest.mark.parametrize("name", MODELS)
few = settings(max_examples=3, phases=[Phase.generate])
seeds = st.integers(0, 10_000)


def figures(fit):
    """Everything that is reported about the whole sample."""
    found = [fit.params, fit.errors, fit.p, [fit.loglik, fit.deviance, fit.null_deviance, fit.bic, fit.mcfadden_r2]]
    found += [numbers(fit.drop1("wald"))]
    if fit.cov_type == "model":
        found += [numbers(fit.drop1())]
    if fit.cov_type == "model" and fit.link != "log":
        found += [fit.conf_int("profile")]
    if fit.model != "conditional":
        found += [numbers(fit.margins()), numbers(fit.vif("design"))]
    if fit.link in ("logit", "log", "cloglog"):
        found += [numbers(fit.odds_ratios())]
    return np.concatenate([np.ravel(each) for each in found])


def assert_same(first, second):
    assert_allclose(figures(first), figures(second), rtol=1e-5, atol=1e-6)


@every_model
@few
@given(seed=seeds)
def test_a_weight_is_a_repeated_row(name, seed):
    data = simulated(seed)
    repeated, predictors = data.loc[data.index.repeat(data.w)], "x + poly(z, 2) + g" if name != "log" else "x + g"
    assert_same(fit_model(name, data, predictors, weights="w"), fit_model(name, repeated, predictors))


@every_model
@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "site"}], ids=str)
def test_a_weight_is_a_repeated_row_in_robust_errors(name, options):
    data = simulated()
    if options.get("cov") == "HC3" and MODELS[name][0].__name__ != "logit":
        with pytest.raises(ValueError, match="HC3 is not defined"):
            fit_model(name, data, **options)
        return
    repeated = data.loc[data.index.repeat(data.w)]
    assert_same(fit_model(name, data, weights="w", **options), fit_model(name, repeated, **options))


@every_model
@few
@given(seed=seeds)
def test_row_order_changes_nothing(name, seed):
    data = simulated(seed)
    assert_same(fit_model(name, data), fit_model(name, data.sample(frac=1, random_state=seed)))


@every_model
@few
@given(seed=seeds, power=st.integers(-9, 9), shift=st.sampled_from([0, 1e3, 1e6]))
def test_units_change_nothing(name, seed, power, shift):
    data, unit = simulated(seed), 10.0**power
    moved = data.assign(x=(data.x + shift) * unit)
    fit, other = fit_model(name, data), fit_model(name, moved)
    x = fit.terms.index("x")
    assert_allclose(other.coef[..., x] * unit, fit.coef[..., x], rtol=1e-6, atol=1e-7)
    assert_allclose(other.se[..., x] * unit, fit.se[..., x], rtol=1e-6)
    assert_allclose(other.drop1()["lr"], fit.drop1()["lr"], atol=1e-6)
    if name != "conditional":
        assert_allclose(numbers(other.predict_interval(moved)), numbers(fit.predict_interval(data)), atol=1e-6)
        assert_allclose(other.margins()["z"], fit.margins()["z"], atol=1e-5)


@every_model
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_the_library_changes_only_the_tables(name, convert):
    data = simulated()
    fit, other = fit_model(name, data), fit_model(name, convert(data))
    assert_array_equal(other.params, fit.params)
    assert other.summary() == fit.summary()
    assert type(other.drop1()) is type(convert(data))
    assert_array_equal(other.drop1()["p"], fit.drop1()["p"])


@every_model
@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "site"}], ids=str)
def test_chunks_and_compiled_storage_change_nothing(name, options, monkeypatch):
    data, predictors = simulated(), "x + g" if name == "log" else "x + z + C(level)"
    data["level"] = data.index % 6
    whole = fit_model(name, data, predictors, weights="w", **options)
    expected = figures(whole)
    monkeypatch.setattr(build, "MAX_PLAIN_ENTRIES", 0)
    monkeypatch.setattr(memory, "MIN_THREADED_ENTRIES", 2000)
    monkeypatch.setattr(observations, "SLICE_ROWS", 70)
    assert_allclose(figures(fit_model(name, data, predictors, weights="w", **options)), expected, rtol=1e-5, atol=1e-6)


@every_model
def test_later_changes_to_the_data_do_not_reach_the_result(name):
    data = {key: np.array(values, None if key == "g" else float) for key, values in simulated().items()}
    data["w"] += 1
    predictors = "x + g" if name == "log" else "x + log(z) + g"
    fit, twin = (fit_model(name, pd.DataFrame(data, copy=False), predictors, weights="w") for _ in range(2))
    expected = figures(twin)
    for key in data.keys() - {"g"}:
        data[key][:] = 1.0
    assert_array_equal(figures(fit), expected)
