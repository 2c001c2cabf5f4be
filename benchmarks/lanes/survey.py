"""A stratified sample of clusters with unequal weights, from a frame to design-based errors."""

from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.lane import Entrant, Lane, Task, Trial, decades
from benchmarks.storage import Data, Dataset

DESIGN = {"weights": "weight", "strata": "stratum", "cluster": "psu"}


def survey_table(n: int, numeric: int, n_psus: int, n_strata: int) -> Any:
    rng = np.random.default_rng(1)
    psu = np.sort(rng.integers(0, n_psus, n))
    return synthetic.table(n, numeric).assign(weight=rng.lognormal(7, 0.6, n), stratum=psu % n_strata, psu=psu)


def _predictors(data: Data) -> list[str]:
    return [name for name in data.predictors if name not in DESIGN.values()]


def ours(data: Data, task: Task) -> Trial:
    import logitkit as lk

    formula = "y ~ " + " + ".join(_predictors(data))
    return Trial(
        lambda: lk.logit(formula, data.polars, **DESIGN).coefficients(),
        lambda table: _figures(table["coef"], table["se"]),
    )


def svy_glm(data: Data, task: Task, tol: float) -> Trial:
    import svy

    predictors = _predictors(data)

    def run() -> Any:
        sample = svy.Sample(data.polars, svy.Design(stratum="stratum", psu="psu", wgt="weight"))
        return sample.glm.fit("y", x=predictors, family="binomial", tol=tol).coefs

    return Trial(run, lambda coefs: _figures([each.est for each in coefs], [each.se for each in coefs]))


def _figures(coef: Any, errors: Any) -> Any:
    """Both are free of the columns' units."""
    return np.r_[np.divide(coef, errors), np.log(errors)]


LANES = [
    Lane(
        "survey",
        "Survey errors, 200,000 x 20, 2,000 PSUs",
        Dataset(survey_table, 200_000, 20, 2_000, 100),
        ours,
        scores.figures,
        5,
        (Entrant("svy", "", svy_glm, "survey", decades(0, -10)),),
        minimised=False,
        accuracy=1e-5,
        peer_accuracy=1e-5,
    ),
]
