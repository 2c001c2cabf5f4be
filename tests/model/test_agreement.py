"""The reloaded model, `predict_one`, the SQL and the scored file all say what `predict` says."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from logitkit.cli import app
from tests.model.models import NAMES, fitted, with_gaps

pytestmark = pytest.mark.parametrize("name", NAMES, ids=lambda name: name[:32])


def alone(fit, frame):
    """One row and SQL cannot see the rest of a conditional model's stratum."""
    return fit.predict(frame.drop(fit.estimates.model.matched_by or []))


def test_a_reloaded_result_is_identical(name, tmp_path):
    fit, frame = fitted(name)
    fit.save(tmp_path / "first.json")
    loaded = lk.load(tmp_path / "first.json")
    assert_array_equal(loaded.predict(frame), fit.predict(frame))
    assert loaded.summary() == fit.summary()
    for field in ("terms", "coef", "se", "se_model", "p", "thresholds", "aic", "notes", "roles", "method"):
        assert_array_equal(getattr(loaded, field), getattr(fit, field), strict=True)
    assert repr((loaded.classes, loaded.statistics)) == repr((fit.classes, fit.statistics))
    assert loaded.design == fit.design
    assert (loaded.separation and loaded.separation.terms) == (fit.separation and fit.separation.terms)
    if fit.root is not None:
        assert_array_equal(loaded.covariance, fit.covariance)
        assert_array_equal(loaded.conf_int(), fit.conf_int())
    loaded.save(tmp_path / "second.json")
    assert lk.load(tmp_path / "second.json").summary() == fit.summary()


def test_one_row(name, monkeypatch):
    fit, frame = fitted(name)
    frame = with_gaps(fit, frame.head(150))
    expected = alone(fit, frame)
    monkeypatch.delattr("logitkit.model.model.Model.linear_predictor")  # none of these rows may need the slow path
    assert_allclose([fit.predict_one(row) for row in frame.iter_rows(named=True)], expected, rtol=1e-10, atol=1e-14)


def test_sql(name, in_sql):
    fit, frame = fitted(name)
    frame = with_gaps(fit, frame)
    assert_allclose(in_sql(fit, frame), alone(fit, frame), rtol=0, atol=1e-10)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_command(name, suffix, tmp_path):
    fit, frame = fitted(name)
    frame = with_gaps(fit, frame)
    model, rows, output = (tmp_path / file for file in ("model.json", f"rows{suffix}", "scored.parquet"))
    fit.save(model)
    (frame.write_csv if suffix == ".csv" else frame.write_parquet)(rows)
    done = CliRunner().invoke(app, ["predict", str(model), str(rows), "-o", str(output)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    scored, expected = pl.read_parquet(output), fit.predict(frame).reshape(len(frame), -1)
    assert_allclose(scored[:, frame.width : -2].to_numpy(), expected, rtol=1e-12)
    assert_array_equal(scored[:, -1].is_not_null(), np.isnan(expected[:, 0]))
