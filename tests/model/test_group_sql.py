"""The SQL of random and absorbed intercepts gives what `predict` does, in each real database."""

from functools import cache

import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from tests.mixed.models import clinics

DATA = clinics()
MODELS = {
    "logit": ("y ~ x + arm + (1 | clinic)", {"offset": "dose"}),
    "probit": ("y ~ x + arm + (1 | clinic)", {"link": "probit"}),
    "cloglog": ("y ~ x + arm + (1 | clinic)", {"link": "cloglog"}),
    "nested": ("y ~ x + arm + (1 | clinic / ward)", {}),
    "ordinal": ("grade ~ x + arm + (1 | clinic)", {}),
    "absorbed": ("y ~ x + arm | clinic + ward", {}),
}
# Known groups, a new ward of a known clinic, new clinics, a missing one, and new ones far out in each tail.
NEW = pl.from_pandas(DATA[:8]).with_columns(
    ward=pl.Series([0, 1, 9, 0, 9, 0, 0, 0]),
    clinic=pl.Series(["c1", "c2", "c3", "new", "it's new", None, "new", "new"]),
    x=pl.Series([0.3, -1.0, 0.0, 2.0, -0.5, 1.0, 3e3, -3e3]),
)


@cache
def fitted(name):
    formula, options = MODELS[name]
    quadrature = {"quadrature": 1} if "(" in formula else {}
    return (lk.ordinal if name == "ordinal" else lk.logit)(formula, DATA, **options, **quadrature)


@pytest.mark.parametrize("name", MODELS)
def test_sql_agrees_with_predict(name, in_sql):
    assert_allclose(in_sql(fitted(name), NEW), fitted(name).predict(NEW), atol=1e-10)
