"""Options that are each tested elsewhere, used together."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.cli.terminal import say
from logitkit.inference.refitting import crude_fit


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


@pytest.fixture(scope="module")
def gappy(data):
    row = pl.int_range(pl.len())
    return data.with_columns(x=pl.when(row % 9 > 0).then("x"), treated=pl.when(row % 7 > 0).then("treated"))


def test_filled_values_are_not_counted_as_observed(gappy):
    fit, alone = lk.logit("y ~ treated + x", gappy, missing="indicator"), lk.logit("y ~ treated", gappy)
    counts = ["n", "events"]
    assert fit.odds_ratios()[:2].select(counts).equals(alone.odds_ratios().select(counts))
    by_city = fit.subgroups("treated", by="city")
    assert by_city["exposed_n"].sum() + by_city["reference_n"].sum() == alone.nobs
    crude = crude_fit(fit.estimates, "treated")
    assert_allclose([crude.model.coef[1], crude.se[1]], [alone.coef[1], alone.se[1]], rtol=1e-6)
    assert fit.margins("treated")["level"].to_list() == ["1"]  # a change from 0 to 1, and not a slope


@pytest.mark.parametrize("formula", ["y ~ city + x", "y ~ city + bin(x)"])
def test_a_row_with_a_gap_is_in_no_subgroup(gappy, formula):
    fit, known = lk.logit(formula, gappy, missing="indicator"), gappy.drop_nulls("x")
    halves = [known.filter(pl.col("x") <= 50), known.filter(pl.col("x") > 50)]
    assert fit.subgroups("city", by="x > 50")["n"].unique(maintain_order=True).to_list() == list(map(len, halves))
    risks = fit.risks("city", by="x > 50", at=["a"])["risk"]
    assert_allclose(risks, [fit.predict(half.with_columns(city=pl.lit("a"))).mean() for half in halves])


def test_the_mark_of_a_gap_makes_no_subgroups(gappy):
    fit = lk.logit("y ~ city + x", gappy, missing="indicator")
    with pytest.raises(lk.InputError, match="marks the gaps"):
        fit.subgroups("city", by="missing(x)")


def test_a_file_does_not_give_a_few_gaps_outcomes_by_subtraction(data, tmp_path):
    few = data.with_columns(treated=pl.when(pl.int_range(pl.len()) > 1).then("treated"))
    lk.logit("y ~ treated", few, missing="indicator", firth=True).save(tmp_path / "fit.json")
    assert lk.load(tmp_path / "fit.json").odds_ratios()["events"].is_nan().all()


def test_a_gap_is_in_no_interval_of_a_cut(gappy):
    formula, name = "y ~ city * cut(x, [45, 55])", "cut(x, [45, 55])"
    fit, complete = lk.logit(formula, gappy, missing="indicator"), lk.logit(formula, gappy)
    assert fit.descriptions[name] == complete.descriptions[name]
    assert fit.odds_ratios().filter(variable=name)["n"].equals(complete.odds_ratios().filter(variable=name)["n"])
    assert_allclose(figures(fit.subgroups("city", by=name)), figures(complete.subgroups("city", by=name)), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")
@pytest.mark.parametrize("n_common", [0, 400])
def test_bins_name_no_identifier(data, tmp_path, n_common):
    rows = enumerate(data["x"])
    data = data.with_columns(who=pl.Series([f"band{x > 50}" if k < n_common else f"person{k}" for k, x in rows]))
    fit = lk.logit("y ~ bin(who) + C(treated)", data)
    fit.save(tmp_path / "fit.json")
    card = fit.scorecard()
    assert "person" not in (tmp_path / "fit.json").read_text() + str(card) + str(fit.odds_ratios()["level"].to_list())
    assert card.table.filter(variable="who")["count"].sum() == len(data)
    assert_allclose(lk.load(tmp_path / "fit.json").predict(data), fit.predict())
    assert_allclose(fit.predict_one(data.row(-1, named=True)), fit.predict()[-1])
    with closing(sqlite3.connect(":memory:")) as database:
        query = f"SELECT {fit.to_sql()} FROM (SELECT ? AS who, ? AS treated)"
        found = database.execute(query, data.select("who", "treated").row(-1)).fetchone()
    assert_allclose(found, fit.predict()[-1])


def test_the_command_spells_a_false_option_as_its_flag(capsys):
    say("error", "If the files fit in memory, pass stream=False (--no-stream).")
    assert capsys.readouterr().err.endswith("pass --no-stream.\n")
