"""Paired AUCs, the limits of calibration, and decision curves."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import t

import logitkit as lk
from tests.cli.running import run
from tests.formula.cases import fit_model, simulated
from tests.recorded import DATA, read

RECORDED = json.loads((DATA / "prediction/cases.json").read_text())
CALIBRATION = ("calibration_intercept", "calibration_slope", "calibration_in_the_large")
TRAIN, TEST = simulated(0), simulated(1)
A, B = fit_model("logit", TRAIN), fit_model("probit", TRAIN, "z + g")


def figures(comparison):
    return [comparison.auc_a, comparison.auc_b, comparison.se, comparison.p]


@pytest.mark.parametrize("case", RECORDED["paired"], ids=lambda case: case["b"])
def test_paired_aucs_match_proc(case):
    rows = read(f"{case['data']}.csv")
    train, test = (rows[::2], rows[1::2]) if case["held_out"] else (rows, None)
    found = lk.compare_auc(lk.logit(case["a"], train), lk.logit(case["b"], train), test)
    assert {name: found.to_dict()[name] for name in case["expect"]} == pytest.approx(case["expect"], rel=1e-9)
    assert any("training rows, on which" in note for note in found.notes) != case["held_out"]


def test_rows_are_paired_where_each_model_lacks_others(tmp_path):
    test = TEST.assign(x=TEST.x.where(TEST.index % 7 > 0), g=TEST.g.where(TEST.index % 5 > 0))
    a, b = fit_model("logit", TRAIN, "x"), fit_model("logit", TRAIN, "z + g")
    expected = figures(lk.compare_auc(a, b, test.dropna()))
    test.to_csv(tmp_path / "test.csv", index=False)
    for data in (test, tmp_path / "test.csv"):
        assert_allclose(figures(lk.compare_auc(a, b, data)), expected)
    own = [fit_model("logit", test, terms) for terms in ("x", "z + g")]
    assert_allclose(figures(lk.compare_auc(*own)), figures(lk.compare_auc(*own, test.dropna())))


def test_a_frequency_is_that_many_rows_and_sampling_weights_have_no_scale():
    repeated = TEST.loc[TEST.index.repeat(TEST.w)]
    assert_allclose(figures(lk.compare_auc(A, B, TEST, weights="w")), figures(lk.compare_auc(A, B, repeated)))
    weighted = [figures(lk.compare_auc(A, B, TEST.assign(w=scale * TEST.z), weights="w")) for scale in (1, 777)]
    assert_allclose(*weighted)


def test_against_a_constant_the_error_is_the_aucs_own_with_its_clusters():
    fit, constant = (fit_model("logit", TRAIN, terms, cluster="site") for terms in ("x + g", "1"))
    found, alone = lk.compare_auc(fit, constant), fit.evaluate()
    assert_allclose([found.difference, found.se], [alone.auc - 0.5, alone.auc_se])
    assert_allclose([found.lower + 0.5, found.upper + 0.5], alone.auc_ci)


def test_a_model_does_not_differ_from_itself_and_a_classifier_is_compared():
    classifier = lk.LogitRegression(alpha=0).fit(TRAIN[["x", "z", "g"]], TRAIN.y)
    found = lk.compare_auc(A, classifier, TEST, outcome="y")
    assert (found.difference, found.statistic, found.p) == (0, 0, 1)
    assert "DeLong" in repr(found)


def test_training_rows_that_are_passed_back_are_noticed():
    assert "training rows" in lk.compare_auc(A, B, TRAIN).notes[-1]


@pytest.mark.parametrize(
    ("other", "data", "message"),
    [
        (lambda: fit_model("ordinal", TRAIN), TEST, "two classes"),
        (lambda: fit_model("conditional", TRAIN), TEST, "conditional"),
        (lambda: fit_model("logit", TRAIN, event=0), TEST, "cannot be paired"),
        (lambda: fit_model("logit", TEST), None, "cannot be paired"),
        (lambda: B, TEST[TEST.y == 1], "only one outcome"),
        (lambda: B.detached(), None, "training data"),
        (lambda: TEST, None, "not a DataFrame"),
    ],
)
def test_what_cannot_be_paired_is_refused(other, data, message):
    with pytest.raises(lk.InputError, match=message):
        lk.compare_auc(A, other(), data)


def limits_of(evaluation):
    return np.array([getattr(evaluation, f"{name}_ci") for name in CALIBRATION])


def recorded_limits(name, reach):
    case = RECORDED["calibration"][name]
    return np.array(case["estimates"])[:, None] + np.outer(case["errors"], [-reach, reach])


def test_calibration_limits_match_glm():
    rows = read("titanic.csv")
    found = lk.logit("survived ~ sex * pclass + age", rows[::2]).evaluate(rows[1::2], level=0.9)
    assert_allclose(limits_of(found), recorded_limits("held_out", t.ppf(0.95, np.inf)), rtol=1e-6)


def test_calibration_limits_allow_for_clusters():
    fit = lk.logit("y ~ trt + week", read("bacteria.csv"), cluster="id")
    assert_allclose(limits_of(fit.evaluate()), recorded_limits("clustered", t.ppf(0.975, fit.df_resid)), rtol=1e-6)


def test_calibration_limits_with_sampling_weights_are_a_sandwich():
    rows = TEST.assign(eta=A.linear_predictor(TEST))
    line = lk.logit("y ~ eta", rows, weights="z", cov="HC0")
    assert_allclose(limits_of(A.evaluate(TEST, weights="z"))[:2], line.conf_int(), rtol=1e-6)


@given(st.integers(0, 99), st.lists(st.integers(1, 999), min_size=1, max_size=5))
def test_net_benefit_is_its_definition(seed, thousandths):
    rows, thresholds = simulated(seed, 60), np.array(thousandths) / 1000
    curve = pd.DataFrame(A.evaluate(rows, weights="w").decision_curve(thresholds))
    gains = rows.y.to_numpy() - np.outer(thresholds / (1 - thresholds), 1 - rows.y)
    treated = A.predict(rows) >= thresholds[:, None]
    expected = [thresholds, *(np.average(each, axis=1, weights=rows.w) for each in (gains * treated, gains))]
    assert_allclose(curve.T, expected, atol=1e-12)


def test_a_decision_curve_needs_two_classes_and_probabilities():
    with pytest.raises(lk.InputError, match="two classes"):
        fit_model("ordinal", TRAIN).evaluate().decision_curve()
    for thresholds in ([5, 10], [0.0], [], "low"):
        with pytest.raises(lk.InputError, match="between 0 and 1"):
            A.evaluate().decision_curve(thresholds)


def test_the_command_compares_saved_models(tmp_path):
    a, b, rows = (tmp_path / name for name in ("a.json", "b.json", "test.csv"))
    A.save(a)
    B.save(b)
    TEST.to_csv(rows, index=False)
    found = json.loads(run("evaluate", a, rows, "--against", b, "--json").out)
    assert found["comparison"]["p"] == pytest.approx(lk.compare_auc(A, B, TEST).p)
    assert "DeLong's paired test" in run("evaluate", a, rows, "--against", b).out
    assert "Save them to a file" in run("evaluate", a, "-", "--against", b).err
