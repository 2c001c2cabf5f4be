import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn import metrics

import logitkit as lk
from logitkit.evaluation import Figures
from logitkit.evaluation.ranking import RowOrder
from tests.formula.cases import fit_case, fit_model, simulated
from tests.recorded import REFERENCE

TRAIN, TEST = simulated(0), simulated(1, 300)


def figures(evaluation):
    return [getattr(evaluation, name) for name in (*Figures._fields, "auc_se", "calibration_in_the_large", "accuracy")]


@pytest.mark.parametrize("name", [name for name, case in REFERENCE.items() if "auc" in case["expect"]])
def test_auc_and_delong_match_r(name):
    evaluation, expected = fit_case(REFERENCE[name]).evaluate(), REFERENCE[name]["expect"]
    assert evaluation.in_sample
    assert_allclose([evaluation.auc, evaluation.auc_se], [expected["auc"], expected["auc_se"]], rtol=1e-9)
    assert_allclose(evaluation.auc_ci, expected["auc_ci"], rtol=1e-9)


@pytest.mark.parametrize("name", ["logit", "probit", "cloglog", "cauchit", "firth"])
def test_binary_figures_match_other_libraries(name):
    fit = fit_model(name, TRAIN)
    y, p, found = TEST.y.to_numpy(), fit.predict(TEST), fit.evaluate(TEST, threshold=0.4)
    assert not found.in_sample
    assert_allclose(found.log_loss, metrics.log_loss(y, p))
    assert_allclose(found.brier, metrics.brier_score_loss(y, p))
    assert_allclose([found.auc, found.gini], [auc := metrics.roc_auc_score(y, p), 2 * auc - 1])
    assert_allclose(found.ks, stats.ks_2samp(p[y == 0], p[y == 1]).statistic)
    assert_allclose(found.confusion, metrics.confusion_matrix(y, p >= 0.4))
    rates = [
        metrics.recall_score(y, p >= 0.4),
        metrics.recall_score(1 - y, p < 0.4),
        metrics.precision_score(y, p >= 0.4),
    ]
    assert_allclose([found.sensitivity, found.specificity, found.precision], rates)

    X = np.column_stack([np.ones(len(y)), special.logit(p)])
    line = optimize.fsolve(lambda b: X.T @ (y - special.expit(X @ b)), [0, 1], xtol=1e-12)
    shift = optimize.brentq(lambda a: np.sum(y - special.expit(a + X[:, 1])), -5, 5)
    assert_allclose([found.calibration_intercept, found.calibration_slope], line, atol=1e-6)
    assert_allclose(found.calibration_in_the_large, shift, atol=1e-6)


def test_multinomial_figures_match_other_libraries():
    fit = fit_model("multinomial", TRAIN)
    y, p, found = TEST.grade, fit.predict(TEST), fit.evaluate(TEST)
    expected = [metrics.log_loss(y, p), metrics.brier_score_loss(y, p), metrics.roc_auc_score(y, p, multi_class="ovr")]
    assert_allclose([found.log_loss, found.brier, found.auc], expected)
    assert_allclose(found.splits["grade = 2"]["auc"], metrics.roc_auc_score(y == 2, p[:, 2]))
    assert_allclose(found.confusion, metrics.confusion_matrix(y, p.argmax(axis=1)))


def test_an_ordinal_gini_is_somers_d():
    fit = fit_model("ordinal", TRAIN)
    found, eta = fit.evaluate(TEST), fit.linear_predictor(TEST)
    assert_allclose(found.gini, stats.somersd(TEST.grade, eta).statistic)
    assert_allclose(found.log_loss, metrics.log_loss(TEST.grade, fit.predict(TEST)))
    assert_allclose(found.splits["grade > 1"]["auc"], metrics.roc_auc_score(TEST.grade > 1, eta))


@pytest.mark.parametrize("name", ["logit", "trials", "multinomial", "ordinal"])
def test_a_weight_of_two_equals_a_repeated_row(name):
    fit = fit_model(name, TRAIN)
    weighted, repeated = fit.evaluate(TEST, weights="w"), fit.evaluate(TEST.loc[TEST.index.repeat(TEST.w)])
    assert_allclose(figures(weighted), figures(repeated), atol=1e-7)
    assert_allclose(weighted.confusion, repeated.confusion)


def test_trials_equal_their_single_outcomes():
    single = TRAIN.loc[TRAIN.index.repeat(TRAIN.n)]
    single = single.assign(y=1 * (single.groupby(level=0).cumcount() < single.hits))
    grouped = fit_model("trials", TRAIN).evaluate()
    assert_allclose(figures(grouped), figures(fit_model("logit", single).evaluate()), atol=1e-6)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=25))
def test_delong_matches_its_definition_with_ties(pairs):
    score, y = np.array([*pairs, (1, 0), (2, 0), (2, 1), (3, 1)], float).T
    wins = (np.sign(score[y == 1, None] - score[y == 0]) + 1) / 2
    variance = wins.mean(axis=1).var(ddof=1) / len(wins) + wins.mean(axis=0).var(ddof=1) / wins.shape[1]
    ranking = RowOrder(score).count(1 - y, y)
    assert_allclose([ranking.auc, ranking.auc_error() ** 2], [wins.mean(), variance], atol=1e-12)
    assert_allclose(np.trapezoid(*ranking.roc()[::-1]), wins.mean())


@pytest.mark.parametrize("name", ["logit", "trials", "multinomial", "ordinal"])
def test_training_rows_are_labelled_however_they_come(name, tmp_path):
    fit = fit_model(name, TRAIN, weights="w")
    TRAIN[::-1].to_csv(tmp_path / "train.csv", index=False)
    for evaluation in (fit.evaluate(), fit.evaluate(tmp_path / "train.csv"), fit.detached().evaluate(TRAIN)):
        assert "In-sample" in repr(evaluation)
        assert_allclose(figures(evaluation), figures(fit.evaluate()), atol=1e-7)
    assert "In-sample" not in repr(fit.evaluate(TEST))


def test_incomplete_rows_and_absent_weights_are_reported(tmp_path):
    fit, holed = fit_model("logit", TRAIN, weights="w"), TEST.drop(columns="w").astype({"y": float})
    holed.loc[:2, "x"] = holed.loc[5, "y"] = np.nan
    holed.to_csv(tmp_path / "holed.csv", index=False)
    for found in (fit.evaluate(holed), fit.evaluate(tmp_path / "holed.csv")):
        assert found.nobs == 296
        assert "each row counts once" in found.notes[0]
        assert "4 of 300 rows with missing values in y (1), x (3)" in found.notes[1]
        assert_allclose(found.auc, metrics.roc_auc_score(holed.dropna().y, fit.predict(holed.dropna())))


def test_the_event_and_a_renamed_outcome_are_followed():
    train, test = (data.assign(y=np.where(data.y, "yes", "no")) for data in (TRAIN, TEST))
    usual, flipped = (fit_model("logit", train, event=event) for event in ("yes", "no"))
    found = flipped.evaluate(test.rename(columns={"y": "truth"}), outcome="truth")
    assert_allclose([found.auc, found.sensitivity], [usual.evaluate(test).auc, usual.evaluate(test).specificity])


def test_undefined_figures_are_nan_with_a_reason():
    fit = fit_model("logit", TRAIN)
    one_class = fit.evaluate(TEST[TEST.y == 1])
    assert np.isnan([one_class.auc, one_class.ks, one_class.calibration_slope, one_class.specificity]).all()
    assert math.isfinite(one_class.log_loss)
    assert "in every row" in repr(one_class)
    separated = fit.evaluate(TEST.assign(y=1 * (fit.predict(TEST) > 0.5)))
    assert separated.auc == pytest.approx(1)
    assert math.isnan(separated.calibration_slope)
    constant = fit_model("logit", TRAIN, "1").evaluate()
    assert constant.auc == pytest.approx(0.5)
    assert "all alike" in constant.notes[0]
    assert "no precision" in fit.evaluate(threshold=1).notes[0]


@pytest.mark.parametrize(("outcome", "link"), [("y", "logit"), ("y", "probit"), ("grade", "logit")])
def test_a_classifier_is_judged_as_its_result_is(outcome, link):
    model, columns, test = lk.LogitRegression(link=link), ["x", "g"], TEST.assign(w=TEST.index % 3)
    found = model.fit(TRAIN[columns], TRAIN[outcome]).evaluate(test[columns], test[outcome], test.w)
    expected = model.infer(TRAIN[columns], TRAIN[outcome]).evaluate(test, weights="w", outcome=outcome)
    assert_allclose(figures(found), figures(expected), atol=1e-4)  # the classifier stops within 1e-9 of the least loss
    assert_allclose(found.confusion, expected.confusion)
    assert found.nobs == expected.nobs < len(TEST)
    with pytest.raises(lk.InputError, match="not among the classes"):
        model.evaluate(test[columns], test[outcome] + 5)


@pytest.mark.parametrize("model", ["logit", "multinomial", "ordinal"])
def test_many_rows_give_the_figures_of_few(model, monkeypatch):
    fit = fit_model(model, TRAIN)
    expected = fit.evaluate(TEST)
    monkeypatch.setattr("logitkit.evaluation.predictions.MIN_THREADED_ROWS", 7)
    for name in ("MAX_PLAIN_ROWS", "MAX_PLAIN_WORK", "ROWS_IN_CACHE"):
        monkeypatch.setattr(f"logitkit.evaluation.ranking.{name}", 7)
    assert_allclose(figures(fit.evaluate(TEST)), figures(expected), atol=1e-8)


def test_a_long_roc_curve_keeps_its_shape():
    random = np.random.default_rng(0)
    score = np.maximum(random.normal(size=20_000), 0)  # half are tied, in one long step
    y = 1.0 * (random.logistic(size=len(score)) < score)
    false, true = RowOrder(score).count(1 - y, y).roc()
    assert len(false) < 2_100
    assert_allclose([false[[0, -1]], true[[0, -1]]], [[0, 1], [0, 1]])
    assert_allclose(np.trapezoid(true, false), metrics.roc_auc_score(y, score), atol=1e-5)


def test_extreme_predictions_keep_their_loss():
    fit = lk.logit("y ~ x", TRAIN)
    far = pd.DataFrame({"x": [1e4, -1e4], "y": [0, 1]})
    assert_allclose(fit.evaluate(far).log_loss, 1e4 * fit.coef[1])
    risks = lk.logit("y ~ x", TRAIN[TRAIN.x < 0.5], link="log").evaluate(TEST.assign(x=3 * TEST.x))
    assert "over 1" in risks.notes[-1]
    assert risks.brier < 1


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("logit", TEST, {"threshold": 50}, "from 0 to 1"),
        ("logit", TEST, {"threshold": TEST.y}, "holds the outcome too"),
        ("logit", TEST.drop(columns="y"), {}, "no column 'y'"),
        ("logit", TEST.assign(y=2), {}, "unseen level 2"),
        ("logit", TEST.assign(g="d"), {}, "300 of 300 rows with an unseen level of 'g'"),
        ("logit", TEST.assign(x=np.nan), {}, "no complete rows"),
        ("logit", TEST, {"weights": "x"}, "negative"),
        ("logit", None, {"weights": "w"}, "Give a table"),
        ("trials", TEST.assign(hits=9), {}, "'hits' is 9"),
        ("multinomial", TEST, {"threshold": 0.5}, "does not apply"),
        ("conditional", TEST, {}, "not defined"),
    ],
)
def test_refusals(name, data, options, message):
    with pytest.raises(lk.InputError, match=message):
        fit_model(name, TRAIN).evaluate(data, **options)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.3, 0.8), (6, 1), (-2, 40), (0, -1), (3, 1e-4)])
def test_calibration_is_found_however_far_from_ideal(shift, scale):
    model = lk.LogitRegression().fit(TEST[["x"]], TEST.y)
    model.coef_, model.intercept_ = scale * model.coef_, scale * model.intercept_ + shift
    found, eta = model.evaluate(TEST[["x"]], TEST.y), model.decision_function(TEST[["x"]])
    assert_allclose([found.calibration_intercept, found.calibration_slope], [-shift / scale, 1 / scale], 1e-4, 1e-4)
    assert_allclose(np.mean(1 / (1 + np.exp(-eta - found.calibration_in_the_large))), TEST.y.mean(), rtol=1e-6)
