"""Judging models that have effects by group."""

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from tests.model.applicants import run


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=800), np.arange(800) % 20
    return pd.DataFrame({"x": x, "g": g, "y": (x + (g - 10) / 10 > rng.logistic(size=800)) * 1})


def test_absorbed_clusters_give_calibration_in_the_large_no_interval(data):
    found = lk.logit("y ~ x | g", data, cluster="g").evaluate()
    assert np.isnan(found.calibration_in_the_large_ci).all()
    assert found.calibration_slope_ci[0] < 0.99


def test_rows_of_new_groups_are_counted(data, tmp_path):
    fit, new = lk.logit("y ~ x + (1 | g)", data), data.assign(g=data.g + 5)
    said = "a group that the fit never saw in 200 of 800 rows"
    assert said in " ".join(fit.evaluate(new).notes)
    fit.save(tmp_path / "model.json")
    new.to_csv(tmp_path / "new.csv", index=False)
    assert said in run("predict", tmp_path / "model.json", tmp_path / "new.csv").stderr
