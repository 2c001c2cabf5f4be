"""What a mixed fit says and predicts, against direct integration and finite differences."""

import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import chi2

import logitkit as lk
from logitkit.inference import mixed_curves
from logitkit.inference.variances import variance_places
from tests.cli.running import run
from tests.mixed.models import clinics

DATA = clinics()
MODELS = {
    "intercept": ("y ~ x + arm + (1 | clinic)", {}),
    "slope": ("y ~ x * arm + (1 + x | clinic)", {"link": "cloglog", "offset": "dose"}),
    "category": ("y ~ x + arm + (arm + I(x > 0) || clinic)", {"link": "probit", "quadrature": 1}),
    "nested": ("y ~ x + arm + (1 | clinic / ward)", {"quadrature": 1}),
    "ordinal": ("grade ~ x + arm + (1 | clinic)", {}),
    "ordinal slope": ("grade ~ x + arm + (x | clinic)", {}),
}
# Known groups, a new ward of a known clinic, new clinics, and a missing one.
NEW = DATA[:6].assign(ward=[0, 1, 9, 0, 9, 0], clinic=["c1", "c2", "c3", "new", "it's new", None])


@cache
def fitted(name):
    formula, options = MODELS[name]
    return (lk.ordinal if formula.startswith("grade") else lk.logit)(formula, DATA, **options)


def integrated(model, rows):
    """Each row's probabilities in a new group, by a fine grid."""
    eta = replace(model, groups=()).linear_predictor(rows)
    columns = [group.term.design.encode(rows).dense() for group in model.groups]
    sds = np.sqrt(sum((z @ group.covariance * z).sum(axis=1) for z, group in zip(columns, model.groups, strict=True)))
    nodes = np.linspace(-8, 8, 129)
    weights = np.exp(-(nodes**2) / 2) / np.exp(-(nodes**2) / 2).sum()
    at_nodes = model.probabilities((eta + nodes[:, None] * sds).ravel())
    return np.tensordot(weights, at_nodes.reshape(len(nodes), len(eta), -1), 1)


def delta_method(fit, figure):
    """A figure of the model and its standard error, by central differences along the columns of the root."""
    model, root = fit.estimates.model, fit.estimates.require_joint_root("")

    def moved(step):
        groups, start = [], len(model.params)
        for group in model.groups:
            change, places = np.zeros_like(group.covariance), variance_places(group)
            change[places] = change.T[places] = step[start : (start := start + len(places[0]))]
            groups.append(replace(group, covariance=group.covariance + change))
        return figure(replace(model, params=model.params + step[: len(model.params)], groups=tuple(groups)))

    slopes = [(moved(1e-3 * column) - moved(-1e-3 * column)) / 2e-3 for column in root.T]
    return figure(model).ravel(), np.linalg.norm(slopes, axis=0).ravel()


@pytest.mark.parametrize("name", MODELS)
def test_margins_and_risks_average_over_the_effects(name):
    whole, step, rows = fitted(name).estimates, 1e-4, DATA[:40]  # few rows keep the direct integrals quick
    fit = lk.Result(replace(whole, dataset=whole.dataset.take(np.arange(40))))
    shifts = {"arm": (rows.assign(arm="b"), rows.assign(arm="a"), 1.0)}
    shifts["x"] = rows.assign(x=rows["x"] + step), rows.assign(x=rows["x"] - step), 2 * step
    for variable, (high, low, gap) in shifts.items():
        values, errors = delta_method(fit, lambda m: (integrated(m, high) - integrated(m, low)).mean(axis=0) / gap)  # noqa: B023
        found = fit.margins(variable)[: len(values)]
        assert_allclose(found["estimate"], values, atol=1e-7)
        assert_allclose(found["se"], errors, rtol=1e-4)
    values, errors = delta_method(fit, lambda m: integrated(m, rows.assign(arm="a", x=1.0)).mean(axis=0))
    found = fit.risks("arm", at={"x": 1})[: len(values)]
    assert_allclose(found["risk"], values, atol=1e-9)
    assert_allclose(found["risk_se"], errors, rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_new_group_is_averaged_over(name):
    fit, rows = fitted(name), NEW[3:5]
    values, errors = delta_method(fit, lambda model: integrated(model, rows))
    assert_allclose(fit.predict(rows).ravel(), values, atol=1e-9)
    assert_allclose(fit.predict_interval(rows)["prob_se"], errors, rtol=1e-4)


def test_a_known_group_has_its_own_effects():
    fit = fitted("nested")
    effects = fit.random_effects().set_index("level")["estimate"]
    eta = fit.coef[0] + fit.coef[1] * NEW["x"][:3] + [0, *fit.coef[2:]] + effects[["c1", "c2", "c3"]].to_numpy()
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    in_new_ward = expit(eta[2] + fit.variance_components(method="wald")["sd"][1] * nodes) @ weights / weights.sum()
    expected = [*expit(eta[:2] + effects[["c1:0", "c2:1"]].to_numpy()), in_new_ward]
    assert_allclose(fit.predict(NEW)[[0, 1, 2, 5]], [*expected, np.nan], atol=1e-9)
    assert_array_equal(fit.predict(), fit.predict(DATA))
    with pytest.raises(lk.InputError, match="no column 'clinic'"):
        fit.predict(NEW.drop(columns="clinic"))


@pytest.mark.parametrize("name", ["intercept", "nested"])
def test_a_known_groups_interval_allows_for_its_effect(name):
    """Against the dense form of Henderson's equations."""
    fit = fitted(name)
    labels = [DATA["clinic"], DATA["clinic"] + DATA["ward"].astype(str)][: len(fit.estimates.model.groups)]
    sds = fit.variance_components(method="wald")["sd"]
    Z = np.hstack([sd * pd.get_dummies(each).to_numpy(float) for sd, each in zip(sds, labels, strict=True)])
    X, weights = fit.design.encode(DATA).dense(), fit.predict() * (1 - fit.predict())
    inverse = np.linalg.inv(np.eye(Z.shape[1]) + Z.T * weights @ Z)
    left = X - Z @ inverse @ (Z.T * weights @ X)
    expected = np.sqrt((left @ fit.covariance * left).sum(axis=1) + (Z @ inverse * Z).sum(axis=1))
    assert_allclose(fit.predict_interval(DATA)["link_se"], expected, rtol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_one_row_files_and_pickles_agree(name, tmp_path):
    fit = fitted(name)
    expected = fit.predict(NEW)
    assert_allclose([fit.predict_one(row) for row in NEW.to_dict("records")], expected, atol=1e-10)
    fit.save(path := tmp_path / "fit.json")
    for copy in lk.load(path), pickle.loads(pickle.dumps(fit)):
        assert_array_equal(copy.predict(NEW), expected)
        assert copy.summary() == fit.summary()
        assert copy.variance_components().equals(fit.variance_components())
        assert copy.random_effects().equals(fit.random_effects())
        assert copy.predict_interval(NEW[3:5]).equals(fit.predict_interval(NEW[3:5]))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("model", "groups", 0, "covariance"), [[-1.0]]),
        (("model", "groups", 0, "effects"), [[0.5]]),
        (("model", "groups", 1, "members", 0, 0), 99),
        (("model", "link"), "cauchit"),
        (("fit", "random"), None),
        (("fit", "random", "root"), [[1.0]]),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, path, value):
    fitted("nested").save(file := tmp_path / "fit.json")
    node = document = json.loads(file.read_text())
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    file.write_text(json.dumps(document))
    with pytest.raises(lk.InputError, match="damaged"):
        lk.load(file)


def test_the_components_and_their_summaries():
    table = fitted("nested").variance_components()
    variances = table["sd"] ** 2
    assert_allclose(table["icc"], variances / (variances.sum() + np.pi**2 / 3))
    assert_allclose(table["median_odds_ratio"], np.exp(0.6744898 * np.sqrt(2 * variances)))
    assert ((table["lower"] < table["sd"]) & (table["sd"] < table["upper"])).all()
    assert list(table["n_groups"]) == [20, 60]
    assert fitted("nested").aic == pytest.approx(2 * (4 + 2) - 2 * fitted("nested").loglik)
    slope, covariance = fitted("slope").variance_components(), fitted("slope").estimates.model.groups[0].covariance
    assert slope["correlation"][1] == pytest.approx(covariance[0, 1] / slope["sd"].prod())
    assert slope["correlation_lower"][1] < slope["correlation"][1] < slope["correlation_upper"][1]
    assert slope["icc"].isna().all()


def test_compare_uses_the_boundarys_mixture():
    def fit(terms, **options):
        return lk.logit(f"y ~ x + arm{terms}", DATA, **options)

    plain, one, both, apart = fit(""), fitted("intercept"), fit("+ (x | clinic)"), fit("+ (x || clinic)")
    for small, large, dfs in (plain, one, [0, 1]), (one, both, [1, 2]), (apart, both, [1, 1]):
        test = large.compare(small)
        assert test == small.compare(large)
        assert test.statistic == pytest.approx(2 * (large.loglik - small.loglik), abs=1e-4)
        assert (test.df, test.p) == (dfs[1], pytest.approx(sum(chi2.sf(test.statistic, df) for df in dfs if df) / 2))
    gain = fitted("nested").loglik - fit("+ (1 | clinic)", quadrature=1).loglik  # both by Laplace's method
    assert fitted("nested").compare(one).statistic == pytest.approx(2 * gain)
    without_arm = one.compare(lk.logit("y ~ x + (1 | clinic)", DATA))
    assert_allclose(one.drop1().iloc[1, 1:].astype(float), [2, without_arm.statistic, without_arm.p], rtol=1e-4)
    for other in fit("+ (x | ward)", quadrature=1), fit("+ dose + ward"), lk.logit("y ~ dose + (x | clinic)", DATA):
        with pytest.raises(lk.InputError, match="smaller case"):
            one.compare(other)


def test_ratios_say_that_they_are_within_group(tmp_path):
    fit = fitted("intercept")
    assert set(fit.odds_ratios()["within"]) == {"clinic"}
    assert "rows whose groups" in fit.summary()
    fit.report(path := tmp_path / "report.html")
    page = path.read_text()
    assert "given the effect of clinic" in page
    assert "Variance components" in page
    assert "clinic, by rank" in page
    assert ">c13<" not in page  # the groups may be people


def test_the_caterpillar_plot_ranks_the_groups():
    from matplotlib.figure import Figure

    ax = lk.plots.plot_random_effects(fitted("slope"), term="x", ax=Figure().add_subplot())
    table = fitted("slope").random_effects().query("term == 'x'").sort_values("estimate")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == list(table["level"])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], table[["lower", "upper"]])


def test_evaluation_judges_the_predictions():
    fit, rows = fitted("intercept"), DATA.assign(clinic=DATA["clinic"].mask(DATA.index < 300, "new"))
    assert fit.evaluate(rows).brier == pytest.approx(np.mean((fit.predict(rows) - rows["y"]) ** 2))
    assert_allclose(fit.residuals("response"), DATA["y"] - fit.predict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.validate(), "validate is not available with random effects"),
        (lambda fit: fit.influence(), "influence is not available with random effects"),
        (lambda fit: fit.conf_int("profile"), "not available with random effects"),
        (lambda fit: lk.pool([fit, fit]), "not available with random effects"),
        (lambda fit: fit.detached().predict_interval(NEW), "needs the training rows"),
        (lambda fit: fit.detached().variance_components(0.9, "profile"), "need the training rows"),
        (lambda fit: fit.predict(NEW.drop(columns="clinic")), "a label that the fit did not see"),
        (lambda fit: fit.risks("arm", by="clinic"), "a figure for each group of clinic"),
        (lambda fit: fitted("slope").to_sql(), "has slopes"),
        (lambda fit: fitted("ordinal").test_proportional_odds(), "random effects"),
        (lambda fit: lk.logit("y ~ x", DATA).random_effects(), "needs random effects"),
        (lambda fit: lk.plots.plot_random_effects(fit, "clinik"), "Did you mean 'clinic'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lk.InputError, match=message):
        call(fitted("intercept"))


def test_the_command_fits_and_scores(tmp_path):
    DATA.to_csv(rows := tmp_path / "rows.csv", index=False)
    NEW.to_csv(new := tmp_path / "new.csv", index=False)
    model, out = tmp_path / "fit.json", tmp_path / "out.csv"
    formula = MODELS["nested"][0]
    assert "share of the variance" in run("fit", rows, formula, "--quadrature", 1, "--save", model).out
    assert run("predict", model, new, "-o", out).code == 0
    assert_allclose(pd.read_csv(out)["probability_1"], fitted("nested").predict(NEW), atol=1e-7)


@pytest.mark.parametrize("name", ["intercept", "ordinal"])
def test_margins_from_a_grid_are_those_of_the_rows(name, monkeypatch):
    exact = fitted(name).margins()[["estimate", "se"]]
    monkeypatch.setattr(mixed_curves, "MIN_ROWS_PER_POINT", 0)
    found = fitted(name).margins()[["estimate", "se"]]
    assert not found.equals(exact)
    assert_allclose(found["estimate"], exact["estimate"], rtol=0, atol=1e-9)
    assert_allclose(found["se"], exact["se"], rtol=1e-6)
