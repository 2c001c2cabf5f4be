"""Risks, subgroups and the test of proportional odds are the same wherever the rows are."""

import pandas as pd
import polars as pl
import pytest

import logitkit as lk
from tests.scale.awkward import table, uneven

FRAME = table(600).assign(weight=lambda t: 0.5 + t.n, stratum=lambda t: t.person % 4)
OPTIONS = {"order": ["low", "mid", "high"], "weights": "weight", "strata": "stratum", "cluster": "person"}


def tables(data, **place):
    fit = lk.ordinal("grade ~ flag + x + g", data, **OPTIONS, **place)
    plain = lk.ordinal("grade ~ x", data, order=OPTIONS["order"], **place)
    found = [
        fit.risks("flag", by="g", at={"x": [0, 1]}),
        fit.margins("flag", by="x > 0"),
        fit.subgroups("flag", by="x > 0"),
        fit.test_proportional_odds(),
        plain.test_proportional_odds(),
    ]
    return [each.to_pandas() if isinstance(each, pl.DataFrame) else each for each in found]


def check(found):
    for ours, expected in zip(found, tables(FRAME), strict=True):
        pd.testing.assert_frame_equal(ours, expected, rtol=1e-5, check_dtype=False)


def test_streamed_rows_give_the_same_tables(small_batches, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    check(tables(tmp_path / "rows.parquet", stream=True))


def test_streamed_rows_that_lack_a_number_are_in_none_of_its_subgroups(small_batches, tmp_path):
    FRAME.assign(x=FRAME.x.where(FRAME.person % 5 > 0)).to_parquet(path := tmp_path / "rows.parquet")
    fits = [lk.logit("y ~ flag + x", path, missing="indicator", stream=stream) for stream in (True, False)]
    for method in ("risks", "margins", "subgroups"):
        found, expected = (getattr(fit, method)("flag", by="x > 0").to_pandas() for fit in fits)
        pd.testing.assert_frame_equal(found, expected, rtol=1e-5, check_dtype=False)


def test_a_cluster_gives_the_same_tables(client):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    check(tables(dd.from_delayed([dask.delayed(part) for part in uneven(FRAME)], meta=FRAME[:0])))
