"""The strength that the data choose: as the remedy for separation, and as alpha="auto"."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import logitkit as lk
from logitkit.engine import computing, leverage
from logitkit.engine.criteria import criterion_for
from logitkit.engine.penalized import TRIAL, PenalizedProblem
from logitkit.penalties import Penalty

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")


def shops(n=6000, levels=600):
    """Every level is in the first half, which is for training."""
    rng = np.random.default_rng(0)
    shop, x = np.r_[np.arange(levels), rng.integers(levels, size=n - levels)], rng.normal(size=n)
    y = (0.6 * x + rng.normal(0, 0.3, levels)[shop] - 1 > rng.logistic(size=n)) * 1
    return pd.DataFrame({"x": x, "shop": shop.astype(str)}), y


def drawn(seed, n, p, n_classes=2, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    signal = X @ rng.normal(0, 1.5 / np.sqrt(p * density), (p, n_classes))
    return X, (signal + rng.gumbel(size=(n, n_classes))).argmax(axis=1)


def loss_over_constant(model, X, y):
    half = len(y) // 2
    held_out = log_loss(y[half:], model.fit(X[:half], y[:half]).predict_proba(X[half:]))
    return held_out / log_loss(y[half:], np.full(len(y) - half, y[:half].mean()))


def problem_of(X, y, weights=None, **options):
    return lk.LogitRegression(**options)._read(X, y, weights, None, all_levels=True).problem()


def estimated_loss(problem, alpha):
    with computing(problem):
        model = PenalizedProblem(problem, Penalty(1.0))
        return criterion_for(problem, model.user_terms)(model.fit(TRIAL, alpha, None).params, alpha).loss


def test_the_remedy_beats_a_constant_on_rare_levels():
    assert loss_over_constant(lk.LogitRegression(), *shops()) < 1


def test_the_remedy_beats_a_constant_on_wide_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1000))
    assert loss_over_constant(lk.LogitRegression(), X, (0.4 * X[:, :20].sum(axis=1) > rng.logistic(size=800)) * 1) < 1


@pytest.mark.parametrize("n", [600, 6000])
def test_the_remedy_shrinks_the_reference_level_like_any_other(n):
    X, y = shops(n, n // 10)
    X.loc[(y == 0) & (X.index % 3 == 0), "shop"] = "0"  # the reference is common, and has few events
    for outcome in (y, y + (X.x > 1)):
        remedy, every_level = (lk.LogitRegression(alpha).fit(X, outcome) for alpha in (0, "auto"))
        assert (remedy.alpha_, len(remedy.terms_)) == (every_level.alpha_, len(every_level.terms_) - 1)
        assert_allclose(remedy.predict_proba(X), every_level.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("fit", [lk.logit, lk.ordinal])
def test_a_formulas_reference_level_changes_no_prediction(fit):
    X, y = shops(600, 60)
    data = X.assign(y=y if fit is lk.logit else y + (X.x > 1))
    first, other = (fit("y ~ shop + x", data, alpha="auto", reference={"shop": level}) for level in ("0", "7"))
    assert_allclose(first.predict(data), other.predict(data), atol=1e-6)


def test_class_weights_are_not_taken_for_repeated_rows():
    X, _ = drawn(0, 200, 300)
    noise = np.arange(200) % 10 == 0
    assert lk.LogitRegression(class_weight="balanced").fit(X, noise).alpha_ >= 100


def test_standardize_leaves_a_frames_levels_alone():
    X, y = shops(1000, 100)
    X["x"] = (X.x - X.x.mean()) / X.x.std(ddof=0)
    scaled, plain = (lk.LogitRegression(alpha=1, standardize=flag).fit(X, y) for flag in (True, False))
    assert_allclose(scaled.coef_, plain.coef_, atol=1e-6)
    X["y"], X["grade"] = y, y + (X.index % 3 == 0)
    for fit, formula in ((lk.logit, "y ~ x + shop"), (lk.ordinal, "grade ~ shop + x")):
        assert_allclose(*(fit(formula, X, alpha=1, standardize=flag).params for flag in (True, False)), atol=1e-6)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_each_kind_of_column_has_its_own_size(store):
    rng, n = np.random.default_rng(0), 30_000
    dense, counts = rng.normal(5, 3, n), rng.poisson(0.1, n) * 7.0
    X = np.c_[dense, counts, 4 * (rng.random(n) < 0.01), 1 + 2 * (rng.random(n) < 0.1), rng.random(n) < 0.9, 0 * dense]
    weights = np.r_[0, np.ones(n - 1)]
    X[0] = 99  # a row of no weight changes nothing
    sizes = problem_of(store(X), np.arange(n) % 2, weights).typical_sizes[1:]
    assert_allclose(sizes, [dense[1:].std(), np.sqrt(np.mean(counts[1:][counts[1:] > 0] ** 2)), 4, 2, 1, 0])


@pytest.mark.parametrize(
    ("p", "n_classes", "link", "allowed"),
    [(8, 2, "logit", 0.01), (8, 2, "probit", 0.01), (120, 2, "logit", 0.02), (8, 3, "logit", 0.05)],
)
def test_the_estimate_is_close_to_leaving_each_row_out(p, n_classes, link, allowed):
    X, y = drawn(1, 80, p, n_classes)
    left_out = cross_val_predict(lk.LogitRegression(10, link=link), X, y, cv=LeaveOneOut(), method="predict_proba")
    exact = log_loss(y, left_out, normalize=False)
    assert estimated_loss(problem_of(X, y, link=link), 10.0) == pytest.approx(exact, rel=allowed)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_three_ways_to_a_leverage_agree(n_classes, monkeypatch):
    X, y = drawn(2, 200, 150, n_classes, density=0.03)
    problem = problem_of(X, y, np.arange(200) % 3 / 2)
    ways = {
        "rows": lambda _, objective, __: leverage.VariancesByRows(objective),
        "columns": lambda *given: leverage.VariancesByColumns(*given[:2], np.ones(151, bool)),
        "uncorrelated": lambda *given: leverage.VariancesByColumns(*given[:2], np.arange(151) < 10),
    }
    losses = {}
    for name, way in ways.items():
        monkeypatch.setattr("logitkit.engine.criteria.variances_for", way)
        losses[name] = estimated_loss(problem, 1.0)
    assert losses["rows"] == pytest.approx(losses["columns"], rel=1e-8)
    assert losses["uncorrelated"] == pytest.approx(losses["columns"], rel=0.01)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([(60, 5, 1.0), (40, 90, 1.0), (900, 700, 0.01)]), st.integers(2, 3))
def test_order_units_storage_and_repeats_change_nothing(seed, shape, n_classes):
    (n, p, density), rng = shape, np.random.default_rng(seed)
    (X, y), counts, units = drawn(seed, n, p, n_classes, density), rng.integers(0, 3, n), 10 ** rng.uniform(-4, 4, p)
    rows = rng.permutation(np.repeat(np.arange(n), counts))
    weighted = lk.LogitRegression("auto").fit(X, y, counts)
    repeated = lk.LogitRegression("auto").fit(sparse.csr_array(X[rows] * units), y[rows])
    assert weighted.alpha_ == repeated.alpha_
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X * units), atol=1e-3)


def test_trials_count_as_their_rows():
    X, y = shops(2000, 150)
    rows = X.assign(y=y, x=X.x > 0)
    cells = rows.groupby(["x", "shop"]).y.agg(["sum", "size"]).reset_index()
    grouped = lk.logit("sum ~ x + shop", cells, trials="size", alpha="auto")
    assert_allclose(grouped.params, lk.logit("y ~ x + shop", rows, alpha="auto").params, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5}, {"lower_bounds": 0}, {"penalty_factors": {0: 0, 1: np.inf}}],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_choice_is_near_the_best_on_new_rows_and_can_be_repeated(options, n_classes):
    X, y = drawn(3, 4200, 40, n_classes)
    X[:, 10:] = np.random.default_rng(0).permutation(X[:, 10:])

    def held_out(alpha):
        model = lk.LogitRegression(alpha, standardize="auto", **options).fit(X[:200], y[:200])
        return log_loss(y[200:], model.predict_proba(X[200:]))

    alpha = lk.LogitRegression("auto", **options).fit(X[:200], y[:200]).alpha_
    assert 2 * np.log10(alpha) == pytest.approx(round(2 * np.log10(alpha)))
    assert held_out("auto") == pytest.approx(held_out(alpha), rel=1e-4)
    assert held_out(alpha) < 1.03 * min(map(held_out, np.logspace(-1, 3, 9)))


@pytest.mark.parametrize(
    ("fit", "outcome", "options"),
    [
        *((lk.logit, "y", {"link": link}) for link in ("logit", "probit", "cloglog", "cauchit", "log")),
        (lk.multinomial, "grade", {}),
        (lk.ordinal, "grade", {}),
        (lk.conditional, "y", {"strata": "set"}),
    ],
)
@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")  # the log link's optimum can be on its edge
def test_every_model_shrinks_noise_more_than_signal(fit, outcome, options):
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(rng.normal(size=(n, 15))).add_prefix("x")

    def chosen(strength):
        latent = strength * X.sum(axis=1) + rng.logistic(size=n)
        data = X.assign(y=latent > 1.5, grade=np.digitize(latent, [-1, 1]), set=np.arange(n) // 4)
        result = fit(f"{outcome} ~ {' + '.join(X)}", data, alpha="auto", **options)
        return float(result.penalty.split("alpha = ")[1].split(",")[0])

    assert chosen(0.0) >= 3 * chosen(0.5)


def test_probing_a_wide_conditional_model_chooses_as_factoring_does(monkeypatch):
    rng, n = np.random.default_rng(0), 3600
    level = rng.integers(600, size=n)
    data = {
        "g": level.astype(str),
        "y": rng.normal(0, 0.7, 600)[level] > rng.logistic(size=n),
        "set": np.arange(n) // 4,
    }
    probed = lk.conditional("y ~ g", data, alpha="auto", strata="set").penalty
    monkeypatch.setattr("logitkit.engine.criteria.MAX_CHEAP_INVERSE", 1000)
    assert probed == lk.conditional("y ~ g", data, alpha="auto", strata="set").penalty
    assert "alpha = 3.16" in probed  # the effects' true precision is 2


def test_streamed_and_dask_rows_get_the_same_choice(tmp_path):
    import dask.array as da

    for X, y in (drawn(4, 600, 20), drawn(4, 60, 100, 3)):
        whole = lk.LogitRegression("auto").fit(X, y)
        parts = lk.LogitRegression("auto").fit(da.from_array(X, (len(X) // 3, -1)), da.from_array(y, len(X) // 3))
        assert parts.alpha_ == whole.alpha_
        assert_allclose(parts.coef_, whole.coef_, atol=1e-4)
    X, y = shops()
    X.assign(y=y, shop="s" + X.shop).to_parquet(path := tmp_path / "shops.parquet")
    whole, streamed = (lk.logit("y ~ x + shop", path, on_separation="ridge", stream=flag) for flag in (False, True))
    assert streamed.penalty == whole.penalty
    assert_allclose(streamed.params, whole.params, atol=1e-5)


def test_unpenalised_columns_that_separate_get_the_ridge_that_they_would_alone():
    X, y = shops(1500, 300)
    alone = lk.LogitRegression().fit(pd.get_dummies(X[["shop"]]), y)
    options = {"alpha": 1e12, "penalty_factors": {"shop": 0}}
    assert_allclose(lk.LogitRegression(**options).fit(X, y).coef_[:, 1:], alone.coef_, atol=1e-4)


def test_l1_ratio_without_alpha_warns():
    X, y = drawn(5, 100, 3)
    with pytest.warns(lk.LogitkitWarning, match="l1_ratio has no effect"):
        lk.LogitRegression(l1_ratio=1).fit(X, y)
    with pytest.warns(lk.LogitkitWarning, match="l1_ratio has no effect"):
        lk.logit("y ~ x", {"x": X[:, 0], "y": y}, l1_ratio=0.5)


@pytest.mark.parametrize(("n", "n_classes"), [(600, 2), (200, 2), (600, 3)])
@pytest.mark.parametrize(("alpha", "allowed"), [(3.0, 0.15), (100.0, 0.05)])  # leverages near 1 magnify any error
def test_sharing_leverages_by_length_is_close_to_inverting(n, n_classes, alpha, allowed, monkeypatch):
    X, y = drawn(5, n, 300, n_classes)
    X = (X + 0.5 * X[:, :1]) * np.random.default_rng(0).uniform(0.5, 1.5, (n, 1)) + 7  # correlated, in uneven rows
    problem = problem_of(X, y, 1.0 + np.arange(n) % 2)
    exact = estimated_loss(problem, alpha)
    monkeypatch.setattr(leverage, "MAX_INVERSE", 100)
    approximate = estimated_loss(problem, alpha)
    assert approximate != exact
    assert approximate == pytest.approx(exact, rel=allowed)


def matched_with_an_empty_level(names):
    rng, n = np.random.default_rng(0), 6000
    level, y = rng.integers(4, size=n), np.arange(n) % 10 < 3
    level[(level == 0) & y] = 1
    return {"y": y, "x": rng.normal(size=n) + 0.5 * y, "g": np.array(names)[level], "set": np.arange(n) // 10}


def test_a_conditional_remedy_does_not_depend_on_the_reference_level():
    first, last = (
        lk.conditional("y ~ x + g", matched_with_an_empty_level([*names]), strata="set", on_separation="ridge")
        for names in ("abcd", "zbcd")
    )
    assert first.separation.terms == ["g[T.b]", "g[T.c]", "g[T.d]"]
    assert first.penalty == last.penalty
    assert first.loglik == pytest.approx(last.loglik, rel=1e-8)


def test_sharing_a_conditional_models_hessians_leaves_its_choice_as_it_is(monkeypatch):
    data = matched_with_an_empty_level([*"zbcd"])
    shared = lk.conditional("y ~ x + g", data, strata="set", on_separation="ridge").penalty
    monkeypatch.setattr("logitkit.engine.criteria.MatchedRidge.suits", lambda *_: False)
    assert shared == lk.conditional("y ~ x + g", data, strata="set", on_separation="ridge").penalty


def genes(n, is_signal_in_the_largest):
    """Columns in one unit. Either the ten that vary most decide the outcome, or ten that vary least."""
    rng = np.random.default_rng(0)
    sizes = np.sort(rng.lognormal(0, 0.6, 200))
    X = rng.standard_normal((n, 200))
    signal = X[:, -10:] if is_signal_in_the_largest else X[:, :10]
    return X * sizes + 7, signal.sum(axis=1) + rng.logistic(size=n) / 2 > 0


@pytest.mark.parametrize("keeps_unit", [True, False])
def test_columns_keep_a_shared_unit_only_if_that_predicts_better(keeps_unit):
    X, y = genes(3_100, keeps_unit)
    rows, new_rows = (X[:100], y[:100]), (X[100:], y[100:])
    with pytest.warns(lk.SeparationWarning):
        remedy = lk.LogitRegression().fit(*rows)
    same = lk.LogitRegression(remedy.alpha_, standardize=False if keeps_unit else "auto").fit(*rows)
    assert_allclose(remedy.predict_proba(X), same.predict_proba(X), atol=1e-3)
    assert_allclose(lk.LogitRegression("auto").fit(1e3 * X[:100], y[:100]).coef_ * 1e3, remedy.coef_, atol=1e-3)
    if keeps_unit:
        scaled = lk.LogitRegression("auto", standardize="auto").fit(*rows)
        ours, theirs = (log_loss(new_rows[1], model.predict_proba(new_rows[0])) for model in (remedy, scaled))
        assert ours < 0.85 * theirs


def test_batches_after_a_fit_in_a_shared_unit_do_not_depend_on_that_unit():
    X, y = genes(200, True)
    plain, large = (lk.LogitRegression("auto").fit(unit * X[:100], y[:100]) for unit in (1, 1e3))
    plain.partial_fit(X[100:], y[100:])
    large.partial_fit(1e3 * X[100:], y[100:])
    assert_allclose(large.predict_proba(1e3 * X), plain.predict_proba(X), atol=1e-3)
