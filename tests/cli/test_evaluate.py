import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import logitkit as lk
from tests.cli.running import run
from tests.formula.cases import simulated

TRAIN, TEST = (data.assign(y=data.y.map({0: "No", 1: "Yes"})) for data in (simulated(0), simulated(1)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)


@pytest.mark.parametrize(
    ("formula", "model", "options"),
    [
        ("y ~ x + g", "binomial", {"weights": "w", "offset": "off"}),
        ("I(g == 'a') ~ x", "binomial", {}),
        ("I(z > 2) ~ x", "binomial", {}),
        ("hits ~ x + C(w)", "binomial", {"trials": "n"}),
        ("g ~ ns(x, 2)", "multinomial", {}),
        ("grade ~ x * g", "ordinal", {}),
    ],
)
def test_a_saved_model_is_judged_as_in_python(folder, formula, model, options):
    arguments = [f"--{name}={value}" for name, value in (options | {"model": model}).items()]
    fitted = run("fit", "train.csv", formula, *arguments, "--save", "model.json", "--test", "test.csv", "--json").json
    found = run("evaluate", "model.json", "test.csv", "--json").json
    expected = getattr(lk, model, lk.logit)(formula, TRAIN, **options).evaluate(TEST)
    assert found == fitted["performance"]
    assert_allclose([found["auc"], found["log_loss"]], [expected.auc, expected.log_loss])
    assert run("evaluate", "model.json", "test.csv").out.startswith("Performance on")
    assert run("evaluate", "model.json", "train.csv").out.startswith("In-sample")


def test_a_test_file_may_be_saved_another_way(folder):
    run("fit", "train.csv", "y ~ x + g", "--save", "model.json")
    messy = TEST.assign(y=TEST.y.str.upper()).rename(columns={"x": " X"}).to_csv(sep=";", decimal=",").encode("utf-16")
    found = run("evaluate", "model.json", "-", "--threshold", 0.3, "--json", stdin=messy).json
    assert found["confusion"] == lk.logit("y ~ x + g", TRAIN).evaluate(TEST, 0.3).confusion.tolist()


def test_an_estimators_file_needs_the_outcome_named(folder):
    estimator = lk.LogitRegression().fit(TRAIN[["x", "g"]], TRAIN.y)
    estimator.save("model.json")
    assert "--outcome" in run("evaluate", "model.json", "test.csv").err
    found = run("evaluate", "model.json", "test.csv", "--outcome", "y", "--json").json
    assert_allclose(found["log_loss"], metrics.log_loss(TEST.y, estimator.predict_proba(TEST[["x", "g"]])))


def test_swapped_arguments_get_a_message(folder):
    run("fit", "train.csv", "y ~ x", "--save", "model.json")
    ran = run("evaluate", "test.csv", "model.json")
    assert (ran.code, ran.out) == (1, "")
    assert "test.csv" in ran.err
