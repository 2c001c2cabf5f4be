"""`explain`, the command's reasons, and a model in other people's tools."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import logitkit as lk
from tests.model import models
from tests.model.applicants import COLUMNS, DATA, NEW, every_model, fitted, run

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.errors.UnseenLevelWarning")

NUMBERS = DATA["age", "rank", "w"].cast(pl.Float64)


def parts(model, frame):
    explained = model.explain(frame)
    return explained.drop("class", strict=False).to_numpy()


@every_model
def test_contributions_sum_to_the_linear_predictor_and_average_zero(name):
    model = fitted(name)
    eta = model.linear_predictor(NEW) if isinstance(model, lk.Result) else model.decision_function(NEW)
    assert_allclose(parts(model, NEW).sum(axis=1), eta.ravel(), atol=1e-12)
    trained = parts(model, DATA).reshape(len(DATA), eta[0].size, -1)
    assert_allclose(np.nanmean(trained, axis=0)[:, :-1], 0, atol=1e-12)


@pytest.mark.parametrize("name", models.NAMES, ids=lambda name: name[:32])
def test_every_family_is_explained(name):
    fit, frame = models.fitted(name)
    assert_allclose(parts(fit, frame).sum(axis=1), fit.linear_predictor(frame).ravel(), atol=1e-9)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_number_contributes_its_distance_from_the_weighted_mean(store):
    X, weights = NUMBERS.to_numpy(), DATA["w"].to_numpy()
    model = lk.LogitRegression().fit(store(X), DATA["y"], weights, offset=0.25)
    explained = model.explain(store(X), offset=0.25)
    assert list(explained.columns) == ["x0", "x1", "x2", "offset", "baseline"]
    assert_allclose(explained.iloc[:, :3], (X - np.average(X, axis=0, weights=weights)) * model.coef_, atol=1e-12)
    assert_allclose(explained.sum(axis=1), model.decision_function(X, 0.25))


def test_a_pandas_frame_keeps_its_index_and_its_own_baseline():
    X = NUMBERS.rename({"w": "baseline"}).to_pandas().iloc[::-1]
    explained = lk.LogitRegression().fit(X, DATA["y"].to_numpy()).explain(X)
    assert explained.index.equals(X.index)
    assert list(explained.columns) == ["age", "rank", "baseline", "(baseline)"]


@pytest.mark.parametrize("name", ["plain", "nan", "classifier", "ridge"])
def test_the_command_gives_the_strongest_reasons(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "model.json")
    NEW.write_parquet(tmp_path / "new.parquet")
    run("predict", tmp_path / "model.json", tmp_path / "new.parquet", "--reasons", 2, "-o", tmp_path / "scored.parquet")
    scored, explained = pl.read_parquet(tmp_path / "scored.parquet"), model.explain(NEW).drop("baseline")
    assert scored.columns[-6:] == ["class", "reason_1", "contribution_1", "reason_2", "contribution_2", "reason"]
    if name == "ridge":
        explained = explained.filter(pl.col("class") == np.repeat(model.predict(NEW), 3).astype(str)).drop("class")
    for row, own in zip(scored.iter_rows(named=True), explained.iter_rows(named=True), strict=True):
        for rank, variable in enumerate(sorted(own, key=lambda x: -abs(own[x]))[:2], 1):
            expected = (None, None) if row["reason"] else (variable, pytest.approx(own[variable]))
            assert (row[f"reason_{rank}"], row[f"contribution_{rank}"]) == expected


@pytest.mark.parametrize("outcome", ["y", "grade"])
def test_onnx_gives_the_same_probabilities(outcome):
    import onnxruntime
    from skl2onnx import to_onnx

    classifier = lk.LogitRegression(1.0).fit(NUMBERS, DATA[outcome])
    fit = (lk.logit if outcome == "y" else lk.multinomial)(f"{outcome} ~ age + rank + w", DATA)
    X = NUMBERS.to_numpy().astype(np.float32)
    for model, expected in (classifier, classifier.predict_proba(X)), (fit, fit.predict(NUMBERS)):
        copy, expected = model.to_sklearn(), expected.reshape(len(X), -1)
        assert type(copy) is LogisticRegression
        assert_allclose(copy.predict_proba(NUMBERS)[:, -expected.shape[1] :], expected, rtol=1e-12)
        graph = to_onnx(copy, X[:1], options={"zipmap": False})
        _, p = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
        assert_allclose(p[:, -expected.shape[1] :], expected, atol=1e-6)  # ONNX computes in single precision


def test_categories_go_to_scikit_learn_as_transformed_columns():
    for model, expected in (
        (m := fitted("classifier"), m.predict_probability(NEW)),
        (f := fitted("crossed"), f.predict(NEW)),
    ):
        with pytest.raises(lk.InputError, match="transformed=True"):
            model.to_sklearn()
        assert_allclose(model.to_sklearn(transformed=True).predict_proba(model.transform(NEW))[:, 1], expected)
    for model in fitted("ordinal"), lk.LogitRegression(link="probit").fit(NUMBERS, DATA["y"]):
        with pytest.raises(lk.InputError, match="logit link"):
            model.to_sklearn(transformed=True)


def test_shap_agrees_with_explain():
    import shap

    model = fitted("classifier")
    columns = model.transform(DATA)
    values = shap.LinearExplainer(model, shap.maskers.Independent(columns, len(columns))).shap_values(
        model.transform(NEW)
    )
    for name in COLUMNS:
        own = [name in term for term in model.terms_]
        assert_allclose(values[:, own].sum(axis=1), model.explain(NEW)[name], atol=1e-10)


def test_features_are_selected_from_the_transformed_columns():
    lasso = lk.LogitRegression(5.0, 1.0, missing="indicator")
    pipeline = make_pipeline(lasso, SelectFromModel(lk.LogitRegression(5.0, 1.0))).set_output(transform="pandas")
    selected = pipeline.fit_transform(DATA[COLUMNS].to_pandas(), DATA["y"].to_numpy())
    assert "missing(income)" in selected
    assert set(selected) < set(lasso.terms_)


def test_skops_keeps_the_treatment():
    import skops.io

    model = fitted("classifier")
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["logitkit.LogitRegression"])
    assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert loaded.explain(NEW).equals(model.explain(NEW))
