"""Array users get the result of the same formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

from logitkit import InputError, LogitRegression, SeparationWarning, load
from logitkit.formula import logit, multinomial
from tests.formula.cases import numbers, simulated
from tests.recorded import read

DATA = simulated()


def assert_same(found, expected):
    assert_allclose([found.params, found.errors], [expected.params, expected.errors], rtol=1e-7)
    assert_allclose([found.bic, found.null_deviance, found.nobs], [expected.bic, expected.null_deviance, expected.nobs])
    for table in ("margins", "odds_ratios"):
        assert_allclose(numbers(getattr(found, table)()), numbers(getattr(expected, table)()), rtol=1e-6)


@pytest.mark.parametrize("store", [np.array, csr_array, lambda frame: frame], ids=["array", "sparse", "frame"])
def test_weights_offset_and_clusters(store):
    X = store(DATA[["x", "z"]])
    found = LogitRegression(link="cloglog").infer(X, DATA.y, DATA.w, DATA.off, cluster=DATA.site)
    expected = logit("y ~ x + z", DATA, link="cloglog", weights="w", offset="off", cluster="site")
    assert_same(found, expected)
    assert_allclose(found.predict(X, offset=DATA.off), expected.predict(DATA), rtol=1e-7)
    assert "20 clusters" in found.summary()
    with pytest.raises(InputError, match="offset"):
        found.predict(X)


def test_classes_and_text_columns():
    found = LogitRegression().infer(DATA[["x", "g"]], DATA.grade, cov="HC1")
    expected = multinomial("grade ~ x + g", DATA, cov="HC1")
    assert (found.terms, found.classes) == (expected.terms, expected.classes)
    assert_same(found, expected)


def test_separation_gets_firth_and_the_estimator_stays_unfitted():
    data, model = read("endometrial.csv"), LogitRegression()
    with pytest.warns(SeparationWarning, match="all 13 rows where NV is 1"):
        found = model.infer(data[["NV", "PI", "EH"]], data.HG)
    assert_same(found, logit("HG ~ NV + PI + EH", data, firth=True))
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("cov", [None, "HC1", "HC3"])
def test_class_weights_are_not_counted_as_rows(cov):
    X, y, w = np.column_stack([np.ones(len(DATA)), DATA.x]), DATA.y.to_numpy(), DATA.w.to_numpy()
    found = LogitRegression(class_weight={0: 1, 1: 10}).infer(DATA[["x"]], y, w, cov=cov)
    p, c = found.predict(DATA), 1 + 9 * y
    bread = np.linalg.inv(X.T * (w * c * p * (1 - p)) @ X)
    hat = c * p * (1 - p) * np.sum(X @ bread * X, axis=1)
    scale = {None: 1, "HC1": w.sum() / (w.sum() - 2), "HC3": (1 - hat) ** -2}[cov]
    assert_allclose(found.covariance, bread @ (X.T * (scale * w * (c * (y - p)) ** 2) @ X) @ bread, rtol=1e-7)
    assert "class weights" in found.summary()


def test_class_weights_get_only_tests_that_hold(tmp_path):
    model = LogitRegression(class_weight={1: 10})
    small, large = model.infer(DATA[["x"]], DATA.y), model.infer(DATA[["x", "w"]], DATA.y)
    assert_allclose(large.drop1()["p"], large.p[1:])
    large.save(tmp_path / "model.json")
    for refused in (
        lambda: large.drop1("lr"),
        lambda: large.conf_int("profile"),
        lambda: large.odds_ratios(method="profile"),
        lambda: load(tmp_path / "model.json").conf_int("profile"),
    ):
        with pytest.raises(InputError, match="class weights as rows"):
            refused()
    assert load(tmp_path / "model.json").compare(small).p == pytest.approx(large.p[2])
    with pytest.warns(SeparationWarning), pytest.warns(UserWarning, match="fitted perfectly"):
        separated = model.infer(DATA[["y"]], DATA.y)
    assert (separated.method, separated.profiles) == ("firth", None)


def test_class_weights_are_not_judged_or_resampled():
    X, y, w = DATA[["x"]], DATA.y, DATA.w
    tilted = LogitRegression(class_weight={1: 10})
    found, expected = tilted.infer(X, y, w).evaluate(), tilted.fit(X, y, w).evaluate(X, y, w)
    assert_allclose([found.auc_se, found.log_loss], [expected.auc_se, expected.log_loss], rtol=1e-5)
    scaled, plain = (LogitRegression(class_weight={0: k, 1: k}).infer(X, y, w).validate(5) for k in (10, 1))
    assert_allclose(scaled.optimism, plain.optimism, atol=1e-4)


def test_a_predictor_named_weights_is_not_taken_for_them():
    X = DATA[["x"]].assign(weights=DATA.w + 5)
    found = LogitRegression().infer(X, DATA.y, DATA.w).evaluate(X.assign(y=DATA.y), outcome="y")
    assert found.confusion.sum() == len(X)


def test_the_size_of_class_weights_changes_no_error():
    scaled = LogitRegression(class_weight=dict.fromkeys(DATA.grade, 7)).infer(DATA[["x"]], DATA.grade)
    assert_allclose(scaled.se, multinomial("grade ~ x", DATA, cov="HC0").se, rtol=1e-6)
    assert LogitRegression(alpha=1, class_weight="balanced").infer(DATA[["x"]], DATA.y).method == "penalized"


def test_a_large_array_is_not_kept():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 3)), rng.random(50_000) < 0.3
    found, twin = (LogitRegression().infer(X, y) for _ in range(2))
    expected = twin.conf_int("profile")
    X[:] = 0
    assert_allclose(found.conf_int("profile"), expected)
