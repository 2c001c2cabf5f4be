"""A pickle names only public classes and keeps everything, and skops and joblib can store it."""

import copy
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logitkit as lk
from logitkit.estimator.storing import PICKLED
from tests.model.record_stored import STORED, inputs, simulated

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")

DATA = simulated()
ARRAY, FRAME = inputs(DATA)["array"], inputs(DATA)["frame"]
CLASSIFIERS = {
    "array": (lk.LogitRegression(), ARRAY, DATA.y),
    "frame": (lk.LogitRegression(1.0, link="probit", standardize=True), FRAME, DATA.y),
    "classes": (lk.LogitRegression("auto"), FRAME, DATA.grade),
    "separated": (lk.LogitRegression(), ARRAY, DATA.split),
    "solver": (lk.LogitRegression(solver=lk.SGD(3), random_state=0), ARRAY, DATA.y),
    "search": (lk.LogitRegressionCV(3, cv=3), FRAME, DATA.y),
}
RESULTS = {
    "binomial": lambda: lk.logit("y ~ ns(x, 3) * g + log(z)", DATA, cluster="clinic"),
    "separated": lambda: lk.logit("split ~ x + g", DATA),
    "multinomial": lambda: lk.multinomial("grade ~ x + g", DATA),
    "ordinal": lambda: lk.ordinal("grade ~ x + g", DATA, order=["low", "mid", "high"]),
    "conditional": lambda: lk.conditional("y ~ x + g", DATA, strata="clinic"),
}


class Public(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("logitkit") or (module == "logitkit" and name in lk.__all__), (module, name)
        return super().find_class(module, name)


def by_pickle(model):
    return Public(io.BytesIO(pickle.dumps(model))).load()


def by_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    file.seek(0)
    return joblib.load(file)


def by_skops(model):
    public = [f"logitkit.{name}" for name in ("LogitRegression", "LogitRegressionCV", "Result", "SGD")]
    return skops.io.loads(skops.io.dumps(model), trusted=public)


@pytest.mark.parametrize("stored", [by_pickle, by_joblib, by_skops, copy.deepcopy, copy.copy])
@pytest.mark.parametrize("case", CLASSIFIERS)
def test_a_classifier_comes_back_to_the_last_bit(case, stored):
    model, X, y = CLASSIFIERS[case]
    again = stored(model.fit(X, y))
    assert vars(again).keys() == vars(model).keys()
    assert again.get_params() == model.get_params()
    assert_array_equal(again.predict_proba(X), model.predict_proba(X))
    assert again.to_sql() == model.to_sql()
    assert (again.separation_ and again.separation_.met) == (model.separation_ and model.separation_.met)
    if hasattr(model, "partial_fit"):
        assert_array_equal(again.partial_fit(X[:50], y[:50]).coef_, model.partial_fit(X[:50], y[:50]).coef_)


@pytest.mark.parametrize("stored", [by_pickle, by_joblib, by_skops])
@pytest.mark.parametrize("case", RESULTS)
def test_a_result_comes_back_to_the_last_bit(case, stored):
    again = stored(fit := RESULTS[case]())
    assert_array_equal(again.predict(DATA), fit.predict(DATA))
    assert_array_equal(again.conf_int(), fit.conf_int())
    assert again.statistics == fit.statistics


def test_skops_stores_a_pipeline_and_an_unfitted_classifier():
    pipeline = make_pipeline(StandardScaler(), lk.LogitRegression(2.0))
    assert by_skops(pipeline)[-1].alpha == 2.0
    assert_array_equal(by_skops(pipeline.fit(ARRAY, DATA.y)).predict_proba(ARRAY), pipeline.predict_proba(ARRAY))


class Tagged(lk.LogitRegression):
    def fit(self, X, y):
        self.seen_ = {"rows": len(X)}
        return super().fit(X, y)


def test_a_pickle_keeps_what_no_file_could():
    days = pd.date_range("2020-01-01", periods=2)
    X = pd.DataFrame({days[0]: DATA.x, days[1]: DATA.z})
    model = Tagged(random_state=np.random.RandomState(3)).fit(X, DATA.y.to_numpy().astype("timedelta64[s]"))
    model.coef_ = model.coef_.astype(np.float32)
    again = by_pickle(model)
    assert (type(again), again.seen_, again.coef_.dtype) == (Tagged, {"rows": 120}, np.float32)
    assert again.random_state.rand() == model.random_state.rand()
    assert_array_equal(again.predict(X[days[::-1]]), model.predict(X), strict=True)
    search = by_pickle(lk.LogitRegressionCV(3, cv=KFold(4)).fit(ARRAY, DATA.y))
    assert search.cv.n_splits == 4


def test_a_pickle_keeps_an_infinite_level():
    X = FRAME.assign(g=pd.Categorical(FRAME.g.cat.codes.map({0: 1.5, 1: 2.0, 2: np.inf})))
    model = lk.LogitRegression(1.0).fit(X, DATA.y)
    assert_array_equal(by_pickle(model).predict_proba(X), model.predict_proba(X))


def test_scoring_one_row_changes_no_pickle():
    model = lk.LogitRegression().fit(FRAME, DATA.y)
    before = pickle.dumps(model)
    model.predict_one({"x": 0.5, "z": 2, "g": "a"})
    assert pickle.dumps(model) == before


def test_a_pickle_from_a_later_format_is_refused():
    state = lk.LogitRegression().fit(ARRAY, DATA.y).__getstate__()
    state[PICKLED]["version"] += 1
    with pytest.raises(lk.InputError, match="Upgrade logitkit"):
        lk.LogitRegression().__setstate__(state)


@pytest.mark.parametrize("name", ["result_binomial", "path"])
def test_an_old_pickle_opens_before_logitkit_is_imported(name):
    script = "import pickle, sys; assert pickle.load(open(sys.argv[1], 'rb')).terms"
    subprocess.run([sys.executable, "-c", script, STORED / f"{name}.pkl"], check=True)
