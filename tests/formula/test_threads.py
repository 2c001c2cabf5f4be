"""`n_jobs` bounds the threads that fill a table's matrix."""

import numpy as np
import polars as pl
import pytest

import logitkit as lk
from logitkit.matrices import build

rng = np.random.default_rng(0)
ROWS = pl.DataFrame({"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200), "y": rng.integers(0, 2, 200)})
X = ROWS.drop("y")
CALLS = {
    "formula": lambda: lk.logit("y ~ x + g", ROWS, n_jobs=1),
    "refit": lambda: lk.logit("y ~ x * g", ROWS, n_jobs=1).drop1(),
    "batch": lambda: lk.LogitRegression(n_jobs=1).fit(X, ROWS["y"]).partial_fit(X, ROWS["y"]),
    "scoring": lambda: lk.LogitRegression(n_jobs=1).fit(X, ROWS["y"]).predict_proba(X),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_matrix_is_filled_on_the_threads_allowed(call, monkeypatch):
    allowed, fill = [], build._fill
    monkeypatch.setattr(build, "_fill", lambda *arguments: allowed.append(arguments[-1]) or fill(*arguments))
    CALLS[call]()
    assert set(allowed) == {1}
