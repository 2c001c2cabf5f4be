"""Sampling weights, survey designs and clusters, and the one covariance that rules a result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk
from logitkit import InputError, LogitkitWarning
from tests.cli.running import run
from tests.formula.cases import fit_model, numbers, simulated

RNG = np.random.default_rng(5)
DATA = simulated(n_rows=480).assign(
    sw=RNG.lognormal(9, 0.6, 480),
    stratum=lambda rows: np.array(list("pqrs"))[rows.index // 120],
    psu=lambda rows: rows.site % 10,  # the same labels in every stratum
    wave=RNG.integers(0, 15, 480),
    n_psu=lambda rows: 20 + 10 * (rows.index // 120),
)
SURVEY = {"weights": "sw", "strata": "stratum", "cluster": "psu", "fpc": "n_psu"}
FAMILIES = ["logit", "cloglog", "trials", "firth", "multinomial", "ordinal"]
ARMS = {"arm": ["c"] * 100 + ["t"] * 100, "y": [1] * 30 + [0] * 70 + [1] * 33 + [0] * 67}


def influences(fit, data, weights):
    """Each row's effect on the estimate of y ~ x + z."""
    X, p = np.c_[np.ones(len(data)), data.x, data.z], fit.predict(data)
    return (X * (weights * (data.y.to_numpy() - p))[:, None]) @ np.linalg.inv((X.T * weights * p * (1 - p)) @ X)


@pytest.mark.parametrize(
    ("cov", "factor", "df_resid"), [(None, 480 / 479, 479), ("HC0", 1, None), ("HC1", 480 / 477, None)]
)
def test_fractional_weights_get_the_errors_of_sampling_weights(cov, factor, df_resid):
    fit = lk.logit("y ~ x + z", DATA, weights="sw", cov=cov)
    each = influences(fit, DATA, DATA.sw.to_numpy())
    assert_allclose(fit.covariance, factor * each.T @ each, rtol=1e-7)
    assert (fit.weight_type, fit.df_resid, fit.sum_weights) == ("sampling", df_resid, pytest.approx(DATA.sw.sum()))
    assert np.isnan([fit.aic, fit.bic]).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(FAMILIES), st.floats(-12, 6))
def test_nothing_depends_on_the_scale_of_sampling_weights(name, power):
    def figures(scale):
        fit = fit_model(name, DATA.assign(sw=DATA.sw * scale), "scale(x) + ns(z, 2) + g", weights="sw")
        judged = fit.evaluate()
        tables = map(numbers, [fit.coefficients(), fit.odds_ratios(), fit.margins(), fit.drop1()])
        curves = [split.calibration_groups for split in judged.curves.values()]
        return np.concatenate([*tables, *curves, judged.confusion, [fit.loglik, judged.auc, judged.auc_se]], axis=None)

    assert_allclose(figures(10**power), figures(1), rtol=1e-5, atol=1e-7)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
@pytest.mark.parametrize("remedy", ["firth", "ridge"])
def test_the_scale_of_sampling_weights_does_not_change_a_separated_fit(remedy):
    data = DATA.assign(cell=(DATA.index < 40) * DATA.y)
    fits = [
        lk.logit("y ~ x + cell", data.assign(sw=data.sw * k), weights="sw", on_separation=remedy) for k in (1, 1e-7)
    ]
    assert_allclose([fits[0].coef, fits[0].se], [fits[1].coef, fits[1].se], rtol=1e-5)


def test_a_sandwich_does_not_make_a_separated_term_look_precise():
    with pytest.warns(lk.SeparationWarning), pytest.warns(LogitkitWarning, match="fitted perfectly"):
        fit = lk.logit("y ~ x + cell", DATA.assign(cell=(DATA.index < 40) * DATA.y), cluster="site")
    assert fit.se[2] >= fit.se_model[2] * (1 - 1e-9) > 1
    assert_allclose(fit.p, 2 * stats.t.sf(np.abs(fit.z), 39))


def test_a_penalised_fit_keeps_the_scale_of_its_weights():
    fits = [lk.logit("y ~ x", DATA, weights="sw", alpha=1e5, weight_type=kind) for kind in (None, "frequency")]
    assert_allclose(fits[0].coef, fits[1].coef)


def test_counts_are_of_rows_under_sampling_weights_and_of_cases_under_frequencies():
    sampled, plain = lk.logit("y ~ g", DATA, weights="sw"), lk.logit("y ~ g", DATA)
    assert sampled.descriptions["g"].counts == plain.descriptions["g"].counts
    assert f"{DATA.y.sum()} of 480" in sampled.summary()
    assert f"to {DATA.w.sum()} cases" in lk.logit("y ~ g", DATA, weights="w").summary()


def test_whole_weights_that_look_like_a_surveys_are_questioned():
    data = DATA.round({"sw": 0})
    with pytest.warns(LogitkitWarning, match="weight_type"):
        doubted = lk.logit("y ~ x", data, weights="sw")
    with pytest.warns(LogitkitWarning, match="weight_type"):
        lk.LogitRegression().infer(data[["x"]], data.y, data.sw)
    assert_allclose(doubted.se, lk.logit("y ~ x", data, weights="sw", weight_type="frequency").se)
    settled = lk.logit("y ~ x", data, weights="sw", weight_type="sampling")
    assert_allclose(settled.se, lk.logit("y ~ x", DATA, weights="sw").se, rtol=1e-4)
    assert lk.logit("y ~ x", data, **SURVEY).weight_type == "sampling"


def test_the_aucs_error_is_that_of_weighted_placements():
    fit = lk.logit("y ~ x", DATA, weights="sw")
    p, w, is_event = fit.predict(), DATA.sw.to_numpy(), DATA.y.to_numpy() == 1
    wins, shares = 1.0 * (p[is_event, None] > p[~is_event]), [w[rows] / w[rows].sum() for rows in (is_event, ~is_event)]
    auc = shares[0] @ wins @ shares[1]
    placements = wins @ shares[1], shares[0] @ wins
    variance = sum(s**2 @ (own - auc) ** 2 / (1 - s @ s) for s, own in zip(shares, placements, strict=True))
    classifier = lk.LogitRegression().fit(DATA[["x"]], DATA.y, DATA.sw)
    for judged in (fit.evaluate(), fit.evaluate(DATA), classifier.evaluate(DATA[["x"]], DATA.y, DATA.sw)):
        assert_allclose([judged.auc, judged.auc_se], [auc, np.sqrt(variance)])


@pytest.mark.parametrize("name", FAMILIES)
def test_rows_outside_a_subset_or_incomplete_stay_in_the_design(name):
    inside = (DATA.psu > 2) & (DATA.z < 2.8)
    subset = fit_model(name, DATA, subset="psu > 2 and z < 2.8", **SURVEY)
    holes = fit_model(name, DATA.assign(x=DATA.x.where(inside)), **SURVEY)
    zeros = fit_model(name, DATA.assign(sw=DATA.sw * inside), **SURVEY)
    for same in (holes, zeros):
        assert_allclose(same.covariance, subset.covariance, rtol=1e-6)
    assert (subset.nobs, subset.df_resid, subset.n_clusters, subset.n_strata) == (inside.sum(), 36, 40, 4)
    assert fit_model(name, DATA[inside], **SURVEY).df_resid == 24


def test_a_stratum_that_the_subset_misses_gives_no_degrees_of_freedom():
    fit, same = lk.logit("y ~ x", DATA, subset="stratum != 'p'", **SURVEY), lk.logit("y ~ x", DATA[120:], **SURVEY)
    assert fit.df_resid == same.df_resid == 27
    assert_allclose(fit.covariance, same.covariance)


def test_a_subset_follows_three_valued_logic():
    data = DATA.assign(n=DATA.n.where(DATA.index % 3 > 0), **{"is in": DATA.z > 2})
    assert lk.logit("y ~ x", data, subset="z > 2 or n > 3").nobs == ((data.z > 2) | (data.n > 3)).sum()
    assert lk.logit("y ~ x", data, subset="not (z > 2 and n > 3)").nobs == ((data.z <= 2) | (data.n <= 3)).sum()
    assert_allclose(lk.logit("y ~ x", data, subset="is in").se, lk.logit("y ~ x", data[data.z > 2]).se)


def test_a_frequency_in_a_stratified_sample_is_that_many_rows():
    grouped = lk.logit("y ~ x", DATA, weights="w", weight_type="frequency", strata="stratum")
    repeated = lk.logit("y ~ x", DATA.loc[DATA.index.repeat(DATA.w)], strata="stratum")
    assert_allclose(grouped.covariance, repeated.covariance, rtol=1e-7)
    assert grouped.df_resid == repeated.df_resid


def test_a_stratum_with_one_psu_is_named_unless_it_was_certain():
    data = DATA.assign(psu=DATA.psu.where(DATA.stratum != "q", 0))
    with pytest.raises(InputError, match="one PSU in stratum 'q' of 'stratum'"):
        lk.logit("y ~ x", data, **SURVEY)
    assert lk.logit("y ~ x", data.assign(n_psu=data.n_psu.where(data.stratum != "q", 1)), **SURVEY).df_resid == 27


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (SURVEY | {"fpc": "n"}, "same throughout a stratum"),
        (SURVEY | {"fpc": "five"}, "10 PSUs in the sample alone"),
        (SURVEY | {"fpc": "ten"}, "whole population"),
        (SURVEY | {"cluster": ["psu", "wave"]}, "names one column"),
        ({"strata": "stratum", "cov": "HC0"}, "would ignore strata="),
        ({"strata": "stratum", "alpha": 1}, "penalised"),
        ({"cluster": ["site", "site"]}, "different names"),
        ({"cluster": list(range(480))}, "name of a column"),
        ({"weights": "sw", "cov": "model"}, "do not hold with sampling weights"),
        ({"weights": "sw", "weight_type": "survey"}, "weight_type must be"),
        ({"weight_type": "sampling"}, "there are none"),
        ({"subset": "age > 3"}, "no column 'age'"),
        ({"subset": "g > 3"}, "not a number"),
        ({"subset": "z"}, "true or false"),
        ({"subset": "z > 9"}, "outside the subset"),
        ({"subset": "scale(z) > 0"}, "row by row"),
        ({"subset": "z = 2"}, "must be a condition"),
        ({"subset": DATA.z > 2}, "must be a condition"),
    ],
)
def test_a_faulty_design_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        lk.logit("y ~ x", DATA.assign(five=5, ten=10), **options)


def test_clusters_that_the_model_saturates_give_no_p_value():
    totals = {"arm": ["c", "t"], "y": [30, 33], "n": [100, 100]}
    for refused in (
        lambda: lk.logit("y ~ arm", ARMS, cluster="arm"),
        lambda: lk.logit("y ~ arm", ARMS, cluster="arm", firth=True),
        lambda: lk.logit("y ~ arm + x", ARMS | {"x": DATA.x[:200]}, cluster="arm"),
        lambda: lk.logit("y ~ arm", totals, trials="n", cov="HC0"),
        lambda: lk.logit("y ~ C(wave)", DATA, cluster="wave"),
    ):
        with pytest.raises(InputError, match="too few clusters or rows"):
            refused()


def test_a_coefficient_that_rests_on_one_cluster_has_no_error():
    with pytest.warns(LogitkitWarning, match="no robust standard error"):
        fit = lk.logit("y ~ x + C(wave)", DATA, cluster="wave")
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        assert np.flatnonzero(np.isfinite(each.p)).tolist() == [1]
        assert each.drop1().p.notna().tolist() == [True, False]
        assert set(each.odds_ratios().dropna(subset="lower").variable) == {"x"}
    assert set(fit.margins().dropna(subset="se").variable) == {"x"}


def with_a_level_that_is_one_site(name):
    """The fit, and which rows are of that level."""
    rows = DATA.assign(kind=np.where(DATA.site // 3 == 1, "own", "usual"), site=DATA.site // 3)
    with pytest.warns(LogitkitWarning, match="no robust standard error"):
        fit = fit_model(name, rows, "x + kind", cluster="site", reference={"kind": "usual"})
    return fit, rows, (rows.kind == "own").to_numpy()


@pytest.mark.parametrize("name", ["logit", "cloglog", "trials", "multinomial", "ordinal"])
def test_a_prediction_that_depends_on_such_a_coefficient_has_no_limits(name):
    fit, rows, is_own = with_a_level_that_is_one_site(name)
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        table = each.predict_interval(rows)
        is_unknown = is_own[table.row] if "row" in table else is_own
        assert_allclose(table.prob, fit.predict(rows).ravel())
        for column in table.filter(["link_se", "prob_se", "lower", "upper"]):
            assert table[column].isna().tolist() == is_unknown.tolist()


def test_the_other_predictions_keep_their_errors():
    fit, rows, is_own = with_a_level_that_is_one_site("logit")
    X = np.column_stack([np.ones(len(rows)), rows.x])[~is_own]
    expected = np.sqrt(np.einsum("ij,jk,ik->i", X, fit.covariance[:2, :2], X))
    assert_allclose(fit.predict_interval(rows).link_se[~is_own], expected, rtol=1e-10)


def test_a_share_has_limits_where_such_a_coefficient_cancels():
    rows = DATA.assign(site=DATA.site // 3, own=(DATA.site // 3 == 1) * (DATA.index % 2) * 1.0)
    with pytest.warns(LogitkitWarning, match="no robust standard error for own"):
        fit = lk.conditional("y ~ x + own", rows, strata="pair", cluster="site")
    new = pd.DataFrame({"x": [0.3, 1.1, -0.7] * 3, "own": [0, 0, 0, 0, 1, 0, 1, 1, 1], "pair": np.arange(9) // 3})
    table = fit.predict_interval(new)
    assert table.lower.isna().tolist() == [False] * 3 + [True] * 3 + [False] * 3
    assert_allclose(table.prob_se[6:], table.prob_se[:3])


def test_firths_remedy_does_not_hide_such_coefficients():
    with pytest.warns(LogitkitWarning):
        fit = lk.logit("y ~ x + C(wave)", DATA.assign(y=DATA.y * (DATA.wave != 3)), cluster="wave")
    assert fit.method == "firth"
    assert [fit.terms[place] for place in np.flatnonzero(np.isfinite(fit.p))] == ["x", "C(wave)[T.3]"]


def test_under_ten_clusters_get_a_warning():
    with pytest.warns(LogitkitWarning, match="only the 9 clusters"):
        assert lk.logit("y ~ x", DATA.assign(site=DATA.site % 9), cluster="site").df_resid == 8
    assert lk.logit("y ~ x", DATA, cluster="psu").df_resid == 9


def test_a_negative_two_way_variance_gives_no_error():
    with pytest.warns(LogitkitWarning) as seen:
        fit = lk.logit("y ~ x + C(wave)", DATA, cluster=["site", "wave"])
    assert any("negative variance" in str(warning.message) for warning in seen)
    data = DATA.assign(both=DATA.site * 100 + DATA.wave)
    with pytest.warns(LogitkitWarning):
        ways = [lk.logit("y ~ x + C(wave)", data, cluster=name).root for name in ("site", "wave", "both")]
    variances = np.square(ways).sum(axis=2).T @ [1, 1, -1]
    assert (variances < 0).any()
    assert np.isnan(fit.se[variances < 0]).all()
    assert fit.se[1] ** 2 >= variances[1] > 0


def test_the_aucs_interval_follows_the_clusters():
    """Repeating each row within its own cluster adds no information."""
    once = DATA.assign(row=DATA.index)
    single, repeated = (lk.logit("y ~ x", pd.concat([once] * k), cluster="row").evaluate() for k in (1, 9))
    assert_allclose(repeated.auc_ci, single.auc_ci)
    assert_allclose(single.auc_se, lk.logit("y ~ x", DATA).evaluate().auc_se, rtol=5e-3)
    assert_allclose(repeated.curves["y = 1"][1], single.curves["y = 1"][1], rtol=0.02)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("design", [SURVEY, {"cluster": "site"}, {"cov": "HC1"}], ids=["survey", "cluster", "HC1"])
def test_one_covariance_rules_a_result(name, design):
    fit = fit_model(name, DATA, **design)
    law = stats.norm if fit.df_resid is None else stats.t(fit.df_resid)
    for table, estimate in ((fit.coefficients(), "coef"), (fit.margins(), "estimate")):
        assert_allclose(table.upper, table[estimate] + law.ppf(0.975) * table.se)
        assert_allclose(table.p, 2 * law.sf(np.abs(table[estimate] / table.se)))
    assert_allclose(fit.odds_ratios().query("variable == 'x'").p, np.atleast_2d(fit.p)[:, fit.terms.index("x")])
    joint = fit.wald_test("g")
    tail = stats.chi2(joint.df) if fit.df_resid is None else stats.f(joint.df, fit.df_resid)
    smaller = fit_model(name, DATA, "x + z", **design)
    assert_allclose(
        [fit.drop1().p[2], fit.compare(smaller).p, smaller.compare(fit).p, joint.p], tail.sf(joint.statistic)
    )
    for refused in (
        lambda: fit.conf_int("profile"),
        lambda: fit.drop1("lr"),
        lambda: fit.odds_ratios(method="profile"),
    ):
        with pytest.raises(InputError, match="would ignore"):
            refused()
    assert "likelihood ratio" not in fit.summary()


@pytest.mark.parametrize("name", ["logit", "multinomial", "ordinal", "conditional"])
def test_a_wald_comparison_does_not_depend_on_how_the_models_are_written(name):
    line, cubic = (fit_model(name, DATA, right, cluster="site") for right in ("x + z", "x + poly(z, 3)"))
    expected = fit_model(name, DATA, "x + z + I(z^2) + I(z^3)", cluster="site").wald_test(["I(z ^ 2)", "I(z ^ 3)"])
    assert_allclose(cubic.compare(line), expected[2:], rtol=1e-5)
    with pytest.raises(InputError, match="would ignore them"):
        fit_model(name, DATA, "x + z + g").compare(line)


def test_prediction_limits_follow_t():
    table = lk.logit("y ~ x", DATA, cluster="psu").predict_interval(DATA[:3])
    assert_allclose(stats.logistic.ppf(table.upper), table.link + stats.t.ppf(0.975, 9) * table.link_se)


def test_a_survey_fit_is_saved_with_its_design(tmp_path):
    fit = lk.logit("y ~ x + g", DATA, subset="z > 1.2", **SURVEY)
    fit.save(tmp_path / "model.json")
    for copy in (lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert (copy.statistics, copy.roles, copy.cov_type) == (fit.statistics, fit.roles, "survey")
        assert copy.summary() == fit.summary()
    assert all(words in fit.summary() for words in ("40 PSUs", "4 strata", "where z > 1.2", "t on 36 df"))


def test_infer_takes_the_same_designs():
    X, model = DATA[["x", "z"]], lk.LogitRegression()
    for outcome, door in (("y", lk.logit), ("grade", lk.multinomial)):
        found = model.infer(X, DATA[outcome], DATA.sw, strata=DATA.stratum, cluster=DATA.psu, fpc=DATA.n_psu)
        assert_allclose(found.p, door(f"{outcome} ~ x + z", DATA, **SURVEY).p, rtol=1e-6)
    two_way = lk.logit("y ~ x + z", DATA, cluster=["site", "wave"])
    for cluster in (DATA[["site", "wave"]], DATA[["site", "wave"]].to_numpy(), [DATA.site, DATA.wave]):
        assert_allclose(model.infer(X, DATA.y, cluster=cluster).p, two_way.p, rtol=1e-6)
    tilted = lk.LogitRegression(class_weight={1: 7}).infer(X, DATA.y, DATA.sw)
    assert_allclose(
        tilted.p, lk.logit("y ~ x + z", DATA.assign(sw=DATA.sw * (1 + 6 * DATA.y)), weights="sw").p, rtol=1e-6
    )


@pytest.mark.parametrize("chosen", [["y ~ x + g"], ["--outcome", "y", "--drop", "z"]])
def test_the_command_takes_the_same_designs(tmp_path, chosen):
    path = tmp_path / "survey.csv"
    DATA[["y", "x", "g", "z", *SURVEY.values()]].to_csv(path, index=False)
    flags = [word for option, name in SURVEY.items() for word in (f"--{option}", name)]
    found = run("fit", path, *chosen, *flags, "--subset", "z > 1.2", "--json").json
    expected = lk.logit("y ~ x + g", DATA, subset="z > 1.2", **SURVEY)
    assert_allclose(found["p"], expected.p, rtol=1e-6)
    assert (found["df_resid"], found["weight_type"], found["cov_type"]) == (36, "sampling", "survey")
    DATA[["y", "x", "g", "z", "site", "pair"]].to_csv(path, index=False)  # pairs are nested in sites, so add nothing
    found = run("fit", path, *chosen, "--cluster", "site", "--cluster", "pair", "--json").json
    assert_allclose(found["p"], lk.logit("y ~ x + g", DATA, cluster="site").p, rtol=1e-6)


def test_validation_resamples_psus_within_strata():
    fits = [lk.logit("y ~ x", DATA.assign(sw=DATA.sw * k), **SURVEY).validate(5) for k in (1, 1e-3)]
    assert fits[0].notes == ["Whole clusters of psu were resampled within the strata of stratum."]
    assert_allclose(fits[0].optimism, fits[1].optimism, atol=1e-5)
    assert "Rows were resampled within" in lk.logit("y ~ x", DATA, strata="stratum").validate(2).notes[0]


def test_a_log_link_fit_on_the_edge_shows_profile_limits():
    rng = np.random.default_rng(1)
    x = rng.uniform(size=400)
    data = pd.DataFrame({"x": x, "y": 1 * (rng.random(400) < np.minimum(np.exp(3 * x - 2.6), 1))})
    with pytest.warns(lk.ConvergenceWarning):
        fit = lk.logit("y ~ x", data, link="log")
    assert_allclose(fit.conf_int(), fit.conf_int("profile"))
    assert not np.allclose(fit.conf_int(), fit.conf_int("wald"), rtol=0.01)
    assert_allclose(pickle.loads(pickle.dumps(fit)).odds_ratios().upper, np.exp(fit.conf_int()[1, 1]))
    assert "Inference   likelihood-ratio tests and profile limits" in fit.summary()


def test_hypotheses_that_contradict_each_other_are_refused():
    fit = lk.logit("y ~ x + z", DATA.assign(z=DATA.z * 1e6))
    for hypotheses, value in (([{"x": 1}, {"x": 1}], [0, 2]), (["x", "z", {"x": 1, "z": 1}], [1, 1, 3])):
        with pytest.raises(InputError, match="contradict"):
            fit.wald_test(hypotheses, value)
    assert fit.wald_test([{"x": 1}, {"x": 2}], [1, 2])[2:] == pytest.approx(fit.wald_test("x", 1)[2:])


def test_a_subpopulation_in_few_psus_is_judged_by_those():
    data = DATA.assign(is_in=(DATA.stratum == "p") & (DATA.psu < 5))
    with pytest.warns(LogitkitWarning, match="only the 5 clusters of psu that have rows"):
        assert lk.logit("y ~ x", data, subset="is_in", **SURVEY).df_resid == 9
    with pytest.raises(InputError, match="the 2 clusters of psu that have rows"):
        lk.logit("y ~ x", data, subset="is_in and psu < 2", **SURVEY)


def test_unequal_sampling_rates_without_weights_get_a_warning():
    with pytest.warns(LogitkitWarning, match="sampled at rates from 0.2 to 0.5"):
        lk.logit("y ~ x", DATA, strata="stratum", cluster="psu", fpc="n_psu")


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("n_shared", [0, 100])
def test_clusters_of_one_row_add_what_they_would_in_a_table(name, n_shared):
    """A copy of each row at half the weight leaves every cluster's score as it is, and no row alone."""
    data = DATA.assign(w=2, pair=np.where(DATA.index < n_shared, DATA.index // 2, DATA.index))
    doubled = pd.concat([data, data], ignore_index=True).assign(w=1)
    alone, shared = (fit_model(name, rows, weights="w", cluster="pair") for rows in (data, doubled))
    assert_allclose(alone.covariance, shared.covariance, rtol=1e-6, atol=1e-10)
    assert alone.n_clusters == shared.n_clusters == 480 - n_shared // 2


@pytest.mark.parametrize("design", [{"strata": "stratum"}, {"cluster": "psu", "fpc": "n"}])
def test_a_design_without_weights_has_no_information_criteria(design):
    fit = lk.logit("y ~ x", DATA.assign(n=50), **design)
    assert np.isnan([fit.aic, fit.bic]).all()
    assert "AIC" not in fit.summary()
    assert "pseudo-likelihood" in fit.summary()
