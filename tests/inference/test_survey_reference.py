"""Fits recorded from R's survey and sandwich packages."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk
from tests.recorded import DATA

CASES = json.loads((DATA / "survey/cases.json").read_text())


def check(fit, expect):
    covariance = np.array(expect["covariance"])
    errors = np.sqrt(covariance.diagonal())
    assert_allclose(fit.params / errors, expect["params"] / errors, rtol=0, atol=1e-6)
    assert_allclose(fit.errors, errors, rtol=1e-6)
    assert_allclose(fit.covariance / np.outer(errors, errors), covariance / np.outer(errors, errors), atol=2e-6)
    assert fit.df_resid == expect["df_resid"]
    assert_allclose(fit.p, 2 * stats.t.sf(np.abs(fit.z), expect["df_resid"]))
    if test := expect["test"]:
        found = fit.wald_test(test["term"])
        assert_allclose([found.statistic, found.p], [test["statistic"], test["p"]], rtol=1e-6)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_fits_match_r(case, is_streamed, monkeypatch):
    monkeypatch.setattr("logitkit.files.delimited.BLOCK_BYTES", 60_000)
    path = DATA / "survey/data" / case["data"]
    data, place = (path, {"stream": True}) if is_streamed else (pd.read_csv(path), {})
    check(getattr(lk, case["model"])(case["formula"], data, **case["options"], **place), case["expect"])
