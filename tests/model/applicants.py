"""Rows with gaps, rare levels and later new ones, and models that have a treatment for those."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import logitkit as lk
from logitkit.cli import app

COLUMNS = ["income", "age", "job", "home"]
KEPT = {"missing": "indicator", "unseen": "average"}


def applicants(n=900, seed=0):
    """`age`, `home` and `rank` are complete. The jobs "u" and "v" are rare."""
    rng = np.random.default_rng(seed)
    income, age = rng.lognormal(size=n), rng.integers(20, 70, n)
    job = np.array(["u"] * 6 + ["v"] * 6 + rng.choice(["a", "b", "c"], n - 12, p=[0.5, 0.3, 0.2]).tolist())
    home, gaps = rng.choice(["own", "rent"], n), rng.random((5, n)) < 0.15
    eta = gaps[0] - 0.3 * income + 0.02 * (age - 40) + (job == "b") - (home == "own")
    frame = pl.DataFrame(
        {
            "income": income,
            "age": age,
            "job": job,
            "home": home,
            "rank": rng.integers(1, 4, n),
            "phone": rng.random(n) < 0.4,
            "since": np.datetime64("2020-01-01") + rng.integers(0, 900, n).astype("timedelta64[D]"),
            "zone": rng.integers(1, 4, n),
            "y": np.where(np.arange(n) < 12, np.arange(n) % 2, eta + rng.logistic(size=n) > 0),
            "grade": np.digitize(eta + rng.logistic(size=n), [-1, 0.5]),
            "w": rng.integers(1, 4, n),
        }
    )
    gaps[1, :12] = False
    names = ["income", "job", "phone", "since", "zone"]
    return frame.with_columns(pl.when(~pl.Series(gap)).then(name) for name, gap in zip(names, gaps, strict=True))


DATA = applicants()


def later():
    """With new levels, gaps where training had none, and NaN as well as null."""
    row = pl.int_range(pl.len())
    return applicants(120, 1).with_columns(
        job=pl.when(row % 7 == 3).then(pl.lit("new")).otherwise("job"),
        home=pl.when(row % 5 == 3).then(pl.lit("boat")).when(row % 11 != 0).then("home"),
        rank=pl.when(row % 6 == 0).then(9).when(row % 13 != 0).then("rank"),
        age=pl.when(row % 9 != 0).then("age"),
        income=pl.when(row % 17 == 0).then(np.nan).otherwise("income"),
    )


NEW = later()
FORMULAS = {
    "plain": (lk.logit, "y ~ income + age + job + home", KEPT | {"min_frequency": 10}),
    "crossed": (lk.logit, "y ~ job * home + income:job + C(rank) + C(zone)", KEPT | {"min_frequency": 0.19}),
    "computed": (lk.logit, "y ~ ns(log(income), 3):home + scale(age) + phone + since + I(job == 'b')", KEPT),
    "binned": (lk.logit, "y ~ bin(income) + bin(job) + cut(age, [30, 50]) + C(floor(zone / 2))", KEPT),
    "multinomial": (lk.multinomial, "grade ~ income + home * C(rank)", KEPT),
    "ordinal": (lk.ordinal, "grade ~ income + job", KEPT | {"min_frequency": 10}),
    "only unseen": (lk.logit, "y ~ income + home + C(rank)", {"unseen": "average"}),
    "nan": (lk.logit, "y ~ income + job + C(rank)", {"missing": "indicator", "unseen": "nan"}),
}
CLASSIFIERS = {
    "classifier": (lk.LogitRegression(missing="indicator", min_frequency=10), "y"),
    "ridge": (lk.LogitRegression(1.0, missing="indicator"), "grade"),
    "search": (lk.LogitRegressionCV(3, cv=2, missing="indicator", unseen="nan"), "y"),
}
every_model = pytest.mark.parametrize("name", [*FORMULAS, *CLASSIFIERS])


@cache
def fitted(name):
    if name in FORMULAS:
        function, formula, options = FORMULAS[name]
        return function(formula, DATA, **options)
    estimator, outcome = CLASSIFIERS[name]
    return estimator.fit(DATA[COLUMNS], DATA[outcome])


def predicted(model, frame=NEW):
    if isinstance(model, lk.Result):
        return model.predict(frame)
    p = model.predict_proba(frame)
    return p[:, 1] if p.shape[1] == 2 else p


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done
