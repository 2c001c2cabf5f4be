"""Options that are each tested elsewhere, used together."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    x, group, treated = rng.normal(50, 10, n), rng.integers(0, 15, n), rng.integers(0, 2, n)
    latent = (x - 50) / 10 + treated / 2 + rng.normal(size=15)[group] + rng.logistic(size=n)
    columns = {"x": x, "group": group, "treated": treated, "city": rng.choice(list("abcd"), n)}
    return pl.DataFrame(columns | {"y": latent > 0, "grade": np.digitize(latent, [-1, 1])})


def figures(frame):
    return frame.select(pl.selectors.float()).to_numpy()


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lk.logit, "y ~ {}"),
        (lk.logit, "y ~ {} | group"),
        (lk.logit, "y ~ {} + (1 | group)"),
        (lk.ordinal, "grade ~ {}"),
        (lk.multinomial, "grade ~ {}"),
    ],
)
def test_a_line_beside_its_spline_changes_no_effect(data, function, formula):
    with pytest.warns(lk.AliasingWarning):
        both = function(formula.format("x + ns(x, 3)"), data)
    alone = function(formula.format("ns(x, 3)"), data)
    for method in (lk.Result.odds_ratios, lk.Result.margins):
        assert_allclose(figures(method(both)), figures(method(alone)), rtol=1e-4, equal_nan=False)


def test_nested_levels_are_compared_only_within_their_region(data):
    with pytest.warns(lk.AliasingWarning):
        fit = lk.logit("y ~ north + city", data.with_columns(north=pl.col("city").is_in(["a", "b"])))
    ratios = fit.odds_ratios().filter(variable="city")["odds_ratio"].to_numpy()
    assert_allclose(ratios, [*lk.logit("y ~ city", data).odds_ratios()["odds_ratio"][:2], np.nan, np.nan])


def test_learnt_bins_get_no_limits_from_their_one_coefficient(data):
    fit = lk.logit("y ~ treated + bin(x)", data)
    ratios, margins = fit.odds_ratios(), fit.margins()
    for table in (ratios, margins):
        assert np.isnan(figures(table.filter(variable="bin(x)").select("lower", "upper", "p"))).all()
        assert np.isfinite(figures(table.filter(variable="treated", level="1"))).all()
    assert ratios["odds_ratio"].is_finite().all()
    assert "cut()" in ratios["note"][-1]
    assert ratios.filter(variable="treated")["note"].is_null().all()
    for risks in (fit.risks("bin(x)"), fit.risks("x", at=[40, 60])):
        assert np.isnan(figures(risks.select("risk_lower", "difference_se", "ratio_upper", "p"))).all()
    with pytest.raises(lk.InputError, match="learnt bins"):
        fit.subgroups("bin(x)", by="city")
    assert "note" not in lk.logit("y ~ cut(x, [50])", data).odds_ratios().columns
