"""Random effects through `logit` and `ordinal`: the syntax, R's fits, plain statements and refusals."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import betaln

import logitkit as lk
from logitkit.design.parsing import parse_formula
from logitkit.mixed import fit as fitting
from tests.mixed.models import clinics, read, recorded_cases

CASES = recorded_cases()
DATA = clinics()


@pytest.mark.parametrize(
    ("text", "fixed", "groups"),
    [
        ("y ~ x + (1 | g)", ["x"], [(("g",), ["1"], True)]),
        ("y ~ (x | g) + x", ["x"], [(("g",), ["1", "x"], True)]),
        ("y ~ (0 + x | g) + (1 | C(g))", [], [(("g",), ["x"], True), (("g",), ["1"], True)]),
        ("y ~ (x - 1 + z || g)", [], [(("g",), ["x", "z"], False)]),
        ("y ~ (1 | g/h/x)", [], [(("g",), ["1"], True), (("g", "h"), ["1"], True), (("g", "h", "x"), ["1"], True)]),
        ("y ~ (1 | g) + (1 | g/h)", [], [(("g",), ["1"], True), (("g", "h"), ["1"], True)]),
        ("y ~ . + (1 | g:h)", ["x", "z"], [(("g", "h"), ["1"], True)]),
        ("y ~ I((x > 0) | (z > 0)) + ((x + z) | g)", ["I((x > 0) | (z > 0))"], [(("g",), ["1", "x", "z"], True)]),
    ],
)
def test_syntax(text, fixed, groups):
    formula = parse_formula(text, ["y", "x", "z", "g", "h"])
    assert formula.intercept
    assert [spec.name for spec in formula.factors] == fixed
    assert [
        (each.columns, ["1"] * each.effects.intercept + [spec.name for spec in each.effects.factors], each.correlated)
        for each in formula.groups
    ] == groups


@pytest.mark.parametrize("name", CASES)
def test_fits_match_r(name):
    case, expect = CASES[name], CASES[name]["expect"]
    rows, options = read(case["data"]), {"quadrature": case["points"]}
    right = re.sub(r"offset\(.*?\)\) \+ ", "", case["formula"].partition("~")[2])
    formula, ways = f"{case['outcome']} ~ {right}", 0.0
    if case["log_offset"]:
        rows, options["offset"] = rows.assign(exposure=np.log(rows[case["log_offset"]])), "exposure"
    if case["trials"]:
        n, y = rows[case["trials"]], rows[case["outcome"]]
        ways = -(np.log1p(n) + betaln(y + 1, n - y + 1)).sum()
    if case["program"] == "clmm":
        fit = lk.ordinal(formula, rows, **options)
    else:
        fit = lk.logit(formula, rows, link=case["link"], trials=case["trials"], **options)

    places = [
        [re.sub(r"\[T\.|[\]() ]", "", x) for x in fit.param_names].index(re.sub(r"[()]", "", x)) for x in expect["coef"]
    ]
    assert_allclose((fit.params[places] - list(expect["coef"].values())) / fit.errors[places], 0, atol=1e-3)
    assert_allclose(fit.errors[places], expect["errors"], rtol=3e-3)
    assert fit.loglik - ways == pytest.approx(expect["log_likelihood"], abs=1e-5)
    variances = np.concatenate([np.atleast_2d(each).diagonal() for each in expect["covariances"]])
    assert_allclose(fit.variance_components(method="wald")["sd"] ** 2, variances, rtol=1e-3)
    assert fit.quadrature == case["points"]
    if expect.get("sd_limits"):
        assert_allclose(fit.variance_components()[["lower", "upper"]].iloc[0], expect["sd_limits"], rtol=1e-3)
    if "modes" in expect:
        assert_allclose(fit.random_effects()["estimate"][:10], expect["modes"], atol=1e-3)


def test_the_default_is_exact_where_laplace_is_biased():
    fits = [lk.logit("resp ~ age + smoke + (1 | id)", read("ohio"), quadrature=rule) for rule in ("auto", 1)]
    assert [round(fit.variance_components(method="wald")["sd"][0], 2) for fit in fits] == [2.16, 2.34]
    assert "adaptive quadrature" in fits[0].summary()
    assert "Laplace" in fits[1].summary()


def test_laplace_warns_only_where_groups_are_small():
    with pytest.warns(lk.LogitkitWarning, match="Laplace.*biases"):
        fit = lk.logit("immun ~ kid2p + (1 | comm / mom)", read("guimmun"))
    assert any("Laplace" in note for note in fit.notes)
    with warnings.catch_warnings(action="error"):
        lk.logit("r2 ~ Anger + (1 | id) + (1 | item)", read("verbagg"))


def test_a_rule_that_does_not_settle_warns(monkeypatch):
    monkeypatch.setitem(fitting.MAX_POINTS, 1, 5)
    with pytest.warns(lk.ConvergenceWarning, match="had not settled at 5 points"):
        fit = lk.logit("outcome ~ time + (1 | patient)", read("toenail"))
    assert "had not settled" in fit.summary()


def test_order_labels_units_and_library_change_nothing():
    import polars as pl

    formula = "y ~ x + arm + (1 + x | clinic)"
    fit = lk.logit(formula, DATA)
    other = DATA.sample(frac=1, random_state=0).assign(x=1e4 * DATA["x"], clinic=DATA["clinic"].str[1:].astype(int))
    again = lk.logit(formula, pl.from_pandas(other))
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-7)
    assert_allclose(again.coef * [1, 1e4, 1, 1], fit.coef, atol=1e-5)
    assert_allclose(again.predict(other), fit.predict(DATA)[other.index], atol=1e-5)


def test_nesting_is_the_same_however_it_is_written():
    rows = DATA.assign(own=DATA["clinic"] + DATA["ward"].astype(str))
    terms = "(1 | clinic / ward)", "(1 | ward:clinic) + (1 | clinic)", "(1 | own) + (1 | clinic)"
    first, *others = (lk.logit(f"y ~ x + {each}", rows, quadrature=1) for each in terms)
    assert list(first.variance_components(method="wald")["group"]) == ["clinic", "clinic:ward"]
    for other in others:
        assert_allclose(other.predict(), first.predict(), atol=1e-6)


def test_frequencies_subsets_and_gaps_choose_the_rows():
    rows = DATA.assign(w=np.arange(len(DATA)) % 3, clinic=DATA["clinic"].mask(DATA.index < 9))
    fit = lk.logit("y ~ x + (1 | clinic)", rows, weights="w", subset="arm != 'c'")
    repeated = rows.loc[rows.index.repeat(rows["w"])].dropna().query("arm != 'c'")
    assert fit.loglik == pytest.approx(lk.logit("y ~ x + (1 | clinic)", repeated).loglik, abs=1e-6)
    assert any("missing values (clinic" in note for note in fit.notes)


def test_a_category_with_only_a_random_slope_takes_a_reference():
    fit = lk.logit("y ~ x + (arm || clinic)", DATA, reference={"arm": "b"}, quadrature=1)
    assert list(fit.variance_components(method="wald")["term"]) == ["Intercept", "arm[T.a]", "arm[T.c]"]


def test_a_variance_of_zero_is_stated_and_warns_of_nothing():
    rows = pd.concat([DATA[:40].assign(clinic=k) for k in range(8)])
    with warnings.catch_warnings(action="error"):
        fit, plain = lk.logit("y ~ x + (1 | clinic)", rows), lk.logit("y ~ x", rows)
    table = fit.variance_components()
    assert (table["sd"][0], table["lower"][0], table["icc"][0], table["median_odds_ratio"][0]) == (0, 0, 0, 1)
    assert table["upper"][0] > 0
    assert "exactly 0" in fit.summary()
    assert_allclose(fit.se, plain.se, rtol=1e-6)
    assert fit.compare(plain).p == 1


def test_a_correlation_of_one_is_stated_and_warns_of_nothing():
    x = np.tile([-1.0, 0.0, 1.0], 9)
    shares = 1 / (1 + np.exp(-np.repeat(np.linspace(-1, 1, 9), 3) * (1 - 0.5 * x)))
    rows = {"y": np.rint(200 * shares), "n": np.full(27, 200), "x": x, "g": np.repeat(np.arange(9), 3)}
    with warnings.catch_warnings(action="error"):
        fit = lk.logit("y ~ x + (x | g)", rows, trials="n")
    assert fit.variance_components(method="wald")["correlation"][1] == -1
    assert "exactly -1" in fit.summary()


def test_aliasing_and_separation_are_named():
    with pytest.warns(lk.AliasingWarning, match="twice"):
        fit = lk.logit("y ~ x + twice + (1 | clinic)", DATA.assign(twice=2 * DATA["x"]))
    assert_allclose(fit.coef, [*lk.logit("y ~ x + (1 | clinic)", DATA).coef, np.nan], atol=1e-6)
    with pytest.raises(lk.SeparationError, match=r"sure.*Merge or drop"):
        lk.logit("y ~ x + sure + (1 | clinic)", DATA.assign(sure=DATA["y"] * (DATA.index < 30)))


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("(1 | clinic)", {"alpha": 1}, "penalty"),
        ("(1 | clinic)", {"firth": True}, "firth"),
        ("(1 | clinic)", {"cluster": "ward"}, "cluster="),
        ("(1 | clinic)", {"strata": "ward"}, "strata="),
        ("(1 | clinic)", {"cov": "HC1"}, "HC1"),
        ("(1 | clinic)", {"solver": "irls"}, "solver="),
        ("(1 | clinic)", {"weights": "half"}, "sampling weights"),
        ("(1 | clinic)", {"link": "log"}, "log link"),
        ("(1 | clinic)", {"quadrature": 0}, "quadrature must be"),
        ("(1 | clinic / ward)", {"quadrature": 5}, "one grouping factor"),
        ("arm", {"quadrature": 5}, "only to random effects"),
        ("(1 | clinic) | ward", {}, "both random and absorbed"),
        ("arm:(1 | clinic)", {}, "by itself"),
        ("(1 | clinic):arm", {}, "interaction"),
        ("(1 | clinic + ward)", {}, "one grouping"),
        ("(1 | clinic", {}, "at its end"),
        ("(1 | log(x))", {}, "column of groups"),
        ("(0 | clinic)", {}, "no effect"),
        ("(. | clinic)", {}, "cannot hold `.`"),
        ("(bin(x) | clinic)", {}, "bin"),
        ("(1 | y)", {}, "outcome"),
        ("(1 | clinik)", {}, "Did you mean 'clinic'"),
        ("(1 | half)", {}, "only one group"),
        ("(1 | x)", {}, "single trial"),
    ],
)
def test_refusals(terms, options, message):
    with pytest.raises(lk.InputError, match=message):
        lk.logit(f"y ~ x + {terms}", DATA.assign(half=0.5), **options)


def test_other_models_and_rows_in_parts_are_refused(tmp_path):
    import dask.dataframe as dd

    DATA.to_csv(path := tmp_path / "rows.csv")
    formula = "y ~ x + (1 | clinic)"
    for call, message in [
        (lambda: lk.multinomial("arm ~ x + (1 | clinic)", DATA), "multinomial model cannot have random"),
        (lambda: lk.conditional(formula, DATA, "ward"), "conditional model cannot have random"),
        (lambda: lk.logit(formula, path, stream=True), "cannot be streamed"),
        (lambda: lk.logit(formula, dd.from_pandas(DATA, npartitions=2)), "Dask"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            call()


@pytest.mark.parametrize(
    "labels", [["1", "01", "001", "1.0"], ["ab", "AB", "Ab", "a b"], [2**60 + k for k in range(4)]]
)
def test_a_files_groups_are_exact_identifiers(tmp_path, labels):
    rows = DATA.assign(clinic=[str(labels[int(name[1:]) % 4]) for name in DATA["clinic"]])
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    fit, whole = lk.logit("y ~ x + (1 | clinic)", path), lk.logit("y ~ x + (1 | clinic)", rows)
    assert set(fit.random_effects()["level"]) == set(map(str, labels))
    assert fit.loglik == pytest.approx(whole.loglik)
    assert fit.evaluate(path).log_loss == pytest.approx(whole.evaluate().log_loss)


def test_a_random_slope_of_a_category_is_treated_as_its_fixed_part_is():
    rows = clinics()
    rows.loc[:11, "arm"] = ["p", "q", "r"] * 4
    pooled = lk.logit("y ~ arm + (arm || clinic)", rows, min_frequency=10, quadrature=1)
    assert pooled.variance_components(method="wald")["term"].tolist() == pooled.terms
    fit = lk.logit("y ~ arm + (arm || clinic)", DATA, unseen="nan", quadrature=1)
    assert np.isnan(fit.predict({"arm": ["new", "a"], "clinic": ["c1", "c1"]})).tolist() == [True, False]


def test_a_slope_on_the_boundary_has_the_same_limits_from_any_origin():
    def limits(origin):
        fit = lk.logit("y ~ dose + (dose | clinic)", DATA.assign(dose=DATA["dose"] + origin), quadrature=1)
        assert abs(fit.variance_components()["correlation"][1]) == 1
        return fit.variance_components()[["lower", "upper"]].iloc[1]

    assert_allclose(limits(20_000), limits(0), atol=1e-3)


def test_a_limit_is_found_on_the_branch_of_either_sign_of_correlation():
    """The slope's sd is near 0. By brute force the deviance has risen by 3.84 at 4.44, and on the other branch at 3."""
    fit = lk.logit("y ~ x + (1 + o | g)", read("two_branches"))
    assert fit.variance_components()["upper"][1] == pytest.approx(4.444, abs=0.01)
