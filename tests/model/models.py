"""Fitted models, with rows to score, that between them use every family, link, transform and kind of column."""

import datetime as dt
import warnings
from functools import cache

import numpy as np
import polars as pl

import logitkit as lk
from tests.formula.cases import MODELS, fit_case, fit_model, simulated
from tests.recorded import REFERENCE, read

ODD_LEVELS = ["O'Brien; --", 'say "hi"', "back\\slash\\", "two\nlines", "100% ? :x $1", "日本語", "", "a", "A", "a "]
ODD_NAME = 'it\'s "odd"; --'

FORMULAS = [
    "1",
    "0 + g + x",
    "x * z * g + g:C(n) + flag",
    "log(z) + log2(z + n) + log10(z * n) + log1p(z**2) + exp(x) + sqrt(n) + abs(x) + floor(x) + sin(x) + cos(x)",
    "I(n / w1) + I(-x * 3 - -z) + I(x**2) + I(z**x) + I(z**-0.5) + I(x**n) + minimum(x, 0.5) + maximum(x, z - 2)",
    "I(x > 0 and g == 'a') + I(n <= 2 or z != 3 and not x >= 1) + I(n in [1, 4]) + C(x < z - 2) + C(floor(z))",
    "center(x) + scale(z) + poly(n, 3) + poly(off, 2, raw=True):g",
    "ns(x, 3) * g + bs(z, 5) + cr(off, 3, constraints='center'):n",
    "ns(x, 2):poly(z, 2) + bs(log(z), knots=[0.5], degree=1):C(flag) + poly(off, 12)",
    "day + moment + C(month) + I(month == '2024-02-01'):x + I(flag == 'True'):z + I(n == '2')",
    "C(big) + C(half) + C(n):x + n",
    f'odd + Q({ODD_NAME!r}) + I(odd == "O\'Brien; --"):x + select',
]
NAMES = [*REFERENCE, *MODELS, *FORMULAS]


@cache
def table(seed=0):
    frame, rng = pl.from_pandas(simulated(seed, 400)), np.random.default_rng(seed + 100)
    days = rng.integers(0, 900, 400).tolist()
    return frame.with_columns(
        pl.Series("flag", rng.random(400) < 0.5),
        pl.Series("day", [dt.date(2022, 1, 1) + dt.timedelta(days) for days in days]),
        pl.Series(
            "moment", [dt.datetime(2020, 1, 1) + dt.timedelta(seconds=x) for x in rng.integers(0, 10**8, 400).tolist()]
        ),
        pl.Series("month", [dt.date(2024, 1 + days % 3, 1) for days in days]),
        pl.Series("big", 2**60 + rng.integers(0, 3, 400)),
        pl.Series("half", rng.choice([0.1, 0.5, 2.0], 400)),
        pl.Series("odd", rng.choice(np.array(ODD_LEVELS, object), 400).tolist()),
        pl.Series(ODD_NAME, rng.normal(size=400)),
        pl.Series("select", rng.normal(size=400)),
        w1=pl.col("w") + 1,
    )


@cache
def fitted(name):
    """A result and a polars frame."""
    with warnings.catch_warnings(action="ignore", category=lk.LogitkitWarning):
        if name in REFERENCE:
            fit = fit_case(REFERENCE[name])
            fit.summary()  # a Firth fit's profiles may warn too
            return fit, pl.from_pandas(read(REFERENCE[name]["data"]))
        if name in MODELS:
            return fit_model(name, table(), "x + z + g" if name == "log" else "x * g + ns(z, 2)"), table()
        return lk.logit(f"y ~ {name}", table()), table(1)


def with_gaps(fit, frame):
    """The frame, then its first row again with each input missing in turn."""
    names = [*fit.design.variables, *([fit.roles["offset"]] if "offset" in fit.roles else [])]
    return pl.concat([frame, *(frame.head(1).with_columns(pl.lit(None, frame[x].dtype).alias(x)) for x in names)])
