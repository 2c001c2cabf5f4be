"""Inference against plain calculations that share no code with it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2

from logitkit import AliasingWarning, ConvergenceWarning, InputError, Result, SeparationWarning
from logitkit.formula import conditional, logit, multinomial
from logitkit.inference import profiles
from tests.formula.cases import MODELS, fit_case, fit_model, numbers, simulated
from tests.recorded import FAULTS, REFERENCE, read

DATA = simulated()
WITH_RISKS = [name for name in MODELS if name != "conditional"]


def with_params(fit, params):
    return Result(replace(fit.estimates, model=replace(fit.estimates.model, params=params)))


def gradient(function, fit):
    """Of a function of a result, in its parameters, by central differences."""
    steps = np.diag(1e-4 * fit.errors)
    moved = [function(with_params(fit, fit.params + h)) - function(with_params(fit, fit.params - h)) for h in steps]
    return np.moveaxis(moved, 0, -1) / (2 * steps.diagonal())


def delta_errors(function, fit):
    slopes = gradient(function, fit)
    return np.sqrt(np.einsum("...i,ij,...j->...", slopes, fit.covariance, slopes)).ravel()


@pytest.mark.parametrize("name", WITH_RISKS)
def test_margins_are_mean_changes_of_predictions(name):
    fit = fit_model(name, DATA, "x * g + log(z)" if name == "log" else "x * g + ns(z, 3) + x:log(z)")
    sizes = DATA.n if name == "trials" else None

    def effects(fit):
        def mean(**changes):
            return np.average(fit.predict(DATA.assign(**changes)), axis=0, weights=sizes)

        x, z = ((mean(**{v: DATA[v] + 1e-3}) - mean(**{v: DATA[v] - 1e-3})) / 2e-3 for v in "xz")
        return np.ravel([x, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a"), z])

    margins = fit.margins()
    assert list(dict.fromkeys(margins.variable)) == ["x", "g", "z"]
    assert_allclose(margins.estimate, effects(fit), rtol=1e-4, atol=1e-6)
    assert_allclose(margins.se, delta_errors(effects, fit), rtol=1e-4)


def test_steps_and_booleans_have_contrasts_not_slopes():
    stepped = logit("y ~ x + I(z > 2)", DATA).margins()
    for flag in (DATA.z > 2, np.where(DATA.z > 2, "True", "False")):
        plain = logit("y ~ x + flag", DATA.assign(flag=flag)).margins()
        assert_allclose(numbers(stepped), numbers(plain))
        assert plain.level[1] == stepped.level[1] == "True"
    assert logit("y ~ floor(x)", DATA).margins().estimate.isna().all()


@pytest.mark.parametrize("name", MODELS)
def test_prediction_errors_follow_the_delta_method(name):
    fit, new = fit_model(name, DATA), DATA.head(4)
    table = fit.predict_interval(new)
    assert_allclose(table.prob_se, delta_errors(lambda fit: fit.predict(new), fit), rtol=1e-6)
    assert ((table.lower < table.prob) & (table.prob < table.upper) & (table.lower > 0)).all()
    gaps = fit.predict_interval(new.assign(x=[np.nan, 0, 0, 0]))[["prob", "prob_se", "lower", "upper"]].isna()
    assert gaps.to_numpy().mean() == gaps.all(axis=1).mean() == 0.25


def test_a_raw_cubic_has_the_intervals_of_an_orthogonal_one():
    data = read(FAULTS["raw_year_cubic"]["data"])
    raw, orthogonal = logit("y ~ year + year2 + year3", data), logit("y ~ poly(year, 3)", data)
    assert_allclose(numbers(raw.predict_interval(data)), numbers(orthogonal.predict_interval(data)), atol=1e-6)
    tests = raw.wald_test(["year", "year2", "year3"]), orthogonal.wald_test("poly(year, 3)")
    assert tests[0][2:] == pytest.approx(tests[1][2:], rel=1e-6)


@pytest.mark.parametrize("name", [name for name in WITH_RISKS if "firth" not in name])
@pytest.mark.parametrize("cluster", [None, "site"])
def test_sandwich_of_numerical_scores(name, cluster):
    plain, robust = fit_model(name, DATA), fit_model(name, DATA, cov="cluster" if cluster else "HC0", cluster=cluster)
    y, n = DATA[MODELS[name][1]].to_numpy(), DATA.n.to_numpy() if name == "trials" else 1

    def logliks(fit):
        p = fit.predict(DATA)
        return np.log(p[np.arange(len(y)), y]) if p.ndim == 2 else y * np.log(p) + (n - y) * np.log1p(-p)

    scores = gradient(logliks, plain)
    if cluster:
        scores = pd.DataFrame(scores).groupby(DATA.site).sum().to_numpy() * np.sqrt(20 / 19)
    assert_allclose(robust.covariance, plain.covariance @ scores.T @ scores @ plain.covariance, rtol=1e-5, atol=1e-9)
    assert_allclose(robust.se_model, plain.se)


def test_matched_pairs_are_a_logit_on_differences():
    pairs = DATA.assign(pair=DATA.index // 2).groupby("pair").filter(lambda pair: pair.y.sum() == 1)
    first, second = (pairs.iloc[k::2].reset_index() for k in (0, 1))
    differences = first.assign(x=first.x - second.x, z=first.z - second.z)
    for cov in (None, "HC0", "HC1"):
        fit, same = conditional("y ~ x + z", pairs, "pair", cov=cov), logit("y ~ 0 + x + z", differences, cov=cov)
        assert_allclose([fit.coef, fit.se], [same.coef, same.se], rtol=1e-7)
        method = "wald" if cov else "profile"
        assert_allclose(fit.conf_int(method), same.conf_int(method), rtol=1e-5)
    with pytest.raises(InputError, match="whole strata"):
        conditional("y ~ x", DATA, "pair", cluster="g")


@pytest.mark.parametrize("name", [name for name in MODELS if "firth" not in name and name != "multinomial"])
def test_profile_limits_cost_the_critical_deviance(name):
    data = DATA.assign(off=DATA.off * (name in ("cloglog", "ordinal")))
    fit = fit_model(name, data, "x + g", offset="off")
    for limit in fit.conf_int("profile", level=0.9)[fit.terms.index("x")]:
        held = fit_model(name, data.assign(off=data.off + limit * data.x), "g", offset="off")
        assert held.deviance - fit.deviance == pytest.approx(chi2.ppf(0.9, 1), abs=1e-5)


@pytest.mark.parametrize("firth", [False, True])
def test_two_classes_make_a_multinomial_binary(firth):
    fit, same = multinomial("y ~ x + g", DATA, firth=firth), logit("y ~ x + g", DATA, firth=firth)
    assert_allclose(fit.conf_int("profile")[0], same.conf_int("profile"), atol=1e-6)
    assert_allclose(fit.drop1().lr, same.drop1().lr, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_drop1_is_a_comparison_of_fits(name):
    fit, smaller = fit_model(name, DATA), fit_model(name, DATA, "x + z")
    row = fit.drop1().iloc[-1]
    assert fit.compare(smaller) == smaller.compare(fit) == pytest.approx((row.lr, row.df, row.p), abs=1e-6)
    assert row.df == 2 * fit.estimates.model.n_outputs


def test_an_aliased_column_stands_in_for_a_dropped_one():
    with pytest.warns(AliasingWarning):
        fit = fit_case(REFERENCE["birthwt_aliased"])
    table, plain = fit.drop1(), logit("low ~ age + smoke + lwt", read("birthwt.csv"))
    assert table.df.tolist() == [1, 0, 0, 1]
    assert_allclose(table.lr[[0, 3]], plain.drop1().lr[[0, 2]], rtol=1e-6)
    assert_allclose(np.delete(fit.conf_int("profile"), 3, axis=0), plain.conf_int("profile"), rtol=1e-6)
    assert fit.margins().estimate.isna().tolist() == fit.vif().gvif.isna().tolist() == [False, False, True, False]


def test_compare_checks_nesting_and_rows():
    line, spline = logit("y ~ x", DATA), logit("y ~ ns(x, 3)", DATA)
    assert line.compare(spline)[:2] == pytest.approx((line.deviance - spline.deviance, 2))
    with pytest.raises(InputError, match="Neither model"):
        line.compare(logit("y ~ z + g", DATA))
    with pytest.raises(InputError, match="differ in their rows"):
        line.compare(logit("y ~ x + z", DATA.assign(z=DATA.z.where(DATA.index > 0))))


def test_wald_tests_of_combinations():
    fit, moved = logit("y ~ x + g", DATA), logit("y ~ x + g", DATA, reference={"g": "b"})
    test = fit.wald_test({"g[T.c]": 1, "g[T.b]": -1})
    assert (*test.estimate, *test.se, test.p) == pytest.approx((moved.coef[3], moved.se[3], moved.p[3]))
    assert fit.wald_test(["g", [0, 0, 1, -1]])[2:] == pytest.approx(moved.wald_test("g")[2:])
    assert fit.wald_test("x", fit.coef[1] + 2 * fit.se[1]).statistic == pytest.approx(4)
    with pytest.raises(InputError, match=r"Did you mean 'g\[T.b\]'"):
        fit.wald_test("g[b]")
    with pytest.raises(InputError, match="too low a rank"):
        logit("y ~ x + z + w", DATA, cluster="g").wald_test(["x", "z", "w"])


@pytest.mark.parametrize("name", ["logit", "cloglog", "trials", "multinomial", "ordinal"])
def test_residuals_add_up_to_the_deviance(name):
    fit = fit_model(name, DATA, weights="w")
    assert DATA.w[DATA.w > 0] @ fit.residuals() ** 2 == pytest.approx(fit.deviance)


def test_influence_of_a_weighted_row_is_that_of_a_copy():
    repeated = DATA.loc[DATA.index.repeat(DATA.w)]
    weighted, copies = fit_model("trials", DATA, weights="w").influence(), fit_model("trials", repeated).influence()
    assert weighted.row.tolist() == DATA.index[DATA.w > 0].tolist()
    assert_allclose(numbers(weighted)[:, 1:], numbers(copies)[~repeated.index.duplicated(), 1:], atol=1e-8)


def test_firth_profiles_only_separated_terms_when_all_would_be_slow(monkeypatch):
    with pytest.warns(SeparationWarning):
        fit = fit_case(REFERENCE["endometrial_separation"])
    monkeypatch.setattr(profiles, "SUMMARY_WORK", 1)
    assert_allclose(fit.conf_int()[1], REFERENCE["endometrial_firth"]["expect"]["profile_ci"][1], rtol=1e-5)
    assert_allclose(fit.conf_int()[[0, 2, 3]], fit.conf_int("wald")[[0, 2, 3]])
    assert "limits for NV; otherwise Wald" in " ".join(fit.summary().split())


def test_a_profile_that_meets_a_higher_peak_says_so():
    fit = logit("y ~ x + z", DATA)
    optimum = fit.estimates.optimum
    engine_fit = optimum.fit
    short = replace(
        engine_fit, solution=engine_fit.solution._replace(params=engine_fit.solution.params + 0.5 * np.eye(3)[0])
    )
    with pytest.warns(ConvergenceWarning, match="not the highest peak"):
        Result(replace(fit.estimates, optimum=replace(optimum, fit=short))).conf_int("profile")


def test_a_large_multinomial_keeps_to_its_constraints():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 24))
    data = pd.DataFrame(X).add_prefix("x").assign(y=np.argmax(X[:, :9] + rng.gumbel(size=(len(X), 9)), axis=1))
    fit = multinomial("y ~ .", data)
    places = [fit.param_names.index(f"{label}: x1") for label in fit.classes[1:]]
    expected = multinomial("y ~ . - x1", data).deviance - fit.deviance
    assert profiles.Profile(fit.estimates.optimum).likelihood_ratio(places) == pytest.approx(expected, abs=1e-4)
