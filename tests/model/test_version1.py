"""Files of format version 1 load, and mean the same, for good. Never write the files in version1/ again."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.loading import load_model

KEPT = Path(__file__).parent / "version1"
EXPECTED = json.loads((KEPT / "expected.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_it_means_what_it_meant(name):
    path, expected, rows = KEPT / f"{name}.model.json", EXPECTED["models"][name], EXPECTED["rows"]
    assert_allclose(load_model(path).predict(rows), expected["probabilities"], rtol=1e-11)
    loaded = lk.load(path)
    assert_allclose([loaded.predict_one(row) for row in rows], expected["probabilities"], rtol=1e-11)
    if isinstance(loaded, lk.Result):
        assert_allclose(loaded.se, np.array(expected["se"], float), rtol=1e-12)
        assert loaded.loglik == expected["loglik"]
        assert loaded.formula in loaded.summary()
    else:
        frame = pl.DataFrame(rows).select(expected["columns"])
        assert loaded.predict(frame).tolist() == expected["classes"]
