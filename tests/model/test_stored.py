"""Model files and pickles that commit 307618e wrote open whole, for good. record_stored.py made them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import logitkit as lk
from tests.model.record_stored import OPENERS, STORED, inputs, outputs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

# "pickled" has a case's outputs, and "saved" those that differed when it came from its model file.
EXPECTED = json.loads((STORED / "expected.json").read_text())
FILES = [f"{name}.{kind}" for name, case in EXPECTED.items() for kind in OPENERS if kind != "json" or "saved" in case]
CLASSIFIERS = [file for file in FILES if not file.startswith(("result", "path")) and not file.endswith("joblib")]
DATA = pd.read_csv(STORED / "rows.csv")


def opened(file):
    name, kind = file.split(".")
    case = EXPECTED[name]
    return OPENERS[kind](STORED / file), case["form"], case["pickled"] | (case["saved"] if kind == "json" else {})


def assert_same(found, expected):
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            assert_allclose(found[name], value, rtol=1e-10, atol=1e-14, err_msg=name)
        else:
            assert found[name] == value, name


@pytest.mark.parametrize("file", FILES)
def test_it_means_what_it_meant_and_can_be_stored_again(file, tmp_path):
    model, form, expected = opened(file)
    assert_same(outputs(model, form, DATA), expected)
    assert_same(outputs(pickle.loads(pickle.dumps(model)), form, DATA), expected)
    assert (model.outcome in model.summary()) if isinstance(model, lk.Result) else repr(model)
    if hasattr(model, "save"):
        model.save(tmp_path / "again.json")
        kept = {name: expected[name] for name in ("predict", "predict_one", "se") if name in expected}
        assert_same(outputs(lk.load(tmp_path / "again.json"), form, DATA), kept)


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
@pytest.mark.parametrize("file", CLASSIFIERS)
def test_a_classifier_can_learn_again(file):
    model, form, _ = opened(file)
    X, y = inputs(DATA)[form], DATA.grade if "multiclass" in file else DATA.split if "separated" in file else DATA.y
    assert_allclose(opened(file)[0].fit(X, y).predict_proba(X), clone(model).fit(X, y).predict_proba(X))
    if file.startswith(("array", "frame", "sgd", "partial_fit")):
        before = model.evaluate(X[:40], y[:40]).log_loss
        assert model.partial_fit(X[:40], y[:40]).evaluate(X[:40], y[:40]).log_loss < before


@pytest.mark.parametrize("suffix", ["json", "pkl"])
def test_a_classifier_knows_the_scaling_of_its_penalty(suffix):
    separated, plain, *penalized = (opened(f"{x}.{suffix}")[0] for x in ("separated", "array", "elastic_net", "search"))
    assert separated.standardize_ is True  # that version's remedy
    assert plain.standardize_ is False
    assert [model.standardize_ for model in penalized] == [model.standardize for model in penalized]


def test_summaries_evaluations_and_tests_read_as_they_did():
    records = pickle.loads((STORED / "records.pkl").read_bytes())
    assert len(records) == 5
    for record, text in records:
        assert repr(record) == text
