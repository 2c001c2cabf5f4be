"""A panel with firm and year effects absorbed, from a frame to errors clustered by firm."""

from typing import Any

import numpy as np

from benchmarks import scores
from benchmarks.entrants import r
from benchmarks.lane import Lane, Task, Trial, decades
from benchmarks.lanes.growth import tenfold
from benchmarks.storage import Data, Dataset

N_YEARS = 200
ROWS_PER_FIRM = 20


def panel(n: int, numeric: int) -> Any:
    """The columns are correlated with the effects, which is the reason to absorb them."""
    import pandas as pd

    rng = np.random.default_rng(0)
    sizes = {"group": n // ROWS_PER_FIRM, "year": N_YEARS}
    factors = {name: rng.integers(size, size=n) for name, size in sizes.items()}
    effects = sum(rng.normal(0, 0.7, sizes[name])[codes] for name, codes in factors.items())
    X = np.round(rng.normal(size=(n, numeric)) + 0.3 * effects[:, None], 3)
    y = rng.random(n) < 1 / (1 + np.exp(-(X @ np.linspace(-0.5, 0.5, numeric) + effects)))
    return pd.DataFrame({"y": y.astype(int), **{f"x{j}": X[:, j] for j in range(numeric)}, **factors})


def ours(data: Data, task: Task) -> Trial:
    import logitkit as lk

    formula = f"y ~ {' + '.join(name for name in data.predictors if name != 'year')} | group + year"
    return Trial(
        lambda: lk.logit(formula, data.polars, cluster="group").coefficients(),
        lambda table: np.r_[table["coef"], np.log(table["se"])],
    )


LANES = [
    Lane(
        "absorbed",
        "Absorbed effects, 1,000,000 x 10, 50,000 + 200 levels, clustered",
        Dataset(panel, 1_000_000, 10, csv=True),
        ours,
        scores.figures,
        5,
        (r.entrant("fixest", "feglm absorbed", decades(-4, -10)),),
        minimised=False,
        accuracy=1e-5,
        peer_accuracy=1e-5,
    ),
    *tenfold("grow-absorbed", "Absorbed effects, 20 rows to a firm", 300_000, panel, (10,), ours, scores.figures),
]
