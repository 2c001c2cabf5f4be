"""Rare values are named in no file or query, and their counts are in none. Predictions do not pay for that."""

import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.report import page
from tests.model.applicants import run

N = 600
SIZES = {"a": 250, "b": 180, "c": 100, "d": 64, "e": 3, "f": 2, "g": 1}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=N), "town": np.repeat(list(SIZES), list(SIZES.values()))})
    rows["y"] = (rows.x + (rows.town == "b") > rng.logistic(size=N)) * 1
    rows["sex"], rows["grade"] = rng.choice(["f", "m"], N), rng.integers(0, 3, N)
    emails = ["none"] * 200 + ["refused"] * 100 + [f"p{k // 6}@example.org" for k in range(300)]
    return rows.assign(email=rng.permutation(emails), id=[f"{k}@example.org" for k in range(N)])


@pytest.mark.filterwarnings("ignore::logitkit.AliasingWarning")
@pytest.mark.parametrize(
    "model", ["y ~ x + email", "y ~ x + id", "y ~ bin(x) + bin(email)", ["x", "email", "id"]], ids=str
)
def test_pooled_values_are_named_nowhere_and_score_alike_everywhere(model, data, in_sql):
    if isinstance(model, str):
        fit = lk.logit(model, data, min_frequency=10)
        expected = fit.predict(data)
    else:
        fit = lk.LogitRegression(min_frequency=10).fit(data[model], data.y)
        expected = fit.predict_probability(data)
    fit.save("model.json")
    for content in Path("model.json").read_text(), fit.to_sql(), str(pickle.dumps(fit)):
        assert "example.org" not in content
    assert_allclose(list(map(lk.load("model.json").predict_one, data.to_dict("records"))), expected, rtol=1e-12)
    assert_allclose(in_sql(fit, pl.from_pandas(data)).ravel(), expected, rtol=1e-10)
    data.to_csv("rows.csv", index=False)
    assert "warning" not in run("predict", "model.json", "rows.csv", "-o", "scored.csv").stderr
    assert_allclose(pd.read_csv("scored.csv")["probability_1"], expected, rtol=1e-9)


@pytest.mark.parametrize("unseen", ["raise", "average"])
def test_a_new_level_is_a_rare_one_and_many_are_warned_of(unseen, data):
    fit = lk.logit("y ~ town", data, min_frequency=10, unseen=unseen)
    assert fit.predict_one({"town": "new"}) == pytest.approx(data.y.tail(6).mean())
    assert fit.scorecard().score({"town": ["new"]}) == fit.scorecard().score({"town": ["g"]})
    with pytest.warns(lk.UnseenLevelWarning, match="'town' in 600 of 600 rows. Training had up to 1%"):
        fit.predict(data.assign(town=data.town.str.upper()))


def test_a_pooled_level_that_becomes_common_gets_its_own(data):
    model = lk.LogitRegression(1.0, min_frequency=10).partial_fit(data[["x", "town"]], data.y)
    model.partial_fit(data[["x"]].assign(town="g"), data.y)
    assert model.terms_[-2:] == ["town[g]", "town[(other)]"]


def test_what_bins_never_saw_is_warned_of_by_every_way_of_scoring(data):
    fit = lk.logit("y ~ bin(x) + bin(town)", data.head(594))
    fit.save("model.json")
    for change, message in (
        ({"town": "z"}, "unseen level of 'town' in 1 of 1 row"),
        ({"x": None}, "missing 'x' in 1 of"),
    ):
        row = {"x": 0.5, "town": "a"} | change
        for score in fit.predict, fit.explain, fit.scorecard().score, lambda rows: fit.predict_one(rows[0]):
            with pytest.warns(lk.UnseenLevelWarning, match=message):
                score([row])
        pd.DataFrame([row]).to_csv("rows.csv", index=False)
        assert message in run("predict", "model.json", "rows.csv").stderr


def fits(data):
    with warnings.catch_warnings(action="ignore"):
        yield lk.logit("y ~ x + town", data, unseen="average")
        yield lk.logit("y ~ town * sex", data, unseen="average", alpha=1.0)
        yield lk.multinomial("grade ~ x + town", data, unseen="average", alpha=1.0, l1_ratio=0.1)
        yield lk.LogitRegression().fit(data[["x", "town"]], data.y)
        yield lk.LogitRegression(1.0).fit(data[["x", "town"]], data.grade)
        yield lk.LogitRegression(0.1, 0.5).fit(data[["x", "town"]], data.y)


@pytest.mark.filterwarnings("ignore:A level of .* has one row")
def test_no_share_or_mean_in_a_file_is_a_rare_level_s_count(data):
    new = pd.concat([data.tail(8), data.head(2).assign(town="new"), data.head(1).assign(town="new", sex="new")])
    for fit in fits(data):
        fit.save("model.json")
        saved, loaded = json.loads(Path("model.json").read_text()), lk.load("model.json")
        (shares,) = (factor["shares"] for factor in saved["model"]["design"]["factors"] if factor["name"] == "town")
        means = saved["estimator"]["means"]["values"] if "estimator" in saved else []
        assert not np.isclose(N * np.array([*shares, *means])[:, None], [1, 2, 3], atol=1e-3, rtol=0).any()
        with warnings.catch_warnings(action="ignore", category=lk.UnseenLevelWarning):
            numbers = [each.explain(new).select_dtypes("number") for each in (loaded, fit)]
        assert_allclose(*numbers, rtol=0, atol=1e-12)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
def test_a_file_s_and_a_report_s_bins_count_no_rare_level(data, monkeypatch):
    fit = lk.logit("y ~ cut(x, [2.7]) + town", data)
    assert 0 < (data.x > 2.7).sum() < 5
    fit.save("model.json")
    population = json.loads(Path("model.json").read_text())["fit"]["population"]
    for entry in *population["factors"], *population["scores"]:
        assert not np.isin(np.array(entry["counts"], float).sum(axis=1), [1, 2, 3, 4]).any()
    assert_allclose(lk.load("model.json").stability(data)["psi"], [0, np.nan, 0], atol=1e-12)
    monkeypatch.setattr(page, "_figures", lambda *_: {})
    fit.report("report.html")
    rows = re.findall(r"<tr><td>town</td><td>(\w)[^<]*</td><td[^>]*>([\d,]*)<", Path("report.html").read_text())
    assert rows == 2 * [("a", "250"), ("b", "180"), ("c", "100"), ("d", ""), ("e", ""), ("f", ""), ("g", "")]


def test_saving_warns_that_the_covariance_holds_a_lone_row(data):
    with warnings.catch_warnings(action="ignore"):
        fit = lk.logit("y ~ x + town", data)
    information = np.linalg.inv(fit.covariance)[-1]
    assert information[1] / information[-1] == pytest.approx(data.x.iloc[-1])
    with pytest.warns(lk.LogitkitWarning, match="'town' has one row"):
        fit.save("model.json")
    fit.save("model.json", covariance=False)
