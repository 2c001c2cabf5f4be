"""What a reviewer asks of the figures, and the test of non-linearity that a spline's carries."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import plots
from tests import recorded
from tests.formula.cases import fit_model, simulated
from tests.model.test_stored import STORED

DATA = simulated()
FIT = fit_model("logit", DATA)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_forest_prints_each_ratio_and_interval(ax):
    table = FIT.odds_ratios(level=0.9).dropna()
    printed = [f"{row.odds_ratio:.2f} ({row.lower:.2f} to {row.upper:.2f})" for row in table.itertuples()]
    texts = plots.plot_forest(FIT, ax, level=0.9).texts
    assert [text.get_text() for text in texts] == ["odds ratio (90% CI)", *printed[:2], "1", *printed[2:]]


def test_an_effect_fills_its_axis(ax):
    fit = fit_model("logit", simulated(n_rows=6000))
    band = plots.plot_effect(fit, "z", ax).collections[0].get_paths()[0].vertices[:, 1]
    assert ax.get_ylim()[0] < band.min() < band.max() < ax.get_ylim()[1]
    assert np.ptp(band) > 0.8 * np.ptp(ax.get_ylim())


def test_the_smooth_calibration_curve_follows_the_true_one_and_the_histogram_counts_every_row(ax):
    rng = np.random.default_rng(0)
    rows = simulated(2, 60_000)
    predicted = FIT.predict(rows)
    rows["y"] = 1 * (rng.random(len(rows)) < 0.2 + 0.5 * predicted)
    judged = FIT.evaluate(rows)
    x, y = plots.plot_calibration(judged, ax=ax).lines[2].get_data()
    assert_allclose(y, 0.2 + 0.5 * x, atol=0.015)
    edges, _, events = judged.curves["y = 1"].histogram
    assert_allclose(events, np.histogram(predicted[rows.y == 1], [0, *edges[:-1], 1])[0])
    assert f"slope {judged.calibration_slope:.2f} ({judged.calibration_slope_ci[0]:.2f} to" in ax.texts[-1].get_text()


def test_decision_curves_are_drawn_against_treating_all_and_none(ax):
    test, other = simulated(1), fit_model("logit", DATA, "z")
    plots.plot_decision_curve({"_full": FIT, "$z$": other}, test, ax, thresholds=[0.2, 0.4])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_full", "$z$", "treat all", "treat none"]
    first, second = (fit.evaluate(test).decision_curve([0.2, 0.4]) for fit in (FIT, other))
    expected = [first["net_benefit"], second["net_benefit"], first["treat_all"], [0, 0]]
    assert_allclose([line.get_ydata() for line in ax.lines], expected)
    with pytest.raises(lk.InputError, match="same rows"):
        plots.plot_decision_curve({"a": FIT, "b": other}, test.assign(x=test.x.where(test.index > 3)), ax)


@pytest.mark.parametrize(("name", "n_lines"), [("logit", 3), ("ordinal", 3), ("multinomial", 9), ("conditional", 3)])
def test_a_spline_is_drawn_as_its_ratio_against_a_reference(ax, name, n_lines):
    fit = fit_model(name, simulated(n_rows=900), "ns(x, 2) * g")
    _, *lines = plots.plot_spline(fit, "x", 0.5, ax).lines
    x = lines[0].get_xdata()
    table = fit.odds_ratios(between={"x": [0.5, *x]}).query("variable == 'x'")
    assert_allclose([line.get_ydata() for line in lines], table.odds_ratio.to_numpy().reshape(n_lines, -1))
    assert ax.texts[0].get_text() == f"non-linearity: p = {fit.test_nonlinearity('x').p:.3f}"
    assert ax.get_ylabel() == "odds ratio against 0.5"


NONLINEARITY = json.loads((recorded.DATA / "prediction/cases.json").read_text())["nonlinearity"]


@pytest.mark.parametrize("formula", NONLINEARITY)
def test_nonlinearity_matches_r(formula):
    fit = lk.logit(formula, recorded.read("titanic.csv"))
    assert fit.test_nonlinearity("age")._asdict() == pytest.approx(NONLINEARITY[formula], rel=1e-6)
    assert fit.detached().test_nonlinearity("age") == pytest.approx(fit.test_nonlinearity("age"))


def test_nonlinearity_depends_on_neither_basis_nor_units():
    expected = fit_model("logit", DATA, "x + I(x**2) + I(x**3)", cluster="site").wald_test(["I(x ** 2)", "I(x ** 3)"])
    for terms, x in [("poly(x, 3)", DATA.x), ("bs(x, 3)", 1e9 * DATA.x), ("x + I(x**2) + I(x**3)", 2000 + 20 * DATA.x)]:
        found = fit_model("logit", DATA.assign(x=x), terms, cluster="site").test_nonlinearity("x")
        assert found == pytest.approx(expected[2:], rel=1e-5)


@pytest.mark.parametrize(
    ("variable", "message"), [("x", "as a curve"), ("g", "as a curve"), ("z", "smaller case"), ("q", "not a variable")]
)
def test_only_a_curve_that_holds_a_line_is_tested(variable, message):
    with pytest.raises(lk.InputError, match=message):
        fit_model("logit", DATA, "x + log(z) + g").test_nonlinearity(variable)


def test_the_forest_takes_a_tables_labels(ax):
    plots.plot_forest(FIT, ax, labels={"g": "Group", ("g", "a"): "First", "b": "$Second$"})
    assert [tick.get_text() for tick in ax.get_yticklabels()][-4:] == ["Group", "First (reference)", "$Second$", "c"]


def test_an_effect_with_absorbed_groups_is_an_odds_ratio(ax):
    fit = lk.logit("y ~ x | g", DATA)
    x, heights = plots.plot_effect(fit, "x", ax).lines[0].get_data()
    assert_allclose(np.log(heights), fit.coef[0] * (x - DATA.x.median()))


def test_the_huge_ratios_of_a_separated_fit_are_drawn():
    with pytest.warns(lk.SeparationWarning):
        fit = lk.logit("y ~ x", simulated(n_rows=600).eval("y = x > 0"))
    assert plots.plot_forest(fit, Figure().add_subplot()).get_xlim()[1] < 1e7
    assert plots.plot_spline(fit, "x", ax=Figure().add_subplot()).get_ylim()[1] < 1e7


def test_an_old_pickled_evaluation_is_still_drawn():
    records = pickle.loads((STORED / "records.pkl").read_bytes())
    judged = next(record for record, _ in records if hasattr(record, "curves"))
    for plot, curve in [(plots.plot_roc, 0), (plots.plot_calibration, 1)]:
        drawn = plot(judged, ax=Figure().add_subplot()).lines[1].get_data()
        assert_allclose(drawn, next(iter(judged.curves.values()))[curve][:2])
    with pytest.raises(lk.InputError, match="Evaluate the model again"):
        judged.decision_curve()
