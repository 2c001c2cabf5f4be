import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import plots
from tests.formula.cases import fit_model, simulated

DATA = simulated()
FIT = fit_model("logit", DATA)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_forest_shows_each_ratio_and_interval(ax):
    assert plots.plot_forest(FIT, ax, level=0.9) is ax
    table = FIT.odds_ratios(level=0.9).dropna()
    assert_allclose(ax.lines[1].get_xdata(), table.odds_ratio)
    assert_allclose([ends[:, 0] for ends in ax.collections[0].get_segments() if len(ends)], table[["lower", "upper"]])
    assert [tick.get_text() for tick in ax.get_yticklabels()][-4:] == ["g", "a (reference)", "b", "c"]


def test_the_forest_takes_readable_units_or_the_callers_table(ax):
    fit = fit_model("logit", DATA.assign(x=3000 * DATA.x))
    assert plots.plot_forest(fit, ax).get_yticklabels()[1].get_text() == "per 1000"
    ax = plots.plot_forest(fit, Figure().add_subplot(), ratios=fit.odds_ratios(per={"x": 5})[:1])
    assert_allclose(ax.lines[1].get_xdata(), np.exp(5 * fit.coef[1]))


def test_an_effect_is_the_prediction_at_typical_values(ax):
    fit = fit_model("logit", DATA, "x * g + z + I(x > 0)")
    plots.plot_effect(fit, "x", ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["g = a", "g = b", "g = c"]
    x, heights = ax.lines[1].get_data()
    expected = fit.predict_interval(pd.DataFrame({"x": x, "g": "b", "z": DATA.z.median()}))
    assert_allclose(heights, expected.prob)
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [expected.lower.min(), expected.upper.max()])


def test_the_effects_on_several_classes_sum_to_one(ax):
    plots.plot_effect(fit_model("ordinal", DATA), "g", ax)
    assert_allclose(np.sum([line.get_ydata() for line in ax.lines], axis=0), np.ones(3))


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_conditional_effect_is_an_odds_ratio(ax, alpha):
    fit = fit_model("conditional", DATA, alpha=alpha)
    x, heights = plots.plot_effect(fit, "x", ax).lines[0].get_data()
    assert_allclose(np.log(heights), fit.coef[0] * (x - DATA.x.median()))


def test_roc_and_calibration_follow_the_rows_given(ax):
    test = simulated(1)
    x, y = plots.plot_roc(FIT, test, ax).lines[1].get_data()
    assert_allclose(np.trapezoid(y, x), FIT.evaluate(test).auc)
    assert ax.get_title("right") == ""
    ax = plots.plot_calibration(FIT, ax=Figure().add_subplot())
    tenths = np.argsort(FIT.predict(DATA)).reshape(10, -1)
    assert_allclose(ax.lines[1].get_data(), [FIT.predict(DATA)[tenths].mean(axis=1), DATA.y.to_numpy()[tenths].mean(1)])
    assert ax.get_title("right") == "in-sample"


def test_influence_numbers_the_rows_of_the_callers_table(ax):
    fit = fit_model("logit", DATA.assign(x=DATA.x.where(DATA.index >= 5)))
    expected = fit.influence().nlargest(3, "cooks").row + 1
    assert [int(text.get_text()) for text in plots.plot_influence(fit, ax).texts] == list(expected)


def test_convergence_of_a_result_and_of_an_estimator(ax):
    assert_allclose(plots.plot_convergence(FIT, ax).lines[0].get_ydata()[-1], -FIT.loglik / FIT.nobs)
    estimator = lk.LogitRegression(solver="irls").fit(DATA[["x"]], DATA.y)
    made = plots.plot_convergence(estimator)
    assert_allclose(made.lines[0].get_ydata(), estimator.history_)
    plt.close(made.figure)


def test_a_classifier_is_drawn_through_its_evaluation(ax):
    model = lk.LogitRegression().fit(DATA[["x"]], DATA.y)
    judged = model.evaluate(DATA[["x"]], DATA.y)
    assert_allclose(np.trapezoid(*lk.plots.plot_roc(judged, ax=ax).lines[1].get_data()[::-1]), judged.auc)
    for plot, advice in [(plots.plot_roc, "evaluate"), (plots.plot_forest, "infer"), (plots.plot_influence, "infer")]:
        with pytest.raises(lk.InputError, match=advice):
            plot(model, ax=ax)
    with pytest.raises(lk.InputError, match="Use margins"):
        plots.plot_forest(fit_model("probit", DATA), ax, ratios=FIT.odds_ratios())
