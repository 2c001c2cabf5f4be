"""Inference where weights are tiny, cells have no rows, or the optimum is on the edge of the model."""

import pickle
import warnings

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog, minimize
from scipy.special import expit

import logitkit as lk
from tests.formula.cases import fit_case, fit_model, numbers, simulated
from tests.recorded import FAULTS, read

DATA = simulated().assign(h=lambda rows: np.where(rows.z > 2, "v", "u"))
CUTOFF = 3.841458820694124


def test_profile_limits_with_tiny_weights_are_those_of_the_hinge_loss():
    rows, fit = read("tiny_weights.csv"), fit_case(FAULTS["tiny_weights"])
    signed = np.c_[np.ones(len(rows)), rows.x1, rows.x2] * (1 - 2 * rows.y.to_numpy())[:, None]
    costs, below = np.r_[0, 0, 0, rows.w * 1e12], np.c_[signed, -np.eye(len(rows))]
    for j, limits in enumerate(fit.conf_int("profile")):
        for sign, limit in zip((-1, 1), limits, strict=True):
            bounds = [(sign, sign) if k == j else (None, None) for k in range(3)] + [(0, None)] * len(rows)
            slope = linprog(costs, below, np.zeros(len(rows)), bounds=bounds).fun * 1e-12
            assert limit == pytest.approx(sign * CUTOFF / 2 / slope, rel=1e-6)


@pytest.mark.parametrize("name", ["logit", "probit", "multinomial", "ordinal"])
def test_likelihood_ratios_scale_with_tiny_weights(name):
    tiny = fit_model(name, DATA.assign(w=1e-9), weights="w", weight_type="frequency")
    assert_allclose(tiny.drop1().lr * 1e9, fit_model(name, DATA).drop1().lr, rtol=1e-5)


def test_a_row_lighter_than_one_has_its_own_leverage():
    light, plain = (
        fit_model("logit", DATA.assign(w=w), weights="w", weight_type="frequency", cov="HC3")
        for w in (1 / len(DATA), 1.0)
    )
    assert_allclose(light.influence().hat, plain.influence().hat)
    assert_allclose(light.influence().cooks * len(DATA), plain.influence().cooks)
    assert_allclose(light.se, plain.se * np.sqrt(len(DATA)))


@pytest.mark.parametrize(("seed", "n_rows", "slope"), [(1, 120, 0.6), (2, 60, 0.3), (3, 200, 0.25), (4, 80, 1.0)])
def test_log_link_profiles_follow_the_edge(seed, n_rows, slope):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n_rows))
    X, y = np.c_[np.ones(n_rows), x, z], 1 * (slope * x + rng.logistic(size=n_rows) > 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "With the log link")
        fit = lk.logit("y ~ x + z", {"x": x, "z": z, "y": y}, link="log")

    def loss(coef):
        eta = np.minimum(X @ coef, -1e-12)
        return -np.mean(y * eta + (1 - y) * np.log(-np.expm1(eta)))

    def ratio(j, value):
        rules = [{"type": "ineq", "fun": lambda b: -X @ b}, {"type": "eq", "fun": lambda b: b[j] - value}]
        start = np.where(np.arange(3) == j, value, [-2, 0, 0])
        return 2 * (n_rows * minimize(loss, start, method="SLSQP", constraints=rules, tol=1e-14).fun + fit.loglik)

    limits = fit.conf_int("profile")
    assert_allclose([ratio(j, limit) for j in range(3) for limit in limits[j]], CUTOFF, rtol=1e-5)
    assert_allclose(fit.drop1()["lr"], [ratio(1, 0), ratio(2, 0)], rtol=1e-6)


@pytest.mark.parametrize("name", ["logit", "multinomial", "ordinal"])
@pytest.mark.parametrize(("g", "h"), [("a", "u"), ("a", "v"), ("c", "u"), ("c", "v")])
def test_effects_that_need_a_cell_with_no_rows_are_unknown(name, g, h):
    rows = DATA[(DATA.g != g) | (DATA.h != h)].assign(cell=lambda rows: rows.g + rows.h)
    with pytest.warns(lk.AliasingWarning):
        fit = fit_model(name, rows, "x + g * h")
    cells = fit_model(name, rows, "x + cell")
    for level in "bc":
        for at in "uv":
            ours = fit.odds_ratios(between={"g": ("a", level)}, at={"h": at}).query("variable == 'g'")
            if g + h in ("a" + at, level + at):
                assert ours.odds_ratio.isna().all()
            else:
                theirs = cells.odds_ratios(between={"cell": ("a" + at, level + at)}).query("variable == 'cell'")
                assert_allclose(numbers(ours)[:, -4:], numbers(theirs)[:, -4:], rtol=1e-5)
    is_unknown = fit.margins().fillna({"level": ""}).groupby(["variable", "level"]).se.count() == 0
    assert is_unknown.to_dict() == {("g", "b"): g == "a", ("g", "c"): True, ("h", "v"): True, ("x", ""): False}
    saved = pickle.loads(pickle.dumps(fit)).odds_ratios()
    assert_allclose(saved.lower, fit.odds_ratios().lower)


def test_compare_sees_that_a_column_of_the_same_name_differs():
    with pytest.raises(lk.InputError, match="Neither model"):
        fit_model("logit", DATA.assign(x=DATA.off), "x").compare(fit_model("logit", DATA))


def test_an_infinite_slope_has_no_marginal_effect():
    assert fit_model("logit", DATA, "sqrt(w) + x").margins().estimate.isna().tolist() == [True, False]


def test_a_variable_names_all_its_terms_in_a_wald_test():
    fit = fit_model("logit", DATA, "ns(x, 3) + z")
    assert fit.wald_test("x") == fit.wald_test("ns(x, 3)")


def test_record_batches_and_record_arrays_are_tables():
    for table in (pa.RecordBatch.from_pandas(DATA), DATA.to_records()):
        assert_allclose(fit_model("logit", table).coef, fit_model("logit", DATA).coef)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.odds_ratios(per=10), "must be a dict"),
        (lambda fit: fit.odds_ratios(between={"x": (np.nan, 1)}), "cannot be nan"),
        (lambda fit: fit.wald_test(1), "row of multipliers"),
        (lambda fit: fit.wald_test({"x": "a"}), "row of multipliers"),
        (lambda fit: fit.wald_test("x", "a"), "value must be"),
        (lambda fit: fit.margins(0.9), "not a variable"),
        (lambda fit: lk.to_markdown(fit.summary()), "Expected a table"),
        (lambda fit: fit.predict(DATA, offset=DATA.off[::-1]), "pandas indexes"),
        (lambda fit: fit.predict_interval(DATA, offset=DATA.off[::-1]), "pandas indexes"),
    ],
)
def test_wrong_arguments_are_named(call, words):
    with pytest.raises(lk.InputError, match=words):
        call(fit_model("logit", DATA, offset="off"))


def test_a_subtracted_column_of_a_file_may_hold_anything(tmp_path):
    rows = DATA[["y", "x"]].assign(joined=["01/02/2020", "03/04/2021"] * 120, size=["large", *range(239)])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    fit = lk.logit("y ~ . - joined - size", tmp_path / "rows.csv")
    assert_allclose(fit.coef, fit_model("logit", DATA, "x").coef)


def test_columns_whose_sum_is_constant_within_strata_are_aliased():
    nested = np.where(DATA.pair % 2, np.where(DATA.z > 2, "a", "b"), np.where(DATA.z > 2, "c", "d"))
    data = DATA.assign(rest=np.sqrt(DATA.pair) - DATA.x, nested=nested, b=nested == "b", c=nested == "c")
    with pytest.warns(lk.AliasingWarning, match=r"'rest', 'nested\[T.d\]'"):
        fit = lk.conditional("y ~ x + rest + nested", data, "pair")
    plain = lk.conditional("y ~ x + b + c", data, "pair")
    assert_allclose(fit.coef, np.insert(plain.coef, [1, 3], np.nan), rtol=1e-7)
    assert_allclose(fit.se, np.insert(plain.se, [1, 3], np.nan), rtol=1e-7)


def test_a_conditional_spline_is_compared_with_its_line():
    line, curve = (lk.conditional(f"y ~ {terms}", DATA, "pair") for terms in ("x", "ns(x, 3)"))
    assert_allclose(curve.compare(line)[:2], [2 * (curve.loglik - line.loglik), 2])


def test_cauchit_limits_with_tiny_weights_are_infinite():
    limits = fit_model("cauchit", DATA.assign(w=1e-9), "x + z", weights="w", weight_type="frequency").conf_int(
        "profile"
    )
    assert limits.tolist() == [[-np.inf, np.inf]] * 3


@pytest.mark.parametrize("n_levels", [2, 60])  # a dense and a sparse matrix
def test_errors_with_many_ordered_classes_are_those_of_differences(n_levels):
    rng, n, k = np.random.default_rng(0), 2400, 16
    x, g = rng.normal(size=n), np.arange(n) % n_levels
    y = np.argsort(np.argsort(x + rng.logistic(size=n))) * k // n
    data, X = {"y": y, "x": x, "g": g, "row": np.arange(n)}, np.c_[x, np.eye(n_levels)[g, 1:]]
    fit = lk.ordinal("y ~ x + C(g)", data, cov="HC0")

    def scores(params):
        below = expit(np.r_[-np.inf, params[n_levels:], np.inf][[y, y + 1]] - X @ params[:n_levels])
        lower, upper = below * (1 - below) / (below[1] - below[0])
        cuts = np.eye(k + 1)[y + 1] * upper[:, None] - np.eye(k + 1)[y] * lower[:, None]
        return np.c_[X * (lower - upper)[:, None], cuts[:, 1:-1]]

    steps = 1e-5 * np.eye(len(fit.params))
    bread = np.linalg.inv(
        [(scores(fit.params - step) - scores(fit.params + step)).sum(axis=0) / 2e-5 for step in steps]
    )
    errors = np.linalg.norm(scores(fit.params) @ bread, axis=0)
    assert_allclose(fit.errors, errors, rtol=1e-6)
    assert_allclose(lk.ordinal("y ~ x + C(g)", data, cluster="row").errors, errors * np.sqrt(n / (n - 1)), rtol=1e-6)


def test_clusters_that_outnumber_a_chunks_rows_are_added_up_across_chunks():
    rng, n = np.random.default_rng(0), 120_000
    x, cluster = rng.normal(size=n), rng.integers(0, n, n)
    y = x > rng.logistic(size=n)
    fit = lk.logit("y ~ x", {"x": x, "y": y, "id": cluster}, cluster="id", n_jobs=2)
    X = np.c_[np.ones(n), x]
    p = expit(X @ fit.coef)
    sums = np.array([np.bincount(cluster, (y - p) * column) for column in X.T])
    errors = np.linalg.norm(np.linalg.solve(X.T * p * (1 - p) @ X, sums), axis=1)
    assert_allclose(fit.se, errors * np.sqrt(fit.n_clusters / (fit.n_clusters - 1)), rtol=1e-9)


def test_a_summary_that_cannot_profile_every_separated_term_starts_with_the_cause(monkeypatch):
    monkeypatch.setattr("logitkit.inference.profiles.SUMMARY_WORK", 4e6)
    with pytest.warns(lk.SeparationWarning):
        fit = lk.logit("I(x > 0) ~ z + off + g + x", DATA)
    assert np.flatnonzero(~np.isnan(fit.profiles[:, 2])).tolist() == [fit.terms.index("x")]
    assert_allclose(fit.conf_int()[-1], fit.conf_int("profile")[-1])
