"""Files of format version 2 load, and mean the same, for good. Never write the files in version2/ again."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.loading import load_model
from tests.model.record_version2 import FOLDER, PICKLED, makers, meaning, read_rows

# Some of the rows have a new level or a new segment.
pytestmark = pytest.mark.filterwarnings("ignore::logitkit.errors.LogitkitWarning")


@pytest.mark.parametrize("name", makers())
def test_it_means_what_it_meant(name):
    path, rows = FOLDER / f"{name}.model.json", read_rows(name)
    assert json.loads(path.read_text("utf-8"))["version"] == 2
    recorded = json.loads((FOLDER / f"{name}.expected.json").read_text())
    expected = {key: np.array(values, float) for key, values in recorded.items()}
    loaded = [lk.load(path), *([pickle.loads((FOLDER / f"{name}.pkl").read_bytes())] if name in PICKLED else [])]
    for model in loaded:
        said = meaning(model, rows)
        for key, values in expected.items():
            assert_allclose(said[key], values, rtol=1e-10, atol=1e-13, err_msg=key)
    if name != "many":
        probabilities = expected["predict"][:, 1] if name in ("classifier", "chosen_alpha") else expected["predict"]
        assert_allclose(list(map(load_model(path).predict_one, rows.iter_rows(named=True))), probabilities, rtol=1e-10)


def test_the_optional_fields_are_read():
    labelled, chosen = (lk.load(FOLDER / f"{name}.model.json") for name in ("labelled", "chosen_alpha"))
    assert "Age in years" in str(lk.table(labelled))
    assert chosen.standardize_ == "auto"
