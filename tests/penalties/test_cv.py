import io
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer, log_loss, make_scorer, recall_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from logitkit import InputError, LogitkitWarning, LogitRegression, LogitRegressionCV
from tests.penalties.optimality import draw, relative_gap

ALPHAS = [30.0, 10.0, 3.0, 1.0, 0.1]


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"cv": 5}),
        (3, {"cv": KFold(3, shuffle=True, random_state=0)}),
        (2, {"cv": TimeSeriesSplit(3), "scoring": "roc_auc"}),
        (3, {"cv": 4, "scoring": "neg_log_loss"}),
    ],
)
def test_scores_equal_a_grid_search(n_classes, options):
    X, y = draw(0, 240, 12, n_classes)
    X *= np.geomspace(0.1, 100, 12)
    model = LogitRegressionCV(ALPHAS, 0.8, standardize=True, **options).fit(X, y)
    single = LogitRegression(l1_ratio=0.8, standardize=True)
    search = GridSearchCV(single, {"alpha": ALPHAS}, **{"scoring": "neg_log_loss"} | options).fit(X, y)
    assert_allclose(model.mean_scores_, search.cv_results_["mean_test_score"], rtol=1e-3)
    assert model.alpha_ == search.best_params_["alpha"]
    assert_allclose(model.coef_, search.best_estimator_.coef_, atol=1e-4)


@pytest.mark.parametrize("scoring", [None, "neg_brier_score"])
def test_a_weight_equals_repeated_rows(scoring):
    X, y = draw(1, 150, 8)
    counts, groups = np.random.default_rng(0).integers(0, 4, 150), np.arange(150) % 3
    rows = np.repeat(np.arange(150), counts)
    model = LogitRegressionCV(8, 1.0, cv=GroupKFold(3, shuffle=True, random_state=0), scoring=scoring)
    weighted = clone(model).fit(X, y, counts, groups=groups)
    model.fit(X[rows], y[rows], groups=groups[rows])
    assert_allclose(weighted.alphas_, model.alphas_)
    assert_allclose(weighted.scores_, model.scores_, rtol=1e-4)


def test_the_offset_counts_in_scoring():
    X, y = draw(2, 200, 4)
    offset, train, test = X[:, 0] ** 2, np.arange(120), np.arange(120, 200)
    model = LogitRegressionCV([2.0], cv=[(train, test)], link="probit").fit(X, y, offset=offset)
    single = LogitRegression(2.0, link="probit").fit(X[train], y[train], offset=offset[train])
    expected = log_loss(y[test], single.predict_proba(X[test], offset[test]))
    assert_allclose(model.scores_, [[-expected]], rtol=1e-3)


def test_the_one_standard_error_rule():
    X, y = draw(3, 300, 30)
    best, simple = (LogitRegressionCV(30, 1.0, one_standard_error=rule).fit(X, y) for rule in (False, True))
    top = best.mean_scores_.argmax()
    floor = best.mean_scores_[top] - best.scores_[:, top].std(ddof=1) / np.sqrt(5)
    assert simple.alpha_ == best.alphas_[best.mean_scores_ >= floor].max() > best.alpha_
    assert relative_gap(X, y, simple.coef_, simple.intercept_, simple.alpha_, 1.0) < 1e-9


def test_several_l1_ratios():
    X, y = draw(4, 150, 100, density=0.5)
    model = LogitRegressionCV(12, [0.0, 1.0], cv=3).fit(sparse.csr_array(X), y)
    assert (model.scores_.shape, model.l1_ratio_) == ((3, 2, 12), 1.0)
    assert all(0 < place < 11 for place in model.mean_scores_.argmax(axis=1))
    ax = model.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert_allclose(ax.lines[1].get_ydata()[::-1], -model.mean_scores_[1])


@pytest.mark.parametrize("scoring", [None, "accuracy"])
@pytest.mark.parametrize("rare", [-1, 7])
def test_a_class_absent_from_training(rare, scoring):
    X, y = draw(5, 90, 4)
    y[-1] = rare
    model = LogitRegressionCV(ALPHAS, 0.5, cv=KFold(3), scoring=scoring).fit(X, y)
    assert model.coef_.shape == (3, 4)
    assert np.isfinite(model.scores_).all()
    single = LogitRegression(0.75, 2 / 3).fit(X[:60], y[:60])
    rest = X[60:-1], y[60:-1]  # two symmetric rows, each half of one binary row, halve the ridge
    expected = single.score(*rest) if scoring else -log_loss(rest[1], single.predict_proba(rest[0]))
    assert_allclose(model.scores_[2, 3], expected, rtol=1e-3)


def test_a_fold_with_one_class_is_left_out():
    X, y = draw(6, 60, 3)[0], np.arange(60) >= 50
    with pytest.warns(LogitkitWarning, match="Only 2 of 3 folds"):
        assert len(LogitRegressionCV(ALPHAS, cv=KFold(3)).fit(X, y).scores_) == 2
    with pytest.raises(InputError, match="No fold"):
        LogitRegressionCV(cv=[(np.arange(50), np.arange(50, 60))]).fit(X, y)


@pytest.mark.parametrize("scoring", [None, "accuracy"])
def test_a_frame_with_a_level_that_one_fold_lacks(scoring):
    X, y = draw(7, 100, 2)
    frame = pd.DataFrame({"x": X[:, 0], "town": ["rare"] + ["a", "b", "c"] * 33})
    model = LogitRegressionCV(ALPHAS, scoring=scoring).fit(frame, y)
    assert_allclose(model.coef_, LogitRegression(model.alpha_).fit(frame, y).coef_, atol=1e-4)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [LogitRegression(), LogitRegression(0.5, 0.5), LogitRegressionCV(), LogitRegressionCV(10, 0.5, cv=3)],
    ids=repr,
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] not in ("passed", "skipped")} == {}


@pytest.mark.parametrize("model", [LogitRegression(2.0, 0.5, lower_bounds={0: 0}), LogitRegressionCV(5, 1.0)], ids=repr)
def test_pipelines_calibration_and_pickling(model):
    X, y = draw(8, 200, 5, 3)
    pipeline = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict_proba(X), pipeline.predict_proba(X))
    assert np.mean(CalibratedClassifierCV(model, cv=3).fit(X, y).predict(X) == pipeline.predict(X)) > 0.85


@pytest.mark.parametrize("labels", [("no", "yes"), (1, 2), (False, True)], ids=str)
@pytest.mark.parametrize("scoring", ["neg_brier_score", "average_precision", "f1", "recall"])
def test_named_scorers_score_the_event_whatever_its_label(scoring, labels):
    X, y = draw(9, 200, 4)
    named = np.array(labels)[y.astype(int)]
    numbers, model = (LogitRegressionCV([0.1, 10], cv=3, scoring=scoring).fit(X, z) for z in (y, named))
    assert_allclose(model.mean_scores_, numbers.mean_scores_)
    assert model.score(X, named) == pytest.approx(get_scorer(scoring)(LogitRegression(model.alpha_).fit(X, y), X, y))
    assert model.classes_.tolist() == list(labels)


def test_a_scorer_of_the_callers_gets_the_real_labels_and_may_call_score():
    X, y = draw(9, 200, 4)
    words = np.where(y, "yes", "no")
    model = LogitRegressionCV([1.0], scoring=make_scorer(recall_score, pos_label="no")).fit(X, words)
    assert model.score(X, words) == recall_score(words, model.predict(X), pos_label="no")
    model = LogitRegressionCV([1.0], scoring=lambda model, X, y: -model.score(X, y)).fit(X, words)
    assert model.score(X, words) == -np.mean(model.predict(X) == words)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_named_scorer_survives_a_fold_that_lacks_a_class():
    X, y = draw(10, 200, 3, 3)
    y[[0, 100, 199]] = 3
    named, default = (LogitRegressionCV([0.1, 10], scoring=name).fit(X, y) for name in ("neg_log_loss", None))
    assert_allclose(named.mean_scores_, default.mean_scores_, rtol=1e-6)
    assert named.score(X[1:50], y[1:50]) == pytest.approx(
        -log_loss(y[1:50], named.predict_proba(X[1:50]), labels=range(4))
    )
    for scoring in ("f1_macro", "balanced_accuracy", "top_k_accuracy"):
        assert np.isfinite(LogitRegressionCV([0.1, 10], scoring=scoring).fit(X, y).scores_).all()
    for scoring, outcome in (("roc_auc_ovr", y), ("roc_auc_ovo", y), ("roc_auc", y == 3)):
        with pytest.warns(LogitkitWarning, match="Only 3 of 5 folds have a score"):
            assert np.isfinite(LogitRegressionCV([0.1, 10], scoring=scoring).fit(X, outcome).mean_scores_).all()
