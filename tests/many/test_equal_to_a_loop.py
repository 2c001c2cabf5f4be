"""Each form gives what a loop of `lk.logit` gives, by the compiled loop wherever that can be certified."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk
from logitkit.many.form import Form
from tests.many.loops import assert_is_logit, outcome, quietly, simulated, with_gaps

LOOP_OPTIONS = [
    {},
    {"weights": "frequency", "offset": "offset"},
    {"trials": "trials", "weights": "frequency"},
    {"cov": "HC1", "weights": "frequency", "subset": "site > 3"},
    {"cov": "HC3", "weights": "sampling"},
    {"cluster": "site", "weights": "frequency"},
    {"weights": "sampling", "trials": "trials"},
    {"weights": "sampling", "cluster": "site", "subset": "site > 3"},
]
ENGINE_OPTIONS = [
    {"link": "probit"},
    {"alpha": 2.0},
    {"cluster": ["site", "ward"]},
    {"firth": True},
    {"missing": "indicator"},
]
few = settings(max_examples=2, phases=[Phase.generate])
seeds = st.integers(0, 10_000)


def named(options):
    return "-".join(map(str, options.values()))


def table_of(*arguments, **options):
    return quietly(lk.logit_many, *arguments, **options).coefficients()


@pytest.fixture
def by_engine(monkeypatch):
    """The names of the fits that the loop did not make."""
    names, ordinary = [], Form.by_engine
    monkeypatch.setattr(Form, "by_engine", lambda form, k: names.append(form.names[k]) or ordinary(form, k))
    return names


def screened(rng, options):
    data = simulated(rng, rng.integers(300, 600))
    n_rows, strong = len(data), rng.normal(size=len(data))
    y = outcome(rng, data, options, 2 * strong)
    data["y"] = with_gaps(rng, y)
    rare = (y == 0) & (rng.random(n_rows) < 0.08)
    columns = {
        "strong": 1e-12 * strong,
        "dose": with_gaps(rng, rng.binomial(2, 0.3, n_rows) + 1e6),
        "flag": rng.random(n_rows) < 0.5,
        "kind": np.where(rng.random(n_rows) < 0.1, None, rng.choice(list("uvw"), n_rows)),
        "rare": with_gaps(rng, 1.0 * rare),
        "constant": with_gaps(rng, np.full(n_rows, 2.0)),
        "duplicate": 3 * data.a,
        "absent": np.full(n_rows, np.nan),
    }
    return data.assign(**columns), list(columns)


@pytest.mark.parametrize("options", LOOP_OPTIONS + ENGINE_OPTIONS, ids=named)
@few
@given(seed=seeds)
def test_predictors(options, seed):
    data, names = screened(np.random.default_rng(seed), options)
    table = table_of("y ~ a + b", data, predictors=names, **options)
    assert table.fit.unique().tolist() == names
    for name in names:
        fit = assert_is_logit(table, name, f"y ~ a + b + {name}", data, **options)
        if name == "kind" and fit.method != "penalized":
            joint = table[table.term == "kind"].p.item()
            assert_allclose(joint, fit.drop1().p.iloc[-1] if "firth" in options else fit.wald_test(name).p, rtol=1e-4)


@pytest.mark.parametrize("options", LOOP_OPTIONS, ids=named)
def test_only_the_hard_predictors_go_to_the_engine(options, by_engine):
    data, names = screened(np.random.default_rng(0), options)
    table_of("y ~ poly(a, 2) + b + I(2 * b)", data, predictors=names, **options)
    is_robust = options.keys() & {"cov", "cluster"} or "sampling" in options.values()
    assert by_engine == (["rare", "duplicate", "absent"] if is_robust else ["duplicate", "absent"])


@pytest.mark.parametrize("options", LOOP_OPTIONS + ENGINE_OPTIONS[:2], ids=named)
@few
@given(seed=seeds)
def test_outcomes(options, seed):
    rng = np.random.default_rng(seed)
    data = simulated(rng, rng.integers(300, 600))
    first = outcome(rng, data, options)
    columns = {
        "uncommon": outcome(rng, data, options, -2),
        "gappy": with_gaps(rng, first),
        "words": np.where(first > 0, "yes", "no"),
        "one_two": np.minimum(first, 1) + 1,
        "separated": first * (data.g != "r"),
        "constant": np.zeros(len(data)),
        "measured": rng.normal(size=len(data)),
    }
    data = data.assign(**columns)
    table = table_of("~ a + g", data, outcomes=list(columns), **options)
    for name in columns:
        assert_is_logit(table, name, f"{name} ~ a + g", data, **options)


@pytest.mark.parametrize("options", LOOP_OPTIONS + ENGINE_OPTIONS[:2], ids=named)
@few
@given(seed=seeds, is_shuffled=st.booleans())
def test_segments(options, seed, is_shuffled):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(150, 300, 7)
    data = simulated(rng, sizes.sum()).assign(store=np.repeat(10 * np.arange(7), sizes))
    data["y"] = outcome(rng, data, options)
    data.loc[(data.store == 10) & (data.g == "q"), "g"] = "p"
    data.loc[(data.store == 20) & (data.g == "p"), "g"] = "q"
    data.loc[(data.store == 30) & (data.g == "r"), "y"] = 0
    data.loc[data.store == 40, "y"] = 0
    data.loc[data.store == 50, "b"] = 7.0
    data["y"] = with_gaps(rng, data.y)
    data = data.sample(frac=1, random_state=seed) if is_shuffled else data
    fits = quietly(lk.logit_many, "y ~ a + g + b", data, by="store", **options)
    table, predicted = fits.coefficients(), quietly(fits.predict, data)
    for store, rows in data.groupby("store"):
        fit = assert_is_logit(table, store, "y ~ a + g + b", rows, **options)
        wanted = np.nan if fit is None else fit.predict(rows)
        assert_allclose(predicted[data.store == store], wanted, atol=1e-6)
        assert fit is None or table.term[table.fit == store].tolist() == fit.terms


def test_plain_outcomes_and_segments_need_no_engine(by_engine):
    rng = np.random.default_rng(0)
    data = simulated(rng, 900).assign(store=np.arange(900) % 3)
    data["y"] = outcome(rng, data)
    data["words"] = np.where(data.y > 0, "ill", "well")
    table = table_of("~ a + g + I(2 * a)", data, outcomes=["words"], event="ill")
    assert_is_logit(table, "words", "words ~ a + g + I(2 * a)", data, event="ill")
    table_of("y ~ a + g", data[(data.g != "q") | (data.store > 0)], by="store", cluster="site")
    assert by_engine == []


@settings(max_examples=12, phases=[Phase.generate])
@given(seed=seeds, options=st.sampled_from([{}, {"firth": True}, {"weights": "frequency", "offset": "offset"}]))
def test_rare_variants_get_firths_estimate_limits_and_test(seed, options):
    rng = np.random.default_rng(seed)
    data = simulated(rng, rng.integers(80, 2000))
    data["y"] = outcome(rng, data, (), rng.uniform(-2, 2) + data.eta * rng.uniform(0, 2))
    carriers = rng.choice(np.flatnonzero(data.y == rng.integers(2)), rng.integers(1, 12))
    data["x"] = np.bincount(carriers, minlength=len(data)).clip(0, 2)
    data["flipped"] = with_gaps(rng, 2 - data.x)
    table = table_of("y ~ a + b", data, predictors=["x", "flipped"], **options)
    for name in ("x", "flipped"):
        assert_is_logit(table, name, f"y ~ a + b + {name}", data, **options)


@settings(max_examples=4, phases=[Phase.generate])
@given(seed=seeds, scale=st.sampled_from([1e-30, 1.0, 1e8]), shift=st.sampled_from([0.0, 1.0, 1e6]))
def test_a_column_with_no_estimate_is_never_passed_as_sound(seed, scale, shift):
    rng = np.random.default_rng(seed)
    a, noise = rng.normal(size=(2, rng.integers(30, 300)))
    y = 1.0 * (rng.random(len(a)) < expit(a))
    one_event, apart = np.arange(len(a)) == y.argmax(), (2 * y - 1) * np.abs(noise)
    columns = [apart, apart - 3 * a, y * (noise > 0) + one_event, ~one_event, np.where(one_event, np.inf, noise)]
    wide = scale * (np.column_stack(columns) + shift)
    table = table_of("y ~ a", pd.DataFrame({"y": y, "a": a}), predictors=wide, on_separation="raise")
    assert table.coef.isna().all()
    assert table.note.notna().all()


def test_segments_that_are_far_from_the_pooled_start(by_engine):
    rng = np.random.default_rng(6)
    store = np.arange(4000) // 200
    data = pd.DataFrame({"a": rng.normal(size=4000) * np.where(store == 0, 10, 1), "store": store})
    data["y"] = 1.0 * (rng.random(4000) < expit(data.a * np.select([store == 0, store == 1], [0, -3], 3)))
    table = table_of("y ~ a", data, by="store")
    for k in range(3):
        assert_is_logit(table, k, "y ~ a", data[store == k])
    assert by_engine == []


def test_tiny_segments():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"a": rng.standard_t(2, 720), "b": rng.integers(0, 3, 720), "store": np.arange(720) // 12})
    data["y"] = 1.0 * (rng.random(720) < expit(1.5 * data.a))
    table = table_of("y ~ a + b", data, by="store", on_separation="raise")
    fitted = [assert_is_logit(table, k, "y ~ a + b", rows, on_separation="raise") for k, rows in data.groupby("store")]
    assert 10 < fitted.count(None) < 50


@pytest.mark.parametrize(
    "right", ["1", "0 + a", "0 + g", "ns(a, 3)", "scale(a) * g", "bin(a)", "a + (1 | site)", "a | site"]
)
def test_every_kind_of_formula(right):
    rng = np.random.default_rng(4)
    data = simulated(rng, 600).assign(store=np.arange(600) % 2, site=np.arange(600) // 60)
    data = data.assign(y=outcome(rng, data), x=with_gaps(rng, rng.normal(1, 1, 600)))
    data["z"] = with_gaps(rng, outcome(rng, data))
    formula = f"y ~ {right}"
    with_x = formula.replace("a | site", "a + x | site") if right == "a | site" else f"{formula} + x"
    assert assert_is_logit(table_of(formula, data, predictors=["x"]), "x", with_x, data)
    assert assert_is_logit(table_of(formula, data, outcomes=["y", "z"]), "z", f"z ~ {right}", data)
    fits, rows = quietly(lk.logit_many, formula, data, by="store"), data[data.store == 1]
    fit = assert_is_logit(fits.coefficients(), 1, formula, rows)
    assert_allclose(quietly(fits.predict, rows), fit.predict(rows), atol=1e-6)


def test_a_stratified_surveys_segments_are_domains():
    rng = np.random.default_rng(5)
    data = simulated(rng, 600).assign(store=np.arange(600) % 3)
    data = data.assign(y=outcome(rng, data), stratum=data.site % 4)
    design = {"weights": "sampling", "strata": "stratum", "cluster": "site"}
    table = table_of("y ~ a", data, by="store", subset="site > 5", **design)
    assert assert_is_logit(table, 2, "y ~ a", data, subset="site > 5 and store == 2", **design)
