"""From a frame to standard errors, profile intervals, margins and Firth's method."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import real, scores, synthetic
from benchmarks.entrants import r, tables
from benchmarks.entrants.tables import GLUM, RUSTYSTATS, STATSMODELS, our_fit, statsmodels_fit
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.storage import Data, Dataset

HUNDRED_THOUSAND = Dataset(synthetic.table, 100_000, 5, csv=True)


def errors(name: str, title: str, dataset: Dataset, target: float, peers: tuple, **options: Any) -> Lane:
    return Lane(name, title, dataset, tables.logitkit, scores.log_loss, target, peers, **options)


def our_ridge(data: Data, task: Task) -> Trial:
    return Trial(lambda: our_fit(data, alpha=task.alpha), lambda fit: (fit.predict(data.pandas), fit.coef[1:]))


def our_profile(data: Data, task: Task) -> Trial:
    fit = our_fit(data)
    return Trial(lambda: fit.conf_int(method="profile"))


def our_margins(data: Data, task: Task) -> Trial:
    return Trial(our_fit(data).margins, lambda table: np.r_[table["estimate"], table["se"]])


def statsmodels_margins(data: Data, task: Task, tol: None) -> Trial:
    return Trial(statsmodels_fit(data).get_margeff, lambda effects: np.r_[effects.margeff, effects.margeff_se])


def our_firth(data: Data, task: Task, firth: bool = True) -> Trial:
    return Trial(lambda: our_fit(data, firth=firth), lambda fit: fit.coef)


def firthmodels(data: Data, task: Task, tol: float, backend: str) -> Trial:
    from firthmodels import FirthLogisticRegression

    X = data.pandas[data.predictors].to_numpy()
    model = FirthLogisticRegression(backend=backend, gtol=1e9, xtol=tol)  # its gradient test depends on the units
    model.fit(X[:1000], data.y[:1000])  # compiles, outside the time cap
    return Trial(lambda: model.fit(X, data.y), lambda fit: np.r_[fit.intercept_, fit.coef_])


FIRTHMODELS = Entrant(
    "firthmodels", "", firthmodels, "main", decades(0, -8), ({"backend": "numba"}, {"backend": "numpy"})
)

LANES = [
    errors(
        "frame-tiny",
        "Standard errors, 400 x 4",
        Dataset(synthetic.table, 400, 3, (4,)),
        2,
        (GLUM, RUSTYSTATS, STATSMODELS),
    ),
    errors(
        "frame-tall",
        "Standard errors, 500,000 x 30",
        Dataset(synthetic.table, 500_000, 30),
        8,
        (GLUM, RUSTYSTATS, STATSMODELS),
    ),
    errors(
        "frame-levels",
        "Standard errors, 500,000 rows, 456 levels",
        Dataset(synthetic.table, 500_000, 5, (6, 50, 400)),
        20,
        (GLUM, RUSTYSTATS),
    ),
    errors(
        "frame-flights", "Standard errors, flights, 327,345 x 9", Dataset(real.flights_table), 8, (GLUM, RUSTYSTATS)
    ),
    errors(
        "frame-spambase",
        "Standard errors, spambase, 4,601 x 57",
        Dataset(real.spambase_table),
        2,
        (GLUM, RUSTYSTATS, STATSMODELS),
        reference=STATSMODELS,
    ),
    Lane(
        "frame-aircraft",
        "Flights with 4,037 aircraft, ridge",
        Dataset(real.flights_table, aircraft=True),
        our_ridge,
        scores.ridge_on_levels,
        task=Task(alpha=1.0),
        memory_limit=(1, "GB"),
    ),
    Lane(
        "profile",
        "Profile intervals, 100,000 x 5",
        HUNDRED_THOUSAND,
        our_profile,
        scores.figures,
        peers=(r.entrant("stats", "confint"),),
        minimised=False,
        accuracy=1e-5,
        target=260,
    ),
    Lane(
        "margins",
        "Marginal effects, 100,000 x 5",
        HUNDRED_THOUSAND,
        our_margins,
        scores.figures,
        peers=(Entrant("statsmodels", "get_margeff", statsmodels_margins, "main"),),
        minimised=False,
        accuracy=1e-5,
        target=7,
    ),
    Lane(
        "firth",
        "Firth, 20,000 x 30",
        Dataset(synthetic.table, 20_000, 30),
        our_firth,
        scores.firth,
        3.5,
        (FIRTHMODELS,),
    ),
    Lane(
        "empty-cell",
        "An empty cell, found and then fitted by Firth, 20,000 x 11",
        Dataset(synthetic.empty_cell_table, 20_000, 10),
        partial(our_firth, firth=False),
        scores.firth,
        2,
        (FIRTHMODELS,),
    ),
]
