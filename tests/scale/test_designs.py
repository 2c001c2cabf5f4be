"""Sampling designs give the same figures on a table in parts as on a whole one."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.formula.cases import fit_model, numbers, simulated

RNG = np.random.default_rng(2)
DATA = simulated(n_rows=1200).assign(
    sw=np.r_[np.full(700, 3.0), RNG.lognormal(1, 0.5, 500)],  # only the later parts show that they are fractional
    stratum=RNG.choice(list("pqrs"), 1200),
    psu=np.where(RNG.random(1200) < 0.02, np.nan, RNG.integers(0, 8, 1200)),
    wave=RNG.integers(0, 150, 1200),
    n_psu=900,
    position=np.arange(1200),
)
DESIGNS = {
    "logit": {"weights": "sw", "strata": "stratum", "cluster": "psu", "fpc": "n_psu", "subset": "position > 450"},
    "trials": {"weights": "sw", "subset": "z < 2.5"},
    "ordinal": {"weights": "sw", "strata": "stratum", "fpc": "n_psu"},
    "multinomial": {"cluster": ["pair", "wave"]},
}


def check(name, parts, **place):
    found, expected = fit_model(name, parts, **DESIGNS[name], **place), fit_model(name, DATA, **DESIGNS[name])
    assert_allclose(found.covariance, expected.covariance, rtol=1e-5, atol=1e-8)
    assert_allclose(numbers(found.odds_ratios()), numbers(expected.odds_ratios()), rtol=1e-4)
    assert_allclose(found.evaluate().auc_se, expected.evaluate().auc_se, rtol=1e-5)
    assert found.summary().facts == expected.summary().facts


@pytest.mark.parametrize("name", DESIGNS)
def test_streamed(name, tmp_path, small_batches, monkeypatch):
    monkeypatch.setattr("logitkit.inference.scores.MAX_ENTRIES", 100 if name == "logit" else 5000)
    DATA.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    check(name, tmp_path / "rows.parquet", stream=True)


@pytest.mark.parametrize("name", DESIGNS)
def test_on_a_cluster(name, client):
    check(name, dd.from_pandas(DATA, npartitions=3))
