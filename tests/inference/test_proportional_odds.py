"""Whether an ordinal model's odds ratios are the same at every threshold."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import logitkit as lk
from tests.recorded import DATA

RECORDED = json.loads((DATA / "effects/cases.json").read_text())["proportional_odds"]
VALUES = pd.read_csv(DATA / "effects/data/values.csv")


def proportional(n=600, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.integers(0, 2, n), "shift": rng.normal(size=n) / 3})
    latent = data.x + data.z + data["shift"] + rng.logistic(size=n)
    return data.assign(y=np.digitize(latent, [-1, 0.5, 2]), clinic=np.arange(n) % 40, w=rng.uniform(0.5, 2, n))


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["formula"])
def test_likelihood_ratios_match_ordinal(case):
    table = lk.ordinal(case["formula"], pd.read_csv(DATA / case["data"])).test_proportional_odds()
    assert table.term.tolist() == ["overall", *case["terms"]]
    assert table.df.tolist() == case["df"]
    assert_allclose(table.statistic, case["statistic"], atol=1e-6)
    assert_allclose(table.p, stats.chi2.sf(case["statistic"], case["df"]), rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}, {"cluster": "clinic"}, {"weights": "w"}])
def test_the_score_test_is_that_of_the_textbook(options):
    data = proportional()
    fit = lk.ordinal("y ~ x + z", data, offset="shift", **options)
    X, weights = data[["x", "z"]].to_numpy(), data.w.to_numpy() if "weights" in options else np.ones(len(data))

    def chances(params):
        """The last four are the departures of x and z at the second and third thresholds."""
        eta = (X @ params[:2] + data["shift"].to_numpy())[:, None] + X @ np.c_[[0, 0], params[5:].reshape(2, 2)]
        return np.diff(expit(params[2:5] - eta), prepend=0, append=1)

    params = np.r_[fit.params, np.zeros(4)]
    slopes = np.stack([np.log(chances(params + h) / chances(params - h)) / 2e-6 for h in 1e-6 * np.eye(9)], axis=-1)
    information = np.einsum("i,ic,ica,icb->ab", weights, chances(params), slopes, slopes)
    efficient = np.r_[-np.linalg.solve(information[:5, :5], information[:5, 5:]), np.eye(4)]
    scores = weights[:, None] * slopes[np.arange(len(data)), data.y] @ efficient
    units = pd.DataFrame(scores).groupby(data.clinic).sum().to_numpy() if "cluster" in options else scores
    variance = units.T @ units if options else efficient.T @ information @ efficient
    wald = scores.sum(axis=0) @ np.linalg.solve(variance, scores.sum(axis=0))
    expected = wald if fit.df_resid is None else wald * (len(units) - 1) / len(units) / 4
    assert_allclose(fit.test_proportional_odds("score").statistic[0], expected, rtol=1e-5)


def test_frequencies_and_aliased_columns_change_nothing():
    counted = VALUES.groupby(["y", "country", "gender"]).size().reset_index(name="count").assign(same=1.0)
    with pytest.warns(lk.AliasingWarning):
        table = lk.ordinal("y ~ same + country + gender", counted, weights="count").test_proportional_odds()
    assert table.df.tolist() == [4, 0, 3, 1]
    assert_allclose(
        table.statistic[[0, 2, 3]], lk.ordinal("y ~ country + gender", VALUES).test_proportional_odds().statistic
    )


@pytest.mark.parametrize("missing", [0, 1])
def test_the_score_test_stands_in_where_a_level_lacks_a_class(missing):
    data = proportional().query(f"z == 0 or y != {missing}")
    table = lk.ordinal("y ~ x + z", data).test_proportional_odds()
    assert table.test.tolist() == ["score", "lr", "score"]
    assert table.p[2] < 0.001


def test_a_fit_says_when_the_data_reject_proportional_odds(tmp_path):
    fit = lk.ordinal("y ~ country + gender", VALUES)
    fit.save(tmp_path / "fit.json")
    for each in fit, lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert "reject proportional odds for 'country' (" in each.summary()
    fit.report(tmp_path / "fit.html")
    assert "reject proportional odds" in (tmp_path / "fit.html").read_text()
    assert "reject" not in lk.ordinal("y ~ x + z", proportional(), offset="shift").summary()


def test_few_clusters_test_only_small_terms():
    data = proportional().assign(clinic=lambda t: t.index % 11, kind=lambda t: t.index % 7)
    table = lk.ordinal("y ~ x + C(kind)", data, cluster="clinic").test_proportional_odds()
    assert table.p.isna().tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("model", "formula", "options", "test", "message"),
    [
        (lk.multinomial, "y ~ x", {}, None, "for ordinal models"),
        (lk.ordinal, "z ~ x", {}, None, "nothing to test"),
        (lk.ordinal, "y ~ x", {"alpha": 1.0}, None, "penalised"),
        (lk.ordinal, "y ~ x", {"cluster": "clinic"}, "lr", "would ignore the clusters"),
        (lk.ordinal, "y ~ x", {}, "brant", '"lr" or "score"'),
    ],
)
def test_a_bad_request_is_named(model, formula, options, test, message):
    with pytest.raises(lk.InputError, match=message):
        model(formula, proportional(), **options).test_proportional_odds(test)
